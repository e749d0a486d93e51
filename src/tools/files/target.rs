//! A path that a file tool is given, and the way to read it as a command would.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use crate::planner::{Node, View};

/// A path that a call names, and where it leads.
pub struct Target<'a> {
    pub written: &'a str,
    pub path: PathBuf,
}

pub fn open(view: &View, path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(match view.open_as_command(path)? {
        Node::File(handle) => Box::new(handle.reader()?),
        Node::Content(bytes) => Box::new(Cursor::new(bytes)),
    })
}

pub fn unreadable(shown: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => {
            format!(
                "{shown} does not exist (a relative path starts at the working folder, whatever the shell's cd); list_files can find a file by its name"
            )
        }
        _ => format!("cannot read {shown}: {error}"),
    }
}
