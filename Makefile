PYTHON ?= python3
CORES ?= 4
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# The CUDA kernels are compiled and interpreted in the tests, with or without a GPU.
TEST_EXTRAS ?= dev,torch,onnx,slurm$(if $(filter Linux,$(shell uname)),$(shell echo ,cu13))

.PHONY: run test lint bench scale calibrate cuda-report gpu-check gpu-wheels schema

run: .venv/installed  ## Measure the default grid.
	$(BIN)/snakemake --cores $(CORES) results/summary.csv

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	# mypy cannot follow a package that is mapped to the checkout, so it reads an installed copy.
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target build/typed .
	touch build/typed/benchbook/__init__.py
	cp benchmarks/*.py examples/*.py build/typed
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache .
	$(BIN)/snakemake --lint

bench: .venv/installed-dev  ## Our CPU kernels beside their peers. SECTIONS picks some of benchmarks/sections.yaml.
	$(BIN)/python benchmarks/targets.py $(SECTIONS)

scale: .venv/installed  ## The workflow on 10,000 cells, and its cost per repetition.
	$(BIN)/python -P benchmarks/scale.py

calibrate: .venv/installed  ## How often verdicts are wrong on this machine.
	$(BIN)/python benchmarks/calibrate.py

cuda-report: .venv/installed-dev  ## Registers, shared memory and FFMA share of each CUDA kernel.
	$(BIN)/python tests/support/cuda_report.py

gpu-check:  ## Tests, compute-sanitizer and the side-by-side table on a GPU. It needs no network.
	PYTHON=$(if $(wildcard .venv/installed-dev),$(BIN)/python,$(PYTHON)) bash benchmarks/gpu_check.sh

gpu-wheels:  ## Fetches what a GPU machine with PyTorch and numba-cuda usually lacks, for gpu-check.
	rm -rf .whl
	$(PYTHON) -m pip download --quiet --constraint constraints.txt --dest .whl --only-binary :all: \
		--python-version $(or $(GPU_PYTHON),3.12) --platform manylinux2014_x86_64 pydantic platformdirs

schema: .venv/installed-dev
	$(BIN)/python -P -m benchbook.workflow.records.schema > docs/record.schema.json

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	extra=$$($(BIN)/python -P -m benchbook.workflow.engines.cuda_support) && \
		if [ -n "$$extra" ]; then $(INSTALL) ".[$$extra]"; fi
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) ".[$(TEST_EXTRAS)]"
	touch $@
