#!/usr/bin/env bash
# run.sh [FOLDER]: runs every test of this bundle, and saves the log and the traces in FOLDER. A test
# that cannot run fails, and so does one that takes over $KEYWAY_STEP_SECONDS, or 300. It needs
# an NVIDIA GPU, g++, and a python3 (or $PYTHON) with its headers and PyTorch.
set -uo pipefail
bundle=$(dirname "$(realpath "$0")")
results=$(realpath -m "${1:-results}")
mkdir -p "$results" && cd "$results" || exit
python=${PYTHON:-python3}
package=$bundle/site/keyway
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} KEYWAY_REQUIRE_GPU=1

# shellcheck disable=SC2317,SC2329  # `check` calls these.
{
  # PyTorch brings a CUPTI of its own, so only these programs get the bundle's.
  with_cupti() { LD_LIBRARY_PATH=$bundle/cupti:$LD_LIBRARY_PATH "$@"; }

  train() {
    with_cupti "$bundle/bin/train_cuda" --cuda --trace=train.json &&
      "$bundle/bin/keyway-trace" summary train.json | grep 'Self CUDA time total' &&
      "$bundle/bin/keyway-trace" devices train.json
  }

  train_from_environment() {
    KEYWAY_PROFILE=whole.pftrace,device=cuda with_cupti "$bundle/bin/train_cuda" --cuda --steps=5 >/dev/null &&
      "$bundle/bin/keyway-trace" summary whole.pftrace | grep 'Self CUDA time total'
  }

  build_package() (
    set -o pipefail
    headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))') || exit
    rm -rf "$package" && mkdir -p "$bundle/site" && cd "$bundle/src" && cp -R keyway/python/{keyway,_keyway_follow.py} "$bundle/site" || exit
    printf '#include "%s"\n' keyway/{python/native,profiler_plugin/torch}/*.cpp >module.cpp
    g++ -std=c++17 -shared -fPIC -DNDEBUG -DNB_DOMAIN=keyway -fno-strict-aliasing -I. -Inanobind/{include,ext/robin_map/include} \
      -isystem "$headers" module.cpp nanobind/src/nb_combined.cpp -L"$bundle/lib" -lkeyway -o "$package/_native.so"
  )

  with_package() { PYTHONPATH=$bundle/site "$python" "$@"; }
}

export bundle python package
export -f with_cupti train train_from_environment build_package with_package

failed=()
check() { # check NAME COMMAND...
  echo "=== $1"
  # `timeout` ends the step's whole process group.
  timeout --kill-after=10 "${KEYWAY_STEP_SECONDS:-300}" bash -o pipefail -c '"$@"' - "${@:2}" || failed+=("$1")
}

{
  timeout 60 nvidia-smi
  tests=$(timeout 60 "$bundle/bin/gpu_test" --gtest_list_tests | awk '/^  / { print $1 }')
  check "listing the tests" test -n "$tests"
  for test in $tests; do
    check "$test" with_cupti "$bundle/bin/gpu_test" --gtest_filter="*.$test"
  done
  check train_cuda train
  check KEYWAY_PROFILE train_from_environment
  check "building the Python package" build_package
  check "PyTorch on the CPU" with_package "$bundle/compare_with_torch.py" cpu
  check "PyTorch on the GPU" with_package "$bundle/compare_with_torch.py" cuda
  check "a backward pass on the CPU" with_package "$bundle/backward_pass.py" cpu
  check "a backward pass on the GPU" with_package "$bundle/backward_pass.py" cuda
  check "an explanation on the CPU" with_package "$bundle/explanation.py" cpu
  check "an explanation on the GPU" with_package "$bundle/explanation.py" cuda
  for name in "${failed[@]}"; do echo "FAILED: $name"; done
  ((${#failed[@]} == 0)) && echo "All passed."
} 2>&1 | tee log.txt
