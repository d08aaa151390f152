# A workload is what the neighbour sends, and its mode is whose credential it has.

END {
    says["flood"] = "Floods with point reads"
    says["list"] = "Sends 1 MiB IN lists"
    says["terms"] = "Sends 1 MiB chains of OR"
    says["limited"] = "pgleash, default limits"
    says["roomy"] = "pgleash, rates lifted"
    says["pgbouncer"] = "PgBouncer"
    print "| The neighbour | Through | p99 alone, µs | p99 beside it, µs | Ratio |"
    print "|---|---|---|---|---|"
    for (i = 1; i <= rows; i++) {
        split(row = order[i], parts, SUBSEP)
        printf "| %s | %s | %s | %s | %s |\n", says[parts[1]], says[parts[2]], figure(row, "alone", 1),
            figure(row, "beside", 1), ratio(row, "beside", "alone")
    }
}
