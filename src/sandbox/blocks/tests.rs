//! Which writes a failed command is told of, by what its journal heard and what its output says.

use super::*;
use crate::planner::fixture::{MadeUpHome, state_in};
use crate::planner::{Planner, Scope};
use crate::sandbox::jail::wire::BlockedWrite;

/// `heard` is `None` for a command without a journal.
#[track_caller]
fn check(heard: Option<&[&str]>, output: &str, named: &[&str]) {
    let disk = MadeUpHome::new();
    disk.make(&[".envrc", ".mcp.json", "web/.vscode/"]);
    let workspace = disk.workspace();
    let (folder, store) = state_in(&workspace.dirs.data);
    let call = folder.for_call();
    let mut planner = Planner::new(workspace, folder, store).unwrap();
    let view = planner.view(&Scope::default(), None, &call.path).unwrap();
    let write = |name: &&str| BlockedWrite {
        path: disk.path(name).into(),
        is_exclusive: false,
        was_readable: false,
    };
    let blocked_writes = heard.map(|names| names.iter().map(write).collect());
    let finished = Finished { status: 1, blocked_writes, ..Finished::default() };
    let blocks = refused_writes(&view, &finished, "./run", output);
    assert_eq!(Vec::from_iter(blocks.iter().map(|block| block.brief.as_str())), named);
}

const READ_ONLY: &str = "cannot change '.envrc': Read-only file system";
const BUSY: &str = "mv: cannot move 'web' to 'old': Device or resource busy";

#[test]
fn the_journal_outranks_the_output() {
    check(Some(&[".mcp.json"]), "", &["write .mcp.json"]);
    check(Some(&[".mcp.json"]), READ_ONLY, &["write .mcp.json"]);
}

#[test]
fn the_output_tells_what_the_journal_cannot_hear() {
    check(None, READ_ONLY, &["write .envrc"]);
    check(Some(&[]), READ_ONLY, &["write .envrc"]);
    check(Some(&[".mcp.json"]), BUSY, &["write web/.vscode", "write .mcp.json"]);
    check(Some(&[]), "OSError: Read-only file system", &["a write"]);
    check(Some(&[]), "cannot parse '.envrc'", &[]);
}
