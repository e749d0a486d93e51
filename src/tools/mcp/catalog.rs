//! The servers that the user's config and the project name, and which of them may start.

use crate::config::{McpServer, McpTrust};
use crate::fs::files;
use crate::workspace::{Registration, Workspace};

pub const PROJECT_FILE: &str = ".mcp.json";

pub struct ServerEntry {
    pub name: String,
    pub is_projects: bool,
    pub server: McpServer,
    /// Why it does not start, if it does not.
    pub hold: Option<Hold>,
}

#[derive(PartialEq)]
pub enum Hold {
    Untrusted,
    Changed,
    /// It has grants, and the conversation has an injection hit.
    Hit,
    Off(&'static str),
    Faulty(String),
}

pub fn list(workspace: &Workspace) -> Vec<ServerEntry> {
    let own = &workspace.settings.mcp.servers;
    let entry = |name: &str, is_projects, server: &McpServer, hold| {
        let is_left_out = !workspace.settings.tools.has_some_of(&format!("mcp__{name}"));
        let hold = match hold {
            _ if is_left_out => Some(Hold::Off("the profile or tools.enabled leaves it out")),
            _ if server.disabled => Some(Hold::Off("it is disabled")),
            hold => hold,
        };
        ServerEntry { name: name.to_owned(), is_projects, server: server.clone(), hold }
    };
    let mut entries: Vec<ServerEntry> =
        own.iter().map(|(name, it)| entry(name, false, it, None)).collect();
    let file = workspace.project.path.join(PROJECT_FILE);
    if workspace.registration == Registration::Home || !file.exists() {
        return entries;
    }
    let json = files::read_up_to(&file, 1 << 20).ok_or(crate::config::McpFileError::Unreadable);
    let servers = json.and_then(|json| McpServer::all_in(&json));
    let trust = McpTrust::read(&workspace.dirs);
    for (name, read) in servers.unwrap_or_else(|why| [(PROJECT_FILE.to_owned(), Err(why))].into()) {
        let hold = match (&read, &trust) {
            _ if own.contains_key(&name) => Some(Hold::Off("your own has that name")),
            (Err(why), _) => Some(Hold::Faulty(why.to_string())),
            (_, Err(problem)) => Some(Hold::Faulty(problem.to_string())),
            (Ok(server), Ok(trust)) => match trust.holds(&workspace.project.path, &name, server) {
                Some(true) => None,
                Some(false) => Some(Hold::Changed),
                None => Some(Hold::Untrusted),
            },
        };
        entries.push(entry(&name, true, &read.unwrap_or_default(), hold));
    }
    entries
}

impl ServerEntry {
    pub fn awaits_trust(&self) -> bool {
        matches!(self.hold, Some(Hold::Untrusted | Hold::Changed))
    }

    pub fn why_held(&self) -> Option<String> {
        let fix = format!("`backstay mcp trust {}` trusts it", self.name);
        Some(match self.hold.as_ref()? {
            Hold::Untrusted => format!("not trusted; {fix}"),
            Hold::Changed => format!("changed since you trusted it; {fix}"),
            Hold::Hit => "not started after an injection hit; /trust clears that".to_owned(),
            Hold::Off(why) => format!("off: {why}"),
            Hold::Faulty(why) => format!("cannot be used: {why}"),
        })
    }

    /// Its whole command line, or its address.
    pub fn action(&self) -> String {
        let words = self.server.command.iter().chain(&self.server.args).map(String::as_str);
        let quoted = words.map(|word| shlex::try_quote(word).unwrap_or(word.into()));
        self.server.url.clone().unwrap_or_else(|| quoted.collect::<Vec<_>>().join(" "))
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
        facts.extend(write.iter().map(|folder| ("writes", folder.clone())));
        facts.extend(hosts.iter().map(|host| ("reaches", host.clone())));
        facts.extend(env.iter().map(|(name, value)| ("gets", format!("{name}={value}"))));
        facts.extend(headers.iter().map(|(name, value)| ("gets", format!("{name}: {value}"))));
        if self.action().contains("${") || facts.iter().any(|(_, fact)| fact.contains("${")) {
            facts.push(("note", "each ${NAME} is the value of your own variable".to_owned()));
        }
        facts.into_iter().map(|(label, fact)| (label.to_owned(), fact)).collect()
    }
}
