//! The way to a server: the pipes of a process in the sandbox, or HTTP through the proxy.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{RoleClient, RunningService, ServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::grants::{self, Filler};
use super::pipes::{MAX_MESSAGE, Pipes};
use crate::config::McpServer;
use crate::net::Web;
use crate::planner::{Scope, View};
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::problem::causes;
use crate::protocol::Host;
use crate::sandbox::{self, Invocation, Launch, Process, Role, Sandbox};
use crate::tools::fetch::fetcher;
use crate::tools::outcome::Failure;
use crate::tools::process;
use crate::undo::Undo;
use crate::workspace::Workspace;
use crate::workspace::capabilities::JobSees;

pub enum Link {
    Pipes(PipeReader, PipeWriter),
    Http(reqwest::Client, Box<StreamableHttpClientTransportConfig>),
}

/// What must last as long as the link.
pub enum Keeper {
    Process { process: Box<Process>, errors: PipeReader, view: Box<View> },
    Proxy(Web),
}

pub struct Opened {
    pub link: Link,
    pub keeper: Keeper,
    /// Its write grants beyond the usual write roots.
    pub beyond: Vec<Grant>,
}

pub fn open(
    sandbox: &Sandbox,
    undo: &Undo,
    server: &McpServer,
    workspace: &Workspace,
    writes: bool,
) -> Result<Opened, Failure> {
    match &server.url {
        Some(url) => dial(url, server, workspace),
        None => launch(sandbox, undo, server, workspace, writes),
    }
}

fn dial(url: &str, server: &McpServer, workspace: &Workspace) -> Result<Opened, Failure> {
    let mut filler = Filler::new(workspace);
    let (url, host) = fetcher::address(&filler.fill(url)?).map_err(Failure::error)?;
    let mut headers = HashMap::new();
    for (name, value) in &server.headers {
        let unfit = || format!("its header {name} holds a character that a header cannot");
        let mut value =
            HeaderValue::try_from(filler.fill_named(name, value)?).map_err(|_| unfit())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
    }
    let web = sandbox::web(workspace, vec![Grant::Host(host)], None)?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers)
        .max_json_response_size(MAX_MESSAGE)
        .max_sse_event_size(MAX_MESSAGE);
    let link = Link::Http(web.client.clone(), Box::new(config));
    Ok(Opened { link, keeper: Keeper::Proxy(web), beyond: Vec::new() })
}

fn launch(
    sandbox: &Sandbox,
    undo: &Undo,
    server: &McpServer,
    workspace: &Workspace,
    writes: bool,
) -> Result<Opened, Failure> {
    let mut filler = Filler::new(workspace);
    let words = server.command.iter().chain(&server.args).map(|word| filler.fill(word));
    let words: Vec<String> = words.collect::<Result<_, _>>()?;
    let variables =
        server.env.iter().map(|(name, it)| Ok((name.clone(), filler.fill_named(name, it)?)));
    let variables: Vec<(String, String)> = variables.collect::<Result<_, Failure>>()?;
    let shares_processes =
        workspace.capabilities.confines && workspace.capabilities.job_sees > JobSees::Nothing;
    if filler.has_secret && shares_processes {
        return Err(Failure::error("on this back end a command could read its secrets; use bwrap"));
    } else if writes && workspace.capabilities.writable.is_some() {
        return Err(Failure::error("with docker.writable no server can write; take out `write`"));
    }

    let view = sandbox.view(Scope::default())?;
    let mut folders = grants::folders(if writes { &server.write } else { &[] }, &view)?;
    let has_project = view.plan.at(&workspace.project.path).1.writes_through()
        && folders.contains(&workspace.project.path);
    let is_beyond = |folder: &&std::path::PathBuf| !view.plan.at(folder).1.writes_through();
    let beyond = folders.iter().filter(is_beyond).cloned().map(Grant::Write).collect();
    folders.retain(|folder| !has_project || is_beyond(&folder));
    let hosts = server.hosts.iter().filter_map(|host| Host::parse(host, 443)).map(Grant::Host);
    let grants = folders.into_iter().map(Grant::Write).chain(hosts).collect();
    let scope = {
        let named =
            words.iter().chain(variables.iter().map(|(_, value)| value)).map(String::as_str);
        Scope {
            read_only: !has_project,
            grants,
            opened: workspace.programs_named(named),
            ..Scope::default()
        }
    };

    let pipe = || io::pipe().map_err(|error| format!("cannot make a pipe: {error}"));
    let (input, requests) = pipe()?;
    let (answers, output) = pipe()?;
    let (log, errors) = pipe()?;
    let line = [r#"exec "$@""#, "mcp"].into_iter().chain(words.iter().map(String::as_str));
    let invocation = Invocation {
        arguments: process::bash(&line.collect::<Vec<_>>())?,
        folder: workspace.project.path.clone(),
        streams: [input.into(), output.into(), errors.into()],
    };
    let adjust = move |plan: &mut Plan| {
        plan.environment.set_unattended();
        variables.iter().for_each(|(name, value)| plan.environment.set(name, value));
    };
    let launch = Launch::new(scope, invocation, Role::Job).adjusting(adjust);
    let (process, view) = match writes {
        true => process::start(sandbox, undo, launch, None)?,
        false => sandbox.launch(launch)?,
    };
    let keeper = Keeper::Process { process: Box::new(process), errors: log, view: Box::new(view) };
    Ok(Opened { link: Link::Pipes(answers, requests), keeper, beyond })
}

/// Why the talk with a server ended.
#[derive(Debug, thiserror::Error)]
pub enum Gone {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it wants a login; put a token in its `headers`")]
    WantsLogin,
    #[error("it did not answer as an MCP server: {0}")]
    NoServer(String),
    #[error("it lists no tools: {0}")]
    NoTools(rmcp::ServiceError),
    #[error("it did not answer in {} s", .0.as_secs())]
    Silent(std::time::Duration),
    #[error("it closed the connection")]
    Closed,
    #[error("it was stopped")]
    Stopped,
}

impl Link {
    /// The client offers nothing: a server cannot ask the model or the user.
    pub async fn greet(self) -> Result<RunningService<RoleClient, ClientConfig>, Gone> {
        let us = Implementation::new("backstay", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(Default::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let greeted = match self {
            Self::Pipes(answers, requests) => {
                let pipes = Pipes::new(answers, requests);
                client.serve(pipes?).await
            }
            Self::Http(http, config) => {
                client.serve(StreamableHttpClientTransport::with_client(http, *config)).await
            }
        };
        greeted.map_err(|error| match error.is_authorization_required() {
            true => Gone::WantsLogin,
            false => Gone::NoServer(causes(&error)),
        })
    }
}
