//! The one walk over a line's syntax tree, which lists its commands.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::shell::Shell;
use super::{Command, Form, Input, Line, Word};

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

pub fn read(text: &str) -> Line {
    let is_one_chain =
        !text.trim().contains([';', '\n', '(', '|', '`']) && !text.replace("&&", "").contains("& ");
    let mut walk = Walk { is_one_chain, ..Walk::default() };
    walk.line.plain = true;
    walk.script(text);
    walk.line.plain &= !walk.line.is_partial;
    walk.line
}

fn parse(text: &str) -> Option<Tree> {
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

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn field<'a>(node: Node<'a>, name: &str) -> Vec<Node<'a>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn source<'a>(node: Node, text: &'a str) -> &'a str {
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
        let (shell, around) = (self.shell.clone(), self.around.clone());
        work(self);
        (self.shell, self.around) = (shell, around);
    }

    /// `redirects` are those that the grammar hangs on a whole list, and the shell on its last command.
    fn visit(&mut self, node: Node, text: &str, redirects: &[Node]) {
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

    fn each(&mut self, node: Node, text: &str) {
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
            (self.around.input, is_fed) = (outer, true);
        }
    }

    fn assignment(&mut self, node: Node, text: &str) -> (String, Word) {
        self.line.plain = false;
        self.each(node, text);
        let (name, value) = source(node, text).split_once('=').unwrap_or_default();
        let is_simple = !name.contains(['+', '[']) && !value.starts_with('(');
        let value = if is_simple { Word::read(value, &self.shell.known) } else { Word::unknown() };
        let name = name.split(['+', '[']).next().unwrap_or_default().to_owned();
        self.line.words.extend(value.known().map(str::to_owned));
        self.line.assigned.push((name.clone(), value.clone()));
        (name, value)
    }

    fn simple(&mut self, parts: Vec<Node>, text: &str, redirects: &[Node]) {
        let mut command = Command { folders: self.shell.folders.clone(), ..self.around.clone() };
        let (mut words, mut later) = (Vec::new(), Vec::new());
        let mut pending: Vec<Node> = parts.iter().chain(redirects).rev().copied().collect();
        while let Some(part) = pending.pop() {
            match part.kind() {
                "variable_assignment" => drop(self.assignment(part, text)),
                "file_redirect" => {
                    self.each(part, text);
                    words.extend(self.redirect(part, text, &mut command));
                }
                "heredoc_redirect" | "herestring_redirect" => {
                    command.input = self.here(part, text);
                    words.extend(field(part, "argument"));
                    pending.extend(field(part, "redirect"));
                    later.extend(children(part).into_iter().filter(|it| it.kind() == "pipeline"));
                    later.extend(field(part, "right"));
                }
                _ => words.push(part),
            }
        }
        words.iter().for_each(|word| self.visit(*word, text, &[]));
        // The grammar cuts some words in two.
        for pieces in words.chunk_by(|left, right| left.end_byte() == right.start_byte()) {
            let whole = pieces[0].start_byte()..pieces[pieces.len() - 1].end_byte();
            let source = text.get(whole).unwrap_or_default();
            if self.affords(command.words.len() / 1000) {
                command.words.extend(Word::expand(source, &self.shell.known));
            }
        }
        let all = command.words.iter().chain(&command.reads).chain(&command.writes);
        self.line.words.extend(all.filter_map(Word::known).map(str::to_owned));
        self.command(command);
        self.line.is_compound |= !later.is_empty();
        later.into_iter().for_each(|next| self.visit(next, text, &[]));
    }

    /// Returns the words after its target, which are the command's.
    fn redirect<'a>(&mut self, node: Node<'a>, text: &str, command: &mut Command) -> Vec<Node<'a>> {
        let mut words = field(node, "destination");
        let touching = words.windows(2).take_while(|two| two[0].end_byte() == two[1].start_byte());
        let rest = words.split_off((touching.count() + 1).min(words.len()));
        let Some((first, last)) = words.first().zip(words.last()) else { return rest };
        let written = text.get(first.start_byte()..last.end_byte()).unwrap_or_default();
        let target = Word::read(written, &self.shell.known);
        let operator = source(node, text).trim_start_matches(|c: char| c.is_ascii_digit());
        let is_number = target.known().is_some_and(|it| it == "-" || it.parse::<u8>().is_ok());
        if is_number && (operator.starts_with(">&") || operator.starts_with("<&")) {
            return rest;
        }
        let is_null = target.known() == Some("/dev/null");
        if operator.starts_with('<') && !operator.starts_with("<>") {
            self.line.plain &= target.known().is_some();
            command.input = if is_null { Input::Nothing } else { Input::Data };
            command.reads.push(target);
        } else if !is_null {
            self.line.plain = false;
            command.writes.push(target);
        }
        rest
    }

    fn here(&mut self, node: Node, text: &str) -> Input {
        self.line.plain = false;
        let parts = children(node);
        if node.kind() == "herestring_redirect" {
            self.each(node, text);
            let word = parts.last().map(|word| Word::read(source(*word, text), &self.shell.known));
            let plain = word.filter(|word| word.form == Form::Plain);
            return plain.map_or(Input::Data, |word| Input::Text(word.text.into()));
        }
        let part = |kind| parts.iter().find(|part| part.kind() == kind).copied();
        let written = |kind| part(kind).map_or("", |part| source(part, text));
        let (body, is_quoted) =
            (written("heredoc_body"), written("heredoc_start").contains(['\'', '"', '\\']));
        if let (false, Some(node)) = (is_quoted, part("heredoc_body")) {
            self.each(node, text);
            // The grammar does not see these in there.
            self.line.is_compound |= body.contains('`') || body.contains("$(");
        }
        if is_quoted || !body.replace("$HOME", "").contains(['$', '`']) {
            Input::Text(body.into())
        } else {
            Input::Data
        }
    }
}
