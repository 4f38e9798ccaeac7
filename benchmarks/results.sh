#!/usr/bin/env bash
# Every figure of the results pages, then the soak and fuzz runs. DATA holds the real datasets, if you have them.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"
out="${1:-out}"
data="${DATA:-$here/../../shared/data}"

if [ -d "$data" ]; then
  python "$here/general.py" "$out/general" measured measured_arrays --data "$data"
  python "$here/sensors.py" boxes masks test_rig --data "$data" --seeds 0 1 2
  python "$here/real_data.py" "$data" "$out/real" --seeds 1
  python "$here/torchrun_speed.py" "$out/real/s5" --steps 200
  beamtrack experiment few-shot "$data/deepsense" --parts protocol --out "$out/boxes" --overwrite
else
  echo "No real datasets at $data: set DATA to include them" >&2
fi
python "$here/general.py" "$out/general" test_rig arrays ray_traced
python "$here/simulated_data.py" "$out/simulated"
roadside() { # name, layout, episodes, seed
  [ -d "$out/$1" ] || beamtrack simulate roadside "$out/$1" --layout "$2" --episodes "$3" --seed "$4" \
    --set "hardware=$4" --set "lighting=[$1]"
}
roadside day oblique 40 103
roadside night avenue 32 104
python "$here/sensors.py" roadside faults --roadside "$out/day" "$out/night" --seeds 0 1 2
beamtrack experiment tracking --out "$out/tracking"
[ -d "$out/roadside" ] || beamtrack simulate roadside "$out/roadside" --seed 1 --episodes 88
beamtrack train "$out/roadside" --preset few-shot --fold 0/5 --out "$out/roadside.beam" --overwrite
beamtrack evaluate "$out/roadside" --model "$out/roadside.beam" --fold 0/5 --feedback none
beamtrack experiment few-shot "$out/roadside" --parts protocol,sensors --out "$out/few-shot" --overwrite
python "$here/speed.py" --json "$out/bench.json"
python "$here/speed.py" long_drive large_scans large_clouds few_shot scaling --json "$out/speed.json"
python "$here/live_latency.py" ours --seconds 600 --faults --bridge
python "$here/live_against_evaluate.py" --seconds 15
python "$here/model_swap.py" canyon "$here/../beam_tracking_ros/nodes/demo_drive"
python -m pytest -rP "$here/../test/fleet" -k gets_better
python "$here/fault_run.py"
python "$here/fault_run.py" --bridge
python "$here/fuzz_parsers.py" 60 0
