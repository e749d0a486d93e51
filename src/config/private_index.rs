//! A versioned JSON file in the data folder that only the user can read. Keys, secrets, the ChatGPT
//! sign-in, MCP log-ins and trust in a project each have one.

use std::io;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dirs::Dirs;
use super::file;
use super::keyring::Refusal;
use crate::problem::Problem;

const VERSION: u64 = 1;

pub(super) struct PrivateIndex {
    pub file: &'static str,
    /// The command that fills the file, which the fix for a damaged one names.
    pub command: &'static str,
}

impl PrivateIndex {
    pub fn path(&self, dirs: &Dirs) -> PathBuf {
        dirs.data.join(self.file)
    }

    pub fn lock(&self, dirs: &Dirs) -> Result<std::fs::File, Problem> {
        file::lock(&dirs.data).map_err(|error| self.unwritten(dirs, &error))
    }

    pub fn read<T: DeserializeOwned + Default>(&self, dirs: &Dirs) -> Result<T, Problem> {
        let path = self.path(dirs);
        let unread = |cause: String| {
            Problem::usage(format!("cannot read {}: {cause}", dirs.show(&path)))
                .fix(format!("remove the file and run `{}` again", self.command))
        };
        let Some(text) = file::read(&path).map_err(|error| unread(error.to_string()))? else {
            return Ok(T::default());
        };
        // The parser's own message could quote a key.
        let damaged = || unread("it is damaged".to_owned());
        let index: serde_json::Value = serde_json::from_str(&text).map_err(|_| damaged())?;
        if index["version"].as_u64().ok_or_else(damaged)? > VERSION {
            return Err(unread("a newer Backstay wrote it".to_owned()).fix("update Backstay"));
        }
        serde_json::from_value(index).map_err(|_| damaged())
    }

    pub fn write(&self, dirs: &Dirs, index: &impl Serialize) -> Result<(), Problem> {
        #[derive(Serialize)]
        struct Versioned<T> {
            version: u64,
            #[serde(flatten)]
            index: T,
        }
        serde_json::to_string_pretty(&Versioned { version: VERSION, index })
            .map_err(io::Error::other)
            .and_then(|text| file::replace(&self.path(dirs), &text, Some(0o600)))
            .map_err(|error| self.unwritten(dirs, &error))
    }

    /// A sentence that says where something went.
    pub fn stored(&self, dirs: &Dirs, what: &str, refusal: Option<Refusal>) -> String {
        match refusal {
            None => format!("Stored {what} in the keyring (Secret Service)."),
            Some(cause) => format!(
                "Stored {what} in {}, unencrypted and readable only by you (0600), \
                 because the keyring is unavailable: {cause}.",
                dirs.show(&self.path(dirs))
            ),
        }
    }

    fn unwritten(&self, dirs: &Dirs, error: &io::Error) -> Problem {
        let what = format!("cannot write {}", dirs.show(&self.path(dirs)));
        Problem::unwritable(what, error, "check that you can write its folder")
    }
}
