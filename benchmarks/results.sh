#!/usr/bin/env bash
# Every figure of the results pages, then the soak and fuzz runs. DATA holds the real datasets, if you have them.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"
out="${1:-out}"
data="${DATA:-$here/../../shared/data}"

if [ -d "$data" ]; then
  python "$here/general.py" "$out/general" measured measured_arrays --data "$data"
  python "$here/sensors.py" boxes masks test_rig --data "$data" --seeds 0 1 2
  python "$here/real_data.py" "$data" "$out/real"
else
  echo "No real datasets at $data: set DATA to include them" >&2
fi
python "$here/general.py" "$out/general" test_rig arrays ray_traced
python "$here/simulated_data.py" "$out/simulated"
beamtrack experiment tracking --out "$out/tracking"
beamtrack experiment few-shot --out "$out/few-shot" --overwrite
python "$here/speed.py" long_drive large_scans large_clouds few_shot scaling --json "$out/speed.json"
python "$here/live_latency.py" ours --seconds 600 --faults --bridge
python "$here/live_against_evaluate.py"
python "$here/fault_run.py"
python "$here/fault_run.py" --bridge
python "$here/fuzz_parsers.py" 60 0
