//! `backstay` and `backstay resume`: the full-screen front end, after a set-up screen if need be.

use std::io::{self, IsTerminal};

use super::{App, Resume, no_model, print, tour};
use crate::problem::Problem;
use crate::tui::setup::Choice;
use crate::{agent, config, model, tui};

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub async fn run(app: &App, prompt: Option<String>, resume: Resume) -> Result<(), Problem> {
    let (mut site, resume) = app.conversation(resume)?;
    if !has_terminal() {
        return Err(Problem::usage("the full-screen assistant needs a terminal")
            .fix("use `backstay exec PROMPT` for one turn without one"));
    }
    let (mut error, mut stored) = (None, None);
    let endpoint = loop {
        match model::resolve(&site.settings, &app.dirs).await {
            Ok(Some(endpoint)) => break endpoint,
            Ok(None) if stored.is_some() => return Err(no_model()),
            Ok(None) => {}
            Err(problem) if stored.take().is_some() => error = Some(problem.to_string()),
            Err(problem) => return Err(problem),
        }
        let providers: Vec<String> =
            model::providers().iter().map(|provider| provider.name.clone()).collect();
        let saved = match tui::setup::run(&providers, error.take().as_deref()).await? {
            Choice::Quit => return Ok(()),
            Choice::Tour => {
                tour::run(app).await?;
                continue;
            }
            // The Secret Service is reached by blocking calls.
            Choice::Key { provider, key } => {
                let dirs = app.dirs.clone();
                let stored =
                    tokio::task::spawn_blocking(move || model::store_key(&dirs, &provider, &key))
                        .await;
                stored.unwrap_or_else(|error| Err(Problem::caused("cannot store the key", &error)))
            }
            Choice::Server { url, model } => {
                model::name_server(&app.dirs, &url, model.as_deref()).await
            }
        };
        match saved {
            Ok(sentence) => stored = Some(sentence),
            Err(problem) => error = Some(problem.to_string()),
        }
        site.settings = config::load(&app.dirs, &app.flags)?;
    };
    let data = site.dirs.data.clone();
    let setup = agent::Setup { greeting: stored, ..app.setup(site, endpoint, resume, true) };
    let agent::Started { conversation, handle } = agent::start(setup)?;
    tui::run(handle, tui::Options { prompt, ..Default::default() }).await?;
    if crate::store::Store::peek(&data)?.project_of(&conversation)?.is_some() {
        let profile = app.flags.profile.iter().map(|name| format!(" --profile {name}"));
        let profile: String = profile.collect();
        print::out(format!(
            "to go on with this conversation: backstay resume {conversation}{profile}"
        ));
    }
    Ok(())
}
