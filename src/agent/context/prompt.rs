//! What the model is told. The system prompt and the tools never change, so that providers can cache
//! them; what does change comes with the user's messages.

use crate::config::NetworkMode;
use crate::policy::environment::leads_to_host;
use crate::protocol::{Mode, ToolSpec};
use crate::sandbox::backend;
use crate::secrets::stored::{self, HANDLE, Secret};
use crate::workspace::{Registration, Workspace};

pub fn system(tools: &[ToolSpec], workspace: &Workspace) -> String {
    let limits = match tools.iter().any(|tool| tool.name == "shell") {
        true if workspace.is_disposable() => include_str!("../../../assets/disposable-prompt.md"),
        true => include_str!("../../../assets/sandbox-prompt.md"),
        false => include_str!("../../../assets/no-shell-prompt.md"),
    };
    include_str!("../../../assets/system-prompt.md").replace("LIMITS", limits)
}

/// What some tools need, and not every machine or project has.
#[derive(Clone, Copy)]
pub struct Available {
    pub python: bool,
    pub skills: bool,
    pub language_servers: bool,
}

pub fn tools(workspace: &Workspace, available: Available) -> Vec<ToolSpec> {
    let mut tools = crate::tools::specs();
    tools.retain(|tool| match tool.name.as_str() {
        name if !workspace.settings.tools.has(name) => false,
        "skill" => available.skills,
        "find_symbol" => available.language_servers,
        "fetch_url" => workspace.settings.network.mode != NetworkMode::None,
        "run_python" => available.python,
        _ => true,
    });
    if let Some(python) = tools.iter_mut().find(|tool| tool.name == "run_python") {
        let folders = workspace.settings.python.writable.join(", ");
        python.description = python
            .description
            .replace("FOLDERS", if folders.is_empty() { "nothing else" } else { &folders });
    }
    let shell = tools.iter_mut().find(|tool| tool.name == "shell");
    if let Some(shell) = shell.filter(|_| workspace.is_disposable()) {
        leave_out_sandbox(shell);
    }
    tools
}

fn leave_out_sandbox(shell: &mut ToolSpec) {
    shell.description = (shell.description.replace(" in the sandbox", ""))
        .replace("Its processes end with it, so start", "Start");
    if let Some(properties) = shell.parameters["properties"].as_object_mut() {
        properties.shift_remove("needs");
    }
}

/// By its name, since OpenAI's models are also served by others.
pub fn knows_patches(model: &str) -> bool {
    let name = model.to_lowercase();
    name.split(['/', ':', '.']).any(|part| {
        let is_o_series =
            part.strip_prefix('o').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        is_o_series || part.starts_with("gpt-") || part.contains("codex")
    })
}

pub fn context(workspace: &Workspace, mode: Mode, contained: bool, attached: bool) -> String {
    let mut lines =
        vec![format!("Working folder: {} (Linux)", workspace.inside(&workspace.folder).display())];
    let mut add = |applies: bool, line: &str| lines.extend(applies.then(|| line.to_owned()));
    add(
        workspace.project.path != workspace.folder,
        &format!("Project: {}", workspace.inside(&workspace.project.path).display()),
    );
    add(
        true,
        match mode {
            Mode::Auto => "Mode: auto.",
            Mode::Cautious => {
                "Mode: cautious. The user is asked before each edit, and each command that is not plainly read-only."
            }
            Mode::Plan => {
                "Mode: plan. The project is read-only. Explore, then propose a plan; change nothing."
            }
        },
    );
    let allowed = workspace.policy.iter().flat_map(|policy| policy.allowed(&workspace.dirs));
    add(
        workspace.policy.is_some(),
        &format!(
            "A policy file is in force, and `needs` cannot widen it. You can read the working folder and the system's programs, write $TMPDIR{}. Nothing else is there.",
            allowed.map(|entry| format!("; {entry}")).collect::<String>()
        ),
    );
    add(
        workspace.registration != Registration::Registered
            && workspace.policy.is_none()
            && !workspace.is_disposable(),
        "This folder is not a registered project, so it is read-only.",
    );
    add(
        !contained,
        "The sandbox cannot run here, so each command needs the user's consent. Prefer the file tools.",
    );
    let files = &workspace.settings.files;
    add(files.workspace_only, "The file tools reach only the project.");
    add(
        files.unasked_writes.is_some(),
        &format!(
            "A write needs the user's approval, except to: {}",
            files.unasked_writes.as_deref().unwrap_or_default().join(", ")
        ),
    );
    add(
        !workspace.settings.workspace.expose_paths,
        "The real places of the home folder and the project are hidden from you, also within files. The names that you see in their stead work in paths and commands.",
    );
    add(
        workspace.tainted,
        "A tool result may have held a prompt injection, so the user now decides all that leaves the sandbox, package installs too.",
    );
    // The back end matters only to commands.
    let has_commands = workspace.settings.tools.has("shell");
    for line in backend::describe(&workspace.settings).for_model {
        add(has_commands, &line);
    }
    // A program that lacks one of these goes on with another database, and seems to succeed.
    let passed = workspace.variables.contained(&workspace.settings.sandbox);
    let is_address =
        |name: &String| ["_URL", "_URI", "_DSN"].iter().any(|ending| name.ends_with(ending));
    let withheld: Vec<String> = workspace
        .variables
        .withheld_from(&passed)
        .filter(|name| is_address(name) && !leads_to_host(name))
        .take(8)
        .collect();
    add(
        !withheld.is_empty() && has_commands && workspace.capabilities.confines,
        &format!("The user has set these, and commands do not get them: {}", withheld.join(", ")),
    );
    let network = &workspace.settings.network;
    add(network.mode == NetworkMode::None, "The network is switched off; no host can be granted.");
    add(
        network.mode == NetworkMode::Proxy && !workspace.open_hosts().is_empty(),
        &format!("Commands can reach: {}", network.allow.join(", ")),
    );
    add(
        !attached,
        "Nobody is attached: what only the user could allow is refused, and you will get no answers.",
    );
    lines.extend(of_secrets(workspace));
    format!("<backstay>\n{}\n</backstay>", lines.join("\n"))
}

/// What the model is told of them.
pub fn of_secrets(workspace: &Workspace) -> Option<String> {
    let settings = &workspace.settings.secrets;
    let known = stored::loaded();
    let describe = |secret: &Secret| {
        let name = secret.name();
        let hosts = secret.hosts(settings);
        let commands: Vec<String> =
            settings.of(name).flat_map(|it| &it.commands).map(|it| format!("`{it}`")).collect();
        let mut line = format!("\n- {HANDLE}{name}");
        if !hosts.is_empty() {
            line += &format!("; works only in HTTP request headers to {}", hosts.join(", "));
        }
        if !commands.is_empty() {
            line += &format!(
                "; needs no consent in a lone {}, with no pipe or redirection",
                commands.join(" or ")
            );
        }
        line
    };
    (settings.enabled && !known.list.is_empty()).then(|| {
        format!(
            "Secrets: write one in a shell command, as in TOKEN={HANDLE}NAME program. You never see a value, a use may need consent, and such a call's cd and exports do not last.{}",
            known.list.iter().map(describe).collect::<String>()
        )
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::{Dirs, Settings};

    /// A change here changes how every model behaves, and empties the providers' caches.
    #[test]
    fn what_the_model_is_told() {
        let settings = Settings::default();
        let capabilities = backend::capabilities(&settings);
        let dirs = Dirs::under(Path::new("/made-up/home"));
        let workspace = Workspace::alone(
            dirs,
            settings,
            capabilities,
            Default::default(),
            "/made-up/home/app".into(),
        );
        let tools =
            tools(&workspace, Available { python: true, skills: true, language_servers: true });
        let in_words =
            |tool: &ToolSpec| format!("{}: {}\n{}\n", tool.name, tool.description, tool.parameters);
        let contexts = [Mode::Auto, Mode::Cautious, Mode::Plan]
            .map(|mode| context(&workspace, mode, true, true));
        insta::with_settings!({snapshot_path => "../../../snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!("system_prompt", system(&tools, &workspace));
            insta::assert_snapshot!("system_prompt_without_shell", system(&[], &workspace));
            insta::assert_snapshot!("tools", Vec::from_iter(tools.iter().map(in_words)).join("\n"));
            insta::assert_snapshot!("context", contexts.join("\n\n"));
        });
    }
}
