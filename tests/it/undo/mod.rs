//! Undo, redo, diff and the guard.

mod attributes;
mod conversation;
mod extent;
mod faults;
mod files;
mod git;
mod git_formats;
mod guard;
mod hard_links;
mod journal;
mod killed;
mod locks;
mod property;
mod random;
mod review;
mod room;
mod saves;
mod unheld;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use crate::support::world::{World, assert_has};

/// A turn's snapshot waits for its first write, and this one leaves nothing.
const NO_CHANGE: &str = "touch passing; rm passing";

/// Whether this kernel lets the sandbox start below another seccomp listener.
/// If not, asserts that the refusal names its cause.
fn starts_under_listener(world: &World) -> bool {
    let check = world.under_listener("sandbox check").stdout;
    let abi = check.split("ABI ").nth(1).and_then(|rest| rest.split_whitespace().next());
    // Before this version, only our own listener can keep a command from the host's sockets.
    let starts = abi.unwrap().parse::<u32>().unwrap() >= 9;
    if !starts {
        assert_has(&check, "auto: not ready");
        let refusal = world.under_listener("sandbox run -- true").stderr;
        assert_has(&refusal, "another seccomp listener is installed");
        assert_has(&refusal, "fix: start Backstay outside the container or sandbox");
    }
    starts
}

/// Each path with its mode, and its bytes or its link's target.
type Tree = BTreeMap<PathBuf, (u32, String)>;

fn tree(top: &Path) -> Tree {
    let mut found = Tree::new();
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let content = match metadata.file_type() {
            kind if kind.is_dir() => {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                Vec::new()
            }
            kind if kind.is_symlink() => {
                path.read_link().unwrap().into_os_string().into_encoded_bytes()
            }
            _ => std::fs::read(&path).unwrap(),
        };
        let text = match content.len() {
            ..100_000 => content.escape_ascii().to_string(),
            size => format!("{size} bytes, {}", blake3::hash(&content)),
        };
        found.insert(path.strip_prefix(top).unwrap().to_owned(), (metadata.mode(), text));
    }
    found
}

struct Paused(Child, BufReader<ChildStdout>);

impl Paused {
    /// Gives what was said on stderr.
    fn finish(self) -> String {
        String::from_utf8_lossy(&self.0.wait_with_output().unwrap().stderr).into_owned()
    }
}

impl World {
    #[track_caller]
    fn turn(&self, line: &str) {
        self.inside(&format!("set -e; {line}")).ok();
    }

    #[track_caller]
    fn snapshot(&self) {
        self.turn(NO_CHANGE);
    }

    #[track_caller]
    pub fn undo(&self) -> String {
        self.run(&["undo", "--yes"]).ok()
    }

    #[track_caller]
    fn redo(&self) -> String {
        self.run(&["redo", "--yes"]).ok()
    }

    fn tree(&self) -> Tree {
        tree(&self.project)
    }

    /// Runs a turn that changes something, and asserts that undo and redo are exact.
    #[track_caller]
    fn round_trip(&self, line: &str) {
        let before = self.tree();
        self.turn(line);
        let after = self.tree();
        assert_ne!(before, after, "{line}");
        for expected in [&before, &after, &before] {
            let said = if expected == &before { self.undo() } else { self.redo() };
            assert_eq!(&self.tree(), expected, "{line}\n{said}");
        }
    }

    /// Makes the snapshot leave out every file over 1 MB, and every ignored folder that holds one.
    fn with_small_snapshots(more: &str) -> Self {
        let world = Self::new();
        world.configure(&format!("[undo]\nfile_mb = 1\nignored_mb = 1\n{more}"));
        world
    }

    /// Starts a turn, and returns once it has reached `pause`, where it waits until the guard is dropped.
    fn paused_turn(&self, line: &str) -> Paused {
        let line = format!("pause() {{ echo paused; read -r _ || true; }}; {line}");
        let mut command = self.backstay(&["sandbox", "run", "--", "bash", "-c", &line]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let has_paused = (&mut output).lines().any(|line| line.unwrap() == "paused");
        assert!(has_paused, "{:?}", child.wait_with_output());
        Paused(child, output)
    }

    /// Whether the undo store holds a file with this content.
    pub fn has_saved(&self, content: &str) -> bool {
        let hash = blake3::hash(content.as_bytes());
        self.store()
            .prepare("SELECT 1 FROM blobs WHERE hash = ?")
            .unwrap()
            .exists([hash.as_bytes()])
            .unwrap()
    }

    fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("~/.local/share/backstay/undo/undo.db")).unwrap()
    }
}
