//! Labels a container with the process that made it, and removes those whose process has gone.

use std::collections::HashMap;
use std::fs;

use bollard::query_parameters::ListContainersOptionsBuilder;

use super::container::remove;
use super::engine::Engine;
use crate::diagnostics::OrLog;

pub const LABEL: &str = "backstay.owner";

/// Where process ids mean what they do here: this boot, and this namespace.
fn realm() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{}/{}", boot.trim(), fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

/// A process's time of start, which one that reuses its id does not share. `None` if it has ended.
fn started(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18).map(str::to_owned)
}

pub fn this_process() -> String {
    let pid = std::process::id();
    format!("{} {pid} {}", realm(), started(pid).unwrap_or_default())
}

fn is_orphan(label: &str, is_running: bool) -> bool {
    match label.split(' ').collect::<Vec<_>>()[..] {
        [place, pid, start] if place == realm() => {
            pid.parse().ok().and_then(started).as_deref() != Some(start)
        }
        // Its owner cannot be seen from here, but a container stops by itself when that ends.
        _ => !is_running,
    }
}

/// A failure here stops nothing: the next start tries again.
pub fn remove_orphans(engine: &Engine) {
    engine
        .run(async |docker| {
            let options = ListContainersOptionsBuilder::new()
                .all(true)
                .filters(&HashMap::from([("label", vec![LABEL])]))
                .build();
            for found in docker.list_containers(Some(options)).await? {
                let label =
                    found.labels.and_then(|mut labels| labels.remove(LABEL)).unwrap_or_default();
                let state = found.state.map(|state| state.to_string()).unwrap_or_default();
                if let Some(id) = found.id.filter(|_| {
                    is_orphan(&label, matches!(state.as_str(), "running" | "created" | "paused"))
                }) {
                    remove(&docker, &id).await;
                }
            }
            Ok(())
        })
        .or_warn();
}
