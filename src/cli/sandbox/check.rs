//! `backstay sandbox check`.

use serde_json::json;

use crate::cli::app::App;
use crate::cli::print;
use crate::problem::{Cause, Problem};
use crate::sandbox::repair::Repair;
use crate::sandbox::selftest;

pub fn run(app: &App, as_json: bool) -> Result<u8, Problem> {
    let (workspace, _) = app.workspace()?;
    let report = selftest::run(&workspace)?;
    let backend = workspace.settings.sandbox.backend;
    let ready = report.is_ready();
    let commands = |problem: &Problem| Repair::of(problem, &workspace).map(|it| it.to_string());
    let launch_ms = report.launch.map(|launch| (launch.as_secs_f64() * 10_000.0).round() / 10.0);
    if as_json {
        let checks = report.checks.iter().map(|check| match &check.result {
            Ok(detail) => json!({"name": check.name, "ok": true, "detail": detail, "fix": null, "commands": null}),
            Err(problem) => json!({"name": check.name, "ok": false, "detail": problem.message, "fix": problem.fix, "commands": commands(problem)}),
        });
        let lacking =
            report.lacking.iter().map(|(name, detail)| json!({"name": name, "detail": detail}));
        print::json(&json!({
            "ready": ready,
            "backend": backend.name(),
            "checks": checks.collect::<Vec<_>>(),
            "not_enforced": lacking.collect::<Vec<_>>(),
            "launch_ms": launch_ms,
            "apparmor_profile": report.failures().find(|it| it.is(Cause::AppArmor)).and_then(commands),
        }));
    } else {
        for check in &report.checks {
            print::out(match &check.result {
                Ok(detail) => format!("ok    {:<18} {detail}", check.name),
                Err(problem) => format!("FAIL  {:<18} {problem}", check.name),
            });
        }
        for (name, instead) in &report.lacking {
            print::out(format!("no    {name:<18} {instead}"));
        }
        let launch = launch_ms.map(|ms| format!("launch: {ms} ms"));
        for line in report.failures().filter_map(commands).chain(launch) {
            print::out(line);
        }
        print::out(if ready { "auto: ready" } else { "auto: not ready" });
    }
    Ok(u8::from(!ready))
}
