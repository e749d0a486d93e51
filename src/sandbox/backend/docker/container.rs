//! One container, whose first process is Backstay's `container_init`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, InspectContainerOptions, RemoveContainerOptionsBuilder,
    StartContainerOptions,
};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
use serde_json::{Value, json};

use super::bundle::Bundle;
use super::engine::{Engine, cannot_start, cause};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::problem::Problem;
use crate::sandbox::jail::channel::Channel;
use crate::sandbox::jail::container_init;
use crate::sandbox::process::Enclosure;
use crate::workspace::Folder;
use crate::workspace::locations::GIVEN_FOLDER;

const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_EVERY_MS: u8 = 250;

pub struct Container {
    engine: Engine,
    id: String,
    /// The first process ends when this closes, also if Backstay is killed, and the container with it.
    pub init: Channel,
    is_spoilt: AtomicBool,
}

pub async fn remove(docker: &Docker, id: &str) {
    // It may be removing itself.
    docker
        .remove_container(
            id,
            Some(RemoveContainerOptionsBuilder::new().force(true).v(true).build()),
        )
        .await
        .or_log();
    let gone = async {
        while docker.inspect_container(id, None::<InspectContainerOptions>).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), gone).await.or_warn();
}

fn remove_now(engine: &Engine, id: &str) {
    engine
        .run(async |docker| {
            remove(&docker, id).await;
            Ok(())
        })
        .or_warn();
}

fn unseen(why: &str) -> Problem {
    cannot_start(format!("the engine cannot see this machine's files ({why})"))
        .fix("use an engine that runs on this machine and shares its file system: not a remote one, one in a virtual machine, or a snap")
}

impl Container {
    pub fn start(
        engine: &Engine,
        mut body: Value,
        bundle: &Bundle,
        folder: &Folder,
    ) -> Result<Self, Problem> {
        let name = format!("backstay-{:012x}", fastrand::u64(..) >> 16);
        let listener = listen(folder, &name)
            .map_err(|error| Problem::caused("cannot listen for the container", &error))?;
        let launcher = bundle.command("backstay");
        body["Entrypoint"] = json!(launcher);
        body["Cmd"] = json!(
            [vec![container_init::ARGUMENT.to_owned(), format!("{GIVEN_FOLDER}/{name}")], launcher]
                .concat()
        );
        let started = engine.run(async |docker| {
            let options = CreateContainerOptionsBuilder::new().name(&name).build();
            let id = docker
                .create_container(
                    Some(options),
                    serde_json::from_value::<bollard::models::ContainerCreateBody>(body)?,
                )
                .await?
                .id;
            if let Err(error) = docker.start_container(&id, None::<StartContainerOptions>).await {
                remove(&docker, &id).await;
                return Err(error);
            }
            Ok(id)
        });
        let id = started.map_err(|error| match cause(&error) {
            why if why.contains("source path does not exist") || why.contains("statfs") => {
                unseen(&why)
            }
            why => {
                cannot_start(why).fix("check the [docker] settings against what the engine can do")
            }
        });
        let connected = id.as_ref().ok().and_then(|id| accept(&listener, engine, id));
        fs::remove_file(folder.given().join(&name)).or_log();
        let id = id?;
        let Some(init) = connected else {
            remove_now(engine, &id);
            return Err(unseen(
                "its container could not run Backstay's binary and reach its socket",
            ));
        };
        Ok(Self { engine: engine.clone(), id, init, is_spoilt: AtomicBool::new(false) })
    }

    /// The first process never speaks, so anything to read is its end.
    pub fn is_sound(&self) -> bool {
        !self.is_spoilt.load(Ordering::SeqCst)
            && poll(&mut [PollFd::new(self.init.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(0)
    }
}

impl Enclosure for Container {
    fn why_killed(&self) -> &'static str {
        "killed, most likely at the limit of docker.memory_mb"
    }

    fn spoil(&self) {
        if !self.is_spoilt.swap(true, Ordering::SeqCst) {
            remove_now(&self.engine, &self.id);
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.spoil();
    }
}

fn listen(folder: &Folder, name: &str) -> io::Result<UnixListener> {
    // A socket's path has room for only about a hundred bytes.
    let held = File::open(folder.given())?;
    let path = files::proc_path(held.as_fd()).join(name);
    let listener =
        socket::socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None)?;
    socket::bind(listener.as_raw_fd(), &UnixAddr::new(&path)?)?;
    fs::set_permissions(&path, Permissions::from_mode(0o666))?;
    socket::listen(&listener, Backlog::new(1)?)?;
    Ok(listener.into())
}

/// Waits for as long as the container runs. A job in an older one sees the socket too, and must not pose as the first process.
fn accept(listener: &UnixListener, engine: &Engine, id: &str) -> Option<Channel> {
    let started = Instant::now();
    loop {
        let has_caller =
            poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], LOOK_EVERY_MS) == Ok(1);
        let state = engine
            .run(async |docker| docker.inspect_container(id, None::<InspectContainerOptions>).await)
            .or_log()?
            .state?;
        if has_caller {
            let caller = OwnedFd::from(listener.accept().or_warn()?.0);
            let pid =
                socket::getsockopt(&caller, socket::sockopt::PeerCredentials).or_warn()?.pid();
            // Where the engine's process ids are not ours, the name of the socket must do.
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            if status
                .lines()
                .find(|line| line.starts_with("NSpid:"))
                .is_none_or(|ids| ids.ends_with("\t1"))
            {
                return Some(caller.into());
            }
        }
        if state.running != Some(true) || started.elapsed() > PATIENCE {
            return None;
        }
    }
}
