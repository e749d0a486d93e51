//! The files that a server has open, with the text that it was last sent of each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::wire::Wire;
use crate::config::LanguageServer;
use crate::undo::Rewrite;
use crate::workspace::Workspace;

/// Past this many, the one that was used longest ago is closed.
const MAX_OPEN: usize = 64;

pub struct Document {
    pub path: PathBuf,
    pub text: String,
    pub version: i64,
    /// `Heard::news` when the text was sent.
    pub sent_at: u64,
}

pub struct Documents {
    wire: Arc<Wire>,
    server: LanguageServer,
    workspace: Arc<Workspace>,
    /// The most recently used comes last.
    pub open: Vec<Document>,
    versions: i64,
}

impl Documents {
    pub fn new(wire: Arc<Wire>, server: LanguageServer, workspace: Arc<Workspace>) -> Self {
        Self { wire, server, workspace, open: Vec::new(), versions: 0 }
    }

    /// The path as the server sees it.
    pub fn inside(&self, path: &Path) -> PathBuf {
        self.workspace.inside(path)
    }

    pub fn uri(&self, path: &Path) -> Value {
        url::Url::from_file_path(self.inside(path)).map_or(Value::Null, |it| it.as_str().into())
    }

    pub fn get(&self, path: &Path) -> Option<&Document> {
        self.open.iter().find(|it| it.path == path)
    }

    /// Opens, changes or closes a file. False if the server had just that already.
    pub fn set(&mut self, path: &Path, text: Option<&str>) -> bool {
        // An editor takes the byte order mark off too.
        let text = text.map(|it| it.trim_start_matches('\u{feff}'));
        let old = self.open.iter().position(|it| it.path == path).map(|at| self.open.remove(at));
        if old.as_ref().map(|it| it.text.as_str()) == text {
            self.open.extend(old);
            return false;
        }
        let uri = self.uri(path);
        let Some(text) = text else {
            self.wire.notify("textDocument/didClose", json!({"textDocument": {"uri": uri}}));
            return true;
        };
        self.versions += 1;
        let version = self.versions;
        let sent_at = self.wire.heard().news;
        if old.is_some() {
            let changed = json!({"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"text": text}]});
            self.wire.notify("textDocument/didChange", changed);
        } else {
            let language = self.server.language_of(path);
            let document =
                json!({"uri": uri, "languageId": language, "version": version, "text": text});
            self.wire.notify("textDocument/didOpen", json!({"textDocument": document}));
        }
        self.open.push(Document { path: path.to_owned(), text: text.to_owned(), version, sent_at });
        true
    }

    /// For between two changes, since closing a file takes its errors away.
    pub fn trim(&mut self) {
        while self.open.len() > MAX_OPEN {
            self.set(&self.open[0].path.clone(), None);
        }
    }

    pub fn save(&self, path: &Path) {
        self.wire.notify("textDocument/didSave", json!({"textDocument": {"uri": self.uri(path)}}));
    }

    /// Tells of changes on the disk, which most servers do not watch for themselves.
    pub fn announce(&self, rewrites: &[Rewrite]) {
        const CREATED: u8 = 1;
        const CHANGED: u8 = 2;
        const DELETED: u8 = 3;
        let event = |rewrite: &Rewrite| {
            let kind = match (rewrite.before, rewrite.after) {
                (None, _) => CREATED,
                (_, None) => DELETED,
                _ => CHANGED,
            };
            json!({"uri": self.uri(&rewrite.path), "type": kind})
        };
        if !rewrites.is_empty() {
            let changes = Value::from_iter(rewrites.iter().map(event));
            self.wire.notify("workspace/didChangeWatchedFiles", json!({"changes": changes}));
        }
    }
}
