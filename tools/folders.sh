#!/bin/sh
# Usage: folders.sh FILE...
# Checks that folders depend one way: each includes only itself, the public headers, and what the
# table below lists. The planner and the back ends also name no method, loss or optimizer.
set -eu

awk '
BEGIN {
    may["include"] = may["graph"] = may["ops"] = may["train"] = may["examples"] = "^$"
    may["fusion"] = "^graph/"
    may["ptx"] = may["cpu"] = "^fusion/(kernel|branches)[.]h$"
    may["runtime"] = "^(graph|fusion|ptx|cpu)/"
    ours = "^(include|graph|ops|fusion|ptx|cpu|runtime|train|examples|tests)/"
    methods = "(^|[^a-z])(byol|simclr|simsiam|moco|dino|swav|vicreg|xent|adamw?|lars|sgd)([^a-z]|$)"
}

function complain(message) {
    printf "%s:%d: %s\n", FILENAME, FNR, message
    failed = 1
}

FNR == 1 {
    folder = FILENAME
    sub(/\/.*/, "", folder)
}

(folder in may) && /^[ \t]*#[ \t]*include/ {
    split($0, parts, /["<>]/)
    path = parts[2]
    if (path ~ /[.][.]/ || (path !~ ours && path !~ /^plait\// && $0 ~ /include[ \t]*"/))
        complain("write " path " from the repository root, or as plait/...")
    else if (path ~ ours && index(path, folder "/") != 1 && path !~ may[folder])
        complain(folder "/ may not include " path)
}

folder ~ /^(fusion|ptx|cpu)$/ && tolower($0) ~ methods {
    complain(folder "/ may not name a method, loss or optimizer")
}

END { exit failed }
' "$@"
