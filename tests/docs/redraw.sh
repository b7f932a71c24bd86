#!/usr/bin/env bash
# Rewrites the outputs and the pictures of the manual from the working tree. Run it on a quiet
# machine, as root, with KEYWAY_REFERENCE_DIR set. bench/compare draws the chart of the benchmarks.
set -euo pipefail
cd "$(dirname "$0")/../.."
export KEYWAY_BAZEL_OPTIONS="-c opt"
tests/docs/run.sh --redraw
tests/interop/run.sh --screenshot="$PWD/docs/timeline.png" --report-screenshot="$PWD/docs/report.png"

# shellcheck source=tests/pytorch/environment.sh
source tests/pytorch/environment.sh
install_working_tree
"$venv/bin/python" -B tests/docs/examples.py wheel --redraw
