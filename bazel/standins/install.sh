#!/usr/bin/env bash
# install.sh ENV OUT: lays out in OUT one local Bazel module for each registry module, backed by the
# conda environment ENV, and a bazelrc that puts them in the registry's place.
set -euo pipefail
env=$1
out=$2

cp -R "$(dirname "$0")" "$out"
chmod -R u+w "$out"
cd "$out"
mkdir registry

# Bazel's own module depends on these, but a C++ build reads nothing from them.
mkdir apple_support buildozer protobuf rules_java rules_license rules_proto
cp -R "$env"/share/bazel/install/*/platforms/* platforms

# rules_cc also offers each rule in a file of its own.
for rule in cc_binary cc_import cc_library cc_shared_library cc_test; do
  ln -s defs.bzl "rules_cc/cc/$rule.bzl"
done

# prebuilt MODULE HEADER...: gives MODULE those paths of ENV/include, and ENV's libraries.
prebuilt() {
  local module=$1 header
  mkdir -p "$module/include"
  for header in "${@:2}"; do
    mkdir -p "$module/include/$(dirname "$header")"
    ln -s "$env/include/$header" "$module/include/$header"
  done
  touch "$module/empty.c"
  sed "s|@LIB@|$env/lib|g" prebuilt.bzl >"$module/prebuilt.bzl"
}
prebuilt abseil-cpp absl
prebuilt boost.stacktrace boost/{config,predef,stacktrace,core,container_hash} \
  boost/{config.hpp,predef.h,stacktrace.hpp}
prebuilt cli11 CLI
prebuilt google_benchmark benchmark
prebuilt googletest gmock gtest
prebuilt simdjson simdjson.h
prebuilt zlib zconf.h zlib.h

# Abseil's labels are its folders' and headers' names, with few exceptions. Here each is an alias of
# one of two libraries that between them hold all of Abseil.
echo "LIBRARIES = [$(find "$env/lib" -name 'libabsl_*.so' -printf '"%f",\n' | sort)]" \
  >abseil-cpp/libraries.bzl
for folder in "$env"/include/absl/*/; do
  package=abseil-cpp/absl/$(basename "$folder")
  mkdir -p "$package"
  actual=abseil
  [[ $package != */flags && $package != */log ]] || actual=abseil_with_flags
  { basename "$folder" && echo core_headers && find "$folder" -maxdepth 1 -name '*.h' -printf '%f\n'; } |
    sed 's/\.h$//' | sort -u |
    sed 's|.*|alias(name = "&", actual = "//:'$actual'", visibility = ["//visibility:public"])|' \
      >"$package/BUILD.bazel"
done

# conda-forge's Boost.Stacktrace needs a libbacktrace, and GCC ships one.
for file in include/backtrace.h libbacktrace.a; do
  path=$(gcc -print-file-name=$file)
  if [[ ! -e $path ]]; then
    echo "bazelw: GCC's $file is missing; install g++ (12 or later)." >&2
    exit 1
  fi
  ln -s "$path" libbacktrace/
done

echo 'module(name = "rules_cc")' >rules_cc/MODULE.bazel
echo "common '--registry=file://${out// /%20}/registry' --lockfile_mode=off" >bazelrc
for module in */; do
  module=${module%/}
  [[ $module == registry ]] && continue
  touch "$module/BUILD" "$module/WORKSPACE"
  [[ -e $module/MODULE.bazel ]] || echo "module(name = \"$module\")" >"$module/MODULE.bazel"
  echo "common '--override_module=$module=$out/$module'" >>bazelrc

  # Bazel refuses to override a module that nothing depends on. Every build depends on rules_cc.
  [[ $module == rules_cc ]] || echo "bazel_dep(name = \"$module\")" >>rules_cc/MODULE.bazel

  # For WORKSPACE builds, which use Bazel's own copy of the Java rules.
  [[ $module == rules_java ]] || echo "common '--override_repository=$module=$out/$module'" >>bazelrc
done
