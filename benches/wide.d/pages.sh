# shellcheck shell=bash disable=SC2034,SC2154
# read_rows: pages of 100 rows, near and far, and aggregates.

# time_page WHAT PAGE EXPECTED ARGUMENTS SQL: one long page before it yields the cursor.
time_page() {
    local after=''
    if (($2 > 1)); then
        after=", \"after\": $(call read_rows <<<"{$4, \"page\": {\"size\": $((($2 - 1) * 100))}}" | jq -e .next)"
    fi
    time_calls "Pages: $1" direct "$3" <<<"$5"
    time_calls "Pages: $1" "$TOOLS" "$3" --tool read_rows <<<"{$4, \"page\": {\"size\": 100$after}}"
}

create_accounts 200000
as_admin <<END
create table keyless as table accounts;
create table few_accounts as select * from accounts where id <= 20000;
create index on accounts (balance, id);
vacuum analyze accounts, few_accounts, keyless;
END
configure 'max_rows = 100000' 'mcp.max_rows = 100000' 'mcp.max_bytes = "64MB"'
serve
for page in 1 1000; do
    size="page $(commas $page)" skipped=$(((page - 1) * 100))
    time_page 'by key' $page "account $((skipped + 100))." '"from": "accounts"' \
        "select * from accounts where id > $skipped order by id limit 101"
    time_page 'without a key' $page "account $((skipped + 100))." '"from": "keyless"' \
        "select * from keyless order by id, branch, balance, name limit 101 offset $skipped"
    IFS='|' read -r balance id < <(as_admin -c "select balance, id from accounts order by 1, 2 offset $skipped limit 1")
    time_page 'by an indexed column' $page "account $id." '"from": "accounts", "order_by": [{"column": "balance"}]' \
        "select * from accounts where (balance, id) >= ($balance, $id) order by balance, id limit 101"
done
for table in few_accounts accounts; do
    size="$(commas "$(as_admin -c "select count(*) from $table")") rows"
    time_page 'sums by group' 1 "$(as_admin -c "select sum(id) from $table where branch = 99")" \
        "\"from\": \"$table\", \"group_by\": [\"branch\"], \"aggregates\": [{\"fn\": \"sum\", \"column\": \"id\"}]" \
        "select branch, sum(id) from $table group by 1 order by 1 limit 101"
done
