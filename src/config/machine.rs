//! Tells whether Backstay runs in a container or a virtual machine, which the `disposable` profile
//! requires, and which can be why a sandbox does not start.
//!
//! The answer comes from files that an engine, a hypervisor or the kernel provides. It guards against
//! a command line that was pasted into the wrong terminal, and cannot tell a throw-away virtual
//! machine from one that somebody works in. A variable can only count against a machine.

use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    Container,
    Virtual,
    /// It looks like one of those two, and shares a person's own files. With the product's name.
    Personal(&'static str),
    /// There is no sign of any of these.
    Physical,
}

pub const WSL: Machine = Machine::Personal("WSL");

enum Sign {
    Exists(&'static str),
    /// The file holds one of these texts.
    Holds(&'static str, &'static [&'static str]),
    /// The line of `/proc/self/mountinfo` for `/` holds one of these texts.
    RootMount(&'static [&'static str]),
    Variable(&'static str),
}

const HYPERVISORS: &[&str] = &[
    "QEMU",
    "KVM",
    "VMware",
    "VirtualBox",
    "Virtual Machine",
    "Apple Virtualization",
    "Parallels",
    "Cloud Hypervisor",
    "OpenStack",
    "Amazon EC2",
    "Google Compute Engine",
];
const ENGINES: &[&str] = &["/docker", "/kubepods", "containerd", "/libpod", "/containers/storage"];

/// The first sign that is found decides.
const SIGNS: &[(Sign, Machine)] = {
    use Machine::{Container, Personal, Virtual};
    use Sign::{Exists, Holds, RootMount, Variable};
    &[
        (Exists("/run/.toolboxenv"), Personal("Toolbx or Distrobox")),
        (Variable("DISTROBOX_ENTER_PATH"), Personal("Distrobox")),
        (Exists("/.flatpak-info"), Personal("Flatpak")),
        (Exists("/.singularity.d"), Personal("Apptainer")),
        (Exists("/dev/.cros_milestone"), Personal("ChromeOS's Linux")),
        // A distribution that was imported from an image still has that image's `/.dockerenv`.
        (Exists("/run/WSL"), WSL),
        (Variable("WSL_DISTRO_NAME"), WSL),
        (Holds("/run/systemd/container", &["wsl"]), WSL),
        (Exists("/.dockerenv"), Container),
        (Exists("/run/.containerenv"), Container),
        (Exists("/run/systemd/container"), Container),
        (Exists("/run/secrets/kubernetes.io"), Container),
        (Holds("/proc/1/cgroup", ENGINES), Container),
        (RootMount(ENGINES), Container),
        (Holds("/proc/sys/kernel/osrelease", &["gvisor"]), Container),
        // Docker Desktop's containers run on WSL's kernel, so this comes after their signs.
        (Holds("/proc/sys/kernel/osrelease", &["microsoft", "Microsoft"]), WSL),
        (Holds("/proc/cpuinfo", &[" hypervisor"]), Virtual),
        // ARM processors have no such flag.
        (Holds("/sys/class/dmi/id/sys_vendor", HYPERVISORS), Virtual),
        (Holds("/sys/class/dmi/id/product_name", HYPERVISORS), Virtual),
        (Holds("/sys/firmware/devicetree/base/compatible", &["dummy-virt"]), Virtual),
    ]
};

/// A file's text, which is empty for a folder or an unreadable file. `None` if nothing is there.
type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Machine {
    pub fn current() -> Self {
        static FOUND: LazyLock<Machine> = LazyLock::new(|| {
            let read = |path: &str| {
                std::fs::symlink_metadata(path).ok()?;
                Some(String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned())
            };
            Machine::by_signs(&read, &|name| std::env::var_os(name).is_some())
        });
        *FOUND
    }

    fn by_signs(read: Files, is_set: &dyn Fn(&str) -> bool) -> Self {
        let holds = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let is_found = |sign: &Sign| match sign {
            Sign::Exists(path) => read(path).is_some(),
            Sign::Holds(path, parts) => read(path).is_some_and(|text| holds(&text, parts)),
            Sign::RootMount(parts) => read("/proc/self/mountinfo").is_some_and(|mounts| {
                mounts.lines().any(|line| line.split(' ').nth(4) == Some("/") && holds(line, parts))
            }),
            Sign::Variable(name) => is_set(name),
        };
        SIGNS.iter().find(|(sign, _)| is_found(sign)).map_or(Self::Physical, |(_, it)| *it)
    }
}

#[cfg(test)]
mod tests {
    use super::Machine::{self, Container, Personal, Physical, Virtual};
    use super::WSL;

    #[test]
    fn a_machine_is_told_by_its_signs() {
        let flag = ("/proc/cpuinfo", "flags\t\t: fpu sse2 hypervisor lahf_lm\n");
        let wsl_kernel = ("/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n");
        let docker = ("/.dockerenv", "");
        let podman = ("/run/.containerenv", "");
        let mounts = |line| ("/proc/self/mountinfo", line);
        let laptop_with_docker = [
            ("/proc/cpuinfo", "flags\t\t: fpu vmx sse2\n"),
            ("/proc/1/cgroup", "0::/init.scope\n"),
            ("/sys/class/dmi/id/sys_vendor", "LENOVO\n"),
            mounts(
                "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n\
                 2 1 0:9 / /var/lib/docker/overlay2/a/merged rw - overlay overlay rw\n",
            ),
        ];
        let pod = mounts("1 0 0:9 / / rw - overlay overlay rw,upperdir=/var/lib/containerd/7/fs\n");
        let live_system = mounts("1 0 0:9 / / rw - overlay overlay rw,upperdir=/cow/upper\n");
        let cases: &[(&[(&str, &str)], Machine)] = &[
            (&[], Physical),
            (&laptop_with_docker, Physical),
            (&[live_system], Physical),
            (&[("container", "docker")], Physical),
            (&[docker], Container),
            (&[podman, flag], Container),
            (&[pod], Container),
            (&[("/proc/1/cgroup", "4:memory:/kubepods/burstable/pod1\n")], Container),
            (&[("/run/systemd/container", "lxc\n")], Container),
            (&[docker, wsl_kernel, flag], Container),
            (&[flag], Virtual),
            (&[("/sys/class/dmi/id/sys_vendor", "Amazon EC2\n")], Virtual),
            (&[wsl_kernel, flag], WSL),
            (&[docker, wsl_kernel, ("/run/WSL", "")], WSL),
            (&[("/run/systemd/container", "wsl\n")], WSL),
            (&[podman, ("/run/.toolboxenv", "")], Personal("Toolbx or Distrobox")),
            (&[docker, ("DISTROBOX_ENTER_PATH", "/usr/bin/a")], Personal("Distrobox")),
            (&[flag, ("/.flatpak-info", "")], Personal("Flatpak")),
        ];
        for (signs, expected) in cases {
            let find = |name: &str| signs.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
            assert_eq!(Machine::by_signs(&find, &|it| find(it).is_some()), *expected, "{signs:?}");
        }
    }
}
