# shellcheck shell=bash
# Throwaway servers on loopback, in a folder that is removed with them on exit. Needs setup.sh.

# Makes that folder, $scratch, and enters it.
enter_scratch() {
    # Not TMPDIR, which the server's user may be unable to enter.
    scratch=$(mktemp -d /tmp/pgleash-XXXXXX)
    trap clean_up EXIT
    trap 'exit 130' INT TERM HUP
    chmod 711 "$scratch"
    cd "$scratch" || exit
    PATH=${PGLEASH_TEST_PG_BIN:+$PGLEASH_TEST_PG_BIN:}$PATH
    # Settings meant for the user's own servers must not reach ours.
    local name
    for name in $(compgen -e PG); do
        [[ $name == PGLEASH_TEST_* ]] || unset "$name"
    done
}

clean_up() {
    trap '' INT TERM HUP PIPE
    set +e
    # shellcheck disable=SC2046
    kill $(jobs -pr) 2>/dev/null
    wait
    as_server_user pg_ctl stop -D "$scratch/postgres/data" -m immediate &>/dev/null
    rm -rf "$scratch"
}

# Postgres refuses to run as root.
as_server_user() {
    if ((EUID == 0)); then
        setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
    else
        "$@"
    fi
}

# Below the ephemeral range, so that no outgoing connection takes it meanwhile.
free_port() {
    local port
    while port=$((10000 + RANDOM % 22000)); do
        grep -qs ":$(printf %04X $port) " /proc/net/tcp /proc/net/tcp6 || break
    done
    echo $port
}

new_password() {
    od -An -N16 -tx1 /dev/urandom | tr -d ' \n'
}

# start_postgres DATABASE [SETTING...]: leaves a superuser's DSN in $admin_dsn, the port in $postgres_port.
start_postgres() {
    local database=$1 password
    shift
    password=$(new_password)
    postgres_port=$(free_port)
    mkdir -m 700 postgres
    echo "$password" >postgres/password
    ((EUID != 0)) || chown -R 65534:65534 postgres
    LC_ALL=C as_server_user initdb -D postgres/data -U postgres --pwfile=postgres/password \
        -A scram-sha-256 -E UTF8 --no-sync >/dev/null
    printf '%s\n' "listen_addresses = '127.0.0.1'" "port = $postgres_port" "unix_socket_directories = ''" \
        "fsync = off" "$@" >>postgres/data/postgresql.conf
    LC_ALL=C as_server_user pg_ctl start -D postgres/data -l postgres/log >/dev/null ||
        fail "Postgres did not start: $(cat postgres/log)"

    local server=postgres://postgres:$password@127.0.0.1:$postgres_port
    psql -Xq "$server/postgres" -c "create database $database"
    admin_dsn=$server/$database
}

# start_daemon LOG CHECK COMMAND...: returns once CHECK succeeds, with the process id in $daemon.
start_daemon() {
    local log=$1 check=$2
    shift 2
    "$@" &>"$log" </dev/null &
    daemon=$!
    for _ in {1..2400}; do
        "$check" &>/dev/null && return
        kill -0 "$daemon" 2>/dev/null || break
        sleep 0.1
    done
    fail "$1 did not start: $(cat "$log")"
}

# init_proxy BINARY [OPTION...]: makes the roles and pgleash.toml, and keeps the report in init.log.
init_proxy() {
    PGLEASH_ADMIN_DSN=$admin_dsn "$1" init "${@:2}" >init.log
}

# set_key KEY VALUE: replaces a value in pgleash.toml.
set_key() {
    sed -i.old "s|^$1 = .*|$1 = $2|" pgleash.toml
}

# Raises the budget in pgleash.toml to where it is counted and never reached.
lift_budget() {
    set_key budget '{ time = "1000h", rows = 1000000000000 }'
}

# start_proxy BINARY [OPTION...]: serves pgleash.toml on free ports, and leaves its agent's DSN in $agent_dsn.
start_proxy() {
    proxy_port=$(free_port) http_port=$(free_port)
    set_key postgres "\"127.0.0.1:$proxy_port\""
    set_key http "\"127.0.0.1:$http_port\""
    start_daemon pgleash.log proxy_is_ready "$1" serve --config pgleash.toml "${@:2}"
    # shellcheck disable=SC2034
    agent_dsn=$(sed -n "s|^ *psql \(.*:\)[0-9]*/|\1$proxy_port/|p" init.log)
}

proxy_is_ready() {
    local status
    {
        printf 'GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n' >&3
        read -r _ status _ <&3
    } 3<>"/dev/tcp/127.0.0.1/$http_port" && [[ $status == 200 ]]
}
