#!/usr/bin/env bash
# Builds a CMake project outside the checkout against the committed HEAD of keyway, in each of the
# three ways, and checks that CMake and Bazel build the same things. It needs cmake and ninja.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"
# shellcheck source=tests/pytorch/environment.sh
source tests/pytorch/environment.sh # For its nanobind and pytest.
cuda_headers=$(cuda12_env)/targets/x86_64-linux/include
cd "$work"
git -C "$root" archive --prefix=keyway/ HEAD | tar -x

build() { # build WAY TARGET,... OPTION...
  local targets
  IFS=, read -ra targets <<<"$2"
  echo "cmake: $1"
  {
    cmake -S keyway/tests/cmake -B "$1" -G Ninja -DWAY="$1" "${@:3}" && cmake --build "$1" --target "${targets[@]}"
  } >log 2>&1 || { cat log && false; }
}

has_probes() {
  [[ $(readelf -n "$1" | grep -c 'Provider: keyway') == 5 ]]
}

# Nothing in the programs refers to the probes, the CUDA tracer or the reader of KEYWAY_PROFILE.
check_all() {
  has_probes "$1/profiled"
  nm -C "$1/profiled" | grep -F keyway::cupti >/dev/null
  "$1/generated"
  for program in profiled shared; do
    rm -f trace.json
    KEYWAY_PROFILE=trace.json "$1/$program"
    [[ $("$1/reader" trace.json 2>&1) == nn::twice ]]
  done
}

mkdir only_headers no_cuda
cp -RL "$cuda_headers" only_headers/include
CUDA_HOME=$work/only_headers cmake -S keyway -B only_headers/build -G Ninja | grep -F "keyway: with GPU support" >/dev/null
CUDA_HOME=$work/no_cuda cmake -S keyway -B no_cuda/build -G Ninja 2>&1 | grep -F "keyway: without GPU support" >/dev/null

# This build is also the one that checks g++ for warnings in C++20.
build add_subdirectory install -DKEYWAY="$work/keyway" -DKEYWAY_INSTALL=ON \
  -DCMAKE_CXX_STANDARD=20 -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror' \
  -DCMAKE_INSTALL_PREFIX="$work/first_prefix"
check_all add_subdirectory
python3 -B "$root/tests/cmake/same_as_bazel.py" add_subdirectory first_prefix

# What is installed needs neither the build folder nor its first place.
rm -r add_subdirectory
mv first_prefix prefix
build find_package all -DCMAKE_PREFIX_PATH="$work/prefix"
check_all find_package
prefix/bin/keyway-trace summary trace.json | grep -F nn::twice >/dev/null
"$root/tests/shared_library/check_shipped.sh" prefix/lib*/libkeyway.so prefix/bin/keyway-trace

echo "cmake: tinynet in Python"
{
  cmake -S keyway/examples/tinynet/python -B tinynet -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" \
    -DPython_EXECUTABLE="$venv/bin/python" && cmake --build tinynet
} >log 2>&1 || { cat log && false; }
PYTHONPATH=tinynet "$venv/bin/python" -B -m pytest -q -p no:cacheprovider keyway/tests/cmake/test_tinynet.py

build FetchContent probed,smallest -DCMAKE_BUILD_TYPE=Release -DKEYWAY="$root" -DCOMMIT="$(git -C "$root" rev-parse HEAD)"
FetchContent/probed
has_probes FetchContent/probed
strip FetchContent/smallest
FetchContent/smallest
size=$(stat -c %s FetchContent/smallest)
echo "cmake: a program that only dispatches has $size bytes"
((size < 200000))
echo "cmake: passed"
