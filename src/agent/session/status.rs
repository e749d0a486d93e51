//! What the footer and `/status` show.

use super::Session;
use crate::config::{DEFAULT_PROFILE, NetworkMode};
use crate::protocol::{Event, Level, Mode, Status, TotalCost};
use crate::sandbox::backend;

impl Session {
    pub async fn show_status(&self) {
        self.log.show(Event::Status(self.status())).await;
    }

    /// It applies from the next call on.
    pub async fn set_mode(&self, mode: Mode) {
        self.chosen_mode.set(mode);
        if self.mode() != mode {
            let why = if self.is_contained() {
                "this is not a project folder"
            } else {
                "there is no sandbox"
            };
            self.tell(Level::Info, format!("the mode stays cautious, since {why}")).await;
        }
        self.show_status().await;
    }

    /// `/status`
    pub(super) async fn tell_status(&self) {
        let status = self.status();
        let workspace = self.workspace();
        let reviewer = self.models.borrow().reviewer.clone();
        let judge = match workspace.settings.reviewer.enabled {
            true => format!(
                "the reviewer is {}: {}",
                reviewer.name(),
                reviewer.fitness(&workspace.dirs.data)
            ),
            false => "the reviewer is off, so you decide each exit".to_owned(),
        };
        let Status { model, mode, sandbox, network, project, .. } = status;
        let set_up = format!("{model} in {project} · {} · {sandbox} · {network}", mode.name());
        self.tell(Level::Info, set_up).await;
        self.tell(Level::Info, judge).await;
    }

    /// What a `/` can run beside the front end's own commands, each with its line for the menu.
    fn written_commands(&self) -> Vec<(String, String)> {
        let found = self.extensions.found.borrow();
        let documents = found.shelf.all_for_user().into_iter();
        documents
            .map(|(name, it)| (name.to_owned(), it.help()))
            .chain(found.shelf.broken().into_iter().map(|(name, why)| (name.to_owned(), why)))
            .chain(crate::agent::mcp::prompts::commands(self))
            .collect()
    }

    pub(super) fn status(&self) -> Status {
        let history = self.log.history.borrow();
        let models = self.models.borrow();
        let workspace = self.workspace();
        let contained = self.is_contained();
        let contained = contained && workspace.capabilities.confines;
        Status {
            mode: self.mode(),
            sandbox: if contained {
                backend::describe(&workspace.settings).label
            } else {
                "no sandbox".into()
            },
            contained,
            network: match workspace.settings.network.mode {
                _ if !contained || !workspace.capabilities.forces_proxy => "full network",
                _ if self.is_rehearsing() => "no network",
                NetworkMode::Proxy => "proxy",
                NetworkMode::None => "no network",
            }
            .into(),
            project: workspace.dirs.show(&workspace.folder),
            branch: workspace.branch(),
            model: models.model.name().to_owned(),
            effort: models.effort().map(str::to_owned),
            cost: match models.total(&history.spent, &workspace.settings) {
                Some(0.0) if models.is_on_plan() => TotalCost::OnPlan,
                _ if history.spent.is_empty() => TotalCost::Nothing,
                total => total.map_or(TotalCost::Unknown, TotalCost::Dollars),
            },
            plan: history.thread.plan.clone(),
            commands: self.written_commands(),
            context_used: crate::agent::context::window::used(self),
            context_window: models.facts.window,
            is_rehearsal: self.is_rehearsing(),
            profile: Some(&workspace.settings.permissions.profile)
                .filter(|name| *name != DEFAULT_PROFILE)
                .cloned()
                .unwrap_or_default(),
            tainted: history.has_hit(),
            running_jobs: self.runner.tools.jobs.running(),
            earlier_prompts: Vec::new(),
        }
    }
}
