//! The `docker` back end. Backstay's own launcher runs in the container, whatever its image, and takes
//! its orders and the command's streams over a socket. So output, time limits, jobs and the proxy
//! work as they do under bubblewrap.
//!
//! In a rootless engine, commands run as its root, which is the user. Start at `launch` below.
//! `layout` makes the mounts, `containers` picks or starts a container, and `engine` talks to the
//! API.

mod bundle;
mod container;
mod containers;
mod engine;
mod layout;
mod owner;
mod pull;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use bundle::Bundle;
use containers::{Containers, user};
use engine::Engine;
use layout::SCRATCH;

use super::given_files;
use super::interface::{Backend, Check, Description, Progress};
use crate::config::{DockerMode, DockerSettings, Settings, Size};
use crate::diagnostics::OrLog;
use crate::planner::{Planner, View, protections};
use crate::problem::Problem;
use crate::sandbox::egress::proxy_setup;
use crate::sandbox::grants::stage;
use crate::sandbox::jail::wire::Guest;
use crate::sandbox::journal::hard_links;
use crate::sandbox::launch::{Invocation, Launch, Role};
use crate::sandbox::process::Process;
use crate::sandbox::process::launcher::Launcher;
use crate::workspace::Workspace;
use crate::workspace::capabilities::{
    Capabilities, ImageLayout, JobSees, Ports, TemporaryFolder, WritableFolders,
};
use crate::workspace::locations::bash;

#[derive(Default)]
pub struct Docker {
    containers: Option<Containers>,
}

impl Backend for Docker {
    fn capabilities(&self, settings: &Settings) -> Capabilities {
        let docker = &settings.docker;
        let max_size = docker.max_writable_size.as_ref().and_then(Size::bytes);
        Capabilities {
            confines: true,
            has_supervisor: false,
            covers_paths: true,
            overlays_host: false,
            forces_proxy: docker.network == "none",
            job_sees: match docker.mode {
                DockerMode::Exec => JobSees::Variables,
                DockerMode::Run => JobSees::Nothing,
            },
            ports: Ports::Unreachable,
            temporary_folder: TemporaryFolder::MountedAtTmp,
            image: Some(ImageLayout {
                project: docker.workspace.clone().into(),
                scratch: SCRATCH.into(),
            }),
            writable: docker.writable.clone().map(|names| WritableFolders { names, max_size }),
            is_optional: false,
        }
    }

    fn describe(&self, settings: &Settings) -> Description {
        let DockerSettings { image, blank_all, writable, .. } = &settings.docker;
        let mut for_model = vec![format!(
            "Commands run in a container of {image}, which has only that image's programs and the project."
        )];
        for_model
            .extend(blank_all.then(|| "There, .git reads as empty, so git cannot be used.".into()));
        for_model.extend(
            writable.iter().map(|names| {
                format!("Of the project, commands can write only: {}", names.join(", "))
            }),
        );
        Description {
            label: "docker".into(),
            ready: format!("docker, with {image}: ready"),
            enforced_by: format!("a container of {image} runs"),
            for_model,
        }
    }

    fn launch(
        &mut self,
        planner: &mut Planner,
        launch: Launch,
    ) -> Result<(Process, View), Problem> {
        let containers = self
            .containers
            .as_mut()
            .ok_or_else(|| Problem::failed("the sandbox is not running"))?;
        let call = planner.folder.for_call();
        let mut view = planner.view(&launch.scope, None, &call.path)?;
        let workspace = view.workspace.clone();
        let folder = &planner.folder;
        view.plan.environment = containers.variables(&workspace, &view.plan.environment);
        (launch.adjust)(&mut view.plan);
        if workspace.settings.blanks_all() {
            protections::blank_git(&mut view.plan);
        }
        let (proxy, setup) = proxy_setup::bare_proxy(&mut view, &launch, folder, &call)?;
        let pins: Vec<PathBuf> = view.plan.pins().into_iter().map(Path::to_owned).collect();
        let mut staged = view.plan.clone();
        let stages = stage::prepare(&mut staged, &call.path)?;
        hard_links::unshare_ahead(&staged, &workspace)?;
        crate::fs::folders::hand_over(&call.path, containers.user.0, containers.user.1);
        let container = containers.container(&staged, &pins, &workspace, folder)?;

        let (mut invocation, given) =
            given_files::write_given_files(&mut view, &launch.invocation, folder)?;
        fit_to_image(&mut invocation, &launch.role, containers.user.0);
        let guest = Guest {
            on_open_machine: None,
            proxy: Some(proxy).filter(|proxy| proxy.has_network),
            spare_bash: containers.bundle.bash(),
        };
        let mut process = Launcher::start_by(&container.init)
            .and_then(|launcher| {
                Process::guest(launcher, &invocation, &view.plan.environment, guest, Some(setup))
            })
            .map_err(|failure| failure.within("this command did not start in its container"))?;
        process.enclosure = Some(container);
        process.stages = stages;
        process.keep((call, given));
        Ok((process, view))
    }

    fn fetch(
        &self,
        workspace: &Workspace,
        stop: &CancellationToken,
        report: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<(), Problem> {
        Engine::find(workspace)?.pull(&workspace.settings.docker.image, stop, &mut |download| {
            report(Progress { percent: download.percent(), line: download.to_string() })
        })
    }

    fn open(&mut self, planner: &mut Planner) -> Result<(), Problem> {
        if self.containers.is_none() {
            self.containers = Some(Containers::open(&planner.workspace, &planner.folder)?);
            planner.folder.expire_others(planner.workspace.settings.sandbox.cache_days);
        }
        Ok(())
    }

    fn reconfigure(&mut self, old: &Settings, new: &Settings) {
        if old.docker != new.docker || old.sandbox.backend != new.sandbox.backend {
            self.containers = None;
        }
    }

    fn owner(&self, workspace: &Workspace) -> Option<(u32, u32)> {
        Some(user(workspace))
    }

    fn ownership_warning(&self, workspace: &Workspace) -> Option<String> {
        let found = workspace.project.path.metadata().ok()?;
        (found.uid() == 0 && found.mode() & 0o002 == 0).then(|| {
            format!("{} is root's, and commands in a container never run as root, so they run as user {} and cannot write it; give it to another user", workspace.dirs.show(&workspace.project.path), user(workspace).0)
        })
    }

    fn requirements(&self, workspace: &Workspace) -> Vec<Check> {
        vec![Check::new("engine", Engine::find(workspace).map(|engine| engine.address))]
    }

    fn lend_settings(&self, theirs: &Workspace, settings: &mut Settings) {
        // With its own `.git` in view, so that the floors are tried.
        settings.docker = DockerSettings {
            host: Engine::find(theirs).or_log().map(|engine| engine.address),
            blank_all: false,
            writable: None,
            max_writable_size: None,
            ..theirs.settings.docker.clone()
        };
    }

    fn own_command(&self) -> Result<Option<String>, Problem> {
        Ok(Some(Bundle::gather()?.command("backstay").join(" ")))
    }
}

/// The image has its own bash, and its own user.
fn fit_to_image(invocation: &mut Invocation, role: &Role, user: u32) {
    if invocation.arguments.first().is_some_and(|program| bash().is_ok_and(|bash| bash == *program))
    {
        invocation.arguments[0] = "bash".into();
    }
    if !nix::unistd::geteuid().is_root() || matches!(role, Role::Alone) {
        return;
    }
    for stream in &invocation.streams {
        // Or the container's user could not reopen root's pipe as /dev/stdout.
        if nix::sys::stat::fstat(stream)
            .is_ok_and(|found| found.st_mode & libc::S_IFMT == libc::S_IFIFO)
        {
            std::os::unix::fs::fchown(stream, Some(user), None).or_log();
        }
    }
}
