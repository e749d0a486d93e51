//! Tells the model what files have to say to it. None of it is the user's word, so none of it is consent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::agent::session::Session;
use crate::policy::patterns::Paths;
use crate::problem::Problem;
use crate::protocol::{Event, Level};
use crate::tools::finding::Finding;

const SKILLS: &str = "the list of skills";
const AGENTS: &str = "the list of agents for task";
/// Past this many bytes, a list goes on with names alone.
const MAX_LIST: usize = 32 << 10;

/// The folders that a turn's calls have worked in.
#[derive(Default)]
pub struct Folders {
    all: BTreeSet<PathBuf>,
    looked_at: usize,
    /// The `paths` of the rules and skills that do not apply yet.
    awaited: Vec<Vec<String>>,
}

impl Folders {
    pub fn extend(&mut self, folder: Option<PathBuf>) {
        self.all.extend(folder);
    }

    /// Whether other instructions may apply now.
    pub fn has_new(&self, session: &Session) -> bool {
        self.all.len() > self.looked_at || self.awaited.iter().any(|it| has_worked_on(session, it))
    }

    /// The instructions that apply in them, each with its source.
    pub async fn instructions(
        &mut self,
        session: &Session,
    ) -> Result<Vec<(String, String)>, Problem> {
        self.all.insert(session.workspace().folder.clone());
        self.looked_at = self.all.len();
        self.awaited.clear();
        let folders: Vec<PathBuf> = self.all.iter().cloned().collect();
        let found = session.with_library(move |library, _| library.guides(&folders)).await?;
        for complaint in found.findings.iter().flat_map(Finding::complaints) {
            session.warn_once(complaint).await;
        }
        let guides = found.guides.into_iter().filter(|guide| self.applies(session, &guide.paths));
        let mut all: Vec<_> = guides.map(|guide| (guide.source, guide.text)).collect();
        if session.built_in_tools().iter().any(|tool| tool.name == "skill") {
            all.extend(self.list_of_skills(session).map(|list| (SKILLS.to_owned(), list)));
        }
        Ok(all)
    }

    fn list_of_skills(&mut self, session: &Session) -> Option<String> {
        let found = session.extensions.found.borrow();
        let skills = found.shelf.all_for_model().filter(|it| self.applies(session, &it.1.paths));
        list(skills.map(|(name, skill)| (name, &skill.description)))
    }

    fn applies(&mut self, session: &Session, globs: &[String]) -> bool {
        let applies = globs.is_empty() || has_worked_on(session, globs);
        self.awaited.extend((!applies).then(|| globs.to_vec()));
        applies
    }
}

/// A line for each name and its description.
fn list<'a>(entries: impl Iterator<Item = (&'a String, &'a String)>) -> Option<String> {
    let mut list = String::new();
    for (name, description) in entries {
        list += &match list.len() < MAX_LIST {
            true => format!("- {name}: {description}\n"),
            false => format!("- {name}\n"),
        };
    }
    (!list.is_empty()).then_some(list)
}

fn list_of_agents(session: &Session) -> Option<String> {
    let found = session.extensions.found.borrow();
    let agents = found.shelf.agents.iter().map(|(name, agent)| (name, &agent.description));
    list(agents).filter(|_| session.workspace().settings.tools.has("task"))
}

/// A glob that is wrong covers everything, since its rule may restrict.
fn has_worked_on(session: &Session, globs: &[String]) -> bool {
    let workspace = session.workspace();
    let Ok(paths) = Paths::new(globs, &workspace.project.path, &workspace.dirs.home) else {
        return true;
    };
    session.log.history.borrow().seen.keys().any(|file| paths.covers(file.as_ref(), false))
}

/// Tells what the model has not heard yet, or what has changed since.
pub async fn tell(session: &Session, folders: &mut Folders) -> Result<(), Problem> {
    let log = &session.log;
    let agents = list_of_agents(session).map(|list| (AGENTS.to_owned(), list));
    for (source, text) in folders.instructions(session).await?.into_iter().chain(agents) {
        let is_known = log.history.borrow().instructions().get(&*source) == Some(&&*text);
        if !is_known {
            if ![SKILLS, AGENTS].contains(&&*source) {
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
