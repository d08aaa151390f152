# shellcheck shell=bash disable=SC2154
# The 99th percentile of a polite agent's point reads, alone and beside a neighbour who is not polite.

readonly POLITE_RATE=500

# send KIND: a large statement has a new name each time, so that no verdict is reused.
send() {
    [[ $1 == flood ]] || printf 'SELECT count(*) AS n%s FROM pgbench_branches WHERE ' "$SRANDOM"
    cat "$1.sql"
}

# neighbour KIND DSN: sends statements on several connections, whatever the answers, until it is killed.
neighbour() {
    local client
    for ((client = 0; client < CLIENTS; client++)); do
        while send "$1"; do :; done 2>/dev/null | psql -Xq "$2" &>/dev/null &
        neighbours+=($!)
    done
}

# Postgres goes on planning a statement whose client has left.
is_quiet() {
    sleep 0.5
    [[ -z $(psql -XAt "$admin_dsn" -c "select 1 from pg_stat_activity where state = 'active' and usename = 'reader'") ]]
}

# p99 KIND WHO alone|beside SECONDS: in µs, from sending a statement to having its answer.
p99() {
    local route=pgleash neighbours=()
    [[ $2 != pgbouncer ]] || route=pgbouncer
    # An agent of its own for each turn, which starts with all of its allowances.
    dsn[limited]=${dsn[pgleash]/agent:/$1_${round:-0}:}
    if [[ $3 == beside ]]; then
        neighbour "$1" "${dsn[$2]}"
        sleep 0.5
    fi
    rm -f latency.*
    pgbench --no-vacuum --scale="$SCALE" --file="$benches/workloads/point.sql" --rate=$POLITE_RATE --time="$4" \
        --log --log-prefix=latency "${dsn[$route]}" &>load.log || fail "the polite agent failed: $(cat load.log)"
    if [[ $3 == beside ]]; then
        kill "${neighbours[@]}" || fail "the neighbour did not last"
        until is_quiet; do :; done
    fi
    awk '{ print $3 - $7 }' latency.* | sort -n | awk '{ time[NR] = $1 } END { print time[int(NR * 0.99 + 0.5)] }'
}

fairness() {
    local kind who count
    seq -f 'SELECT abalance FROM pgbench_accounts WHERE aid = %.0f;' 100000 >flood.sql
    echo "bid IN ($(seq -s, 100000 249000));" >list.sql
    echo "$(seq -s ' OR ' -f 'bid = %.0f' 1000001 1061650);" >terms.sql
    for kind in flood list terms; do
        for ((count = 0; count <= rounds; count++)); do add_agent "${kind}_$count" default; done
    done
    start_pgleash
    for kind in flood list terms; do
        for who in limited roomy pgbouncer; do in_turns p99 $kind $who alone beside; done
    done >samples
    report fairness
}
