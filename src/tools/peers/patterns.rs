//! Claude Code's way to name calls: `Write`, `Bash(git push *)`, `Read(./secrets/**)`,
//! `WebFetch(domain:example.com)` or `mcp__SERVER__*`.

use std::fmt;
use std::path::{Path, PathBuf};

use regex::Regex;
use url::Url;

use super::calls::{self, PeerCall};
use crate::config::names_tool;
use crate::policy::command::{Command, Line};
use crate::policy::effects::{Effect, Effects};
use crate::policy::patterns::Paths;
use crate::workspace::Workspace;

/// What Claude Code calls a task with no custom agent.
pub const GENERAL_AGENT: &str = "general-purpose";

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    tool: String,
    /// What stands in its parentheses, unless that means any call.
    specifier: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("{0:?} names no tool; write it like Bash(git push *) or Edit")]
    Form(String),
    #[error("the path in {0:?} is no glob: {1}")]
    Glob(String, ignore::Error),
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.specifier.iter().try_for_each(|specifier| write!(f, "({specifier})"))
    }
}

impl Pattern {
    pub fn parse(written: &str) -> Result<Self, BadPattern> {
        // A rule that was copied from a web page would otherwise never match.
        let text = written.trim().replace('\u{a0}', " ");
        let parts = text.strip_suffix(')').and_then(|text| text.split_once('('));
        let (tool, specifier) = parts.unwrap_or((&text, ""));
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_-*".contains(c);
        if tool.is_empty() || !tool.chars().all(is_name) {
            return Err(BadPattern::Form(written.to_owned()));
        }
        let specifier = Some(specifier.trim()).filter(|it| !["", "*"].contains(it));
        let pattern = Self { tool: tool.to_owned(), specifier: specifier.map(str::to_owned) };
        let root = Path::new("/");
        Paths::new(pattern.path().as_slice(), root, root)
            .map_err(|error| BadPattern::Glob(written.to_owned(), error))?;
        Ok(pattern)
    }

    /// The patterns of `Read, Bash(git add *) Grep`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, BadPattern> {
        let mut depth = 0_usize;
        let items = text.split(|c: char| {
            depth = match c {
                '(' => depth + 1,
                ')' => depth.saturating_sub(1),
                _ => depth,
            };
            depth == 0 && (c == ',' || c.is_whitespace())
        });
        items.filter(|item| !item.is_empty()).map(Self::parse).collect()
    }

    /// For a `Read` with a path: that path as our own settings write it.
    pub fn read_path(&self) -> Option<String> {
        self.path().filter(|_| self.tool == "Read")
    }

    /// A wide match, for a rule that restricts: any command of a line, and any name of a file.
    pub fn occurs_in(&self, call: &PeerCall, workspace: &Workspace) -> bool {
        if let Some(text) = call.input["command"].as_str().filter(|_| call.name() == "Bash") {
            let start = call.path.as_ref().unwrap_or(&workspace.folder);
            return self.occurs_in_line(text, start, workspace);
        }
        // What we cannot tell of a call counts as a match.
        self.is_for(call) && self.fits_arguments(call, workspace).unwrap_or(true)
    }

    /// A narrow match, for a list of what may run: each command of a line must be listed, or only read.
    /// A redirection into a file needs a tool that writes.
    pub fn all_cover(patterns: &[Self], call: &PeerCall, workspace: &Workspace) -> bool {
        let own: Vec<&Self> = patterns.iter().filter(|it| it.is_for(call)).collect();
        let Some(text) = call.input["command"].as_str().filter(|_| call.name() == "Bash") else {
            return own.iter().any(|it| it.fits_arguments(call, workspace) == Some(true));
        };
        let line = Line::read(text);
        let is_covered = |command: &Command| {
            let text = command.text();
            command.words.is_empty()
                || command.is_unwrapped
                || own.iter().any(|it| it.fits_command(&text))
                || (command.writes.is_empty() && Line::read(&text).is_plainly_read_only())
        };
        let may_write = patterns.iter().any(|it| ["Write", "Edit"].contains(&&*it.tool));
        let mut redirections = line.commands.iter().flat_map(|command| &command.writes);
        own.iter().any(|it| it.specifier.is_none())
            || (!own.is_empty()
                && !line.is_partial
                && line.commands.iter().all(is_covered)
                && (may_write || redirections.all(|file| file.text.starts_with("/dev/"))))
    }

    /// Whether it can name a tool that Backstay has.
    pub fn is_known(&self) -> bool {
        self.tool.contains(['*', '_']) || calls::is_name(&self.tool)
    }

    /// Whether it has nothing in parentheses.
    pub fn names_any_call(&self) -> bool {
        self.specifier.is_none()
    }

    /// Whether it names the call's tool, whatever the arguments.
    pub fn is_for(&self, call: &PeerCall) -> bool {
        let family: &[&str] = match (&*self.tool, &self.specifier) {
            ("Edit", _) => &["Write"],
            ("Read", Some(_)) => &["Grep", "Glob"],
            _ => &[],
        };
        call.names.iter().any(|name| {
            self.tool.eq_ignore_ascii_case(name)
                || names_tool(&self.tool, name)
                || family.contains(&name.as_str())
                || (self.tool.contains('*') && fits(&self.tool, name))
        })
    }

    fn occurs_in_line(&self, text: &str, start: &Path, workspace: &Workspace) -> bool {
        let line = Line::read(text);
        if self.path().is_some() {
            let paths = if self.tool == "Read" { read_by(&line) } else { changed_by(&line) };
            return paths
                .iter()
                .any(|it| self.covers(&start.join(workspace.dirs.expand(it)), workspace));
        }
        let is_named = |command: &Command| {
            let text = command.text();
            let arguments = text.find(' ').map_or("", |at| &text[at..]);
            self.fits_command(&text) || self.fits_command(&format!("{}{arguments}", command.name()))
        };
        ["bash", "shell"].iter().any(|name| fits(&self.tool.to_lowercase(), name))
            && (self.fits_command(text.trim()) || line.commands.iter().any(is_named))
    }

    /// `git add *` and the older `git add:*` both fit `git add` too.
    fn fits_command(&self, text: &str) -> bool {
        let Some(specifier) = &self.specifier else { return true };
        match specifier.strip_suffix(":*").or(specifier.strip_suffix(" *")) {
            Some(start) => fits(start, text) || fits(&format!("{start} *"), text),
            None => fits(specifier, text),
        }
    }

    /// `None` if the specifier is of a kind that we cannot check.
    fn fits_arguments(&self, call: &PeerCall, workspace: &Workspace) -> Option<bool> {
        let Some(specifier) = &self.specifier else { return Some(true) };
        match (&call.path, call.name()) {
            (Some(path), _) if self.path().is_some() => Some(self.covers(path, workspace)),
            (_, "WebFetch") => {
                let url = Url::parse(call.input["url"].as_str()?).ok()?;
                let domain = specifier.strip_prefix("domain:")?.to_lowercase();
                Some(fits(&domain, url.host_str()?.trim_end_matches('.')))
            }
            (_, "Skill") => Some(self.fits_command(call.input["skill"].as_str()?)),
            // It names kinds of agent, and a task that names none is the general one.
            (_, "Agent") => {
                let kind = call.input["subagent_type"].as_str().unwrap_or(GENERAL_AGENT);
                Some(specifier.split(',').any(|named| named.trim() == kind))
            }
            _ => None,
        }
    }

    /// There, `//etc` is absolute and `/docs` starts at the project.
    fn path(&self) -> Option<String> {
        let takes_path =
            ["Read", "Edit", "Write", "MultiEdit", "Grep", "Glob"].contains(&&*self.tool);
        let written = self.specifier.as_ref().filter(|_| takes_path)?;
        Some(match written.strip_prefix('/') {
            Some(rest) if rest.starts_with('/') => rest.to_owned(),
            Some(rest) => format!("./{rest}"),
            None => written.clone(),
        })
    }

    fn covers(&self, path: &Path, workspace: &Workspace) -> bool {
        let globs =
            Paths::new(self.path().as_slice(), &workspace.project.path, &workspace.dirs.home);
        let plain = crate::fs::files::resolve(Path::new("/"), path, |_| None).ok();
        let mut names = plain.into_iter().chain(path.canonicalize().ok());
        globs.is_ok_and(|globs| names.any(|name| globs.covers(&name, name.is_dir())))
    }
}

/// Any operand of a program that only reads may be a file.
fn read_by(line: &Line) -> Vec<PathBuf> {
    let of_command = |command: &Command| -> Vec<PathBuf> {
        let reads_all = Line::read(&command.text()).is_plainly_read_only();
        let operands = command.words.iter().skip(1).filter(|_| reads_all);
        let folder = command.folders.likely.as_deref();
        command.reads.iter().chain(operands).filter_map(|it| it.path_from(folder)).collect()
    };
    let known = Effects::of(line).list.into_iter().filter_map(|effect| match effect {
        Effect::Read(place) => Some(place.path),
        _ => None,
    });
    line.commands.iter().flat_map(of_command).chain(known).collect()
}

fn changed_by(line: &Line) -> Vec<PathBuf> {
    let paths = |effect| match effect {
        Effect::Write(place) | Effect::Make(place) | Effect::Remove(place) => vec![place.path],
        Effect::Put { to, names, .. } => {
            names.iter().map(|name| to.path.join(&name.text)).chain([to.path.clone()]).collect()
        }
        _ => Vec::new(),
    };
    Effects::of(line).list.into_iter().flat_map(paths).collect()
}

/// `*` stands for any text, and nothing else is special.
fn fits(wildcard: &str, text: &str) -> bool {
    let start = wildcard.split('*').next().unwrap_or_default();
    if start == wildcard || !text.starts_with(start) {
        return wildcard == text;
    }
    let parts: Vec<String> = wildcard.split('*').map(regex::escape).collect();
    Regex::new(&format!("(?s)^{}$", parts.join(".*"))).is_ok_and(|it| it.is_match(text))
}
