//! The settings of the sandbox in which `run_python` runs. It is a sandbox of its own, and what loosens
//! the shell's does not loosen it.

use super::containers::{DockerMode, DockerSettings, PythonBackend};
use super::sandbox::{BackendName, EnvMode, NetworkMode, WriteProjects};
use super::settings::Settings;
use crate::problem::Problem;

const TMP_MB: u64 = 64;

impl Settings {
    /// The settings for `run_python`'s sandbox. Fails if the user's settings give it no back end.
    pub fn for_python(&self) -> Result<Self, Problem> {
        let mut strict = self.clone();
        let sandbox = &mut strict.sandbox;
        sandbox.backend = match self.python.backend {
            PythonBackend::Docker => BackendName::Docker,
            PythonBackend::Bwrap => BackendName::Bwrap,
            PythonBackend::Local if self.python.allow_unsandboxed => BackendName::Local,
            PythonBackend::Local => {
                return Err(Problem::failed("run_python does not run on the host").fix(
                    "set python.backend to docker or bwrap, or set python.allow_unsandboxed = true",
                ));
            }
            PythonBackend::Off => return Err(Problem::failed("run_python is switched off")),
        };
        sandbox.is_for_python = true;
        sandbox.is_disposable &= sandbox.backend == BackendName::Local;
        sandbox.env = EnvMode::Clean;
        sandbox.write_projects = WriteProjects::None;
        for list in [
            &mut sandbox.caches,
            &mut sandbox.write_roots,
            &mut sandbox.read_roots,
            &mut sandbox.env_keep,
        ] {
            list.clear();
        }
        sandbox.limits.tmp_mb = TMP_MB;
        sandbox.limits.memory_mb = Some(self.docker.memory_mb);
        sandbox.limits.processes = self.docker.processes;
        strict.network.mode = NetworkMode::None;
        let DockerSettings { host, user, workspace, memory_mb, cpus, processes, .. } =
            self.docker.clone();
        strict.docker = DockerSettings {
            image: self.python.image.clone(),
            mode: DockerMode::Run,
            host,
            user,
            workspace,
            memory_mb,
            cpus,
            processes,
            ..DockerSettings::default()
        };
        Ok(strict)
    }

    /// Whether the user has set `run_python` up, and so should hear why it cannot run.
    pub fn wants_python(&self) -> bool {
        self.python != Default::default()
            && self.python.backend != PythonBackend::Off
            && self.tools.has("run_python")
    }
}
