//! `backstay acp`: gives the protocol's front end its conversations, each in the folder that the client names.

use std::path::Path;

use agent_client_protocol::v1::schema::McpServer as ClientServer;

use super::app::{App, Resume, no_model};
use super::runtime::termination;
use crate::acp::{self, Conversations, OpenError, Opened, Place, Stored, Wanted};
use crate::config::McpServer;
use crate::config::mcp::server::MAX_SERVERS;
use crate::problem::Problem;
use crate::store::Store;
use crate::text::first_line;
use crate::workspace::Workspace;
use crate::workspace::current::real_folder;
use crate::{agent, model};

pub async fn run(mut app: App, continues: bool) -> Result<(), Problem> {
    if continues {
        return Err(Problem::usage("--continue does not go with acp")
            .fix("leave it out; the client opens a stored conversation with session/load"));
    }
    // Otherwise a relative name would mean a file in each session's own project.
    app.policy.policy = app.policy.policy.take().map(|file| app.path(Some(file))).transpose()?;
    acp::serve(app, termination()?).await
}

impl Conversations for App {
    async fn open(&self, wanted: Wanted) -> Result<Opened, OpenError> {
        let Wanted { folder, id, was_open, servers } = wanted;
        let place = Place { folder: folder.clone(), home: self.dirs.home.clone() };
        let mut app = App { folder, ..self.clone() };
        let mut remarks = Vec::new();
        for server in servers {
            if let Err(problem) = add_server(&mut app, server) {
                remarks.push(format!("warning: {problem}"));
            }
        }
        let resume = id.clone();
        let (app, workspace) = blocking(move || {
            find_workspace(&mut app, resume, was_open).map(|workspace| (app, workspace))
        })
        .await?;
        let endpoint = model::resolve(&workspace.settings.model, &workspace).await?;
        let endpoint = endpoint.ok_or_else(|| OpenError::NoModel(no_model()))?;
        let mut setup = app.setup(workspace, endpoint, id, true);
        remarks.extend(setup.greeting.take());
        let started = blocking(move || Ok(agent::start(setup)?)).await?;
        Ok(Opened { id: started.conversation, handle: started.handle, place, remarks })
    }

    fn list(&self, folder: Option<&Path>) -> Result<Vec<Stored>, Problem> {
        let store = Store::peek(&self.dirs.data)?;
        let projects = match folder {
            Some(folder) if !folder.is_dir() => Vec::new(),
            Some(folder) => vec![self.workspace_at(folder)?.0.project],
            None => store.projects()?,
        };
        let mut all = Vec::new();
        for project in projects {
            all.extend(store.overviews(&project.path)?.into_iter().map(|overview| Stored {
                id: overview.id,
                folder: folder.unwrap_or(&project.path).to_owned(),
                title: first_line(&overview.prompts),
                age: overview.age,
            }));
        }
        Ok(all)
    }
}

/// Pulling an image or starting a sandbox must not hold up the other sessions.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
) -> Result<T, OpenError> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Problem::caused("cannot open the conversation", &error))?
}

fn find_workspace(
    app: &mut App,
    id: Option<String>,
    was_open: bool,
) -> Result<Workspace, OpenError> {
    let resume = match id {
        Some(id) if Store::peek(&app.dirs.data)?.project_of(&id)?.is_some() => Resume::Id(id),
        Some(_) if !was_open => return Err(OpenError::NotFound),
        _ => Resume::No,
    };
    let (workspace, _) = app.conversation(resume)?;
    // At the screen, a stored conversation leads to its own project. An editor would go on showing this one.
    if workspace.folder != real_folder(&app.folder)? {
        let project = app.dirs.show(&workspace.project.path);
        let problem = Problem::usage(format!("that conversation belongs to {project}"));
        return Err(problem.fix("open that folder in the editor").into());
    }
    Ok(workspace)
}

/// The server gets no hosts and no folder to write, since the protocol has no way to grant any.
fn add_server(app: &mut App, server: ClientServer) -> Result<(), Problem> {
    let (name, server) = match server {
        ClientServer::Stdio(it) => {
            let command = Some(it.command.display().to_string());
            let env = it.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            (it.name, McpServer { command, args: it.args, env, ..McpServer::default() })
        }
        ClientServer::Http(it) => {
            let headers =
                it.headers.into_iter().map(|header| (header.name, header.value)).collect();
            (it.name, McpServer { url: Some(it.url), headers, ..McpServer::default() })
        }
        ClientServer::Sse(it) => {
            (it.name, McpServer { kind: Some("sse".into()), ..Default::default() })
        }
        _ => (String::new(), McpServer::default()),
    };
    let left_out = format!("the editor's MCP server {} is left out", first_line(&name));
    server.check(&name).map_err(|flaw| flaw.in_source(&left_out))?;
    let servers = &mut app.flags.mcp_servers;
    if servers.len() == MAX_SERVERS || servers.contains_key(&name) {
        return Err(Problem::usage(left_out)
            .fix(format!("give it up to {MAX_SERVERS} servers, each with a name of its own")));
    }
    servers.insert(name, server);
    Ok(())
}
