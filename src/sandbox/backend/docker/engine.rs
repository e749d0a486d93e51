//! Finds the engine, and says why it cannot be reached.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, ClientVersion, Docker};

use crate::diagnostics::OrLog;
use crate::policy::environment::Variables;
use crate::problem::Problem;
use crate::workspace::Workspace;

const PATIENCE_S: u64 = 120;
/// An engine that is up answers its first request at once.
const FIRST_ANSWER_S: u64 = 5;
const MAX_INFO_BYTES: u64 = 1 << 20;

/// A Docker or Podman service that has answered.
#[derive(Clone)]
pub struct Engine {
    pub address: String,
    version: ClientVersion,
    pub is_rootless: bool,
}

pub fn cannot_start(cause: impl std::fmt::Display) -> Problem {
    Problem::failed(format!("the Docker sandbox cannot start: {cause}"))
}

/// The engine's own words, where it sent any.
pub fn cause(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. }
        | Error::DockerStreamError { error: message } => message.trim().to_owned(),
        other => Problem::caused("the engine did not answer", other).message,
    }
}

fn address(workspace: &Workspace) -> Result<String, Problem> {
    let named = workspace
        .variables
        .get("DOCKER_HOST")
        .map(|host| host.to_string_lossy().into_owned())
        .filter(|host| !host.is_empty());
    if let Some(named) = workspace.settings.docker.host.clone().or(named) {
        return Ok(if named.starts_with('/') { format!("unix://{named}") } else { named });
    }
    let runtime = workspace.variables.paths("XDG_RUNTIME_DIR");
    let rootless = runtime
        .iter()
        .flat_map(|folder| ["docker.sock", "podman/podman.sock"].map(|name| folder.join(name)));
    let mut sockets =
        rootless.chain(["/var/run/docker.sock", "/run/podman/podman.sock"].map(PathBuf::from));
    sockets
        .find(|socket| socket.exists())
        .map(|socket| format!("unix://{}", socket.display()))
        .ok_or_else(|| {
            cannot_start("no engine is running: none of Docker's or Podman's usual sockets exists")
                .fix("start one, or name its socket in DOCKER_HOST")
        })
}

/// Podman 4.3 says that it is rootless only in a field of its own, which bollard drops.
fn info_of(socket: &Path) -> Option<serde_json::Value> {
    let mut stream = UnixStream::connect(socket).or_log()?;
    stream.set_read_timeout(Some(Duration::from_secs(FIRST_ANSWER_S))).or_log()?;
    stream.write_all(b"GET /info HTTP/1.0\r\nHost: engine\r\n\r\n").or_log()?;
    let answer = io::read_to_string(stream.take(MAX_INFO_BYTES)).or_log()?;
    serde_json::from_str(answer.split_once("\r\n\r\n")?.1).ok()
}

impl Engine {
    pub fn find(workspace: &Workspace) -> Result<Self, Problem> {
        let mut engine = Self {
            address: address(workspace)?,
            version: *API_DEFAULT_VERSION,
            is_rootless: false,
        };
        let address = engine.address.clone();
        match engine.socket().map(UnixStream::connect) {
            Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(cannot_start(format!("you have no permission to use {address}")).fix(
                    "use rootless Docker or Podman, or join the group that owns that socket",
                ));
            }
            Some(Err(error)) => {
                return Err(cannot_start(format!("no engine answers at {address}: {error}"))
                    .fix("start it, or correct DOCKER_HOST or docker.host"));
            }
            None if !address.starts_with("tcp://") && !address.starts_with("http://") => {
                return Err(cannot_start(format!(
                    "{address} is neither a unix:// nor a tcp:// address"
                ))
                .fix("name an engine on this machine: one elsewhere cannot see your files"));
            }
            _ => {}
        }
        let asked = engine.run(async |docker| {
            let docker = docker
                .with_timeout(Duration::from_secs(FIRST_ANSWER_S))
                .negotiate_version()
                .await?;
            Ok((docker.client_version(), docker.info().await?.security_options))
        });
        let (version, options) = asked.map_err(|error| {
            cannot_start(format!("at {address}, {}", cause(&error)))
                .fix("check that `docker info` works")
        })?;
        engine.version = version;
        engine.is_rootless = options.iter().flatten().any(|option| option.contains("rootless"))
            || engine.socket().and_then(info_of).is_some_and(|info| info["Rootless"] == true);
        Ok(engine)
    }

    pub fn socket(&self) -> Option<&Path> {
        self.address.strip_prefix("unix://").map(Path::new)
    }

    /// On a thread of its own, since callers may be inside another runtime.
    pub fn run<T: Send>(
        &self,
        work: impl AsyncFnOnce(Docker) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let working = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let docker = match self.socket() {
                    Some(_) => Docker::connect_with_unix(&self.address, PATIENCE_S, &self.version)?,
                    None => Docker::connect_with_http(&self.address, PATIENCE_S, &self.version)?,
                };
                work(docker).await
            })
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().name("docker".into()).spawn_scoped(scope, working)?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the client failed").into()))
        })
    }

    /// `None` if the engine does not have the image.
    pub fn variables_of(&self, image: &str) -> Result<Option<Variables>, Problem> {
        let found = match self.run(async |docker| docker.inspect_image(image).await) {
            Err(Error::DockerResponseServerError { status_code: 404, .. }) => return Ok(None),
            other => other.map_err(|error| {
                cannot_start(format!("the image {image}: {}", cause(&error)))
                    .fix("correct the image's name in the config")
            })?,
        };
        let lines = found.config.and_then(|config| config.env).unwrap_or_default();
        let pairs = lines.iter().filter_map(|line| line.split_once('='));
        Ok(Some(Variables(pairs.map(|(name, value)| (name.into(), value.into())).collect())))
    }
}
