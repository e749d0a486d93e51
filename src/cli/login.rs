//! `backstay login`

use std::io::{self, IsTerminal, Read};

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;

use super::print;
use crate::config::{self, Dirs, Flags, credentials};
use crate::model;
use crate::problem::Problem;

const MAX_INPUT_BYTES: u64 = 64 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// A provider such as anthropic, or a server's URL [default: the configured server]
    #[arg(value_name = "PROVIDER|URL")]
    server: Option<String>,
    /// Remove the stored key
    #[arg(long)]
    remove: bool,
}

pub fn run(args: Args, dirs: &Dirs, flags: &Flags) -> Result<(), Problem> {
    let settings = config::load(dirs, flags)?.model;
    let of_provider = settings.provider.as_ref().map(|name| {
        settings.providers.iter().find(|own| own.name == *name).map_or(name, |own| &own.base_url)
    });
    let configured = of_provider.or(settings.base_url.as_ref());
    let configured = configured.map(|name| model::server_named(name)).transpose()?;
    let server = match (&args.server, &configured) {
        (Some(name), _) => model::server_named(name)?,
        (None, Some(server)) => server.clone(),
        (None, None) => choose_provider()?,
    };
    let said = if !args.remove {
        model::store_key(dirs, &server, &read_secret(&format!("Key for {server}"))?)?
    } else if credentials::remove(dirs, &server)? {
        format!("Removed the key for {server}.")
    } else {
        format!("No key is stored for {server}.")
    };
    print::out(said);
    if let Some(other) = configured.filter(|other| *other != server && !args.remove) {
        print::err(format!(
            "note: Backstay is set to use {other}; model.provider, model.base_url or BACKSTAY_BASE_URL says so"
        ));
    }
    Ok(())
}

fn choose_provider() -> Result<String, Problem> {
    let names: Vec<String> = model::hosted().iter().map(|p| p.name.to_lowercase()).collect();
    let names = names.join(", ");
    if !io::stdin().is_terminal() {
        return Err(Problem::usage("no server is named, so the key would have no owner")
            .fix(format!("run `backstay login NAME` with one of {names}, or with a URL")));
    }
    eprint!("Provider ({names}) or URL: ");
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(unread)?;
    model::server_named(line.trim())
}

/// From stdin, or unseen from a terminal.
pub(super) fn read_secret(prompt: &str) -> Result<String, Problem> {
    if !io::stdin().is_terminal() {
        return io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)).map_err(unread);
    }
    // Raw mode comes before the prompt, so that not even a quick paste is echoed.
    terminal::enable_raw_mode().map_err(unread)?;
    eprint!("{prompt} (hidden): ");
    let typed = read_hidden();
    terminal::disable_raw_mode().map_err(unread)?;
    eprintln!();
    typed.map_err(unread)?.ok_or_else(|| Problem::failed("cancelled; nothing was stored"))
}

/// `None` when the user cancels.
fn read_hidden() -> io::Result<Option<String>> {
    let mut typed = String::new();
    loop {
        let Event::Key(key) = event::read()? else { continue };
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return Ok(Some(typed)),
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), true) => return Ok(None),
            (KeyCode::Char('u'), true) => typed.clear(),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(typed.pop()),
            (KeyCode::Char(character), false) => typed.push(character),
            _ => {}
        }
    }
}

fn unread(error: io::Error) -> Problem {
    Problem::caused("cannot read the input", &error).fix("pipe it in, as text in UTF-8")
}
