//! A command that needs root: how it is shown, and how it is run.
//!
//! No shell reads it. Its program and `sudo` come from the system's own folders, and it starts in `/`
//! with an environment of its own, so neither `PATH` nor a project has a say in what root runs.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use nix::unistd::geteuid;

use crate::problem::Problem;

/// `/usr/local` is left out, since some systems let a group write it. The last two are NixOS's.
const FOLDERS: [&str; 6] =
    ["/usr/sbin", "/usr/bin", "/sbin", "/bin", "/run/wrappers/bin", "/run/current-system/sw/bin"];
/// For prompts, and for a package manager's downloads. Sudo passes on only what its `env_keep` names.
const KEPT_VARIABLES: [&str; 5] = ["TERM", "LANG", "http_proxy", "https_proxy", "no_proxy"];

pub struct RootCommand {
    program: &'static str,
    arguments: Vec<String>,
    /// Whole lines. Without them, the command reads the terminal.
    input: Option<String>,
    may_fail: bool,
}

impl RootCommand {
    pub fn new(program: &'static str, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|it| (*it).to_owned()).collect();
        Self { program, arguments, input: None, may_fail: false }
    }

    /// The commands that write a file, and make its folder if that is missing.
    pub fn writing(folder: &str, name: &str, lines: String) -> Vec<Self> {
        let make = (!Path::new(folder).is_dir()).then(|| Self::new("mkdir", &["-p", folder]));
        let write = Self { input: Some(lines), ..Self::new("tee", &[&format!("{folder}/{name}")]) };
        make.into_iter().chain([write]).collect()
    }

    /// Its failure does not stop the commands after it.
    pub fn optional(self) -> Self {
        Self { may_fail: true, ..self }
    }

    /// The programs that start it, by their whole paths: `sudo` unless we are root, and then its own.
    pub fn programs(&self) -> Result<Vec<PathBuf>, Problem> {
        let found = |name| {
            find(name).ok_or_else(|| {
                Problem::failed(format!("{name} is not installed, so nothing was run"))
                    .fix("install it, or have the machine's administrator run the commands above")
            })
        };
        elevator().into_iter().chain([self.program]).map(found).collect()
    }

    pub fn run(&self) -> Result<(), Problem> {
        let status = self
            .wait(&self.programs()?)
            .map_err(|error| Problem::caused(format!("cannot run {}", self.program), &error))?;
        if status.success() || self.may_fail {
            return Ok(());
        }
        Err(Problem::failed(format!("`{}` failed ({status})", self.line()))
            .fix("see its words above, and run `backstay sandbox setup` again"))
    }

    fn wait(&self, programs: &[PathBuf]) -> io::Result<ExitStatus> {
        let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&programs[0]);
        command.args(&programs[1..]).args(&self.arguments).current_dir("/");
        command.env_clear().envs(kept).env("PATH", FOLDERS.join(":"));
        if let Some(input) = &self.input {
            // These few lines fit in the pipe, so they can be written before anything reads them.
            let (reader, mut writer) = io::pipe()?;
            writer.write_all(input.as_bytes())?;
            command.stdin(reader).stdout(Stdio::null());
        }
        command.status()
    }

    /// Without its input.
    pub fn line(&self) -> String {
        // The quoting library would also put `name=value` in quotes.
        let quoted = self.arguments.iter().map(|word| match is_plain(word) {
            true => word.clone(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        });
        let programs = elevator().into_iter().chain([self.program]).map(str::to_owned);
        programs.chain(quoted).collect::<Vec<_>>().join(" ")
    }
}

/// As it would be typed into a shell.
impl fmt::Display for RootCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.input {
            Some(input) => write!(f, "{} <<'END'\n{input}END", self.line()),
            None => f.write_str(&self.line()),
        }
    }
}

/// Whether a word means only itself, both to a shell and in an AppArmor profile.
pub fn is_plain(word: &str) -> bool {
    word.chars().all(|it| it.is_ascii_alphanumeric() || "/._-+=".contains(it))
}

/// The program that gives root's rights, unless we have them.
fn elevator() -> Option<&'static str> {
    let only_doas = find("sudo").is_none() && find("doas").is_some();
    (!geteuid().is_root()).then_some(if only_doas { "doas" } else { "sudo" })
}

fn find(name: &str) -> Option<PathBuf> {
    FOLDERS.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())
}
