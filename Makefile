PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# One process for each core, so each keeps to one thread.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test quick lint docs

demo: $(VENV)/.html
	$(BIN)/episodic-cm demo

test: $(VENV)/.test
	$(PYTEST)

quick: $(VENV)/.test
	$(PYTEST) -m "not gpu and not slow"

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

docs: $(VENV)/.docs
	rm -rf build/docs docs/api
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.html $(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
