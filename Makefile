PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint notebooks benchmarks

run: $(VENV)/installed
	$(BIN)/scalekpca run configs/quickstart.yaml --overwrite

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2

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
