//! `backstay status` and `backstay --dry-run`: the set-up in force.

use serde_json::json;

use super::app::{App, no_model};
use super::{findings, model_status, print};
use crate::config::NetworkMode;
use crate::model;
use crate::problem::Problem;
use crate::review::Reviewer;
use crate::sandbox::Sandbox;
use crate::sandbox::backend::{self, kernel};
use crate::tools::Toolbox;
use crate::tools::knowledge::Library;
use crate::workspace::{Folder, Registration, rules};

/// What must be right for the status to be 0.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Nothing,
    /// The sandbox starts, and the model's set-up is not broken.
    SetUp,
    /// The model answers a request.
    Model,
}

pub async fn run(app: &App, as_json: bool, check: Check) -> Result<u8, Problem> {
    let (workspace, store) = app.workspace_under_policy()?;
    let dirs = &workspace.dirs;
    let settings = &workspace.settings;
    let roots = workspace.configured_roots()?;
    let mut endpoint = model::resolve(&settings.model, &workspace).await;
    let probed = match &mut endpoint {
        _ if check != Check::Model => None,
        Ok(Some(found)) => Some(model_status::probe(found, &settings.model).await),
        Ok(None) => Some(Err(no_model())),
        Err(problem) => Some(Err(problem.clone())),
    };
    let toolbox =
        Toolbox::new(Sandbox::start(workspace.clone(), Folder::temporary()?, store)?, drop);
    let unavailable = toolbox.sandbox.probe().err();
    let brought = findings::all(&Library::new(&toolbox, &workspace), &workspace);
    let unavailable = super::readiness::check_tools(&workspace).err().or(unavailable);
    let mode = workspace.mode_in_force(settings.permissions.mode, unavailable.is_none());
    let registered = workspace.registration == Registration::Registered;
    let own = [&workspace.project.path]
        .into_iter()
        .chain(&workspace.project.git_dirs)
        .filter(|_| registered);
    let mut writable: Vec<_> = match &workspace.policy {
        Some(policy) => policy.write_roots().collect(),
        None => own.chain(&roots).collect(),
    };
    writable.retain(|_| mode != crate::protocol::Mode::Plan);
    let hosts = if let Some(policy) = &workspace.policy {
        policy.network.allow.iter().map(ToString::to_string).collect()
    } else if settings.network.mode == NetworkMode::Proxy {
        settings.network.allow.clone()
    } else {
        Vec::new()
    };
    let config = dirs.config_file();
    let abi = kernel::check_landlock().ok();
    let found = endpoint.as_ref().ok().and_then(Option::as_ref);

    let reviewer = settings.reviewer.model.as_deref().or(found.map(|found| found.model.as_str()));
    let fitness = found.map(|found| Reviewer::connect(found.clone(), settings).fitness(&dirs.data));
    let inactive =
        settings.sandbox.allow.iter().filter(|rule| rules::load(rule, &workspace).is_err()).count();
    let undo_size = crate::undo::size_on_disk(&dirs.data);
    if as_json {
        let problem = |problem: Option<&Problem>| {
            problem.map(|problem| json!({"message": problem.message, "fix": problem.fix}))
        };
        let mut all = json!({
            "config": {"path": config.to_string_lossy(), "exists": config.exists()},
            "data": dirs.data.to_string_lossy(),
            "model": found.map(|found| model_status::json(found, &settings.model)),
            "probe": probed.as_ref().map(model_status::probe_json),
            "model_error": problem(endpoint.as_ref().err()),
            "project": {"path": workspace.project.path.to_string_lossy(), "registered": registered},
            "undo": {"bytes": undo_size, "max_mb": settings.undo.max_mb},
            "mode": mode,
            "profile": settings.permissions.profile,
            "tools": settings.tools.enabled,
            "reviewer": {"enabled": settings.reviewer.enabled, "model": reviewer,
                "fitness": fitness.as_ref().map(|fitness| fitness.name()), "reason": fitness.as_ref().map(ToString::to_string),
            },
            "rules": {"saved": settings.sandbox.allow.len(), "inactive": inactive},
            "sandbox": {
                "backend": if unavailable.is_none() { json!(settings.sandbox.backend.name()) } else { json!(null) },
                "ready": unavailable.is_none(), "landlock_abi": abi, "error": problem(unavailable.as_ref()),
                "write_roots": writable.iter().map(|root| root.to_string_lossy()).collect::<Vec<_>>(),
            },
            "network": {"mode": settings.network.mode, "allow": hosts},
        });
        findings::json(&brought).into_iter().for_each(|(key, list)| all[key] = list);
        print::json(&all);
    } else {
        let model = match &endpoint {
            Ok(Some(found)) => model_status::text(found, &settings.model),
            Ok(None) if !settings.model.providers.is_empty() => {
                "none; --provider or model.provider chooses one of your model.providers".to_owned()
            }
            Ok(None) => {
                "none; `backstay login` stores a key, and `backstay tour` needs none".to_owned()
            }
            Err(problem) => problem.to_string(),
        };
        let standing = match workspace.registration {
            _ if workspace.policy.is_some() => "under a policy file",
            Registration::Registered if workspace.is_disposable() => "undo saves all of it",
            _ if workspace.is_disposable() => "undo saves only the paths that a call names",
            Registration::Registered => "registered",
            Registration::Unregistered => {
                "not registered, so read-only; `backstay project add` registers it"
            }
            Registration::Home => "the home folder or above it, which is never a write root",
        };
        let writes: Vec<String> = writable
            .iter()
            .map(|root| dirs.show(root))
            .chain(["$SCRATCH".into(), "a private /tmp".into()])
            .collect();
        let rows = [
            (
                "config",
                format!(
                    "{}{}",
                    dirs.show(&config),
                    if config.exists() { "" } else { " (not there; the defaults apply)" }
                ),
            ),
            ("data", dirs.show(&dirs.data)),
            ("model", model),
            ("project", format!("{} ({standing})", dirs.show(&workspace.project.path))),
            (
                "profile",
                match &settings.tools.enabled {
                    Some(tools) => {
                        format!("{}, with only {}", settings.permissions.profile, tools.join(", "))
                    }
                    None => settings.permissions.profile.clone(),
                },
            ),
            ("mode", mode.name().to_owned()),
            (
                "reviewer",
                match (reviewer, &fitness) {
                    _ if !settings.reviewer.enabled => "off; you decide each exit".to_owned(),
                    (Some(name), Some(fitness)) => format!("{name}: {fitness}"),
                    (name, _) => name.unwrap_or("the conversation's model").to_owned(),
                },
            ),
            (
                "rules",
                match (settings.sandbox.allow.len(), inactive) {
                    (0, _) => "none".to_owned(),
                    (saved, 0) => format!("{saved}; `backstay sandbox allow` lists them"),
                    (saved, _) => {
                        format!("{saved}, {inactive} inactive; `backstay sandbox allow` says why")
                    }
                },
            ),
            (
                "sandbox",
                unavailable
                    .as_ref()
                    .map_or_else(|| backend::describe(settings).ready, ToString::to_string),
            ),
            (
                "writes",
                if workspace.is_disposable() { "anywhere".into() } else { writes.join(", ") },
            ),
            (
                "network",
                match settings.network.mode {
                    _ if workspace.is_disposable() => "all that the machine can reach".to_owned(),
                    NetworkMode::None => "only the conversation's own loopback".to_owned(),
                    NetworkMode::Proxy if workspace.policy.is_some() => {
                        format!("only what the policy allows: [{}]", hosts.join(", "))
                    }
                    NetworkMode::Proxy if hosts.is_empty() => {
                        "by proxy; each new host is an exit".to_owned()
                    }
                    NetworkMode::Proxy => {
                        format!("by proxy: {}; any other host is an exit", hosts.join(", "))
                    }
                },
            ),
            (
                "undo",
                format!(
                    "{:.1} MB of {} MB; turns are kept for {} days",
                    undo_size as f64 / f64::from(1 << 20),
                    settings.undo.max_mb,
                    settings.undo.days
                ),
            ),
        ];
        let probe = probed.as_ref().map(|probed| ("probe", model_status::probe_text(probed)));
        for (label, text) in rows.into_iter().chain(probe) {
            print::out(format!("{label:<9}{}", text.replace("\n  ", "\n         ")));
        }
        findings::print(&brought);
    }
    let failure = match check {
        Check::SetUp => endpoint.err().or(unavailable),
        Check::Nothing | Check::Model => probed.and_then(Result::err),
    };
    Ok(failure.map_or(0, |problem| problem.status))
}
