# The figures are queries a second, and the proxy's own CPU µs a query.

END {
    print "| Workload | Mode | Direct, q/s | Rival, q/s | pgleash, q/s | pgleash / rival | Rival's CPU, µs | pgleash's CPU, µs |"
    print "|---|---|---|---|---|---|---|---|"
    for (i = 1; i <= rows; i++) {
        row = order[i]
        other = rival(row)
        printf "%s | %s | %s | %s | %s | %s | %s |\n", cells(row), figure(row, "direct", 1), figure(row, other, 1),
            figure(row, "pgleash", 1), ratio(row, "pgleash", other), figure(row, other, 2), figure(row, "pgleash", 2)
    }
}
