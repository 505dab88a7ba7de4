# shellcheck shell=sh
# What library.sh and install.sh share. A check is a function that stops at its first failure.

# A real card must not change what device "auto" means.
export CUDA_VISIBLE_DEVICES=
(umask 077 && mkdir -p "$PLAIT_CACHE_DIR")

checkout=$PWD
images=/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
passed=0 failed=0 skipped=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM

# check FUNCTION [ARGUMENT...]: runs it in an empty folder outside the checkout.
check() {
    start=$(date +%s)
    folder=$(mktemp -d "$work/XXXXXX")
    (set -e; cd "$folder"; "$@") >"$work/log" 2>&1 </dev/null
    case $? in
    0) verdict=ok passed=$((passed + 1)) ;;
    77) verdict=skip skipped=$((skipped + 1)) ;;
    *) verdict=FAIL failed=$((failed + 1)) ;;
    esac
    printf '  %-5s %-60s %3d s\n' "$verdict" "$*" $(($(date +%s) - start))
    if [ "$verdict" != ok ]; then cat "$work/log"; fi
}

skip() {
    echo "        $1"
    exit 77
}

# none MESSAGE: fails if standard input has any line.
none() {
    awk -v message="$1" '{ print message ": " $0 } END { exit NR != 0 }'
}

# falls FILE RATIO: the last loss that an example printed is below RATIO times its first.
falls() {
    cat "$1"
    awk -v ratio="$2" 'NR == 1 { first = $4 } { last = $4 }
        END { exit !(NR > 1 && last ~ /^[0-9.]+$/ && last < ratio * first) }' "$1"
}

need_images() {
    test -f "$images" || skip "$images is missing"
}

# byol_trains PROGRAM
byol_trains() {
    zcat "$images" | "$1" weights.safetensors 20 >losses
    falls losses 0.6
    test -s weights.safetensors
}

finish() {
    echo "$passed passed, $failed failed, $skipped skipped"
    test "$failed" = 0
}

# shellcheck disable=SC2034 # for the scripts that source this
readonly checkout
