PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench

# Register, record, verify and score the quick-start study in a new folder, then write its report.
run: $(VENV)/.run
	@study=runs/quickstart-$$(date +%Y%m%d-%H%M%S); \
	$(BIN)/python run.py -o $$study && $(BIN)/python -m eyechart report $$study -o $$study.html

test: lint
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[local,report]"
	@touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[local,report,datasets,ray,dev]"
	@touch $@ $(VENV)/.run
