//! Reads a policy file and those that it extends, and finds the paths that they name.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use super::pattern::{self, MAX_PATHS, PatternError};
use crate::fs::files;
use crate::policy::file::{Document, PathRule};
use crate::problem::Problem;
use crate::workspace::Workspace;
use crate::workspace::locations::{TEMPORARY, is_own_device, shows_own};
use crate::workspace::policy_file::{Origin, Policy, Rule, refusal};

const MAX_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 32;

/// Why a policy is refused whole. Paths are as the user sees them.
#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("cannot read {file}: {error}")]
    Unreadable { file: String, error: io::Error },
    /// Holds the words of the parser.
    #[error("{0}")]
    Malformed(Box<dyn Error>),
    #[error("extends makes a cycle: {}", .0.join(" > "))]
    Cycle(Vec<String>),
    #[error("a policy is made of at most {MAX_FILES} files")]
    TooManyFiles,
    #[error(transparent)]
    Pattern(#[from] PatternError),
    #[error("the links in {0} form a loop")]
    LinkLoop(String),
    #[error("a policy names at most {MAX_PATHS} paths")]
    TooManyPaths,
    #[error("{0}: {1}")]
    At(Origin, Box<LoadError>),
}

impl LoadError {
    /// Names the line that is at fault. No line leads to the file that the user named.
    fn at(self, origin: Option<&Origin>) -> Self {
        match origin {
            Some(origin) => Self::At(origin.clone(), Box::new(self)),
            None => self,
        }
    }
}

impl Policy {
    pub fn load(file: &Path, workspace: &Workspace) -> Result<Self, Problem> {
        let mut policy = Self::default();
        policy.include(file, None, &mut Vec::new(), workspace).map_err(|cause| {
            refusal(cause).fix("correct the policy; `backstay sandbox validate FILE` checks it")
        })?;
        policy.drop_planted_links(workspace);
        Ok(policy)
    }

    /// `chain` holds the files that lead to this one, and `from` is where the last names it.
    fn include(
        &mut self,
        file: &Path,
        from: Option<&Origin>,
        chain: &mut Vec<PathBuf>,
        workspace: &Workspace,
    ) -> Result<(), LoadError> {
        let shown = workspace.show(file);
        let unread = |error| LoadError::Unreadable { file: shown.clone(), error }.at(from);
        let real = file.canonicalize().map_err(unread)?;
        if chain.contains(&real) {
            let names: Vec<_> =
                chain.iter().chain([&real]).map(|file| workspace.show(file)).collect();
            return Err(LoadError::Cycle(names).at(from));
        }
        if self.files.contains(&real) {
            return Ok(());
        }
        if self.files.len() == MAX_FILES {
            return Err(LoadError::TooManyFiles.at(from));
        }
        self.files.push(real.clone());
        self.links.extend(files::locate(file).into_iter().flat_map(|(_, links)| links));
        let at = |line| Origin { file: shown.clone(), line };
        let document = Document::parse(&read(&real).map_err(unread)?)
            .map_err(|error| LoadError::Malformed(error.cause.into()).at(Some(&at(error.line))))?;
        self.gaps
            .extend(document.gaps.iter().map(|gap| format!("{}: {}", at(gap.line), gap.cause)));
        chain.push(real.clone());
        for (line, name) in &document.extends {
            if name.starts_with("pack:") {
                self.gaps.push(format!("{}: {name} is not a file; there are no packs", at(*line)));
                continue;
            }
            let other = real.with_file_name("").join(workspace.dirs.expand(name));
            self.include(&other, Some(&at(*line)), chain, workspace)?;
        }
        chain.pop();
        for entry in &document.paths {
            let origin = at(entry.line);
            self.add(entry, &origin, workspace).map_err(|error| error.at(Some(&origin)))?;
        }
        self.network.allow.extend(document.network.allow);
        self.network.deny.extend(document.network.deny);
        self.network_origin = document.network_line.map(at).or(self.network_origin.take());
        Ok(())
    }

    fn add(
        &mut self,
        entry: &PathRule,
        origin: &Origin,
        workspace: &Workspace,
    ) -> Result<(), LoadError> {
        let (mut paths, is_glob) = pattern::expand(&entry.pattern, workspace)?;
        // A command may have left a link where the glob looks.
        paths.retain(|path| entry.is_deny || !is_glob || !path.is_symlink());
        if paths.is_empty() {
            self.warnings.push(format!("{origin}: {} matches nothing", entry.pattern));
        }
        for named in paths {
            let shown = workspace.show(&named);
            if !entry.is_deny && is_own_device(&named) {
                continue;
            }
            let (path, links) =
                files::locate(&named).ok_or_else(|| LoadError::LinkLoop(shown.clone()))?;
            let rule = Rule { path, links, rights: entry.rights, origin: origin.clone() };
            if let Some(why) = obstacle(&rule, entry.is_deny, workspace) {
                self.gaps.push(format!("{origin}: {shown} {why}"));
                continue;
            }
            let found = rule.path.symlink_metadata();
            match &found {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.warnings.push(format!("{origin}: {shown} does not exist"));
                }
                Err(error) => self.warnings.push(format!("{origin}: {shown}: {error}")),
                Ok(_) => {}
            }
            if entry.is_deny {
                self.deny.push(rule);
            } else if TEMPORARY.iter().any(|folder| rule.path == Path::new(folder)) {
                let private = "is not the host's: commands have a private $TMPDIR";
                self.warnings.push(format!("{origin}: {shown} {private}"));
            } else if found.is_ok() && !rule.path.starts_with("/proc") {
                self.allow.push(rule);
            }
            if self.allow.len() + self.deny.len() > MAX_PATHS {
                return Err(LoadError::TooManyPaths);
            }
        }
        Ok(())
    }

    /// Where one run can write, it could leave a link that widens the next.
    fn drop_planted_links(&mut self, workspace: &Workspace) {
        let roots: Vec<PathBuf> = self.write_roots().cloned().collect();
        let leads_out = |rule: &mut Rule| {
            let mut left = roots.iter().filter(|root| !rule.path.starts_with(root));
            left.any(|root| rule.links.iter().any(|link| link.starts_with(root)))
        };
        for Rule { origin, path, .. } in self.allow.extract_if(.., leads_out) {
            let path = workspace.show(&path);
            self.gaps.push(format!("{origin}: a link that commands can change leads to {path}"));
        }
    }
}

/// Why no back end can do what the rule says.
fn obstacle(rule: &Rule, is_deny: bool, workspace: &Workspace) -> Option<&'static str> {
    let path = &rule.path;
    let rights = rule.rights;
    if is_deny {
        let is_given = shows_own(path)
            || path == Path::new("/dev")
            || TEMPORARY.iter().any(|it| path == Path::new(it));
        return match rights {
            _ if rights.read && workspace.folder.starts_with(path) => {
                Some("holds the working folder")
            }
            _ if is_given => Some("is given to every command"),
            _ if rights.execute && !rights.read => Some("cannot be denied for execute alone"),
            _ => None,
        };
    }
    let is_special = path.metadata().is_ok_and(|found| !found.is_dir() && !found.is_file());
    let is_kernels = ["/proc", "/sys"].iter().any(|top| path.starts_with(top));
    if is_special || (path.starts_with("/dev") && !path.starts_with("/dev/shm")) {
        Some("is a device, a socket or a pipe, which a policy cannot open")
    } else if path == Path::new("/run") || path.starts_with(crate::workspace::locations::OWN_FOLDER)
    {
        Some("is the sandbox's own; name a folder of the host's in /run")
    } else if rights.write && (is_kernels || path.parent().is_none()) {
        Some("holds the kernel's settings, and can only be read")
    } else if path.parent().is_none() && !rights.execute {
        Some("cannot be readable without being executable")
    } else {
        None
    }
}

/// A FIFO in the file's place blocks nothing.
fn read(file: &Path) -> io::Result<Vec<u8>> {
    let bytes = files::read_start(file, MAX_BYTES + 1)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} KB", MAX_BYTES >> 10)));
    }
    Ok(bytes)
}
