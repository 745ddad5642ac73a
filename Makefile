PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint notebooks docs benchmark

demo: .venv/installed
	$(BIN)/mrjax demo

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 8 experiments/notebooks

docs: .venv/installed
	$(BIN)/python docs/build_reference.py
	cd docs/figures && sed -n '/^```python/,/^```$$/{/```/!p;}' ../plots.md | ../../$(BIN)/python

benchmark: .venv/installed
	$(BIN)/python -m experiments.benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ .venv/installed
