# A route is a number of threads, and `counts` lists them.

END {
    print "| Workload | Mode | Threads | q/s | / one thread | CPU, µs |"
    print "|---|---|---|---|---|---|"
    n = split(counts, count)
    for (i = 1; i <= rows; i++) {
        row = order[i]
        for (j = 1; j <= n; j++)
            printf "%s | %s | %s | %s | %s |\n", cells(row), count[j], figure(row, count[j], 1),
                j == 1 ? "" : ratio(row, count[j], 1), figure(row, count[j], 2)
    }
}
