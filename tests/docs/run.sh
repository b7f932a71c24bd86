#!/usr/bin/env bash
# Runs those of the manual's commands that need Bazel. It needs bpftrace, and root.
# tests/pytorch/run.sh runs those that need the wheel.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck disable=SC2086  # A list of options.
./bazelw build --noshow_progress ${KEYWAY_BAZEL_OPTIONS:-} //examples/tinynet:train //:keyway-gen
# A launcher such as pyenv's changes PATH, for which Bazel would build everything again.
exec "$(python3 -c 'import sys; print(sys.executable)')" -B tests/docs/examples.py bazel "$@"
