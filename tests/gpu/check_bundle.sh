#!/usr/bin/env bash
# Makes the GPU bundle, and runs it with the checkout and the build folders hidden. Without a GPU, the
# checks that need one must fail, for that reason, and the others pass.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=bazel/conda.sh
source bazel/conda.sh
if ! command -v "${CUDA_HOME:+$CUDA_HOME/bin/}nvcc" >/dev/null; then
  echo "The GPU bundle was not checked, since that needs nvcc."
  [[ -z ${KEYWAY_REQUIRE_TOOLS:-} ]]
  exit
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tests/gpu/bundle.sh "$work/bundle.tar.gz"
hidden=("$PWD" "$(bazel_env)" "$KEYWAY_CACHE_DIR/output")
PYTHON=$(conda_env torch 'pytorch=2.14.1=cpu*')/bin/python
export PYTHON

cd "$work"
tar -xzf bundle.tar.gz
# shellcheck disable=SC2016  # For the inner shell.
unshare --map-root-user --mount bash -c 'for folder; do mount -t tmpfs none "$folder" || exit; done
  keyway-gpu/run.sh' - "${hidden[@]}" >/dev/null && exit
log=results/log.txt
count=$(grep -c "This machine has no NVIDIA GPU" $log)
if ! diff <(sed -n 's/^FAILED: //p' $log | tail -n +$((count + 1))) <(printf '%s\n' train_cuda KEYWAY_PROFILE {PyTorch,"a backward pass","an explanation"}" on the GPU") ||
  grep "error while loading" $log || ! grep "events agree on cpu" $log; then
  cat $log
  exit 1
fi
echo "bundle: it starts, and all that fails needs a GPU"
