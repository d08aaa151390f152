# shellcheck shell=bash disable=SC2034,SC2154
# Large values, coming and going, and many parameters.

as_admin <<END
create table documents (id int primary key, body text);
alter table documents alter body set storage external;
insert into documents select n, 'start' || repeat('ten bytes ', n * 100000) from (values (1), (10)) sizes (n);
END
create_accounts 100000
configure
serve
for megabytes in 1 10; do
    size="$megabytes MB"
    # The tools cut it at mcp.max_cell_chars.
    time_calls 'Values: one in a result' "$WIRE,$TOOLS" 'startten bytes' <<<"select body from documents where id = $megabytes"
    peak_memory 'Values: one in a result'
done
for kilobytes in 300 3000; do
    size="$(commas $kilobytes) kB"
    each $((kilobytes * 100)) '' 'ten bytes ' >params
    time_calls 'Values: one parameter' "direct,extended,$TOOLS" $((kilobytes * 1000)) --params params <<<"select length(\$1)"
    peak_memory 'Values: one parameter'
done
for count in 1000 10000; do
    size="$(commas $count) parameters" sum=$((count * (count + 1) / 2))
    seq $count >params
    time_calls 'Values: many parameters' direct,extended,mcp,json $sum --params params \
        <<<"select sum(id) from accounts where id in ($(each $count , '$&'))"
    size="$(commas $count) items"
    time_calls 'Values: read_rows with a list' direct $sum \
        <<<"select sum(id) from accounts where id = any ('{$(each $count , '&')}')"
    time_calls 'Values: read_rows with a list' mcp,json $sum --tool read_rows \
        <<<"{\"from\": \"accounts\", \"aggregates\": [{\"fn\": \"sum\", \"column\": \"id\"}],
             \"where\": [{\"column\": \"id\", \"op\": \"in\", \"value\": [$(each $count , '&')]}]}"
done
