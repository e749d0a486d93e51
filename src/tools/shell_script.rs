//! The script around a command. It keeps the command off the shell's own command line, where
//! `pkill -f` would hit it, and it is all one line, which leaves the command's line numbers right.

/// Bash reads a pipe byte by byte, so a longer command is quicker in a new sandbox.
const MAX_CUE: usize = 16 << 10;

const FUNCTIONS: &str = concat!(
    // Jobs can read the state, so the proxy's password stays out of it.
    r#"__hide() { builtin unset {HTTP,HTTPS,ALL,BACKSTAY}_PROXY {http,https,all}_proxy; }; "#,
    r#"__list() { builtin declare -px; builtin declare -fx; builtin printf .; }; "#,
    // Builtins can tell that nothing has changed, which saves a program's start.
    r#"__same() { builtin local __now; [[ $__before ]] && __list >|"$__state" && { IFS= builtin read -rd '' __now <"$__state"; builtin test "$__now" = "$__before"; }; }; "#,
    r#"__save() { set +eux; __hide; [[ $__state ]] && ! __same && { builtin printf '%s\0' "$PWD" && { /usr/bin/env -0 || for __name in $(compgen -e); do builtin printf '%s=%s\0' "$__name" "${!__name}"; done; } && builtin printf '\0'; } >|"$__state"; __state=; }; "#,
);

/// The trap serves an `exit`, and the last step a command that sets a trap of its own.
const RUN: &str = r#"trap '{ __save; } 2>/dev/null' EXIT; eval "$__command"; { __status=$?; __save; } 2>/dev/null; builtin exit "$__status""#;

/// Its arguments are the file of a command that is too long for a variable, and the file for its state.
pub fn at_once() -> String {
    let take = r#"__before=; __state=$2; __command=${BACKSTAY_COMMAND-$(<"$1")}; unset BACKSTAY_COMMAND; set --; "#;
    [FUNCTIONS, take, RUN].concat()
}

/// It does nothing until it has read a whole cue.
pub fn on_cue() -> String {
    let take = concat!(
        r#"__before=$(__hide; __list); "#,
        r#"IFS= read -rd '' __state && IFS= LC_ALL=C read -rd '' __command || exit; exec </dev/null; SECONDS=0; "#,
    );
    [FUNCTIONS, take, RUN].concat()
}

/// `None` for a command that `read` might not pass on as it is.
pub fn cue(state_file: &str, command: &str) -> Option<String> {
    let is_plain = command.chars().all(|letter| !letter.is_control() || "\n\t".contains(letter));
    (is_plain && command.len() <= MAX_CUE).then(|| format!("{state_file}\0{command}\0"))
}
