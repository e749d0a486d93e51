//! The script around a command. It keeps the command off the shell's own command line, where
//! `pkill -f` would hit it, and it is all one line, which leaves the command's line numbers right.

/// Jobs can read the state, so the proxy's password stays out of it.
const HIDE: &str =
    "builtin unset {HTTP,HTTPS,ALL,BACKSTAY}_PROXY {http,https,all}_proxy ${!GIT_CONFIG_VALUE_@}";
/// Lists the exported names, and then writes what `ShellState::take_in` reads. Builtins do it, which saves a
/// program's start, unless there is an exported function, which only `env` shows as programs get it.
const DUMP: &str = r#"builtin compgen -e && builtin declare -Fx && builtin mapfile -t __names <"$__state"; builtin printf '\0%s\0' "$PWD"; { [[ ! $__names || ${__names[*]} == *declare\ -f* ]] && /usr/bin/env -0; } || for __name in "${__names[@]}"; do [[ $__name == *\ * ]] || builtin printf '%s=%s\0' "$__name" "${!__name}"; done; builtin printf '\0'"#;
/// When a program handles SIGINT and exits, as pytest does, bash goes on with the line. After a stop
/// the rest of the line must not start, and the state of half a line is not saved.
const ON_INTERRUPT: &str = "trap '__state=; builtin exit 130' INT";
/// Succeeds while another live process is in this shell's session.
const HAS_COMPANY: &str = r#"__has_company() { for __file in /proc/[0-9]*/stat; do read -r __stat <"$__file" && set -- ${__stat##*) } && [[ $1 != Z && $4 == "$$" && $__file != /proc/$$/stat ]] && return 0; done 2>/dev/null; return 1; }"#;

/// Its arguments are the file of a command that is too long for a variable, the file for its state or
/// nothing, and the start of the name of the file for its checks.
pub fn contained() -> String {
    let save = format!(
        r#"__save() {{ set +aeux; builtin umask 77; {HIDE}; [[ $__state ]] && {{ {DUMP}; }} >|"$__state"; __state=; }}"#
    );
    let take = r#"__state=$2; __checks=$3.checks; __command=${BACKSTAY_COMMAND-$(<"$1")}; unset BACKSTAY_COMMAND; set --"#;
    // The trap serves an `exit`, and the last step a command that sets a trap of its own.
    let run = r#"trap '{ __save; } 2>&-' EXIT; eval "$__command"; { __status=$?; __save; } 2>&-; builtin exit "$__status""#;
    format!("{save}; {take}; {ON_INTERRUPT}; {run}")
}

/// On a terminal, Ctrl-C is a key of the program that runs, and must not end the line.
pub fn on_terminal(command: &str) -> String {
    format!("trap - INT; {command}")
}

/// For a run outside, whose shell owns a terminal. The shell's exit hangs that terminal up, and
/// SIGHUP would end the traps that are still running, so an interrupted shell waits for them.
pub fn outside(command: &str) -> String {
    let wait = "for _ in {1..60}; do __has_company && sleep 0.05 || break; done";
    format!("{HAS_COMPANY}; trap '{wait}; exit 130' INT; {command}")
}
