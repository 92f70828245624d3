PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install serve test lint lock

install: $(READY)

# The lock is a constraint, so that torch can still pull in what its build for this platform needs.
$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[dev]"
	touch $@

serve: install
	$(BIN)/fde serve

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock
