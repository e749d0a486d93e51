//! The servers that the user's config and the project name, and which of them may start.

use crate::config::mcp::project_file::{self, Described};
use crate::config::mcp::server::slug;
use crate::config::{Distrust, McpServer, PeerSettings, ProjectTrust, Subject};
use crate::problem::Problem;
use crate::tools::finding::{Finding, Kind};
use crate::workspace::{Registration, Workspace};

pub const PROJECT_FILE: &str = ".mcp.json";

pub struct ServerEntry {
    pub name: String,
    pub is_projects: bool,
    pub server: McpServer,
    /// Why it does not start, if it does not.
    pub hold: Option<Hold>,
    /// Its fields that mean nothing to Backstay.
    pub ignored: Vec<String>,
}

#[derive(PartialEq)]
pub enum Hold {
    Distrust(Distrust),
    /// It has grants, and the conversation has an injection hit.
    Hit,
    Off(&'static str),
    Faulty(String),
}

/// The user's own come first, so that a project cannot take one's place.
pub fn list(workspace: &Workspace) -> Vec<ServerEntry> {
    let own = workspace.settings.mcp.servers.iter().map(|(name, server)| ServerEntry {
        name: name.clone(),
        is_projects: false,
        server: server.clone(),
        hold: None,
        ignored: Vec::new(),
    });
    let mut entries: Vec<ServerEntry> = Vec::new();
    for mut entry in own.chain(of_project(workspace)) {
        let word = slug(&entry.name);
        let rival = entries.iter().find(|other| slug(&other.name) == word);
        entry.hold = match rival {
            _ if !workspace.settings.tools.has_some_of(&format!("mcp__{word}")) => {
                Some(Hold::Off("the profile or tools.enabled leaves it out"))
            }
            _ if entry.server.disabled => Some(Hold::Off("it is disabled")),
            Some(rival) if rival.name == entry.name && !rival.is_projects => {
                Some(Hold::Off("your own has that name"))
            }
            Some(rival) => Some(Hold::Faulty(format!(
                "its tools would have the names of {}'s; rename one",
                rival.name
            ))),
            None => entry.hold,
        };
        entries.push(entry);
    }
    entries
}

fn of_project(workspace: &Workspace) -> Vec<ServerEntry> {
    let project = &workspace.project.path;
    let file = project.join(PROJECT_FILE);
    if workspace.registration == Registration::Home || file.symlink_metadata().is_err() {
        return Vec::new();
    }
    let described = project_file::read(&file).unwrap_or_else(|why| {
        vec![Described { name: PROJECT_FILE.to_owned(), server: Err(why), ignored: Vec::new() }]
    });
    let trust = ProjectTrust::read(&workspace.dirs);
    let peers = PeerSettings::read(&workspace.dirs.home, project, &workspace.folder);
    let turned_off: Vec<String> =
        peers.iter().flat_map(|it| it.list("/disabledMcpjsonServers")).collect();
    let entry = |Described { name, server, ignored }| {
        let hold = match (&server, &trust) {
            _ if turned_off.contains(&name) => Some(Hold::Off("disabledMcpjsonServers names it")),
            (Err(why), _) => Some(Hold::Faulty(why.to_string())),
            (_, Err(problem)) => Some(Hold::Faulty(problem.to_string())),
            (Ok(server), Ok(trust)) => trust
                .doubts(
                    workspace.origin(),
                    Subject::Server(&name),
                    &ProjectTrust::fingerprint(server),
                )
                .map(Hold::Distrust),
        };
        ServerEntry { name, is_projects: true, server: server.unwrap_or_default(), hold, ignored }
    };
    described.into_iter().map(entry).collect()
}

impl ServerEntry {
    pub fn awaits_trust(&self) -> bool {
        matches!(self.hold, Some(Hold::Distrust(_)))
    }

    /// Trusts it as it is now.
    pub fn set_trust(&self, workspace: &Workspace) -> Result<(), Problem> {
        let fingerprint = Some(ProjectTrust::fingerprint(&self.server));
        ProjectTrust::set(
            &workspace.dirs,
            workspace.origin(),
            Subject::Server(&self.name),
            fingerprint,
        )
        .map(drop)
    }

    pub fn why_held(&self) -> Option<String> {
        let name = shlex::try_quote(&self.name).unwrap_or_default();
        Some(match self.hold.as_ref()? {
            Hold::Distrust(distrust) => distrust.advice(&format!("backstay mcp trust {name}")),
            Hold::Hit => "not started after an injection hit; /trust clears that".to_owned(),
            Hold::Off(why) => format!("off: {why}"),
            Hold::Faulty(why) => format!("cannot be used: {why}"),
        })
    }

    /// The prompt that a command's name stands for, if that starts with this server's.
    pub fn prompt_in<'a>(&self, command: &'a str) -> Option<&'a str> {
        let server = slug(&self.name);
        [format!("{server}:"), format!("mcp__{server}__")]
            .iter()
            .find_map(|start| command.strip_prefix(start))
    }

    pub fn source(&self) -> &'static str {
        if self.is_projects { PROJECT_FILE } else { "your config" }
    }

    pub fn finding(&self) -> Finding {
        let mut finding = Finding::new(Kind::Server, &self.name, self.source());
        finding.notes.extend(self.ignored.iter().map(|field| format!("`{field}` has no effect")));
        match &self.hold {
            None => finding,
            Some(Hold::Off(why)) => finding.unused(why),
            Some(Hold::Faulty(why)) => finding.faulty(why),
            Some(_) => finding.faulty(self.why_held().unwrap_or_default()),
        }
    }

    /// All that it would get, with labels.
    pub fn facts(&self, workspace: &Workspace) -> Vec<(String, String)> {
        let McpServer { env, headers, hosts, write, url, .. } = &self.server;
        let place = match url {
            Some(_) => "at that address, and gets whatever the model sends it",
            None if workspace.capabilities.confines => {
                "in the sandbox, and reads what a command can"
            }
            None => "with no sandbox, and your full rights",
        };
        let mut facts = vec![("runs", place.to_owned())];
        facts.extend(self.server.cwd.iter().map(|folder| ("in", folder.clone())));
        facts.extend(write.iter().map(|folder| ("writes", folder.clone())));
        facts.extend(hosts.iter().map(|host| ("reaches", host.clone())));
        facts.extend(env.iter().map(|(name, value)| ("gets", format!("{name}={value}"))));
        facts.extend(headers.iter().map(|(name, value)| ("gets", format!("{name}: {value}"))));
        let client_secret = self.server.oauth.iter().flat_map(|oauth| &oauth.client_secret);
        facts.extend(
            client_secret.map(|secret| ("gets", format!("the OAuth client secret {secret}"))),
        );
        if action(&self.server).contains("${") || facts.iter().any(|(_, fact)| fact.contains("${"))
        {
            facts.push(("note", "each ${NAME} is the value of your own variable".to_owned()));
        }
        facts.into_iter().map(|(label, fact)| (label.to_owned(), fact)).collect()
    }
}

/// A server's whole command line, or its address.
pub fn action(server: &McpServer) -> String {
    let words = server.command.iter().chain(&server.args).map(String::as_str);
    let quoted = words.map(|word| shlex::try_quote(word).unwrap_or(word.into()));
    server.url.clone().unwrap_or_else(|| quoted.collect::<Vec<_>>().join(" "))
}
