PYTHON ?= python3
BIN := .venv/bin

# The newest CUDA that the NVIDIA driver supports; empty where there is no driver, or one older than CUDA 12.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Za-z ]*Version: *\(1[2-9]\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13))
CUDA12_ADVICE := If torch is the conflict, first install its CUDA 12 or CPU build into .venv: see docs/gpu.md

.PHONY: demo test lint
demo: .venv/.installed$(GPU_EXTRA)
	$(BIN)/gpuseq demo

test: .venv/.installed-dev$(GPU_EXTRA)
	$(if $(GPU_EXTRA),GPUSEQ_REQUIRE_GPU=1 )$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev$(GPU_EXTRA)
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

# With a driver, the tests get CuPy too, so that they run on the GPU.
.venv/.installed-dev$(GPU_EXTRA): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$(GPU_EXTRA:%=%,)dev]"$(if $(filter cuda12,$(GPU_EXTRA)), || { echo "$(CUDA12_ADVICE)"; exit 1; })
	touch $@
