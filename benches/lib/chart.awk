# Draws each workload's ratio to its rival as a bar from 1, on a logarithmic scale, with its range.

function x(times) {
    return 330 + 95 * log(times) / log(2)
}

function text(left, top, anchor, words) {
    printf "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\">%s</text>\n", left, top, anchor, words
}

function line(x1, y1, x2, y2, colour) {
    printf "<path d=\"M%.0f %.0fL%.0f %.0f\" stroke=\"%s\"/>\n", x1, y1, x2, y2, colour
}

END {
    for (i = 1; i <= rows; i++) if (has(order[i], rival(order[i]))) drawn[++bars] = order[i]
    height = 70 + 22 * bars
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 740 %d\" width=\"740\"", height
    print " font-family=\"sans-serif\" font-size=\"13\" fill=\"#1f2328\">"
    print "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>"
    text(12, 22, "start", "Throughput of pgleash, with every guard on, as a multiple of PgBouncer's (for MCP, of DBHub's)")
    for (times = 0.5; times <= 16; times *= 2) {
        line(x(times), 36, x(times), height - 26, times == 1 ? "#1f2328" : "#d8dee4")
        text(x(times), height - 10, "middle", times " ×")
    }
    for (i = 1; i <= bars; i++) {
        top = 18 + 22 * i
        middle = median_ratio(drawn[i], "pgleash", rival(drawn[i]))
        is_ahead = middle >= 1
        left = x(is_ahead ? 1 : middle)
        printf "<rect x=\"%.0f\" y=\"%d\" width=\"%.0f\" height=\"16\" fill=\"%s\"/>\n", left, top,
            x(is_ahead ? middle : 1) - left, is_ahead ? "#54aeff" : "#f0b72f"
        line(x(lowest), top + 8, x(highest), top + 8, "#1f2328")
        name = drawn[i]
        sub(SUBSEP, ", ", name)
        text(12, top + 13, "start", name)
        text(x(highest > 1 ? highest : 1) + 8, top + 13, "start", sprintf("%.2f", middle))
    }
    print "</svg>"
}
