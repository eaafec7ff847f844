PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
SHARED ?= ../shared
BFLOAT16 ?= $(shell grep -qs avx512_bf16 /proc/cpuinfo && echo --bfloat16)
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
# A file's tests stay with one worker, in the order of tests/selection.py, so that its fixtures are built once.
PYTEST_IN_PARALLEL = $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
SCIENCE_AND_API = $(addprefix tests/,apps/api detection methylation slides study tables)

.PHONY: demo test test-quick fuzz lint stack faults bench model proto lock check-code check-deploy check-image deploy capacity

demo: $(VENV)/.base
	$(BIN)/cytotriage demo --serve $(ARGS)

# The deployment's checks wait on servers for much of their time, so they run beside the rest, and print when done.
test: lint
	$(BIN)/python -m tests.stack.programs --contract
	$(BIN)/python -m tests.deploy.tools
	$(MAKE) --no-print-directory --jobs 2 --keep-going --output-sync check-deploy check-code

test-quick: $(VENV)/.quick
	$(PYTEST_IN_PARALLEL) -m "not slow and not beyond_pip" $(SCIENCE_AND_API)

# The + lets its progress through.
check-code: $(VENV)/.dev
	+$(PYTEST_IN_PARALLEL) --ignore tests/deploy

check-deploy: $(VENV)/.dev
	$(BIN)/python -m tests.deploy.tools
	$(BIN)/buf lint proto
	$(BIN)/pytest tests/deploy

fuzz: $(VENV)/.dev
	$(BIN)/python -m tests.fuzz $(ARGS)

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

bench: bench-interfaces bench-archive bench-notebook bench-export bench-pipeline bench-review bench-speed bench-detection bench-real-images bench-recall-limits bench-spoiled-slides bench-new-lab bench-tiles bench-panel bench-preprocessing bench-response

# `make bench-new-lab` runs benchmarks/new_lab.py, and so on.
.SECONDEXPANSION:
bench-%: benchmarks/$$(subst -,_,$$*).py $(VENV)/.dev
	$(BIN)/python -m benchmarks.$(subst -,_,$*) $(WITH_SHARED) $(ARGS)

bench-detection bench-new-lab bench-real-images bench-recall-limits bench-response bench-review bench-speed bench-spoiled-slides: WITH_SHARED = --shared $(SHARED)

bench-interfaces: $(VENV)/.dev
	$(BIN)/python -m benchmarks.interfaces $(ARGS)

bench-pipeline: $(VENV)/.stack
	$(BIN)/python -m benchmarks.pipeline --shared $(SHARED) $(ARGS)

bench-tiles: $(VENV)/.dev
	$(BIN)/python -m benchmarks.tile_networks --shared $(SHARED) --epochs 15 --patience 5 $(ARGS)

bench-gpu: $(VENV)/.dev
	$(INSTALL) --editable '.[gpu]'
	$(BIN)/python -m benchmarks.gpu $(BUNDLE)

proto: $(VENV)/.dev
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=services --pyi_out=services proto/cytotriage/v1/*.proto
	$(BIN)/python -m tests.apps.api.reference
	$(BIN)/python -m tests.apps.api.openapi

model: $(VENV)/.dev
	$(BIN)/cytotriage model pretrain --real-fields labels/real-images.jsonl $(SHARED)/data --seed 0 $(BFLOAT16) \
		--work build/model --out services/cytotriage/detection/shipped_model \
		--credit "CRIC Cervix, Rezende et al. 2021; BTTFA, Zhang; Hussain et al. 2020; all CC BY 4.0. Pathology Atlas, Balcı; MIT"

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

$(VENV)/.quick: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing cytotriage and the test tools into $(VENV)"
	$(INSTALL) --editable '.[cluster,methylation,dev]' onnx
	touch $@ $(VENV)/.base

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing cytotriage, TensorFlow and the test tools into $(VENV); this takes a few minutes"
	$(INSTALL) --editable '.[all,dev]'
	touch $@ $(VENV)/.base $(VENV)/.quick
