# shellcheck shell=bash disable=SC2034,SC2154
# A long deny_tables, and a table with as many partitions: the gate holds each of them against the list.

create_accounts 10000
as_admin -c 'create table events (id int primary key, name text) partition by range (id)'
configure
created=0
for count in 300 3000; do
    size="$(commas $count) of each"
    as_admin <<END
select format('create table events_%s partition of events for values from (%1\$s) to (%s)', n, n + 1)
from generate_series($created + 1, $count) n \gexec
insert into events values ($count, 'the last event');
analyze pg_class, pg_attribute, pg_inherits, pg_index;
END
    created=$count
    set_key deny_tables "[$(each $count , '"public.secrets_&"')]"
    serve
    time_calls 'Denied names and partitions: read' direct,simple,mcp 'the last event' \
        <<<"select name from events where id = $count"
    time_calls 'Denied names and partitions: new shape' direct,simple,mcp 'the last event' \
        <<<"select name as n@N from events where id = $count"
    time_calls 'Denied names and partitions: describe, list' mcp public.events --tool describe_tables <<<'{}'
    stop_serving
done
