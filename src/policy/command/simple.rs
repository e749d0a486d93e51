//! The part of the walk that reads one simple command: its assignments, words and redirections.

use tree_sitter::Node;

use super::walk::{Walk, children, field, source};
use super::word::{Form, Word};
use super::{Command, Input};

impl Walk {
    pub fn assignment(&mut self, node: Node, text: &str) -> (String, Word) {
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

    pub fn simple(&mut self, parts: Vec<Node>, text: &str, redirects: &[Node]) {
        let mut command = Command { folders: self.shell.folders.clone(), ..self.around.clone() };
        let mut words = Vec::new();
        let mut later = Vec::new();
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
            let keeps = ["<>", ">>", "&>>"].iter().any(|it| operator.starts_with(it));
            command.truncates.extend((!keeps).then(|| target.clone()));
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
        let body = written("heredoc_body");
        let is_quoted = written("heredoc_start").contains(['\'', '"', '\\']);
        if let (false, Some(node)) = (is_quoted, part("heredoc_body")) {
            self.each(node, text);
            // The grammar does not see substitutions in a here-document.
            self.line.is_compound |= body.contains('`') || body.contains("$(");
        }
        if is_quoted || !body.replace("$HOME", "").contains(['$', '`']) {
            Input::Text(body.into())
        } else {
            Input::Data
        }
    }
}
