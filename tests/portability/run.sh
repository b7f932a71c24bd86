#!/usr/bin/env bash
# What the test builds do not cover: clang's compile errors, CUDA 12's headers and AArch64.
# It needs clang-19, g++-aarch64-linux-gnu and qemu-user.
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

# as_one NAME FILE...: writes a source file that includes these, which is quicker to compile.
as_one() {
  printf '#include "keyway/%s"\n' "${@:2}" >"$work/$1.cpp"
}

echo "portability: clang 19's errors"
# shellcheck disable=SC2086  # A list of options.
CXX=clang++-19 ./bazelw test --noshow_progress ${KEYWAY_BAZEL_OPTIONS:-} //tests/dispatcher:compile_test

echo "portability: g++, C++17, CUDA 12"
printf '%s\0' profiler_plugin/{cupti,nvtx}/*.cpp | xargs -0 -n1 -P"$(nproc)" g++ -std=c++17 -fsyntax-only \
  "${flags[@]}" -DKEYWAY_CUPTI_DIR='""' -isystem "$cuda/targets/x86_64-linux/include"

echo "portability: g++, C++20, AArch64"
arm=$(conda_env aarch64 --platform=linux-aarch64 libabseil=20260107.1)
# These are what a program needs to dispatch and to record a session.
as_one dispatcher dispatcher{,/{base,core,debug,events,interpreter,keys,schema,types,values}}/*.cpp
for folder in assemble model recorder usdt; do as_one $folder profiler_plugin/$folder/*.cpp; done
as_one session profiler_plugin/session/*.cpp
sources=("$work"/*.cpp "$PWD"/support/*.cpp "$PWD/tests/portability/aarch64_smoke.cpp")
printf '%s\0' "${sources[@]}" | env -C "$work" xargs -0 -n1 -P"$(nproc)" \
  aarch64-linux-gnu-g++ -std=c++20 -DNDEBUG "${flags[@]}" -Wno-subobject-linkage -c
# The program does not stream, so the streamer and the writers behind it can stay unresolved.
aarch64-linux-gnu-g++ -no-pie -Wl,--unresolved-symbols=ignore-all "$work"/*.o -o "$work/smoke" -Wl,--as-needed "$arm"/lib/libabsl_*.so \
  -Wl,-rpath,"$arm/lib",--allow-shlib-undefined -lbacktrace
KEYWAY_USDT_FORCE=1 qemu-aarch64 -L /usr/aarch64-linux-gnu "$work/smoke" |
  diff - <(echo "-1 2 4 22 10000 graph_2_g 1 1")
[[ $(readelf -n "$work/smoke" | grep -cE 'Arguments:( -?8@x[0-9]+)+$') == 5 ]]
echo "portability: passed"
