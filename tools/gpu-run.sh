#!/bin/sh
# Usage: run.sh [-o REPORT] [-t SECONDS] [-s PARTS] [-c CASE] [-p PYTHON]
# Checks Plait on this machine's first GPU, times it beside PyTorch, and writes one report.
#   -o  the report; plait-report.txt by default
#   -t  the time for everything; 540 by default. What does not fit is reported as cut or skipped
#   -s  only these, after the check in bf16: products steps kernels check tune sanitize f32
#   -c  check only the cases with this in their names
#   -p  the Python that has PyTorch; python3 by default
# It exits with 0 if plait check passed and no stage failed.
set -u

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
plait=$here/plait
report=plait-report.txt budget=540 cases='' python=python3
all_parts='products steps kernels check tune sanitize f32'
parts=$all_parts
timed_seconds=0.5

usage() {
    sed -n '2,/^set /s/^# //p' "$0" >&2
    exit 2
}

while getopts o:t:s:c:p: option; do
    case $option in
    o) report=$OPTARG ;;
    t) budget=$OPTARG ;;
    s) parts=$OPTARG ;;
    c) cases=$OPTARG ;;
    p) python=$OPTARG ;;
    *) usage ;;
    esac
done
[ $# -lt "$OPTIND" ] || usage
case $budget in '' | 0* | *[!0-9]*) usage ;; esac
parts=$(echo "$parts" | tr , ' ')
for part in $parts; do
    case " $all_parts " in *" $part "*) ;; *) usage ;; esac
done
true >>"$report" || exit 1

work=$(mktemp -d) || exit 1
start=$(date +%s)
child='' checked=false failed=false
: >"$work/stages"
: >"$work/logs"
: >"$work/times"
mkdir "$work/weights"
export CUDA_CACHE_PATH="$work/jit" PLAIT_CACHE_DIR="$work/cache" TMPDIR="$work" LC_ALL=C.UTF-8
export PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1

elapsed() {
    echo $(($(date +%s) - start))
}

# ---- Stages ----

# conclude STAGE VERDICT REMARK
conclude() {
    if [ "$2" = FAIL ]; then failed=true; fi
    printf '%-4s  %-22s %s\n' "$2" "$1" "$3" | tee -a "$work/stages"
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

# run_check STAGE SECONDS [CASE]
run_check() {
    attempt "plait $1" "$2" "$plait" check --device cuda ${3:+"$3"}
    find_card
    if [ "$outcome" = ok ]; then checked=true; fi
    if [ "$outcome" = FAIL ] && printed '^plait: NO_DEVICE'; then outcome=skip; fi
    conclude "$1" "$outcome" "$said"
}

# run_sanitizer TOOL SECONDS PRECISION
run_sanitizer() {
    sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer)
    if [ -z "$card" ]; then
        outcome=skip said='plait check opened no GPU'
    elif [ -z "$sanitizer" ]; then
        outcome=skip said='compute-sanitizer is not installed'
    else
        attempt "compute-sanitizer --tool $1" "$2" "$sanitizer" --tool "$1" --error-exitcode 3 \
            --print-limit 10 "$plait" check --device cuda --separate-buffers "${cases:-/$3}"
        if printed '^========= .*(Device not supported|Unable to find injection)'; then
            outcome=skip said='compute-sanitizer cannot work on this machine'
        elif [ "$outcome" = cut ] && printed '^========= +(Invalid|Error|Program hit)|DIFFERS|FAILS'
        then
            outcome=FAIL said="errors, then $said"
        fi
    fi
    conclude "$1 $3" "$outcome" "$said"
}

# specs SUITE [AWK_CONDITION]
specs() {
    awk "\$1 == \"$1\" && (${2:-1}) { print \$4 }" "$here/suites"
}

# The words of a spec, as the command takes them.
words_of() {
    echo "$1" | sed 's/+backward/ --backward/; s/,/ /g'
}

# shellcheck disable=SC2016,SC2046,SC2317 # awk's fields; a list of words; run_plait calls it
bench_one() {
    weights='' profile=''
    if specs "$suite" '$3 == "weights"' | grep -q -x -F -e "$spec"; then
        weights=$work/weights/$spec.safetensors
    fi
    if [ "$suite" = steps ]; then profile=--profile; fi
    attempt "plait bench $spec" "$1" "$plait" bench $(words_of "$spec") --device cuda \
        ${weights:+--weights "$weights"} $profile --seconds "$timed_seconds" --json
    sed -n "s/^{/plait $spec {/p" "$work/out" >>"$work/times"
}

# shellcheck disable=SC2046,SC2317 # likewise
tune_one() {
    attempt "plait tune $spec" "$1" "$plait" tune $(words_of "${spec%,burst=*}") --device cuda \
        --workload --tuning "$work/tuning.json"
}

# run_plait bench|tune SUITE SECONDS
run_plait() {
    suite=$2 end=$(($(elapsed) + $3))
    verdict=ok remark='' count=0
    if [ -z "$card" ] || [ -n "$refusal" ]; then
        conclude "$1 $2" skip "${refusal:-plait check opened no GPU}"
        return
    fi
    for spec in $(specs "$suite"); do
        "$1_one" $((end - $(elapsed)))
        if [ "$outcome" = FAIL ] && printed '^plait: MEMORY'; then outcome=skip; fi
        if [ "$outcome" = FAIL ] && printed '^plait: NO_DEVICE'; then
            verdict=skip remark="refused: $said" refusal="refused: $said"
            break
        elif [ "$outcome" = ok ] && printed '^plait: warning: .*FAILED'; then
            verdict=FAIL remark="$spec: a form or a tile failed; see its warning"
        elif [ "$outcome" = FAIL ] || { [ "$outcome" != ok ] && [ "$verdict" = ok ]; }; then
            verdict=$outcome remark="$spec: $said"
        fi
        if [ "$outcome" = ok ]; then count=$((count + 1)); fi
    done
    if [ "$verdict" = skip ] && [ "$count" -gt 0 ]; then verdict='cut'; fi
    conclude "$1 $2" "$verdict" "${remark:-$count workloads}"
}

# Sets `no_torch` to the reason, if there is one, and `peers` to the condition for their specs.
# shellcheck disable=SC2016 # awk's fields
find_torch() {
    no_torch='' peers='$2 != "alone"'
    if [ -z "$card" ]; then
        no_torch='plait check opened no GPU'
    elif ! command -v "$python" >/dev/null; then
        no_torch="$python is not installed"
    else
        attempt 'finding PyTorch' 40 "$python" -c 'import sys, numpy, torch
print("torch", torch.__version__)
sys.exit(None if torch.cuda.is_available() else "torch finds no GPU")'
        if [ "$outcome" != ok ]; then no_torch=$said; fi
        if ! timeout 10 "$python" -c 'import importlib.util as u, sys
sys.exit(not u.find_spec("torchvision"))'; then
            peers="$peers"' && $4 !~ /resnet|roi-align|focal/'
            conclude torchvision skip 'it is not installed: no ResNets, RoI Align or focal loss'
        fi
    fi
}

# run_torch ENGINE SUITE SECONDS
run_torch() {
    if [ -n "$no_torch" ]; then
        outcome=skip said=$no_torch
    elif [ "$1" = compile ] && ! timeout 10 "$python" -c '
import importlib.util as u, os, shutil, sys
compilers = os.environ.get("CC", "gcc"), "clang"
sys.exit(not (u.find_spec("triton") and any(map(shutil.which, compilers))))'; then
        outcome=skip said='torch.compile needs Triton and a C compiler'
    else
        # shellcheck disable=SC2046 # a list of words
        attempt "PyTorch, $1, $2" "$3" "$python" "$here/bench/peer_steps.py" \
            $(specs "$2" "$peers") --engine "$1" --device cuda --weights "$work/weights" \
            --seconds "$timed_seconds" --json
        sed -n "s/^{\"spec\": \"\([^\"]*\)\",/$1 \1 {/p" "$work/out" >>"$work/times"
        if [ "$outcome" = ok ]; then said="$(grep -c '^{' "$work/out") workloads"; fi
    fi
    conclude "torch $1 $2" "$outcome" "$said"
}

wanted() {
    case " $parts " in *" $1 "*) return 0 ;; esac
    return 1
}

# The most telling come first. The kernels are held against the products' ceilings.
run_stages() {
    run_check check 60 "${cases:-/bf16}"
    find_torch
    if wanted products || wanted kernels; then
        run_plait bench products 60
        run_torch graph products 40
    fi
    if wanted steps; then
        run_plait bench steps 180
        run_torch eager steps 60
        run_torch compile steps 240
    fi
    if wanted kernels; then
        run_plait bench kernels 100
        run_torch graph kernels 60
    fi
    if wanted check && [ -z "$cases" ]; then run_check 'check all' 150; fi
    if wanted kernels; then
        run_torch compile kernels 180
        run_torch eager kernels 60
    fi
    if wanted tune; then
        run_plait tune products 120
        run_plait tune steps 300
    fi
    if wanted sanitize; then
        run_sanitizer memcheck 60 bf16
        run_sanitizer racecheck 40 bf16
        run_sanitizer memcheck 50 f32
        run_sanitizer racecheck 30 f32
    fi
    if wanted f32; then
        run_plait bench f32 120
        run_torch eager f32 50
        run_torch graph f32 50
        run_torch compile f32 "$budget"
    fi
}

# ---- The report ----

find_driver() {
    timeout 10 nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
        grep -m 1 '^[0-9]' || sed -n 's/^NVRM version: *//p' /proc/driver/nvidia/version 2>/dev/null
}

compare_times() {
    [ -s "$work/times" ] || return
    if awk -f "$here/table.awk" "$here/suites" "$work/times" >"$work/table"; then return; fi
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

card='' driver='' refusal=''
trap interrupt HUP INT TERM
driver=$(find_driver)
run_stages
write_report
$checked && ! $failed
