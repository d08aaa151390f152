# shellcheck shell=bash disable=SC2034,SC2154
# The plan gate and reviews, on a large table of many partitions.

configure 'plan.large_table = "1MB"' 'max_rows = 100'
export PGLEASH_OPERATOR_TOKEN
PGLEASH_OPERATOR_TOKEN=$(new_password)
printf '%s\n' '[operators.dba]' "token = \"$PGLEASH_OPERATOR_TOKEN\"" >>pgleash.toml
serve
for parts in 100 1000; do
    size="$(commas $parts) partitions" table=events_$parts
    as_admin <<END
create table $table (day int not null, id int primary key, note text) partition by range (id);
select format('create table ${table}_%s partition of $table for values from (%s) to (%s)', n, n * 200, n * 200 + 200)
from generate_series(0, $parts - 1) n \\gexec
insert into $table select n % 365, n, md5(n::text) from generate_series(0, $parts * 200 - 1) n;
analyze $table;
END
    costly="select id from $table order by note limit 1"
    time_calls 'Plans: a range' "$WIRE,$TOOLS" 1234 <<<"select id from $table where id between 1230 and 1239"
    time_calls 'Plans: a refusal' "simple,extended,$TOOLS" 'review ' --refused <<<"$costly"
    time_command 'Plans: review list' "$table" review list
    time_command 'Plans: review approve' Approved review approve "$(awk -v table="$table" '$0 ~ table " " { print $1 }' output)"
    time_calls 'Plans: an approved scan' "$WIRE,$TOOLS" "$(as_admin -c "$costly")" <<<"$costly"
done
