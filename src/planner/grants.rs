//! Adds the allowed hosts and a call's grants to its plan. This comes after the masks and floors,
//! since a grant may lift one. The grants that open a closed folder are `home`'s.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use crate::config::NetworkMode;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Region};
use crate::problem::Problem;
use crate::workspace::Workspace;

pub fn add(plan: &mut Plan, workspace: &Workspace, grants: &[Grant]) -> Result<(), Problem> {
    if workspace.settings.network.mode == NetworkMode::Proxy {
        plan.hosts = workspace.open_hosts();
    }
    let expect = |path: &Path, what: &str, test: fn(&std::fs::FileType) -> bool| {
        let found = path.symlink_metadata().and_then(|metadata| {
            if test(&metadata.file_type()) {
                Ok(())
            } else {
                Err(io::Error::other(format!("it is not a {what}")))
            }
        });
        found.map_err(|error| Problem::caused(format!("cannot open {}", path.display()), &error))
    };
    for grant in grants {
        match grant {
            // Lifting a floor needs no mount, so the file can be replaced by a rename.
            Grant::Write(path) if plan.above(path).writes_through() => {
                plan.remove(path);
                if !plan.at(path).1.writes_through() {
                    plan.set(path, Region::new(Access::Write, Reason::Granted));
                }
            }
            Grant::Write(path) => plan.set(path, Region::new(Access::Write, Reason::Granted)),
            Grant::Read(path) if plan.at(path).1.access == Access::Mask => {
                plan.set(path, Region::new(Access::Floor, Reason::Granted))
            }
            Grant::Host(host) => plan.hosts.push(host.clone()),
            Grant::Socket(path) => {
                expect(path, "socket", FileTypeExt::is_socket)?;
                plan.set(path, Region::new(Access::Read, Reason::Granted));
                plan.sockets.push(path.clone());
            }
            Grant::Device(path) => {
                expect(path, "device", |kind| {
                    kind.is_char_device() || kind.is_block_device() || kind.is_dir()
                })?;
                plan.devices.push(path.clone());
            }
            Grant::Consent(what) => plan.consents.push(what.clone()),
            Grant::Read(_)
            | Grant::Open(_)
            | Grant::Hooks(_)
            | Grant::Publish(_)
            | Grant::Loss(_)
            | Grant::Upload(_)
            | Grant::Login(_)
            | Grant::Secret(_)
            | Grant::Outside => {}
        }
    }
    // What a command made from an open mask is an ordinary file to it.
    let is_open = |mask: &Path| grants.iter().any(|grant| grant.opens_mask(mask));
    for (copy, _) in plan.copies.clone().iter().filter(|(_, origin)| is_open(origin)) {
        plan.remove(copy);
    }
    plan.spared.retain(|mask| !grants.contains(&Grant::Write(mask.clone())));
    plan.hosts.sort();
    plan.hosts.dedup();
    Ok(())
}
