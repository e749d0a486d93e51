//! The one walk over a line's syntax tree, which lists its commands.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::shell::Shell;
use super::{Command, Line};

/// Longer lines are not read, and so are never taken for harmless.
const MAX_LINE: usize = 256 * 1024;
const MAX_DEPTH: usize = 120;
const MAX_WORDS: usize = 50_000;
/// Recovery from errors can take far longer than a parse. The parser reports once in 100 steps.
const MAX_REPORTS: usize = 5000;

const PLAIN: [&str; 17] = [
    "program",
    "list",
    "pipeline",
    "redirected_statement",
    "command",
    "command_name",
    "word",
    "string",
    "string_content",
    "raw_string",
    "number",
    "concatenation",
    "comment",
    "file_descriptor",
    "file_redirect",
    "simple_expansion",
    "variable_name",
];

/// The state of the walk. `simple` and `wrappers` add methods to it.
#[derive(Default)]
pub struct Walk {
    pub line: Line,
    pub shell: Shell,
    pub depth: usize,
    /// What the enclosing compounds and wrappers hand to each command.
    pub around: Command,
    /// Each command runs only if all before it succeeded, and in the same shell.
    pub is_one_chain: bool,
    pub functions: Vec<String>,
    is_conditional: bool,
    spent: usize,
}

impl Line {
    pub fn read(text: &str) -> Line {
        let is_one_chain = !text.trim().contains([';', '\n', '(', '|', '`'])
            && !text.replace("&&", "").contains("& ");
        let mut walk = Walk { is_one_chain, ..Walk::default() };
        walk.line.plain = true;
        walk.script(text);
        walk.line.plain &= !walk.line.is_partial;
        walk.line
    }
}

pub fn parse(text: &str) -> Option<Tree> {
    thread_local!(static PARSER: RefCell<Parser> = RefCell::new(Parser::new()));
    PARSER.with_borrow_mut(|parser| {
        if parser.language().is_none() {
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        }
        parser.reset();
        let mut reports = 0;
        let mut go_on = |_: &ParseState| {
            reports += 1;
            if reports > MAX_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let options = ParseOptions::new().progress_callback(&mut go_on);
        let mut bytes = |at, _| text.as_bytes().get(at..).unwrap_or_default();
        parser.parse_with_options(&mut bytes, None, Some(options))
    })
}

pub fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

pub fn field<'a>(node: Node<'a>, name: &str) -> Vec<Node<'a>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

pub fn source<'a>(node: Node, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

impl Walk {
    /// Whether there is room for this much more, one level down.
    pub fn affords(&mut self, words: usize) -> bool {
        self.spent += words;
        let affords = self.depth < MAX_DEPTH && self.spent < MAX_WORDS;
        self.line.is_partial |= !affords;
        affords
    }

    pub fn script(&mut self, text: &str) {
        let fits = text.len() <= MAX_LINE && self.affords(text.len() / 32);
        match fits.then(|| parse(text)).flatten() {
            Some(tree) => {
                self.line.is_partial |= tree.root_node().has_error();
                self.visit(tree.root_node(), text, &[]);
            }
            None => self.line.is_partial = true,
        }
    }

    /// Runs `work` as a subshell would: nothing that it changes lasts.
    pub fn apart(&mut self, work: impl FnOnce(&mut Self)) {
        let shell = self.shell.clone();
        let around = self.around.clone();
        work(self);
        self.shell = shell;
        self.around = around;
    }

    /// `redirects` are those that the grammar hangs on a whole list, and the shell on its last command.
    pub fn visit(&mut self, node: Node, text: &str, redirects: &[Node]) {
        if !self.affords(0) {
            return;
        }
        let kind = node.kind();
        self.line.plain &= PLAIN.contains(&kind) || source(node, text) == "${HOME}";
        self.depth += 1;
        match kind {
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let own = children(node).into_iter().filter(|child| Some(*child) != body);
                let all: Vec<Node> = own.chain(redirects.iter().copied()).collect();
                match body {
                    Some(body) => self.visit(body, text, &all),
                    None => self.simple(Vec::new(), text, &all),
                }
            }
            "command" => self.simple(children(node), text, redirects),
            "list" => self.list(node, text, redirects),
            "pipeline" => self.pipeline(node, text, redirects),
            _ => {
                let input = self.around.input.clone();
                if !redirects.is_empty() {
                    self.simple(Vec::new(), text, redirects);
                    let last = self.line.commands.last();
                    self.around.input = last.map(|last| last.input.clone()).unwrap_or_default();
                }
                self.compound(node, text);
                self.around.input = input;
            }
        }
        self.depth -= 1;
    }

    pub fn each(&mut self, node: Node, text: &str) {
        if node.named_child_count() > 0 {
            children(node).into_iter().for_each(|child| self.visit(child, text, &[]));
        }
    }

    fn compound(&mut self, node: Node, text: &str) {
        match node.kind() {
            "program" => {
                let is_sent_back = node.children(&mut node.walk()).any(|it| it.kind() == "&");
                self.line.is_compound |= children(node).len() > 1 || is_sent_back;
                self.each(node, text);
            }
            "variable_assignment" => {
                let (name, value) = self.assignment(node, text);
                self.shell.assign(&name, value, !self.is_conditional);
            }
            "subshell" | "command_substitution" | "process_substitution" => {
                self.line.is_compound = true;
                self.apart(|walk| {
                    // `$(<file)`
                    match field(node, "redirect").as_slice() {
                        [] => walk.each(node, text),
                        redirects => walk.simple(Vec::new(), text, redirects),
                    }
                });
            }
            "function_definition" | "ERROR" => {
                self.line.is_compound = true;
                let name = node.child_by_field_name("name");
                self.functions.extend(name.map(|name| source(name, text).to_owned()));
                self.apart(|walk| {
                    walk.around.is_unsure = true;
                    walk.shell.forget(|_| true);
                    walk.each(node, text);
                });
            }
            "if_statement"
            | "case_statement"
            | "for_statement"
            | "c_style_for_statement"
            | "while_statement"
            | "elif_clause"
            | "else_clause"
            | "case_item" => {
                self.line.is_compound = true;
                // A name without its `$` may be set in there, also by an earlier round.
                let body = source(node, text);
                self.shell.forget(|name| {
                    body.match_indices(name).any(|(at, _)| {
                        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
                        !body[..at].ends_with(|c| is_name(c) || c == '$' || c == '{')
                            && !body[at + name.len()..].starts_with(is_name)
                    })
                });
                let before = self.shell.clone();
                self.each(node, text);
                self.shell.doubt_since(&before);
            }
            "test_command" => {
                let words: Vec<&str> = source(node, text).split_whitespace().collect();
                let tests = words.windows(2).filter(|pair| ["-f", "-e"].contains(&pair[0]));
                self.line
                    .tested
                    .extend(tests.map(|pair| pair[1].trim_matches(['"', '\'']).to_owned()));
                self.each(node, text);
            }
            kind => {
                self.line.is_compound |= kind == "compound_statement";
                self.each(node, text);
            }
        }
    }

    fn list(&mut self, node: Node, text: &str, redirects: &[Node]) {
        self.line.is_compound = true;
        // A long chain leans left, and must not count as depth.
        let mut parts = Vec::new();
        let mut first = node;
        while let ("list", [left, rest @ ..]) = (first.kind(), children(first).as_slice()) {
            parts.extend(rest.iter().rev());
            first = *left;
        }
        self.visit(first, text, &[]);
        let was_conditional = std::mem::replace(&mut self.is_conditional, true);
        while let Some(part) = parts.pop() {
            let before = self.shell.clone();
            self.visit(part, text, if parts.is_empty() { redirects } else { &[] });
            // `cd a || cd b`
            if before.folders != self.shell.folders
                && part.prev_sibling().is_some_and(|it| it.kind() == "||")
            {
                self.shell.doubt_since(&before);
            }
        }
        self.is_conditional = was_conditional;
    }

    fn pipeline(&mut self, node: Node, text: &str, redirects: &[Node]) {
        self.line.is_compound = true;
        let stages = children(node);
        // After a here-document, the grammar starts a pipeline at its bar.
        let mut is_fed = source(node, text).starts_with('|');
        for (at, stage) in stages.iter().enumerate() {
            let redirects = if at + 1 == stages.len() { redirects } else { &[] };
            let input = if is_fed { self.output() } else { self.around.input.clone() };
            let outer = std::mem::replace(&mut self.around.input, input);
            // The grammar takes `cd a && b > c | d` for a pipeline that starts with a list.
            if stage.child_by_field_name("body").unwrap_or(*stage).kind() == "list" {
                self.visit(*stage, text, redirects);
            } else {
                self.apart(|walk| walk.visit(*stage, text, redirects));
            }
            self.around.input = outer;
            is_fed = true;
        }
    }
}
