//! Uses the user's logins on the host, for a call that may borrow them. Neither a key nor a token
//! enters the sandbox: the proxy hands out a stand-in for each token that this returns.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use tokio_util::sync::CancellationToken;

use super::host_helper::HostHelper;
use super::{certificates, ssh};
use crate::host_programs::HelperError;
use crate::net::lending::{Answer, Lender, Lent, Loan};
use crate::net::{Audience, HostKey, LentKeys, SshServer, UnusableKey};
use crate::planner::git_logins;
use crate::policy::plan::Plan;
use crate::protocol::{Host, Login};
use crate::workspace::Workspace;

/// Where `gh` sends the token of a server.
const GH_SUBDOMAINS: [&str; 4] = ["", "api.", "uploads.", "gist."];

/// Why a login or a signature cannot be lent. The command that asked is told this sentence.
#[derive(Debug, thiserror::Error)]
enum LoginError {
    #[error(transparent)]
    Helper(#[from] HelperError),
    #[error("{0}; run `gh auth login` outside Backstay")]
    NoGhToken(HelperError),
    #[error("cannot store the certificates for gh: {0}")]
    GhCertificates(io::Error),
    #[error("it names no host")]
    NoHost,
    #[error("its {field} holds a control character")]
    ControlCharacter { field: &'static str },
    #[error(
        "the credential helper in your global git config gave no login ({0}); log in once outside Backstay"
    )]
    NoGitLogin(HelperError),
    #[error("your credential helper gave no password")]
    NoPassword,
    #[error("cannot hand the commit to the signer: {0}")]
    SignersFiles(io::Error),
    #[error("{key} is neither in ~/.ssh nor your global user.signingKey")]
    ForeignKey { key: String },
    #[error("it signs only commits, tags and pushes")]
    NoGitObject,
}

pub struct Logins {
    workspace: Arc<Workspace>,
    plan: Plan,
    /// The folder that commands see as `helper::FOLDER`.
    helpers: PathBuf,
}

impl Logins {
    pub fn new(workspace: Arc<Workspace>, plan: Plan, helpers: PathBuf) -> Self {
        Self { workspace, plan, helpers }
    }

    fn fetch(&self, loan: &Loan, stop: &CancellationToken) -> Result<Lent, LoginError> {
        let host = HostHelper::new(&self.workspace, &self.plan, stop)?;
        match loan {
            Loan::Git { is_https, host: written, path, user } => {
                let Some(Login::Git(decided)) = loan.login() else {
                    return Err(LoginError::NoHost);
                };
                let audience = Audience {
                    hosts: vec![decided.clone()],
                    is_plain: !is_https,
                    roots: certificates::git_roots(&self.workspace, &self.plan),
                };
                // Git too takes the login in a remote's URL before it asks a helper.
                if let Some(login) = git_logins::for_host(&self.workspace, &self.plan, &decided) {
                    return Ok(Lent {
                        audience,
                        text: login.user,
                        token: login.password,
                        ..Lent::default()
                    });
                }
                // In the form that was decided. A helper tells `host` from `host:443`.
                let decided = decided.to_string();
                let name = decided
                    .rsplit_once(':')
                    .filter(|_| !Host::names_port(written))
                    .map_or(&*decided, |(name, _)| name);
                let protocol = if *is_https { "https" } else { "http" };
                let fields = [
                    ("protocol", Some(protocol)),
                    ("host", Some(name)),
                    ("path", path.as_deref()),
                    ("username", user.as_deref()),
                ];
                Ok(Lent { audience, ..git_login(&host, fields)? })
            }
            Loan::Gh => self.gh_token(&host),
            Loan::Gpg { key, object } => {
                let settings = host.git_settings()?;
                let program =
                    last(&settings, &["gpg.program", "gpg.openpgp.program"]).unwrap_or("gpg");
                let words = ["--batch", "--no-tty", "-bsa", &format!("--local-user={key}")];
                Ok(signature(host.run(program, &words, git_object(object)?)?))
            }
            Loan::SshSignature { key, object } => {
                ssh_signature(&host, &self.workspace, key, git_object(object)?)
            }
        }
    }

    fn gh_token(&self, host: &HostHelper) -> Result<Lent, LoginError> {
        let named = self.workspace.variables.get("GH_HOST").and_then(|name| name.to_str());
        let server = named.filter(|name| !name.is_empty()).unwrap_or("github.com");
        let token = host
            .run("gh", &["auth", "token", "--hostname", server], b"")
            .map_err(LoginError::NoGhToken)?;
        let is_own_server = server != "github.com" && !server.ends_with(".ghe.com");
        let variable = if is_own_server { "GH_ENTERPRISE_TOKEN" } else { "GH_TOKEN" };
        let hosts =
            GH_SUBDOMAINS.iter().filter_map(|it| Host::parse(&format!("{it}{server}"), 443));
        let (ca_file, roots) = certificates::for_gh(&self.workspace, &self.helpers)
            .map_err(LoginError::GhCertificates)?;
        let audience = Audience { hosts: hosts.collect(), is_plain: false, roots };
        Ok(Lent { text: variable.into(), token: token.trim().into(), ca_file, audience })
    }
}

impl Lender for Logins {
    fn ssh_keys(&self, stop: &CancellationToken) -> LentKeys {
        match HostHelper::new(&self.workspace, &self.plan, stop) {
            Ok(host) => ssh::lend_keys(&host, &self.workspace, &self.plan.named_ssh_keys),
            Err(error) => {
                let unusable = vec![UnusableKey { public: None, cause: error.to_string() }];
                LentKeys { unusable, ..LentKeys::default() }
            }
        }
    }

    fn ssh_server(&self, key: &HostKey, reached: &[Host]) -> SshServer {
        ssh::identify(&self.workspace, key, reached)
    }

    fn lend(&self, loan: &Loan, stop: &CancellationToken) -> Answer {
        Ok(self.fetch(loan, stop)?)
    }
}

fn git_login(
    host: &HostHelper,
    fields: [(&'static str, Option<&str>); 4],
) -> Result<Lent, LoginError> {
    let mut request = String::new();
    for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        // A line break would name a second host.
        if value.contains(char::is_control) {
            return Err(LoginError::ControlCharacter { field: name });
        }
        request.push_str(&format!("{name}={value}\n"));
    }
    for (name, value) in host.git_settings()? {
        if name.starts_with("credential.") && name.ends_with(".helper") {
            host.check_helper(&value)?;
        }
    }
    let answer =
        host.run("git", &["-c", "core.askPass=", "credential", "fill"], request.as_bytes());
    let answer = answer.map_err(LoginError::NoGitLogin)?;
    let field =
        |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    let (text, token) = field("username=").zip(field("password=")).ok_or(LoginError::NoPassword)?;
    Ok(Lent { text, token, ..Lent::default() })
}

fn ssh_signature(
    host: &HostHelper,
    workspace: &Workspace,
    key: &str,
    object: &[u8],
) -> Result<Lent, LoginError> {
    let settings = host.git_settings()?;
    let failed = LoginError::SignersFiles;
    // No command can see or change the data folder.
    let folder = tempfile::tempdir_in(&workspace.dirs.data).map_err(failed)?;
    let path = PathBuf::from(key);
    let key = if path.is_absolute() {
        let configured =
            last(&settings, &["user.signingkey"]).map(|path| workspace.dirs.expand(path));
        if configured.as_ref() != Some(&path)
            && path.parent() != Some(&workspace.dirs.home.join(".ssh"))
        {
            return Err(LoginError::ForeignKey { key: key.to_owned() });
        }
        path
    } else {
        let path = folder.path().join("key.pub");
        fs::write(&path, key).map_err(failed)?;
        path
    };
    let file = folder.path().join("object");
    fs::write(&file, object).map_err(failed)?;
    let program = last(&settings, &["gpg.ssh.program"]).unwrap_or("ssh-keygen");
    host.run(
        program,
        &["-Y", "sign", "-n", "git", "-f", &key.to_string_lossy(), &file.to_string_lossy()],
        b"",
    )?;
    fs::read_to_string(file.with_extension("sig")).map(signature).map_err(failed)
}

/// The key must not sign a release or a mail.
fn git_object(object: &[u8]) -> Result<&[u8], LoginError> {
    let starts = ["tree ", "object ", "certificate version "];
    let is_gits = starts.iter().any(|start| object.starts_with(start.as_bytes()));
    is_gits.then_some(object).ok_or(LoginError::NoGitObject)
}

fn signature(text: String) -> Lent {
    Lent { text, ..Lent::default() }
}

fn last<'a>(settings: &'a [(String, String)], names: &[&str]) -> Option<&'a str> {
    settings
        .iter()
        .rfind(|(name, _)| names.contains(&name.as_str()))
        .map(|(_, value)| value.as_str())
}
