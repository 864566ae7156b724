PYTHON ?= python3
VENV ?= .venv

BIN := $(VENV)/bin
KERNELS := $(shell find sedge -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')

.PHONY: demo test test-networks lint docs

demo: $(VENV)/installed
	$(BIN)/sedge demo -o demo.png

test: $(VENV)/tools-test
	$(BIN)/pytest

# These install PyTorch, and download 370 MB of trunks from Hugging Face.
test-networks: $(VENV)/tools-test $(VENV)/tools-train
	$(BIN)/pytest -m networks

lint: $(VENV)/tools-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd %.pxi,$(KERNELS))
	$(BIN)/mypy

docs: $(VENV)/tools-docs
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --editable .
	touch $@

# Naming the installed project adds an extra without compiling the kernels again.
$(VENV)/tools-%: $(VENV)/installed
	$(BIN)/pip install --quiet "scikit-sedge[$*]"
	touch $@
