//! `backstay sandbox explain --commands FILE`: the exits of each line. Nothing is run.

use std::io::{self, BufRead, Read};
use std::path::Path;

use serde_json::{Value, json};

use super::explain::judge;
use crate::cli::app::App;
use crate::cli::{input, print};
use crate::policy::exit::Exit;
use crate::problem::Problem;
use crate::sandbox::{Folder, Sandbox, Scope, Site, Standing};
use crate::tools::{Explainer, Prepared};

/// More than the analysis reads, so a line that is cut here comes out as opaque.
const MAX_KEPT: u64 = 1 << 20;
const MAX_LINE: u64 = 64 << 20;

pub fn run(app: &App, file: &Path, as_json: bool) -> Result<(), Problem> {
    let unreadable = |error: io::Error| {
        Problem::usage(format!("cannot read {}: {error}", file.display()))
            .fix("name a file with one command on each line, or - for the standard input")
    };
    let mut input = input::open(app, file, unreadable)?;
    let (mut site, store) = app.site_under_policy()?;
    if site.standing == Standing::Unregistered {
        // A folder that cannot be a project is explained as it stands.
        let _ = site.adopt_folder();
    }
    let sandbox = Sandbox::start(site.clone(), Folder::temporary()?, store)?;
    // Without namespaces the plan only lacks /tmp and the caches, which are known by their paths.
    let _ = sandbox.open();
    let view = sandbox.view(Scope::default())?;
    let explainer = Explainer::new(&view);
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
        let (found, deletes) = explainer.explain(line)?;
        let is_heard = if as_json {
            print::json(&in_json(&found, deletes, &site))
        } else {
            print::out(in_words(line, &found, deletes, &site))
        };
        if !is_heard {
            return Ok(());
        }
    }
}

fn resource(exit: &Exit, site: &Site) -> String {
    exit.grant.resource(|path| site.show(path)).unwrap_or_else(|| "a run outside".to_owned())
}

/// The strictest of the exits' judges.
fn answer(found: &Prepared, site: &Site) -> &'static str {
    let has = |wanted| found.exits.iter().any(|exit| judge(exit, site).0 == wanted);
    let answers = [("nobody", "refuse"), ("user", "ask"), ("reviewer", "review")];
    answers.into_iter().find(|(judge, _)| has(*judge)).map_or("run", |(_, answer)| answer)
}

fn in_json(found: &Prepared, deletes: bool, site: &Site) -> Value {
    let exit = |exit: &Exit| {
        let (judge, why) = judge(exit, site);
        json!({"kind": exit.kind, "resource": resource(exit, site), "judge": judge, "why": why})
    };
    json!({"exits": found.exits.iter().map(exit).collect::<Vec<_>>(), "opaque": found.opaque,
 "answer": answer(found, site), "unchecked": found.is_unchecked, "deletes": deletes})
}

fn in_words(line: &str, found: &Prepared, deletes: bool, site: &Site) -> String {
    let exit = |exit: &Exit| {
        format!("{} {} ({})", exit.kind.name(), resource(exit, site), judge(exit, site).0)
    };
    let mut parts: Vec<String> = found.exits.iter().map(exit).collect();
    let opaque = if found.is_unchecked { "opaque, and not checked on the host" } else { "opaque" };
    parts.extend(found.opaque.then(|| opaque.to_owned()));
    let has_no_journal = !site.capabilities.has_supervisor;
    let lacks = "destructive if undo lacks a file that it deletes or overwrites";
    parts.extend((deletes && has_no_journal).then(|| lacks.to_owned()));
    let verdict = if parts.is_empty() { "no exit".to_owned() } else { parts.join(", ") };
    format!("{}  =>  {verdict}", &line[..line.floor_char_boundary(200)])
}
