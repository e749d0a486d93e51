//! Fits a command out for the proxy: the files and variables that send its tools there.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::logins::Logins;
use super::ssh::{self, UserSsh};
use super::{certificates, node};
use crate::config::NetworkMode;
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::net::{self, Gate, Upstream, own};
use crate::planner::View;
use crate::policy::environment::Variables;
use crate::policy::exit::{Grant, SecretUse};
use crate::policy::plan::Plan;
use crate::problem::Problem;
use crate::protocol::{Host, Login};
use crate::sandbox::jail::helper;
use crate::sandbox::jail::wire::{Proxy, WatchedInstall};
use crate::sandbox::launch::{Launch, Role};
use crate::sandbox::own_files::{binary, show};
use crate::secrets::stored;
use crate::workspace::folder::Leftovers;
use crate::workspace::locations::OWN_FOLDER;
use crate::workspace::{Folder, Workspace, registries};

/// Changes the plan, and returns what the launcher and the gateway need. `call` is its folder.
pub fn fit(
    plan: &mut Plan,
    workspace: &Arc<Workspace>,
    folder: &Folder,
    call: &Leftovers,
    role: &Role,
    grants: &[Grant],
) -> io::Result<(Proxy, net::Setup)> {
    let is_offline = matches!(role, Role::Observer);
    let has_network = workspace.settings.network.mode == NetworkMode::Proxy && !is_offline;
    let policy =
        workspace.policy.as_ref().filter(|_| !is_offline).map(|policy| policy.network.clone());
    let by_rule =
        if has_network && policy.is_none() { workspace.ruled_hosts() } else { Vec::new() };
    let exit_requests = match role {
        // Nobody widens a policy, so there is nobody to ask.
        _ if policy.is_some() => None,
        Role::Call(exit_requests) | Role::Wrapped(exit_requests) => Some(exit_requests.clone()),
        // A call requests an exit for these, so that the rule is named.
        Role::Job | Role::Server(_) | Role::Observer | Role::Alone => {
            plan.hosts.extend(by_rule.iter().filter(|_| !workspace.tainted).cloned());
            if let Role::Server(exit_requests) = role { Some(exit_requests.clone()) } else { None }
        }
    };
    plan.hosts.retain(|_| has_network);
    let is_forwarded = |host: &&Host| host.is_loopback() || host.address().is_some();
    // To forward is not to grant: a line that is no install requests an exit, as it would for any other mirror.
    let mirrors = match has_network && exit_requests.is_some() {
        true => registries::on_loopback(workspace, |path| !plan.at(path).1.writes_through()),
        false => Vec::new(),
    };
    let known = plan.hosts.iter().chain(&by_rule).chain(&mirrors);
    let forwards = known.filter(is_forwarded).map(Host::to_string).collect();
    // A rehearsal keeps the forwards, so that the gate hears of each connection and refuses it.
    if plan.is_rehearsal {
        plan.hosts.clear();
    }
    let logins = grants.iter().filter(|grant| policy.is_none() && matches!(grant, Grant::Login(_)));
    let is_call = exit_requests.is_some() && matches!(role, Role::Call(_) | Role::Wrapped(_));
    let may_use_ssh = is_call || logins.clone().any(|it| *it == Grant::Login(Login::SshAgent));
    let may_borrow = is_call || logins.clone().next().is_some();
    let granted = plan.hosts.iter().cloned().map(Grant::Host).chain(logins.cloned()).collect();

    let helpers = make_helpers_folder(folder)?;
    let user_ssh = if has_network { UserSsh::of(workspace) } else { UserSsh::default() };
    show(plan, helper::FOLDER, &helpers);
    if let Some(binary) = binary() {
        show(plan, helper::BINARY, &binary);
        add_logins(plan);
        if has_network {
            ssh::show_config(plan, workspace, &user_ssh, &helpers)?;
        }
        if has_network && may_borrow {
            plan.environment.set_git("http.proxy", own::BORROWERS_PROXY);
            certificates::trust_in_git(plan, workspace, &helpers)?;
        }
    }
    if has_network {
        node::add_proxy(&mut plan.environment);
        add_java(&mut plan.environment);
    }
    certificates::show_users(plan, workspace);
    // In a write root, a command could put a link to another of the host's sockets in its place.
    let agent = workspace.variables.paths("SSH_AUTH_SOCK").pop().filter(|_| may_use_ssh);
    let agent = agent
        .and_then(|path| path.canonicalize().ok())
        .filter(|real| !plan.at(real).1.writes_through());
    let has_key_files = user_ssh.has_key_files() || !plan.named_ssh_keys.is_empty();
    let has_keys = agent.is_some() || (may_use_ssh && has_key_files);
    let agent = has_keys.then(|| add_agent(plan, call)).transpose()?.map(|socket| (socket, agent));

    let password = call.password()?;
    let pass = exit_requests.as_ref().and_then(|exit_requests| exit_requests.install_pass.as_ref());
    // Without a supervisor the pass stays shut, so its key has no business in a container.
    let install = pass.filter(|_| workspace.capabilities.has_supervisor).and_then(|pass| {
        Some(WatchedInstall { watch: pass.terms.watch.clone()?, key: pass.key.clone() })
    });
    if install.is_some() {
        // Npm and Yarn would load their compiled code from `/tmp`, which an earlier command could have written.
        plan.environment.set("NODE_DISABLE_COMPILE_CACHE", "1");
        plan.environment.set("DISABLE_V8_COMPILE_CACHE", "1");
    }
    let mut bindings = bindings(grants);
    let wrapped = workspace.wrapped.iter().filter(|_| matches!(role, Role::Wrapped(_)));
    for key in wrapped.flat_map(|wrapped| &wrapped.keys) {
        let stand_in = stored::stand_in(&key.variable);
        plan.environment.set(&key.variable, &stand_in);
        let hosts = key.hosts.clone();
        bindings.push(net::Binding {
            stand_in,
            hosts,
            value: key.value.clone(),
            kind: net::Kind::Secret,
        });
    }
    let setup = net::Setup {
        password: password.clone(),
        gate: Gate::new(granted, exit_requests, has_network).under(policy.clone()),
        upstream: Upstream::of(&workspace.variables),
        lender: Arc::new(Logins::new(workspace.clone(), plan.clone(), helpers)),
        bindings,
        agent,
    };
    let policy = policy.filter(|_| has_network);
    Ok((Proxy { password, has_network, forwards, policy, install }, setup))
}

/// One folder for the conversation, since each mount costs every call.
fn make_helpers_folder(folder: &Folder) -> io::Result<PathBuf> {
    let helpers = folder.live().join("net");
    if helpers.join("backstay").exists() {
        return Ok(helpers);
    }
    folders::remove_tree(&helpers);
    fs::create_dir_all(helpers.join("bin"))?;
    for name in helper::NAMES {
        symlink(helper::BINARY, helpers.join(name))?;
    }
    fs::write(helpers.join(node::SCRIPT_NAME), node::SCRIPT)?;
    fs::write(helpers.join("backstay"), "")?;
    Ok(helpers)
}

fn add_logins(plan: &mut Plan) {
    let environment = &mut plan.environment;
    let folder = helper::FOLDER;
    // The user's own helpers find nothing in here, and one could store what was lent.
    environment.set_git("credential.helper", "");
    environment.set_git("credential.helper", format!("{folder}/credential"));
    environment.set_git("gpg.openpgp.program", format!("{folder}/gpg"));
    environment.set_git("gpg.ssh.program", format!("{folder}/ssh-keygen"));
    let (mut path, ours): (Vec<PathBuf>, _) = (
        environment.get("PATH").iter().flat_map(std::env::split_paths).collect(),
        Path::new(folder).join("bin"),
    );
    path.retain(|folder| *folder != ours);
    if let Some(at) =
        path.iter().position(|folder| folder.is_absolute() && folder.join("gh").is_file())
    {
        path.insert(at, ours);
        environment
            .0
            .extend(std::env::join_paths(path).or_warn().map(|path| ("PATH".into(), path)));
    }
}

/// The JVM does not read the usual variables. This one makes it print a "Picked up" line, but is the
/// only way that reaches every JVM and sets the system properties that Gradle and Maven read.
fn add_java(environment: &mut Variables) {
    const VARIABLE: &str = "JAVA_TOOL_OPTIONS";
    let host = own::DOOR.ip();
    let port = own::DOOR.port();
    let options = ["http", "https"]
        .map(|kind| format!("-D{kind}.proxyHost={host} -D{kind}.proxyPort={port}"))
        .join(" ");
    let mut value = environment.get(VARIABLE).map(OsString::from).unwrap_or_default();
    if !value.to_string_lossy().contains(&options) {
        value.push(if value.is_empty() { options } else { format!(" {options}") });
        environment.set(VARIABLE, value);
    }
}

fn bindings(grants: &[Grant]) -> Vec<net::Binding> {
    let known = stored::loaded();
    let bound = grants.iter().filter_map(Grant::secret).filter(|used| used.is_bound());
    let binding = |used: &SecretUse| {
        let stand_in = stored::stand_in(&used.name);
        let hosts = used.hosts.clone();
        let value = known.get(&used.name)?.value.clone()?;
        Some(net::Binding { stand_in, hosts, value, kind: net::Kind::Secret })
    };
    bound.filter_map(binding).collect()
}

/// The socket is mounted for this call alone, so no job can find it.
fn add_agent(plan: &mut Plan, call: &Leftovers) -> io::Result<UnixListener> {
    let (socket, listener) = call.agent()?;
    let at = Path::new(OWN_FOLDER).join("agent");
    show(plan, &at, &socket);
    plan.environment.set("SSH_AUTH_SOCK", &at);
    plan.sockets.push(at);
    Ok(listener)
}

/// The helpers for logins, Node and the JVM need mounts and the host's libraries, so only the proxy is taken.
pub fn bare_proxy(
    view: &mut View,
    launch: &Launch,
    folder: &Folder,
    call: &Leftovers,
) -> Result<(Proxy, net::Setup), Problem> {
    let mut fitted = view.plan.clone();
    let (proxy, setup) =
        fit(&mut fitted, &view.workspace, folder, call, &launch.role, &launch.scope.grants)
            .map_err(|error| Problem::caused("cannot set up the command's proxy", &error))?;
    view.plan.hosts = fitted.hosts;
    Ok((proxy, net::Setup { agent: None, ..setup }))
}
