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

run_one() {
    start=$(date +%s)
    status=0
    limit=900
    if [ -n "${PLAIT_SOAK:-}" ]; then limit=0; fi
    timeout --foreground --verbose "$limit" "$1" >"$1.log" 2>&1 </dev/null || status=$?
    printf '\nexit status %s\n' "$status" >>"$1.log"
    tally "$1" | {
        read -r passed failed skipped
        verdict=ok
        if [ "$failed" != 0 ]; then verdict=FAIL; fi
        printf '  %-5s %-36s %3d passed, %d failed, %d skipped %4d s\n' "$verdict" \
            "${1##*/tests/}" "$passed" "$failed" "$skipped" $(($(date +%s) - start))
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
        sed -n "s|^\[  SKIPPED \] \([a-z]\)|  skip  ${program##*/tests/}: \1|p" "$program.log" | sort -u
    fi
    all_passed=$((all_passed + passed))
    all_failed=$((all_failed + failed))
    all_skipped=$((all_skipped + skipped))
done
echo "$all_passed passed, $all_failed failed, $all_skipped skipped"
[ "$all_failed" = 0 ]
