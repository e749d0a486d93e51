//! `backstay login`: stores or removes a server's key. `chatgpt` has the sign-in that takes no key.

use std::io::{self, IsTerminal, Read};

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;

use super::runtime::block_on;
use super::{chatgpt, print};
use crate::config::{self, Dirs, Flags, NamedProvider, credentials};
use crate::model;
use crate::model::chatgpt::{AccountChoice, NAME as CHATGPT, Plan};
use crate::problem::Problem;

const MAX_INPUT_BYTES: u64 = 64 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// A provider such as anthropic, a server's URL, or chatgpt to use your ChatGPT plan [default: the configured server]
    #[arg(value_name = "PROVIDER|URL")]
    server: Option<String>,
    /// Remove the stored key, or sign out of ChatGPT
    #[arg(long)]
    remove: bool,
    /// With chatgpt: a saved account to sign in to, or `new` to add one [default: the last one]
    #[arg(long, value_name = "NAME", conflicts_with = "remove")]
    account: Option<String>,
    /// With chatgpt: test the stored sign-in
    #[arg(long, conflicts_with_all = ["remove", "account"])]
    check: bool,
}

pub fn run(args: Args, dirs: &Dirs, flags: &Flags) -> Result<(), Problem> {
    let settings = config::load(dirs, flags)?.model;
    let named = args.server.as_ref().or(settings.provider.as_ref());
    let own = |name: &str| settings.own_provider(name);
    // The user's own provider of that name comes first, as it does when a model is chosen.
    let means_plan = |name: &str| name.eq_ignore_ascii_case(CHATGPT) && own(name).is_none();
    if named.is_some_and(|name| means_plan(name)) {
        return with_chatgpt(&args, dirs);
    }
    if args.check || args.account.is_some() {
        let fix = match own(CHATGPT) {
            Some(_) => "rename your provider chatgpt, since its name hides the sign-in",
            None => "put them after `backstay login chatgpt`",
        };
        return Err(
            Problem::usage("--account and --check are only for a sign-in with ChatGPT").fix(fix)
        );
    }
    let provider = settings.provider.as_ref().filter(|name| !means_plan(name));
    let server_of = |name: &str| model::server_named(own(name).map_or(name, |own| &own.base_url));
    let chosen = provider.or(settings.base_url.as_ref());
    let configured = match chosen.map(|name| server_of(name)).transpose() {
        // A cloud's name gives no address, which is no matter when the server is named in full.
        Err(_) if args.server.is_some() => None,
        configured => configured?,
    };
    let server = match (&args.server, &configured) {
        (Some(name), _) => server_of(name)?,
        (None, Some(server)) => server.clone(),
        (None, None) => match choose_provider()? {
            name if means_plan(&name) => return with_chatgpt(&args, dirs),
            name => server_of(&name)?,
        },
    };
    let has_own_key =
        |own: &&NamedProvider| own.key_variable.is_some() || own.key_command.is_some();
    if let Some(own) = named.and_then(|name| own(name)).filter(has_own_key).filter(|_| !args.remove)
    {
        print::err(format!(
            "note: the provider {} has a key_variable or a key_command, which comes before a stored key",
            own.name
        ));
    }
    let said = if !args.remove {
        model::store_key(dirs, &server, &read_secret(&format!("Key for {server}"))?)?
    } else if credentials::remove(dirs, &server)? {
        format!("Removed the key for {server}.")
    } else {
        format!("No key is stored for {server}.")
    };
    print::out(said);
    if configured.is_none() && !args.remove && Plan::stored(dirs)?.is_some() {
        print::err(
            "note: your ChatGPT plan comes before any key; --provider or model.provider chooses the key's server",
        );
    }
    if let Some(other) = configured.filter(|other| *other != server && !args.remove) {
        print::err(format!(
            "note: Backstay is set to use {other}; model.provider, model.base_url or BACKSTAY_BASE_URL says so"
        ));
    }
    Ok(())
}

fn with_chatgpt(args: &Args, dirs: &Dirs) -> Result<(), Problem> {
    let choice = match args.account.as_deref() {
        None => AccountChoice::Last,
        Some("new") => AccountChoice::New,
        Some(label) => AccountChoice::Saved(label),
    };
    let said = if args.remove {
        block_on(chatgpt::sign_out(dirs))?
    } else if args.check {
        block_on(chatgpt::check(dirs))?
    } else {
        block_on(chatgpt::sign_in(dirs, choice))?
    };
    print::out(said);
    Ok(())
}

/// What the user typed.
fn choose_provider() -> Result<String, Problem> {
    let mut names: Vec<String> = model::hosted().iter().map(|p| p.name.to_lowercase()).collect();
    names.push(CHATGPT.to_owned());
    let names = names.join(", ");
    if !io::stdin().is_terminal() {
        return Err(Problem::usage("no server is named, so the key would have no owner")
            .fix(format!("run `backstay login NAME` with one of {names}, or with a URL")));
    }
    eprint!("Provider ({names}) or URL: ");
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(unread)?;
    Ok(line.trim().to_owned())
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
