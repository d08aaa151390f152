# shellcheck shell=bash disable=SC2034,SC2154
# Wide tables, up to the most that Postgres allows.

for columns in 160 1600; do
    as_admin <<END
create table wide_$columns as select n as id, $(each $((columns - 1)) , '(n + &)::int2 as c&') from generate_series(1, 1000) n;
alter table wide_$columns add primary key (id);
analyze wide_$columns;
END
done
configure
serve
for columns in 160 1600; do
    size="$(commas $columns) columns" table=wide_$columns last=c$((columns - 1)) value=$((1000 + columns - 1))
    names=$(each $((columns - 1)) , 'c&')
    time_calls 'Columns: * of one row' "$WIRE,$TOOLS" $value <<<"select * from $table where id = 1000"
    time_calls 'Columns: * of 40 rows' direct,simple,mcp $value <<<"select * from $table where id > 960"
    time_calls 'Columns: each by name' direct,simple,mcp $value <<<"select $names from $table where id = 1000"
    time_calls 'Columns: each by name, new shape' direct,simple,mcp $value \
        <<<"select id as n@N, $names from $table where id = 1000"
    time_calls 'Columns: unknown column' simple,mcp "${last}x" --refused <<<"select t.${last}x from $table t"
    time_calls 'Columns: read_rows of one row' direct $value <<<"select * from $table where id = 1000"
    time_calls 'Columns: read_rows of one row' "$TOOLS" $value --tool read_rows \
        <<<"{\"from\": \"$table\", \"where\": [{\"column\": \"id\", \"op\": \"eq\", \"value\": 1000}]}"
    time_calls 'Columns: read_rows, each by name' mcp $value --tool read_rows \
        <<<"{\"from\": \"$table\", \"columns\": [$(each $((columns - 1)) , '"c&"')],
             \"where\": [{\"column\": \"id\", \"op\": \"eq\", \"value\": 1000}]}"
    time_calls 'Columns: describe one table' mcp,json '"c159"' --tool describe_tables <<<"{\"table\": \"$table\"}"
    peak_memory Columns
done
