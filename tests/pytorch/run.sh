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

# One build serves both ways to install, since pip makes this wheel for a git URL anyway.
"$venv/bin/pip" wheel -q --no-build-isolation --no-deps --no-cache-dir -w dist "git+file://$root"
"$venv/bin/pip" install -q --no-deps --force-reinstall dist/keyway-*.whl

"$torch_env/bin/python" -m venv --system-site-packages only_torch
only_torch/bin/pip install -q --no-index dist/keyway-*.whl
echo 'import torch; torch.ones(2).sum()' >sum.py
KEYWAY_PROFILE=sum.json only_torch/bin/python -m keyway sum.py
only_torch/bin/keyway-trace summary sum.json | grep -F aten::sum >/dev/null

"$venv/bin/python" -B -m pytest -q -p no:cacheprovider "$root/tests/pytorch" "$@"
