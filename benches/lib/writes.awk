END {
    print "| Write | Form | Direct, µs | pgleash, µs | Added, µs | pgleash / direct | pgleash's CPU, µs |"
    print "|---|---|---|---|---|---|---|"
    for (at = 1; at <= rows; at++) {
        row = order[at]
        direct = figure(row, "writer", 1)
        guarded = figure(row, "pgleash", 1)
        print cells(row), "|", direct, "|", guarded, "|", guarded - direct, "|",
            ratio(row, "pgleash", "writer"), "|", figure(row, "pgleash", 2), "|"
    }
}
