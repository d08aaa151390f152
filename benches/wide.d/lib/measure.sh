# shellcheck shell=bash disable=SC2154,SC2034
# Takes samples. Each is a line on standard output, filed under the case's current $size.

readonly WIRE=direct,simple,extended TOOLS=mcp,json,stdio,cli

# record WHAT DOOR FIGURE UNIT
record() {
    printf '%s\t%s\t%s\t%s\t%s\n' "$1" "$2" "$size" "$3" "$4"
    echo "  $1, $size, $2: $3 $4" >&2
}

# time_calls WHAT DOORS EXPECTED [OPTION...]: times the request on standard input; timer.py has the options.
time_calls() {
    local door milliseconds
    python3 "$cases/lib/timer.py" "${@:2}" >timings || fail "$1 failed at $size"
    while read -r door milliseconds; do record "$1" "$door" "$milliseconds" ms; done <timings
}

# time_once WHAT DOOR COMMAND...: leaves its output in the file `output`.
time_once() {
    local began=${EPOCHREALTIME/./}
    "${@:3}" >output || fail "$1 failed at $size: $(tail -n 5 output)"
    record "$1" "$2" $(((${EPOCHREALTIME/./} - began) / 1000)) ms
}

# time_command WHAT EXPECTED ARGUMENT...: the time and the memory of one run of pgleash.
time_command() {
    time_once "$1" command /usr/bin/time -f %M -o kilobytes "$pgleash" "${@:3}"
    grep -qF -- "$2" output || fail "$1 did not print $2: $(tail -n 5 output)"
    record "$1: peak memory" command $(($(<kilobytes) * 1024 / 1000000)) MB
}

# peak_memory WHAT: the proxy's, since this was last called.
peak_memory() {
    record "$1: peak memory" proxy "$(awk '/^VmHWM/ { printf "%.0f", $2 * 1024 / 1e6 }' "/proc/$daemon/status")" MB
    echo 5 >"/proc/$daemon/clear_refs"
}

# cpu_nanoseconds PID...
cpu_nanoseconds() {
    local pid
    for pid; do cat "/proc/$pid"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f", sum }'
}

# idle_cpu WHAT SECONDS: what the proxy and its backends burn while no client is connected.
idle_cpu() {
    local -A pids=([proxy]=$daemon) before
    local side
    pids[Postgres]=$(as_admin -c "select pid from pg_stat_activity where usename like 'pgleash%'")
    # shellcheck disable=SC2086
    for side in proxy Postgres; do before[$side]=$(cpu_nanoseconds ${pids[$side]}); done
    sleep "$2"
    for side in proxy Postgres; do
        # shellcheck disable=SC2086
        record "$1: idle CPU" $side $((($(cpu_nanoseconds ${pids[$side]}) - before[$side]) / $2 / 1000))e-3 ms/s
    done
}

# each COUNT SEPARATOR TEMPLATE: the template for 1 to COUNT, with `&` for the number.
each() {
    seq "$1" | sed "s|.*|$3|; \$!s|\$|$2|" | tr -d '\n'
}

commas() {
    sed -E ':more; s/([0-9])([0-9]{3})\b/\1,\2/; t more' <<<"$1"
}
