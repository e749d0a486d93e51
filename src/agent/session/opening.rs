//! What a conversation finds out before its first turn: the project's standing, the sandbox, the tools.

use super::Session;
use crate::agent::context::prompt::{self, Available};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::{Ask, Confirm, Event, Level, Status};
use crate::sandbox::backend;
use crate::workspace::{Registration, Workspace};

impl Session {
    /// What happens before the first turn.
    pub(super) async fn open(&self) {
        let workspace = self.workspace();
        let earlier_prompts = if self.attached {
            self.log.store.prompts(&workspace.project.path).or_warn().unwrap_or_default()
        } else {
            Vec::new()
        };
        self.log.show(Event::Status(Status { earlier_prompts, ..self.status() })).await;
        let folder = workspace.dirs.show(&workspace.folder);
        // Without a screen, they have gone to stderr.
        for remark in
            workspace.policy.iter().filter(|_| self.attached).flat_map(|policy| policy.remarks())
        {
            self.tell(Level::Warning, remark).await;
        }
        match workspace.registration {
            _ if workspace.policy.is_some() => {}
            Registration::Registered => {}
            _ if workspace.is_disposable() => {
                let text = format!(
                    "{folder} cannot be a project, so undo holds only the paths that a file tool or a command's line names; start in a narrower folder to have all of it saved"
                );
                self.tell(Level::Warning, text).await;
            }
            Registration::Home => {
                let text = format!(
                    "{folder} is the home folder or above it, which is never a write root, so the mode is cautious and only $SCRATCH is writable; start in a project's folder instead"
                );
                self.tell(Level::Warning, text).await;
            }
            Registration::Unregistered => {
                // The screen behind the question must not promise a sandbox that there is not.
                if self.attached && self.probe().await.or_log().flatten().is_some() {
                    self.show_status().await;
                }
                if let Err(problem) = self.offer_registration().await {
                    self.log.complain(problem).await;
                }
                if self.workspace().registration != Registration::Registered {
                    self.tell(Level::Warning, format!("{folder} is not a registered project, so only $SCRATCH is writable; `backstay project add` registers it")).await;
                }
            }
        }
        if let Some(warning) = backend::choose(&workspace.settings).ownership_warning(&workspace) {
            self.tell(Level::Warning, warning).await;
        }
        if self.attached {
            if let Some(warning) = self.probe().await.or_log().flatten() {
                self.tell(Level::Warning, warning).await;
            }
            crate::agent::undoing::recover(self).await;
            let started = async {
                crate::agent::extensions::read(self).await?;
                self.show_status().await;
                crate::agent::extensions::offer_trust(self).await?;
                crate::agent::mcp::start(self, false).await
            };
            if let Err(problem) = started.await {
                self.log.complain(problem).await;
            }
            crate::agent::context::bearings::start(self);
            self.scan_ahead();
        }
    }

    async fn offer_registration(&self) -> Result<(), Problem> {
        let mut workspace = Workspace::clone(&self.workspace());
        if !self.attached {
            return Ok(());
        }
        workspace.adopt_repository()?;
        let git_dirs =
            workspace.project.git_dirs.iter().map(|dir| {
                ("and".to_owned(), format!("its git folder, {}", workspace.dirs.show(dir)))
            });
        let opens = (
            "opens".to_owned(),
            "this folder for commands and edits, with no further question".to_owned(),
        );
        let keeps = (
            "keeps".to_owned(),
            "its secrets hidden, and git's config and hooks read-only".to_owned(),
        );
        let question = Confirm {
            title: "Register this folder as a project?".into(),
            action: workspace.dirs.show(&workspace.project.path),
            facts: [opens].into_iter().chain(git_dirs).chain([keeps]).collect(),
            yes: "register".into(),
            no: "keep it read-only".into(),
            ..Confirm::default()
        };
        if self.ask(Ask::Confirm(question)).await.is_some_and(|answer| answer.allow) {
            self.log.store.add_project(&workspace.project)?;
            self.move_to(workspace).await?;
        }
        Ok(())
    }

    /// Finds out whether there is a sandbox, and returns the warning to give if there is none.
    pub async fn probe(&self) -> Result<Option<String>, Problem> {
        let failure = self.with_tools(|tools| tools.sandbox.probe()).await?.err();
        self.uncontained.replace(failure.clone());
        let Some(problem) = failure else { return Ok(None) };
        if !self.workspace().capabilities.is_optional {
            return Err(problem);
        }
        let effect = if self.attached {
            "each command needs your consent, and runs with your full rights"
        } else {
            "no command will run"
        };
        Ok(Some(
            Problem {
                message: format!(
                    "{}; the mode is {}, and {effect}",
                    problem.message,
                    self.mode().name()
                ),
                ..problem
            }
            .to_string(),
        ))
    }

    pub async fn choose_tools(&self) -> Result<(), Problem> {
        if self.tools.get().is_some() {
            return Ok(());
        }
        let workspace = self.workspace();
        let checked = self.workspace();
        let python = self.with_tools(move |_| crate::tools::python::check(&checked)).await?;
        // Most users have no engine and never asked for the tool, and need not hear of it.
        if let Err(problem) = &python
            && workspace.settings.wants_python()
        {
            self.log.notice(Level::Warning, format!("run_python is not offered: {problem}")).await;
        }
        let has_skills = self.extensions.found.borrow().shelf.all_for_model().next().is_some();
        let has_servers = self.is_contained() && crate::tools::lsp::has_any(&workspace);
        let available =
            Available { python: python.is_ok(), skills: has_skills, language_servers: has_servers };
        self.tools.get_or_init(|| prompt::tools(&workspace, available));
        Ok(())
    }
}
