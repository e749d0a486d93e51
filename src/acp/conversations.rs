//! What this front end needs from the command line's side: a way to open and to list conversations.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::McpServer;

use super::errors::OpenError;
use crate::problem::Problem;
use crate::protocol::Handle;

pub trait Conversations {
    async fn open(&self, wanted: Wanted) -> Result<Opened, OpenError>;

    /// Those of the project that holds this folder, or else of every project.
    fn list(&self, folder: Option<&Path>) -> Result<Vec<Stored>, Problem>;
}

pub struct Wanted {
    pub folder: PathBuf,
    /// `None` for a new conversation.
    pub id: Option<String>,
    /// This process had it open until now. So the id is good, although it is stored only from its first turn.
    pub was_open: bool,
    pub servers: Vec<McpServer>,
}

pub struct Opened {
    pub id: String,
    pub handle: Handle,
    pub place: Place,
    /// Lines for the user, such as why a server was left out.
    pub remarks: Vec<String>,
}

/// Where a conversation works. Events write paths as a user would, and the protocol wants absolute ones.
#[derive(Clone)]
pub struct Place {
    /// As the client wrote it, since an editor knows its files by that name.
    pub folder: PathBuf,
    pub home: PathBuf,
}

impl Place {
    pub(super) fn absolute(&self, written: &str) -> PathBuf {
        let path = Path::new(written);
        path.strip_prefix("~").map_or_else(|_| self.folder.join(path), |rest| self.home.join(rest))
    }
}

pub struct Stored {
    pub id: String,
    pub folder: PathBuf,
    pub title: String,
    /// Milliseconds since its last turn began.
    pub age: i64,
}
