#!/usr/bin/env bash
# Builds and runs this workspace outside the checkout against the committed HEAD of keyway: from a
# release archive and from a git URL, under Bzlmod and under WORKSPACE, with an Abseil of its own.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
bazel=("$root/bazelw" --output_base="$work/output")
trap 'cd "$work/consumer" && "${bazel[@]}" shutdown; chmod -R u+w "$work"; rm -rf "$work"' EXIT

cp -R "$root/tests/consumer" "$work/consumer"
git -C "$root" archive --prefix=keyway-release/ -o "$work/keyway-release.tar.gz" HEAD
archive="urls = ['file://$work/keyway-release.tar.gz'], strip_prefix = 'keyway-release'"
git="remote = 'file://$root', commit = '$(git -C "$root" rev-parse HEAD)'"

# The framework's own Abseil is a marked copy of the one that bazelw installs.
abseil=$(cd "$root" && "${bazel[@]}" query --output=location @abseil-cpp//:abseil 2>/dev/null && "${bazel[@]}" shutdown)
cp -R "$(realpath "${abseil%%/BUILD.bazel:*}")" "$work/abseil"
echo 'filegroup(name = "the_frameworks_own")' >>"$work/abseil/BUILD.bazel"

# As with a distribution's package, CUDA's headers are among those of the C library.
# shellcheck source=bazel/conda.sh
source "$root/bazel/conda.sh"
export CUDA_HOME=$work/usr
mkdir -p "$CUDA_HOME/include"
ln -sf "$(cuda12_env)"/targets/x86_64-linux/include/* /usr/include/*.h "$CUDA_HOME/include"
touch "$CUDA_HOME/include/cuda_of_the_distribution.h"

cd "$work/consumer"
run() { # run ARGUMENT...: runs Bazel, and shows its log if it fails.
  "${bazel[@]}" "$@" 2>"$work/log" || { cat "$work/log" >&2 && false; }
}

has_the_marked_abseil() {
  run cquery "$@" 'somepath(@keyway//:dispatcher, @abseil-cpp//:abseil) +
    @abseil-cpp//:the_frameworks_own' | grep -F '@keyway//dispatcher' >/dev/null
}

for source in "archive_override(module_name = 'keyway', $archive)" \
  "git_override(module_name = 'keyway', $git)"; do
  cat "$root/tests/consumer/MODULE.bazel" - >MODULE.bazel <<END
$source
local_path_override(module_name = "abseil-cpp", path = "$work/abseil")
END
  echo "consumer: Bzlmod, ${source%%(*}"
  # The other builds compile each file alone. Joining them here saves minutes.
  run run --define=keyway_unity=1 //:main | diff - <(echo "nn::add gave 3, and an error was returned")
  has_the_marked_abseil --define=keyway_unity=1
done
run build --define=keyway_unity=1 //:more

echo 'bazel_dep(name = "fmt", version = "11.0.2")' >>MODULE.bazel
if "${bazel[@]}" build //:main 2>"$work/log"; then exit 1; fi
diff <(grep -o '^bazelw: MODULE.bazel needs [^,]*' "$work/log") - <<<"bazelw: MODULE.bazel needs fmt"

rm MODULE.bazel
for source in "http_archive(name = 'keyway', $archive)" "git_repository(name = 'keyway', $git)"; do
  cat >WORKSPACE <<END
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
local_repository(name = "abseil-cpp", path = "$work/abseil")
$source
load("@keyway//bazel:repositories.bzl", "keyway_dependencies")
keyway_dependencies()
END
  echo "consumer: WORKSPACE, ${source%%(*}"
  # Bzlmod has built all of keyway already. Here only the dispatcher is linked and run. The rest is
  # analysed, and what is compiled of it is the code that may, or must not, see CUDA's headers.
  run run --noenable_bzlmod //:dispatch_only
  run build --noenable_bzlmod --output_groups=compilation_outputs //:main @keyway//:{cupti,nvtx}
  has_the_marked_abseil --noenable_bzlmod
done

# The dispatch trace's logic is in one file, so a change to it compiles nothing else.
sed -i '/^git_repository/s|.*|local_repository(name = "keyway", path = "../keyway-release")|' WORKSPACE
tar -C "$work" -xzf "$work/keyway-release.tar.gz"
run build --noenable_bzlmod //:dispatch_only
sed -i 's/"\] op=\["/"] operator=["/' "$work/keyway-release/dispatcher/dispatch_trace.cpp"
run build --noenable_bzlmod --subcommands //:dispatch_only
diff <(grep -oP '^SUBCOMMAND.*action .Compiling \K[^'\'']*' "$work/log") - <<<dispatcher/dispatch_trace.cpp
KEYWAY_SHOW_DISPATCH_TRACE=1 bazel-bin/dispatch_only 2>&1 | grep -F '[call] operator=[nn::add]' >/dev/null
echo "consumer: editing the trace compiled one file; $(grep -o 'Elapsed time: [0-9.]*s' "$work/log")"
