//! The fuzz targets. Each has its seeds, and all that it ever found, in `tests/fuzz/NAME`.

use crate::secrets::scrub;
use crate::{cli, git, injection, model, net, policy, tools, tui, undo};

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 17] = [
    ("stream", model::fuzz::stream),
    ("command", policy::fuzz::command),
    ("request", net::fuzz::request),
    ("host", net::fuzz::host),
    ("patch", tools::fuzz::patch),
    ("policy", policy::fuzz::file),
    ("git", policy::fuzz::git),
    ("text", tui::fuzz::text),
    ("screen", screened),
    ("reftable", git::reftable::fuzz::table),
    ("settings", policy::fuzz::settings),
    ("ssh-config", policy::fuzz::ssh_config),
    ("ssh-agent", net::fuzz::ssh_agent),
    ("terminal", cli::fuzz::terminal),
    ("document", tools::knowledge::fuzz::document),
    ("hook", tools::fuzz::hook),
    ("stored", undo::fuzz::stored),
];

pub fn run(name: &str, bytes: &[u8]) {
    let target = TARGETS.iter().find(|target| target.0 == name);
    target.unwrap_or_else(|| panic!("no fuzz target is called {name}")).1(bytes);
}

/// What is to be redacted can be cut out of the text.
fn screened(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let text = scrub::output(&text);
    let spans = injection::assess(&text).spans;
    assert!(spans.into_iter().all(|span| text.get(span).is_some()));
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_target_takes_its_seeds_and_its_findings() {
        for (name, _) in super::TARGETS {
            for entry in std::fs::read_dir(format!("tests/fuzz/{name}")).unwrap() {
                let path = entry.unwrap().path();
                println!("{}", path.display());
                super::run(name, &std::fs::read(path).unwrap());
            }
        }
    }
}
