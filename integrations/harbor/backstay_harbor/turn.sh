#!/usr/bin/env bash
# Runs or stops Backstay's turn, in a task's container. The files `prompt` and `variables` lie beside it.
#
# Usage: turn.sh run LOGS [OPTION...]
#        turn.sh stop
set -euo pipefail
here=${0%/*}

run() {
    local logs=$1 status=0
    shift
    # Only this subshell gets the key, and it becomes Backstay, which hides its variables from commands.
    (
        echo "$BASHPID" >"$here/pid"
        # shellcheck source=/dev/null
        source "$here/variables"
        rm "$here/variables"
        exec backstay --profile disposable exec --json --requests "$@" -
    ) <"$here/prompt" >"$logs/events.jsonl" 2>"$logs/stderr.txt" || status=$?
    rm -f "$here/pid"
    # Harbor names a failure by these words, so they must not include what the task's commands printed.
    if ((status != 0)); then
        grep '^{"type":"error"' "$logs/events.jsonl" || cat "$logs/stderr.txt"
    fi
    return "$status"
}

# On SIGTERM Backstay ends its command, and reports what the turn has cost.
stop() {
    local pid
    read -r pid <"$here/pid" && kill -TERM "$pid" || return 0
    for _ in {1..10}; do
        sleep 1
        [[ -e $here/pid ]] || return 0
    done
    kill -KILL "$pid"
}

case $1 in
run) run "${@:2}" ;;
stop) stop ;;
esac
