//! All the hooks that the user and the project have, file by file, and which of them may run.

use std::path::Path;

use serde_json::Value;

use super::event::{Dialect, EventHook, Point};
use super::imported::{self, Unfit};
use crate::config::{Distrust, PeerSettings, ProjectTrust, Subject};
use crate::problem::Problem;
use crate::tools::finding::{Finding, Kind};
use crate::tools::knowledge::Shelf;
use crate::workspace::Workspace;

pub const TRUST_COMMAND: &str = "backstay hooks trust";

/// The hooks of one file.
pub struct HookFile {
    /// As the user would write it.
    pub source: String,
    /// For a project's: its path in the project, and the fingerprint of its hooks.
    pub trust: Option<(String, String)>,
    pub hooks: Vec<EventHook>,
    /// Whether they are a skill's or a command's, and so wait for that to run.
    pub has_owner: bool,
    /// Why none of them runs, if none does.
    pub hold: Option<Hold>,
    /// Those that cannot run as an `EventHook`, and why.
    others: Vec<Finding>,
}

#[derive(Clone, PartialEq)]
pub enum Hold {
    Distrust(Distrust),
    Off(&'static str),
    Faulty(String),
}

/// The user's own come first.
pub fn list(workspace: &Workspace, peers: &[PeerSettings], shelf: &Shelf) -> Vec<HookFile> {
    let mut files = vec![own(workspace)];
    // A project must not switch off the user's guards.
    let is_off = |is_projects: bool| {
        peers.iter().any(|it| it.is_on("/disableAllHooks") && (is_projects || !it.is_projects))
    };
    let mut add = |file: &Path, is_projects, hooks: &Value, has_owner: bool| {
        let mut read = HookFile::read(workspace, file, is_projects, hooks);
        read.has_owner = has_owner;
        if !workspace.settings.hooks.imported {
            read.hold = Some(Hold::Off("hooks.imported is off"));
        } else if is_codexs(file)
            && peers.iter().any(|it| it.has_hooks_off() && (is_projects || !it.is_projects))
        {
            read.hold = Some(Hold::Off("Codex's features.hooks is off"));
        } else if is_off(is_projects) {
            read.hold = Some(Hold::Off("disableAllHooks is set"));
        }
        files.push(read);
    };
    for peer in peers {
        peer.get("/hooks").into_iter().for_each(|it| add(&peer.file, peer.is_projects, it, false));
    }
    for document in shelf.skills.values().chain(shelf.commands.values()) {
        if let (Some(file), Some(hooks)) = (&document.file, &document.hooks) {
            add(file, document.is_projects, hooks, true);
        }
    }
    for agent in shelf.agents.values() {
        agent.hooks.iter().for_each(|hooks| add(&agent.file, agent.is_projects, hooks, true));
    }
    for peer in peers {
        let Err(why) = &peer.json else { continue };
        let source = workspace.show(&peer.file);
        let others = vec![Finding::new(Kind::Hook, &source, &source).faulty(why)];
        files.push(HookFile {
            source,
            trust: None,
            hooks: Vec::new(),
            has_owner: false,
            hold: None,
            others,
        });
    }
    files
}

fn is_codexs(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with(".codex"))
}

fn own(workspace: &Workspace) -> HookFile {
    const SOURCE: &str = "your config";
    let settings = &workspace.settings.hooks;
    let with_events = [
        (Point::ConversationStart, &settings.conversation_start),
        (Point::Prompt, &settings.prompt),
        (Point::BeforeCall, &settings.before_call),
        (Point::Question, &settings.question),
        (Point::AfterCall, &settings.after_call),
    ];
    let hooks = with_events.into_iter().flat_map(|(point, all)| {
        all.iter().map(move |hook| EventHook {
            point,
            hook: hook.clone(),
            dialect: Dialect::Backstay,
            condition: None,
            can_block: true,
        })
    });
    let with_files = [("after_edit", &settings.after_edit), ("turn_end", &settings.turn_end)];
    let others = with_files.into_iter().flat_map(|(point, all)| {
        all.iter()
            .map(move |it| Finding::new(Kind::Hook, format!("{point}: {}", it.command), SOURCE))
    });
    HookFile {
        source: SOURCE.into(),
        trust: None,
        hooks: hooks.collect(),
        has_owner: false,
        hold: None,
        others: others.collect(),
    }
}

impl HookFile {
    fn read(workspace: &Workspace, file: &Path, is_projects: bool, written: &Value) -> Self {
        let source = workspace.show(file);
        let dialect = if is_codexs(file) { Dialect::Codex } else { Dialect::Claude };
        let mut hooks = Vec::new();
        let mut others = Vec::new();
        for (name, read) in imported::read(written, dialect) {
            let finding = Finding::new(Kind::Hook, name, &source);
            match read {
                Ok(hook) => hooks.push(hook),
                Err(why @ Unfit::OtherEvent) => others.push(finding.unused(why)),
                Err(why) => others.push(finding.faulty(why)),
            }
        }
        let project = &workspace.project.path;
        let in_project = file.strip_prefix(project).unwrap_or(file).display().to_string();
        let trust = (is_projects && !hooks.is_empty())
            .then(|| (in_project, ProjectTrust::fingerprint(written)));
        let hold = trust.as_ref().and_then(|(path, fingerprint)| {
            match ProjectTrust::read(&workspace.dirs) {
                Ok(trust) => trust
                    .doubts(workspace.origin(), Subject::Hooks(path), fingerprint)
                    .map(Hold::Distrust),
                Err(problem) => Some(Hold::Faulty(problem.to_string())),
            }
        });
        Self { source, trust, hooks, has_owner: false, hold, others }
    }

    /// Gives or takes back the user's trust in its hooks as they are now. Tells whether there was any before.
    pub fn set_trust(&self, workspace: &Workspace, is_trusted: bool) -> Result<bool, Problem> {
        let Some((path, fingerprint)) = &self.trust else { return Ok(false) };
        let fingerprint = is_trusted.then(|| fingerprint.clone());
        ProjectTrust::set(&workspace.dirs, workspace.origin(), Subject::Hooks(path), fingerprint)
    }

    /// Why its hooks do not run, if that is not what the user has chosen.
    pub fn complaint(&self) -> Option<String> {
        match self.hold.as_ref()? {
            Hold::Distrust(distrust) => Some(distrust.advice(TRUST_COMMAND)),
            Hold::Faulty(why) => Some(why.clone()),
            Hold::Off(_) => None,
        }
    }

    /// Those of its hooks that cannot run, whatever the user trusts.
    pub fn unfit(&self) -> &[Finding] {
        if matches!(self.hold, Some(Hold::Off(_))) { &[] } else { &self.others }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |hook: &EventHook| {
            let mut finding = Finding::new(Kind::Hook, hook.to_string(), &self.source);
            finding.notes.extend(hook.hook.outside.then(|| "with no sandbox".to_owned()));
            finding.notes.extend(self.has_owner.then(|| "once that file has run".to_owned()));
            match (&self.hold, self.complaint()) {
                (Some(Hold::Off(why)), _) => finding.unused(why),
                (_, Some(why)) => finding.faulty(why),
                _ => finding,
            }
        };
        self.hooks.iter().map(finding).chain(self.others.iter().cloned()).collect()
    }
}
