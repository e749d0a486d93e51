//! A made-up home with a project in it, and the binary set up to see nothing else.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::deadline::{Deadline, PATIENCE};

pub struct World {
    root: TempDir,
    /// Starting a program extends it.
    deadline: Deadline,
    pub home: PathBuf,
    /// `~/app`
    pub project: PathBuf,
    /// The whole environment of what this world starts.
    pub env: Vec<(OsString, OsString)>,
}

/// The unprivileged run sees the binary at another path than the one it was built at.
pub fn binary() -> PathBuf {
    std::env::var_os("BACKSTAY_TEST_BINARY")
        .map_or_else(|| env!("CARGO_BIN_EXE_backstay").into(), PathBuf::from)
}

/// Holds the real cargo and rustc: rustup's proxies find no toolchain in a made-up home.
fn search_path() -> OsString {
    std::env::var_os("BACKSTAY_TEST_PATH").unwrap_or_else(|| {
        let mut path = Path::new(env!("CARGO")).parent().unwrap().as_os_str().to_owned();
        path.push(":/usr/local/bin:/usr/bin:/bin");
        path
    })
}

/// Whether the sandbox shows a private or an empty folder in its place. A checkout may lie in such a folder.
fn is_hidden(folder: &Path) -> bool {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    ["/tmp", "/var/tmp", "/dev/shm", "/run"].iter().any(|hidden| real.starts_with(hidden))
}

impl World {
    /// With a registered project.
    pub fn new() -> Self {
        let world = Self::unregistered();
        world.run(&["project", "add"]).ok();
        world
    }

    pub fn unregistered() -> Self {
        let root = tempfile::Builder::new().prefix("backstay-test-").tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let project = home.join("app");
        fs::create_dir_all(&project).unwrap();
        let deadline = Deadline::new(home.clone(), PATIENCE);
        let mut world = Self { root, deadline, home: home.clone(), project, env: Vec::new() };
        world.set_env("HOME", home);
        // Backstay distrusts a search path with a folder that commands can write.
        let search_path = search_path();
        let folders = std::env::split_paths(&search_path).filter(|folder| !is_hidden(folder));
        world.set_env("PATH", std::env::join_paths(folders).unwrap());
        // Whatever listens on this machine's usual model ports is none of a test's business.
        world.set_env("BACKSTAY_LOCAL_SERVERS", "");
        world.set_env("DOCKER_HOST", format!("unix://{}/no-engine", world.home.display()));
        world.set_env("LANG", "C.UTF-8");
        world
    }

    /// The folder that holds the home.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.into(), value.into()));
    }

    /// `~/x` lies in the home; anything else in the project.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| self.project.join(path), |rest| self.home.join(rest))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn configure(&self, toml: &str) {
        self.write("~/.config/backstay/config.toml", toml);
    }

    /// A folder of tools, at a path where a command finds it. The sandbox hides the temporary and
    /// runtime folders, so the tools of a checkout that lies in one are copied to the home.
    pub fn visible_tools(&self, folder: &Path) -> PathBuf {
        let real = folder.canonicalize().expect("`scripts/install-missing test` installs it");
        if !is_hidden(&real) {
            return real;
        }
        let copy = self.home.join("tools").join(real.file_name().unwrap());
        if !copy.exists() {
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            let mut command = self.program("cp");
            Ran::from(command.arg("-a").arg(&real).arg(&copy).output().unwrap()).ok();
        }
        copy
    }

    /// Makes sure that a command finds this program of the search path, wherever the checkout lies.
    pub fn need_program(&mut self, name: &str) {
        let search_path = search_path();
        let folders = std::env::split_paths(&search_path).filter_map(|folder| {
            match (is_hidden(&folder), folder.join(name).exists()) {
                (false, _) => Some(folder),
                (true, true) => Some(self.visible_tools(&folder)),
                (true, false) => None,
            }
        });
        let folders: Vec<PathBuf> = folders.collect();
        self.set_env("PATH", std::env::join_paths(folders).unwrap());
    }

    /// Any program, in the project, with this world's environment.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        self.deadline.extend();
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(self.env.clone()).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    pub fn backstay(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(binary());
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.backstay(arguments).output().unwrap().into()
    }

    /// A shell line with no sandbox.
    pub fn outside(&self, line: &str) -> Ran {
        self.program("bash").args(["-c", line]).output().unwrap().into()
    }

    /// Runs Backstay below another seccomp listener, as some containers do.
    pub fn under_listener(&self, arguments: &str) -> Ran {
        let script = self.write("~/listen.py", include_str!("listen.py"));
        self.outside(&format!(
            "python3 '{}' '{}' {arguments}",
            script.display(),
            binary().display()
        ))
    }

    /// A shell line in the sandbox.
    pub fn inside(&self, line: &str) -> Ran {
        self.run(&["sandbox", "run", "--", "bash", "-c", line])
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    /// Asserts success and gives the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts this exit status and gives the standard error.
    #[track_caller]
    pub fn fails(self, status: i32) -> String {
        assert_eq!(self.status, Some(status), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self.stderr
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

/// Waits for a condition. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl World {
    /// Makes the project a repository, with all that is in it committed.
    pub fn init_git(&self) {
        let identity = "[user]\nname = Test\nemail = test@example.invalid\n";
        self.write(
            "~/.gitconfig",
            format!(
                "{identity}[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n"
            ),
        );
        self.outside("git init -q && git add -A && git commit -qm first --allow-empty").ok();
    }

    /// Asserts that a line fails in the sandbox, and then that it works outside.
    #[track_caller]
    pub fn only_outside(&self, line: &str) {
        let inside = self.inside(line);
        assert!(
            inside.status != Some(0) && !inside.stderr.contains("\n  fix: "),
            "{line}: {inside:?}"
        );
        let outside = self.outside(line);
        assert_eq!(outside.status, Some(0), "the control run of {line}: {outside:?}");
    }

    /// Configures a script in bubblewrap's place. It logs each start.
    pub fn stand_in_bwrap(&self, script: &str) {
        let path = self.write("~/tools/bwrap", "");
        // Written by another process, or a fork on another test's thread could hold it open and busy.
        self.outside(&format!(
            "cat > ~/tools/bwrap <<'END'\n#!/bin/sh\necho \"$1\" >> '{}.log'\n{script}\nEND",
            path.display()
        ))
        .ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        self.configure("[sandbox]\nbwrap = \"~/tools/bwrap\"\n");
    }

    /// Every name below a folder, with a checksum for each file.
    pub fn listing(&self, folder: &str) -> String {
        self.outside(&format!(
            "cd {folder} && find . | sort && find . -type f -exec cksum {{}} + | sort"
        ))
        .ok()
    }
}

/// Every process below this one.
pub fn descendants(pid: u32) -> Vec<u32> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok());
    let children: Vec<u32> =
        lists.collect::<String>().split_whitespace().map(|it| it.parse().unwrap()).collect();
    children.into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}
