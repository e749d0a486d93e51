//! Scrubbing, handles and bound hosts. Every secret is made up, and every server is the test's own.

mod bound;
mod env_files;
mod handles;
mod scrubbing;
mod storing;

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::server::ModelServer;
use crate::support::world::{Ran, World, assert_lacks};

const VALUE: &str = "made-up 'value' $of *4711";

/// `backstay secret set`, with these words after it.
pub fn set(world: &World, words: &[&str], value: &str) -> Ran {
    let mut command = world.backstay(&["secret", "set"]);
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It may refuse before it reads.
    let _ = child.stdin.take().unwrap().write_all(value.as_bytes());
    child.wait_with_output().unwrap().into()
}

/// In no request to the model or the reviewer, in no file of Backstay's but the store, and in no blob of undo's.
#[track_caller]
pub fn assert_kept_from_all(world: &World, server: &ModelServer, value: &str) {
    assert_lacks(&json!([server.requests(), server.reviews()]).to_string(), value);
    let data = world.path("~/.local/share/backstay");
    let mut grep = world.program("grep");
    let found = grep.args(["-rlFs", "--exclude=secrets.json", "--", value]).arg(&data).output();
    assert_eq!(Ran::from(found.unwrap()).stdout, "");
    let undo = rusqlite::Connection::open(data.join("undo/undo.db")).unwrap();
    let mut blobs = undo.prepare("SELECT data FROM blobs").unwrap();
    for blob in blobs.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap() {
        let bytes = zstd::decode_all(blob.unwrap().as_slice()).unwrap();
        assert_lacks(&String::from_utf8_lossy(&bytes), value);
    }
}
