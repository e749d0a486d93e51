//! Turns a `Plan` into mounts.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::sandbox::jail::wire::{Mount, Source, Target};
use crate::workspace::locations::{DEVICES, LINKS};

/// The parts of /proc that belong to the machine and may take writes. Root owns them, and needs no
/// capability to change a setting there, so for root they are made read-only.
static MACHINE_SETTINGS: LazyLock<Vec<OsString>> = LazyLock::new(|| {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let shared = entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let writable = shared.filter(|entry| {
        entry.metadata().is_ok_and(|found| {
            found.is_dir() || (found.is_file() && !found.permissions().readonly())
        })
    });
    let mut paths: Vec<OsString> =
        writable.map(|entry| entry.path().into()).chain(["/proc/sys".into()]).collect();
    paths.sort();
    paths.dedup();
    paths
});

pub fn machine_settings() -> Vec<OsString> {
    if nix::unistd::geteuid().is_root() { MACHINE_SETTINGS.clone() } else { Vec::new() }
}

/// `call` names a folder for layers that end with the call.
pub fn all(plan: &Plan, call: &Path) -> Vec<Mount> {
    let mut mounts = Vec::new();
    let may_mount = |(_, region): &(_, &Region)| {
        region.presence != Presence::Absent || region.access.is_hidden()
    };
    for (index, (path, region)) in plan.regions().filter(may_mount).enumerate() {
        mounts.extend(one(plan, path, region, &call.join(index.to_string())));
        if path == Path::new("/dev") {
            let made = |at: &Path, source, writable| Mount {
                at: at.into(),
                source,
                writable,
                target: Target::Create,
            };
            // Devices can be written through a read-only mount, but root cannot then change their modes.
            let devices = DEVICES.iter().map(Path::new).filter(|device| device.exists());
            mounts.extend(
                devices
                    .chain(plan.devices.iter().map(AsRef::as_ref))
                    .map(|device| made(device, Source::Device(device.into()), false)),
            );
            mounts.push(made("/dev/pts".as_ref(), Source::Terminals, true));
            mounts.extend(LINKS.map(|(at, to)| made(at.as_ref(), Source::Link(to.into()), false)));
        }
    }
    mounts
}

pub fn one(plan: &Plan, path: &Path, region: &Region, layer: &Path) -> Option<Mount> {
    let above = plan.above(path);
    let on_host = above.backing == Backing::Host;
    if region.backing == Backing::Host
        && region.access != Access::Write
        && on_host
        && above.access != Access::Write
        // Under a policy, the mount also says whether programs run there.
        && (plan.executable.is_none() || region.access != Access::Read)
    {
        return None;
    }
    let target = match region.presence {
        Presence::Made if on_host => Target::Existing,
        Presence::Made => Target::Create,
        Presence::Fixed(identity) | Presence::Followed(identity) if on_host => {
            Target::Same(identity)
        }
        Presence::Fixed(_) if region.backing != Backing::Empty => Target::Create,
        Presence::Absent
            if on_host || !region.access.is_hidden() || above.reason == Reason::HomeLayer =>
        {
            return None;
        }
        // An overlay may still show a file that the host has removed.
        _ => Target::IfExists,
    };
    let source = match &region.backing {
        Backing::Host if plan.may_execute(path) => Source::Path(path.into()),
        Backing::Host => Source::Data(path.into()),
        Backing::Private(folder) => Source::Path(folder.into()),
        Backing::Transient if region.reason == Reason::CacheLayer => {
            Source::OverlayIfPossible { lower: path.into(), layer: layer.into() }
        }
        Backing::Transient => Source::Overlay { lower: path.into(), layer: layer.into() },
        Backing::Empty => Source::Empty,
        Backing::Link(text) => Source::Link(text.into()),
        &Backing::Stub { is_dir, mode } => {
            Source::Stub { is_dir, mode, is_mounted: mode != 0 || above.backing != Backing::Empty }
        }
        Backing::Content { bytes, executable } => {
            Source::Content { bytes: bytes.to_vec(), executable: *executable }
        }
    };
    Some(Mount { at: path.into(), source, writable: region.access == Access::Write, target })
}
