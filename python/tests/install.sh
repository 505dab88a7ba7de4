#!/bin/sh
# Usage: install.sh BUILD PYTHON_WITH_TORCH
# Installs the package in fresh environments, from a wheel and from the last commit's git URL, and
# runs the example in each, outside the checkout: alone, and with torch imported first.
set -eu

checkout=$(cd "$(dirname "$0")/../.." && pwd)
build=$1 torch_python=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$checkout/examples/byol.py" .
export CUDA_VISIBLE_DEVICES='' PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH MAKEFLAGS
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

# trains ARGUMENT...: the example's last loss is well below its first.
trains() {
    venv/bin/python "$@" | awk '{ loss[NR] = $4 } END { exit !(NR > 1 && loss[NR] < loss[1] / 2) }'
}

# try NAME REQUIREMENT. The environment holds no torch until the other's packages are added to it.
try() {
    "$torch_python" -m venv --clear --without-pip venv
    "$torch_python" -m pip --python venv/bin/python install --quiet "$2"
    trains byol.py
    "$torch_python" -c "$packages" >"$(venv/bin/python -c "$packages")/torch.pth"
    trains -c 'import torch, runpy; runpy.run_path("byol.py", run_name="__main__")'
    echo "  ok    $1"
}

PLAIT_BUILD=$build "$torch_python" -m pip wheel --quiet --no-deps --wheel-dir . "$checkout"
try wheel ./plait-*.whl
# Unoptimised for speed; the kernels that it generates are not.
export CFLAGS=-O0
try git "git+file://$checkout"
echo "install: 2 passed, 0 failed"
