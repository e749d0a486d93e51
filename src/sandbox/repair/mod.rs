//! The commands that give a machine what the sandbox needs. `backend` finds a failure's `Cause`, and
//! `Repair::of` has the commands for each. `sandbox check` prints them, and `sandbox setup` runs them.

mod root_command;

use std::fmt;
use std::fs;
use std::path::Path;

pub use root_command::RootCommand;

use super::backend::diagnose;
use crate::diagnostics::OrLog;
use crate::problem::{Cause, Problem};
use crate::workspace::Workspace;

const PROFILES: &str = "/etc/apparmor.d";

pub struct Repair {
    /// What the commands change, which the user should know before agreeing.
    effect: &'static str,
    pub commands: Vec<RootCommand>,
}

impl Repair {
    /// `None` if no command mends it. The problem's own fix then says what to do.
    pub fn of(problem: &Problem, workspace: &Workspace) -> Option<Self> {
        let bwrap = || {
            let path = diagnose::locate_bwrap(workspace).or_log()?.canonicalize().or_log()?;
            path.to_str().map(str::to_owned)
        };
        match problem.cause? {
            Cause::NoBubblewrap => {
                install_bubblewrap(&fs::read_to_string("/etc/os-release").or_log()?)
            }
            Cause::SetuidBubblewrap => Some(Self {
                effect: "takes the setuid bit from bubblewrap, for every program that uses it",
                commands: vec![RootCommand::new("chmod", &["u-s", &bwrap()?])],
            }),
            Cause::NamespacesOff => Some(switch_namespaces_on()),
            Cause::AppArmor => allow_in_apparmor(&bwrap()?, Path::new(PROFILES)),
            Cause::NoUnixDiag => Some(load_unix_diag()),
            _ => None,
        }
    }
}

/// Text that can be pasted into a shell.
impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "# This {}.", self.effect)?;
        self.commands.iter().try_for_each(|command| write!(f, "\n{command}"))
    }
}

fn install_bubblewrap(os_release: &str) -> Option<Repair> {
    let ids = os_release
        .lines()
        .filter_map(|line| line.strip_prefix("ID=").or_else(|| line.strip_prefix("ID_LIKE=")));
    let run = RootCommand::new;
    let commands = ids.flat_map(|ids| ids.trim_matches(['"', '\'']).split(' ')).find_map(|id| {
        Some(match id {
            // One unreachable source fails the update, and may not matter to this package.
            "debian" | "ubuntu" => vec![
                run("apt-get", &["update"]).optional(),
                run("apt-get", &["install", "bubblewrap"]),
            ],
            "fedora" | "rhel" | "centos" => vec![run("dnf", &["install", "bubblewrap"])],
            "arch" => vec![run("pacman", &["-S", "bubblewrap"])],
            "suse" | "opensuse" => vec![run("zypper", &["install", "bubblewrap"])],
            "alpine" => vec![run("apk", &["add", "bubblewrap"])],
            "gentoo" => vec![run("emerge", &["sys-apps/bubblewrap"])],
            "void" => vec![run("xbps-install", &["bubblewrap"])],
            _ => return None,
        })
    })?;
    Some(Repair { effect: "installs your distribution's bubblewrap", commands })
}

fn switch_namespaces_on() -> Repair {
    let mut commands = Vec::new();
    for (name, value) in diagnose::switches_that_are_off() {
        let setting = format!("{name}={value}");
        commands.push(RootCommand::new("sysctl", &["-w", &setting]));
        // The files are read in the order of their names, and this must beat the one that says 0.
        let file = format!("zz-backstay-{name}.conf");
        commands.extend(RootCommand::writing("/etc/sysctl.d", &file, setting + "\n"));
    }
    let effect = "lets every user make user namespaces, now and after each boot";
    Repair { effect, commands }
}

fn allow_in_apparmor(bwrap: &str, profiles: &Path) -> Option<Repair> {
    if !root_command::is_plain(bwrap) {
        return None;
    }
    let load = |file: &str| RootCommand::new("apparmor_parser", &["-r", file]);
    // Of two profiles for one program, AppArmor applies neither.
    if let Some(file) = profile_for(bwrap, profiles) {
        let effect = "loads the AppArmor profile that this machine has for bubblewrap";
        return Some(Repair { effect, commands: vec![load(&file)] });
    }
    let name = "backstay-bwrap";
    let folder = profiles.to_str()?;
    let profile = include_str!("../../../assets/apparmor-profile");
    let profile = profile.replace("@NAME@", name).replace("@PROGRAM@", bwrap);
    let mut commands = RootCommand::writing(folder, name, profile);
    commands.push(load(&format!("{folder}/{name}")));
    let effect = "lets any program make user namespaces by way of bubblewrap";
    Some(Repair { effect, commands })
}

/// The file with a profile that attaches to this program.
fn profile_for(program: &str, profiles: &Path) -> Option<String> {
    let attaches = |line: &str| {
        let mut words = line.split_whitespace();
        match words.next() {
            Some("profile") => words.take(2).any(|word| word == program),
            first => first == Some(program) && line.trim_end().ends_with('{'),
        }
    };
    let is_backup = |name: &str| name.ends_with('~') || name.contains(".dpkg-");
    let entries = fs::read_dir(profiles).or_log()?.flatten();
    let mut files =
        entries.filter(|it| !is_backup(&it.file_name().to_string_lossy())).map(|it| it.path());
    let found =
        files.find(|file| fs::read_to_string(file).is_ok_and(|it| it.lines().any(attaches)))?;
    found.to_str().map(str::to_owned)
}

fn load_unix_diag() -> Repair {
    let mut commands = vec![RootCommand::new("modprobe", &["unix_diag"])];
    let lines = "unix_diag\n".to_owned();
    commands.extend(RootCommand::writing("/etc/modules-load.d", "backstay.conf", lines));
    Repair { effect: "loads the kernel's unix_diag module, now and at each boot", commands }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_install_command_follows_the_distribution() {
        let shown = |os_release| install_bubblewrap(os_release).map(|it| it.to_string());
        let mint = shown("ID=linuxmint\nID_LIKE=\"ubuntu debian\"\n").unwrap();
        assert!(mint.ends_with("apt-get install bubblewrap"), "{mint}");
        assert!(shown("VERSION_ID=1\nID=fedora\n").unwrap().ends_with("dnf install bubblewrap"));
        assert_eq!(shown("ID=nixos\n"), None);
    }

    #[test]
    fn bubblewrap_never_gets_a_second_profile_or_one_that_its_path_rewrites() {
        let folder = tempfile::tempdir().unwrap();
        let shown = |bwrap| allow_in_apparmor(bwrap, folder.path()).map(|it| it.to_string());
        let theirs = "profile bwrap /usr/bin/bwrap flags=(attach_disconnected) {\n}\n";
        fs::write(folder.path().join("theirs"), theirs).unwrap();
        let loading = shown("/usr/bin/bwrap").unwrap();
        assert!(loading.ends_with("/theirs") && !loading.contains("tee "), "{loading}");
        assert!(shown("/opt/bwrap").unwrap().contains("profile backstay-bwrap /opt/bwrap "));
        fs::write(folder.path().join("theirs.dpkg-old"), "profile old /opt/bwrap {\n}\n").unwrap();
        fs::write(folder.path().join("rule"), "profile a /a {\n  /opt/bwrap ix,\n}\n").unwrap();
        assert!(shown("/opt/bwrap").unwrap().contains("tee "));
        fs::write(folder.path().join("bare"), " /opt/bwrap flags=(unconfined) {\n}\n").unwrap();
        assert!(shown("/opt/bwrap").unwrap().ends_with("/bare"));
        assert_eq!(shown("/opt/**"), None);
        assert_eq!(shown("/opt/a {}\nprofile b /b"), None);
    }
}
