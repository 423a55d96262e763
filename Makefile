# Every target sets up what it needs in $(VENV). Pass settings as ARGS='data=diabetes trials=32'.
# Ray, which the tests need, has no build for a Python after that of .python-version.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
export MLFLOW_DISABLE_TELEMETRY := true
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: experiments sweep select reproduce ui test lint stress check-gpu bench bench-accuracy lock

sweep select reproduce ui: $(VENV)/.installed
	@$(BIN)/occam $@ $(ARGS)

experiments: $(VENV)/.installed
	@for name in $(basename $(notdir $(wildcard conf/experiment/*.yaml))); do \
		$(BIN)/occam experiment $$name $(ARGS) && echo || exit; \
	done

# The trainer compiles on the core that lint leaves idle.
test: $(VENV)/.installed-dev $(VENV)/apart
	$(BIN)/python -c 'from pipeline.learners.training.compiled.cache import kernel; kernel()' & $(MAKE) lint
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kills 100 sweeps at random moments, and checks that each resumes to the same bits.
stress: $(VENV)/.installed
	$(BIN)/python -m tests.durability.stress $(ARGS)

# On a machine with an NVIDIA card: the GPU's results against the CPU's, and its times.
check-gpu: $(VENV)/.installed-dev
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU.")'
	$(BIN)/pytest tests/training/test_gpu.py tests/training/test_card.py
	$(BIN)/python -m benchmarks.gpu

bench: $(VENV)/.installed $(VENV)/apart
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-accuracy: $(VENV)/.installed
	$(BIN)/python -m benchmarks.suite $(ARGS)

# Pins the newest versions that pyproject.toml allows.
lock:
	rm -rf .venv-lock && $(PYTHON) -m venv .venv-lock
	.venv-lock/bin/pip install -q -e '.[dev]'
	.venv-lock/bin/pip freeze --exclude-editable > requirements.lock
	rm -rf .venv-lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Occam needs Python 3.14 or newer: make PYTHON=python3.14" if sys.version_info < (3, 14) else 0)'
	$(PYTHON) -m venv $(VENV)

# pip compiles no bytecode for a checkout, and under PYTHONDONTWRITEBYTECODE Python never would.
$(VENV)/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	@$(BIN)/python -c 'import sys; sys.exit("$(VENV) has a Python older than 3.14. Remove it, and run make again." if sys.version_info < (3, 14) else 0)'
	@echo "Installing Occam into $(VENV). This takes a few minutes, once." >&2
	@$(BIN)/pip install -q -c requirements.lock -e . >&2
	@$(BIN)/python -m compileall -q pipeline
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install -q -c requirements.lock -e '.[$*]'
	@touch $@

# Hydra's own Optuna sweeper, to compare with, and the older Hydra. PYTHONPATH brings each in.
$(VENV)/apart: requirements.lock | $(BIN)/pip
	rm -rf $@ $@.new
	$(BIN)/pip install -q --no-deps --target $@.new/optuna-sweeper hydra-optuna-sweeper==1.4.0rc3
	$(BIN)/pip install -q --no-deps --target $@.new/hydra-1.3 hydra-core==1.3.8 omegaconf==2.3.1 \
		antlr4-python3-runtime==4.9.3
	mv $@.new $@
