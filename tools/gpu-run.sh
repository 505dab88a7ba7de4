#!/bin/sh
# Usage: run.sh [-o REPORT] [-t SECONDS] [-c CASE] [-p PYTHON]
# Checks Plait on this machine's first GPU, times it beside PyTorch, and writes one report.
#   -o  the report; plait-report.txt by default
#   -t  the time for everything; 450 by default. What does not fit is reported as cut or skipped
#   -c  check only the cases with this in their names
#   -p  the Python that has PyTorch; python3 by default
# It exits with 0 if plait check passed and no stage failed.
set -u

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
plait=$here/plait
report=plait-report.txt budget=450 cases='' python=python3

# Those that PyTorch has too. The slowest to compile come last.
compared='byol-mlp byol-mlp-b32 byol-heads ntxent+backward dino+backward mae+backward
    moco+backward barlow+backward vicreg+backward sinkhorn projector-1 ema-25m adamw-ema-25m
    attention dino-vit'
with_torchvision='simclr-resnet18 resnet50'
workloads="$compared $with_torchvision tiny small-vit augment-224 patch-embed mask"
timed_seconds=0.5

usage() {
    sed -n '2,/^set /s/^# //p' "$0" >&2
    exit 2
}

while getopts o:t:c:p: option; do
    case $option in
    o) report=$OPTARG ;;
    t) budget=$OPTARG ;;
    c) cases=$OPTARG ;;
    p) python=$OPTARG ;;
    *) usage ;;
    esac
done
[ $# -lt "$OPTIND" ] || usage
case $budget in '' | 0* | *[!0-9]*) usage ;; esac
true >>"$report" || exit 1

work=$(mktemp -d) || exit 1
start=$(date +%s)
child='' checked=false failed=false
: >"$work/stages"
: >"$work/logs"
: >"$work/times"
export CUDA_CACHE_PATH="$work/jit" TMPDIR="$work" LC_ALL=C.UTF-8
export PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1

elapsed() {
    echo $(($(date +%s) - start))
}

# ---- Stages ----

# conclude STAGE VERDICT REMARK
conclude() {
    if [ "$2" = FAIL ]; then failed=true; fi
    printf '%-4s  %-16s %s\n' "$2" "$1" "$3" | tee -a "$work/stages"
}

# attempt TITLE SECONDS COMMAND...: runs the command for at most that long, within the budget, and
# logs it. Sets `outcome` to ok, FAIL, cut or skip, and `said` to its last line or the reason.
attempt() {
    title=$1 limit=$((budget - $(elapsed)))
    if [ "$2" -lt "$limit" ]; then limit=$2; fi
    shift 2
    : >"$work/out"
    if [ "$limit" -le 0 ]; then
        outcome=skip said='no time was left'
        return
    fi
    began=$(elapsed)
    # In the background, so that a signal to this script is handled at once.
    timeout -k 2 "$limit" "$@" >"$work/out" 2>&1 </dev/null &
    child=$!
    wait "$child" 2>/dev/null
    code=$? child=''
    took=$(($(elapsed) - began))
    said=$(sed '/^$/d' "$work/out" | tail -n 1 | cut -c 1-200)
    if [ "$code" = 0 ]; then
        outcome=ok
    elif [ "$code" = 124 ] || { [ "$code" = 137 ] && [ "$took" -ge "$limit" ]; }; then
        outcome='cut' said="stopped after $limit s"
    else
        outcome=FAIL said="${said:-exit code $code}"
    fi
    printf '\n== %s (exit code %d after %d s) ==\n' "$title" "$code" "$took" >>"$work/logs"
    head -n 400 "$work/out" >>"$work/logs"
}

printed() {
    grep -q -E -e "$1" "$work/out"
}

find_card() {
    card=$(sed -n 's/^device: //p' "$work/logs" | head -n 1)
}

run_check() {
    attempt 'plait check' 120 "$plait" check --device cuda ${cases:+"$cases"}
    find_card
    if [ "$outcome" = ok ]; then checked=true; fi
    if [ "$outcome" = FAIL ] && printed '^plait: NO_DEVICE'; then outcome=skip; fi
    conclude check "$outcome" "$said"
}

# run_sanitizer TOOL SECONDS
run_sanitizer() {
    sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer)
    if [ -z "$card" ]; then
        outcome=skip said='plait check opened no GPU'
    elif [ -z "$sanitizer" ]; then
        outcome=skip said='compute-sanitizer is not installed'
    else
        attempt "compute-sanitizer --tool $1" "$2" "$sanitizer" --tool "$1" --error-exitcode 3 \
            --print-limit 10 "$plait" check --device cuda --separate-buffers "${cases:-/f32}"
        if printed '^========= .*(Device not supported|Unable to find injection)'; then
            outcome=skip said='compute-sanitizer cannot work on this machine'
        elif [ "$outcome" = cut ] && printed '^========= +(Invalid|Error|Program hit)|DIFFERS|FAILS'
        then
            outcome=FAIL said="errors, then $said"
        fi
    fi
    conclude "$1" "$outcome" "$said"
}

# keep_times COLUMN
keep_times() {
    sed -n "s/^{/$1 {/p" "$work/out" >>"$work/times"
}

# run_plait LAUNCH SECONDS WORKLOAD...
run_plait() {
    launch=$1 end=$(($(elapsed) + $2))
    shift 2
    verdict=ok remark="$# workloads"
    if [ -z "$card" ]; then
        conclude "bench $launch" skip 'plait check opened no GPU'
        return
    fi
    for spec; do
        backward=
        case $spec in *+backward) backward=--backward ;; esac
        attempt "plait bench $spec launch=$launch" $((end - $(elapsed))) "$plait" bench \
            "${spec%+backward}" $backward --device cuda --launch "$launch" \
            --seconds "$timed_seconds" --json
        keep_times "$launch"
        if [ "$outcome" = FAIL ] && printed '^plait: NO_DEVICE'; then
            verdict=skip remark="refused: $said"
            break
        elif [ "$outcome" = FAIL ] || { [ "$outcome" != ok ] && [ "$verdict" = ok ]; }; then
            verdict=$outcome remark="$spec: $said"
        fi
    done
    if [ "$verdict" = skip ] && grep -q "^$launch " "$work/times"; then verdict='cut'; fi
    conclude "bench $launch" "$verdict" "$remark"
}

# Sets `no_torch` to the reason, if there is one, and completes `compared`.
find_torch() {
    no_torch=
    if [ -z "$card" ]; then
        no_torch='plait check opened no GPU'
    elif ! command -v "$python" >/dev/null; then
        no_torch="$python is not installed"
    else
        attempt 'finding PyTorch' 40 "$python" -c 'import sys, numpy, torch
print("torch", torch.__version__)
sys.exit(None if torch.cuda.is_available() else "torch finds no GPU")'
        if [ "$outcome" != ok ]; then no_torch=$said; fi
        if timeout 10 "$python" -c 'import importlib.util as u, sys
sys.exit(not u.find_spec("torchvision"))'; then compared="$compared $with_torchvision"; fi
    fi
}

# run_torch ENGINE SECONDS
run_torch() {
    if [ -n "$no_torch" ]; then
        outcome=skip said=$no_torch
    elif [ "$1" = compile ] && ! timeout 10 "$python" -c '
import importlib.util as u, os, shutil, sys
compilers = os.environ.get("CC", "gcc"), "clang"
sys.exit(not (u.find_spec("triton") and any(map(shutil.which, compilers))))'; then
        outcome=skip said='torch.compile needs Triton and a C compiler'
    else
        # shellcheck disable=SC2086 # a list of words
        attempt "PyTorch, $1" "$2" "$python" "$here/bench/peer_steps.py" $compared \
            --engine "$1" --device cuda --seconds "$timed_seconds" --json
        keep_times "torch-$1"
        if [ "$outcome" = ok ]; then said="$(grep -c '^{' "$work/out") workloads"; fi
    fi
    conclude "torch $1" "$outcome" "$said"
}

# ---- The report ----

find_driver() {
    timeout 10 nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
        grep -m 1 '^[0-9]' || sed -n 's/^NVRM version: *//p' /proc/driver/nvidia/version 2>/dev/null
}

compare_times() {
    [ -s "$work/times" ] || return
    if awk -v workloads="$(echo "$workloads" | tr -s '\n ' ' ')" -f "$here/table.awk" \
        "$work/times" >"$work/table"; then return; fi
    conclude values FAIL 'Plait and PyTorch computed different values; see the table'
}

write_report() {
    find_card
    compare_times
    {
        cat "$here/version"
        echo "date     $(date -u '+%F %T UTC'), for $(elapsed) s"
        echo "machine  $(uname -srm), $(getconf GNU_LIBC_VERSION), $(nproc) cores"
        echo "card     ${card:-none}"
        echo "driver   ${driver:-not named by nvidia-smi or /proc/driver/nvidia}"
        echo
        cat "$work/stages"
        echo
        cat "$work/table" 2>/dev/null || echo 'Nothing was timed.'
        cat "$work/logs"
    } >"$report" || failed=true
    rm -rf "$work"
    echo "The report is in $report"
}

# shellcheck disable=SC2317 # a trap calls it
interrupt() {
    if [ -n "$child" ]; then
        kill "$child"
        wait "$child" 2>/dev/null
        printf '\n== %s (interrupted) ==\n' "$title" | cat - "$work/out" >>"$work/logs"
    fi
    conclude 'the rest' skip interrupted
    write_report
    exit 1
}

card='' driver=''
trap interrupt HUP INT TERM
driver=$(find_driver)
run_check
run_sanitizer memcheck 50
run_sanitizer racecheck 30
# shellcheck disable=SC2086 # a list of words
run_plait graph 100 $workloads
run_plait streams 20 byol-mlp byol-mlp-b32 byol-heads
find_torch
run_torch eager 50
run_torch graph 50
run_torch compile "$budget"
write_report
$checked && ! $failed
