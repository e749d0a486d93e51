//! Tells the model what files have to say to it. None of it is the user's word, so none of it is consent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::agent::session::Session;
use crate::problem::Problem;
use crate::protocol::{Event, Level, MAX_PROMPT};

const SKILLS: &str = "the list of skills";

/// The folders that a turn's calls have worked in.
#[derive(Default)]
pub struct Folders {
    all: BTreeSet<PathBuf>,
    looked_at: usize,
}

impl Folders {
    pub fn extend(&mut self, folder: Option<PathBuf>) {
        self.all.extend(folder);
    }

    pub fn has_new(&self) -> bool {
        self.all.len() > self.looked_at
    }

    /// The instructions that apply in them, each with its source.
    pub async fn instructions(
        &mut self,
        session: &Session,
    ) -> Result<Vec<(String, String)>, Problem> {
        self.all.insert(session.workspace().folder.clone());
        self.looked_at = self.all.len();
        let folders: Vec<PathBuf> = self.all.iter().cloned().collect();
        let has_skills = session.built_in_tools().iter().any(|tool| tool.name == "skill");
        let read = session.with_library(move |library| {
            let skills = has_skills.then(|| library.skills()).into_iter().flatten();
            let list: String =
                skills.map(|(name, it)| format!("- {name}: {}\n", it.description)).collect();
            let list = (!list.is_empty()).then(|| (SKILLS.to_owned(), list));
            library.guides(&folders).into_iter().chain(list).collect()
        });
        read.await
    }
}

/// Tells what the model has not heard yet, or what has changed since.
pub async fn tell(session: &Session, folders: &mut Folders) -> Result<(), Problem> {
    let log = &session.log;
    for (source, text) in folders.instructions(session).await? {
        let is_known = log.history.borrow().instructions().get(&*source) == Some(&&*text);
        if !is_known {
            if source != SKILLS {
                log.notice(Level::Info, format!("following {source}")).await;
            }
            log.record(Event::Instructions { source, text }).await;
        }
    }
    tell_output_schema(session).await;
    Ok(())
}

/// The source names the turn, so that a later turn with the same schema is told it again.
async fn tell_output_schema(session: &Session) {
    let Some(schema) = &session.output_schema else { return };
    let log = &session.log;
    let source = format!("the output schema of turn {}", log.history.borrow().turns);
    let is_known = log.history.borrow().instructions().contains_key(&*source);
    if !is_known {
        log.record(Event::Instructions { source, text: schema.instructions() }).await;
    }
}

/// The source and text of the Markdown command that a prompt such as `/review src` names, if it names one.
pub async fn command(session: &Session, prompt: &str) -> Result<Option<(String, String)>, Problem> {
    let Some(line) = prompt.strip_prefix('/') else { return Ok(None) };
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let found = session.with_library(|library| library.commands()).await?.remove(name);
    let Some(entry) = found else { return Ok(None) };
    let text = entry.with_arguments(arguments.trim(), MAX_PROMPT).ok_or_else(|| {
        Problem::failed(format!("with its arguments, /{name} is over {} MB", MAX_PROMPT >> 20))
            .fix("put the text in a file, and name the file")
    })?;
    Ok(Some((format!("the command /{name}"), text)))
}
