# Each target installs what it needs: Debian packages, and Python ones into a folder under build/.
BUILD ?= build
PYTHON ?= python3
JOBS ?= $(shell nproc)

VENV := $(abspath $(BUILD))/venv
BENCH_VENV := $(abspath $(BUILD))/bench-venv
WITH_BUILD := BITMILL_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(abspath $(BUILD))/python
CXX_FILES = $(shell find include src tests -name '*.cpp' -o -name '*.h')

.PHONY: demo test bench gpu docs lint format setup command all clean

demo: command
	$(BUILD)/bitmill run demo/digits.onnx demo/digit.png --labels demo/labels.txt

test: all $(BUILD)/larq
	ctest --test-dir $(BUILD) --output-on-failure
	$(WITH_BUILD) $(VENV)/bin/python -m pytest

bench: all $(BENCH_VENV)/installed $(BUILD)/larq
	$(BENCH_VENV)/bin/python bench/export.py $(BUILD)/models
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/export_int8.py $(BUILD)/models
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/check.py $(BUILD)/models
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/compare.py $(BUILD)/models/*.dynamo.onnx \
	  $(BUILD)/models/*_decoder.onnx $(BUILD)/models/*.xml
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/compare.py --no-memory $(BUILD)/models/*.int8.onnx \
	  $(wildcard ../shared/corpus/tflite/*int8.tflite)
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/accuracy.py $(BUILD)/models
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/exact.py $(BUILD)/models
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/check_opencl.py $(BUILD)/models/resnet18.int8.onnx \
	  $(BUILD)/models/resnet50.dynamo.onnx $(BUILD)/models/m*_l*.dynamo.onnx
	$(BENCH_VENV)/bin/python bench/export_low_bit.py $(BUILD)/low-bit
	$(WITH_BUILD) $(BENCH_VENV)/bin/python bench/low_bit.py $(BUILD)/low-bit
	BITMILL_ISA=avx2 $(WITH_BUILD) $(BENCH_VENV)/bin/python bench/low_bit.py $(BUILD)/low-bit
	$(BENCH_VENV)/bin/python bench/graphs.py $(BUILD)/graphs
	for set in $(BUILD)/graphs/*; do \
	  $(WITH_BUILD) $(BENCH_VENV)/bin/python bench/compare.py --no-memory --rounds 2 $$set/*.onnx || exit; \
	done

# It installs and builds nothing, so it needs no network: only `make all` from any machine, and a
# Python with NumPy, onnx, Pillow, pytest and PyTorch.
gpu:
	$(BUILD)/bitmill devices
	$(WITH_BUILD) $(PYTHON) -m pytest tests/python/test_opencl.py
	$(WITH_BUILD) $(PYTHON) bench/gpu.py

docs: command
	tools/write_operator_pages.py $(BUILD)/bitmill docs/operators

lint: all
	tools/install-packages clang-format clang-tidy
	clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	run-clang-tidy -quiet -j $(JOBS) -p $(BUILD) '^$(CURDIR)/(src|tests)/' > $(BUILD)/clang-tidy.log 2>&1 \
	  || { grep -A3 -E 'warning:|error:' $(BUILD)/clang-tidy.log; exit 1; }

format: $(VENV)/installed
	tools/install-packages clang-format
	clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format

setup:
	@tools/install-packages g++ cmake ninja-build pkg-config libhwy-dev libprotozero-dev libfmt-dev \
	  libcli11-dev nlohmann-json3-dev libturbojpeg0-dev libpng-dev libexif-dev libzip-dev \
	  libyaml-cpp-dev libflatbuffers-dev libpugixml-dev zlib1g-dev graphviz nettle-dev \
	  opencl-c-headers libgtest-dev python3-dev python3-venv

command: setup
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS) --target bitmill_command

all: setup $(VENV)/installed
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DBITMILL_TESTS=ON -DBITMILL_PYTHON=ON \
	  -DPython_EXECUTABLE=$(VENV)/bin/python
	cmake --build $(BUILD) -j $(JOBS)

$(VENV)/installed: tests/requirements.txt
$(BENCH_VENV)/installed: bench/requirements.txt
$(VENV)/installed $(BENCH_VENV)/installed: | setup
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $^
	touch $@

# An oracle that has wheels for few platforms. Its tests skip without it.
$(BUILD)/larq: | $(VENV)/installed
	-$(VENV)/bin/pip install --quiet --no-deps --only-binary :all: --target $@ \
	  larq-compute-engine==0.16.0 numpy==1.26.4

clean:
	rm -rf $(BUILD)
