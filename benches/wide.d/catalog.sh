# shellcheck shell=bash disable=SC2034,SC2154
# Many tables, each with a primary key and five columns.

# create_tables FIRST LAST: on two connections, since this takes longer than all that is timed.
create_tables() {
    local half jobs=()
    for half in 0 1; do
        as_admin <<END &
do \$\$ begin
    for n in $(($1 + half))..$2 by 2 loop
        execute format('create table ledger_%s (id int primary key, owner int, amount int8, day date, note varchar(40))', n);
        if n % 200 < 2 then commit; end if;
    end loop;
end \$\$
END
        jobs+=($!)
    done
    for half in "${jobs[@]}"; do wait "$half"; done
    as_admin -c 'vacuum analyze pg_class, pg_attribute, pg_type, pg_index, pg_depend, pg_constraint'
}

read_new_table() {
    as_admin -c "create table $1 as select 1 as id"
    [[ $(psql -XAt "$WIDE_AGENT" -c "table $1") == 1 ]]
}

create_accounts 10000
configure
created=0
for tables in 5000 50000; do
    size="$(commas $tables) tables"
    create_tables $((created + 1)) $tables
    created=$tables
    time_once 'Catalog: start-up' proxy serve
    peak_memory 'Catalog: start-up'
    # Long enough for a few of the checks for a changed catalog.
    idle_cpu Catalog $((tables > 5000 ? 10 : 3))
    time_calls 'Catalog: point read' "$WIRE,$TOOLS,cli-alone" 'account 42.' <<<'select name from accounts where id = 42'
    time_calls 'Catalog: new shape' direct,simple,mcp 'account 42.' <<<'select name as n@N from accounts where id = 42'
    time_calls 'Catalog: unknown table' simple,mcp accounts --refused <<<'select * from acounts'
    time_calls 'Catalog: unknown column' simple,mcp name --refused <<<'select nme from accounts'
    time_calls 'Catalog: read_rows' mcp,json 'account 42.' --tool read_rows \
        <<<'{"from": "accounts", "where": [{"column": "id", "op": "eq", "value": 42}]}'
    time_calls 'Catalog: read_rows, a new table each time' mcp '"amount"' --tool read_rows <<<'{"from": "ledger_@I"}'
    time_calls 'Catalog: describe one table' mcp,json '"amount"' --tool describe_tables <<<'{"table": "ledger_4999"}'
    time_calls 'Catalog: describe, list' mcp public.accounts --tool describe_tables <<<'{}'
    time_calls 'Catalog: describe, search' mcp public.ledger_4999 --tool describe_tables <<<'{"search": "ledger_4999"}'
    time_once 'Catalog: read a new table' simple read_new_table "new_$tables"
    peak_memory 'Catalog: in use'
    stop_serving
done
