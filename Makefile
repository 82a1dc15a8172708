PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
export VENV

.PHONY: demo test check portability gpu-check benchmark gallery docs

# These two are in make.py, since Windows has no make.
demo test:
	$(PYTHON) make.py $@

check: $(VENV)/.has-check
	@command -v gcc >/dev/null || { echo 'The GPU tests need gcc. Install it.'; exit 1; }
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m slow
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/oracle tests/distribution
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/gpu
	$(BIN)/python -m pytest -q tests/pretrained
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/manual

# All targets, or those named: make portability TARGETS="windows arm64"
portability: $(VENV)/.has-portability
	$(BIN)/python -m tests.portability $(TARGETS)

# On a machine with a GPU, and with the Python that is there: nothing is installed.
gpu-check:
	$(PYTHON) -m tests.gpu.on_hardware $(ARGS)

benchmark: $(VENV)/.has-benchmark
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/responses.py
	$(BIN)/python benchmarks/batch_sizes.py
	$(BIN)/python benchmarks/precision.py

gallery: $(VENV)/.has-base
	cd layers/pictures && for f in ../*.py; do "$(abspath $(BIN))/python" $$f || exit 1; done

docs: $(VENV)/.has-docs
	$(BIN)/sphinx-build -q -W -E -c docs/site . build/site

$(VENV)/.has-%: pyproject.toml
	$(PYTHON) make.py install $*
