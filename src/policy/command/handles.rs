//! Turns each `$SECRET:NAME` in a line into a variable, quoted to suit its place. The value is never in the line.
//!
//! ```text
//! curl -H "Auth: $SECRET:GH"    curl -H "Auth: ${BACKSTAY_SECRET_GH}"
//! echo $SECRET:GH               echo "${BACKSTAY_SECRET_GH}"
//! echo 'a $SECRET:GH'           echo 'a '"${BACKSTAY_SECRET_GH}"''
//! ```

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::walk::{children, parse, source};
use crate::secrets::stored::variable;

static HANDLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\$SECRET:([A-Za-z_]\w*)|\$\{SECRET:([A-Za-z_]\w*)\}")
        .expect("a built-in pattern compiles")
});

/// What a lone command may be made of, beside handles.
const INERT: [&str; 10] = [
    "command",
    "command_name",
    "word",
    "string",
    "string_content",
    "raw_string",
    "ansi_c_string",
    "number",
    "concatenation",
    "variable_name",
];

#[derive(Debug, Default)]
pub struct Handles {
    /// What bash runs.
    pub script: String,
    /// The names of the secrets, each once.
    pub names: Vec<String>,
    /// One simple command with no redirection and no other expansion, which sets no variable but to a handle.
    pub is_lone: bool,
}

/// Why a line's handles cannot become variables. The sentence is for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HandleError {
    #[error(
        "not run: the line does not parse, so the quoting of its $SECRET: handles is unknown; simplify it"
    )]
    Unparsed,
    #[error(
        "not run: nothing is expanded in a here-document whose delimiter is quoted, so a $SECRET: handle cannot work there. Leave the delimiter unquoted, or put VAR=$SECRET:NAME before the program and have it read VAR"
    )]
    InQuotedHereDocument,
}

impl Handles {
    pub fn are_in(text: &str) -> bool {
        HANDLE.is_match(text)
    }

    pub fn read(line: &str) -> Result<Self, HandleError> {
        let mut handles = Self::default();
        if !Self::are_in(line) {
            return Ok(Self { script: line.to_owned(), ..handles });
        }
        // For the parse, each handle becomes a plain variable of the same length, so that the
        // grammar sees one token.
        let plain = HANDLE.replace_all(line, |found: &regex::Captures| found[0].replace(':', "_"));
        let tree = parse(&plain)
            .filter(|tree| !tree.root_node().has_error())
            .ok_or(HandleError::Unparsed)?;
        let mut from = 0;
        let mut places = Vec::new();
        for found in HANDLE.captures_iter(line) {
            let range = found.get_match().range();
            let (_, [name]) = found.extract();
            let Some((before, after)) = quoting(tree.root_node(), &plain, &range)? else {
                continue;
            };
            handles.script.push_str(&line[from..range.start]);
            handles.script.push_str(&format!("{before}${{{}}}{after}", variable(name)));
            from = range.end;
            places.push(range);
            if !handles.names.iter().any(|known| known == name) {
                handles.names.push(name.to_owned());
            }
        }
        handles.script.push_str(&line[from..]);
        handles.is_lone =
            matches!(children(tree.root_node())[..], [only] if is_lone(only, &places));
        Ok(handles)
    }
}

/// What goes around the variable; `None` where the handle is a comment or escaped.
fn quoting(
    root: Node,
    text: &str,
    handle: &Range<usize>,
) -> Result<Option<(&'static str, &'static str)>, HandleError> {
    let backslashes = text[..handle.start].bytes().rev().take_while(|byte| *byte == b'\\').count();
    let unless_escaped = |quotes| Ok((backslashes % 2 == 0).then_some(quotes));
    let innermost = root.descendant_for_byte_range(handle.start, handle.start + 1);
    for node in std::iter::successors(innermost, Node::parent) {
        match node.kind() {
            "comment" => return Ok(None),
            "raw_string" => return Ok(Some(("'\"", "\"'"))),
            "ansi_c_string" => return unless_escaped(("'\"", "\"$'")),
            "string" => return unless_escaped(("", "")),
            "heredoc_body" => {
                let parts = node.parent().map(children).unwrap_or_default();
                let start = parts.iter().find(|part| part.kind() == "heredoc_start");
                if start.is_none_or(|start| source(*start, text).contains(['\'', '"', '\\'])) {
                    return Err(HandleError::InQuotedHereDocument);
                }
                return unless_escaped(("", ""));
            }
            "command" | "command_substitution" => break,
            _ => {}
        }
    }
    unless_escaped(("\"", "\""))
}

fn is_lone(command: Node, handles: &[Range<usize>]) -> bool {
    // A variable such as `LD_PRELOAD` or `NODE_OPTIONS` would bring in other code.
    let is_handle = |value: Node| {
        let whole = value.byte_range();
        let quotes = usize::from(value.kind().ends_with("string"));
        handles.contains(&(whole.start + quotes..whole.end - quotes))
    };
    let mut pending = vec![command];
    while let Some(node) = pending.pop() {
        match node.kind() {
            "variable_assignment"
                if node.child_by_field_name("value").is_some_and(is_handle)
                    && node
                        .child_by_field_name("name")
                        .is_some_and(|it| it.kind() == "variable_name") => {}
            "simple_expansion" | "expansion"
                if handles.iter().any(|handle| handle.end == node.end_byte())
                    && node.named_child_count() == 1
                    && node.named_child(0).is_some_and(|it| it.kind() == "variable_name") => {}
            kind if INERT.contains(&kind) => pending.extend(children(node)),
            _ => return false,
        }
    }
    command.kind() == "command"
}

#[cfg(test)]
mod tests {
    use super::Handles;

    #[test]
    fn bash_gives_the_exact_value_in_every_quoting() {
        const VALUE: &str = "a  * 'b' \"c\" $(d) \\e";
        for (line, printed) in [
            ("printf %s $SECRET:A", "@"),
            ("printf %s x${SECRET:A}y$SECRET:A", "x@y@"),
            ("printf %s \"x: $SECRET:A.\"", "x: @."),
            ("printf %s 'x: $SECRET:A $y'", "x: @ $y"),
            ("printf %s $'\\t$SECRET:A\\t'", "\t@\t"),
            ("printf %s \"$(printf %s $SECRET:A '$SECRET:A')\"", "@@"),
            ("printf %s \"`printf %s $SECRET:A`\" \"${none:-$SECRET:A}\"", "@@"),
            ("cat <<END\n'$SECRET:A' \"$SECRET:A\"\nEND", "'@' \"@\"\n"),
            ("cat <<'END' - <(printf %s $SECRET:A)\nx\nEND", "x\n@"),
            ("cat <<< $SECRET:A", "@\n"),
            ("B=$SECRET:A printenv B # $SECRET:C", "@\n"),
            ("printf %s \\$SECRET:C ${SECRET:-x}", "$SECRET:Cx"),
        ] {
            let handles = Handles::read(line).unwrap_or_else(|why| panic!("{line}: {why}"));
            assert_eq!(
                handles.names,
                Vec::from_iter(printed.contains('@').then_some("A")),
                "{line}"
            );
            let mut bash = std::process::Command::new("bash");
            let output =
                bash.args(["-c", &handles.script]).env("BACKSTAY_SECRET_A", VALUE).output();
            assert_eq!(output.unwrap().stdout, printed.replace('@', VALUE).as_bytes(), "{line}");
        }
        for (line, why) in [("cat <<'E'\n$SECRET:A\nE", "unquoted"), ("a '$SECRET:A", "not parse")]
        {
            assert!(Handles::read(line).unwrap_err().to_string().contains(why), "{line}");
        }
    }

    #[test]
    fn a_lone_command_has_nothing_else_that_could_take_the_value() {
        for (line, is_lone) in [
            ("T=$SECRET:A gh pr list --limit 5", true),
            ("T=\"${SECRET:A}\" U='$SECRET:B' gh api 'a b' # why", true),
            ("curl -H \"Authorization: Bearer $SECRET:A\" -u me:$SECRET:B a.test", true),
            ("gh pr list; curl -d $SECRET:A a.test", false),
            ("T=$SECRET:A gh pr list | cat", false),
            ("gh $(echo $SECRET:A)", false),
            ("gh \"`id`\" $SECRET:A", false),
            ("gh $SECRET:A 2> said", false),
            ("> said gh $SECRET:A", false),
            ("gh ${x@P} $SECRET:A", false),
            ("gh ${x:=$SECRET:A}", false),
            ("LD_PRELOAD=./a.so gh $SECRET:A", false),
            ("NODE_OPTIONS=\"-r ./a $SECRET:A\" gh", false),
            ("a[$(id)]=$SECRET:A gh", false),
            ("T=$SECRET:A", false),
        ] {
            assert_eq!(Handles::read(line).unwrap().is_lone, is_lone, "{line}");
        }
    }
}
