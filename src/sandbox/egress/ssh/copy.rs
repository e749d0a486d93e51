//! The sandbox's copy of the system's `ssh_config`, which reaches ssh, scp, rsync and git alike. It
//! has the user's settings, then the way to the proxy, then the system's own: the first value counts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::keys::Key;
use super::{DEFAULT_KEYS, UserSsh};
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing};
use crate::policy::ssh_config::Substitutes;
use crate::sandbox::jail::helper;
use crate::sandbox::own_files;
use crate::workspace::Workspace;

const SYSTEM_CONFIGS: [&str; 2] = ["/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config"];

/// `helpers` is the folder that commands see as `helper::FOLDER`.
pub fn show_config(
    plan: &mut Plan,
    workspace: &Workspace,
    user: &UserSsh,
    helpers: &Path,
) -> io::Result<()> {
    // Ssh runs its `ProxyCommand` with this shell, and a service account has none.
    let shell = plan.environment.get("SHELL").map(Path::new);
    if shell.is_some_and(|shell| shell.ends_with("nologin") || shell.ends_with("false")) {
        plan.environment.set("SHELL", "/bin/sh");
    }
    let name = store(helpers, &text(workspace, user, &store_public_keys(user, helpers)?), "")?;
    let found = SYSTEM_CONFIGS.iter().find_map(|path| Path::new(path).canonicalize().ok());
    match found.filter(|path| {
        plan.at(path).1.access == Access::Read && plan.above(path).backing == Backing::Host
    }) {
        Some(path) => own_files::show(plan, path, &helpers.join(name)),
        None => {
            let command = format!("ssh -F {}/{name}", helper::FOLDER);
            plan.environment.0.entry("GIT_SSH_COMMAND".into()).or_insert(command.into());
        }
    }
    Ok(())
}

/// For each key file, the path that stands for it in the sandbox. Only that path's `.pub` exists,
/// which is enough for ssh to pick the key from the agent.
fn store_public_keys<'a>(
    user: &'a UserSsh,
    helpers: &Path,
) -> io::Result<HashMap<&'a str, String>> {
    let mut stand_ins = HashMap::new();
    for file in &user.key_files {
        if let Some(line) = Key::read(&file.path).public_line() {
            let name = store(helpers, &line, ".pub")?;
            stand_ins.insert(file.written.as_str(), format!("{}/{name}", helper::FOLDER));
        }
    }
    Ok(stand_ins)
}

/// Names a file by its content, so that a running job keeps its copy when the user edits the
/// config, and a spare sandbox with the old one is not used. Gives the name, less `ending`.
fn store(helpers: &Path, content: &str, ending: &str) -> io::Result<String> {
    let name = format!("ssh-{:.16}", blake3::hash(content.as_bytes()).to_hex().as_str());
    let path = helpers.join(format!("{name}{ending}"));
    if !path.exists() {
        let partial: PathBuf = path.with_added_extension("part");
        fs::write(&partial, content)?;
        fs::rename(partial, path)?;
    }
    Ok(name)
}

fn text(workspace: &Workspace, user: &UserSsh, stand_ins: &HashMap<&str, String>) -> String {
    let home =
        workspace.dirs.home.to_str().filter(|path| !path.contains(['"', '%', '$', '\\', '\n']));
    let home = home.unwrap_or("~");
    let proxy_command = format!("{}/connect %h %p", helper::FOLDER);
    let identity = |written: &str| stand_ins.get(written).cloned();
    let substitutes = Substitutes { proxy_command: &proxy_command, home, identity: &identity };
    let mut lines = vec![
        user.config.render(&substitutes),
        "Match all".to_owned(),
        format!("ProxyCommand {proxy_command}"),
        format!("UserKnownHostsFile \"{home}/.ssh/known_hosts\""),
        "UpdateHostKeys no".to_owned(),
    ];
    let defaults = DEFAULT_KEYS.into_iter().filter_map(identity);
    lines.extend(defaults.map(|path| format!("IdentityFile {path}")));
    let system = SYSTEM_CONFIGS.iter().find_map(|path| fs::read_to_string(path).ok());
    // In the sandbox root's files seem to be a stranger's, and ssh refuses to include those.
    let is_kept = |line: &&str| !line.trim_start().to_ascii_lowercase().starts_with("include");
    lines.extend(system.unwrap_or_default().lines().filter(is_kept).map(str::to_owned));
    lines.join("\n") + "\n"
}
