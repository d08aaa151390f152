# shellcheck shell=bash disable=SC2034,SC2154
# The routes to Postgres that are compared: direct, pgleash, PgBouncer and DBHub.

declare -A dsn url pid tool=([pgleash]=query [dbhub]=execute_sql)

# All routes reach Postgres as the read-only role that `pgleash init` makes.
configure_pgleash() {
    init_proxy "$pgleash" --role reader
    password=$(new_password)
    psql -Xq "$admin_dsn" <<<"alter role reader password '$password'"
    dsn[direct]=postgres://reader:$password@127.0.0.1:$postgres_port/bench
    token=$(cat pgleash.secrets/agent.token)
    set_key primary "\"${dsn[direct]}\"\\npool_size = $POOL_SIZE"
    # Every guard stays on. Only the rates and the budget are raised, to where they are counted and never reached.
    # pgbench_accounts, at 134 MB, is made to count as a large table.
    lift_budget
    set_key queries_per_minute '1000000000\nmcp = { queries_per_minute = 1000000000 }\nplan = { large_table = "100MB" }'
    cat >>pgleash.toml <<END
[policies.default]
databases = ["bench"]
[policies.roomy]
databases = ["bench"]
queries_per_minute = 1000000000
max_connections = 20000
max_rows = 100000000
max_bytes = "2GB"
timeout = "60s"
copy_out = true
END
    add_agent roomy roomy
}

# With a config of its own, so that the role of all routes keeps its grants on the tables.
provision_views() {
    cat >views.toml <<END
[databases.bench]
primary = "${dsn[direct]/reader/viewer}"
inventory = "$benches/inventory.toml"
[policies.viewer]
databases = ["bench"]
END
    "$pgleash" provision apply --config views.toml --admin "$admin_dsn" >provision.log
    psql -Xq "$admin_dsn" -c 'grant viewer to reader'
}

# add_agent NAME POLICY: with the first agent's password.
add_agent() {
    local password
    password=$(grep -m 1 '^password = ' pgleash.toml)
    printf '%s\n' "[agents.$1]" "policy = \"$2\"" "$password" >>pgleash.toml
}

# start_pgleash [OPTION...]: a new process each time, so that its memory has no history.
start_pgleash() {
    stop_route pgleash
    rm -f state/audit* state/checkpoint*
    start_proxy "$pgleash" "$@"
    pid[pgleash]=$daemon
    dsn[pgleash]=$agent_dsn
    dsn[roomy]=${agent_dsn/agent:/roomy:}
    url[pgleash]=http://127.0.0.1:$http_port/db/bench/mcp
}

stop_route() {
    [[ -v pid[$1] ]] || return 0
    kill "${pid[$1]}"
    wait "${pid[$1]}" || true
    unset "pid[$1]"
}

start_pgbouncer() {
    local port user=()
    stop_route pgbouncer
    port=$(free_port)
    dsn[pgbouncer]=postgres://reader:$password@127.0.0.1:$port/bench
    echo "\"reader\" \"$password\"" >users.txt
    cat >pgbouncer.ini <<END
[databases]
bench = host=127.0.0.1 port=$postgres_port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = $POOL_SIZE
max_client_conn = 20000
END
    ! bouncer_prepares || echo 'max_prepared_statements = 200' >>pgbouncer.ini
    ((EUID != 0)) || user=(--user nobody)
    start_daemon pgbouncer.log bouncer_is_ready "$pgbouncer" "${user[@]}" pgbouncer.ini
    pid[pgbouncer]=$daemon
}

bouncer_prepares() {
    printf '%s\n' 1.21 "$bouncer_version" | sort -VC
}

bouncer_is_ready() {
    psql -Xw "${dsn[pgbouncer]}" -c 'select 1'
}

# With its defaults, which guard nothing.
start_dbhub() {
    local port
    stop_route dbhub
    port=$(free_port)
    url[dbhub]=http://127.0.0.1:$port/mcp
    start_daemon dbhub.log dbhub_is_ready \
        "$dbhub" --transport http --host 127.0.0.1 --port "$port" --dsn "${dsn[direct]}?sslmode=disable"
    pid[dbhub]=$daemon
}

dbhub_is_ready() {
    grep -qF "${url[dbhub]##*:}" dbhub.log
}
