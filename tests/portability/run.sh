#!/usr/bin/env bash
# What the test builds do not cover: clang's compile errors, g++ as C++20, CUDA 12's headers and
# AArch64. It needs clang-19, g++-aarch64-linux-gnu and qemu-user.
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

# What a program needs to dispatch and to record a session.
core=({dispatcher{,/runtime},support,profiler_plugin/{assemble,model,recorder,usdt}}/*.cpp
  profiler_plugin/capture/{device_hold,session}.cpp)

echo "portability: clang 19's errors"
# shellcheck disable=SC2086  # A list of options.
CXX=clang++-19 ./bazelw test --noshow_progress ${KEYWAY_BAZEL_OPTIONS:-} //tests/dispatcher:compile_test

echo "portability: g++, C++17, CUDA 12"
printf '%s\0' profiler_plugin/{cupti,nvtx}/*.cpp | xargs -0 -n1 -P"$(nproc)" g++ -std=c++17 -fsyntax-only \
  "${flags[@]}" -DKEYWAY_CUPTI_DIR='""' -isystem "$cuda/targets/x86_64-linux/include"

echo "portability: g++, C++20, AArch64"
arm=$(conda_env aarch64 --platform=linux-aarch64 libabseil=20260107.1)
dirname "${core[@]/#/$work/out/}" "$work/out/tests/portability/file" | xargs mkdir -p
printf '%s\0' "${core[@]}" tests/portability/aarch64_smoke.cpp |
  xargs -0 -P"$(nproc)" -I{} aarch64-linux-gnu-g++ -std=c++20 -DNDEBUG "${flags[@]}" -c {} -o "$work/out/{}.o"
mapfile -t objects < <(find "$work/out" -name '*.o')
# The program does not stream, so the streamer and the writers behind it can stay unresolved.
aarch64-linux-gnu-g++ -no-pie -Wl,--unresolved-symbols=ignore-all "${objects[@]}" -o "$work/smoke" -Wl,--as-needed "$arm"/lib/libabsl_*.so \
  -Wl,-rpath,"$arm/lib",--allow-shlib-undefined -lbacktrace
KEYWAY_USDT_FORCE=1 qemu-aarch64 -L /usr/aarch64-linux-gnu "$work/smoke" |
  diff - <(echo "-1 2 4 22 10000 graph_2_g 1 1")
[[ $(readelf -n "$work/smoke" | grep -cE 'Arguments:( -?8@x[0-9]+)+$') == 5 ]]
echo "portability: passed"
