//! A container as a fleet would start it: BusyBox, bash and Backstay, run as root, with no bubblewrap,
//! git or keyring. All that it sees of this machine is read-only.

use std::path::Path;

use serde_json::Value;

use crate::support::server::{Api, ModelServer, Step};
use crate::support::world::{Ran, World, binary};

pub struct Container {
    pub world: World,
    pub server: ModelServer,
    id: String,
    /// For each command, as `NAME=VALUE`.
    pub variables: Vec<String>,
}

impl Container {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Each of this machine's `programs` appears in `/usr/bin`.
    pub fn with(programs: &[&Path]) -> Self {
        let mut world = World::unregistered();
        let server = ModelServer::start(Api::Chat, Vec::new());
        server.attach(&mut world);
        let ours =
            world.env.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"BACKSTAY_"));
        let variables = ours.map(|(name, value)| format!("{}={}", name.display(), value.display()));
        let variables = variables.collect();
        let engine = std::env::var("BACKSTAY_TEST_ENGINE").expect("`make test` starts an engine");
        world.set_env("DOCKER_HOST", engine);

        let mut run = world.program("docker");
        run.args(["run", "--detach", "--network", "host"]);
        let libraries = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].map(Path::new);
        for folder in libraries.into_iter().filter(|folder| folder.exists()) {
            run.arg("-v").arg(format!("{0}:{0}:ro", folder.display()));
        }
        for program in [Path::new("/bin/bash"), &binary()].iter().chain(programs) {
            let name = program.file_name().unwrap().display();
            run.arg("-v").arg(format!("{}:/usr/bin/{name}:ro", program.display()));
        }
        run.args(["--env", "HOME=/root", "backstay-test-bare", "sleep", "600"]);
        let id = Ran::from(run.output().unwrap()).ok().trim().to_owned();
        let container = Self { world, server, id, variables };
        container.shell("mkdir -p /app /root /opt /usr/local/bin").ok();
        container
    }

    /// Returns once nothing holds the line's output open.
    pub fn shell(&self, line: &str) -> Ran {
        let mut exec = self.world.program("docker");
        exec.arg("exec").args(self.variables.iter().flat_map(|it| ["--env", it]));
        exec.args([&self.id, "bash", "-o", "pipefail", "-c", line]).output().unwrap().into()
    }

    /// The events of a turn in the profile, which takes these steps and then finishes.
    #[track_caller]
    pub fn turn(&self, folder: &str, steps: Vec<Step>) -> Vec<Value> {
        self.server.replace(steps);
        self.server.push(Step::text("done"));
        // `cat` ends only when every copy of the pipe is closed, the one at descriptor 3 too.
        let line = "backstay --profile disposable exec --json go 3>&1 | cat";
        super::events(&self.shell(&format!("cd {folder} && {line}")).ok())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.world.program("docker").args(["rm", "--force", &self.id]).output().ok();
    }
}
