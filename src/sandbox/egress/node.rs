//! Leads Node's `fetch` to the proxy. Node 24 needs only `NODE_USE_ENV_PROXY`. Versions 18 to 23 also
//! need a preloaded script, and that is set only where it helps: `NODE_OPTIONS` reaches every
//! program with a Node inside, and some of those refuse it.
//!
//! The version is that of the first `node` on the `PATH` that a call starts with. So after `nvm use
//! 20`, the script comes with the next call.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::fs::files;
use crate::policy::environment::Variables;
use crate::sandbox::jail::helper;

pub const SCRIPT_NAME: &str = "fetch.cjs";
pub const SCRIPT: &str = include_str!("../../../assets/node-fetch.cjs");

const OPTIONS: &str = "NODE_OPTIONS";
/// Older versions have no `fetch`. From 22.21 on the script only silences a warning about the proxy.
const NEED_THE_SCRIPT: RangeInclusive<u32> = 18..=23;

/// Written with `=`, since Deno loads the file of a `--require FILE` and ignores this form.
fn preload() -> String {
    format!("--require={}/{SCRIPT_NAME}", helper::FOLDER)
}

pub fn add_proxy(environment: &mut Variables) {
    environment.set("NODE_USE_ENV_PROXY", "1");
    // An earlier call may have exported the option, with another Node on its `PATH`.
    remove_preload(environment);
    if needs_script(environment) {
        let mut options = environment.get(OPTIONS).unwrap_or_default().to_owned();
        options.push(if options.is_empty() { preload() } else { format!(" {}", preload()) });
        environment.set(OPTIONS, options);
    }
}

/// Under its permission model, Node before 22.17 may not read a preloaded script, and dies before
/// any code runs. So a command that is seen to turn that model on goes without the script.
pub fn spare_permission_model(environment: &mut Variables, command_text: &str) {
    let options = environment.get(OPTIONS).unwrap_or_default().to_string_lossy();
    if has_permission_flag(command_text) || has_permission_flag(&options) {
        remove_preload(environment);
    }
}

fn has_permission_flag(text: &str) -> bool {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("--(experimental-)?permission([^a-z-]|$)").expect("the pattern is valid")
    });
    text.contains("-permission") && FLAG.is_match(text)
}

fn remove_preload(environment: &mut Variables) {
    let options = environment.get(OPTIONS).and_then(|options| options.to_str());
    let Some(options) = options.filter(|options| options.contains(&preload())) else { return };
    match options.replace(&preload(), "").trim() {
        "" => drop(environment.0.remove(std::ffi::OsStr::new(OPTIONS))),
        rest => environment.set(OPTIONS, rest),
    }
}

/// Goes by the first `node` on `PATH`. One of unknown version, such as a version manager's shim, gets the script.
fn needs_script(environment: &Variables) -> bool {
    let mut programs = environment.paths("PATH").into_iter().map(|folder| folder.join("node"));
    programs
        .find(|program| program.is_file())
        .is_some_and(|node| major_version(&node).is_none_or(|it| NEED_THE_SCRIPT.contains(&it)))
}

/// From the header that is installed beside it. The program itself must not run on the host.
fn major_version(node: &Path) -> Option<u32> {
    let program = node.canonicalize().ok().filter(|program| program.ends_with("bin/node"))?;
    let header = program.ancestors().nth(2)?.join("include/node/node_version.h");
    let header = String::from_utf8(files::read_small(&header)?).ok()?;
    header.lines().find_map(|line| line.strip_prefix("#define NODE_MAJOR_VERSION ")?.parse().ok())
}
