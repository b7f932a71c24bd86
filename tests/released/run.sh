#!/usr/bin/env bash
# The released README's and manual's examples and the released tinynet must build and run, unchanged,
# on today's library. A stored file of each format must read as it did. Arguments go to Bazel.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=fc86087
if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
  echo "This needs commit $release. Run git fetch --unshallow." >&2
  exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$release" docs examples tests/docs | tar -x -C "$work"
# The root package must be today's, so the released README moves in with the manual.
git show "$release:README.md" >"$work/docs/README.md"
sed -i 's|//:README.md|//docs:README.md|' "$work/tests/docs/BUILD.bazel"

# Bazel takes each package from the first folder that has it.
# shellcheck disable=SC2086  # A list of options.
./bazelw test --noshow_progress ${KEYWAY_BAZEL_OPTIONS:-} --package_path="$work:%workspace%" "$@" -- \
  //examples/tinynet:{train,puzzle} //tests/docs:docs_test //:keyway-trace
bazel-bin/examples/tinynet/train --steps=20 | grep -F 'Self CPU time total'
{ bazel-bin/examples/tinynet/puzzle 2>&1 || true; } | grep -F 'this loss has no gradient'
python3 -B tests/released/same_summary.py bazel-bin/profiler_plugin/cli/keyway-trace
