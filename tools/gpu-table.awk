# Turns lines of "COLUMN {a benchmark's JSON}" into the report's table of times. `workloads` lists
# the rows. It exits with 1 if two columns should agree on a value and do not.

function field(name,    text) {
    if (!match($0, "\"" name "\": *[^,}]*"))
        return ""
    text = substr($0, RSTART, RLENGTH)
    sub(/^[^:]*: */, "", text)
    gsub(/"/, "", text)
    return text
}

# Only the losses get the same inputs on both sides, and have no random weights.
function has_same_value(row) {
    return row ~ /[+]backward$/ || row == "sinkhorn"
}

function agreement(row,    c, ours, theirs, verdict) {
    verdict = "-"
    for (c = 1; c <= count; c++) {
        if (columns[c] !~ /^torch/ || !has_same_value(row) || !((row, "graph") in ms) ||
            !((row, columns[c]) in ms))
            continue
        ours = value[row, "graph"] + 0
        theirs = value[row, columns[c]]
        if (theirs !~ /^-?[0-9]/ || (ours - theirs) ^ 2 > (TOLERANCE * theirs) ^ 2)
            return "DIFFER"
        verdict = "agree"
    }
    return verdict
}

BEGIN {
    TOLERANCE = 1e-4
    count = split("graph streams torch-eager torch-graph torch-compile", columns)
}

{
    row = field("workload") (field("backward") == "true" ? "+backward" : "")
    ms[row, $1] = field("median_ms") + 0
    value[row, $1] = field("first_value")
}

END {
    print "Median milliseconds a step, in f32 without TF32; - was not measured. The ratio is the"
    print "fastest measured PyTorch engine's time over Plait's as a graph: above 1, Plait is ahead.\n"
    printf "%-16s", "workload"
    for (c = 1; c <= count; c++)
        printf " %13s", (columns[c] ~ /^torch/ ? "" : "plait-") columns[c]
    printf " %6s  %s\n", "ratio", "values"

    row_count = split(workloads, rows)
    for (r = 1; r <= row_count; r++) {
        row = rows[r]
        fastest = 0
        printf "%-16s", row
        for (c = 1; c <= count; c++) {
            time = (row, columns[c]) in ms ? ms[row, columns[c]] : 0
            printf " %13s", time ? sprintf("%.4f", time) : "-"
            if (time && columns[c] ~ /^torch/ && (!fastest || time < fastest))
                fastest = time
        }
        ratio = fastest && (row, "graph") in ms ? sprintf("%.2f", fastest / ms[row, "graph"]) : "-"
        printf " %6s  %s\n", ratio, agreement(row)
        differ += agreement(row) == "DIFFER"
    }
    exit differ > 0
}
