# shellcheck shell=bash disable=SC2034,SC2154
# Long transactions, and what a connection collects: savepoints, cursors and prepared statements.

# time_block WHAT TEMPLATE: a transaction with the template, whose statements end in `;`, for 1 to $count.
time_block() {
    each "$count" '' "$2" | tr ';' '\n' | cat <(echo begin) - <(printf '%s\n' commit "${@:3}") |
        time_calls "Transactions: $1" "$WIRE" "account $count."
}

create_accounts 10000
configure
serve
point='select name from accounts where id = &;'
for count in 90 900; do
    size="$count times"
    time_block reads "$point"
    time_block 'a savepoint and a read' "savepoint s&;$point"
    time_block 'a setting and a read' "set local application_name = 'a&';$point"
    time_block 'a cursor left open' "declare c& cursor for ${point}fetch c&;"
    time_block 'PREPARE and EXECUTE' "prepare p& as ${point}execute p&;" 'deallocate all'
    each $count '' "begin;${point}commit;" | tr ';' '\n' | time_calls 'Transactions: of one read each' "$WIRE" "account $count."
    peak_memory Transactions
done
