//! What the footer and `/status` show.

use super::Session;
use crate::agent::protocol::{Event, Level, Status};
use crate::config::{Backend, DEFAULT_PROFILE, NetworkMode};
use crate::model::Usage;

impl Session {
    pub async fn show_status(&self) {
        self.log.show(Event::Status(self.status())).await;
    }

    /// `/status`
    pub(super) async fn tell_status(&self) {
        let status = self.status();
        let site = self.site();
        let reviewer = self.models.borrow().reviewer.clone();
        let judge = match site.settings.reviewer.enabled {
            true => format!(
                "the reviewer is {}: {}",
                reviewer.name(),
                reviewer.fitness(&site.dirs.data)
            ),
            false => "the reviewer is off, so you decide each exit".to_owned(),
        };
        let Status { model, mode, sandbox, network, project, .. } = status;
        let set_up = format!("{model} in {project} · {} · {sandbox} · {network}", mode.name());
        self.tell(Level::Info, set_up).await;
        self.tell(Level::Info, judge).await;
    }

    pub(super) fn status(&self) -> Status {
        let (history, models) = (self.log.history.borrow(), self.models.borrow());
        let (site, usage, contained) = (self.site(), history.usage, self.is_contained());
        let (network, backend) = (&site.settings.network, site.settings.sandbox.backend);
        let contained = contained && backend != Backend::Local;
        Status {
            mode: self.mode(),
            sandbox: match backend {
                _ if !contained => "no sandbox",
                Backend::Landlock => "landlock: no project masks or floors",
                _ => backend.name(),
            }
            .into(),
            contained,
            network: match network.mode {
                _ if !contained => "full network",
                _ if backend == Backend::Docker && site.settings.docker.network != "none" => {
                    "full network"
                }
                _ if self.is_rehearsing() => "no network",
                NetworkMode::Proxy => "proxy",
                NetworkMode::None => "no network",
            }
            .into(),
            project: site.dirs.show(&site.folder),
            branch: site.branch(),
            model: models.model.name().to_owned(),
            effort: models.effort.clone(),
            spent: history.spent.values().fold(Usage::default(), |sum, more| sum.plus(*more)),
            cost: models.cost(&history.spent, &site.settings),
            plan: history.thread.plan.clone(),
            commands: self.commands.borrow().clone(),
            context_used: usage.input.saturating_add(usage.output),
            context_window: models.context_window(),
            is_rehearsal: self.is_rehearsing(),
            profile: Some(&site.settings.permissions.profile)
                .filter(|name| *name != DEFAULT_PROFILE)
                .cloned()
                .unwrap_or_default(),
            is_wary: history.has_hit(),
            running_jobs: self.toolbox.jobs.running(),
            earlier_prompts: Vec::new(),
        }
    }
}
