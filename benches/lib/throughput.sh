# shellcheck shell=bash disable=SC2154
# Queries a second through each route, and the CPU time that its proxy takes for one.

cpu_ticks() {
    if [[ -v pid[$1] ]]; then awk '{ print $14 + $15 }' "/proc/${pid[$1]}/stat"; else echo 0; fi
}

# load FILE MODE ROUTE SECONDS
load() {
    local options
    mapfile -t options < <(sed -n 's/^-- options: //p' "$1")
    if [[ $2 == mcp ]]; then
        wrk --threads 1 --connections "$CLIENTS" --duration "$4" --header "Authorization: Bearer $token" \
            --script "$benches/lib/mcp.lua" "${url[$3]}" -- "${tool[$3]}" "$1" $((SCALE * 100000 - 499)) abalance
    else
        pgbench --no-vacuum --scale="$SCALE" --client="$CLIENTS" --jobs=2 --file="$1" "${options[@]}" \
            --protocol="$2" --time="$4" "${dsn[$3]}"
    fi
}

# measure WORKLOAD MODE ROUTE SECONDS: prints queries a second, and the proxy's CPU µs a query.
measure() {
    local before
    before=$(cpu_ticks "$3")
    load "$benches/workloads/$1.sql" "${@:2}" &>load.log || fail "$* failed: $(cat load.log)"
    read_load "$3" "$before"
}

# read_load ROUTE TICKS_BEFORE
read_load() {
    awk -v ticks=$(($(cpu_ticks "$1") - $2)) -v hz="$(getconf CLK_TCK)" '
        /actually processed/ { queries = $NF }
        /^tps/ { print $3, ticks / hz * 1e6 / queries }' load.log
}

# in_turns COMMAND WORKLOAD MODE ROUTE...: prints a sample for each round and route, from
# `COMMAND WORKLOAD MODE ROUTE SECONDS`.
in_turns() {
    local command=$1 workload=$2 mode=$3 routes=("${@:4}") route round figures
    for route in "${routes[@]}"; do "$command" "$workload" "$mode" "$route" 1 >/dev/null; done
    for ((round = 1; round <= rounds; round++)); do
        echo "$workload, $mode: round $round of $rounds" >&2
        for route in "${routes[@]}"; do
            figures=$("$command" "$workload" "$mode" "$route" "$seconds")
            echo "$workload $mode $round $route $figures"
        done
        # No route always follows the same one.
        routes=("${routes[@]:1}" "${routes[0]}")
    done
}

# report NAME [AWK OPTION...]: turns the file `samples` into what lib/NAME.awk makes of it.
report() {
    awk "${@:2}" -f "$benches/lib/samples.awk" -f "$benches/lib/$1.awk" samples
}

throughput() {
    local choice routes
    for choice in "${chosen[@]}"; do
        routes=(direct pgleash pgbouncer)
        if [[ $choice == *:mcp ]]; then
            routes=(pgleash ${dbhub:+dbhub})
            [[ -z $dbhub || -v pid[dbhub] ]] || start_dbhub
        elif [[ $choice == *:prepared ]] && ! bouncer_prepares; then
            routes=(direct pgleash)
        fi
        in_turns measure "${choice%:*}" "${choice#*:}" "${routes[@]}"
    done >samples
    report throughput
    [[ -z $chart ]] || report chart >"$chart"
}
