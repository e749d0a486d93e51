//! The CA files that a command's tools are pointed at.

use std::io;
use std::path::{Path, PathBuf};

use super::{OWN_FOLDER, Site};
use crate::fs::files;
use crate::net;
use crate::policy::plan::{Access, Backing, Plan, Region};

pub(super) const VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
    "npm_config_cafile",
];

/// A CA's file may be masked for its name, or lie in a closed folder or the host's `/tmp`. Only its certificates are shown.
pub(super) fn show_users(plan: &mut Plan, site: &Site) {
    for name in VARIABLES {
        let is_unchanged = plan.environment.get(name) == site.variables.get(name);
        let hidden = users_file(site, name).filter(|real| {
            is_unchanged && (plan.at(real).1.backing != Backing::Host || plan.is_closed(real))
        });
        if let Some(bundle) = hidden.and_then(|real| certificates_in(&real)) {
            show(plan, name, &bundle, &[name]);
        }
    }
}

/// What the user's tools trust, and the conversation's CA: for a call with a bound secret.
pub struct Trust {
    /// Each file's name and text, and the variables that lead to it.
    bundles: Vec<(&'static str, String, Vec<&'static str>)>,
}

impl Trust {
    pub fn of(site: &Site) -> io::Result<Self> {
        let (mut bundles, mut usual) = (Vec::new(), Vec::new());
        for name in VARIABLES {
            match users_file(site, name).and_then(|real| certificates_in(&real)) {
                Some(own) => bundles.push((name, net::certificate(false)? + &own, vec![name])),
                None => usual.push(name),
            }
        }
        bundles.push(("roots", net::certificate(true)?, usual));
        Ok(Self { bundles })
    }

    pub fn apply(&self, plan: &mut Plan) {
        self.bundles.iter().for_each(|(file, bundle, names)| show(plan, file, bundle, names));
    }
}

fn users_file(site: &Site, name: &str) -> Option<PathBuf> {
    Path::new(site.variables.get(name)?).canonicalize().ok()
}

fn certificates_in(file: &Path) -> Option<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = files::read_up_to(file, 8 << 20).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let bodies = bodies.filter(|body| !body.contains('-'));
    Some(bodies.map(|body| format!("{BEGIN}{body}{END}\n")).collect::<String>())
        .filter(|it| !it.is_empty())
}

fn show(plan: &mut Plan, file: &str, bundle: &str, variables: &[&str]) {
    let at = format!("{OWN_FOLDER}/ca/{file}.crt");
    plan.set(
        &at,
        Region::new(Access::Read, "it holds public certificates").showing(bundle.as_bytes()),
    );
    variables.iter().for_each(|name| plan.environment.set(name, &at));
}
