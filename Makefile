# Each target sets up what it needs, in a virtual environment inside this folder.
PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
OUT ?= out

# Keep ROS traffic on this machine and away from other ROS systems on it.
export ROS_AUTOMATIC_DISCOVERY_RANGE = LOCALHOST
export ORT_DISABLE_TELEMETRY = 1
# pip does not compile the packages, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint bench results models

# The model `general` in closed loop through the nodes, with the typical radio.
demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/beamtrack demo --out $(OUT)/demo --overwrite

test: lint
	bash scripts/install_s3_server.sh
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# PARTS="slot links" runs only those; `benchmarks/speed.py --help` lists them.
bench: $(VENV)/installed
	$(VENV)/bin/python benchmarks/speed.py $(PARTS) --json $(OUT)/bench.json

# Hours: accuracy on real and simulated data, then the soak and fuzz runs.
results: $(VENV)/installed
	bash benchmarks/results.sh $(OUT)

# Rebuilds the shipped models and the demo drive.
models: $(VENV)/installed
	bash scripts/build_models.sh $(OUT)

$(DEMO_VENV)/installed: setup.py
	bash scripts/install_system_packages.sh python3-venv
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/pip install --quiet --no-compile -e '.[ros]'
	touch $@

$(VENV)/installed: setup.py
	bash scripts/install_system_packages.sh python3-venv libllvm19 libusb-1.0-0 libgl1 libegl1 libgomp1
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile torch==2.13.0
	$(VENV)/bin/pip install --quiet --no-compile -e '.[all]'
	touch $@
