# shellcheck shell=bash disable=SC2034,SC2154
# A long audit log, in the page cache. audit_log.py says what is in it.

(($(df --output=avail -BG . | tr -dc 0-9) >= 5)) || fail "the audit case needs 5 GB free in $PWD"
create_accounts 10000
configure
add_agents 1 10
for lines in 1000000 10000000; do
    size="$(commas $lines) lines"
    python3 "$cases/lib/audit_log.py" long $lines 10
    last="id = $lines" rare="delete from accounts where id = $((lines - 99999))"
    last_minute=$(date -u -d "2026-01-01 UTC + $((lines / 100 - 60)) seconds" +%FT%T)
    time_command 'Audit: verify' "$lines" audit verify --state-dir long
    time_command 'Audit: tail' "$last" audit tail --state-dir long
    time_command 'Audit: search by field' "$rare" audit search --outcome refused --state-dir long
    time_command 'Audit: search by text' "$rare" audit search DELETE --state-dir long
    time_command 'Audit: search the last minute' "$last" audit search --since "$last_minute" --state-dir long
    time_command 'Audit: search, a tenth match' "$last" audit search --agent agent10 --state-dir long
    time_command 'Audit: replay' "agent10: $((lines / 10)) statements" audit replay --state-dir long
done
