//! Turns a `Plan` into a container's mounts. Of the host, only write roots and grants are there.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::bundle::{self, Bundle};
use crate::fs::files::{self, Identity};
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence};
use crate::workspace::locations::{GIVEN_FOLDER, OWN_FOLDER};
use crate::workspace::{Folder, Workspace};

pub struct Layout {
    pub mounts: Vec<Value>,
    /// Of what is protected. The kernel drops a mount when the host replaces its file, so a new one needs a new container.
    pub identities: Vec<Identity>,
}

struct Bind {
    source: PathBuf,
    is_writable: bool,
    /// Whether it shows the user's own files at their own place, so that what lies in it needs protecting.
    is_users: bool,
}

pub fn of(
    plan: &Plan,
    pins: &[PathBuf],
    workspace: &Workspace,
    folder: &Folder,
    bundle: &Bundle,
    engine: Option<&Path>,
) -> io::Result<Layout> {
    let stand_in = |name: &str, content: Option<&[u8]>, mode| {
        let path = folder.given().join(name);
        if !path.exists() {
            content.map_or_else(|| fs::create_dir(&path), |content| fs::write(&path, content))?;
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
        io::Result::Ok(Bind { source: path, is_writable: false, is_users: false })
    };
    let blank = |path: &Path| {
        if path.is_dir() {
            stand_in("empty-folder", None, 0o755)
        } else {
            stand_in("empty", Some(b""), 0o644)
        }
    };
    let own =
        |path: &Path, is_writable| Bind { source: path.to_owned(), is_writable, is_users: true };
    let mut binds: BTreeMap<PathBuf, Bind> = BTreeMap::new();
    let mut identities = Vec::new();
    let engine = engine.and_then(|socket| socket.canonicalize().ok());
    for (path, region) in plan.regions().filter(|(_, region)| region.presence != Presence::Absent) {
        let is_shown = shows(&binds, path);
        let is_root = region.writes_through()
            || (region.access == Access::Read && path == workspace.project.path)
            || region.reason == Reason::Opened;
        let bind = match &region.backing {
            Backing::Host if is_root || plan.sockets.iter().any(|socket| socket == path) => {
                own(path, region.access == Access::Write)
            }
            Backing::Private(source)
                if region.access == Access::Write || path == folder.scratch() =>
            {
                Bind {
                    source: source.clone(),
                    is_writable: region.access == Access::Write,
                    is_users: false,
                }
            }
            Backing::Host if is_shown => own(path, false),
            Backing::Empty if is_shown => blank(path)?,
            Backing::Content { bytes, executable } if is_shown => stand_in(
                &blake3::hash(bytes).to_hex(),
                Some(bytes),
                if *executable { 0o755 } else { 0o644 },
            )?,
            _ => continue,
        };
        identities.extend(
            region.presence.identity().or_else(|| files::identity(path).filter(|_| bind.is_users)),
        );
        binds.insert(path.to_owned(), bind);
    }
    for pin in pins.iter().filter(|pin| pin.is_dir() && !pin.is_symlink()) {
        // A mount point cannot be renamed.
        if shows(&binds, pin) && !binds.contains_key(pin) {
            binds.insert(pin.clone(), own(pin, true));
        }
    }
    if let Some(engine) = engine.filter(|engine| shows(&binds, engine)) {
        binds.insert(engine.clone(), blank(&engine)?);
    }
    if workspace.settings.sandbox.is_for_python {
        binds.remove(Path::new("/tmp"));
    }
    if let Some(scratch) = binds.remove(&folder.scratch()) {
        binds.insert(SCRATCH.into(), scratch);
    }
    make_mount_points(&binds, workspace)?;

    let ours = bundle
        .files
        .iter()
        .map(|(name, source)| (Path::new(bundle::FOLDER).join(name), source.clone()));
    let ours =
        ours.chain([(GIVEN_FOLDER.into(), folder.given())]).map(|(at, source)| (at, source, false));
    let all = binds.into_iter().map(|(path, bind)| {
        (
            if path.starts_with(OWN_FOLDER) { path } else { workspace.inside(&path) },
            bind.source,
            bind.is_writable,
        )
    });
    let mounts = all.chain(ours).map(|(at, source, is_writable)| {
        let (at, source) = at.to_str().zip(source.to_str()).ok_or_else(|| {
            io::Error::other(format!(
                "Docker takes no path that is not UTF-8, as {} is",
                at.display()
            ))
        })?;
        Ok(json!({"Type": "bind", "Source": source, "Target": at, "ReadOnly": !is_writable}))
    });
    Ok(Layout { mounts: mounts.collect::<io::Result<_>>()?, identities })
}

/// Whether the nearest mount at or above the path shows the user's own files.
fn shows(binds: &BTreeMap<PathBuf, Bind>, path: &Path) -> bool {
    path.ancestors().find_map(|above| binds.get(above)).is_some_and(|bind| bind.is_users)
}

/// The engine would make them in our own folders, as root, and we could not remove them.
fn make_mount_points(binds: &BTreeMap<PathBuf, Bind>, workspace: &Workspace) -> io::Result<()> {
    for (path, bind) in binds.iter().filter(|(path, _)| workspace.inside(path) == **path) {
        let above = path.ancestors().skip(1).find_map(|above| binds.get_key_value(above));
        if let Some((start, above)) = above.filter(|(_, above)| !above.is_users) {
            let inside = path.strip_prefix(start).unwrap_or(path);
            let folder =
                if bind.source.is_dir() { inside } else { inside.parent().unwrap_or(inside) };
            files::make_folders(files::open_root()?, &above.source.join(folder))?;
        }
    }
    Ok(())
}

/// Where `$SCRATCH` appears.
pub const SCRATCH: &str = "/scratch";
