#!/usr/bin/env bash
# What //... does not cover, which is g++ and C++17 on this machine: clang 19, C++20, CUDA 12's
# headers and AArch64. It needs clang-19, g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=bazel/conda.sh
source bazel/conda.sh
env=$(bazel_env)
cuda=$(cuda12_env)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$PWD" "$work/keyway"
flags=(-Wall -Wextra -Werror -I"$work" -isystem "$env/include"
  -idirafter "$(gcc -print-file-name=include)")

# The library's sources: those that run on AArch64 below, and the rest.
core=({dispatcher{,/runtime},support,profiler_plugin/{assemble,model,recorder,usdt}}/*.cpp
  profiler_plugin/capture/{device_hold,session}.cpp)
mapfile -t rest < <(git ls-files 'profiler_plugin/*.cpp' ':!profiler_plugin/torch' |
  grep -vxFf <(printf '%s\n' "${core[@]}"))

# check COMPILER STANDARD FILE...: compiles the files, against CUDA 12, for their warnings.
check() {
  local excused=()
  [[ $1 != clang* ]] || excused=(-Wno-deprecated-declarations) # As in .bazelrc.
  printf '%s\0' "${@:3}" | xargs -0 -n1 -P"$(nproc)" "$1" -std="$2" -fsyntax-only "${flags[@]}" \
    "${excused[@]}" -DKEYWAY_CUPTI_DIR='""' -isystem "$cuda/targets/x86_64-linux/include"
}

echo "portability: clang 19, C++20"
CXX=clang++-19 ./bazelw test --noshow_progress --config=strict --config=clang --cxxopt=-std=c++20 \
  --build_tests_only //tests/dispatcher:{op,boxed_call,compile}_test \
  //tests/profiler_plugin:session_test //tests/profiler_plugin/trace_reader:cli_test
check clang++-19 c++20 profiler_plugin/{cupti,usdt}/*.cpp

echo "portability: clang 19, C++17"
check clang++-19 c++17 "${core[@]}" "${rest[@]}"

echo "portability: g++, C++17, CUDA 12"
check g++ c++17 profiler_plugin/cupti/*.cpp

echo "portability: g++, C++20"
check g++ c++20 "${rest[@]}"

echo "portability: g++, C++20, AArch64"
arm=$(conda_env aarch64 --platform=linux-aarch64 libabseil=20260107.1)
dirname "${core[@]/#/$work/out/}" "$work/out/tests/portability/file" | xargs mkdir -p
printf '%s\0' "${core[@]}" tests/portability/aarch64_smoke.cpp |
  xargs -0 -P"$(nproc)" -I{} aarch64-linux-gnu-g++ -std=c++20 -DNDEBUG "${flags[@]}" -c {} -o "$work/out/{}.o"
mapfile -t objects < <(find "$work/out" -name '*.o')
aarch64-linux-gnu-g++ "${objects[@]}" -o "$work/smoke" -Wl,--as-needed "$arm"/lib/libabsl_*.so \
  -Wl,-rpath,"$arm/lib",--allow-shlib-undefined -lbacktrace
KEYWAY_USDT_FORCE=1 qemu-aarch64 -L /usr/aarch64-linux-gnu "$work/smoke" |
  diff - <(echo "-1 2 4 22 10000 graph_2_g 1 1")
[[ $(readelf -n "$work/smoke" | grep -cE 'Arguments:( -?8@x[0-9]+)+$') == 5 ]]
echo "portability: passed"
