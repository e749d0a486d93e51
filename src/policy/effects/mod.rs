//! What a line's commands say that they will do, before any fact about the disk is known.
//!
//! This is the step between `command`, which gives words, and `predict`, which gives exits:
//!
//! ```text
//! curl -T a.log https://x.test    Read(a.log), Connect(x.test:443), Upload
//! mv a ~/b                        Remove(a), Put(~/b)
//! ```
//!
//! Start with `Reader::operands`, which picks a reading by the program's `Role`. The readings are
//! in `files`, `network` and `git`.

mod address;
mod files;
mod git;
mod network;

use std::path::PathBuf;

pub use address::{Address, Port, Scheme};

use super::command::table::{self, ProgramFacts, Role};
use super::command::{Arguments, Command, Form, Line, Word};
use crate::protocol::{ExitKind, Login};

/// The shell runs these itself.
const BUILT_IN: &str = ". : [ [[ alias bg break builtin cd command continue declare dirs disown echo eval exec exit \
    export false fg getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray readonly return set shift \
    shopt source test time trap true type typeset ulimit umask unalias unset wait";

#[derive(Debug, Default)]
pub struct Effects {
    pub list: Vec<Effect>,
    /// Something in the line cannot be read, so it may do more.
    pub opaque: bool,
    pub runs: Vec<Run>,
    /// Some of its code is in no file, and cannot be read.
    pub hides_code: bool,
    /// The folders in which a program such as `make` looks for code to run.
    pub projects: Vec<PathBuf>,
    /// What opaque programs are given, any of which may be a script.
    pub handed: Vec<PathBuf>,
    /// It sets `PATH`, so its programs could be any.
    pub moves_path: bool,
    /// It says for itself which hosts skip the proxy, so the others reach the host's loopback.
    pub unproxied: Option<String>,
    /// So far it has made a repository, whose config is no floor yet.
    has_new_repository: bool,
}

/// A program or a script.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub name: String,
    /// `None` for one that is looked up on the `PATH`.
    pub path: Option<PathBuf>,
}

/// A path from where the line starts, or from `~`, `/` or `$SCRATCH`.
#[derive(Debug, Clone)]
pub struct Place {
    pub path: PathBuf,
    pub form: Form,
}

/// One thing that a command says it will do.
#[derive(Debug)]
pub enum Effect {
    Read(Place),
    Write(Place),
    /// A folder, with those above it.
    Make(Place),
    Remove(Place),
    Shred,
    /// What `cp` does to its last operand. `names` are those that it gets if it is a folder.
    Put {
        to: Place,
        names: Vec<Word>,
        is_folder: Option<bool>,
        follows_link: bool,
    },
    Connect(Address),
    Socket(Place),
    Upload {
        what: String,
        to: Option<Address>,
        called: Vec<String>,
    },
    Borrow(Login),
    /// A program that cannot work in the sandbox.
    Leave(&'static ProgramFacts),
    Git {
        folder: PathBuf,
        effect: GitEffect,
    },
}

impl Effects {
    pub fn of(line: &Line) -> Self {
        let mut effects = Self {
            opaque: line.is_partial,
            hides_code: line.is_partial,
            moves_path: line.assigned.iter().any(|(name, _)| name == "PATH"),
            unproxied: (line
                .assigned
                .iter()
                .rfind(|(name, _)| name.eq_ignore_ascii_case("no_proxy")))
            .map(|(_, value)| value.text.clone()),
            ..Self::default()
        };
        for command in &line.commands {
            let count = effects.list.len();
            let mut reader = Reader { command, effects: &mut effects };
            reader.each(&command.reads, Effect::Read);
            reader.each(&command.writes, Effect::Write);
            let redirected = reader.effects.list.len();
            reader.read();
            if command.is_unsure || only_asks(command) {
                // Its redirections are the shell's, and happen all the same.
                let kept = if command.is_unsure { count } else { redirected };
                effects.list.truncate(kept);
                effects.opaque |= command.is_unsure;
            }
        }
        effects
    }
}

/// `docker run --help`, but not `curl -H --help` or `sudo ls --help`.
fn only_asks(command: &Command) -> bool {
    let [_, between @ .., last] = command.words.as_slice() else { return false };
    let is_wrapper = command.is_unwrapped && !between.is_empty();
    ["--help", "--version"].contains(&&*last.text)
        && !is_wrapper
        && between.len() < 3
        && !between.iter().any(|word| word.text.starts_with('-'))
}

struct Reader<'a> {
    command: &'a Command,
    effects: &'a mut Effects,
}

impl Reader<'_> {
    fn read(&mut self) {
        let command = self.command;
        let Some((program, rest)) = command.words.split_first() else { return };
        if !BUILT_IN.split(' ').any(|name| name == program.text) {
            self.run(program, program.text.contains('/') || program.form != Form::Plain);
        }
        let Some((entry, arguments)) = &command.known else { return self.hand(rest) };
        if entry.project {
            self.runs_project();
        }
        if arguments.has(entry.opaque_with.iter())
            || (command.name() == "alias" && !rest.is_empty())
        {
            self.hide();
        }
        match entry.exit {
            Some(ExitKind::Upload) => self.publish(entry, arguments),
            Some(_) if entry.channel.is_some() && command.has_own_channel => {}
            Some(kind) => {
                self.add(Effect::Leave(entry));
                // A crontab or a unit is a script, if a later one.
                if kind == ExitKind::Persistence {
                    let files = arguments
                        .operands
                        .iter()
                        .chain(arguments.values(entry.reads.iter()))
                        .chain(&command.reads);
                    let paths: Vec<PathBuf> = files
                        .filter(|word| word.text != "-")
                        .filter_map(|word| self.path(word))
                        .collect();
                    self.effects.handed.extend(paths);
                }
            }
            None => {}
        }
        self.each(arguments.values(entry.reads.iter()), Effect::Read);
        let mut written = arguments.values(entry.writes.iter());
        // With `--output-dir`, curl's own names count from another folder.
        written.retain(|_| !arguments.has(["--output-dir"]));
        self.each(written, Effect::Write);
        self.operands(entry, arguments);
    }

    fn operands(&mut self, entry: &'static ProgramFacts, arguments: &Arguments) {
        let skip = if arguments.has(entry.instead.iter()) { 0 } else { entry.skip };
        let (skipped, operands) = arguments.operands.split_at(skip.min(arguments.operands.len()));
        if skipped
            .iter()
            .chain(arguments.values(["-e", "--expression"]))
            .any(|script| entry.acts(script))
        {
            self.hide();
        }
        match entry.operands {
            Role::Names => {}
            Role::Read => self.each(operands, Effect::Read),
            Role::Write => self.each(operands, Effect::Write),
            Role::Make => self.each(operands, Effect::Make),
            Role::Remove => self.remove(operands),
            Role::Edit => self.edit(operands, arguments),
            Role::Copy | Role::Move | Role::Link => self.copy(entry.operands, arguments),
            Role::Filter => {
                self.each(operands.first(), Effect::Read);
                self.each(operands.get(1), Effect::Write);
            }
            Role::Pack => {
                self.each(operands.first(), Effect::Write);
                self.each(operands.iter().skip(1), Effect::Read);
            }
            Role::Repack => self.repack(arguments),
            Role::Tar => self.tar(arguments),
            Role::Dd => self.dd(operands),
            Role::Find => self.find(),

            Role::Git => self.git(arguments),
            Role::Fetch => self.fetch(arguments),
            Role::Login => self.login(arguments),
            Role::Transfer => self.transfer(arguments),
            Role::Connect => self.connect(arguments),
            Role::Forge => self.forge(arguments),
            Role::Bucket => self.bucket(arguments),
            Role::Wrap | Role::Feed | Role::Watch | Role::Shell if self.command.is_unwrapped => {}
            Role::Shell | Role::Script
                if !arguments.has(entry.opaque_with.iter().chain(["-c", "-s"])) =>
            {
                self.effects.opaque = true;
                match operands.first().filter(|script| script.text != "-") {
                    Some(script) => {
                        self.run(script, true);
                        self.each([script], Effect::Read);
                    }
                    None => self.hide(),
                }
            }
            Role::Opaque if !["eval", "trap", "su", "runuser"].contains(&self.command.name()) => {
                self.hand(&self.command.words[1..])
            }
            _ => self.hide(),
        }
    }

    fn add(&mut self, effect: Effect) {
        self.effects.list.push(effect);
    }

    fn hide(&mut self) {
        self.effects.opaque = true;
        self.effects.hides_code = true;
    }

    fn runs_project(&mut self) {
        self.effects
            .projects
            .push(self.command.folders.likely.clone().unwrap_or_else(|| ".".into()));
    }

    fn hand(&mut self, words: &[Word]) {
        self.effects.opaque = true;
        for word in words.iter().chain(&self.command.reads) {
            // The program may be a wrapper that the table lacks.
            let runs_code = |entry: &ProgramFacts| {
                entry.project || matches!(entry.operands, Role::Shell | Role::Script)
            };
            if table::look_up(&word.text, &[]).is_some_and(|(entry, _)| runs_code(entry)) {
                self.runs_project();
            }
            let value =
                word.text.rsplit('=').next().filter(|it| !it.is_empty() && !it.starts_with('-'));
            self.effects.handed.extend(value.and_then(|value| self.path(&word.part(value))));
        }
    }

    fn run(&mut self, word: &Word, is_path: bool) {
        let path = self.path(word).filter(|_| is_path);
        if is_path && (path.is_none() || matches!(word.form, Form::Below | Form::Glob)) {
            return self.hide();
        }
        let run = Run { name: word.text.clone(), path };
        if !self.effects.runs.iter().rev().take(64).any(|known| *known == run) {
            self.effects.runs.push(run);
        }
    }

    fn path(&self, word: &Word) -> Option<PathBuf> {
        word.path_from(self.command.folders.likely.as_deref())
    }

    /// Where a word leads, unless that is unknown or cannot matter.
    fn place(&mut self, word: &Word) -> Option<Place> {
        if word.form == Form::Temporary || matches!(word.known(), Some("" | "-")) {
            return None;
        }
        let path = self.path(word);
        self.effects.opaque |= path.is_none();
        Some(Place { path: path?, form: word.form })
    }

    fn each<'a>(&mut self, words: impl IntoIterator<Item = &'a Word>, effect: fn(Place) -> Effect) {
        for word in words {
            let place = self.place(word);
            self.effects.list.extend(place.map(effect));
        }
    }
}

fn words(list: &str) -> Vec<String> {
    list.split(' ').map(str::to_owned).collect()
}

/// What a git command does that may need an exit, depending on its repository.
#[derive(Debug)]
pub enum GitEffect {
    /// It reaches a remote, by its name or URL; `None` for the branch's own.
    Remote { name: Option<String>, pushes: bool },
    /// A change to the repository's config. `risky` is set if the line spells the setting out.
    Configure { called: &'static str, risky: Option<RiskySetting> },
    /// It changes the files or the index of the worktree that it runs in.
    Checkout,
    /// The worktree is named by its path, or by the last parts of that.
    RemoveWorktree { name: String },
    /// It signs if this setting says so, or with `None` in any case.
    Sign { setting: Option<&'static str> },
}

/// A git setting that is not known to be harmless.
#[derive(Debug, Clone, PartialEq)]
pub struct RiskySetting {
    pub key: String,
    pub value: String,
}
