//! `/export`: the stored events as Markdown.

use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;

use super::markdown::{contained, escaped, fenced, quoted, verbatim};
use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{CallStatus, Event, Level};
use crate::text::{inert, listed};

pub async fn run(session: &Session, named: &str) -> Result<(), Problem> {
    let log = &session.log;
    let workspace = session.workspace();
    let events = crate::agent::log::read_events(&log.store, &log.conversation)?;
    if events.is_empty() {
        return Err(Problem::failed("there is nothing to export yet"));
    }
    let usual = format!("backstay-{}.md", log.conversation);
    let path = workspace.folder.join(workspace.dirs.expand(named));
    let path = if path.is_dir() { path.join(usual) } else { path };
    let text = format!("# Conversation {}\n\n{}", log.conversation, markdown(&events));
    // A new file only: one that is there may be the user's work, or a link that a command planted.
    let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(inert(&text).as_bytes())).map_err(|error| {
        let is_there = error.kind() == ErrorKind::AlreadyExists;
        Problem::caused(format!("cannot write {}", workspace.show(&path)), &error).fix(
            if is_there {
                "name a new file: /export FILE"
            } else {
                "name a file in a folder that you can write"
            },
        )
    })?;
    session
        .tell(Level::Info, format!("exported the conversation to {}", workspace.show(&path)))
        .await;
    Ok(())
}

fn markdown(events: &[Event]) -> String {
    let mut parts = Vec::new();
    let mut titles = HashMap::new();
    let withdrawn: HashSet<&u32> = events
        .iter()
        .filter_map(|event| match event {
            Event::Withdrawn { turn } => Some(turn),
            _ => None,
        })
        .collect();
    for event in events {
        match event {
            // The model can read the export.
            Event::TurnStarted { turn, .. } if withdrawn.contains(turn) => {}
            Event::TurnStarted { prompt: text, .. } | Event::Steered { text } => {
                parts.push(format!("## You\n\n{}\n\n## Backstay", verbatim(text)))
            }
            Event::Reply { reply } => {
                parts.extend(reply.texts().map(|text| contained(text.trim())))
            }
            Event::Call(call) => drop(titles.insert(&call.id, &call.title)),
            Event::Result(result) => {
                let title = titles.get(&result.id).map_or("", |title| title.as_str());
                let status = match result.status {
                    CallStatus::Ok => String::new(),
                    CallStatus::TimedOut => "\n[timed out]".to_owned(),
                    other => format!("\n[{other:?}]").to_lowercase(),
                };
                parts.push(fenced(
                    "text",
                    &format!("● {title}\n{}{status}", result.shown_output().trim_end()),
                ));
                for diff in &result.diffs {
                    let sides = diff.hunks.iter().flat_map(|hunk| {
                        let lines = similar::TextDiff::from_lines(&hunk.old, &hunk.new);
                        let changes = lines.iter_all_changes();
                        changes
                            .map(|it| {
                                format!("{}{}\n", it.tag(), it.value().trim_end_matches('\n'))
                            })
                            .collect::<Vec<_>>()
                    });
                    parts.push(fenced(
                        "diff",
                        &format!("+++ {}\n{}", diff.path, sides.collect::<String>()),
                    ));
                }
            }
            Event::Plan { steps } => {
                let lines: Vec<_> = steps
                    .iter()
                    .map(|it| {
                        format!("- {} {}", it.status.mark(), escaped(&it.step.replace('\n', " ")))
                    })
                    .collect();
                parts.push(lines.join("\n"));
            }
            Event::Exit(exit) => parts.push(quoted(&exit.summary)),
            Event::Notice { text, .. } | Event::Undone { summary: text, .. } => {
                parts.push(quoted(text))
            }
            Event::Error { message, .. } => parts.push(quoted(&format!("error: {message}"))),
            Event::TurnFinished { changed, tally, .. } => {
                parts.extend(
                    (!changed.is_empty()).then(|| quoted(&format!("changed {}", listed(changed)))),
                );
                parts.extend(tally.receipt.iter().map(|receipt| quoted(&receipt.forms()[0])));
            }
            _ => {}
        }
    }
    parts.join("\n\n") + "\n"
}
