# shellcheck shell=bash disable=SC2154
# The proxy under test and its database. Needs servers.sh.

# shellcheck disable=SC2120
as_admin() {
    psql -XqAt -v ON_ERROR_STOP=1 "$admin_dsn" "$@"
}

# create_accounts ROWS
create_accounts() {
    as_admin <<END
create table accounts as
select n as id, n % 100 as branch, n % 1000 as balance, 'account ' || n || '.' as name from generate_series(1, $1) n;
alter table accounts add primary key (id);
vacuum analyze accounts;
END
}

# configure [POLICY_LINE...]: every guard stays on. The rates are raised, to where they are counted and never reached.
configure() {
    init_proxy "$pgleash"
    lift_budget
    sed -Ei '/^(max_rows|queries_per_minute) =/d' pgleash.toml
    printf '%s\n' 'queries_per_minute = 1000000000' 'mcp.queries_per_minute = 1000000000' "$@" >policy.toml
    sed -i '/^databases = /r policy.toml' pgleash.toml
    proxy_port=$(free_port) http_port=$(free_port)
    set_key postgres "\"127.0.0.1:$proxy_port\""
    set_key http "\"127.0.0.1:$http_port\""
    local password
    password=$(new_password)
    as_admin <<<"create role direct login password '$password' in role pgleash_reader_bench"
    # For doors.py.
    export WIDE_PGLEASH=$pgleash WIDE_URL=http://127.0.0.1:$http_port/db/bench
    WIDE_DIRECT=postgres://direct:$password@127.0.0.1:$postgres_port/bench
    WIDE_AGENT=$(sed -n "s|^ *psql \(.*:\)[0-9]*/|\1$proxy_port/|p" init.log)
    export WIDE_DIRECT WIDE_AGENT
}

# Unlike `start_proxy` it returns as soon as a statement is answered, so it can be timed.
serve() {
    start_daemon pgleash.log proxy_answers "$pgleash" serve --config pgleash.toml
}

proxy_answers() {
    eventually proxy_is_ready && psql -Xw "$WIDE_AGENT" -c 'select 1'
}

# eventually COMMAND...: tries for a minute, while the proxy lives.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) && kill -0 "$daemon" || return
        sleep 0.005
    done
}

stop_serving() {
    kill "$daemon"
    wait "$daemon"
}

# call TOOL: prints the answer to the arguments on standard input.
call() {
    "$pgleash" call "$1" - --url "$WIDE_URL/mcp" --token-file pgleash.secrets/agent.token
}

# add_agents FIRST LAST: declares agent1 and so on, under the first agent's policy.
add_agents() {
    local policy
    policy=$(grep -m 1 '^policy = ' pgleash.toml)
    seq "$1" "$2" | sed "s|.*|[agents.agent&]\n$policy\npassword = \"&$(new_password)\"\ntoken = \"&$(new_password)\"|" \
        >>pgleash.toml
}
