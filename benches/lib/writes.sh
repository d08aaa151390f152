# shellcheck shell=bash disable=SC2154
# The time that a guarded write takes, beside the same statement sent by the writing role itself.

allow_writes() {
    psql -Xq "$admin_dsn" <<END
create role writer login password '$password';
grant select, update on customers, pgbench_accounts to writer;
alter system set fsync = on;
select from pg_reload_conf() \g /dev/null
END
    dsn[writer]=${dsn[direct]/reader/writer}
    set_key pool_size "$POOL_SIZE\\nwriter = \"${dsn[writer]}\""
    cat >>pgleash.toml <<END
[policies.reader.writes]
tables = ["customers", "pgbench_accounts"]
max_rows = 100
approval = "none"
END
    start_pgleash
}

# measure_write NAME FORM ROUTE SECONDS: prints µs a write, and the proxy's CPU µs.
measure_write() {
    local file=$benches/writes/$1.sql sql route=$3 before
    sql=$(grep -v '^[-\\]' "$file")
    grep '^[\\]' "$file" >write.sql
    case $2,$3 in
    *,writer) echo "$sql" ;;
    steps,*) printf '%s\n' "select id from pgleash.propose('$sql') \\gset" \
        "select * from pgleash.dry_run(':id');" "select * from pgleash.commit(':id');" ;;
    *) echo "select * from pgleash.propose_and_commit('$sql')" ;;
    esac >>write.sql
    before=$(cpu_ticks "$route")
    if [[ $2,$3 == mcp,pgleash ]]; then
        wrk --threads 1 --connections 1 --duration "$4" --header "Authorization: Bearer $token" \
            --script "$benches/lib/mcp.lua" "${url[pgleash]}" -- propose_and_commit "$file" 9900 committed
    else
        pgbench --no-vacuum --file=write.sql --time="$4" "${dsn[$route]}"
    fi &>load.log || fail "$* failed: $(cat load.log)"
    read_load "$route" "$before" | awk '{ print 1e6 / $1, $2 }'
}

writes() {
    local choice
    allow_writes
    for choice in row:wire row:mcp row:steps large:wire hundred:wire; do
        in_turns measure_write "${choice%:*}" "${choice#*:}" writer pgleash
    done >samples
    report writes
}
