//! `backstay history`: a fold over the stored events.

use super::app::App;
use super::print;
use crate::agent;
use crate::problem::Problem;
use crate::protocol::{Ending, Event, Judge, Outcome};
use crate::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// Also list each call, why each exit was decided as it was, and all that a turn changed and reached
    #[arg(long)]
    verbose: bool,
}

pub fn run(app: &App, args: &Args) -> Result<(), Problem> {
    let (workspace, store) = app.workspace()?;
    let conversations = store.conversations(&workspace.project.path)?;
    if conversations.is_empty() {
        print::out(format!("{} has no conversations", app.dirs.show(&workspace.project.path)));
    }
    for id in conversations {
        print::out(format!("conversation {id}"));
        for event in agent::read_events(&store, &id)? {
            let line = match event {
                Event::TurnStarted { turn, prompt } => format!("  {turn}. {}", first_line(&prompt)),
                Event::Call(call) if args.verbose => format!("     ● {}", first_line(&call.title)),
                Event::Exit(exit) => {
                    let verdict = match (exit.judge, exit.allowed) {
                        _ if exit.foreseen => "foreseen in a rehearsal",
                        (Judge::User, true) => "allowed by the user",
                        (Judge::User, false) => "denied by the user",
                        (Judge::Rule, _) => "allowed by a rule",
                        (Judge::Reviewer, true) => "allowed by the reviewer",
                        (Judge::Reviewer, false) => "refused by the reviewer",
                        (Judge::Nobody, _) => "refused",
                    };
                    let why =
                        if args.verbose { format!(" ({})", exit.summary) } else { String::new() };
                    format!(
                        "     {} {}: {verdict}{why}",
                        exit.kind.name(),
                        first_line(&exit.resource)
                    )
                }
                Event::Error { message, .. } => format!("     failed: {}", first_line(&message)),
                Event::TurnFinished { outcome, changed, tally } if args.verbose => {
                    let interrupted =
                        (outcome == Outcome::Interrupted).then(|| "interrupted".into());
                    let details = Ending { outcome, changed: &changed, tally: &tally }.details();
                    for line in interrupted.into_iter().chain(details) {
                        print::out(format!("     {line}"));
                    }
                    continue;
                }
                Event::TurnFinished { outcome: Outcome::Interrupted, .. } => {
                    "     interrupted".to_owned()
                }
                Event::TurnFinished { changed, .. } if !changed.is_empty() => {
                    format!("     changed {}", counted(changed.len(), "file"))
                }
                Event::Undone { summary, .. } => format!("  {summary}"),
                _ => continue,
            };
            print::out(line);
        }
    }
    Ok(())
}

fn first_line(text: &str) -> String {
    let shown = crate::text::first_line(text);
    if shown.len() < text.trim().len() { format!("{shown} …") } else { shown }
}
