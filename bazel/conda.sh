# shellcheck shell=bash
# Makes pinned conda-forge environments in the user's cache folder. Source this file.

KEYWAY_CACHE_DIR=${KEYWAY_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/keyway}
KEYWAY_CACHE_DIR=$(realpath -m "$KEYWAY_CACHE_DIR")

# Prints the first conda client on PATH, or fails.
conda_client() {
  type -P micromamba || type -P mamba || type -P conda
}

# Prints a short digest of standard input.
digest() {
  sha256sum | cut -c1-12
}

# make_once DIR COMMAND...: runs COMMAND to fill DIR, unless an earlier run finished doing so.
# Concurrent callers wait for each other, and an interrupted run is started again.
make_once() {
  local dir=$1
  shift
  [[ -e $dir/.complete ]] && return
  mkdir -p "$(dirname "$dir")" || return
  (
    flock 9
    [[ -e $dir/.complete ]] || { rm -rf "$dir" && "$@" >&2 && touch "$dir/.complete"; }
  ) 9>"$dir.lock"
}

# conda_env_path NAME SPEC...: prints where the environment with these packages is or would be.
conda_env_path() {
  echo "$KEYWAY_CACHE_DIR/$1-$(echo "${@:2}" | digest)"
}

# conda_env NAME SPEC...: prints the environment's path, after making it on first use.
conda_env() {
  local dir
  dir=$(conda_env_path "$@")
  make_once "$dir" create_conda_env "$dir" "${@:2}" && echo "$dir"
}

# The packages of the environment that holds Bazel and keyway's dependencies.
mapfile -t BAZEL_PACKAGES <"$(dirname "${BASH_SOURCE[0]}")/environment.txt"

# These print an environment's path, as conda_env does.
bazel_env() {
  conda_env bazel "${BAZEL_PACKAGES[@]}"
}
libraries_env() { # Only what the library itself needs, for CMake.
  local packages
  mapfile -t packages < <(printf '%s\n' "${BAZEL_PACKAGES[@]}" | grep -E '^(cli11|lib|simdjson|zlib)')
  conda_env libraries "${packages[@]}"
}
cuda12_env() {
  conda_env cuda12 cuda-cupti-dev=12.9 cuda-cudart-dev=12.9 cuda-crt-dev_linux-64=12.9 \
    cuda-nvtx-dev=12.9
}

create_conda_env() {
  local dir=$1 client
  shift
  if ! client=$(conda_client); then
    echo "keyway: install micromamba, mamba or conda, which is needed to get: $*"
    return 1
  fi
  echo "keyway: installing $* into $dir (first use only)"
  "$client" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" || {
    echo "keyway: $client could not install them; check that it can reach conda-forge"
    return 1
  }
}
