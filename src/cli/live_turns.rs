//! Lets `diff`, `undo` and `redo` reach the turn of a `backstay wrap` that is still running.
//!
//! Such a turn has no end until the next prompt. So each `wrap` listens on a socket in the data folder, which no
//! command can reach, and a request is one byte that is answered by closing the connection.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;

use super::print;
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::store::project_key;
use crate::workspace::Workspace;

/// One that is suspended does not answer.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    /// Record what has changed so far.
    Record,
    /// End the turn too, so that it can be undone.
    Release,
}

fn folder(workspace: &Workspace) -> PathBuf {
    workspace.dirs.data.join("wrapped").join("running").join(project_key(&workspace.project.path))
}

/// Asks each `wrap` in the project, and waits for it.
pub fn ask(request: Request, workspace: &Workspace) {
    let Ok(folder) = File::open(folder(workspace)) else { return };
    // A socket's path has room for only about a hundred bytes.
    let sockets = fs::read_dir(files::proc_path(folder.as_fd())).into_iter().flatten().flatten();
    for socket in sockets.map(|entry| entry.path()) {
        let answered = UnixStream::connect(&socket).and_then(|mut stream| {
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(&[request as u8])?;
            stream.read(&mut [0])
        });
        match answered.map_err(|error| error.kind()) {
            Err(io::ErrorKind::ConnectionRefused) => drop(fs::remove_file(socket).or_log()),
            Err(io::ErrorKind::WouldBlock) => print::notes(["a `backstay wrap` in this project does not answer, so its last changes may be missing".to_owned()]),
            _ => {}
        }
    }
}

/// The asker waits until this is dropped.
pub struct Asked {
    pub request: Request,
    _asker: tokio::net::UnixStream,
}

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    pub fn start(workspace: &Workspace, name: &str) -> io::Result<Self> {
        let folder = folder(workspace);
        files::create_private_folder(&folder)?;
        let held = File::open(&folder)?;
        let socket = UnixListener::bind(files::proc_path(held.as_fd()).join(name))?;
        Ok(Self { socket, path: folder.join(name) })
    }

    pub async fn next(&self) -> io::Result<Asked> {
        let (mut stream, _) = self.socket.accept().await?;
        let is_release = stream.read_u8().await? == Request::Release as u8;
        Ok(Asked {
            request: if is_release { Request::Release } else { Request::Record },
            _asker: stream,
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        fs::remove_file(&self.path).or_log();
    }
}
