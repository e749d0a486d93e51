//! What a tool is given for one call.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::fs::files;
use crate::net::ExitRequests;
use crate::planner::Scope;
use crate::policy::exit::{Exit, Grant};
use crate::policy::why::Denial;
use crate::protocol::{Answer, Ask, Mode, Seen};
use crate::workspace::Workspace;

/// What a call runs with.
#[derive(Clone)]
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub mode: Mode,
    pub read_only: bool,
    /// False when there is no sandbox.
    pub contained: bool,
    pub is_rehearsal: bool,
    pub granted: Vec<Exit>,
    /// The grants that later calls get too.
    pub lasting: Vec<Grant>,
    /// False if the reviewer allowed what was granted.
    pub is_users_choice: bool,
    pub turn: u32,
    /// When the call began, or its exits were decided. Its steps share a plan that was made since.
    pub began: Instant,
    /// The versions of files that the model knows.
    pub seen: Arc<Seen>,
    pub stop: CancellationToken,
    /// Follows `stop` when the user will not wait for a command to clean up.
    pub kill: CancellationToken,
    /// Takes a command's output as it comes.
    pub live: Arc<dyn Fn(String) + Send + Sync>,
    /// Decides the exits that come up while a command runs.
    pub exit_requests: ExitRequests,
    /// Takes what the running call asks the user. `None` with nobody attached.
    pub questions: Option<tokio::sync::mpsc::UnboundedSender<Question>>,
}

impl Context {
    pub fn is_outside(&self) -> bool {
        self.granted.iter().any(|exit| exit.grant == Grant::Outside)
    }

    /// Has an exit decided while the call runs, and waits for that.
    pub fn request_exit(&self, exit: Exit) -> Result<(), Denial> {
        tokio::runtime::Handle::current().block_on(self.exit_requests.exit_request(exit, None))
    }

    /// `None` if no answer came.
    pub async fn ask(&self, ask: Ask) -> Option<Answer> {
        let (answer, answered) = oneshot::channel();
        self.questions.as_ref()?.send(Question::Dialog(Box::new(ask), answer)).ok()?;
        answered.await.ok()
    }

    pub fn scope(&self, named: Vec<PathBuf>) -> Scope {
        Scope {
            read_only: self.read_only,
            named,
            opened: Vec::new(),
            grants: self.granted.iter().map(|exit| exit.grant.clone()).collect(),
        }
    }

    /// The granted folders that the call may remove, and not only fill or empty.
    pub fn removable(&self) -> Vec<PathBuf> {
        let path = |exit: &Exit| match &exit.grant {
            Grant::Write(path) if exit.takes_folder => Some(path.clone()),
            _ => None,
        };
        self.granted.iter().filter_map(path).collect()
    }
}

pub enum Question {
    /// What a run outside asks on its terminal.
    Terminal(Prompt),
    Dialog(Box<Ask>, oneshot::Sender<Answer>),
}

pub struct Prompt {
    pub text: String,
    /// False for a password.
    pub echoes: bool,
    /// Dropping it ends the command's input.
    pub line: oneshot::Sender<String>,
}

/// The paths in other registered projects that the words of a command lead to.
pub fn named_paths<'a>(
    words: impl Iterator<Item = &'a str>,
    folder: &Path,
    workspace: &Workspace,
) -> Vec<PathBuf> {
    if workspace.other_projects.is_empty() {
        return Vec::new();
    }
    let words =
        words.map(|word| word.rsplit('=').next().unwrap_or(word)).filter(|word| word.contains('/'));
    let paths = words
        .take(200)
        .map(|word| folder.join(workspace.dirs.expand(word)))
        .chain([folder.to_owned()]);
    // Links are not followed: one that a command planted must not open another project.
    let paths = paths.filter_map(|path| files::resolve(Path::new("/"), &path, |_| None).ok());
    paths
        .filter(|path| workspace.other_projects.iter().any(|other| path.starts_with(&other.path)))
        .collect()
}
