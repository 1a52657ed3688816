#!/usr/bin/env bash
# Runs clang-tidy on all the C++. Each layer is checked as one file, since reading torch's headers
# takes far longer than checking a source. The CUDA kernels are read as the host executor sees them.
set -euo pipefail
shopt -s globstar
python=$1
torch=$("$python" -c 'import os, torch; print(os.path.dirname(torch.__file__))')
defines=$("$python" -c 'import runpy; print(*runpy.run_path("python/bten/_torch_compat.py")["defines"]())')
thrust="-isystem ${CUDA_HOME:-/usr/local/cuda}/include/cccl -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP"
mkdir -p build/tidy

layer() {
  local name=$1 flags=$2
  shift 2
  printf "#include \"$PWD/%s\"\n" "$@" >"build/tidy/$name.cpp"
  # shellcheck disable=SC2086
  clang-tidy --quiet "build/tidy/$name.cpp" -- -std=c++20 $flags -Icsrc $defines
}

layer ops "-isystem $torch/include -isystem ${CUDA_HOME:-/usr/local/cuda}/include" \
  csrc/{dispatch,ops,runtime}/**/*.cpp csrc/cuda/{runtime,uncovered_gpu}.cpp test/harness/*.cpp &
ops=$!
status=0
layer cpu "-isystem $torch/include" csrc/cpu/**/*.cpp bench/peers/*.cpp || status=1
layer cuda "-Itest/host_executor $thrust" $(ls csrc/cuda/**/*.cu | grep -v /sort.cu) csrc/cuda/backend.cpp \
  test/host_executor/*.cpp || status=1
wait $ops || status=1
exit $status
