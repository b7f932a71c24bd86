#!/usr/bin/env bash
# bundle.sh FILE.tar.gz: packs all that the tests on a GPU need, for a machine that has no network,
# Bazel or Abseil. This machine needs nvcc, and no GPU. See docs/testing.md.
set -euo pipefail
archive=$(realpath -m "${1:?usage: tests/gpu/bundle.sh FILE.tar.gz}")
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/keyway-gpu
mkdir -p "$bundle"/{bin,lib,src/keyway/profiler_plugin}

# shellcheck disable=SC2086  # A list of options.
./bazelw build --noshow_progress ${KEYWAY_BAZEL_OPTIONS:--c opt} //:keyway-trace //:shared \
  //examples/tinynet:train_cuda //tests/profiler_plugin/cupti:gpu_test
cp bazel-bin/{profiler_plugin/cli/keyway-trace,examples/tinynet/train_cuda} \
  bazel-bin/tests/profiler_plugin/cupti/gpu_test "$bundle/bin"
cp -P bazel-bin/libkeyway.so{,.[0-9]} "$bundle/lib"

# Their libraries, but for the C library, which must be the other machine's own.
ldd bazel-bin/{libkeyway.so,profiler_plugin/cli/keyway-trace,examples/tinynet/train_cuda} \
  bazel-bin/tests/profiler_plugin/cupti/gpu_test | awk '$3 ~ /^\// { print $1, $3 }' | sort -u |
  grep -vE '^lib(c|m|dl|rt|pthread)\.so' | while read -r name path; do
  cp -fL "$path" "$bundle/lib/$name"
done
chmod -R u+w "$bundle"
strip --strip-unneeded "$bundle"/{bin,lib}/*
toolkit=$(dirname "$(dirname "$(realpath "$(command -v "${CUDA_HOME:+$CUDA_HOME/bin/}nvcc")")")")
mkdir "$bundle/cupti"
cp -L "$(find -L "$toolkit" -name 'libcupti.so.1[0-9]' -print -quit)" "$bundle/cupti"

# The other machine compiles the Python module from these sources, which spares building a wheel.
git ls-files 'dispatcher/*.h' 'profiler_plugin/*.h' 'support/*.h' profiler_plugin/torch python |
  xargs cp --parents -t "$bundle/src/keyway"
python3 -m pip install -q --no-deps --no-compile --disable-pip-version-check --root-user-action=ignore \
  --target "$work/pip" "$(grep '^nanobind' tests/pytorch/requirements.txt)"
mv "$work/pip/nanobind" "$bundle/src"
cp tests/gpu/{run.sh,*.py} "$bundle"

tar -C "$work" -czf "$archive" keyway-gpu
mebibytes=$((($(stat -c %s "$archive") >> 20) + 1))
((mebibytes <= 40)) || { echo "The bundle has $mebibytes MiB, and the limit is 40." >&2 && exit 1; }
echo "Wrote $archive ($mebibytes MiB). On the GPU machine: tar -xzf FILE && keyway-gpu/run.sh FOLDER"
