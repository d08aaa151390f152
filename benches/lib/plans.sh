# shellcheck shell=bash disable=SC2154
# Whether statement reuse makes any plan worse, on data where one plan does not suit all values.
# The same statements take each route, and Postgres counts the pages that it reads for them.

readonly PLANNED=300

# pages_read FILE MODE ROUTE
pages_read() {
    local count="select sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))
        from pg_statio_user_tables" before
    before=$(settled "$count")
    pgbench --no-vacuum --random-seed=1 --transactions=$PLANNED --file="$1" --protocol="$2" "${dsn[$3]}" &>load.log ||
        fail "$* failed: $(cat load.log)"
    echo $((($(settled "$count") - before + PLANNED / 2) / PLANNED))
}

# A backend reports its counts as it ends.
settled() {
    psql -XAtq "$admin_dsn" -o /dev/null \
        -c "select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = 'reader'" -c '\o' -c "$1"
}

plans() {
    local file mode generic
    echo '| Statement | Mode | Direct, pages | pgleash, pages | Always one plan, pages |'
    echo '|---|---|---|---|---|'
    dsn[generic]="${dsn[direct]}?options=-c%20plan_cache_mode%3Dforce_generic_plan"
    for file in "$benches"/plans/*.sql; do
        generic=$(pages_read "$file" prepared generic)
        for mode in simple extended prepared; do
            echo "| $(sed -n '1s/^-- //p' "$file") | $mode | $(pages_read "$file" $mode direct)" \
                "| $(pages_read "$file" $mode pgleash) | $generic |"
        done
    done
}
