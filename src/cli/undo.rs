//! `backstay undo`, `redo` and `diff`.

use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::{App, input, interactive, print};
use crate::problem::Problem;
use crate::sandbox::{Folder, Sandbox, Scope, Site};
use crate::store::Store;
use crate::tui;
use crate::undo::{FileDiff, History, NewTurn, Undo, Wish};

#[derive(clap::Args)]
pub struct UndoArgs {
    #[command(flatten)]
    confirmation: Confirmation,
    /// What to take back
    #[arg(long, value_enum, default_value = "files")]
    scope: What,
}

#[derive(clap::Args)]
pub struct Confirmation {
    /// Do not ask; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// Go on even if a saved copy is missing or damaged
    #[arg(long)]
    partial: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum What {
    Files,
    Conversation,
    Both,
}

struct Project {
    site: Site,
    undo: Undo,
}

impl Project {
    fn find(app: &App) -> Result<Self, Problem> {
        Ok(Self { site: app.site()?.0, undo: Undo::default() })
    }

    fn with<T>(&self, work: impl FnOnce(&History) -> Result<T, Problem>) -> Result<T, Problem> {
        // Only the turn of a killed process needs a plan: to know the masks while its changes are found.
        let plan = || Ok(start_sandbox(&self.site)?.view(Scope::default())?.plan);
        let result = self.undo.history(&self.site, &plan, work);
        for notice in self.undo.notices() {
            print::err(format!("warning: {notice}"));
        }
        result
    }

    fn nothing(&self, what: &str) -> Problem {
        Problem::failed(format!(
            "there is nothing to {what} in {}",
            self.site.dirs.show(&self.site.project.path)
        ))
        .fix("`backstay history` lists its turns; -C names another folder")
    }

    fn confirm_and_perform(
        &self,
        wish: &Wish,
        verb: &str,
        confirmation: &Confirmation,
    ) -> Result<u8, Problem> {
        let preview = self.with(|history| history.preview(wish))?;
        print::out(format!(
            "{verb} “{}” restores {}",
            wish.turn().title,
            preview.summary.as_deref().unwrap_or("no file")
        ));
        show(&[preview.diffs, preview.overlaps].concat());
        for sentence in preview.left {
            print::out(format!("leaves {sentence}"));
        }
        if !confirmation.yes {
            if !interactive::has_terminal() {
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
        let despite_damage = confirmation.partial || (preview.is_damaged && !confirmation.yes);
        let (summary, failures) =
            self.with(|history| history.perform(wish, None, despite_damage))?;
        print::out(summary);
        for failure in &failures {
            print::err(format!("error: {failure}"));
        }
        Ok(u8::from(!failures.is_empty()))
    }
}

pub fn undo(app: &App, args: &UndoArgs) -> Result<u8, Problem> {
    let project = Project::find(app)?;
    let (files, conversation) = (args.scope != What::Conversation, args.scope != What::Files);
    let turn = project
        .with(|history| if files { history.last_changed() } else { history.last_spoken(None) })?
        .ok_or_else(|| project.nothing("undo"))?;
    let conversation = conversation && turn.conversation.is_some();
    project.confirm_and_perform(
        &Wish::Undo { turn, files, conversation },
        "undoing",
        &args.confirmation,
    )
}

/// Undoes a site's last turn, if it changed anything, with no question.
pub fn last_turn(site: Site) -> Result<u8, Problem> {
    let project = Project { site, undo: Undo::default() };
    let Some(turn) = project.with(|history| history.last_changed())? else { return Ok(0) };
    project.confirm_and_perform(
        &Wish::Undo { turn, files: true, conversation: false },
        "undoing",
        &Confirmation { yes: true, partial: false },
    )
}

pub fn redo(app: &App, confirmation: &Confirmation) -> Result<u8, Problem> {
    let project = Project::find(app)?;
    let undo =
        project.with(|history| history.last_undo())?.ok_or_else(|| project.nothing("redo"))?;
    project.confirm_and_perform(&Wish::Redo(undo), "redoing", confirmation)
}

pub fn diff(app: &App) -> Result<(), Problem> {
    Project::find(app)?.with(|history| {
        let Some(turn) = history.last_changed()? else {
            print::err("no turn's changes stand in this project");
            return Ok(());
        };
        if io::stdout().is_terminal() {
            let (summary, diffs) = history.diffs(&turn)?;
            print::out(format!("“{}” changed {summary}", turn.title));
            show(&diffs);
            return Ok(());
        }
        let mut written = Ok(());
        for name in history.patch(&turn, |part| written = std::mem::replace(&mut written, Ok(())).and_then(|()| io::stdout().write_all(part)))? {
            print::err(format!("warning: the patch leaves out {name}, which lies outside the project or has no saved copy"));
        }
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(Problem::caused("cannot write the patch", &error)) })
    })
}

/// The search for masks is left out of the time: a conversation makes it once, and not for each turn.
pub fn time_scan(app: &App) -> Result<(), Problem> {
    let Project { site, undo } = Project::find(app)?;
    let sandbox = start_sandbox(&site)?;
    let view = sandbox.view(Scope::default())?;
    let started = Instant::now();
    undo.announce_turn(NewTurn {
        project: site.project.path.clone(),
        conversation: None,
        title: "a timed scan".into(),
    });
    undo.prepare(&view, &CancellationToken::new());
    let took = started.elapsed();
    undo.finish_turn(&site, &|| Ok(view.plan.clone()), None);
    undo.notices().pop().map_or(Ok(()), |notice| Err(Problem::failed(notice)))?;
    print::out(took.as_micros().to_string());
    Ok(())
}

/// Without a sandbox there is still a plan, in which no tracked file is exempt from its mask.
fn start_sandbox(site: &Site) -> Result<Sandbox, Problem> {
    let sandbox = Sandbox::start(
        site.clone(),
        Folder::passing(&site.dirs.data)?,
        Store::open(&site.dirs.data)?,
    )?;
    let _ = sandbox.hold();
    Ok(sandbox)
}

fn show(diffs: &[FileDiff]) {
    let coloured = io::stdout().is_terminal() && tui::has_colours();
    let _ = io::stdout().write_all(tui::diff_text(diffs, coloured).as_bytes());
}
