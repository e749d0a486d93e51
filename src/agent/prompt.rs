//! What the model is told. The system prompt and the tools never change, so that providers can cache
//! them; what does change comes with the user's messages.

use std::sync::LazyLock;

use crate::config::{Mode, NetworkMode};
use crate::model::ToolSpec;
use crate::sandbox::{Site, Standing};

pub const SYSTEM: &str = include_str!("../../assets/system-prompt.md");

pub static TOOLS: LazyLock<Vec<ToolSpec>> =
    LazyLock::new(|| serde_json::from_str(crate::tools::SPECS).expect("the built-in tools parse"));

pub fn context(site: &Site, mode: Mode, contained: bool, attached: bool) -> String {
    let mut lines = vec![format!("Working folder: {} (Linux)", site.folder.display())];
    let mut add = |applies: bool, line: &str| lines.extend(applies.then(|| line.to_owned()));
    add(site.project.path != site.folder, &format!("Project: {}", site.project.path.display()));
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
    add(
        site.standing != Standing::Registered,
        "This folder is not a registered project, so it is read-only.",
    );
    add(
        !contained,
        "The sandbox cannot run here, so each command needs the user's consent. Prefer the file tools.",
    );
    let network = &site.settings.network;
    add(network.mode == NetworkMode::None, "The network is switched off; no host can be granted.");
    add(
        network.mode == NetworkMode::Proxy && !network.allow.is_empty(),
        &format!("Commands can reach: {}", network.allow.join(", ")),
    );
    add(
        !attached,
        "Nobody is attached: what only the user could allow is refused, and you will get no answers.",
    );
    format!("<backstay>\n{}\n</backstay>", lines.join("\n"))
}
