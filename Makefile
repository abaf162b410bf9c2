PYTHON ?= python3
CORES ?= 4
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
# Prints the CUDA extra that is installed, or else the one that fits the GPU, or else nothing.
CUDA_EXTRA := $(BIN)/python -P -m benchbook.workflow.engines.cuda_support
# The CUDA kernels are compiled and interpreted in the tests, with or without a GPU.
TEST_CUDA = $(or $(shell $(CUDA_EXTRA)),$(if $(filter Linux,$(shell uname)),cu13))
TEST_EXTRAS ?= dev,page,torch,onnx,openvino,slurm$(addprefix $(COMMA),$(TEST_CUDA))
COMMA := ,
# The quick tests start no Snakemake, Slurm or browser, and compile for no other CPU.
QUICK_TESTS := $(addprefix tests/,test_packaging.py platforms kernels/test_*.py \
	$(foreach name,gemm conv engine reduce softmax tasks,kernels/cpu/test_$(name).py) \
	$(foreach name,engine library,kernels/cuda/test_$(name).py) \
	$(addprefix workflow/,analysis exchange records/test_index.py records/test_store.py cli/test_import.py \
		$(foreach name,network_file operators softmax,workloads/test_$(name).py) workloads/onnx/test_translation.py \
		$(foreach name,checks sampling,measure/test_$(name).py) $(foreach name,config plan,grid/test_$(name).py) \
		report/test_tables.py))

.PHONY: run test test-quick lint bench scale calibrate cuda-report gpu-check gpu-wheels schema

run: .venv/installed  ## Measure the default grid.
	$(BIN)/snakemake --cores $(CORES) results/summary.csv

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

test-quick: .venv/installed-dev  ## A selection, for use while editing.
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(QUICK_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	# mypy cannot follow a package that is mapped to the checkout, so it reads an installed copy.
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target build/typed .
	touch build/typed/benchbook/__init__.py
	cp benchmarks/*.py examples/*.py examples/gpu/*.py build/typed
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache .

bench: .venv/installed-dev  ## Our CPU kernels beside their peers. SECTIONS picks some of benchmarks/sections.yaml.
	$(BIN)/python benchmarks/targets.py $(SECTIONS) $(if $(MINUTES),--minutes $(MINUTES))

scale: .venv/installed  ## The workflow on 10,000 cells, and its cost per job and repetition.
	$(BIN)/python -P benchmarks/scale.py

calibrate: .venv/installed  ## How often verdicts are wrong on this machine.
	$(BIN)/python benchmarks/calibrate.py

cuda-report: .venv/installed-dev  ## Registers, shared memory and FFMA share of each CUDA kernel.
	$(BIN)/python tests/support/cuda_report.py

gpu-check:  ## The checks on a GPU. STAGES picks some, INTO names their folder, and REHEARSE=1 does without one.
	$(if $(wildcard .venv/installed-dev),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py $(STAGES) \
		$(if $(INTO),--into "$(INTO)") $(if $(REHEARSE),--rehearse)

gpu-wheels:  ## Fetches what a GPU machine with PyTorch and numba-cuda usually lacks, for gpu-check.
	rm -rf .whl
	# Snakemake needs connection_pool, which is published without a wheel.
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir .whl . connection_pool
	$(PYTHON) -m pip download --quiet --constraint constraints.txt --dest .whl --find-links .whl \
		--only-binary :all: --python-version $(or $(GPU_PYTHON),3.12) \
		$(foreach tag,2014 _2_27 _2_28,--platform manylinux$(tag)_x86_64) .whl/benchbook-*.whl
	cd .whl && rm benchbook-* llvmlite-* numba-* numpy-* pandas-* scipy-*

schema: .venv/installed-dev
	$(BIN)/python -P -m benchbook.workflow.records.schema > docs/record.schema.json

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(INSTALL) . --constraint constraints.txt
	extra=$$($(CUDA_EXTRA)) && \
		if [ -n "$$extra" ]; then $(INSTALL) ".[$$extra]" --constraint constraints.txt; fi
	touch $@

# From version 2.11 on, PyTorch brings the packages of CUDA 13, which would replace those of cu12.
.venv/installed-dev: .venv/installed
	sed '$(if $(filter cu12,$(TEST_CUDA)),s/^torch==.*/torch<2.11/; /^triton==/d)' constraints.txt > .venv/pins.txt
	$(INSTALL) ".[$(TEST_EXTRAS)]" --constraint .venv/pins.txt
	touch $@
