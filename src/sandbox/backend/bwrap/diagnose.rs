//! Finds bubblewrap, and tells why a sandbox does not start, from the machine's behaviour and settings.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::config::machine::{Machine, WSL};
use crate::fs::files;
use crate::problem::{Cause, Problem};
use crate::sandbox::backend::kernel::{RUN_SETUP, cannot_start};
use crate::sandbox::jail::wire::{Failure, FailureKind};
use crate::workspace::Workspace;
use crate::workspace::locations::system_program;

/// That back end needs no namespace, and runs under another seccomp listener.
const OR_LANDLOCK: &str = "or use --sandbox landlock (weaker: see check)";

/// Each setting that can switch user namespaces off, and a value that switches them on.
const SWITCHES: [(&str, u32); 2] =
    [("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)];

pub fn find_bwrap(workspace: &Workspace) -> Result<PathBuf, Problem> {
    let bwrap = locate_bwrap(workspace)?;
    if bwrap.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o4000 != 0) {
        return Err(cannot_start(format!(
            "{} is setuid, and in that form it cannot make the namespaces that we need",
            bwrap.display()
        ))
        .fix(format!("{RUN_SETUP}, which takes that bit away"))
        .with_cause(Cause::SetuidBubblewrap));
    }
    Ok(bwrap)
}

/// Where bubblewrap is, provided that no command can replace it.
pub fn locate_bwrap(workspace: &Workspace) -> Result<PathBuf, Problem> {
    let bwrap = match &workspace.settings.sandbox.bwrap {
        Some(path) => workspace.dirs.expand(path).canonicalize().map_err(|error| {
            cannot_start(format!("bubblewrap is not at {path}, where sandbox.bwrap says: {error}"))
                .fix("correct that setting, or remove it to use the system's bubblewrap")
        })?,
        None => system_program("bwrap").ok_or_else(|| {
            cannot_start("bubblewrap (bwrap) is not installed")
                .fix(format!("{RUN_SETUP}, or install your distribution's bubblewrap package"))
                .with_cause(Cause::NoBubblewrap)
        })?,
    };
    let projects = workspace.project_paths().map(Path::to_owned);
    let mut roots = projects.chain(
        workspace
            .settings
            .sandbox
            .write_roots
            .iter()
            .filter_map(|root| workspace.dirs.expand(root).canonicalize().ok()),
    );
    if let Some(root) = roots.find(|root| bwrap.starts_with(root)) {
        return Err(cannot_start(format!(
            "{} lies in {}, where a command could replace it",
            bwrap.display(),
            root.display()
        ))
        .fix("move it out of there, or use the system's bubblewrap"));
    }
    Ok(bwrap)
}

fn setting(name: &str) -> Option<u64> {
    files::proc_number(&format!("/proc/sys/{}", name.replacen('.', "/", 1)), "")
}

pub fn switches_that_are_off() -> impl Iterator<Item = (&'static str, u32)> {
    SWITCHES.into_iter().filter(|(name, _)| setting(name) == Some(0))
}

pub fn apparmor_restricts() -> bool {
    setting("kernel.apparmor_restrict_unprivileged_userns") == Some(1)
}

#[derive(Default)]
struct Symptoms {
    /// The setting that switches user namespaces off.
    namespaces_off: Option<&'static str>,
    apparmor_restricts: bool,
    in_container: bool,
    has_seccomp_filter: bool,
    is_wsl: bool,
    has_no_user_namespaces: bool,
}

/// The likely cause of a failed launch, whatever words bubblewrap used for it.
pub fn explain(bwrap: &Path, failure: &Failure) -> Problem {
    let runs = || {
        let mut command = Command::new(bwrap);
        command.arg("--version").env_clear().stdin(Stdio::null());
        command.output().is_ok_and(|output| output.status.success())
    };
    if !runs() {
        return cannot_start(format!(
            "{} is not a working bubblewrap ({})",
            bwrap.display(),
            failure.message
        ))
        .fix("reinstall bubblewrap, or correct sandbox.bwrap");
    }
    let machine = Machine::current();
    let is_wsl = machine == WSL;
    let symptoms = Symptoms {
        namespaces_off: switches_that_are_off().next().map(|(name, _)| name),
        apparmor_restricts: apparmor_restricts(),
        in_container: !is_wsl && matches!(machine, Machine::Container | Machine::Personal(_)),
        has_seccomp_filter: files::proc_number("/proc/self/status", "Seccomp:") == Some(2),
        is_wsl,
        has_no_user_namespaces: !Path::new("/proc/self/ns/user").exists(),
    };
    symptoms.verdict(failure)
}

impl Symptoms {
    fn verdict(&self, Failure { message: failure, kind }: &Failure) -> Problem {
        let is_listener = *kind == FailureKind::OtherListener;
        let (cause, fix): (String, String) = if is_listener && self.is_wsl {
            (
                format!(
                    "WSL's mirrored networking holds the one seccomp listener that a process can have ({failure})"
                ),
                "set networkingMode=nat in .wslconfig on Windows, and run `wsl --shutdown`".into(),
            )
        } else if is_listener {
            (
                failure.clone(),
                "start Backstay outside the container or sandbox that installed it, or on a kernel with Landlock ABI 9".into(),
            )
        } else if self.has_no_user_namespaces {
            ("this kernel has no user namespaces".into(), "use one with CONFIG_USER_NS".into())
        } else if let Some(name) = self.namespaces_off {
            return cannot_start(format!("user namespaces are switched off ({name} is 0)"))
                .fix(format!("{RUN_SETUP}, which switches them on, {OR_LANDLOCK}"))
                .with_cause(Cause::NamespacesOff);
        } else if self.apparmor_restricts {
            return cannot_start(format!(
                "AppArmor does not let bwrap use a user namespace ({failure})"
            ))
            .fix(format!("{RUN_SETUP}, which installs a profile, {OR_LANDLOCK}"))
            .with_cause(Cause::AppArmor);
        } else if self.in_container {
            (
                format!("this container does not allow the namespaces that it needs ({failure})"),
                "run Backstay on the host, or start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined".into(),
            )
        // WSL has a filter of its own, which lets namespaces be.
        } else if self.has_seccomp_filter && !self.is_wsl {
            (
                format!(
                    "Backstay runs under a seccomp filter, which may forbid the namespaces that it needs ({failure})"
                ),
                "start it outside the container, service or sandbox that has the filter".into(),
            )
        } else {
            (
                failure.clone(),
                "see whether `bwrap --unshare-all --dev-bind / / true` runs; a chroot or a security module's policy can forbid it".into(),
            )
        };
        cannot_start(cause).fix(format!("{fix}; {OR_LANDLOCK}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_fix() {
        let failure = Failure::new(FailureKind::Other, "no");
        let fix = |symptoms: Symptoms| symptoms.verdict(&failure).fix.unwrap();
        let ubuntu =
            Symptoms { apparmor_restricts: true, in_container: true, ..Default::default() };
        assert!(ubuntu.verdict(&failure).is(Cause::AppArmor));
        assert!(
            fix(Symptoms { in_container: true, ..Default::default() }).contains("--security-opt")
        );
        let hardened = Symptoms { namespaces_off: Some("a.b"), ..ubuntu };
        assert!(hardened.verdict(&failure).is(Cause::NamespacesOff));
    }

    #[test]
    fn only_a_container_is_called_one_and_landlock_is_always_a_way_on() {
        let listener = Failure::new(FailureKind::OtherListener, "another listener");
        let other = Failure::new(FailureKind::Other, "no");
        let wsl = || Symptoms { is_wsl: true, has_seccomp_filter: true, ..Default::default() };
        for (symptoms, failure, cause) in [
            (wsl(), &listener, "mirrored networking"),
            (Symptoms { namespaces_off: Some("a.b"), ..wsl() }, &other, "switched off"),
            (Symptoms { has_no_user_namespaces: true, ..wsl() }, &other, "no user namespaces"),
            (Symptoms { is_wsl: false, ..wsl() }, &other, "seccomp filter"),
            (wsl(), &other, "cannot start: no"),
        ] {
            let problem = symptoms.verdict(failure);
            assert!(
                problem.message.contains(cause) && !problem.message.contains("container"),
                "{problem}"
            );
            assert!(problem.fix.unwrap().contains("--sandbox landlock"));
        }
    }
}
