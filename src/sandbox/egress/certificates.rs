//! The CA files that a command's tools are pointed at. The proxy can fill in a token only if the
//! client trusts the conversation's own CA.
//!
//! Commands get a copy of a named file's certificates, without any key. Git gets its own
//! `http.sslCAInfo`, and `gh` its own `SSL_CERT_FILE`, each with the conversation's CA and what
//! that tool trusts outside.

use std::io;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::fs::files;
use crate::net;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::sandbox::jail::helper;
use crate::workspace::locations::OWN_FOLDER;
use crate::workspace::{Workspace, repository};

pub const VARIABLES: [&str; 10] = [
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

const GIT_VARIABLE: &str = "GIT_SSL_CAINFO";
const GIT_SETTING: &str = "http.sslcainfo";

/// A CA's file may be masked for its name, or lie in a closed folder or the host's `/tmp`. Only its certificates are shown.
pub fn show_users(plan: &mut Plan, workspace: &Workspace) {
    for name in VARIABLES {
        let is_unchanged = plan.environment.get(name) == workspace.variables.get(name);
        let hidden = users_file(workspace, name).filter(|real| {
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
    pub fn of(workspace: &Workspace) -> io::Result<Self> {
        let mut bundles = Vec::new();
        let mut usual = Vec::new();
        for name in VARIABLES {
            match users_file(workspace, name).and_then(|real| certificates_in(&real)) {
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

/// Has git trust the conversation's CA as well as what it trusts outside. It reads its CA file
/// as it starts, and a login may be lent only later.
pub fn trust_in_git(plan: &mut Plan, workspace: &Workspace, helpers: &Path) -> io::Result<()> {
    if let Some(value) = plan.environment.get(GIT_VARIABLE) {
        // Any other value is a bound secret's, which has the CA already, or a command's own.
        if workspace.variables.get(GIT_VARIABLE) == Some(value) {
            let own = users_file(workspace, GIT_VARIABLE).and_then(|real| certificates_in(&real));
            plan.environment.set(GIT_VARIABLE, store_bundle(helpers, own.as_deref())?);
        }
        return Ok(());
    }
    let named = named_in_git_config(workspace);
    if !named.iter().any(|(setting, _)| setting == GIT_SETTING) {
        plan.environment.set_git(GIT_SETTING, store_bundle(helpers, None)?);
    }
    for (setting, file) in named {
        plan.environment
            .set_git(&setting, store_bundle(helpers, certificates_in(&file).as_deref())?);
    }
    Ok(())
}

/// Each setting that names a CA file, for all URLs or for some, with that file.
fn named_in_git_config(workspace: &Workspace) -> Vec<(String, PathBuf)> {
    let mut settings = repository::repository(&workspace.folder, workspace).settings;
    settings.retain(|(name, _)| name.starts_with("http.") && name.ends_with(".sslcainfo"));
    settings
        .into_iter()
        .map(|(name, path)| (name, workspace.folder.join(workspace.dirs.expand(path))))
        .collect()
}

/// What the user has told git to trust. With a CA of its own among them, a command could have a token sent to an impostor.
pub fn git_roots(workspace: &Workspace, plan: &Plan) -> Vec<CertificateDer<'static>> {
    let by_config = named_in_git_config(workspace).into_iter().map(|(_, file)| file);
    let named = workspace.variables.paths(GIT_VARIABLE).into_iter().chain(by_config);
    let is_users = |(real, links): &(PathBuf, Vec<PathBuf>)| {
        !links.iter().chain([real]).any(|step| plan.at(step).1.writes_through())
    };
    let found = named.filter_map(|file| files::locate(&file)).filter(is_users);
    parse(&found.filter_map(|(real, _)| certificates_in(&real)).collect::<String>())
}

/// The CA file that `gh` gets, and what the user has told it to trust.
pub fn for_gh(
    workspace: &Workspace,
    helpers: &Path,
) -> io::Result<(String, Vec<CertificateDer<'static>>)> {
    let own = users_file(workspace, "SSL_CERT_FILE").and_then(|real| certificates_in(&real));
    Ok((store_bundle(helpers, own.as_deref())?, parse(&own.unwrap_or_default())))
}

fn parse(bundle: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten().collect()
}

/// Stores the conversation's CA with `own`, or else with the usual roots, and gives the path that commands see.
fn store_bundle(helpers: &Path, own: Option<&str>) -> io::Result<String> {
    let start = net::certificate(false)? + own.unwrap_or_default();
    let name = format!("ca-{:.16}.crt", blake3::hash(start.as_bytes()).to_hex().as_str());
    if !helpers.join(&name).exists() {
        let bundle = if own.is_some() { start } else { net::certificate(true)? };
        let mut file = tempfile::NamedTempFile::new_in(helpers)?;
        io::Write::write_all(&mut file, bundle.as_bytes())?;
        file.persist(helpers.join(&name))?;
    }
    Ok(format!("{}/{name}", helper::FOLDER))
}

fn users_file(workspace: &Workspace, name: &str) -> Option<PathBuf> {
    Path::new(workspace.variables.get(name)?).canonicalize().ok()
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
