#!/usr/bin/env bash
# Sourced by the other scripts. It moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Tests run in a made-up home, where version managers' shims do not work.
export SYSTEM_PATH=/usr/local/bin:/usr/bin:/bin
export TOOLS=$PWD/target/tools

fail() {
    printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
    exit 1
}

# Runs cargo with these arguments, and prints the path of the named executable that it built.
built() {
    local name=$1
    shift
    cargo "$@" --locked --message-format json-render-diagnostics |
        sed -n "/\"name\":\"$name\"/s/.*\"executable\":\"\\([^\"]*\\)\".*/\\1/p"
}

# Makes the folder $home, and from here on has it as the home, with only the system's programs.
enter_made_up_home() {
    mkdir -p target
    home=$(mktemp -d "$PWD/target/bench.XXXXXX")
    export HOME=$home PATH=$SYSTEM_PATH
    unset XDG_{CONFIG,DATA,CACHE,STATE}_HOME
}
