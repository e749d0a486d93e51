//! The way to a server: the pipes of a process in the sandbox, or HTTP through the proxy.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::sync::mpsc::UnboundedReceiver;

use super::grants::{self, Filler};
use super::login::Login;
use super::pipes::MAX_MESSAGE;
use crate::config::McpServer;
use crate::net::{ExitRequest, ExitRequests, Web};
use crate::planner::{Scope, View};
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::protocol::Host;
use crate::sandbox::{self, Invocation, Launch, Process, Role, Sandbox};
use crate::tools::fetch::fetcher;
use crate::tools::outcome::Failure;
use crate::tools::process;
use crate::undo::Undo;
use crate::workspace::Workspace;
use crate::workspace::capabilities::JobSees;

/// After 1, 2 and 4 seconds.
const MAX_RETRIES: usize = 3;

pub enum Link {
    Pipes(PipeReader, PipeWriter),
    Http {
        http: reqwest::Client,
        config: Box<StreamableHttpClientTransportConfig>,
        login: Option<Box<Login>>,
    },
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
    /// For one that may have to be downloaded: the hosts that it wants.
    pub exit_queue: Option<UnboundedReceiver<ExitRequest>>,
}

/// With `has_judge`, a conversation takes up the exits of a download.
pub fn open(
    sandbox: &Sandbox,
    undo: &Undo,
    server: &McpServer,
    workspace: &Workspace,
    writes: bool,
    has_judge: bool,
) -> Result<Opened, Failure> {
    match &server.url {
        Some(url) => dial(url, server, workspace),
        None => launch(sandbox, undo, server, workspace, writes, has_judge),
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
    let login = match headers.contains_key(&AUTHORIZATION) {
        true => None,
        false => Login::stored(&workspace.dirs, &url)?.map(Box::new),
    };
    let hosts = [host].into_iter().chain(login.as_ref().and_then(|login| login.token_host()));
    let web = sandbox::web(workspace, hosts.map(Grant::Host).collect(), None)?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers)
        .max_json_response_size(MAX_MESSAGE)
        .max_sse_event_size(MAX_MESSAGE);
    // rmcp would try for ever to take up a broken stream, and its call would wait.
    let mut retries = ExponentialBackoff::default();
    retries.max_times = Some(MAX_RETRIES);
    config.retry_config = Arc::new(retries);
    let link = Link::Http { http: web.client.clone(), config: Box::new(config), login };
    Ok(Opened { link, keeper: Keeper::Proxy(web), beyond: Vec::new(), exit_queue: None })
}

fn launch(
    sandbox: &Sandbox,
    undo: &Undo,
    server: &McpServer,
    workspace: &Workspace,
    writes: bool,
    has_judge: bool,
) -> Result<Opened, Failure> {
    let mut filler = Filler::new(workspace);
    let words = server.command.iter().chain(&server.args).map(|word| filler.fill(word));
    let words: Vec<String> = words.collect::<Result<_, _>>()?;
    let variables =
        server.env.iter().map(|(name, it)| Ok((name.clone(), filler.fill_named(name, it)?)));
    let variables: Vec<(String, String)> = variables.collect::<Result<_, Failure>>()?;
    let cwd = server.cwd.as_deref().map(|written| filler.fill(written)).transpose()?;
    let folder = cwd
        .as_deref()
        .map_or(Ok(workspace.project.path.clone()), |it| grants::working_folder(it, workspace))?;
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
        let named = named.chain(folder.to_str());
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
    let invocation = Invocation::new(
        process::bash(&line.collect::<Vec<_>>())?,
        folder,
        [input.into(), output.into(), errors.into()],
    );
    let adjust = move |plan: &mut Plan| {
        plan.environment.set_unattended();
        variables.iter().for_each(|(name, value)| plan.environment.set(name, value));
    };
    let (exit_requests, exit_queue) = downloads(&words).then(ExitRequests::new).unzip();
    let exit_queue = exit_queue.filter(|_| has_judge);
    let launch = Launch::new(scope, invocation, exit_requests.map_or(Role::Job, Role::Server))
        .adjusting(adjust);
    let (process, view) = match writes {
        true => process::start(sandbox, undo, launch, None)?,
        false => sandbox.launch(launch)?,
    };
    let keeper = Keeper::Process { process: Box::new(process), errors: log, view: Box::new(view) };
    Ok(Opened { link: Link::Pipes(answers, requests), keeper, beyond, exit_queue })
}

/// Whether its command fetches the server from a registry, as `npx` and `uvx` do.
fn downloads(words: &[String]) -> bool {
    const FETCHERS: [&str; 12] =
        ["npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "bun", "deno", "uvx", "uv", "pipx", "go"];
    let mut programs = words.iter().flat_map(|word| word.split_whitespace());
    programs.any(|word| FETCHERS.contains(&word.rsplit('/').next().unwrap_or(word)))
}
