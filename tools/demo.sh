#!/bin/sh
# Usage: [METHOD=byol] [SEED=0] [EPOCHS=5] [DATA=DIR] [PLAIT_BUILD=build] demo.sh [key=value...]
# Trains tiny-conv on Fashion-MNIST, and scores the encoder before and after.
set -eu

build=${PLAIT_BUILD:-build}
method=${METHOD:-byol}
seed=${SEED:-0}
data=${DATA:-/usr/share/datasets/fashion-mnist}
out=$build/demo/$method-$seed

train() {
    "$build/plait" train "$method" --backbone tiny-conv --data "$data" --seed "$seed" --force "$@"
}

score() {
    "$build/plait" eval "$1" --data "$data"
}

echo "Scoring the untrained encoder"
train "$@" --out "$out/untrained" --epochs 0 --warmup-steps 0 >/dev/null
before=$(score "$out/untrained")
echo "$before"
echo

train "$@" --out "$out" --epochs "${EPOCHS:-5}"
echo
echo "Scoring the trained encoder"
after=$(score "$out")
echo
echo "before  $before"
echo "after   $after"
