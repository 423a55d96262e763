# Every target sets up what it needs in $(VENV). Pass settings as ARGS='data=diabetes trials=32'.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export MLFLOW_DISABLE_TELEMETRY := true
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: experiments sweep select reproduce ui test lint stress bench bench-accuracy lock

sweep select reproduce ui: $(VENV)/.installed
	@$(BIN)/occam $@ $(ARGS)

experiments: $(VENV)/.installed
	@for name in $(basename $(notdir $(wildcard conf/experiment/*.yaml))); do \
		$(BIN)/occam experiment $$name $(ARGS) && echo || exit; \
	done

# The trainer compiles on the core that lint leaves idle.
test: $(VENV)/.installed-dev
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

bench: $(VENV)/.installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-accuracy: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

# Pins the newest versions that pyproject.toml allows, and the torch already in the lock.
lock:
	rm -rf .venv-lock && $(PYTHON) -m venv .venv-lock
	.venv-lock/bin/pip install -q $$(grep '^torch==' requirements.lock) -e '.[dev,bench]'
	.venv-lock/bin/pip freeze --exclude-editable | sed 's/+cpu//' > requirements.lock
	rm -rf .venv-lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Occam needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

# pip compiles no bytecode for a checkout, and under PYTHONDONTWRITEBYTECODE Python never would.
$(VENV)/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Occam into $(VENV). This takes a few minutes, once." >&2
	@$(BIN)/pip install -q -c requirements.lock -e . >&2
	@$(BIN)/python -m compileall -q pipeline
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install -q -c requirements.lock -e '.[$*]'
	@touch $@
