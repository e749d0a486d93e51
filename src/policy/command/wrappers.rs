//! Commands that run other commands: `env`, `xargs`, `find -exec`, `sh -c` and their like.

use super::arguments::Arguments;
use super::file_programs::Find;
use super::table::{self, ProgramFacts, Role};
use super::walk::Walk;
use super::word::{Form, Word};
use super::{Command, Input};

/// Programs that pass on some of their input's lines, unchanged.
const SIEVES: [&str; 6] = ["grep", "egrep", "sort", "head", "tail", "uniq"];
/// A shell within a shell costs this many levels, which bounds the text that is parsed again.
const SHELL_DEPTH: usize = 12;

impl Walk {
    pub fn command(&mut self, mut command: Command) {
        if !self.affords(command.words.len()) {
            return;
        }
        // Tar takes its first word for options, also without a dash.
        if command.name() == "tar"
            && let Some(first) = command.words.get_mut(1)
            && first.known().is_some_and(|it| it.bytes().all(|b| b.is_ascii_alphabetic()))
        {
            let valued = if first.text.contains('f') { "f" } else { "" };
            first.text = format!("-{}{valued}", first.text.replace('f', ""));
        }
        let name = command.name().to_owned();
        let rest = command.words.get(1..).unwrap_or_default();
        if self.functions.contains(&name) {
            self.shell.forget(|_| true);
        } else {
            self.shell.run(&name, rest, self.is_one_chain);
            command.known = table::look_up(&name, rest).filter(|_| command.is_system_program());
        }
        let wrapper = command.known.as_ref().filter(|(entry, _)| {
            matches!(
                entry.operands,
                Role::Wrap | Role::Feed | Role::Watch | Role::Shell | Role::Find
            )
        });
        let Some((entry, arguments)) = wrapper.cloned() else {
            return self.line.commands.push(command);
        };
        let at = self.line.commands.len();
        let outer = command.clone();
        self.line.commands.push(command);
        let unwrap = |walk: &mut Self| {
            walk.depth += 1;
            let is_unwrapped = walk.unwrap(&outer, entry, &arguments);
            walk.line.commands[at].is_unwrapped = is_unwrapped;
            walk.depth -= 1;
        };
        if ["command", "builtin"].contains(&name.as_str()) {
            unwrap(self)
        } else {
            self.apart(unwrap)
        }
    }

    /// Lists what a wrapper runs. False if that cannot be read.
    fn unwrap(&mut self, outer: &Command, entry: &ProgramFacts, arguments: &Arguments) -> bool {
        self.around.has_own_channel |= entry.channel.is_some();
        let mut words = arguments.operands.get(entry.skip..).unwrap_or_default();
        let inline = |word: Option<&Word>| word.and_then(Word::known).map(str::to_owned);
        let script = match entry.operands {
            Role::Find => return self.find(&outer.words[1..]),
            Role::Feed => return self.feed(outer, arguments),
            Role::Watch => {
                let pieces: Option<Vec<&str>> = words.iter().map(Word::known).collect();
                pieces.map(|pieces| pieces.join(" "))
            }
            Role::Shell if arguments.has(["-c"]) => inline(words.first()),
            Role::Shell => match &outer.input {
                Input::Text(text) if words.is_empty() || arguments.has(["-s"]) => {
                    Some(text.to_string())
                }
                _ => None,
            },
            // `flock FILE -c LINE`
            _ if words.first().is_some_and(|word| word.text == "-c") => inline(words.get(1)),
            _ => {
                while let Some((word, rest)) = words.split_first() {
                    match word.text.split_once('=') {
                        Some((name, value)) if !name.contains('/') => {
                            self.line.assigned.push((name.to_owned(), word.part(value)))
                        }
                        _ if word.text == "-" => {}
                        _ => break,
                    }
                    words = rest;
                }
                let option = if outer.name() == "env" { "-C" } else { "-D" };
                if let Some(folder) = arguments.value([option, "--chdir"]) {
                    self.shell.enter(folder, true);
                }
                self.inner(words.to_vec(), outer.input.clone());
                return true;
            }
        };
        let Some(script) = script else { return false };
        self.shell.forget(|_| true);
        self.around.input =
            if outer.input == Input::Nothing { Input::Nothing } else { Input::Data };

        self.depth += SHELL_DEPTH;
        self.script(&script);
        self.depth -= SHELL_DEPTH;

        true
    }

    fn inner(&mut self, words: Vec<Word>, input: Input) {
        if !words.is_empty() {
            let folders = self.shell.folders.clone();
            self.command(Command { words, input, folders, ..self.around.clone() });
        }
    }

    fn find(&mut self, words: &[Word]) -> bool {
        let found = Find(words).found();
        let is_action = |word: &Word| ["-exec", "-execdir", "-ok", "-okdir"].contains(&&*word.text);
        let mut rest = words;
        let mut actions = 0;
        while let Some(at) = rest.iter().position(is_action) {
            let action = &rest[at];
            let after = &rest[at + 1..];
            let end = after.iter().position(|word| [";", "+"].contains(&word.text.trim()));
            let (inner, after) = after.split_at(end.unwrap_or(after.len()));
            self.apart(|walk| {
                if action.text.ends_with("dir") {
                    walk.shell.enter(&Word::unknown(), true);
                }
                walk.inner(filled(inner, "{}", &found), Input::Nothing);
            });
            rest = after;
            actions += 1;
        }
        self.line.is_compound |= actions > 1;
        true
    }

    fn feed(&mut self, outer: &Command, arguments: &Arguments) -> bool {
        let found = match &outer.input {
            Input::Found(starts) if !arguments.has(["-a", "--arg-file"]) => starts.clone(),
            _ => vec![Word::unknown()],
        };
        let replacing = ["-I", "-J", "-i", "--replace"];
        let words = if arguments.has(replacing) {
            filled(
                &arguments.operands,
                arguments.value(replacing).map_or("{}", |it| &it.text),
                &found,
            )
        } else if arguments.operands.is_empty() {
            Vec::new()
        } else {
            [arguments.operands.clone(), found].concat()
        };
        self.inner(words, Input::Nothing);
        true
    }

    /// What the last command hands down a pipe.
    pub fn output(&self) -> Input {
        let Some(last) = self.line.commands.last() else { return Input::Data };
        let prints_more = |word: &Word| ["-printf", "-ls"].contains(&&*word.text);
        match (last.name(), &last.input) {
            ("find", _) if !last.words.iter().any(prints_more) => {
                Input::Found(Find(&last.words[1..]).found())
            }
            ("cat", Input::Text(_)) if last.words.len() == 1 => last.input.clone(),
            (name, Input::Found(_)) if SIEVES.contains(&name) => last.input.clone(),
            _ => Input::Data,
        }
    }
}

/// The words with `found` in the place of `mark`.
fn filled(words: &[Word], mark: &str, found: &[Word]) -> Vec<Word> {
    let fill = |(at, word): (usize, &Word)| match word.text.split_once(mark) {
        None => vec![word.clone()],
        _ if mark.is_empty() => vec![Word::unknown()],
        // A shell's script, in which it is one more thing that is not known.
        _ if at > 0 && words[at - 1].text == "-c" => {
            vec![word.part(&word.text.replace(mark, "${1}"))]
        }
        Some(("", after)) if !after.contains("..") && !word.is_unknown() => found.to_vec(),
        Some((folder, _))
            if folder.ends_with('/') && word.known().is_some() && !folder.contains(':') =>
        {
            vec![Word::new(folder, Form::Below)]
        }
        Some((start, _)) => vec![Word::new(start, Form::Unknown)],
    };
    words.iter().enumerate().flat_map(fill).collect()
}
