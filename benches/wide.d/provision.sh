# shellcheck shell=bash disable=SC2034,SC2154
# An inventory of many tables, each with a column to mask, and reads through their views.

# create_tables FIRST LAST
create_tables() {
    as_admin <<END
do \$\$ begin
    for n in $1..$2 loop
        execute format('create table ledger_%s (id int primary key, email text, amount int8, day date, secret text)', n);
        if n % 200 = 0 then commit; end if;
    end loop;
end \$\$;
vacuum analyze pg_class, pg_attribute, pg_type, pg_index, pg_depend, pg_constraint
END
}

create_accounts 100000
as_admin -c 'alter table accounts add email text' -c "update accounts set email = id || '@example.com'" -c 'vacuum full analyze accounts'
configure 'max_rows = 100000' 'mcp.max_rows = 100000' 'mcp.max_bytes = "64MB"'
set_key primary '{ file = "pgleash.secrets/reader.dsn" }\ninventory = "inventory.toml"'
export PGLEASH_ADMIN_DSN=$admin_dsn
made=1
for tables in 200 2000; do
    size="$(commas $tables) tables"
    create_tables $((made + 1)) $tables
    made=$tables
    rm -f inventory.toml
    as_admin -c 'set client_min_messages = warning' -c 'drop schema if exists agent_api cascade'
    time_command 'Provision: inventory' "$tables tables" provision inventory
    time_command 'Provision: plan' COMMIT provision plan
    time_command 'Provision: apply' Applied provision apply
    time_command 'Provision: apply again' 'up to date' provision apply
    time_command 'Provision: doctor' '0 serious' doctor
    serve
    time_calls 'Provision: point read of a view' "$WIRE,$TOOLS" 'account 42.' <<<'select * from agent_api.accounts where id = 42'
    stop_serving
done
serve
for rows in 10000 100000; do
    size="$(commas $rows) rows"
    time_calls 'Masks: open column' "$WIRE,json" 'account 42.' <<<"select id, name from agent_api.accounts where id <= $rows"
    time_calls 'Masks: hashed column' "$WIRE,json" 'account 42.' <<<"select id, name, email from agent_api.accounts where id <= $rows"
done
