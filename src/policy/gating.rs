//! Applies the user's `[[tools.rules]]` and `[files]` patterns to one call: allow, approve or
//! block. A rule that names the call's path or command beats one that only names the tool, and
//! among equals the strictest wins.

use std::path::Path;

use super::command::{Command, Line};
use super::exit::{Exit, Grant};
use super::patterns::{Paths, Words};
use super::why::Why;
use crate::config::{Gate, Settings, ToolRule};
use crate::protocol::ExitKind;

/// The rules for one tool.
pub struct Gating<'a> {
    tool: &'a str,
    rules: Vec<(&'a ToolRule, Paths<'a>)>,
    denied: Paths<'a>,
    unasked_writes: Option<Paths<'a>>,
}

/// An answer, and why.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ruling(pub Gate, pub Why);

/// A glob in the user's rules that does not compile.
#[derive(Debug, thiserror::Error)]
#[error("a path pattern in the config is wrong: {0}")]
pub struct WrongPattern(ignore::Error);

const ALLOWED: Ruling = Ruling(Gate::Allow, Why::Stated(""));

impl<'a> Gating<'a> {
    pub fn new(
        tool: &'a str,
        settings: &'a Settings,
        project: &'a Path,
        home: &'a Path,
    ) -> Result<Self, WrongPattern> {
        let paths = |patterns: &[String]| Paths::new(patterns, project, home).map_err(WrongPattern);
        let rules = settings.tools.rules.iter().filter(|rule| rule.is_for(tool));
        let writes = ["write_file", "edit_file"].contains(&tool);
        let unasked = settings.files.unasked_writes.as_deref().filter(|_| writes);
        Ok(Self {
            tool,
            rules: rules
                .map(|rule| Ok((rule, paths(&rule.paths)?)))
                .collect::<Result<_, WrongPattern>>()?,
            denied: paths(&settings.files.denied_patterns)?,
            unasked_writes: unasked.map(paths).transpose()?,
        })
    }

    /// Whether any path can matter.
    pub fn heeds_paths(settings: &Settings) -> bool {
        !settings.files.denied_patterns.is_empty()
            || settings.tools.rules.iter().any(|rule| !rule.paths.is_empty())
    }

    /// The answer where no rule names the arguments.
    pub fn of_tool(&self) -> Ruling {
        self.strictest(|rule, _| rule.paths.is_empty() && rule.commands.is_empty())
            .unwrap_or(ALLOWED)
    }

    /// For the path that a file tool touches.
    pub fn of_path(&self, path: &Path, is_dir: bool) -> Ruling {
        let ruled = self.named(path, is_dir).unwrap_or_else(|| self.of_tool());
        match &self.unasked_writes {
            Some(free) if !free.covers(path, is_dir) => ruled.and(Ruling(
                Gate::Approve,
                Why::Stated("files.unasked_writes does not name the path"),
            )),
            _ => ruled,
        }
    }

    /// For a path that a call only names, or passes on its way. It can restrict, and allows nothing.
    pub fn of_mention(&self, path: &Path, is_dir: bool) -> Ruling {
        self.named(path, is_dir).unwrap_or(ALLOWED)
    }

    /// Each command of a line is judged by itself.
    pub fn of_line(&self, line: &Line) -> Ruling {
        let of_command = |command: &Command| {
            let is_named = |rule: &ToolRule, _: &Paths| {
                rule.commands.iter().map(|words| Words(words)).any(|words| match rule.action {
                    // A variable such as `PATH` can make an allowed command another program.
                    Gate::Allow => line.assigned.is_empty() && words.starts(command),
                    _ => words.occurs_in(command),
                })
            };
            self.strictest(is_named).unwrap_or_else(|| self.of_tool())
        };
        let is_unsure = self.rules.iter().any(|(rule, _)| {
            rule.action != Gate::Allow
                && rule.commands.iter().any(|words| {
                    line.is_partial || line.commands.iter().any(|it| Words(words).may_occur_in(it))
                })
        });
        let unsure = is_unsure.then_some(Ruling(
            Gate::Approve,
            Why::Stated("it hides words that a tool rule may name"),
        ));
        let unread = (line.is_partial || line.commands.is_empty()).then(|| self.of_tool());
        line.commands.iter().map(of_command).chain(unsure).chain(unread).fold(ALLOWED, Ruling::and)
    }

    /// What a call with this ruling needs. `subject` is its path, if it has one.
    pub fn exit(&self, Ruling(gate, why): Ruling, subject: Option<String>) -> Option<Exit> {
        let what = match subject {
            Some(subject) => format!("{} on {subject}", self.tool),
            None => format!("this {} call", self.tool),
        };
        let exit = Exit::new(ExitKind::Gated, Grant::Consent(what));
        match gate {
            Gate::Allow => None,
            Gate::Approve => Some(exit.for_user(why)),
            Gate::Block => Some(exit.barred(why)),
        }
    }

    fn named(&self, path: &Path, is_dir: bool) -> Option<Ruling> {
        if self.denied.covers(path, is_dir) {
            return Some(Ruling(Gate::Block, Why::Stated("files.denied_patterns names the path")));
        }
        self.strictest(|_, paths| paths.covers(path, is_dir))
    }

    fn strictest(&self, matches: impl Fn(&ToolRule, &Paths) -> bool) -> Option<Ruling> {
        let matching = self.rules.iter().filter(|(rule, paths)| matches(rule, paths));
        matching.map(|(rule, _)| rule.action).max().map(|gate| match gate {
            Gate::Allow => ALLOWED,
            Gate::Approve => Ruling(gate, Why::Stated("a tool rule asks for your approval")),
            Gate::Block => Ruling(gate, Why::Stated("a tool rule blocks it")),
        })
    }
}

impl Ruling {
    /// The stricter of two rulings.
    pub fn and(self, other: Self) -> Self {
        if other.0 > self.0 { other } else { self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Gate::*;

    fn with<T>(rules: &str, tool: &str, test: impl FnOnce(&Gating) -> T) -> T {
        let settings: Settings = toml::from_str(rules).unwrap();
        test(&Gating::new(tool, &settings, Path::new("/h/app"), Path::new("/h")).unwrap())
    }

    #[test]
    fn the_strictest_rule_that_names_the_arguments_wins() {
        let rules = "tools.rules = [
            { tools = ['shell'], action = 'approve' },
            { commands = ['git', 'cargo test', 'head'], action = 'allow' },
            { commands = ['git push'], action = 'block' },
        ]";
        for (line, expected) in [
            ("cargo test --all | head", Allow),
            ("git status", Allow),
            ("git commit -m \"$WHY\"", Allow),
            ("cargo test; make", Approve),
            ("cargo test $(make)", Approve),
            ("PATH=. cargo test", Approve),
            ("git $ACTION", Approve),
            ("# nothing", Approve),
            ("git status && git -C . push", Block),
        ] {
            assert_eq!(
                with(rules, "shell", |it| it.of_line(&Line::read(line)).0),
                expected,
                "{line}"
            );
        }
        let rules = "tools.rules = [{ commands = ['curl'], action = 'block' }]";
        for (line, expected) in [("make", Allow), ("eval \"$X\"", Approve), ("$X a", Approve)] {
            assert_eq!(
                with(rules, "shell", |it| it.of_line(&Line::read(line)).0),
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn no_rule_loosens_a_denied_path_or_the_unasked_writes() {
        let rules = "tools.rules = [{ paths = ['*'], action = 'allow' }]
            files = { denied_patterns = ['*.db'], unasked_writes = ['./out'] }";
        for (tool, path, expected) in [
            ("write_file", "out/a", Allow),
            ("write_file", "src/a", Approve),
            ("read_file", "src/a", Allow),
            ("write_file", "out/a.db", Block),
        ] {
            let path = Path::new("/h/app").join(path);
            assert_eq!(with(rules, tool, |it| it.of_path(&path, false).0), expected, "{path:?}");
        }
    }
}
