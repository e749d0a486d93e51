//! Finds the skills, commands and agents in the user's folders and the project's, and settles which has a name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::Agent;
use super::document::{BadDocument, Document};
use super::front_matter::to_json;
use super::library::{Library, Unreadable};
use crate::config::PeerSettings;
use crate::policy::file::yaml;
use crate::tools::finding::{Finding, Kind, State};
use crate::workspace::Registration;

/// Where a project keeps its `skills/`, `commands/` and `agents/`. The first that has a name wins.
const PROJECT_FOLDERS: [&str; 4] = [".backstay", ".agents", ".claude", ".codex"];
/// The same in the home folder, after Backstay's own config folder.
const HOME_FOLDERS: [&str; 3] = [".agents", ".claude", ".codex"];
const MAX_TEXT: usize = 128 << 10;
/// Of the files in one `skills/` or `commands/`.
const MAX_FILES: usize = 1000;
/// Of the entries that are looked at there, since a link can lead to a large tree.
const MAX_LOOKED_AT: usize = 20_000;
const MAX_DEPTH: usize = 6;
const INIT: &str = include_str!("../../../assets/init-command.md");
/// Backstay carries these out itself. Many people have their own command of such a name, and that comes first.
const OWN_WORK: [(&str, &str); 2] = [
    (REVIEW, include_str!("../../../assets/review-command.md")),
    (VERIFY, include_str!("../../../assets/verify-command.md")),
];
pub const REVIEW: &str = "review";
pub const VERIFY: &str = "verify";

#[derive(Default)]
pub struct Shelf {
    pub skills: BTreeMap<String, Document>,
    pub commands: BTreeMap<String, Document>,
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Bad(#[from] BadDocument),
    #[error("its name cannot be typed after a slash; use letters, digits, -, _ and .")]
    Name,
    #[error("its agents/openai.yaml may restrict it, and cannot be used: {0}")]
    CodexPolicy(String),
}

impl Shelf {
    /// What `/name` runs. A command beats a skill, unless that would let a project replace the user's own.
    pub fn for_user(&self, name: &str) -> Option<&Document> {
        let both = [self.commands.get(name), self.skills.get(name)];
        both.into_iter().flatten().filter(|it| it.is_for_user).min_by_key(|it| it.is_projects)
    }

    /// All that `/name` can run, by name.
    pub fn all_for_user(&self) -> BTreeMap<&str, &Document> {
        let names = self.commands.keys().chain(self.skills.keys());
        names.filter_map(|name| Some((name.as_str(), self.for_user(name)?))).collect()
    }

    /// The names that a fault in their file keeps `/name` from running, each with a sentence on why.
    pub fn broken(&self) -> BTreeMap<&str, String> {
        let faulty = self
            .findings
            .iter()
            .filter(|it| it.kind != Kind::Agent && matches!(it.state, State::Faulty(_)));
        let named = faulty.filter(|it| it.name != it.source && self.for_user(&it.name).is_none());
        named.map(|it| (it.name.as_str(), it.complaints().concat())).collect()
    }

    pub fn all_for_model(&self) -> impl Iterator<Item = (&String, &Document)> {
        self.skills.iter().filter(|(_, skill)| skill.is_for_model)
    }
}

impl Library<'_> {
    pub fn shelf(&self, peers: &[PeerSettings]) -> Shelf {
        let workspace = self.workspace;
        let mut shelf = Shelf::default();
        shelf.commands.extend(Document::parse(INIT).ok().map(|init| ("init".to_owned(), init)));

        for (folder, is_projects) in self.folders() {
            for (kind, top) in [
                (Kind::Skill, "skills"),
                (Kind::Command, "commands"),
                (Kind::Command, "prompts"),
                (Kind::Agent, "agents"),
            ] {
                // Only Codex calls its commands prompts.
                if top == "prompts" && !folder.ends_with(".codex") {
                    continue;
                }
                let top = folder.join(top);
                let mut walk = Walk { kind, found: Vec::new(), looked_at: 0 };
                walk.enter(&top, "", 0);
                if walk.found.len() > MAX_FILES || walk.looked_at > MAX_LOOKED_AT {
                    let source = workspace.show(&top);
                    let why = format!("it has over {MAX_FILES} files; keep those that you use");
                    shelf.findings.push(Finding::new(kind, &source, &source).faulty(why));
                    continue;
                }
                for (name, file) in walk.found {
                    let finding = Finding::new(kind, name, workspace.show(&file));
                    match kind {
                        _ if !workspace.settings.instructions.enabled => {
                            shelf.findings.push(finding.unused("instructions.enabled is off"))
                        }
                        Kind::Agent => self.shelve_agent(&mut shelf, finding, file, is_projects),
                        _ => self.shelve(&mut shelf, finding, file, is_projects, peers),
                    }
                }
            }
        }
        note_shared_names(&mut shelf);
        for (name, text) in OWN_WORK {
            if shelf.for_user(name).is_none() && !shelf.broken().contains_key(name) {
                shelf.commands.extend(Document::parse(text).ok().map(|it| (name.to_owned(), it)));
            }
        }
        shelf
    }

    /// The user's own come first, so that a project cannot replace one. In a project, the nearest does.
    fn folders(&self) -> Vec<(PathBuf, bool)> {
        let workspace = self.workspace;
        let dirs = &workspace.dirs;
        let own =
            [dirs.config.clone()].into_iter().chain(HOME_FOLDERS.map(|it| dirs.home.join(it)));
        let tops = workspace.folder.ancestors().filter(|folder| {
            folder.starts_with(&workspace.project.path)
                && (workspace.registration != Registration::Home || *folder != dirs.home)
        });
        let projects = tops.flat_map(|top| PROJECT_FOLDERS.map(|name| (top.join(name), true)));
        own.map(|folder| (folder, false)).chain(projects).collect()
    }

    fn shelve(
        &self,
        shelf: &mut Shelf,
        finding: Finding,
        file: PathBuf,
        is_projects: bool,
        peers: &[PeerSettings],
    ) {
        let name = finding.name.clone();
        let known =
            if finding.kind == Kind::Skill { &mut shelf.skills } else { &mut shelf.commands };
        let setting = |peer: &PeerSettings| peer.get("/skillOverrides")?.get(&name).cloned();
        let overrides: Vec<_> = peers.iter().filter_map(setting).collect();
        let finding = match known.get(&name).map(|winner| &winner.file) {
            _ if overrides.iter().any(|it| it == "off") => {
                finding.unused("skillOverrides turns it off")
            }
            Some(None) => finding.unused("a built-in command has its name"),
            Some(Some(winner)) => {
                finding.unused(format!("{} has its name", self.workspace.show(winner)))
            }
            None => match self.document(&finding, file, is_projects) {
                Err(why) => finding.faulty(why),
                Ok(mut document) => {
                    document.is_for_model &=
                        !overrides.iter().any(|it| it == "user-invocable-only");
                    document.runs_shell =
                        !peers.iter().any(|it| it.is_on("/disableSkillShellExecution"));
                    let notes = notes(&finding, &document);
                    let warnings = document.warnings.clone();
                    known.insert(name, document);
                    Finding { notes, warnings, ..finding }
                }
            },
        };
        shelf.findings.push(finding);
    }

    fn shelve_agent(&self, shelf: &mut Shelf, finding: Finding, file: PathBuf, is_projects: bool) {
        let read = || -> Result<_, Unusable> {
            let mut read = self.read(&file, is_projects)?;
            read.cut_at(MAX_TEXT);
            Ok((Agent::parse(&read.text, &finding.name, file, is_projects)?, read.warnings))
        };
        shelf.findings.push(match read() {
            Err(why) => finding.faulty(why),
            Ok((None, _)) => finding.unused("it has no front matter"),
            Ok((Some(agent), warnings)) => {
                let finding = Finding {
                    name: agent.name.clone(),
                    notes: agent.notes.clone(),
                    warnings: [warnings, agent.warnings.clone()].concat(),
                    ..finding
                };
                let agent = Arc::new(agent);
                match shelf.agents.entry(agent.name.clone()).or_insert(agent.clone()) {
                    winner if Arc::ptr_eq(winner, &agent) => finding,
                    winner => finding
                        .unused(format!("{} has its name", self.workspace.show(&winner.file))),
                }
            }
        });
    }

    fn document(
        &self,
        finding: &Finding,
        file: PathBuf,
        is_projects: bool,
    ) -> Result<Document, Unusable> {
        if !finding.name.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c)) {
            return Err(Unusable::Name);
        }
        let mut read = self.read(&file, is_projects)?;
        read.cut_at(MAX_TEXT);
        let mut document = Document::parse(&read.text)?;
        document.warnings.extend(read.warnings);
        document.is_skill = finding.kind == Kind::Skill;
        document.is_for_model &=
            document.is_skill && !self.is_manual_in_codex(&file, is_projects)?;
        Ok(Document { file: Some(file), is_projects, ..document })
    }

    /// Codex marks a skill as manual in a file beside it.
    fn is_manual_in_codex(&self, skill: &Path, is_projects: bool) -> Result<bool, Unusable> {
        let file = skill.with_file_name("agents/openai.yaml");
        if !file.exists() {
            return Ok(false);
        }
        let read =
            self.read(&file, is_projects).map_err(|it| Unusable::CodexPolicy(it.to_string()))?;
        let tree = yaml::read(read.text.as_bytes())
            .map_err(|it| Unusable::CodexPolicy(it.cause.to_string()))?;
        let allowed = &to_json(tree)["policy"]["allow_implicit_invocation"];
        Ok(!allowed.is_null()
            && !allowed.as_str().is_some_and(|it| it.eq_ignore_ascii_case("true")))
    }
}

fn notes(finding: &Finding, document: &Document) -> Vec<String> {
    let facts = [
        (
            finding.kind == Kind::Skill && !document.is_for_model,
            format!("only /{} runs it", finding.name),
        ),
        (!document.is_for_user, "you cannot run it by name".to_owned()),
        (!document.paths.is_empty(), format!("only for {}", document.paths.join(", "))),
        (!document.rules.is_empty(), "it limits the turn's tools".to_owned()),
    ];
    let own = facts.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note);
    own.chain(document.notes.iter().cloned()).collect()
}

/// Where a skill and a command have one name, says which of them `/name` does not run.
fn note_shared_names(shelf: &mut Shelf) {
    let mut findings = std::mem::take(&mut shelf.findings);
    for finding in findings.iter_mut().filter(|it| it.kind != Kind::Agent) {
        let name = &finding.name;
        let (Some(skill), Some(_)) = (shelf.skills.get(name), shelf.commands.get(name)) else {
            continue;
        };
        let runs_skill = shelf.for_user(name).is_some_and(|it| std::ptr::eq(it, skill));
        if runs_skill != (finding.kind == Kind::Skill) {
            let other = if runs_skill { "skill" } else { "command" };
            finding.notes.push(format!("/{name} runs the {other} of that name"));
        }
    }
    shelf.findings = findings;
}

/// Lists the files of one `skills/`, `commands/` or `agents/`, each with its name.
struct Walk {
    kind: Kind,
    found: Vec<(String, PathBuf)>,
    looked_at: usize,
}

impl Walk {
    /// `prefix` is `git:` within `commands/git`.
    fn enter(&mut self, folder: &Path, prefix: &str, depth: usize) {
        let listed = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = listed.take(MAX_LOOKED_AT + 1).map(|it| it.path()).collect();
        self.looked_at += paths.len();
        if depth > MAX_DEPTH || self.looked_at > MAX_LOOKED_AT {
            return;
        }
        paths.sort();
        let name_of =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let skill = paths.iter().find(|path| name_of(path).eq_ignore_ascii_case("SKILL.md"));
        if let Some(file) = skill.filter(|_| self.kind == Kind::Skill && depth > 0) {
            // The rest of its folder is the skill's own.
            return self.found.push((name_of(folder), file.clone()));
        }
        for path in paths.iter().filter(|path| !name_of(path).starts_with('.')) {
            let name = name_of(path);
            if path.is_dir() {
                // A link to a folder above would lead round and round.
                if path
                    .canonicalize()
                    .is_ok_and(|real| !folder.canonicalize().is_ok_and(|it| it.starts_with(real)))
                {
                    self.enter(path, &format!("{prefix}{name}:"), depth + 1);
                }
            } else if self.kind == Kind::Skill && !path.exists() {
                self.found.push((name, path.clone()));
            } else if self.kind != Kind::Skill && name.to_lowercase().ends_with(".md") {
                let stem = &name[..name.len() - ".md".len()];
                // Some suites write `git/git:fix.md`.
                self.found.push((
                    format!("{prefix}{}", stem.strip_prefix(prefix).unwrap_or(stem)),
                    path.clone(),
                ));
            }
        }
    }
}
