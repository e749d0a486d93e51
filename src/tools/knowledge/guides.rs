//! Finds the instruction files that apply where the model works: `AGENTS.md`, Claude Code's `CLAUDE.md` and
//! rules, and the files that these import with `@path`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::front_matter::FrontMatter;
use super::library::Library;
use super::markdown::{mention_forms, prose_mentions};
use crate::secrets::scrub;
use crate::tools::finding::{Finding, Kind};
use crate::workspace::Registration;

/// A folder gives the first of these that it has. The others mostly say the same to another assistant.
const MAIN: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// The same in the home folder, after the `AGENTS.md` in Backstay's config folder.
const USERS_MAIN: [&str; 2] = [".claude/CLAUDE.md", ".codex/AGENTS.md"];
/// The user's own notes on a project, which are not committed.
const LOCAL: &str = "CLAUDE.local.md";
const RULES: &str = ".claude/rules";
const MAX_TEXT: usize = 32 << 10;
const MAX_HOPS: usize = 5;
const MAX_FILES: usize = 200;

pub struct Guide {
    /// Its path, as the user would write it.
    pub source: String,
    pub text: String,
    /// If there are any, it applies only once the model works on such a file.
    pub paths: Vec<String>,
}

#[derive(Default)]
pub struct Guides {
    pub guides: Vec<Guide>,
    pub findings: Vec<Finding>,
    /// Without links, so that no file is told twice.
    seen: BTreeSet<PathBuf>,
}

/// How a file came to be read.
#[derive(Clone, Default)]
struct Origin {
    is_projects: bool,
    is_rule: bool,
    importer: Option<String>,
    hops: usize,
    /// Those of the rule that imports it.
    paths: Vec<String>,
}

impl Library<'_> {
    /// The user's own, then those of each folder from the project's top down to these.
    pub fn guides(&self, folders: &[PathBuf]) -> Guides {
        let dirs = &self.workspace.dirs;
        let mut found = Guides::default();
        let own = [dirs.config.join("AGENTS.md")]
            .into_iter()
            .chain(USERS_MAIN.map(|it| dirs.home.join(it)));
        self.add_folder(&mut found, own.collect(), &dirs.home, false);
        for folder in self.project_folders(folders) {
            self.add_folder(&mut found, MAIN.map(|name| folder.join(name)).into(), folder, true);
        }
        found
    }

    fn project_folders<'a>(&self, folders: &'a [PathBuf]) -> BTreeSet<&'a Path> {
        let workspace = self.workspace;
        let has_guides = |folder: &&Path| {
            folder.starts_with(&workspace.project.path)
                && workspace.registration != Registration::Home
                && MAIN.iter().chain(&[LOCAL, RULES]).any(|name| is_there(&folder.join(name)))
        };
        // A package's guide is a stranger's text, and as a guide it would pass no screening.
        let is_vendored =
            |name: &OsStr| self.view().map_or(true, |it| it.plan.names.is_vendored(name.as_ref()));
        let is_own = |folder: &&Path| {
            let mut below = folder.ancestors().take_while(|it| !workspace.folder.starts_with(it));
            !below.any(|it| it.file_name().is_some_and(is_vendored))
        };
        let above: BTreeSet<&Path> = folders.iter().flat_map(|folder| folder.ancestors()).collect();
        above.into_iter().filter(has_guides).filter(is_own).collect()
    }

    fn add_folder(
        &self,
        found: &mut Guides,
        mut main: Vec<PathBuf>,
        folder: &Path,
        is_projects: bool,
    ) {
        let origin = Origin { is_projects, ..Origin::default() };
        main.retain(|file| is_there(file));
        if let Some((first, others)) = main.split_first() {
            self.add(found, first, &origin);
            for other in others.iter().filter(|it| !found.seen.contains(&real(it))) {
                let source = self.workspace.show(other);
                let why = format!(
                    "{} takes its place; import it there with @",
                    self.workspace.show(first)
                );
                found.findings.push(Finding::new(Kind::Instructions, &source, &source).unused(why));
            }
        }
        let walk = ignore::WalkBuilder::new(folder.join(RULES))
            .standard_filters(false)
            .follow_links(true)
            .sort_by_file_name(Ord::cmp)
            .build();
        let files = walk.take(10 * MAX_FILES).flatten().map(ignore::DirEntry::into_path);
        for rule in files.filter(|file| file.extension().is_some_and(|ending| ending == "md")) {
            self.add(found, &rule, &Origin { is_rule: true, ..origin.clone() });
        }
        let local = folder.join(LOCAL);
        if is_projects && is_there(&local) {
            self.add(found, &local, &origin);
        }
    }

    fn add(&self, found: &mut Guides, file: &Path, origin: &Origin) {
        if !found.seen.insert(real(file)) || found.seen.len() > MAX_FILES + 1 {
            return;
        }
        let source = self.workspace.show(file);
        let mut finding = Finding::new(Kind::Instructions, &source, &source);
        finding
            .notes
            .extend(origin.importer.iter().map(|importer| format!("imported by {importer}")));
        if !self.workspace.settings.instructions.enabled {
            return found.findings.push(finding.unused("instructions.enabled is off"));
        } else if origin.hops > MAX_HOPS {
            return found
                .findings
                .push(finding.faulty(format!("imports go at most {MAX_HOPS} deep")));
        } else if found.seen.len() > MAX_FILES {
            let why = format!("only the first {MAX_FILES} instruction files are read");
            return found.findings.push(finding.faulty(why));
        }
        let mut read = match self.read(file, origin.is_projects) {
            Ok(read) => read,
            Err(why) => return found.findings.push(finding.faulty(why)),
        };
        let mut paths = origin.paths.clone();
        if origin.is_rule {
            let split = FrontMatter::split(&read.text);
            match split.and_then(|(fields, body)| Ok((fields.paths()?, body.to_owned()))) {
                Ok(own) => (paths, read.text) = own,
                Err(why) => return found.findings.push(finding.faulty(why)),
            }
        }
        if read.text.trim().is_empty() {
            return found.findings.push(finding.unused("it is empty"));
        }
        let imports = self.imports(file, &read.text);
        // A cut must not go through a secret, or its first half would pass.
        read.text = scrub::output(&read.text).into_owned();
        read.cut_at(MAX_TEXT);
        finding.notes.extend((!paths.is_empty()).then(|| format!("only for {}", paths.join(", "))));
        found.findings.push(Finding { warnings: read.warnings, ..finding });
        found.guides.push(Guide { source: source.clone(), text: read.text, paths: paths.clone() });
        let importing = Origin {
            is_projects: origin.is_projects || self.workspace.could_write(&real(file)),
            is_rule: false,
            importer: Some(source),
            hops: origin.hops + 1,
            paths,
        };
        imports.iter().for_each(|import| self.add(found, import, &importing));
    }

    /// A mention of what does not exist is a person's or a package's name, unless it ends in `.md`.
    fn imports(&self, file: &Path, text: &str) -> Vec<PathBuf> {
        let folder = file.parent().unwrap_or(file);
        let place = |written: &str| {
            let path = folder.join(self.workspace.dirs.expand(written));
            crate::fs::files::resolve(folder, &path, |_| None).unwrap_or(path)
        };
        let import = |mention| {
            let existing = mention_forms(mention).map(place).find(|path| path.is_file());
            existing.or_else(|| mention_forms(mention).find(|it| it.ends_with(".md")).map(place))
        };
        prose_mentions(text).into_iter().take(10 * MAX_FILES).filter_map(import).collect()
    }
}

/// A link that leads nowhere is there, and is worth a message.
fn is_there(file: &Path) -> bool {
    file.symlink_metadata().is_ok()
}

fn real(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.to_owned())
}
