# Turns samples (what, door, size, figure, unit) into a table. The first size of each `what` is the usual one.

BEGIN { FS = "\t" }

{
    if (!(($1, 1) in size)) size[$1, 1] = $3
    else if (size[$1, 1] != $3) size[$1, 2] = $3
    figure[$1, $2, size[$1, 1] == $3 ? 1 : 2] = $4 + 0
    unit[$1] = $5
    if ($2 != "direct" && !seen[$1, $2]++) { whats[++rows] = $1; doors[rows] = $2 }
}

function shown(what, door, column,    value, name) {
    if (!((what, door, column) in figure)) return ""
    value = figure[what, door, column]
    name = unit[what]
    if (name == "ms" && value >= 1000) { value /= 1000; name = "s" }
    return sprintf(value >= 10 || value == int(value) ? "%.0f %s" : value >= 1 ? "%.1f %s" : "%.2f %s", value, name)
}

END {
    print "| What | Door | Usual size | Figure | Direct | Large size | Figure | Direct |"
    print "|---|---|---|---|---|---|---|---|"
    for (row = 1; row <= rows; row++) {
        printf "| %s | %s |", whats[row], doors[row]
        for (column = 1; column <= 2; column++)
            printf " %s | %s | %s |", size[whats[row], column], shown(whats[row], doors[row], column),
                shown(whats[row], "direct", column)
        print ""
    }
}
