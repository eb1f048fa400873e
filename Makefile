PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test lint speed

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --constraint constraints.txt
	$(BIN)/pip install --quiet --editable '.[dev]' --constraint constraints.txt
	touch $@

demo: $(READY)
	$(BIN)/sublang run demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CORPUS is a file, folder or glob of real text.
speed: $(READY)
	$(BIN)/python speed/pretraining.py '$(CORPUS)'
	$(BIN)/python speed/corpus.py '$(CORPUS)'
	$(BIN)/python speed/vocabulary.py '$(CORPUS)'
	$(BIN)/python speed/significance.py
