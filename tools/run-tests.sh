#!/bin/sh
# Usage: PLAIT_BUILD=DIR PLAIT_CACHE_DIR=DIR [JOBS=N] run-tests.sh PROGRAM...
# Runs cmocka programs side by side, shows the output of those that fail, and counts their tests.
# Each program's output is kept in PROGRAM.log.
set -eu

# A real card must not change what device "auto" means. The simulated driver ignores this.
export CUDA_VISIBLE_DEVICES=

# Prints "passed failed skipped". A test that started and did not end has failed, and so has a
# program that ran no test or exited badly, as after a sanitizer's report.
tally() {
    awk '/\[ RUN      \]/ { started++; running = 1 }
         running && /\[       OK \]/ { passed++; running = 0 }
         running && /\[  SKIPPED \]/ { skipped++; running = 0 }
         running && /\[  FAILED  \]/ { running = 0 }
         { status = $NF }
         END {
             failed = started - passed - skipped
             if (!failed && (status != 0 || !started)) failed = 1
             print passed + 0, failed, skipped + 0
         }' "$1.log"
}

# The log's last line but one is from `times`: user and system time, each as in 1m2.5s.
cpu_seconds() {
    tail -n 2 "$1.log" | awk -F '[ms]' 'NR == 1 { printf "%.1f", 60 * ($1 + $3) + $2 + $4 }'
}

# Names the skipped tests if they are few.
list_skipped() {
    if [ "$2" -gt 3 ]; then
        echo "  skip  ${1##*/tests/}: $2 tests"
    else
        sed -n "s|^\[  SKIPPED \] \([a-z][^ :]*\)$|  skip  ${1##*/tests/}: \1|p" "$1.log" | sort -u
    fi
}

run_one() {
    start=$(date +%s)
    status=0
    limit=900
    if [ -n "${PLAIT_SOAK:-}" ]; then limit=0; fi
    timeout --foreground --verbose "$limit" "$1" >"$1.log" 2>&1 </dev/null || status=$?
    { echo && times && echo "exit status $status"; } >>"$1.log"
    tally "$1" | {
        read -r passed failed skipped
        verdict=ok
        if [ "$failed" != 0 ]; then verdict=FAIL; fi
        printf '  %-5s %-36s %3d passed, %d failed, %d skipped %4d s, %5s s of CPU\n' \
            "$verdict" "${1##*/tests/}" "$passed" "$failed" "$skipped" $(($(date +%s) - start)) \
            "$(cpu_seconds "$1")"
    }
}

if [ "${1:-}" = --one ]; then
    run_one "$2"
    exit
fi
if [ $# = 0 ]; then
    echo "No test program was chosen." >&2
    exit 2
fi

export CMOCKA_MESSAGE_OUTPUT=stdout
export UBSAN_OPTIONS="${UBSAN_OPTIONS:-print_stacktrace=1}"
# Tests ask for more memory than there is, and expect an error.
export ASAN_OPTIONS="${ASAN_OPTIONS:-allocator_may_return_null=1}"
(umask 077 && mkdir -p "$PLAIT_CACHE_DIR")

printf '%s\n' "$@" | xargs -n 1 -P "${JOBS:-2}" "$0" --one

all_passed=0 all_failed=0 all_skipped=0
for program; do
    read -r passed failed skipped <<END
$(tally "$program")
END
    if [ "$failed" != 0 ]; then
        printf '\n---- %s ----\n' "$program"
        cat "$program.log"
    elif [ "$skipped" != 0 ]; then
        list_skipped "$program" "$skipped"
    fi
    all_passed=$((all_passed + passed))
    all_failed=$((all_failed + failed))
    all_skipped=$((all_skipped + skipped))
done
echo "$all_passed passed, $all_failed failed, $all_skipped skipped"
[ "$all_failed" = 0 ]
