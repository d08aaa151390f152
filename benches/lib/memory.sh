# shellcheck shell=bash disable=SC2153,SC2154
# Resident memory: of idle clients, of a slow reader, and under MCP calls. Each starts a new process.

readonly IDLE_CLIENTS=10000

# kilobytes ROUTE FIELD
kilobytes() {
    awk -v field="$2:" '$1 == field { printf "%.0f", $2 * 1.024 }' "/proc/${pid[$1]}/status"
}

# restart ROUTE DSN: leaves the route warm, and its peak forgotten.
restart() {
    "start_$1"
    pgbench --no-vacuum --select-only --client="$CLIENTS" --transactions=100 "${dsn[$2]}" &>load.log || fail "$(cat load.log)"
    echo 5 >"/proc/${pid[$1]}/clear_refs"
}

# idle_clients ROUTE DSN: each has run a statement. The last to do so leaves a file.
idle_clients() {
    local before clients=()
    restart "$@"
    before=$(kilobytes "$1" VmRSS)
    rm -f idle
    # A thousand at a time, which any build of pgbench can hold.
    printf '%s\n' 'SELECT abalance FROM pgbench_accounts WHERE aid = :client_id + 1;' \
        '\if :client_id = 999' '\shell echo >>idle' '\endif' '\sleep 1800 s' >idle.sql
    while ((${#clients[@]} < IDLE_CLIENTS / 1000)); do
        pgbench --no-vacuum --client=1000 --transactions=1 --file=idle.sql "${dsn[$2]}" &>load.log &
        clients+=($!)
        until [[ -f idle ]] && (($(wc -l <idle) == ${#clients[@]})); do
            kill -0 $! 2>/dev/null || fail "the idle clients failed: $(cat load.log)"
            sleep 0.1
        done
    done
    sleep 1
    figure=$(awk "BEGIN { printf \"%.1f kB\", ($(kilobytes "$1" VmRSS) - $before) / $IDLE_CLIENTS }")
    kill "${clients[@]}"
}

# slow_reader ROUTE DSN: it stalls for three seconds, and then takes a few megabytes at a time.
slow_reader() {
    local before bytes
    restart "$@"
    before=$(kilobytes "$1" VmRSS)
    bytes=$(
        psql -Xq "${dsn[$2]}" -c "copy (select repeat('x', 999) from pgbench_accounts) to stdout" | {
            sleep 3
            for _ in {1..250}; do head -c 4000000 && sleep 0.02; done
        } | wc -c
    )
    ((bytes == 1000000000)) || fail "the slow reader got $bytes bytes through $1"
    figure=$(awk "BEGIN { printf \"%.1f MB\", ($(kilobytes "$1" VmHWM) - $before) / 1000 }")
}

# under_calls ROUTE: the peak since the process started.
under_calls() {
    "start_$1"
    for workload in point page; do measure $workload mcp "$1" "$seconds" >/dev/null; done
    figure="$(($(kilobytes "$1" VmHWM) / 1000)) MB ($(($(kilobytes "$1" RssFile) / 1000)) MB of it mapped files)"
}

memory() {
    local figure=''
    echo '| Resident memory | Rival | pgleash |'
    echo '|---|---|---|'
    idle_clients pgbouncer pgbouncer
    printf '| Each of 10,000 idle clients | %s' "$figure"
    idle_clients pgleash roomy
    echo " | $figure |"
    slow_reader pgbouncer pgbouncer
    printf '| Growth while a slow client reads 1 GB | %s' "$figure"
    slow_reader pgleash roomy
    echo " | $figure |"
    figure=''
    [[ -z $dbhub ]] || under_calls dbhub
    printf '| Peak under MCP calls | %s' "$figure"
    under_calls pgleash
    echo " | $figure |"
}
