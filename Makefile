BIN := .venv/bin

.PHONY: setup references demo test test-core lint

setup: .venv/ready

.venv/ready: setup.py tools/setup.sh tools/ros-wheels.txt
	bash tools/setup.sh
	touch $@

references: .venv/references/ready

.venv/references/ready: tools/references.sh | setup
	bash tools/references.sh
	touch $@

# DATA is a bag or a KITTI drive; without it, a drive is simulated. ARGS go to `occ-perception demo`.
demo: setup
	$(BIN)/occ-perception demo $(if $(DATA),"$$DATA") $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The geometry, the fit, tracking and scoring: no network, and no ROS.
CORE := test/geometry test/scene test/amodal test/tracking test/occlusion test/test_pipeline.py test/test_layers.py

test-core: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest $(CORE)

# Tests that start nodes have deadlines, so they get the machine to themselves.
LIVE := test/ros test/cli/test_bench.py test/test_safety.py test/support/test_stopping.py

test: lint references
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(addprefix --ignore=,$(LIVE))
	$(BIN)/python -m pytest $(LIVE)
