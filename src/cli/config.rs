//! `backstay config`

use std::io::Write;

use serde_json::Value;

use crate::config::{self, Dirs, Flags};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::text::inert;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the value in effect for a key, for a section, or for every key
    Get {
        /// Such as permissions.mode
        key: Option<String>,
    },
    /// Write a key to the config file, keeping its comments
    Set {
        /// Such as permissions.mode
        key: String,
        /// Text, a number, or a list with commas between its items
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a key from the config file
    Unset {
        /// Such as permissions.mode
        key: String,
    },
    /// Print where the config file belongs
    Path,
}

pub fn run(action: Action, dirs: &Dirs, flags: &Flags) -> Result<(), Problem> {
    match action {
        Action::Path => print(dirs.config_file().as_os_str().as_encoded_bytes()),
        Action::Get { key } => {
            for (name, value) in config::get(&config::load(dirs, flags)?, key.as_deref())? {
                // A lone value is for scripts, so it has no quotes, and an unset one is empty.
                let line = match (key.as_ref() == Some(&name), value) {
                    (true, Value::Null) => String::new(),
                    (true, Value::String(text)) => text,
                    (true, value) => value.to_string(),
                    (false, Value::Null) => format!("# {name} is unset"),
                    (false, value) => format!("{name} = {value}"),
                };
                print(inert(&line).as_bytes());
            }
        }
        Action::Set { key, value } => {
            config::set(dirs, &key, &value)?;
            warn_if_broken(dirs, flags);
        }
        Action::Unset { key } => {
            // A mistaken key can be removed from a broken file. In a sound one it is a typo here.
            if let Ok(settings) = config::load(dirs, flags) {
                config::get(&settings, Some(&key))?;
            }
            config::change(dirs, &[(&key, None)])?;
            warn_if_broken(dirs, flags);
        }
    }
    Ok(())
}

fn warn_if_broken(dirs: &Dirs, flags: &Flags) {
    let loaded = config::load(dirs, flags);
    if let Err(problem) = loaded.and_then(|it| super::terminal::preferences(dirs, &it)) {
        super::print::err(format!("warning: the config does not load: {problem}"));
    }
}

/// A reader that has gone, such as `head`, is no failure.
fn print(line: &[u8]) {
    std::io::stdout().write_all(&[line, b"\n"].concat()).or_log();
}
