#!/bin/sh
# Usage: report.sh BUILD
# Tables the lines that the tests ran, by folder, and fails if they ran too few of the library's.
set -eu

build=$1
least=90

# Threads that lose counts leave some negative, of which gcovr warns.
gcovr --root . --object-directory . --exclude tests/ --gcov-ignore-parse-errors \
    --txt "$build/missed.txt" --csv "$build/files.csv" "$build/obj" 2>"$build/gcovr.log" ||
    { cat "$build/gcovr.log" >&2 && exit 1; }

awk -F , -v least=$least '
    function row(name) {
        printf "%-10s %7d %7d %7.1f%%\n", name, lines[name], run[name], 100 * run[name] / lines[name]
    }
    NR > 1 {
        folder = substr($1, 1, index($1, "/"))
        if (!(folder in lines) && folder != "train/") library[++folders] = folder
        lines[folder] += $2
        run[folder] += $3
    }
    END {
        printf "\n%-10s %7s %7s %8s\n", "", "lines", "run", "share"
        for (i = 1; i <= folders; i++) {
            row(library[i])
            lines["library"] += lines[library[i]]
            run["library"] += run[library[i]]
        }
        row("library")
        row("train/")
        enough = 100 * run["library"] >= least * lines["library"]
        if (!enough) print "The tests must run " least "% of the library."
        exit !enough
    }' "$build/files.csv" || status=$?
echo "The lines that did not run are listed in $build/missed.txt."
exit "${status:-0}"
