#!/bin/sh
# Usage: [ONLY='byol mae'] [DATA=DIR] [NAMES=FILE] [PLAIT_BUILD=build] methods.sh [key=value...]
# Trains each method briefly on Fashion-MNIST, and prints a Markdown table of its encoder's accuracy
# before and after. The keys, such as threads=1 or limit=5000, go to both plait train and plait eval.
# A row is kept in build/methods until its command or its method's defaults change.
set -eu

build=${PLAIT_BUILD:-build}
plait=$build/plait
data=${DATA:-/usr/share/datasets/fashion-mnist}
kept=$build/methods
keys=$*

# What a method is given besides its defaults.
flags_of() {
    case $1 in
    msn | ibot | dinov2 | esvit | jem) echo '--epochs 1' ;;
    clip) echo "--epochs 3 --class-names ${NAMES:-tools/fashion-mnist.txt}" ;;
    *) echo '--epochs 3' ;;
    esac
}

# shellcheck disable=SC2086 # a list of words
train() {
    "$plait" train "$@" --data "$data" --force $keys
}

# shellcheck disable=SC2086
score() {
    "$plait" eval --data "$data" --json $keys "$@"
}

digest() {
    sha256sum | cut -c 1-16
}

# Methods share a score if their encoders have the same settings and agree on a few images.
untrained_score() {
    same=$({
        echo "$data $keys"
        grep -E '^(backbone|stem|embed_dim|depth|heads|patch|registers|positions|layer_scale|crop):' \
            "$1/config.yaml"
        score "$1" --limit 200
    } | digest)
    if [ ! -s "$kept/untrained-$same.json" ]; then
        score "$1" >"$kept/untrained-$same.json"
    fi
    cat "$kept/untrained-$same.json"
}

# field NAME JSON
field() {
    echo "$2" | sed -n "s/.*\"$1\": *\([0-9.]*\).*/\1/p"
}

# format_row METHOD BACKBONE FLAGS BEFORE AFTER
format_row() {
    echo "$(field linear "$4") $(field linear "$5") $(field knn "$4") $(field knn "$5")" |
        awk -v method="$1" -v backbone="$2" -v flags="$3" '{
            printf "| `%s` | %s | %.2f | %.2f | %+.2f%s | %.2f | %.2f | `plait train %s %s` |\n",
                method, backbone, $1, $2, $2 - $1, ($2 - $1 < 0.995 ? " (under a point)" : ""),
                $3, $4, method, flags }'
}

# shellcheck disable=SC2086
measure() {
    flags=$(flags_of "$1") run=$kept/$1
    but_length=$(echo "$flags" | sed -E 's/--(epochs|steps|warmup-steps) [0-9]+//g')
    # The initial weights are the same on every device, and the reference compiles nothing.
    train "$1" $but_length --steps 0 --device reference --out "$run/untrained" >/dev/null
    row=$run/$({ echo "$flags" && cat "$run/untrained/config.yaml"; } | digest).md
    if [ ! -s "$row" ]; then
        before=$(untrained_score "$run/untrained")
        train "$1" $flags --out "$run/trained" >"$run/log"
        sed -n "s/^\(trained for.* s\);.*/$1: \1/p" "$run/log" >&2
        after=$(score "$run/trained")
        backbone=$(sed -n 's/^backbone: //p' "$run/trained/config.yaml")
        format_row "$1" "$backbone" "$flags${keys:+ $keys}" "$before" "$after" >"$row"
    fi
    cat "$row"
}

if [ -n "${ONE_METHOD:-}" ]; then
    measure "$ONE_METHOD"
    exit
fi

echo '| Method | Backbone | Linear, untrained | Trained | Gain | kNN, untrained | Trained | Command |'
echo '|---|---|--:|--:|--:|--:|--:|---|'
status=0
for method in ${ONLY:-$("$plait" train --list)}; do
    # In a shell of its own, so that a failure ends the row and not the table.
    ONE_METHOD=$method "$0" "$@" || { echo "| \`$method\` | failed | | | | | | |" && status=1; }
done
exit $status
