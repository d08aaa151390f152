# shellcheck shell=bash disable=SC2034,SC2154
# Many agents, each with a password and a token of its own.

reload() {
    : >pgleash.log
    kill -HUP "$daemon"
    eventually grep -qa 'config reloaded' pgleash.log
}

# After a start, the proxy derives a SCRAM verifier from each plain password.
is_calm() {
    local before
    before=$(cpu_nanoseconds "$daemon")
    sleep 0.1
    (($(cpu_nanoseconds "$daemon") - before < 20000000))
}

create_accounts 10000
configure
declared=1
point='select name from accounts where id = 42'
for agents in 1000 10000; do
    size="$(commas $agents) agents"
    add_agents $((declared + 1)) $agents
    declared=$agents
    time_command 'Agents: check' valid check
    time_once 'Agents: start-up' proxy serve
    peak_memory 'Agents: start-up'
    time_once 'Agents: deriving passwords' proxy eventually is_calm
    idle_cpu Agents 2
    time_calls 'Agents: point read' "$WIRE,$TOOLS,cli-alone" 'account 42.' <<<"$point"
    time_calls 'Agents: log in and read' login 'account 42.' <<<"$point"
    time_once 'Agents: reload' proxy reload
    peak_memory 'Agents: reload'
    stop_serving
done
for agents in 4 40; do
    size="$agents agents"
    python3 "$cases/lib/audit_log.py" "log-$agents" 25000 $agents
    time_command 'Agents: replay of 25,000 lines' "agent$agents: $((25000 / agents)) statements" \
        audit replay --state-dir "log-$agents"
done
