//! `backstay sandbox explain --commands FILE`: the exits of each line, and the decision that a `shell` call
//! of it would get. Nothing is run.

use std::io::{self, BufRead, Read};
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::judges;
use crate::call::{Foreseen, Runner, Unattended};
use crate::cli::app::App;
use crate::cli::{input, print};
use crate::diagnostics::OrLog;
use crate::policy::exit::Exit;
use crate::policy::route::Route;
use crate::problem::Problem;
use crate::protocol::{ExitKind, Judge};
use crate::sandbox::Sandbox;
use crate::tools::Failure;
use crate::workspace::{Folder, Registration, Workspace};

/// More than the analysis reads, so a line that is cut here comes out as opaque.
const MAX_KEPT: u64 = 1 << 20;
const MAX_LINE: u64 = 64 << 20;

pub fn run(app: &App, file: &Path, as_json: bool) -> Result<(), Problem> {
    let unreadable = |error: io::Error| {
        Problem::usage(format!("cannot read {}: {error}", file.display()))
            .fix("name a file with one command on each line, or - for the standard input")
    };
    let mut input = input::open(app, file, unreadable)?;
    let (mut workspace, store) = app.workspace_under_policy()?;
    if workspace.registration == Registration::Unregistered {
        // A folder that cannot be a project is explained as it stands.
        workspace.adopt_folder().or_log();
    }
    let runner = Runner::passing(Sandbox::start(workspace.clone(), Folder::temporary()?, store)?);
    runner.tools.reuse_views();
    // A sandbox that cannot start leaves a plan that only lacks /tmp and the caches, which are known by their paths.
    let sandbox = &runner.tools.sandbox;
    let is_optional = workspace.capabilities.is_optional;
    let has_started = if is_optional { sandbox.probe() } else { sandbox.open() }.or_log().is_some();
    let uncontained =
        (is_optional && !has_started).then(|| Unattended::new(workspace.clone(), false));
    let client = Unattended::new(workspace, true);
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        if input.by_ref().take(MAX_KEPT).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            return Ok(());
        }
        if bytes.len() as u64 == MAX_KEPT && !bytes.ends_with(b"\n") {
            let mut rest = input.by_ref().take(MAX_LINE - MAX_KEPT);
            rest.skip_until(b'\n').map_err(unreadable)?;
            if rest.limit() == 0 {
                let why = format!("a line is over {} MB", MAX_LINE >> 20);
                return Err(unreadable(io::Error::other(why)));
            }
        }
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end_matches(['\n', '\r']);
        let mut explained = Explained::of(line, &runner, &client)?;
        // The exits stay those that a sandbox would have. The answer is the one that a call gets on this machine.
        if let Some(uncontained) = uncontained.as_ref().filter(|_| !line.trim().is_empty()) {
            let real = Explained::of(line, &runner, uncontained)?;
            explained.answer = real.answer;
            explained.unchecked = real.unchecked;
            explained.why = real.why.or_else(|| Some("there is no sandbox".into()));
        }
        let is_heard = if as_json {
            print::json(&json!(explained))
        } else {
            print::out(explained.in_words(line, &client.conditions.workspace))
        };
        if !is_heard {
            return Ok(());
        }
    }
}

/// One line's object in the JSON.
#[derive(Default, Serialize)]
struct Explained {
    exits: Vec<ExplainedExit>,
    opaque: bool,
    answer: Answer,
    unchecked: bool,
    deletes: bool,
    /// The cause of an answer that no exit accounts for.
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<String>,
}

#[derive(Serialize)]
struct ExplainedExit {
    kind: ExitKind,
    resource: String,
    judge: Judge,
    why: String,
}

#[derive(Default, Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Answer {
    #[default]
    Run,
    Review,
    Ask,
    Refuse,
}

impl Explained {
    fn of(line: &str, runner: &Runner, client: &Unattended) -> Result<Self, Problem> {
        if line.trim().is_empty() {
            return Ok(Self::default());
        }
        let Foreseen { found, routing } = match runner.foresee(line, client) {
            Ok(foreseen) => foreseen,
            Err(Failure::Problem(problem)) => return Err(problem),
            Err(failure) => {
                return Ok(Self {
                    answer: Answer::Refuse,
                    why: Some(failure.to_string()),
                    ..Self::default()
                });
            }
        };
        let explain = |exit: &Exit| {
            let (judge, why) = judges::of(exit, &found, runner, client);
            let resource = exit.grant.resource(|path| client.conditions.workspace.show(path));
            ExplainedExit {
                kind: exit.kind,
                resource: resource.unwrap_or_else(|| "a run outside".into()),
                judge,
                why,
            }
        };
        let (answer, why) = match routing.open {
            None | Some(Route::Allowed(_)) => (Answer::Run, None),
            Some(Route::Reviewer) => (Answer::Review, None),
            Some(route @ Route::User(why)) => {
                (Answer::Ask, (!routing.exits.contains(&route)).then(|| why.to_string()))
            }
            Some(Route::Barred(_)) => (Answer::Refuse, None),
        };
        Ok(Self {
            exits: found.exits.iter().map(explain).collect(),
            opaque: found.opaque,
            answer,
            unchecked: found.is_unchecked,
            deletes: found.deletes,
            why,
        })
    }

    fn in_words(&self, line: &str, workspace: &Workspace) -> String {
        let exit = |exit: &ExplainedExit| {
            format!("{} {} ({})", exit.kind.name(), exit.resource, exit.judge.name())
        };
        let mut parts: Vec<String> = self.exits.iter().map(exit).collect();
        let verb = if self.answer == Answer::Ask { "asks" } else { "refused" };
        parts.extend(self.why.iter().map(|why| format!("{verb} ({why})")));
        let opaque = if self.unchecked { "opaque, and not checked on the host" } else { "opaque" };
        parts.extend(self.opaque.then(|| opaque.to_owned()));
        let lacks = "destructive if undo lacks a file that it deletes or overwrites";
        parts.extend(
            (self.deletes && !workspace.capabilities.has_supervisor).then(|| lacks.to_owned()),
        );
        let verdict = if parts.is_empty() { "no exit".to_owned() } else { parts.join(", ") };
        format!("{}  =>  {verdict}", &line[..line.floor_char_boundary(200)])
    }
}
