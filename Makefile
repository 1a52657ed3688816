# `make run` and `make test` set up all they need. PYTHON=... uses an existing environment instead
# of .venv, and installs nothing. Settings of your own can go in local.mk.
-include local.mk
SHELL := bash
.SHELLFLAGS := -o pipefail -c

ifdef PYTHON
ENVIRONMENT :=
else
PYTHON := .venv/bin/python
ENVIRONMENT := .venv/.installed
endif

# torch looks for ninja on the PATH.
export PATH := $(abspath $(dir $(shell command -v $(PYTHON) || echo $(PYTHON)))):$(PATH)
export PYTHONPATH := $(CURDIR)/python
export MAX_JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: run test test-full test-clang test-arm sanitize lint test-install test-paddle gpu-check
.PHONY: bench bench-programs bench-memory bench-cliffs bench-threads bench-graphs bench-graph-operators build dist clean

run: build
	$(PYTHON) -m bten check $(ARGS)

# Each worker keeps all of torch's threads, so that kernels still split their work. Idle threads must
# then sleep rather than spin. TEST_JOBS=0 runs the tests in pytest's own process.
TEST_JOBS ?= $(MAX_JOBS)
PYTEST := OMP_WAIT_POLICY=passive $(PYTHON) -m pytest -q -n $(TEST_JOBS) --maxprocesses 8

test: build
	$(PYTEST) --dist worksteal $(ARGS)

# By file, so that no two of the huge tensors exist at once.
test-full: build
	$(PYTEST) --dist loadfile --full $(ARGS)

KERNEL_TESTS := $(patsubst %,test/ops/test_%.py,table bits corner_cases better_than_aten \
  indexing_errors numeric_errors loss_scaling paddle fuzz extrema ordering message_passing \
  quantization) $(patsubst %,test/kernels/test_%.py,cpu_paths gpu_paths sort_paths odd_shapes group_by_key)

# torch has ninja print whole commands, of which the source's name is enough.
BRIEFLY := | sed -E -u 's|^(\[[0-9]+/[0-9]+\]) .* -c ([^ ]*/)?([^ ]+) .*|\1 \3|'

# A build without CUDA in the folder $(1), which leaves the usual one alone.
build_apart = mkdir -p $(1)/lib && BTEN_CUDA=0 BTEN_BUILD=$(1) $(2) setup.py --quiet \
  egg_info --egg-base $(1)/lib build --build-base $(1) --build-lib $(1)/lib $(BRIEFLY)

CLANG ?= clang++
test-clang: $(ENVIRONMENT)
	$(call build_apart,build/clang,CXX=$(CLANG) $(PYTHON))
	PYTHONPATH=$(CURDIR)/build/clang/lib $(PYTEST) --dist worksteal -o pythonpath=bench $(ARGS)

# The Arm build runs under qemu-user, and is compared with the usual one. See docs/testing.md.
ARM_PYTHON := build/arm/python
ARM_TESTS := $(patsubst %,test/kernels/test_%.py,cpu_paths sort_paths odd_shapes group_by_key) \
  $(patsubst %,test/ops/test_%.py,bits corner_cases better_than_aten math_accuracy quantization \
  scale_dtype)

test-arm: build $(ARM_PYTHON)
	$(call build_apart,build/arm,CXX=aarch64-linux-gnu-g++ $(ARM_PYTHON))
	BTEN_ARM_PYTHON=$(ARM_PYTHON) $(PYTHON) -m pytest -q test/kernels/test_arm.py
	PYTHONPATH= $(subst $(PYTHON),$(ARM_PYTHON),$(PYTEST)) -k "not executor and not transformers" \
	  -o pythonpath="build/arm/lib bench" $(or $(ARGS),$(ARM_TESTS))

$(ARM_PYTHON): tools/set_up_arm.sh requirements.txt | $(ENVIRONMENT)
	tools/set_up_arm.sh $(PYTHON) $(@D)

# The kernels and the host executor, built apart. Python itself is not instrumented, so the runtime
# is preloaded, with the C++ library whose exceptions it intercepts.
sanitize: export BTEN_BUILD := build/sanitize
sanitize: export BTEN_EXTRA_FLAGS := -O1 -fno-wrapv -fsanitize=address,undefined \
  -fno-sanitize-recover=all -fno-sanitize=vptr
sanitize: $(ENVIRONMENT)
	$(call build_apart,$(BTEN_BUILD),$(PYTHON))
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH= $(PYTEST) \
	  --capture=sys -o pythonpath="$(BTEN_BUILD)/lib bench" $(or $(ARGS),$(KERNEL_TESTS))

test-install:
	tools/check_install.sh $(ARGS)

lint: $(ENVIRONMENT)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	clang-format --dry-run --Werror $$(git ls-files '*.h' '*.cpp' '*.cu')
	tools/tidy.sh $(PYTHON)

# Paddle gets an environment of its own, unless PADDLE_PYTHON names one.
test-paddle: build $(if $(PADDLE_PYTHON),,.venv-paddle/.installed)
	PADDLE_PYTHON=$(or $(PADDLE_PYTHON),.venv-paddle/bin/python) \
	  $(PYTHON) -m pytest -q test/paddle_reference/compare.py $(ARGS)

# See docs/cuda.md. Building is one of its stages.
gpu-check: $(ENVIRONMENT)
	$(PYTHON) -m tools.gpu_check $(if $(STAGES),--stages $(STAGES)) \
	  $(if $(RESULTS),--results "$(RESULTS)") $(ARGS)

bench: build
	$(PYTHON) -m bench.peers $(ARGS)

bench-cliffs: build
	$(PYTHON) -m bench.cliffs $(ARGS)

bench-threads: build
	$(PYTHON) -m bench.many_threads $(ARGS)

bench-programs: build
	$(PYTHON) -m bench.programs $(ARGS)

bench-memory: build
	$(PYTHON) -m bench.programs --memory $(ARGS)

bench-graphs: build
	$(PYTHON) -m bench.programs.graph_training $(ARGS)

bench-graph-operators: build
	$(PYTHON) -m bench.programs.graph_operators $(ARGS)

# egg_info writes the entry point through which torch.compile finds backend="bten".
build: $(ENVIRONMENT)
	@$(PYTHON) setup.py --quiet egg_info build_ext --inplace $(BRIEFLY)

dist: $(ENVIRONMENT)
	$(PYTHON) -m build --no-isolation

clean:
	rm -rf build dist python/bten/_C.so python/bten.egg-info

.venv/.installed: requirements.txt
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet -r requirements.txt
	touch $@

.venv-paddle/.installed:
	python3 -m venv .venv-paddle
	.venv-paddle/bin/python -m pip install --quiet paddlepaddle==3.3.1 setuptools
	touch $@
