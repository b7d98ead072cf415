PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SLOW := tests/cluster tests/cli/test_limits.py

.PHONY: run test test-slow test-device lint notebooks benchmarks

run: $(VENV)/installed
	$(BIN)/scalekpca run configs/quickstart.yaml --overwrite

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 $(addprefix --ignore=,$(SLOW))

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 $(SLOW)

# Skips all unless PyTorch is installed in the venv. It uses a CUDA card too, if there is one.
test-device: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 tests/device

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: $(VENV)/installed-dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute notebooks/*.ipynb

benchmarks: | $(BIN)/pip
	$(BIN)/pip install -q -e ".[benchmarks]"
	$(BIN)/python benchmarks/run.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ $(VENV)/installed
