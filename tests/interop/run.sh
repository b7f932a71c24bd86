#!/usr/bin/env bash
# Gives keyway's traces to Perfetto and HolisticTraceAnalysis, and its report to Chromium.
# It needs Python 3.11 or later and Chromium, and installs the rest in the user's cache folder.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=bazel/conda.sh
source bazel/conda.sh

venv=$KEYWAY_CACHE_DIR/interop-$(digest <tests/interop/requirements.txt)
install() {
  python3 -m venv "$venv" && "$venv/bin/pip" install -q --no-deps -r tests/interop/requirements.txt
}
make_once "$venv" install

# shellcheck disable=SC2086  # A list of options.
./bazelw build --noshow_progress ${KEYWAY_BAZEL_OPTIONS:-} //examples/tinynet:train //:keyway-trace \
  //tests/profiler_plugin:server_program
exec "$venv/bin/python" -B -m pytest -q -p no:cacheprovider tests/interop "$@"
