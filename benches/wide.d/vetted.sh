# shellcheck shell=bash disable=SC2034,SC2154
# Many vetted queries.

create_accounts 10000
configure
declared=0
for queries in 100 1000; do
    size="$(commas $queries) queries"
    for ((n = declared + 1; n <= queries; n++)); do
        cat <<END
[databases.bench.queries.account_$n]
description = "An account by its id"
sql = "select name as name_$n from accounts where id = \$1"
parameters = [{ name = "id", type = "integer" }]
END
    done >>pgleash.toml
    declared=$queries
    time_command 'Vetted: check' valid check
    time_once 'Vetted: start-up' proxy serve
    time_calls 'Vetted: call' direct 'account 42.' <<<'select name from accounts where id = 42'
    time_calls 'Vetted: call' "$TOOLS,cli-alone" 'account 42.' --tool "account_$queries" <<<'{"id": 42}'
    time_calls 'Vetted: list the tools' mcp-list "account_$queries" --tool none </dev/null
    peak_memory Vetted
    stop_serving
done
