# shellcheck shell=bash disable=SC2034,SC2154
# A database for each tenant, and a minted credential for each.

# add_tenants FIRST LAST
add_tenants() {
    seq "$1" "$2" | sed 's/.*/create database crm_& template bench strategy file_copy;/' |
        psql -Xq -v ON_ERROR_STOP=1 "${admin_dsn%/*}/postgres"
}

# minted_dsn TENANT
minted_dsn() {
    "$pgleash" agent mint bot --tenant "$1" --json | jq -r "\"postgres://\(.user):\(.password)@127.0.0.1:$proxy_port/crm\""
}

read_as_each() {
    local dsn
    while read -r dsn; do [[ $(psql -XAt "$dsn" -c "$point") == 'account 42.' ]]; done <dsns
}

holds_no_connection() {
    [[ $(as_admin -c "select count(*) from pg_stat_activity where datname ~ '^crm_'") == 0 ]]
}

create_accounts 100
proxy_port=$(free_port) http_port=$(free_port)
cat >pgleash.toml <<END
listen = { postgres = "127.0.0.1:$proxy_port", http = "127.0.0.1:$http_port" }
policies.support = { databases = ["crm"], queries_per_minute = 1000000000 }
agents.bot = { policy = "support", password = "$(new_password)" }
[databases.crm]
primary = "postgres://127.0.0.1:$postgres_port"
inventory = "inventory.toml"
tenants = { database = "crm_{tenant}", user = "agent_{tenant}", key = { file = "tenants.key" }, idle = "1s" }
END
export PGLEASH_ADMIN_DSN=$admin_dsn
point='select name from accounts where id = 42'
made=0
for tenants in 20 200; do
    size="$tenants tenants"
    add_tenants $((made + 1)) $tenants
    [[ -f inventory.toml ]] || "$pgleash" provision inventory >/dev/null
    time_command 'Tenants: apply' "$((tenants - made)) changed" provision apply 2>&1 >&3 | grep -v '^\[' >&2
    made=$tenants
    time_command 'Tenants: apply again' "$tenants up to date" provision apply 2>&1 >&3 | grep -v '^\[' >&2
    time_command 'Tenants: doctor' '0 serious' doctor
    start_daemon pgleash.log proxy_is_ready "$pgleash" serve
    time_command 'Tenants: mint' password agent mint bot --tenant 1
    for tenant in $(seq $tenants); do minted_dsn "$tenant"; done >dsns
    time_once 'Tenants: first read of each, by psql' proxy read_as_each
    peak_memory 'Tenants: first read of each'
    WIDE_AGENT=$(head -n 1 dsns) time_calls 'Tenants: point read' simple,extended,login 'account 42.' <<<"$point"
    eventually holds_no_connection || fail 'idle tenants hold connections'
    stop_serving
done 3>&1
