//! `--worktree` and `backstay worktree`: conversations in git worktrees of their own, and what becomes of
//! those at the end. `checkout` does the work, through `git`.

mod checkout;
mod git;

pub use checkout::Checkout;

use super::app::App;
use super::runtime::termination;
use super::{input, print, terminal};
use crate::problem::Problem;
use crate::workspace::inheritance::folder_of_worktrees;
use crate::workspace::worktree;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the project's worktrees, with what each holds that is not merged
    List,
    /// Commit what a worktree holds, merge that into the project's checkout, and remove the worktree
    Merge {
        /// As `backstay worktree list` shows it
        name: String,
    },
    /// Remove a worktree, and the branch that was made for it
    Remove {
        /// As `backstay worktree list` shows it
        name: String,
        /// Also with unmerged work, ignored files or repositories in it, which are then lost
        #[arg(long)]
        discard: bool,
    },
}

/// Moves the working folder to its counterpart in that worktree. An empty name asks for a new one.
/// If it had to be made, this gives a line that says so.
pub async fn enter(app: &mut App, name: &str, may_create: bool) -> Result<Option<String>, Problem> {
    let (workspace, _) = app.workspace()?;
    let name =
        if name.is_empty() { format!("work-{:04x}", fastrand::u16(..)) } else { name.to_owned() };
    let checkout = Checkout::named(&name, &workspace)?;
    let made = match checkout.exists() {
        true => None,
        false if may_create => Some(checkout.create(app).await?),
        false => return Err(missing(&name)),
    };
    let inside = worktree::worktree_of(&workspace.folder)
        .and_then(|top| workspace.folder.strip_prefix(top).ok());
    let counterpart = checkout.top.join(inside.unwrap_or("".as_ref()));
    app.folder =
        counterpart.ancestors().find(|folder| folder.is_dir()).unwrap_or(&checkout.top).to_owned();
    let place = app.dirs.show(&checkout.top);
    Ok(made.map(|start| {
        format!("made the worktree {place}, {start}; ignored files, such as .env, are not in it")
    }))
}

fn missing(name: &str) -> Problem {
    Problem::failed(format!("this project has no worktree called {name}"))
        .fix(format!("`backstay worktree list` shows those that it has, and `backstay --worktree {name}` makes one"))
}

pub async fn run(app: &App, action: Action) -> Result<(), Problem> {
    let (workspace, _) = app.workspace()?;
    let find = |name: &str| {
        let checkout = Checkout::named(name, &workspace)?;
        if checkout.exists() { Ok(checkout) } else { Err(missing(name)) }
    };
    match action {
        Action::List => {
            let folder = folder_of_worktrees(&checkout::source_of(&workspace)?);
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let mut all =
                Vec::from_iter(entries.filter_map(|it| find(it.file_name().to_str()?).ok()));
            all.sort_by(|a, b| a.name.cmp(&b.name));
            if all.is_empty() {
                print::err("this project has no worktrees; `backstay --worktree NAME` makes one");
            }
            for checkout in all {
                let unmerged = checkout.work(app).await?.unmerged().unwrap_or("nothing".into());
                print::out(format!(
                    "{}  {}  {unmerged} to merge",
                    checkout.name,
                    app.dirs.show(&checkout.top)
                ));
            }
            Ok(())
        }
        Action::Merge { name } => {
            let checkout = find(&name)?;
            let _alone = checkout.take()?;
            merge(&checkout, app, &[]).await
        }
        Action::Remove { name, discard } => {
            let checkout = find(&name)?;
            let _alone = checkout.take()?;
            if !discard && let Some(what) = checkout.work(app).await?.at_stake(&[]) {
                return Err(Problem::failed(format!("the worktree {name} has {what}")).fix(format!(
                    "`backstay worktree merge {name}` merges its work, and --discard drops all of that"
                )));
            }
            remove(&checkout, discard, app).await
        }
    }
}

/// `told` are the ignored files that the user was told would go with it.
async fn merge(checkout: &Checkout, app: &App, told: &[String]) -> Result<(), Problem> {
    let work = checkout.work(app).await?;
    let source = app.dirs.show(&checkout.source);
    if let Some(unmerged) = work.unmerged() {
        checkout.merge(&work, app).await?;
        print::out(format!(
            "merged {unmerged} into {source}; `backstay undo` there takes that back"
        ));
    }
    // A hook may have written more, and a mask is never committed.
    match checkout.work(app).await?.at_stake(told) {
        None => remove(checkout, false, app).await,
        Some(what) => {
            let name = &checkout.name;
            print::out(format!(
                "kept the worktree, since it still has {what}; `backstay worktree remove {name} --discard` drops that"
            ));
            Ok(())
        }
    }
}

async fn remove(checkout: &Checkout, drops_commits: bool, app: &App) -> Result<(), Problem> {
    checkout.remove(drops_commits, app).await?;
    print::out(format!("removed the worktree {}", checkout.name));
    Ok(())
}

pub fn tell_kept(checkout: &Checkout, app: &App) -> String {
    let name = &checkout.name;
    format!(
        "kept the worktree {}; `backstay worktree merge {name}` merges it",
        app.dirs.show(&checkout.top)
    )
}

/// For when its conversation has ended. With no answer, it is kept.
pub async fn offer_ending(checkout: &Checkout, app: &App) -> Result<(), Problem> {
    let alone = checkout.take().ok().filter(|_| terminal::has_terminal());
    let Some(_alone) = alone else {
        print::err(tell_kept(checkout, app));
        return Ok(());
    };
    let work = checkout.work(app).await?;
    let unmerged = work.unmerged();
    let source = app.dirs.show(&checkout.source);
    print::out(format!(
        "The worktree {} has {} to merge into {source}.",
        checkout.name,
        unmerged.as_deref().unwrap_or("nothing")
    ));
    if !work.ignored.is_empty() {
        print::out(format!(
            "Unless it is kept, its ignored files are deleted: {}",
            work.ignored.join(", ")
        ));
    }
    let choices = if unmerged.is_some() {
        "m merge and remove it, k keep it, r remove it"
    } else {
        "k keep it, r remove it"
    };
    let choose = {
        let at_stake = work.at_stake(&work.ignored);
        let is_sure =
            |it| input::agrees(&format!("It has {it}. Lose that for good?")) == Some(true);
        move || {
            input::choice(&format!("{choices} [k]"))
                .filter(|key| *key != 'r' || at_stake.is_none_or(is_sure))
        }
    };
    // The screen has taken over the signals, so Ctrl-C would otherwise do nothing.
    let choice = tokio::select! {
        _ = termination()? => None,
        choice = tokio::task::spawn_blocking(choose) => choice.ok().flatten(),
    };
    match choice {
        Some('m') => merge(checkout, app, &work.ignored).await,
        Some('r') => remove(checkout, unmerged.is_some(), app).await,
        _ => {
            print::out(tell_kept(checkout, app));
            Ok(())
        }
    }
}
