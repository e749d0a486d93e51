//! The command line: a file for each subcommand.
//!
//! `main` first tells whether this process is the re-executed side of a sandbox. Otherwise `dispatch`
//! turns the flags into an `App`, from which each subcommand gets its workspace. `interactive`, `exec`
//! and `acp` start the front ends.

mod acp;
mod app;
mod browser_login;
mod chatgpt;
mod config;
mod exec;
mod exec_output;
mod findings;
mod history;
mod hooks;
mod input;
mod interactive;
mod json_lines;
mod lines;
mod live_turns;
mod log_file;
mod login;
mod manual;
mod mcp;
mod model_status;
mod plain;
mod policy;
mod policy_flags;
pub mod print;
mod project;
mod readiness;
mod rehearsal;
mod reviewer;
mod runtime;
mod sandbox;
mod screen;
mod secret;
mod slash;
mod status;
mod stdin;
mod terminal;
mod tour;
mod undo;
mod worktree;
mod wrap;

#[cfg(any(test, feature = "fuzzing"))]
pub use wrap::fuzz;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueHint};

use app::{App, Resume};
use policy_flags::SHARED;
use runtime::block_on;

use crate::config::{BackendName, Dirs, Flags};
use crate::problem::Problem;
use crate::protocol::Mode;
use crate::sandbox::jail::{self, helper};
use crate::sandbox::{keeper, selftest};
use crate::tui;

/// A coding assistant that you can leave running: its commands run at once, in a kernel sandbox.
#[derive(Parser)]
#[command(name = "backstay", version, max_term_width = 100)]
struct Cli {
    /// A first message
    prompt: Option<String>,
    /// Print the config, model, project and sandbox in force; call no model and change nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, print JSON
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Go on with the project's newest conversation, at the screen or in `exec`
    #[arg(long = "continue", global = true, help_heading = SHARED)]
    newest: bool,
    /// How much runs without a question
    #[arg(long, global = true, help_heading = SHARED)]
    mode: Option<Mode>,
    /// What contains the commands
    #[arg(long, global = true, help_heading = SHARED, value_name = "BACKEND")]
    sandbox: Option<BackendName>,
    /// Which tools exist and how strictly they are held: default, strict, secure, personal, disposable or your own
    #[arg(long, global = true, help_heading = SHARED, value_name = "NAME")]
    profile: Option<String>,
    /// The model's name
    #[arg(long, global = true, help_heading = SHARED)]
    model: Option<String>,
    /// One of model.providers, or a built-in one such as openai
    #[arg(long, global = true, help_heading = SHARED, value_name = "NAME")]
    provider: Option<String>,
    /// How hard the model thinks, in its provider's words
    #[arg(long, global = true, help_heading = SHARED, value_name = "LEVEL")]
    effort: Option<String>,
    /// Start in this folder
    #[arg(short = 'C', global = true, help_heading = SHARED, value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: Option<PathBuf>,
    /// Work in the project's git worktree of this name; a conversation makes it if need be
    #[arg(long, global = true, help_heading = SHARED, value_name = "NAME")]
    worktree: Option<String>,
    #[command(flatten)]
    policy: policy_flags::Flags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run one turn with nobody attached
    Exec(exec::Args),
    /// Run Claude Code, Codex CLI, opencode or Gemini CLI in the sandbox, with undo
    Wrap(wrap::Args),
    /// Open a stored conversation; with no ID, pick one of the project's
    Resume {
        /// As `backstay history` shows it
        id: Option<String>,
    },
    /// Serve an editor or a program by the Agent Client Protocol, on stdin and stdout
    Acp,
    /// List the project's conversations and turns, with each exit and who judged it
    History(history::Args),
    /// Take back the project's last turn, or more, or only some paths
    Undo(undo::UndoArgs),
    /// Reverse the last undo
    Redo(undo::Confirmation),
    /// Show what the project's last turn changed, or more; piped, as a patch for `git apply`
    Diff(undo::ExtentArgs),
    /// Show the current set-up
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Also try the model with one request, in which it is to call a tool
        #[arg(long)]
        probe: bool,
    },
    /// Register the folders that commands can write
    #[command(subcommand)]
    Project(project::Action),
    /// List, merge and remove the worktrees that --worktree has made
    #[command(subcommand)]
    Worktree(worktree::Action),
    /// Test the sandbox, ask it about a path, or run a command in it
    #[command(subcommand)]
    Sandbox(sandbox::Action),
    /// Measure the model that judges exits
    #[command(subcommand)]
    Reviewer(reviewer::Action),
    /// Add, check, trust and log in to MCP servers
    #[command(subcommand)]
    Mcp(mcp::Action),
    /// List your hooks and the project's, and trust the project's
    #[command(subcommand)]
    Hooks(hooks::Action),
    /// Score a file for instructions that were planted for a model
    Screen(screen::Args),
    /// Read and change settings
    #[command(subcommand)]
    Config(config::Action),
    /// Store a provider's key, or sign in with ChatGPT
    Login(login::Args),
    /// Store secrets that commands can use and the model never sees
    #[command(subcommand)]
    Secret(secret::Action),
    /// Watch a scripted model work on a sample project; needs no account
    Tour,
    /// Print a script that completes these commands in your shell
    Completions {
        /// The shell that will load it
        shell: manual::Shell,
    },
    /// Print the man page
    Man,
}

pub fn main() -> ExitCode {
    if let Some(status) = helper::main() {
        return status;
    }
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    match words.iter().map(|word| word.to_str().unwrap_or_default()).collect::<Vec<_>>().as_slice()
    {
        [jail::ARGUMENT] => return jail::main(),
        [jail::container_init::ARGUMENT, socket, program, arguments @ ..] => {
            return jail::container_init::main(socket, program, arguments);
        }
        [keeper::ARGUMENT] => return keeper::main(),
        [selftest::ARGUMENT, attempt @ ..] => return selftest::attempt(attempt),
        [tui::own_shell::ARGUMENT, line] => return tui::own_shell::main(line),
        _ => {}
    }
    let outcome = dispatch(Cli::parse());
    let announce = || print::notes(["waiting to store the renewed ChatGPT sign-in".to_owned()]);
    if let Err(problem) = crate::model::chatgpt::finish_renewals(announce) {
        print::err(format!("warning: {problem}"));
    }
    outcome.map_or_else(
        |problem| {
            tracing::error!("{problem}");
            print::err(format!("error: {problem}"));
            problem.status.into()
        },
        ExitCode::from,
    )
}

fn dispatch(mut cli: Cli) -> Result<u8, Problem> {
    if let (true, Some(Command::Exec(args))) = (cli.dry_run, &mut cli.command) {
        (args.rehearsal.dry_run, args.json, cli.dry_run) = (true, args.json || cli.json, false);
    }
    if cli.command.is_some() && (cli.dry_run || cli.prompt.is_some()) {
        return Err(Problem::usage("a prompt or --dry-run cannot come before a subcommand")
            .fix("put a prompt of several words in quotes; see `backstay --help`"));
    }
    let flags = Flags {
        mode: cli.mode,
        sandbox: cli.sandbox,
        model: cli.model,
        profile: cli.profile,
        provider: cli.provider,
        effort: cli.effort,
        ..Flags::default()
    };
    let dirs = Dirs::from_env()?;
    log_file::start(&dirs)?;
    let mut app = App {
        dirs,
        flags,
        policy: cli.policy,
        folder: cli.folder.unwrap_or_else(|| ".".into()),
        greeting: None,
    };
    let resume = if cli.newest { Resume::Newest } else { Resume::No };
    if let Some(name) = &cli.worktree {
        let starts_conversation = match &cli.command {
            None => !cli.dry_run && terminal::has_terminal(),
            Some(Command::Exec(args)) => !args.rehearsal.dry_run,
            Some(Command::Wrap(_)) => true,
            _ => false,
        };
        app.greeting =
            block_on(worktree::enter(&mut app, name, starts_conversation && !cli.newest))?;
    }
    let done = |()| 0;
    match cli.command {
        None if cli.dry_run => block_on(status::run(&app, cli.json, status::Check::SetUp)),
        None => block_on(interactive::run(&mut app, cli.prompt, resume)).map(done),
        Some(Command::Resume { id }) => block_on(interactive::run(
            &mut app,
            None,
            id.map_or(if cli.newest { Resume::Newest } else { Resume::Pick }, Resume::Id),
        ))
        .map(done),
        Some(Command::Exec(args)) => block_on(exec::run(&mut app, args, resume)),
        Some(Command::Acp) => block_on(acp::run(app, cli.newest)).map(done),
        Some(Command::Wrap(args)) => {
            print::notes(app.greeting.take());
            block_on(wrap::run(&app, args))
        }
        Some(Command::History(args)) => history::run(&app, &args).map(done),
        Some(Command::Status { json, probe }) => {
            let check = if probe { status::Check::Model } else { status::Check::Nothing };
            block_on(status::run(&app, json, check))
        }
        Some(Command::Undo(args)) => undo::undo(&app, &args),
        Some(Command::Redo(args)) => undo::redo(&app, &args),
        Some(Command::Reviewer(action)) => block_on(reviewer::run(&app, action)),
        Some(Command::Diff(args)) => undo::diff(&app, &args).map(done),
        Some(Command::Project(action)) => project::run(&app, action).map(done),
        Some(Command::Worktree(action)) => block_on(worktree::run(&app, action)).map(done),
        Some(Command::Sandbox(action)) => sandbox::run(&app, action),
        Some(Command::Mcp(action)) => mcp::run(&app, action),
        Some(Command::Hooks(action)) => hooks::run(&app, action).map(done),
        Some(Command::Screen(args)) => screen::run(&app, &args).map(done),
        Some(Command::Config(action)) => config::run(action, &app.dirs, &app.flags).map(done),
        Some(Command::Login(args)) => login::run(args, &app.dirs, &app.flags).map(done),
        Some(Command::Secret(action)) => secret::run(&app, action).map(done),
        Some(Command::Tour) => block_on(tour::run(&app)),
        Some(Command::Completions { shell }) => {
            manual::completions(shell, &Cli::command()).map(done)
        }
        Some(Command::Man) => manual::man(&Cli::command()).map(done),
    }
}
