#!/bin/sh
# Usage: [PYTHON=python3] environment.sh FOLDER
# Creates the pinned environment of `make parity`. conda-forge has a PyTorch without CUDA, so
# micromamba is used if it is there. pip's brings several gigabytes of NVIDIA's libraries.
# Few of the modules are ever imported, so they are not compiled ahead.
set -eu

folder=$(realpath -m "$1")
pins=$(dirname "$0")/requirements.txt

version() {
    sed -n "s/^$1==\([0-9.]*\).*/\1/p" "$pins" | head -n 1
}

if [ -x "$folder/bin/python" ]; then
    echo "Updating $folder"
elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --no-pyc --prefix "$folder" --override-channels \
        --channel conda-forge python=3.12 pip "numpy=$(version numpy)" \
        "pytorch-cpu=$(version torch)" "torchvision=$(version torchvision)=cpu*" \
        "timm=$(version timm)"
else
    ${PYTHON:-python3} -m venv "$folder"
fi
PIP_ROOT_USER_ACTION=ignore "$folder/bin/python" -m pip install --quiet --no-compile -r "$pins"
