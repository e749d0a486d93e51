//! The back ends beside bubblewrap, and `run_python`.

mod docker;
mod engine;
mod guarantees;
mod landlock;
mod local;
mod python;

use std::os::unix::fs::MetadataExt;

use crate::support::world::World;

impl World {
    /// A project that a container's user can write, and the engine that `scripts/with-engine` started.
    pub fn with_engine() -> Self {
        let mut world = Self::new();
        world.use_engine();
        world
    }

    pub fn use_engine(&mut self) {
        let engine = std::env::var("BACKSTAY_TEST_ENGINE").expect("`make test` starts an engine");
        self.set_env("DOCKER_HOST", engine);
        self.give_away();
    }

    /// `more` goes into the `[docker]` section.
    pub fn in_docker(more: &str) -> Self {
        let world = Self::with_engine();
        world.configure(&format!(
            "[sandbox]\nbackend = \"docker\"\n[docker]\nimage = \"backstay-test-bare\"\n{more}"
        ));
        world
    }

    /// Containers never run as root, so root's project gets another owner.
    pub fn give_away(&self) {
        if nix::unistd::geteuid().is_root() {
            self.outside("chown -hR 4321:4321 .").ok();
        }
    }

    fn owner(&self) -> String {
        let found = self.project.metadata().unwrap();
        format!("{}:{}", found.uid(), found.gid())
    }

    /// The ids of the containers that show this project.
    fn containers(&self) -> Vec<String> {
        let listed = self
            .outside(&format!("docker ps -aq --filter volume='{}'", self.project.display()))
            .ok();
        listed.lines().map(str::to_owned).collect()
    }
}
