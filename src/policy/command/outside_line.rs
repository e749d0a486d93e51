//! The shape of a line that may run outside the sandbox: `cd FOLDER && COMMAND | FILTERS`. The `cd`
//! and the filters are optional, and the filters stay in the sandbox.

use tree_sitter::Node;

use super::word::Form;
use super::{Line, walk};

pub struct OutsideLine<'a> {
    /// The `cd` and the command.
    pub head: &'a str,
    /// The start of `head`, with its `&&`. Empty if there is none.
    pub cd: &'a str,
    pub filters: Option<&'a str>,
    /// Whether the filters also get the command's errors, as after `|&`.
    pub pipes_errors: bool,
}

impl<'a> OutsideLine<'a> {
    /// `None` if the line has any other shape.
    pub fn read(text: &'a str) -> Option<Self> {
        if Line::read(text).is_single() {
            return Some(Self { head: text, cd: "", filters: None, pipes_errors: false });
        }
        let tree = walk::parse(text).filter(|tree| !tree.root_node().has_error())?;
        let mut operators = Vec::new();
        operators_of(tree.root_node(), &mut operators);
        let mut operators = operators.as_slice();
        let mut start = 0;
        if let [first, rest @ ..] = operators
            && first.kind() == "&&"
        {
            is_plain_cd(&text[..first.start_byte()]).then_some(())?;
            start = first.end_byte();
            operators = rest;
        }
        let end = operators.first().map_or(text.len(), Node::start_byte);
        let is_pipeline = tree.root_node().named_child_count() == 1
            && operators.iter().all(|operator| ["|", "|&"].contains(&operator.kind()));
        (is_pipeline && Line::read(&text[start..end]).is_single()).then(|| Self {
            head: &text[..end],
            cd: &text[..start],
            filters: operators.first().map(|pipe| &text[pipe.end_byte()..]),
            pipes_errors: operators.first().is_some_and(|pipe| pipe.kind() == "|&"),
        })
    }
}

/// The operators that join the line's own commands, in order, and none within a word or a compound.
fn operators_of<'t>(node: Node<'t>, found: &mut Vec<Node<'t>>) {
    let mut pending = vec![node];
    while let Some(node) = pending.pop() {
        match node.kind() {
            "program" | "list" | "pipeline" | "redirected_statement" => {
                pending
                    .extend(node.children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev());
            }
            _ if !node.is_named() => found.push(node),
            _ => {}
        }
    }
}

fn is_plain_cd(text: &str) -> bool {
    let line = Line::read(text);
    let [command] = line.commands.as_slice() else { return false };
    let [cd, folder] = command.words.as_slice() else { return false };
    let is_bare = line.assigned.is_empty() && command.reads.is_empty() && command.writes.is_empty();
    line.is_single()
        && is_bare
        && cd.text == "cd"
        && folder.form == Form::Plain
        && !folder.text.starts_with('-')
}

#[cfg(test)]
mod tests {
    use super::OutsideLine;

    #[test]
    fn only_a_cd_and_filters_may_surround_the_command() {
        for (text, head, filters) in [
            ("docker ps", "docker ps", None),
            ("cd web && docker ps", "cd web && docker ps", None),
            (
                "docker logs a 2>&1 | grep 'a|b' | tail",
                "docker logs a 2>&1 ",
                Some(" grep 'a|b' | tail"),
            ),
            (
                "cd 'a b' && docker logs 2>&1 | tail -n 3 > /tmp/a",
                "cd 'a b' && docker logs 2>&1 ",
                Some(" tail -n 3 > /tmp/a"),
            ),
        ] {
            let read = OutsideLine::read(text).unwrap_or_else(|| panic!("{text}"));
            assert_eq!((read.head, read.filters), (head, filters));
        }
        for text in [
            "a; b",
            "a\nb",
            "a && b",
            "cd $(a) && b",
            "cd a && b && c",
            "cd a > x && b",
            "A=1 cd a && b",
            "a | b && c",
            "a | b; c",
            "a $(b) | c",
            "(a; b) | c",
            "cd a && b &",
            "cd a && b\nc",
        ] {
            assert!(OutsideLine::read(text).is_none(), "{text}");
        }
    }
}
