# shellcheck shell=bash disable=SC2034,SC2154
# A semantic model of many datasets, in chains of five. Each has 11 fields and 5 metrics, and leads to the accounts.

# write_model DATASETS
write_model() {
    jq -n --argjson count "$1" '
        def fields(names): [names | {name: ., expression: {sql: .}, description: "The \(.) of a row"}];
        def lead(name; from; to; column): {name: name, from: from, to: to, from_columns: [column], to_columns: ["id"]};
        [range(1; $count + 1)] as $all | {
            version: "0.3.0.dev0", name: "bench",
            datasets: [
                {name: "accounts", source: "public.accounts", primary_key: ["id"], fields: fields("id", "branch")},
                ($all[] | {name: "facts\(.)", source: "public.facts\(.)", primary_key: ["id"],
                    fields: fields("id", "account", "parent", "amount\(range(1; 9))")})],
            relationships: [$all[] | lead("owner\(.)"; "facts\(.)"; "accounts"; "account"),
                (select(. % 5 != 1) | lead("parent\(.)"; "facts\(.)"; "facts\(. - 1)"; "parent"))],
            metrics: [$all[] as $n | range(1; 6) |
                {name: "total\($n)_\(.)", description: "A sum", expression: {sql: "SUM(facts\($n).amount\(.))"}}]
        }' >model.json
}

create_accounts 100
as_admin <<END
select format('create table facts%s as select n as id, n %% 100 + 1 as account, n as parent, $(each 8 , 'n * 100& as amount&')
    from generate_series(1, 200) n', n), format('alter table facts%s add primary key (id)', n)
from generate_series(1, 200) n \gexec
analyze;
END
configure
sed -i 's/^primary = .*/&\nsemantic_model = "model.json"/' pgleash.toml
for datasets in 20 200; do
    size="$(commas $((datasets * 5))) metrics"
    write_model $datasets
    time_command 'Metrics: check' valid check
    time_once 'Metrics: start-up' proxy serve
    time_calls 'Metrics: list' "$TOOLS" total1_1 --tool list_metrics <<<'{}'
    time_calls 'Metrics: search' mcp total20_5 --tool list_metrics <<<'{"search": "total20_5"}'
    question='{"metrics": ["total1_1", "total6_2"], "dimensions": ["accounts.branch"]}'
    sum=$(as_admin -c 'select sum(amount2) from facts6 where account = 99')
    call query_metrics <<<"$question" >answer
    jq -r '.provenance.params[]?' answer >params
    jq -er .provenance.sql answer | tr '\n' ' ' | time_calls 'Metrics: query' direct "$sum" --params params
    time_calls 'Metrics: query' "$TOOLS,cli-alone" "$sum" --tool query_metrics <<<"$question"
    time_calls 'Metrics: describe one table' mcp 'The amount8' --tool describe_tables <<<'{"table": "facts1"}'
    time_calls 'Metrics: a query without them' mcp 'account 42.' <<<'select name from accounts where id = 42'
    peak_memory Metrics
    stop_serving
done
