#!/usr/bin/env bash
# Rebuilds the shipped site models from simulated scenes. Each starts from the shipped `general`.
#
#   scripts/build_models.sh [FOLDER]            everything, and the demo drive: about 40 minutes and 8 GB on two cores
#   scripts/build_models.sh --filters [FOLDER]  keeps their encoders and supports, and fine-tunes only their filters,
#                                               on fewer drives. It is enough after `general` has changed, and
#                                               the shipped `canyon` and `roundabout` had this second pass.
set -euo pipefail
package="$(cd "$(dirname "$0")/.." && pwd)/beam_tracking_ros"
shipped="$package/tracking/model/shipped"
filters=false
if [ "${1:-}" = --filters ]; then
  filters=true
  shift
fi
mkdir -p "${1:-out}/models"
cd "${1:-out}/models"

if $filters; then
  # Another seed than below: a frozen model takes only drives that its encoder and supports have not seen.
  [ -d canyon_short ] || beamtrack simulate canyon canyon_short --seed 2 --episodes 30 --set traffic.receivers=4
  [ -d roundabout_short ] || beamtrack simulate roundabout roundabout_short --seed 2 --episodes 30
  [ -d roadside_short ] || beamtrack simulate roadside roadside_short --seed 2 --episodes 40
  for name in canyon roundabout roadside; do
    beamtrack train "${name}_short" --start-from "$name" --frozen --out "$name.beam" --overwrite
    cp "$name.beam" "$shipped/"
  done
  exit
fi

# Each tracker sees the same traffic with and without noise. Both copies of the validation drives are held out.
[ -d canyon ] || beamtrack simulate canyon canyon --seed 1 --episodes 240 --set traffic.receivers=4 \
  --clean-twin canyon_clean
beamtrack train canyon canyon_clean --sensors gnss,lidar --val-drives 0-191 --out "$shipped/canyon.beam" --overwrite

[ -d roundabout ] || beamtrack simulate roundabout roundabout --seed 1 --episodes 170 --clean-twin roundabout_clean
beamtrack train roundabout roundabout_clean --sensors gnss,lidar --val-drives 0-84 \
  --out "$shipped/roundabout.beam" --overwrite

[ -d roadside ] || beamtrack simulate roadside roadside --seed 1 --episodes 88
beamtrack train roadside --preset few-shot --fold 0/5 --out "$shipped/roadside.beam" --overwrite

beamtrack simulate canyon "$package/nodes/demo_drive" --seed 9 --episodes 1 --set steps=180 \
  --set traffic.receivers=1 --set 'base_stations=[{position: [0, -10, 5.5], yaw: 1.5707963}]' \
  --set sensors.objects=null --set 'sensors.camera={rate: 5, width: 256, height: 144, quality: 70}' \
  --set 'sensors.radar={rate: 2.5, chirps: 16, samples: 64}' --overwrite
