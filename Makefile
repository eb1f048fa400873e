PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test lint speed

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --constraint constraints.txt
	$(BIN)/pip install --quiet --editable '.[dev,onnx,sentence-transformers]' --constraint constraints.txt
	touch $@

demo: $(READY)
	$(BIN)/sublang run demo

# The models are too small to gain from threads, so the cores take a test file each.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CORPUS is a file, folder or glob of real text.
speed: $(READY)
	$(BIN)/python speed/pretraining.py '$(CORPUS)'
	$(BIN)/python speed/finetuning.py
	$(BIN)/python speed/prediction.py '$(CORPUS)'
	$(BIN)/python speed/quality.py '$(CORPUS)'
	$(BIN)/python speed/corpus.py '$(CORPUS)'
	$(BIN)/python speed/vocabulary.py '$(CORPUS)'
	$(BIN)/python speed/recovery.py
	$(BIN)/python speed/significance.py
