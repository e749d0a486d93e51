//! The script around a command. It keeps the command off the shell's own command line, where
//! `pkill -f` would hit it, and it is all one line, which leaves the command's line numbers right.

/// Bash reads a pipe byte by byte, so a longer command is quicker in a new sandbox.
const MAX_CUE: usize = 16 << 10;

/// Jobs can read the state, so the proxy's password stays out of it.
const HIDE: &str =
    "builtin unset {HTTP,HTTPS,ALL,BACKSTAY}_PROXY {http,https,all}_proxy ${!GIT_CONFIG_VALUE_@}";
const LIST: &str = "builtin declare -px; builtin declare -fx; builtin printf .";
const DUMP: &str = r#"builtin printf '%s\0' "$PWD" && { /usr/bin/env -0 || for __name in $(compgen -e); do builtin printf '%s=%s\0' "$__name" "${!__name}"; done; } && builtin printf '\0'"#;
/// When a program handles SIGINT and exits, as pytest does, bash goes on with the line. After a stop
/// the rest of the line must not start, and the state of half a line is not saved.
const ON_INTERRUPT: &str = "trap '__state=; builtin exit 130' INT";
/// Succeeds while another live process is in this shell's session.
const HAS_COMPANY: &str = r#"__has_company() { for __file in /proc/[0-9]*/stat; do read -r __stat <"$__file" && set -- ${__stat##*) } && [[ $1 != Z && $4 == "$$" && $__file != /proc/$$/stat ]] && return 0; done 2>/dev/null; return 1; }"#;

/// `take` sets `__command`, `__state`, and `__before` to what `LIST` prints or to nothing.
fn around(take: &str) -> String {
    // Builtins can tell that nothing has changed, which saves a program's start.
    let is_same = format!(
        r#"[[ $__before ]] && {{ {LIST}; }} >|"$__state" && {{ builtin read -rd '' <"$__state"; builtin test "$REPLY" = "$__before"; }}"#
    );
    let save = format!(
        r#"__save() {{ set +aeux; builtin local REPLY; builtin umask 77; {HIDE}; [[ $__state ]] && ! {{ {is_same}; }} && {{ {DUMP}; }} >|"$__state"; __state=; }}"#
    );
    // The trap serves an `exit`, and the last step a command that sets a trap of its own.
    let run = r#"trap '{ __save; } 2>/dev/null' EXIT; eval "$__command"; { __status=$?; __save; } 2>/dev/null; builtin exit "$__status""#;
    format!("{save}; {take}; {ON_INTERRUPT}; {run}")
}

/// Its arguments are the file of a command that is too long for a variable, the file for its state, and
/// the start of the name of the file for its checks.
pub fn at_once() -> String {
    around(
        r#"__before=; __state=$2; __checks=$3.checks; __command=${BACKSTAY_COMMAND-$(<"$1")}; unset BACKSTAY_COMMAND; set --"#,
    )
}

/// It does nothing until it has read a whole cue.
pub fn on_cue() -> String {
    let read = "IFS= read -rd '' __state && IFS= read -rd '' __command || exit";
    around(&format!(
        "__before=$({HIDE}; {LIST}); {read}; __checks=$__state.checks; exec <>/dev/null; SECONDS=0"
    ))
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

/// `None` for a command that `read` might not pass on as it is, in some locale or version of bash.
pub fn cue(state_file: &str, command: &str) -> Option<String> {
    let is_plain = command.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'));
    (is_plain && command.len() <= MAX_CUE).then(|| format!("{state_file}\0{command}\0"))
}
