# shellcheck shell=bash disable=SC2034,SC2154
# Observe mode, which passes everything on and records a verdict.

create_accounts 100000
configure 'mode = "observe"'
as_admin -c 'create table notes (id int, body text)' -c 'grant insert on notes to pgleash_reader_bench' \
    -c 'alter role pgleash_reader_bench reset default_transaction_read_only'
serve
for rows in 5000 50000; do
    size="$(commas $rows) rows"
    time_calls 'Observe: result' "$WIRE" "account $rows." <<<"select * from accounts where id <= $rows"
    time_calls 'Observe: INSERT' "$WIRE" "INSERT 0 $rows" <<<"insert into notes values $(each $rows , "(&,'row &')")"
    peak_memory 'Observe: INSERT'
    size="$(commas $rows) items"
    time_calls 'Observe: IN list, new' "$WIRE" $((rows * (rows + 1) / 2)) \
        <<<"select sum(id) as n@N from accounts where id in ($(each $rows , '&'))"
done
for count in 100 1000; do
    size="$(commas $count) times"
    each $count ';' 'select name from accounts where id = &' | tr ';' '\n' |
        time_calls 'Observe: point reads' "$WIRE" "account $count."
    each $count ';' "insert into notes values (&, 'row &')" | tr ';' '\n' |
        time_calls 'Observe: small writes' "$WIRE" 'INSERT 0 1'
done
