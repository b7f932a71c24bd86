#!/usr/bin/env bash
# The released example and the released tests of the public API must build and pass, unchanged, on
# today's library, and a trace that the release wrote must read to the same summary. Arguments go to Bazel.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=dced04a
if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
  echo "This needs commit $release. Run git fetch --unshallow." >&2
  exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$release" examples tests | tar -x -C "$work"

# Bazel takes each package from the first folder that has it. The tests that are left out reach into
# private headers, or hold a fake CUPTI to the calls that the tracer made then.
# shellcheck disable=SC2086  # A list of options.
./bazelw test --noshow_progress ${KEYWAY_BAZEL_OPTIONS:-} --package_path="$work:%workspace%" "$@" -- \
  //examples/tinynet:{train,puzzle} //tests/{conformance,examples,shared_library}:all \
  //tests/dispatcher:{allocation,boxed_call,callbacks,dispatch_trace,key_set,library,op,schema}_test \
  //tests/dispatcher/link_order:all //tests/profiler_plugin:{capture,export,ring,session,summary}_test \
  //tests/profiler_plugin/trace_reader:{cli,trace_reader}_test //tests/profiler_plugin/usdt:all //tests/stress:stress_test
python3 -B tests/released/same_summary.py bazel-bin/profiler_plugin/cli/keyway-trace
