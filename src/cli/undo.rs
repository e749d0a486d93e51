//! `backstay undo`, `redo` and `diff`.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::app::App;
use super::live_turns::{self, Request};
use super::{input, print, terminal};
use crate::diagnostics::OrLog;
use crate::planner::Scope;
use crate::problem::Problem;
use crate::protocol::{Extent, FileDiff};
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::text::counted;
use crate::tui;
use crate::undo::{self, History, Selection, Undo, UndoRequest};
use crate::workspace::{Folder, Workspace};

#[derive(clap::Args)]
pub struct UndoArgs {
    #[command(flatten)]
    extent: ExtentArgs,
    #[command(flatten)]
    confirmation: Confirmation,
    /// What to take back
    #[arg(long, value_enum, default_value = "files")]
    scope: What,
}

#[derive(clap::Args)]
pub struct ExtentArgs {
    /// Every turn of the newest conversation
    #[arg(long, conflicts_with = "turns")]
    all: bool,
    /// Its last N turns that changed something
    #[arg(long, value_name = "N")]
    turns: Option<NonZeroUsize>,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Confirmation {
    /// Do not ask; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// Go on without what is damaged, or has failed before
    #[arg(long)]
    partial: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum What {
    Files,
    Conversation,
    Both,
}

impl ExtentArgs {
    fn extent(&self) -> Extent {
        let turns = (!self.all).then(|| self.turns.map_or(1, NonZeroUsize::get));
        Extent { turns, paths: self.paths.clone() }
    }
}

struct Project {
    workspace: Workspace,
    undo: Undo,
}

impl Project {
    fn find(app: &App, request: Request) -> Result<Self, Problem> {
        // An undo may be what frees the disk, and the stores need room to open.
        undo::release_if_full(&app.dirs.data);
        let (workspace, _) = app.workspace()?;
        live_turns::ask(request, &workspace);
        Ok(Self::at(workspace))
    }

    fn at(workspace: Workspace) -> Self {
        let undo = Undo::default();
        // Ctrl-C ends the process, which is as safe as any kill.
        undo.waits.attend(CancellationToken::new(), |text| print::notes([text]));
        Self { workspace, undo }
    }

    fn with<T>(&self, work: impl FnOnce(&History) -> Result<T, Problem>) -> Result<T, Problem> {
        // Only the turn of a killed process needs a plan: to know the masks while its changes are found.
        let plan = || Ok(start_sandbox(&self.workspace)?.view(Scope::default())?.plan);
        let result = self.undo.history(&self.workspace, &plan, false, work);
        warn(self.undo.notices());
        result
    }

    fn nothing(&self, what: &str) -> Problem {
        Problem::failed(format!(
            "there is nothing to {what} in {}",
            self.workspace.dirs.show(&self.workspace.project.path)
        ))
        .fix("`backstay history` lists its turns; -C names another folder")
    }

    fn request(
        &self,
        history: &History,
        extent: &Extent,
        scope: What,
    ) -> Result<UndoRequest, Problem> {
        let check_count = |found: usize| match extent.turns {
            _ if found == 0 => Err(self.nothing("undo")),
            Some(wanted) if wanted > found => {
                let found = counted(found, "turn");
                Err(Problem::failed(format!(
                    "nothing was changed: the newest conversation has only {found} to undo"
                ))
                .fix("--all takes back all that it has; then undo again for an earlier one"))
            }
            _ => Ok(()),
        };
        if scope == What::Conversation {
            let mut spoken = history.spoken()?;
            check_count(spoken.len())?;
            let from = spoken.len().saturating_sub(extent.turns.unwrap_or(usize::MAX));
            let rewinds_to = Some(spoken.swap_remove(from));
            return Ok(UndoRequest::Undo { selection: Selection::default(), rewinds_to });
        }
        let selection = history.select(None, extent)?;
        check_count(selection.turns.len())?;
        if !history.has_changes(&selection)? {
            return Err(Problem::failed(selection.lacks(extent)));
        }
        let oldest = selection.turns.first().filter(|turn| turn.conversation.is_some());
        let rewinds_to = oldest.filter(|_| scope == What::Both).cloned();
        Ok(UndoRequest::Undo { selection, rewinds_to })
    }

    fn confirm_and_perform(
        &self,
        request: &UndoRequest,
        confirmation: &Confirmation,
    ) -> Result<u8, Problem> {
        let (preview, whose) = self.with(|history| {
            Ok((history.preview(request)?, request.turn().map(|turn| history.whose(turn))))
        })?;
        let verb = match request {
            UndoRequest::Undo { .. } => "undoing".to_owned(),
            UndoRequest::Redo(_) => "redoing".to_owned(),
            UndoRequest::Finish(operation) => format!("finishing the {} of", operation.verb()),
        };
        let summary = preview.listing.summary.as_deref().unwrap_or("no file");
        print::out(format!("{verb} {} restores {summary}", request.name()));
        print::out(format!("from {}", whose.unwrap_or_default()));
        for repository in &preview.listing.repositories {
            print::out(format!("git's state in {repository}"));
        }
        if let Some(names) = &preview.listing.ignored {
            print::out(format!("ignored: {names}"));
        }
        show(&preview.diffs);
        for sentence in preview.left {
            print::out(format!("leaves {sentence}"));
        }
        if !confirmation.yes {
            if !terminal::has_terminal() {
                return Err(Problem::usage(
                    "nothing was changed, since there is no terminal to ask on",
                )
                .fix("add --yes"));
            }
            if input::agrees("Go on?") != Some(true) {
                print::out("nothing was changed");
                return Ok(1);
            }
        }
        let is_partial = confirmation.partial || (preview.is_damaged && !confirmation.yes);
        print::out(self.with(|history| history.perform(request, None, is_partial))?);
        Ok(0)
    }
}

pub fn undo(app: &App, args: &UndoArgs) -> Result<u8, Problem> {
    if args.scope != What::Files && !args.extent.paths.is_empty() {
        return Err(Problem::usage("a conversation cannot be taken back for some paths only")
            .fix("leave out the paths, or --scope"));
    }
    let project = Project::find(app, Request::Release)?;
    let request = project.with(|history| match history.undo_to_finish(None)? {
        Some(unfinished) => Ok(unfinished),
        None => project.request(history, &args.extent.extent(), args.scope),
    })?;
    project.confirm_and_perform(&request, &args.confirmation)
}

/// Undoes a workspace's last turn, if it changed anything, with no question.
pub fn last_turn(workspace: Workspace) -> Result<u8, Problem> {
    let project = Project::at(workspace);
    let selection = project.with(|history| history.select(None, &Extent::default()))?;
    if selection.turns.is_empty() {
        return Ok(0);
    }
    let request = UndoRequest::Undo { selection, rewinds_to: None };
    project.confirm_and_perform(&request, &Confirmation { yes: true, partial: false })
}

pub fn redo(app: &App, confirmation: &Confirmation) -> Result<u8, Problem> {
    let project = Project::find(app, Request::Release)?;
    let request = project.with(|history| history.next_redo(None))?;
    project.confirm_and_perform(&request.ok_or_else(|| project.nothing("redo"))?, confirmation)
}

pub fn diff(app: &App, args: &ExtentArgs) -> Result<(), Problem> {
    let extent = args.extent();
    Project::find(app, Request::Record)?.with(|history| {
        warn(history.finish_killed()?);
        let selection = history.select(None, &extent)?;
        let listing = history.listing(&selection)?;
        let (Some(oldest), Some(summary)) = (selection.turns.first(), &listing.summary) else {
            print::err(match selection.turns.is_empty() {
                true => "no turn's changes stand in this project".to_owned(),
                false => selection.lacks(&extent),
            });
            return Ok(());
        };
        let title =
            format!("{} changed {summary}\nfrom {}", selection.name(), history.whose(oldest));
        if io::stdout().is_terminal() {
            print::out(title);
            show(&history.diffs(&listing)?);
            return Ok(());
        }
        print::err(title);
        let mut written = Ok(());
        let left_out = history.patch(&listing, |part| {
            if written.is_ok() {
                written = io::stdout().write_all(part);
            }
        })?;
        warn(left_out.iter().map(|name| {
            format!(
                "the patch leaves out {name}, which lies outside the project or has no saved copy"
            )
        }));
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Problem::caused("cannot write the patch", &error))
            }
            _ => Ok(()),
        }
    })
}

fn warn(notices: impl IntoIterator<Item = String>) {
    for notice in notices {
        print::err(format!("warning: {notice}"));
    }
}

/// Without a sandbox there is still a plan, in which no tracked file is exempt from its mask.
fn start_sandbox(workspace: &Workspace) -> Result<Sandbox, Problem> {
    let sandbox = Sandbox::start(
        workspace.clone(),
        Folder::passing(&workspace.dirs.data)?,
        Store::open(&workspace.dirs.data)?,
    )?;
    sandbox.open().or_log();
    Ok(sandbox)
}

fn show(diffs: &[FileDiff]) {
    let coloured = io::stdout().is_terminal() && tui::has_colours();
    io::stdout().write_all(tui::diff_text(diffs, coloured).as_bytes()).or_log();
}
