# Reads samples, for a report to summarise. A sample: workload, mode, round, route, and one or two figures.

{
    row = $1 SUBSEP $2
    if (!(row in rounds)) order[++rows] = row
    rounds[row] = $3
    value[row, $4, 1, $3] = $5
    value[row, $4, 2, $3] = $6
}

function has(row, route) {
    return (row, route, 1, 1) in value
}

# Returns a figure's median, and leaves its range in `lowest` and `highest`.
function median(row, route, figure,    n, i, j, it, sorted) {
    n = rounds[row]
    for (i = 1; i <= n; i++) {
        it = value[row, route, figure, i] + 0
        for (j = i; j > 1 && sorted[j - 1] > it; j--) sorted[j] = sorted[j - 1]
        sorted[j] = it
    }
    lowest = sorted[1]
    highest = sorted[n]
    return (sorted[int((n + 1) / 2)] + sorted[int(n / 2) + 1]) / 2
}

# The same for a ratio, taken within each round, so that a machine that drifts affects both sides alike.
function median_ratio(row, route, base,    i) {
    for (i = 1; i <= rounds[row]; i++) value[row, route, "ratio", i] = value[row, route, 1, i] / value[row, base, 1, i]
    return median(row, route, "ratio")
}

function figure(row, route, which) {
    return has(row, route) ? sprintf("%.0f", median(row, route, which)) : ""
}

function ratio(row, route, base,    middle) {
    if (!has(row, route) || !has(row, base)) return ""
    middle = median_ratio(row, route, base)
    return sprintf("%.2f (%.2f-%.2f)", middle, lowest, highest)
}

function rival(row) {
    return has(row, "dbhub") ? "dbhub" : "pgbouncer"
}

function cells(row,    parts) {
    split(row, parts, SUBSEP)
    return "| `" parts[1] "` | " parts[2]
}
