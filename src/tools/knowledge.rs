//! What the user and the project have written for the agent: `AGENTS.md`, skills and Markdown commands.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::tool_rules;
use super::toolbox::Toolbox;
use crate::config::Gate;
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::planner::Scope;
use crate::secrets::scrub;
use crate::workspace::{Registration, Workspace};

const GUIDES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// Where a project keeps its skills and commands. The first that has a name wins.
const PROJECT_FOLDERS: [&str; 3] = [".backstay", ".agents", ".claude"];
const MAX_TEXT: usize = 32 << 10;
const MAX_DESCRIPTION: usize = 300;
const MAX_ENTRIES: usize = 200;
const INIT: &str = include_str!("../../assets/init-command.md");

/// A skill or a command.
pub struct Document {
    pub description: String,
    pub body: String,
    /// `None` for a built-in one.
    pub file: Option<PathBuf>,
}

pub struct Library<'a> {
    pub toolbox: &'a Toolbox,
    pub workspace: &'a Workspace,
}

impl Library<'_> {
    /// The user's guide, then each from the project's top down to these folders. Gives their names and texts.
    pub fn guides(&self, folders: &[PathBuf]) -> Vec<(String, String)> {
        let workspace = self.workspace;
        let above = folders.iter().flat_map(|folder| folder.ancestors());
        let mut within: Vec<&Path> = above
            .filter(|it| {
                it.starts_with(&workspace.project.path)
                    && workspace.registration != Registration::Home
            })
            .collect();
        within.sort();
        within.dedup();
        // A package's guide is a stranger's text, and as a guide it would pass no screening.
        let view = LazyCell::new(|| self.toolbox.sandbox.view(Scope::default()));
        let is_vendored = |name: &OsStr| {
            view.as_ref().map_or(true, |it| it.plan.names.is_vendored(name.as_ref()))
        };
        within.retain(|folder| {
            let mut below = folder.ancestors().take_while(|it| !workspace.folder.starts_with(it));
            !GUIDES.iter().any(|name| folder.join(name).exists())
                || !below.any(|it| it.file_name().is_some_and(is_vendored))
        });
        let guide = |folder: &Path| {
            let file = GUIDES.iter().map(|name| folder.join(name)).find(|file| file.exists())?;
            Some((workspace.show(&file), self.read(&file).filter(|text| !text.trim().is_empty())?))
        };
        [workspace.dirs.config.as_path()].into_iter().chain(within).filter_map(guide).collect()
    }

    pub fn skills(&self) -> BTreeMap<String, Document> {
        self.entries("skills", |found| {
            Some((found.file_name()?.to_str()?.to_owned(), found.join("SKILL.md")))
        })
    }

    pub fn commands(&self) -> BTreeMap<String, Document> {
        let mut commands = self.entries("commands", |found| {
            Some((found.file_name()?.to_str()?.strip_suffix(".md")?.to_owned(), found.to_owned()))
        });
        commands.insert("init".into(), Document::parse(INIT, None));
        commands
    }

    /// The user's own come first, so that a project cannot replace one.
    fn entries(
        &self,
        kind: &str,
        name_and_file: fn(&Path) -> Option<(String, PathBuf)>,
    ) -> BTreeMap<String, Document> {
        let dirs = &self.workspace.dirs;
        let project = &self.workspace.project.path;
        let own = [dirs.config.clone(), dirs.home.join(".agents")];
        let folders = own.into_iter().chain(PROJECT_FOLDERS.map(|name| project.join(name)));
        let mut entries = BTreeMap::new();
        for folder in folders {
            let listed = std::fs::read_dir(folder.join(kind)).into_iter().flatten().flatten();
            for (name, file) in listed.take(MAX_ENTRIES).filter_map(|it| name_and_file(&it.path()))
            {
                let is_word = !name.is_empty()
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                if is_word
                    && !entries.contains_key(&name)
                    && let Some(text) = self.read(&file)
                {
                    entries.insert(name, Document::parse(&text, Some(file)));
                }
            }
        }
        entries
    }

    /// A project's file is read as `read_file` would, so that no link brings a secret to the model.
    fn read(&self, file: &Path) -> Option<String> {
        if !self.workspace.settings.instructions.enabled || !file.exists() {
            return None;
        }
        let bytes = if file.starts_with(&self.workspace.dirs.config) {
            files::read_small(file)?
        } else {
            let view = self.toolbox.sandbox.view(Scope::default()).or_warn()?;
            let gating = tool_rules::gating("read_file", self.workspace).ok()?;
            let (ruling, real) =
                tool_rules::by_both_names(file, &view, |it, _| gating.of_mention(it, false));
            // A link in a project could also bring any of the user's own files.
            let project = &self.workspace.project.path;
            let stays = real.starts_with(project) || !file.starts_with(project);
            view.read_small(file).filter(|_| stays && ruling.0 == Gate::Allow)?
        };
        let text = String::from_utf8_lossy(&bytes);
        let text = scrub::output(text.trim_start_matches('\u{feff}'));
        let end = text.floor_char_boundary(MAX_TEXT);
        let cut = if end < text.len() {
            "\n[cut here, at 32 KB; read the file for the rest]"
        } else {
            ""
        };
        Some(format!("{}{cut}", &text[..end]))
    }
}

impl Document {
    /// Of its front matter, only `description` counts. Without one, its first line serves.
    fn parse(text: &str, file: Option<PathBuf>) -> Self {
        let text = text.replace("\r\n", "\n");
        let split = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
        let (front, body) = split.unwrap_or(("", &text));
        let mut lines = front.lines().skip_while(|line| !line.starts_with("description:"));
        let first = lines.next().and_then(|line| line.strip_prefix("description:"));
        let written = first.map(|first| {
            let rest = lines.take_while(|line| line.starts_with([' ', '\t']));
            let parts = [first.trim().trim_start_matches(['>', '|', '-'])].into_iter().chain(rest);
            parts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
        });
        let body = body.trim();
        let description = written.as_deref().or(body.lines().next()).unwrap_or_default();
        let description = description.trim_matches(['"', '\'', '#', ' ']);
        let description =
            description[..description.floor_char_boundary(MAX_DESCRIPTION)].to_owned();
        Self { description, body: body.to_owned(), file }
    }

    /// A command's text, with `$ARGUMENTS` and `$1` to `$9` filled in. `None` past `most` bytes.
    pub fn with_arguments(&self, arguments: &str, most: usize) -> Option<String> {
        let words = shlex::split(arguments)
            .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
        let mut pieces = self.body.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let number =
                piece.get(..1).and_then(|digit| digit.parse::<usize>().ok()?.checked_sub(1));
            text.extend(
                match (piece.strip_prefix("ARGUMENTS"), number.and_then(|at| words.get(at))) {
                    (Some(rest), _) => [arguments, rest],
                    (_, Some(word)) => [word.as_str(), &piece[1..]],
                    _ => ["$", piece],
                },
            );
            if text.len() > most {
                return None;
            }
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::Document;

    #[test]
    fn a_description_is_read_in_the_usual_forms() {
        for text in [
            "---\nname: a\ndescription: Does a thing\n---\nbody",
            "---\r\ndescription: \"Does a thing\"\r\nname: a\r\n---\r\nbody",
            "---\ndescription: >-\n  Does a\n  thing\nname: a\n---\nbody",
            "# Does a thing\nbody",
        ] {
            let entry = Document::parse(text, None);
            assert!(entry.description == "Does a thing" && entry.body.ends_with("body"), "{text}");
        }
    }

    #[test]
    fn arguments_are_filled_in_once() {
        let entry = Document::parse("$2, $1; $ARGUMENTS; $HOME $3", None);
        assert_eq!(entry.with_arguments("'a $2' b", 27).unwrap(), "b, a $2; 'a $2' b; $HOME $3");
        assert_eq!(entry.with_arguments("'a $2' b", 26), None);
    }
}
