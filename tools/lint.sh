#!/bin/sh
# Usage: FLAGS=... [JOBS=N] lint.sh FILE...
# Runs every check that applies to the files. A missing tool is a skip, or a failure if CI=true.
# shellcheck disable=SC2086 # flags and lists of files are split into words
set -eu

headers='' sources='' python='' shell=''
for file; do
    case $file in
    *.h | *.[ch]pp) headers="$headers $file" ;;
    *.c) sources="$sources $file" ;;
    *.py) python="$python $file" ;;
    *) shell="$shell $file" ;;
    esac
done

passed=0 failed=0 skipped=0

# check NAME FILES COMMAND...: runs the command once for each file, with the file in place of {}.
check() {
    name=$1 files=$2
    shift 2
    if [ -z "$files" ]; then
        return
    elif ! command -v "$1" >/dev/null; then
        name="$name ($1 is not installed)"
        if [ "${CI:-}" = true ]; then verdict=FAIL; else verdict=skip; fi
    elif printf '%s\n' $files | xargs -P "${JOBS:-2}" -I {} "$@"; then
        verdict=ok
    else
        verdict=FAIL
    fi
    case $verdict in
    ok) passed=$((passed + 1)) ;;
    skip) skipped=$((skipped + 1)) ;;
    FAIL) failed=$((failed + 1)) ;;
    esac
    printf '  %-5s %s\n' "$verdict" "$name"
}

check "folder rules" "$headers$sources" tools/folders.sh {}
check clang-format "$headers$sources" clang-format --dry-run --Werror {}
check "gcc warnings" "$sources" gcc $FLAGS -Werror -O2 -S -o /dev/null {}
check "clang warnings" "$sources" clang $FLAGS -Werror -fsyntax-only {}
# Without carets clang-tidy does not count aloud the warnings that it hides in system headers.
# The analyzer's budget for a function is a third of its default, which takes too long.
check clang-tidy "$sources" clang-tidy --quiet {} -- $FLAGS -fno-caret-diagnostics \
    -Xclang -analyzer-config -Xclang max-nodes=75000
check shellcheck "$shell" shellcheck --external-sources {}
check ruff "$python" ruff check --quiet --no-cache {}
check "ruff format" "$python" ruff format --quiet --no-cache --diff {}
check mypy "$python" mypy --no-error-summary {}

echo "lint: $passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]
