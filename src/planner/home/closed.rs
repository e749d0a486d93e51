//! Which folders start closed: every home, removable disks, and the folder around the project.

use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::policy::closure::{Closure, Mark};
use crate::policy::home_tables::HOME;
use crate::workspace::locations::TEMPORARY;
use crate::workspace::{Registration, Workspace};

/// Nothing is closed under a policy file, which says for itself what is there, nor with no sandbox.
pub fn closes_anything(workspace: &Workspace) -> bool {
    workspace.policy.is_none() && workspace.capabilities.confines
}

pub fn closure(workspace: &Workspace) -> Closure {
    let mut closure = Closure::default();
    let listed = HOME.closed.iter().flat_map(|group| {
        group.paths.iter().map(|path| (workspace.dirs.expand(path), group.reason.as_str()))
    });
    let homes = accounts_homes()
        .into_iter()
        .filter(|home| !is_systems(home))
        .map(|home| (home, "it lies in a home folder"));
    for (path, reason) in listed.chain(homes) {
        // A project is searched and shown, though it be a whole disk.
        let is_project =
            |real: &PathBuf| workspace.project_paths().any(|project| real.starts_with(project));
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| real.is_dir() && real.parent().is_some() && !is_project(real));
        // One mark covers all the homes in `/home`. The user's own has another, where its private layer goes.
        if let Some(real) =
            real.filter(|real| *real == workspace.dirs.home || closure.top_of(real).is_none())
        {
            closure.mark(real, Mark::Closed(reason));
        }
    }
    let project = workspace.repository_around().unwrap_or(&workspace.project.path);
    let around = project.parent().filter(|_| workspace.registration != Registration::Home);
    if let Some(around) = around.filter(|it| closure.top_of(it).is_none() && !is_systems(it)) {
        closure.mark(around, Mark::Closed("it lies beside the project"));
    }
    closure
}

fn is_systems(folder: &Path) -> bool {
    let mut system = HOME.system.iter().flat_map(|group| &group.paths).map(Path::new);
    // Software lies directly in `/opt` and `/var/lib`, and a folder below those is somebody's own.
    let holds_others = |known: &Path| ["/opt", "/var/lib"].map(Path::new).contains(&known);
    system.any(|known| {
        known.starts_with(folder) || (folder.starts_with(known) && !holds_others(known))
    }) || TEMPORARY.map(Path::new).contains(&folder)
}

/// The homes of people, whose user ids start at 1000. Some lie elsewhere than in `/home`.
fn accounts_homes() -> Vec<PathBuf> {
    let accounts = files::read_small("/etc/passwd".as_ref()).unwrap_or_default();
    let home_of = |line: &str| {
        let fields: Vec<&str> = line.split(':').collect();
        (1000..60_000).contains(&fields.get(2)?.parse::<u32>().ok()?).then_some(())?;
        fields.get(5).map(PathBuf::from)
    };
    String::from_utf8_lossy(&accounts).lines().filter_map(home_of).collect()
}
