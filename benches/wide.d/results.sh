# shellcheck shell=bash disable=SC2034,SC2154
# Long results: at once, through a cursor and by COPY.

create_accounts 100000
configure 'copy_out = true' 'max_rows = 100000' 'mcp.max_rows = 100000' 'mcp.max_bytes = "64MB"'
serve
for rows in 10000 100000; do
    size="$(commas $rows) rows" sql="select * from accounts where id <= $rows"
    time_calls 'Results: at once' "$WIRE" "account $rows." <<<"$sql"
    time_calls 'Results: COPY' "$WIRE" "account $rows." <<<"copy ($sql) to stdout"
    time_calls 'Results: cursor, 100 rows a fetch' "$WIRE" "account $rows." <<END
begin
declare c cursor for $sql
$(each $((rows / 100)) ';' 'fetch 100 from c' | tr ';' '\n')
commit
END
    peak_memory 'Results: wire'
    time_calls 'Results: at once' "$TOOLS" "account $rows." <<<"$sql"
    peak_memory 'Results: tools'
done
