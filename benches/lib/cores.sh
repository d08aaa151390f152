# shellcheck shell=bash disable=SC2154
# Throughput by the number of the proxy's threads.

# measure_threads WORKLOAD MODE THREADS SECONDS
measure_threads() {
    pid[pgleash]=${pid[threads_$3]} dsn[pgleash]=${dsn[threads_$3]} url[pgleash]=${url[threads_$3]}
    measure "$1" "$2" pgleash "$4"
}

cores() {
    local counts=() count choice
    stop_route pgleash
    for ((count = 1; count <= $(nproc); count *= 2)); do
        counts+=("$count")
        set_key state_dir "\"state/$count\""
        start_pgleash --threads "$count"
        pid[threads_$count]=${pid[pgleash]} dsn[threads_$count]=${dsn[pgleash]} url[threads_$count]=${url[pgleash]}
        unset 'pid[pgleash]'
    done
    set_key state_dir '"state"'
    for choice in point:simple page:mcp judged:simple; do
        (in_turns measure_threads "${choice%:*}" "${choice#*:}" "${counts[@]}")
    done >samples
    for count in "${counts[@]}"; do stop_route "threads_$count"; done
    report cores -v counts="${counts[*]}"
}
