PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test check gpu-check benchmark gallery reference

demo: $(VENV)/.has-base
	$(BIN)/deepkit demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

check: $(VENV)/.has-check
	@command -v gcc >/dev/null || { echo 'The GPU tests need gcc. Install it.'; exit 1; }
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/oracle tests/distribution
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/gpu
	$(BIN)/python -m pytest -q tests/pretrained
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/manual

# On a machine with a GPU, and with the Python that is there: nothing is installed.
gpu-check:
	$(PYTHON) -m tests.gpu.on_hardware $(ARGS)

benchmark: $(VENV)/.has-benchmark
	$(BIN)/python benchmarks/run.py

gallery: $(VENV)/.has-base
	cd layers/pictures && for f in ../*.py; do "$(abspath $(BIN))/python" $$f || exit 1; done

reference: $(VENV)/.has-base
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "deepkit needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
