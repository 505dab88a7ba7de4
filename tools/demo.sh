#!/bin/sh
# Usage: [METHOD=byol] [SEED=0] [EPOCHS=5] [DATA=DIR] [NAMES=FILE] [PLAIT_BUILD=build] demo.sh
#        [key=value...]
# Trains tiny-conv on Fashion-MNIST, and scores the encoder before and after. CLIP gets its captions
# and its prompts from the names of the classes.
set -eu

build=${PLAIT_BUILD:-build}
method=${METHOD:-byol}
seed=${SEED:-0}
data=${DATA:-/usr/share/datasets/fashion-mnist}
names=${NAMES:-$(dirname "$0")/fashion-mnist.txt}
template='a photo of a {}'
out=$build/demo/$method-$seed

if [ "$method" = clip ]; then
    set -- --class-names "$names" --templates "$template" "$@"
fi

train() {
    "$build/plait" train "$method" --backbone tiny-conv --data "$data" --seed "$seed" --force "$@"
}

score() {
    "$build/plait" eval "$1" --data "$data"
    if [ "$method" = clip ]; then
        "$build/plait" eval "$1" --data "$data" --zero-shot "$names" --templates "$template"
    fi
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
