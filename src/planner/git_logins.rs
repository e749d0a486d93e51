//! A repository's config may hold a login, as in a remote's URL. Commands get the config without it, and
//! borrow that login as they would one from git's credential helper.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::index::{Found, Index};
use crate::fs::files;
use crate::fs::folders;
use crate::policy::git_config;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::redact::git as redact;
use crate::policy::redact::git::ConfigLogin;
use crate::policy::region::{Access, Backing, Region};
use crate::protocol::Host;
use crate::workspace::{Workspace, repository, worktree};

/// Shows the config of each repository that commands can read less its logins. Git may change one that it can write, so with `copies`, such
/// a config is shown from a file in that folder, which `update` keeps current.
pub(super) fn hide(
    plan: &mut Plan,
    index: &Index,
    workspace: &Workspace,
    copies: Option<&Path>,
) -> io::Result<()> {
    for config in configs(plan, index, workspace) {
        let Some(real) = files::read_small(&config) else { continue };
        let Some(shown) = redact::hide(&real) else { continue };
        let Some((config, _)) =
            files::locate(&config).filter(|(config, _)| plan.at(config).1.backing == Backing::Host)
        else {
            continue;
        };
        let floor = Region::new(Access::Floor, Reason::GitControl).found(files::identity(&config));
        let floor = match copies.filter(|_| plan.is_git_config(&config)) {
            Some(folder) => {
                let copy = folder
                    .join(blake3::hash(config.as_os_str().as_encoded_bytes()).to_hex().as_str());
                std::fs::create_dir_all(folder)?;
                // A git that holds the lock may have read the old copy, and `update` must still see that.
                if !(copy.exists() && config.with_added_extension("lock").exists()) {
                    write_in_place(&copy, &shown)?;
                }
                floor.backed(Backing::Private(copy))
            }
            None => floor.showing(shown),
        };
        plan.set(config, floor);
    }
    Ok(())
}

fn configs(plan: &Plan, index: &Index, workspace: &Workspace) -> BTreeSet<PathBuf> {
    let floors = plan.regions().filter(|(path, region)| {
        region.reason == Reason::GitControl
            && region.presence.identity().is_some()
            && git_config::has_config_name(path)
    });
    let mut configs: BTreeSet<PathBuf> = floors.map(|(path, _)| path.to_owned()).collect();
    let found = index.found().filter_map(|(path, found)| match found {
        Found::Repository => worktree::repository_of(path.parent()?),
        Found::BareRepository => Some(path.to_owned()),
        _ => None,
    });
    let mut pending = Vec::from_iter(
        found.chain(worktree::repository_of(&workspace.project.path)).collect::<BTreeSet<_>>(),
    );
    // A submodule's name may hold slashes, so its git folder lies at any depth.
    while let Some(folder) = pending.pop() {
        if folder.join("config").is_file() {
            configs.insert(folder.join("config"));
            pending.push(folder.join("modules"));
        } else if folder.iter().any(|part| part == "modules") && !folder.is_symlink() {
            pending.extend(
                folders::list(&folder).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
    configs
}

/// Makes the copy of `config`, if it has one, follow from `real`. Says whether it did not already.
pub fn update(plan: &Plan, config: &Path, real: &[u8]) -> io::Result<bool> {
    match &plan.at(config).1.backing {
        Backing::Private(copy) => {
            write_in_place(copy, redact::hide(real).as_deref().unwrap_or(real))
        }
        _ => Ok(false),
    }
}

/// Running sandboxes have this very file mounted.
fn write_in_place(copy: &Path, bytes: &[u8]) -> io::Result<bool> {
    if files::read_small(copy).as_deref() == Some(bytes) {
        return Ok(false);
    }
    let file = std::fs::File::options().create(true).truncate(false).write(true).open(copy)?;
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64).map(|()| true)
}

/// The login that the project's repository, or else git's global config, holds for this host.
pub fn for_host(workspace: &Workspace, plan: &Plan, host: &Host) -> Option<ConfigLogin> {
    let own = plan
        .regions()
        .filter(|(path, region)| region.is_redacted_floor() && plan.above(path).writes_through());
    let configs =
        own.map(|(path, _)| path.to_owned()).chain(repository::Config::global(workspace).files);
    configs
        .filter_map(|config| files::read_small(&config))
        .flat_map(|text| redact::logins(&git_config::full_settings(&text)))
        .find(|login| login.host == *host)
}
