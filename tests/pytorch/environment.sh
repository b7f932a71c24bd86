# shellcheck shell=bash
# Source this from the checkout's root. It sets `venv` to an environment that has PyTorch 2.14.1 and
# the packages that the tests and benchmarks need, but not yet keyway.

# shellcheck source=bazel/conda.sh
source bazel/conda.sh

torch_env=$(conda_env torch 'pytorch=2.14.1=cpu*')
venv=$KEYWAY_CACHE_DIR/pytorch-$(cat tests/{interop,pytorch}/requirements.txt | digest)
install_packages() {
  "$torch_env/bin/python" -m venv --system-site-packages "$venv" &&
    "$venv/bin/pip" install -q -r tests/pytorch/requirements.txt &&
    "$venv/bin/pip" install -q --no-deps --no-warn-conflicts -r tests/interop/requirements.txt
}
make_once "$venv" install_packages

install_working_tree() { # Keeps its build folder, so that a second time is quick.
  "$venv/bin/pip" install -q --no-build-isolation --no-deps --force-reinstall -Cbuild-dir="$venv/build" .
}
