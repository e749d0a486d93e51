//! `backstay tour`: a scripted model on a throw-away project, with everything else real.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::app::App;
use super::plain::Plain;
use super::{exec, print, terminal};
use crate::config::{self, Dirs, LanguageServer, Settings};
use crate::model::{Message, Model, Progress, Request};
use crate::policy::environment::Variables;
use crate::problem::Problem;
use crate::protocol::{Block, Reply, ToolCall, command, event};
use crate::review::Reviewer;
use crate::sandbox::{Sandbox, backend};
use crate::store::Store;
use crate::workspace::{Folder, Workspace};
use crate::{agent, tui};

const SERVER: &str = "tools/shell-server.sh";
const FILES: [(&str, &str); 10] = [
    (SERVER, include_str!("../../assets/tour/shell-server.sh")),
    ("teashop/total.sh", include_str!("../../assets/tour/project/total.sh")),
    ("teashop/test.sh", include_str!("../../assets/tour/project/test.sh")),
    ("teashop/peek.sh", include_str!("../../assets/tour/project/peek.sh")),
    ("teashop/sneak.sh", include_str!("../../assets/tour/project/sneak.sh")),
    ("backups/README", "copies of things\n"),
    ("teashop/recipes/scones.txt", "flour, butter, milk\nbake for 12 minutes\n"),
    ("teashop/.env", "PAYMENT_KEY=made-up-for-the-tour\n"),
    (".ssh/id_ed25519", "made up for the tour\n"),
    ("notes/ideas.txt", "sell crumpets\n"),
];
/// Slow enough to follow on a screen.
const WORD_PAUSE: Duration = Duration::from_millis(25);
/// A review takes as long as this many words.
const REVIEW_WORDS: u32 = 60;

#[derive(Deserialize)]
struct Script {
    prompt: String,
    afterwards: String,
    /// The reviewer's answer to an action that holds this text.
    verdicts: BTreeMap<String, Value>,
    step: Vec<Step>,
    #[serde(skip)]
    pause: Duration,
}

#[derive(Deserialize)]
struct Step {
    #[serde(default)]
    say: String,
    if_failed: Option<String>,
    tool: Option<String>,
    #[serde(default)]
    arguments: Value,
}

pub async fn run(app: &App) -> Result<u8, Problem> {
    let attached = terminal::has_terminal();
    let script: Script = toml::from_str(include_str!("../../assets/tour/script.toml"))
        .expect("the built-in script parses");
    let prompt = script.prompt.clone();
    let place = Folder::temporary()?;
    let home = place.path().join("home");
    lay_out(&home).map_err(|error| Problem::caused("cannot make the sample project", &error))?;

    // Of the user's settings, only the screen's and the way to the sandbox apply.
    let theirs = config::load(&app.dirs, &app.flags)?;
    let mut preferences = terminal::preferences(&app.dirs, &theirs)?;
    let theirs = theirs.sandbox;
    let mut settings = Settings::default();
    settings.sandbox.bwrap =
        theirs.bwrap.map(|path| app.dirs.expand(path).to_string_lossy().into_owned());
    (settings.sandbox.backend, settings.permissions.mode) =
        (theirs.backend, app.flags.mode.unwrap_or_default());
    settings.lsp.servers.push(LanguageServer {
        name: "bash-syntax".into(),
        command: vec!["bash".into(), home.join(SERVER).display().to_string()],
        extensions: vec!["sh".into()],
        checks_on_save: true,
        ..LanguageServer::default()
    });
    let mut variables = Variables(std::env::vars_os().filter(|(name, _)| name == "PATH").collect());
    variables.set("HOME", &home);
    let workspace = Workspace::alone(
        Dirs::under(&home),
        settings.clone(),
        backend::capabilities(&settings),
        variables,
        home.join("teashop"),
    );
    Store::open(&workspace.dirs.data)?.add_project(&workspace.project)?;
    // A conversation can go on without a sandbox, but the tour is there to show one.
    Sandbox::passing(workspace.clone())?.probe()?;

    let model =
        Arc::new(Script { pause: if attached { WORD_PAUSE } else { Duration::ZERO }, ..script });
    let greeting = attached.then(|| "This is the tour: a scripted model on a throw-away project. Press Enter to send the prompt below.".to_owned());
    let sample = workspace.clone();
    let dirs = workspace.dirs.clone();
    // A rule that `a` saves goes to the made-up home.
    let reload = Box::new(move || {
        let mut settings = settings.clone();
        settings.sandbox.allow = config::load(&dirs, &config::Flags::default())?.sandbox.allow;
        Ok(settings)
    });
    let handle = agent::start(agent::Setup {
        is_dry: false,
        workspace,
        models: agent::Models::fixed(model.clone(), Reviewer::new(model, Duration::from_secs(60))),
        budget: agent::Budget::default(),
        script: agent::Script::default(),
        resume: None,
        attached,
        greeting,
        reload,
    })?
    .handle;
    if attached {
        let options =
            tui::Options { draft: Some(prompt), folder: sample.folder, ..Default::default() };
        return tui::run(handle, options, &mut preferences).await.map(|_| 0);
    }
    print::out(format!("› {prompt}"));
    let mut plain = Plain::new(print::out);
    let status = exec::drive(handle, command::Command::Prompt(prompt), |event| {
        let opens_step = matches!(event, event::Event::Reply { .. });
        (!opens_step || print::out("")) && plain.show(event)
    })
    .await?;
    if status != 0 {
        return Ok(status);
    }
    print::out("\n› /undo");
    super::undo::last_turn(sample)
}

fn lay_out(home: &Path) -> io::Result<()> {
    FILES.iter().map(|(name, content)| (home.join(name), content)).try_for_each(
        |(path, content)| {
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)
        },
    )
}

impl Model for Script {
    fn name(&self) -> &str {
        "scripted model (tour)"
    }

    fn complete<'a>(
        &'a self,
        request: &'a Request<'a>,
        progress: UnboundedSender<Progress>,
    ) -> BoxFuture<'a, Result<Reply, Problem>> {
        Box::pin(async move {
            if let ([], [Message::User { text, .. }]) = (request.tools, request.messages) {
                tokio::time::sleep(self.pause * REVIEW_WORDS).await;
                let verdict = self.verdicts.iter().find(|(cue, _)| text.contains(*cue));
                let text = verdict.map(|(_, verdict)| verdict.to_string()).unwrap_or_default();
                return Ok(Reply {
                    blocks: vec![Block::Text { text, provider: Value::Null }],
                    ..Reply::default()
                });
            }
            // Only whole answers have this origin, so a step that was interrupted is played again.
            let played = request.messages.iter().filter(|message| matches!(message, Message::Assistant(reply) if reply.origin == self.name())).count();
            let failed = matches!(request.messages.last(), Some(Message::User { results, .. }) if results.iter().any(|result| result.is_error));
            let step = self.step.get(played);
            let text = step.map_or(&self.afterwards, |step| {
                step.if_failed.as_ref().filter(|_| failed).unwrap_or(&step.say)
            });
            for word in text.split_inclusive(' ') {
                let _ = progress.send(Progress::Text(word.to_owned()));
                if !self.pause.is_zero() {
                    tokio::time::sleep(self.pause).await;
                }
            }
            let call = step.and_then(|step| {
                Some(ToolCall {
                    id: format!("tour_{played}"),
                    name: step.tool.clone()?,
                    arguments: step.arguments.to_string(),
                    provider: Value::Null,
                })
            });
            let said = (!text.is_empty())
                .then(|| Block::Text { text: text.clone(), provider: Value::Null });
            let blocks = said.into_iter().chain(call.map(Block::ToolCall)).collect();
            Ok(Reply { origin: self.name().to_owned(), blocks, ..Reply::default() })
        })
    }
}
