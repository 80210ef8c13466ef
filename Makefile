PYTHON ?= python3
BIN := .venv/bin

# The newest CUDA that the NVIDIA driver supports; empty where there is no driver, or one older than CUDA 12.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Za-z ]*Version: *\(1[2-9]\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13))

.PHONY: demo test lint
demo: .venv/.installed$(GPU_EXTRA)
	$(BIN)/gpuseq demo

test: .venv/.installed-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Made last, so a failed attempt is not mistaken for an environment.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gpuseq needs Python 3.11 or later: add PYTHON=path/to/python3 to the make command")'
	$(PYTHON) -m venv .venv

.venv/.installed$(GPU_EXTRA): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".$(if $(GPU_EXTRA),[$(GPU_EXTRA)])"
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
