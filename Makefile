PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt

# The tests start Python hundreds of times, and would compile torch and scipy afresh each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench

# Take three ladders of the exam in a new folder, on a model that needs no key or GPU, and write the report.
run: $(VENV)/.run
	@study=runs/exam-$$(date +%Y%m%d-%H%M%S); \
	$(BIN)/python -m eyechart exam -c examples/short-exam.yaml -o $$study && \
	$(BIN)/python -m eyechart report $$study -o $$study.html

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal --durations 10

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
	$(INSTALL) --editable ".[local,report,datasets,formats,ray,dev]"
	@touch $@ $(VENV)/.run
