#!/usr/bin/env bash
# Installs the committed HEAD as the README says, and tests it on real PyTorch from outside the
# checkout. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
# shellcheck source=tests/pytorch/environment.sh
source tests/pytorch/environment.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# One build serves both ways to install, since pip makes this wheel for a git URL anyway. pip isolates
# it, so it sees no PyTorch.
"$venv/bin/pip" wheel -q --no-cache-dir -w built "git+file://$root"
PATH=$venv/bin:$PATH auditwheel repair -w dist built/keyway-*-abi3-*.whl >log 2>&1 || { cat log && false; }
"$venv/bin/pip" install -q --force-reinstall dist/keyway-*-manylinux*.whl

# The same file, on the oldest PyTorch and another Python.
"$(conda_env old_torch 'pytorch=2.5.1=cpu*' python=3.12 pytest)/bin/python" -m venv --system-site-packages old
old/bin/pip install -q --no-index dist/keyway-*.whl
echo 'import torch; torch.ones(2).sum()' >sum.py
KEYWAY_PROFILE=sum.json old/bin/python -m keyway sum.py
old/bin/keyway-trace summary sum.json | grep -F aten::sum >/dev/null
old/bin/python -B -m pytest -q -p no:cacheprovider "$root/tests/pytorch/test_attaching.py" -k 'not self_test'

# These start and stop many processes. A hang then fails with every thread's stack.
timeout --foreground -s ABRT 30m "$venv/bin/python" -B -m pytest -q -p no:cacheprovider "$root/tests/pytorch" "$@"
timeout --foreground 15m "$venv/bin/python" -B "$root/tests/docs/examples.py" wheel
