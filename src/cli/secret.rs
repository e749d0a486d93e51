//! `backstay secret`

use super::app::App;
use super::{login, print};
use crate::config::{self, NAME_FIX, is_secret_name, secret_store};
use crate::problem::Problem;
use crate::protocol::Host;
use crate::secrets::scrub::{MIN_VALUE, Values};
use crate::secrets::stored::{self, HANDLE};

const MAX_VALUE: usize = 16 << 10;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Store a value, read from stdin; the model writes $SECRET:NAME for it
    Set {
        /// Such as DEPLOY_TOKEN
        name: String,
        /// Keep the value out of the sandbox, and put it into request headers for this host only
        #[arg(long = "host", value_name = "HOST[:PORT]")]
        hosts: Vec<String>,
    },
    /// List the names, and the hosts that each is bound to
    List,
    /// Remove a secret
    Remove {
        /// A name that `backstay secret list` shows
        name: String,
    },
}

pub fn run(app: &App, action: Action) -> Result<(), Problem> {
    match action {
        Action::Set { name, hosts } => set(app, &name, &hosts),
        Action::List => list(app),
        Action::Remove { name } if secret_store::remove(&app.dirs, &name)? => {
            print::out(format!("Removed {name}."));
            Ok(())
        }
        Action::Remove { name } => {
            Err(Problem::failed(format!("there is no secret called {name}"))
                .fix("`backstay secret list` lists them"))
        }
    }
}

fn set(app: &App, name: &str, hosts: &[String]) -> Result<(), Problem> {
    // It is not quoted, since it may be `NAME=value`.
    if !is_secret_name(name) {
        return Err(Problem::usage("that is not a name for a secret")
            .fix(format!("{NAME_FIX}; the value is read from stdin")));
    }
    let host = |text: &String| {
        Host::parse(text, 443).map(|host| host.to_string()).ok_or_else(|| {
            Problem::usage(format!("--host {text} is not a host"))
                .fix("write it like example.com or localhost:8080, with no scheme or wildcard")
        })
    };
    let hosts = hosts.iter().map(host).collect::<Result<Vec<_>, _>>()?;
    let settings = config::load(&app.dirs, &app.flags)?.secrets;
    let typed = login::read_secret(&format!("Value of {name}"))?;
    let value = typed.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if let Some((flaw, fix)) = flaw(value, !hosts.is_empty()) {
        return Err(Problem::usage(format!("the value {flaw}")).fix(fix));
    }
    print::out(secret_store::store(&app.dirs, name, value, hosts)?);
    for stored in secret_store::list(&app.dirs)?.iter().filter(|stored| stored.name == name) {
        print::out(format!("{HANDLE}{name} {}.", reach(&stored::hosts(stored, &settings))));
    }
    Ok(())
}

fn flaw(value: &str, is_bound: bool) -> Option<(String, &'static str)> {
    Some(if value.is_empty() {
        ("is empty".into(), "pipe it in, or run this in a terminal")
    } else if !Values::can_find(value) {
        let flaw =
            format!("has under {MIN_VALUE} characters, so scrubbing it would blot out other words");
        (flaw, "use a longer one")
    } else if value.len() > MAX_VALUE {
        (format!("is over {} KB", MAX_VALUE >> 10), "keep it in a masked file instead")
    } else if value.contains('\0') {
        ("holds a NUL, which no variable can".into(), "store it as base64")
    } else if is_bound && value.contains(char::is_control) {
        ("holds a line break or control character, which no header can".into(), "leave out --host")
    } else {
        return None;
    })
}

fn reach(hosts: &[String]) -> String {
    match hosts {
        [] => "is not bound, so a command that uses it gets the value".to_owned(),
        hosts => format!("is bound to {}", hosts.join(", ")),
    }
}

fn list(app: &App) -> Result<(), Problem> {
    let settings = config::load(&app.dirs, &app.flags)?.secrets;
    let all = secret_store::list(&app.dirs)?;
    if all.is_empty() {
        print::err("No secrets are stored; `backstay secret set NAME` adds one.");
    }
    let width = all.iter().map(|stored| stored.name.len()).max().unwrap_or(0);
    for stored in &all {
        let hosts = stored::hosts(stored, &settings);
        let mut facts = vec![
            if stored.is_in_keyring() { "in the keyring" } else { "in a file" }.to_owned(),
            if hosts.is_empty() {
                "not bound".into()
            } else {
                format!("bound to {}", hosts.join(", "))
            },
        ];
        let uses = || settings.of(&stored.name);
        let commands: Vec<&str> = uses().flat_map(|it| &it.commands).map(String::as_str).collect();
        if !hosts.is_empty() && uses().any(|entry| entry.any_command) {
            facts.push("no question for any command".into());
        } else if !commands.is_empty() {
            facts.push(format!("no question for {}", commands.join(", ")));
        }
        print::out(format!("{:width$}  {}", stored.name, facts.join("; ")));
    }
    Ok(())
}
