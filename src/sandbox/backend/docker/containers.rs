//! A conversation's containers: who runs in them, with which variables, and when one is used again.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::bundle::Bundle;
use super::container::Container;
use super::engine::{self, Engine};
use super::layout::{self, SCRATCH};
use super::owner;
use crate::config::{DockerMode, user_ids};
use crate::fs::folders;
use crate::policy::environment::Variables;
use crate::policy::plan::Plan;
use crate::policy::tables::TABLES;
use crate::problem::Problem;
use crate::workspace::{Folder, Workspace};

const NOBODY: u32 = 65534;
/// The user's variables that mean the same in any image.
const PASSED: [&str; 6] = ["HOME", "USER", "LOGNAME", "TERM", "TZ", "NO_COLOR"];

/// A conversation's containers.
pub struct Containers {
    engine: Engine,
    pub bundle: Bundle,
    image_variables: Variables,
    /// Whose the commands' files are, on the host.
    pub user: (u32, u32),
    /// The containers that may be used again, each with the description that it was made from.
    containers: Vec<(String, Arc<Container>)>,
}

/// Who runs the commands.
pub fn user(workspace: &Workspace) -> (u32, u32) {
    use std::os::unix::fs::MetadataExt;
    let own = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
    let owner = || workspace.project.path.metadata().ok().map(|found| (found.uid(), found.gid()));
    let configured = workspace.settings.docker.user.as_deref().and_then(user_ids);
    [configured, Some(own), owner()]
        .into_iter()
        .flatten()
        .find(|(user, _)| *user != 0)
        .unwrap_or((NOBODY, NOBODY))
}

impl Containers {
    pub fn open(workspace: &Workspace, folder: &Folder) -> Result<Self, Problem> {
        let engine = Engine::find(workspace)?;
        owner::remove_orphans(&engine);
        let image = &workspace.settings.docker.image;
        let image_variables = engine.variables_of(image)?.ok_or_else(|| {
            engine::cannot_start(format!("the engine has no image {image}")).fix(
                "start a conversation or `sandbox run`, which pull it, or correct docker.image",
            )
        })?;
        let containers = Self {
            engine,
            bundle: Bundle::gather()?,
            image_variables,
            user: user(workspace),
            containers: Vec::new(),
        };
        for own in [folder.scratch(), folder.shell(), folder.temporary_files()] {
            folders::hand_over(&own, containers.user.0, containers.user.1);
        }
        Ok(containers)
    }

    /// The image's variables, since the host's name programs that it does not have.
    pub fn variables(&self, workspace: &Workspace, contained: &Variables) -> Variables {
        let mut variables = self.image_variables.clone();
        variables
            .0
            .entry("PATH".into())
            .or_insert("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".into());
        for cache in TABLES.caches.iter().filter(|cache| !cache.installed) {
            variables.0.extend(
                cache
                    .variable
                    .iter()
                    .map(|name| (name.into(), format!("/tmp/cache/{}", cache.name).into())),
            );
        }
        variables.set("SCRATCH", SCRATCH);
        let kept = workspace.settings.sandbox.env_keep.iter().map(String::as_str);
        for name in PASSED.into_iter().chain(kept).chain(["BACKSTAY_CONTAINED"]) {
            variables.0.extend(contained.get(name).map(|value| (name.into(), value.into())));
        }
        variables
    }

    /// A container that shows just what the plan says. `pins` are the folders above its floors.
    pub fn container(
        &mut self,
        plan: &Plan,
        pins: &[PathBuf],
        workspace: &Workspace,
        folder: &Folder,
    ) -> Result<Arc<Container>, Problem> {
        let layout = layout::of(plan, pins, workspace, folder, &self.bundle, self.engine.socket())
            .map_err(|error| Problem::caused("cannot lay out the container", &error))?;
        let body = self.describe(workspace, plan, layout.mounts);
        let description = format!("{body} {:?} {:?}", layout.identities, plan.hosts);
        // One that a job still runs in goes when the job ends.
        self.containers.retain(|(known, container)| {
            container.is_sound() && (*known == description || Arc::strong_count(container) > 1)
        });
        if let Some((_, container)) =
            self.containers.iter().find(|(known, _)| *known == description)
        {
            return Ok(container.clone());
        }
        let container = Arc::new(Container::start(&self.engine, body, &self.bundle, folder)?);
        if workspace.settings.docker.mode == DockerMode::Exec {
            self.containers.push((description, container.clone()));
        }
        Ok(container)
    }

    /// In the terms of the engine's API.
    fn describe(&self, workspace: &Workspace, plan: &Plan, mounts: Vec<Value>) -> Value {
        let docker = &workspace.settings.docker;
        // A rootless engine's root is the user who runs it, and its other ids own none of their files.
        let (user, group) =
            if self.engine.is_rootless && docker.user.is_none() { (0, 0) } else { self.user };
        let devices = plan.devices.iter().map(|path| json!({"PathOnHost": path.to_string_lossy(), "PathInContainer": path.to_string_lossy(), "CgroupPermissions": "rw"}));
        let small_tmp = format!(
            "rw,noexec,nosuid,nodev,mode=1777,size={}m",
            workspace.settings.sandbox.limits.tmp_mb
        );
        let memory = docker.memory_mb << 20;
        json!({
            "Image": docker.image,
            "User": format!("{user}:{group}"),
            "WorkingDir": "/",
            "Healthcheck": {"Test": ["NONE"]},
            "Labels": {owner::LABEL: owner::this_process()},
            "HostConfig": {
                "AutoRemove": true,
                "NetworkMode": docker.network,
                "ReadonlyRootfs": docker.read_only_root,
                "CapDrop": ["ALL"],
                "CapAdd": docker.capabilities,
                // Relabelling the user's project for SELinux would change it for good.
                "SecurityOpt": if docker.no_new_privileges { json!(["no-new-privileges", "label=disable"]) } else { json!(["label=disable"]) },
                "Memory": memory,
                "MemorySwap": memory,
                "NanoCpus": docker.cpus.saturating_mul(1_000_000_000),
                "PidsLimit": docker.processes,
                "Mounts": mounts,
                "Devices": devices.collect::<Vec<_>>(),
                "Tmpfs": if workspace.settings.sandbox.is_for_python { json!({"/tmp": small_tmp}) } else { json!({}) },
            },
        })
    }
}
