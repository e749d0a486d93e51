//! The patterns that users write: globs for paths, and words for commands.

use std::path::Path;

use globset::Glob;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::command::{Command, Word};
use super::names::is_path;

/// Globs as in `.gitignore`, which count from the project, or from `/` or `~`. A folder's pattern
/// covers all below it.
pub struct Paths<'a> {
    project: &'a Path,
    home: &'a Path,
    relative: Gitignore,
    at_home: Gitignore,
    absolute: Gitignore,
}

impl<'a> Paths<'a> {
    pub fn new(
        patterns: &[String],
        project: &'a Path,
        home: &'a Path,
    ) -> Result<Self, ignore::Error> {
        let mut builders = [(); 3].map(|()| GitignoreBuilder::new("."));
        for pattern in patterns {
            let (kind, line) = match (pattern.strip_prefix('~'), pattern.strip_prefix("./")) {
                (Some("" | "/"), _) => (1, "**".to_owned()),
                (Some(rest), _) if is_path(pattern) => (1, rest.to_owned()),
                _ if pattern == "/" => (2, "**".to_owned()),
                _ if is_path(pattern) => (2, pattern.clone()),
                (_, Some(rest)) => (0, format!("/{rest}")),
                _ => (0, pattern.clone()),
            };
            builders[kind].add_line(None, &line)?;
        }
        let [relative, at_home, absolute] = builders.map(|builder| builder.build());
        Ok(Self { project, home, relative: relative?, at_home: at_home?, absolute: absolute? })
    }

    /// `path` is absolute and normalised. Outside the project, a relative pattern goes by names alone.
    pub fn covers(&self, path: &Path, is_dir: bool) -> bool {
        let within = |globs: &Gitignore, top: &Path| {
            path.strip_prefix(top)
                .is_ok_and(|rest| globs.matched_path_or_any_parents(rest, is_dir).is_ignore())
        };
        // What lies above the project is no part of a name, or a project in `build/` would match whole.
        let shared = path.ancestors().find(|above| self.project.starts_with(above));
        let by_name = || {
            let rest = shared.and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path);
            self.relative.matched_path_or_any_parents(Path::new("_").join(rest), is_dir).is_ignore()
        };
        within(&self.relative, self.project)
            || (!path.starts_with(self.project) && path.is_absolute() && by_name())
            || within(&self.at_home, self.home)
            || within(&self.absolute, Path::new("/"))
    }
}

/// A program and some of its words, each of which may be a glob; or a regular expression after `re:`.
pub struct Words<'a>(pub &'a str);

impl Words<'_> {
    /// A wide match, for rules that restrict: options count in any order and cluster, and other
    /// words may come between.
    pub fn occurs_in(&self, command: &Command) -> bool {
        if let Some(matched) = self.as_expression(command) {
            return matched;
        }
        let mut wanted = self.0.split_whitespace();
        let arguments = command.words.get(1..).unwrap_or_default();
        if !wanted.next().is_some_and(|program| fits(file_name(program), command.name())) {
            return false;
        }
        let mut operands = arguments.iter();
        wanted.all(|word| match word.starts_with('-') {
            true => has_option(arguments, word),
            false => operands.any(|operand| fits(word, &operand.text)),
        })
    }

    /// Whether it could occur, since the program or its first operand is only known when it runs.
    pub fn may_occur_in(&self, command: &Command) -> bool {
        let Some((program, arguments)) = command.words.split_first() else { return false };
        let mut wanted = self.0.split_whitespace();
        let is_program = wanted.next().is_some_and(|it| fits(file_name(it), command.name()));
        let first = arguments.iter().find(|word| !word.text.starts_with('-'));
        program.is_unknown()
            || command.name() == "eval"
            || (is_program && wanted.next().is_some() && first.is_some_and(Word::is_unknown))
    }

    /// A narrow match, for rules that allow: the command starts with just these words.
    pub fn starts(&self, command: &Command) -> bool {
        let mut words = command.words.iter();
        self.as_expression(command).unwrap_or_else(|| {
            self.0.split_whitespace().all(|wanted| {
                words.next().and_then(Word::known).is_some_and(|word| fits(wanted, word))
            })
        })
    }

    fn as_expression(&self, command: &Command) -> Option<bool> {
        let expression = regex::Regex::new(self.0.strip_prefix("re:")?).ok()?;
        Some(expression.is_match(&command.text()))
    }
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn fits(pattern: &str, word: &str) -> bool {
    // Most words differ in their first letters, and compiling a glob is slow.
    let start = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    pattern == word
        || (pattern.contains(['*', '?', '[', '{'])
            && word.starts_with(start.trim_end_matches('/'))
            && Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(word)))
}

fn has_option(arguments: &[Word], option: &str) -> bool {
    let texts = || arguments.iter().map(|word| word.text.as_str());
    let has_letter = |letter| {
        texts()
            .any(|text| text.starts_with('-') && !text.starts_with("--") && text.contains(letter))
    };
    texts().any(|text| fits(option, text) || fits(option, text.split('=').next().unwrap_or(text)))
        || (option.len() > 1 && !option.starts_with("--") && option.chars().skip(1).all(has_letter))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::command::Line;

    #[test]
    fn path_patterns_count_from_the_project_the_home_or_the_root() {
        for (pattern, path, expected) in [
            ("*.db", "/h/app/a/b.db", true),
            ("*.db", "/srv/b.db", true),
            ("private", "/h/app/a/private/x", true),
            ("h", "/h/app/a", false),
            ("h", "/h/other", false),
            ("./out", "/h/app/out/a/b", true),
            ("./out", "/h/app/src/out/a", false),
            ("./out", "/h/out/a", false),
            ("./out", "/out/a", false),
            ("./out", "/h/app/outer", false),
            ("docs/*.md", "/h/app/docs/a.md", true),
            ("docs/*.md", "/h/app/docs/a/b.md", false),
            ("**/gen/**", "/h/app/a/gen/b", true),
            ("~/notes", "/h/notes/a", true),
            ("~/notes", "/h/app/notes/a", false),
            ("~", "/h/a", true),
            ("/etc/*.conf", "/etc/a.conf", true),
            ("/etc", "/h/app/etc/a", false),
            ("*.db", "/", false),
        ] {
            let paths =
                Paths::new(&[pattern.into()], Path::new("/h/app"), Path::new("/h")).unwrap();
            assert_eq!(paths.covers(Path::new(path), false), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn words_are_found_however_the_line_is_written() {
        for (pattern, line, occurs, starts) in [
            ("git push", "git push origin", true, true),
            ("git push", "/usr/bin/git -C a 'pu'sh", true, false),
            ("git push", "ls && timeout 5 sh -c 'git push'", true, true),
            ("git push", "echo git push", false, false),
            ("git push", "git pull", false, false),
            ("rm -rf", "rm a -f -R -r", true, false),
            ("rm -rf", "rm -r a", false, false),
            ("git push --force*", "git push --force-with-lease=a", true, true),
            ("kubectl delete *", "kubectl delete", false, false),
            ("cargo test", "./cargo test", true, false),
            ("re:(?i)drop\\s+table", "tool <<E\nDROP  TABLE a\nE", true, true),
        ] {
            let commands = Line::read(line).commands;
            let any = |test: fn(&Words, &Command) -> bool| {
                commands.iter().any(|command| test(&Words(pattern), command))
            };
            let found = (any(|words, it| words.occurs_in(it)), any(|words, it| words.starts(it)));
            assert_eq!(found, (occurs, starts), "{pattern} in {line}");
        }
    }
}
