//! The hosts that a wrapped program reaches unasked, and the host of each of its keys.
//!
//! Beside the table, only what the user wrote counts: their variables, and the program's own files of
//! settings, which are floors. A project's files could name a stranger's server.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use url::Url;

use super::scripts::objects;
use crate::config::Assistant;
use crate::policy::environment::Variables;
use crate::problem::Problem;
use crate::protocol::Host;
use crate::workspace::wrapped::BoundKey;

#[derive(Default)]
pub struct Endpoints {
    pub hosts: BTreeSet<Host>,
    pub keys: Vec<BoundKey>,
}

pub fn hosts_of(names: &[String]) -> impl Iterator<Item = Host> {
    names.iter().filter_map(|name| Host::parse(name, 443))
}

pub fn find(
    assistant: &Assistant,
    settings: &[Value],
    variables: &Variables,
) -> Result<Endpoints, Problem> {
    let variable = |name: &str| variables.get(name)?.to_str().filter(|value| !value.is_empty());
    let mut hosts = BTreeSet::from_iter(hosts_of(&assistant.hosts));
    // Each variable of a key, and the URL that it is for.
    let mut uses: Vec<(&str, String)> = Vec::new();
    for key in &assistant.keys {
        let named = |name: &String| match name.starts_with('/') {
            true => settings.iter().find_map(|tree| tree.pointer(name)?.as_str()),
            false => variable(name),
        };
        let moved = key.moved_by.iter().find_map(named);
        hosts.extend(moved.and_then(host_of));
        let url = moved.map_or_else(|| format!("https://{}", key.host), str::to_owned);
        uses.extend(key.variables.iter().map(|name| (name.as_str(), url.clone())));
    }
    for provider in settings.iter().flat_map(objects) {
        let field = |name| provider.get(name).and_then(Value::as_str);
        let Some(url) = field("base_url").or(field("baseURL")) else { continue };
        hosts.extend(host_of(url));
        // As Codex and opencode name the variable of a provider that the user has added.
        let name =
            field("env_key").or_else(|| field("apiKey")?.strip_prefix("{env:")?.strip_suffix('}'));
        uses.extend(name.map(|name| (name, url.to_owned())));
    }
    let mut keys = BTreeMap::new();
    for (name, url) in uses {
        let Some((value, host)) = variable(name).zip(host_of(&url)) else { continue };
        if !url.starts_with("https://") && !host.is_loopback() {
            return Err(Problem::usage(format!("{name} would go to {host} without TLS")).fix(
                format!("use an https:// address; or unset {name}, if that server needs no key"),
            ));
        }
        hosts.insert(host.clone());
        let new =
            || BoundKey { variable: name.to_owned(), value: value.to_owned(), hosts: Vec::new() };
        keys.entry(name).or_insert_with(new).hosts.push(host);
    }
    Ok(Endpoints { hosts, keys: keys.into_values().collect() })
}

fn host_of(url: &str) -> Option<Host> {
    Host::of_url(&Url::parse(url).ok()?)
}
