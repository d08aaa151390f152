# shellcheck shell=bash disable=SC2034,SC2154
# Long statements, up to the limit of 1 MiB. A repeated shape is in the cache of verdicts, and a new one is not.

# time_shapes WHAT EXPECTED SQL [DOORS]: the SQL names a column `@N`.
# A new proxy has no memory left from an earlier size.
time_shapes() {
    serve
    time_calls "SQL: $1, repeated" "$WIRE,mcp" "$2" <<<"${3/@N/}"
    time_calls "SQL: $1, new" direct,simple,"${4:-mcp}" "$2" <<<"$3"
    peak_memory "SQL: $1"
    stop_serving
}

create_accounts 10000
configure
for items in 14000 140000; do
    size="$(commas $items) items"
    time_shapes 'IN list' 50005000 "select sum(id) as n@N from accounts where id in ($(each $items , '&'))" "extended,$TOOLS"
done
for rows in 5000 50000; do
    size="$(commas $rows) rows"
    time_shapes VALUES $((rows * (rows + 1) / 2)) "select sum(a) as n@N from (values $(each $rows , "(&,'row &')")) v (a, b)"
done
for arms in 150 1500; do
    size="$(commas $arms) arms"
    union=$(each $arms ' union all ' 'select id, name from accounts where id = &')
    time_shapes 'UNION ALL' "account $arms." "select max(name) as n@N from ($union) u where id = $arms"
done
for terms in 1000 10000; do
    size="$(commas $terms) terms"
    time_shapes 'OR of calls' 'account 42.' \
        "select name as n@N from (select * from accounts where id = 42 offset 0) a where $(each $terms ' or ' 'abs(a.id) = &')"
done
for ctes in 100 1000; do
    size="$(commas $ctes) queries"
    time_shapes WITH "account $ctes." \
        "with $(each $ctes , 'c& as (select name from accounts where id = &)') select name as n@N from c$ctes"
done
for kilobytes in 100 1000; do
    size="$(commas $kilobytes) kB"
    time_shapes 'one string' $((kilobytes * 1000)) "select length('$(each $((kilobytes * 100)) '' 'ten bytes ')') as n@N"
done
