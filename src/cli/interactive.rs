//! `backstay` and `backstay resume`: the full-screen front end, after a set-up screen if need be.

use std::time::Duration;

use futures_util::FutureExt;

use super::app::{App, Resume, no_model};
use super::runtime::termination;
use super::terminal::{has_terminal, preferences};
use super::{chatgpt, print, sandbox, tour, worktree};
use crate::model::chatgpt::AccountChoice;
use crate::model::{self, Endpoint};
use crate::problem::Problem;
use crate::protocol::Command;
use crate::store::Store;
use crate::tui::setup::Choice;
use crate::workspace::Workspace;
use crate::{agent, config, tui};

pub async fn run(app: &mut App, prompt: Option<String>, resume: Resume) -> Result<(), Problem> {
    let picks = matches!(resume, Resume::Pick);
    let (mut workspace, mut resume) = app.conversation(resume)?;
    let mut preferences = preferences(&app.dirs, &workspace.settings)?;
    if !has_terminal() {
        return Err(Problem::usage("the full-screen assistant needs a terminal")
            .fix("use `backstay exec PROMPT` for one turn without one"));
    }
    sandbox::setup::offer(&workspace);
    let Some((endpoint, mut greeting)) = find_model(app, &mut workspace).await? else {
        return Ok(());
    };
    greeting = app.greeting.take().or(greeting);
    let mut checkouts: Vec<worktree::Checkout> = Vec::new();
    let first = (picks && resume.is_none()).then_some(Command::Resume);
    let mut options = tui::Options { prompt, first, ..Default::default() };
    let mut models = agent::Models::connect(endpoint.clone(), &workspace.settings);
    let signalled = termination()?;
    let conversation = loop {
        options.folder.clone_from(&workspace.folder);
        let checkout = worktree::Checkout::around(&workspace);
        checkouts.extend(checkout.filter(|new| checkouts.iter().all(|known| known.top != new.top)));
        let setup = app.setup(workspace, endpoint.clone(), resume, true);
        let setup = agent::Setup { greeting: greeting.or(setup.greeting), models, ..setup };
        let agent::Started { conversation, handle, left_with } = agent::start(setup)?;
        let Some((mut switch, screen)) = tui::run(handle, options, &mut preferences).await? else {
            break conversation;
        };
        if let Some(name) = &switch.worktree {
            switch.greeting = worktree::enter(app, name, true).await.unwrap_or_else(|problem| {
                let is_stored =
                    Store::peek(&app.dirs.data).and_then(|it| it.project_of(&conversation));
                switch.conversation = is_stored.ok().flatten().map(|_| conversation.clone());
                Some(problem.to_string())
            });
        }
        (workspace, resume) =
            app.conversation(switch.conversation.map_or(Resume::No, Resume::Id))?;
        // What /model and /effort chose holds for the next conversation too.
        models = left_with
            .await
            .unwrap_or_else(|_| agent::Models::connect(endpoint.clone(), &workspace.settings));
        greeting = switch.greeting;
        options = tui::Options { draft: switch.draft, screen: Some(screen), ..Default::default() };
    };
    // Ctrl-C in a `!command` reaches us too, and ends nothing.
    let must_end = signalled.now_or_never().is_some_and(|signal| signal != libc::SIGINT);
    for checkout in checkouts.iter().filter(|_| !must_end) {
        worktree::offer_ending(checkout, app).await?;
    }
    if Store::peek(&app.dirs.data)?
        .project_of(&conversation)?
        .is_some_and(|project| project.exists())
    {
        let profile: String =
            app.flags.profile.iter().map(|name| format!(" --profile {name}")).collect();
        print::out(format!(
            "to go on with this conversation: backstay resume {conversation}{profile}"
        ));
    }
    Ok(())
}

/// A key's command or a server's list can take a while, and there is no screen yet.
async fn resolve_aloud(workspace: &Workspace) -> Result<Option<Endpoint>, Problem> {
    let mut resolving = std::pin::pin!(model::resolve(&workspace.settings.model, workspace));
    if let Ok(found) = tokio::time::timeout(Duration::from_secs(1), &mut resolving).await {
        return found;
    }
    print::err("waiting for the model server's key or its list of models; ctrl-c stops");
    resolving.await
}

/// Shows the set-up screen until there is a model, and gives a line on what that did. `None` if the user leaves.
async fn find_model(
    app: &App,
    workspace: &mut Workspace,
) -> Result<Option<(Endpoint, Option<String>)>, Problem> {
    let mut error = None;
    let mut stored = None;
    loop {
        match resolve_aloud(workspace).await {
            Ok(Some(endpoint)) => return Ok(Some((endpoint, stored))),
            Ok(None) if stored.is_some() => return Err(no_model()),
            Ok(None) => {}
            Err(problem) if stored.take().is_some() => error = Some(problem.to_string()),
            Err(problem) => return Err(problem),
        }
        let providers: Vec<String> =
            model::hosted().iter().map(|provider| provider.name.clone()).collect();
        let roots = workspace.configured_roots()?;
        let projects =
            workspace.other_projects.iter().chain([&workspace.project]).map(|it| &it.path);
        let writable: Vec<_> =
            projects.chain(&roots).filter(|it| !app.dirs.home.starts_with(it)).collect();
        let installed =
            model::local::installed(&|path| writable.iter().any(|it| path.starts_with(it)));
        let servers: Vec<String> = installed.iter().map(|it| it.name().to_owned()).collect();
        let saved = match tui::setup::run(&providers, &servers, error.take().as_deref()).await? {
            Choice::Quit => return Ok(None),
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
            // The screen has taken over the signals, so Ctrl-C would otherwise do nothing.
            Choice::ChatGpt => tokio::select! {
                _ = termination()? => return Ok(None),
                signed_in = chatgpt::sign_in(&app.dirs, AccountChoice::Last) => signed_in,
            },
            Choice::Start(at) => {
                print::err(format!("starting {}…", servers[at]));
                installed[at].start(workspace).await
            }
            Choice::Server { url, model } => {
                model::name_server(workspace, &url, model.as_deref()).await
            }
        };
        match saved {
            Ok(sentence) => stored = Some(sentence),
            Err(problem) => error = Some(problem.to_string()),
        }
        workspace.settings = config::load(&app.dirs, &app.flags)?;
    }
}
