#!/bin/sh
# Usage: ONLY="anchors masks detr" [DATA=DIR] [PLAIT_BUILD=build] run.sh [OPTION VALUE]...
# Pretrains an encoder without labels, unless that has been done, and trains each example from it.
set -eu

build=${PLAIT_BUILD:-build}
data=${DATA:-/usr/share/datasets/fashion-mnist}
out=$build/detection
encoder=$out/encoder.safetensors

for example in $ONLY; do
    [ -x "$build/examples/detection/$example" ] ||
        { echo "ONLY has \"$example\", but takes anchors, masks and detr." >&2 && exit 2; }
done

# The backbone is the one in example_encode.
if [ ! -f "$encoder" ]; then
    "$build/plait" train simclr --data "$data" --out "$out/pretraining" --force --monitor=false \
        --backbone resnet18 --embed-dim 32 --depth 1 --stem large --hidden 256 --lr 3e-3 --epochs 2
    "$build/plait" export "$out/pretraining" --out "$encoder"
fi

for example in $ONLY; do
    printf '\nTraining %s, to draw %s\n' "$example" "$out/$example.png"
    "$build/examples/detection/$example" --data "$data" --encoder "$encoder" \
        --out "$out/$example.png" --save "$out/$example.safetensors" "$@"
done
