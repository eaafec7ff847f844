PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
SHARED ?= ../shared
BIN = $(VENV)/bin
CELLS = $(SHARED)/data/cytology
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test lint stack faults bench bench-export bench-new-lab bench-tiles bench-gpu bench-speed bench-detection bench-pipeline bench-review bench-study bench-records bench-response bench-arrays bench-panel bench-laboratory bench-plates bench-preprocessing bench-methylation-service model proto lock check-code check-deploy check-image deploy capacity

demo: $(VENV)/.base
	$(BIN)/cytotriage demo --serve $(ARGS)

# The deployment's checks wait on servers for much of their time, so they run beside the rest, and print when done.
test: lint
	$(BIN)/python -m tests.stack.programs --contract
	$(BIN)/python -m tests.deploy.tools
	$(MAKE) --no-print-directory --jobs 2 --keep-going --output-sync check-deploy check-code

# The + lets its progress through.
check-code: $(VENV)/.dev
	+$(BIN)/pytest --numprocesses auto --maxprocesses 4 --ignore tests/deploy

check-deploy: $(VENV)/.dev
	$(BIN)/python -m tests.deploy.tools
	$(BIN)/buf lint proto
	$(BIN)/pytest tests/deploy

check-image: $(VENV)/.dev
	$(BIN)/python -m tests.deploy.image

deploy:
	tofu -chdir=infra apply
	k8s/apply.sh

capacity:
	$(PYTHON) benchmarks/capacity.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stack: $(VENV)/.stack
	$(BIN)/python -m tests.stack

faults: $(VENV)/.stack
	$(BIN)/python -m tests.stack.fault_run $(ARGS)

bench: bench-export bench-pipeline bench-review bench-speed bench-detection bench-new-lab bench-tiles bench-study bench-panel bench-laboratory bench-plates bench-preprocessing bench-methylation-service bench-response

bench-export: $(VENV)/.dev
	$(BIN)/python -m benchmarks.export $(ARGS)

bench-speed: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed --shared $(SHARED) $(ARGS)

bench-new-lab: $(VENV)/.dev
	$(BIN)/python -m benchmarks.new_lab --shared $(SHARED) $(ARGS)

bench-tiles: $(VENV)/.dev
	$(BIN)/python -m benchmarks.tile_networks --shared $(SHARED) \
		--optimiser adam --learning-rate 0.0002 --batch-size 16 --epochs 17 $(ARGS)

bench-gpu: $(VENV)/.dev
	$(INSTALL) --editable '.[gpu]'
	$(BIN)/python -m benchmarks.gpu $(BUNDLE)

bench-detection: $(VENV)/.dev
	$(BIN)/python -m benchmarks.detection --shared $(SHARED)

bench-review: $(VENV)/.dev
	$(BIN)/python -m benchmarks.review --shared $(SHARED) $(ARGS)

bench-pipeline: $(VENV)/.stack
	$(BIN)/python -m benchmarks.pipeline --shared $(SHARED) $(ARGS)

bench-methylation-service: $(VENV)/.dev
	$(BIN)/python -m benchmarks.methylation_service $(ARGS)

bench-plates: $(VENV)/.dev
	$(BIN)/python -m benchmarks.plates

bench-preprocessing: $(VENV)/.dev
	$(BIN)/python -m benchmarks.preprocessing $(ARGS)

bench-laboratory: $(VENV)/.dev
	$(BIN)/python -m benchmarks.laboratory $(ARGS)

bench-panel: $(VENV)/.dev
	$(BIN)/python -m benchmarks.panel $(ARGS)

bench-records: $(VENV)/.dev
	$(BIN)/python -m benchmarks.records $(ARGS)

bench-response: $(VENV)/.dev
	$(BIN)/python -m benchmarks.response --shared $(SHARED) $(ARGS)

bench-study: $(VENV)/.dev
	$(BIN)/python -m benchmarks.study $(ARGS)

bench-arrays: $(VENV)/.dev
	$(BIN)/python -m benchmarks.arrays $(ARGS)

proto: $(VENV)/.dev
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=services --pyi_out=services proto/cytotriage/v1/*.proto
	$(BIN)/python -m tests.api.reference

model: $(VENV)/.dev
	$(BIN)/cytotriage model pretrain $(CELLS)/cric $(CELLS)/bttfa_lbc --out services/cytotriage/detection/shipped_model \
		--credit "CRIC Cervix, Rezende et al. 2021, and BTTFA, Zhang; both CC BY 4.0"

lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --all-extras --universal --no-header --no-annotate pyproject.toml -o requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing cytotriage into $(VENV)"
	$(INSTALL) --editable .
	touch $@

$(VENV)/.stack: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing cytotriage and the cluster's packages into $(VENV)"
	$(INSTALL) --editable '.[cluster]' psutil pytest
	$(BIN)/python -m tests.stack.programs
	touch $@ $(VENV)/.base

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing cytotriage, TensorFlow and the test tools into $(VENV); this takes a few minutes"
	$(INSTALL) --editable '.[all,dev]'
	touch $@ $(VENV)/.base
