//! Finds bubblewrap, and tells why a sandbox does not start, from the machine's behaviour and settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::fs::files;
use crate::problem::{Cause, Problem};
use crate::sandbox::backend::kernel::cannot_start;
use crate::sandbox::jail::wire::{Failure, FailureKind};
use crate::workspace::Workspace;
use crate::workspace::locations::system_program;

/// That back end needs no namespace, and runs under another seccomp listener.
const OR_LANDLOCK: &str = "or use --sandbox landlock (weaker: see check)";

pub fn find_bwrap(workspace: &Workspace) -> Result<PathBuf, Problem> {
    let install = || {
        format!(
            "install it: {}",
            install_command(&fs::read_to_string("/etc/os-release").unwrap_or_default())
        )
    };
    let bwrap = match &workspace.settings.sandbox.bwrap {
        Some(path) => workspace.dirs.expand(path).canonicalize().map_err(|error| {
            cannot_start(format!("bubblewrap is not at {path}, where sandbox.bwrap says: {error}"))
                .fix(format!("correct that setting, or remove it and {}", install()))
        })?,
        None => system_program("bwrap")
            .ok_or_else(|| cannot_start("bubblewrap (bwrap) is not installed").fix(install()))?,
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
        .fix(format!("move it out of there, or {}", install())));
    }
    if bwrap.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o4000 != 0) {
        return Err(cannot_start(format!(
            "{} is setuid, and in that form it cannot make the namespaces that we need",
            bwrap.display()
        ))
        .fix(format!("sudo chmod u-s {}", bwrap.display())));
    }
    Ok(bwrap)
}

fn install_command(os_release: &str) -> &'static str {
    let ids = os_release
        .lines()
        .filter_map(|line| line.strip_prefix("ID=").or_else(|| line.strip_prefix("ID_LIKE=")));
    let known =
        ids.flat_map(|ids| ids.trim_matches(['"', '\'']).split(' ')).find_map(|id| match id {
            "debian" | "ubuntu" => Some("sudo apt install bubblewrap"),
            "fedora" | "rhel" | "centos" => Some("sudo dnf install bubblewrap"),
            "arch" => Some("sudo pacman -S bubblewrap"),
            "suse" | "opensuse" => Some("sudo zypper install bubblewrap"),
            "alpine" => Some("sudo apk add bubblewrap"),
            "gentoo" => Some("sudo emerge sys-apps/bubblewrap"),
            "void" => Some("sudo xbps-install bubblewrap"),
            "nixos" => Some("add bubblewrap to environment.systemPackages"),
            _ => None,
        });
    known.unwrap_or("your distribution's package is called bubblewrap")
}

#[derive(Default)]
struct Machine {
    /// The setting that switches user namespaces off, and a value that switches them on.
    namespaces_off: Option<(&'static str, u32)>,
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
    let setting =
        |name: &str| files::proc_number(&format!("/proc/sys/{}", name.replacen('.', "/", 1)), "");
    let switches = [("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)];
    if !runs() {
        return cannot_start(format!(
            "{} is not a working bubblewrap ({})",
            bwrap.display(),
            failure.message
        ))
        .fix("reinstall bubblewrap, or correct sandbox.bwrap");
    }
    let machine = Machine {
        namespaces_off: switches.into_iter().find(|(name, _)| setting(name) == Some(0)),
        apparmor_restricts: setting("kernel.apparmor_restrict_unprivileged_userns") == Some(1),
        in_container: ["/.dockerenv", "/run/.containerenv"]
            .iter()
            .any(|mark| Path::new(mark).exists()),
        has_seccomp_filter: files::proc_number("/proc/self/status", "Seccomp:") == Some(2),
        is_wsl: fs::read_to_string("/proc/sys/kernel/osrelease")
            .is_ok_and(|release| release.to_lowercase().contains("microsoft")),
        has_no_user_namespaces: !Path::new("/proc/self/ns/user").exists(),
    };
    machine.verdict(failure)
}

impl Machine {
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
        } else if let Some((name, value)) = self.namespaces_off {
            (
                format!("user namespaces are switched off ({name} is 0)"),
                format!("sudo sysctl -w {name}={value}, and put that line in /etc/sysctl.d"),
            )
        } else if self.apparmor_restricts {
            return cannot_start(format!(
                "AppArmor does not let bwrap use a user namespace ({failure})"
            ))
            .fix(format!("`backstay sandbox check` prints a profile to install, {OR_LANDLOCK}"))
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
                "check that `bwrap --unshare-all --dev-bind / / true` runs; if not, reinstall bubblewrap".into(),
            )
        };
        cannot_start(cause).fix(format!("{fix}; {OR_LANDLOCK}"))
    }
}

/// Commands that install a profile under which bubblewrap may use user namespaces.
pub fn apparmor_steps(workspace: &Workspace) -> String {
    let bwrap = find_bwrap(workspace).unwrap_or_else(|_| "/usr/bin/bwrap".into());
    format!(
        "sudo tee /etc/apparmor.d/bwrap <<'END'\nabi <abi/4.0>,\ninclude <tunables/global>\n\
         profile bwrap {} flags=(unconfined) {{\n  userns,\n}}\nEND\nsudo apparmor_parser -r /etc/apparmor.d/bwrap",
        bwrap.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_fix() {
        let failure = Failure::new(FailureKind::Other, "no");
        let fix = |machine: Machine| machine.verdict(&failure).fix.unwrap();
        let ubuntu = Machine { apparmor_restricts: true, in_container: true, ..Default::default() };
        assert!(ubuntu.verdict(&failure).is(Cause::AppArmor));
        assert!(
            fix(Machine { in_container: true, ..Default::default() }).contains("--security-opt")
        );
        assert!(
            fix(Machine { namespaces_off: Some(("a.b", 1)), ..Default::default() })
                .contains("sysctl -w a.b=1")
        );
    }

    #[test]
    fn only_a_container_is_called_one_and_landlock_is_always_a_way_on() {
        let listener = Failure::new(FailureKind::OtherListener, "another listener");
        let other = Failure::new(FailureKind::Other, "no");
        let wsl = || Machine { is_wsl: true, has_seccomp_filter: true, ..Default::default() };
        for (machine, failure, cause) in [
            (wsl(), &listener, "mirrored networking"),
            (Machine { namespaces_off: Some(("a.b", 1)), ..wsl() }, &other, "switched off"),
            (Machine { has_no_user_namespaces: true, ..wsl() }, &other, "no user namespaces"),
            (Machine { is_wsl: false, ..wsl() }, &other, "seccomp filter"),
            (wsl(), &other, "cannot start: no"),
        ] {
            let problem = machine.verdict(failure);
            assert!(
                problem.message.contains(cause) && !problem.message.contains("container"),
                "{problem}"
            );
            assert!(problem.fix.unwrap().contains("--sandbox landlock"));
        }
    }

    #[test]
    fn the_install_command_follows_the_distribution() {
        assert_eq!(
            install_command("ID=linuxmint\nID_LIKE=\"ubuntu debian\"\n"),
            "sudo apt install bubblewrap"
        );
        assert_eq!(install_command("VERSION_ID=1\nID=fedora\n"), "sudo dnf install bubblewrap");
    }
}
