//! What a run outside the sandbox may be. No kernel stands behind these checks.

use std::path::{Path, PathBuf};

use super::Predictor;
use crate::policy::command::{Line, Word};
use crate::policy::effects::Effects;
use crate::policy::exit::{Exit, Grant};
use crate::policy::hazards;
use crate::policy::names::is_too_deep;
use crate::policy::region::{Access, Presence};
use crate::policy::why::Why;
use crate::protocol::ExitKind;
use crate::protocol::exit_kind::DecidedBy;

pub const NOT_SINGLE: &str = "a run outside must be a single command, which may follow `cd FOLDER &&` and be piped into \
filters that need no exit; split the line, and run the other parts in calls of their own";
/// Any other variable may make a program load code.
const HARMLESS_VARIABLES: [&str; 6] =
    ["LANG", "LC_ALL", "TZ", "DISPLAY", "NO_COLOR", "DEBIAN_FRONTEND"];
/// Programs that read the working folder when they are given none.
const SEARCHERS: [&str; 7] = ["grep", "egrep", "fgrep", "rgrep", "rg", "ag", "ack"];

impl Predictor<'_> {
    pub fn leaves(&self) -> bool {
        self.exits.iter().any(|exit| exit.grant == Grant::Outside)
    }

    /// Turns the exits into those of a run outside. `doubt` is why the sandbox could have shaped what runs.
    pub fn go_outside(&mut self, line: &Line, effects: &Effects, doubt: Option<&'static str>) {
        // A run outside opens everything. Of the other exits, only what a stricter judge must see
        // is kept.
        for mut exit in std::mem::take(&mut self.exits) {
            match (exit.kind, &exit.grant) {
                (ExitKind::Secret | ExitKind::Config, _)
                | (_, Grant::Outside | Grant::Upload(_)) => {}
                (ExitKind::MaskedRead, Grant::Write(path)) => {
                    exit.grant = Grant::Read(path.clone())
                }
                (ExitKind::MaskedRead, _) => {}
                (
                    ExitKind::Persistence | ExitKind::SyncedWrite | ExitKind::AboveRoot,
                    Grant::Write(path),
                ) => {
                    let name = path
                        .file_name()
                        .map(|name| name.to_string_lossy().trim_start_matches('.').to_owned());
                    exit.called.extend(name);
                    exit.for_user =
                        exit.barred.take().map(|_| "it reaches your whole home, or more".into());
                    exit.grant = Grant::Outside;
                }
                _ if exit.for_user.is_some()
                    || matches!(exit.kind.facts().decided_by, DecidedBy::User(_)) =>
                {
                    exit.grant = Grant::Outside
                }
                _ => continue,
            }
            self.add(exit);
        }
        let holds_secret = self.refuse_named(line);
        let words = || {
            line.commands.iter().flat_map(|it| it.words.iter().chain(&it.reads).chain(&it.writes))
        };
        let doubts = [
            (effects.hides_code, "it runs code that cannot be read"),
            (words().any(Word::is_unknown), "some of its words are only known when it runs"),
            (
                line.assigned.iter().any(|(name, _)| !HARMLESS_VARIABLES.contains(&&**name)),
                "it sets a variable, which can make a program load other code",
            ),
            (line.words.iter().any(|word| is_too_deep(word)), "it names a path too deep to check"),
            (hazards::reads_credentials(line), "it can print your credentials"),
            (
                holds_secret,
                "it reaches into a folder that is closed, or holds secrets or masked files",
            ),
        ];
        let doubt =
            doubt.or_else(|| doubts.into_iter().find_map(|(applies, why)| applies.then_some(why)));
        for exit in self.exits.iter_mut().filter(|exit| exit.grant == Grant::Outside) {
            exit.for_user = exit.for_user.or(doubt.map(Why::Stated));
        }
    }

    /// Adds an exit for each protected path that the line names. True if it names a closed path, a file that
    /// is shown less its credentials, or a folder above a hidden one.
    fn refuse_named(&mut self, line: &Line) -> bool {
        let mut holds_secret = false;
        if line.commands.iter().any(|command| command.name() == "backstay") {
            let exit = Exit::new(ExitKind::Config, Grant::Outside);
            self.add(exit.barred("outside the sandbox, Backstay could change its own config"));
        }
        let mut folders: Vec<&Path> =
            line.commands.iter().filter_map(|it| it.folders.likely.as_deref()).collect();
        folders.dedup();
        folders.truncate(8);
        // Also within a word: `--key=PATH`, `PATH:/mnt`, `open('PATH')`.
        let parts = line.words.iter().flat_map(|word| {
            let inner = word.split(|c: char| "=@:,;'\"()<>|".contains(c) || c.is_whitespace());
            inner
                .filter(move |part| part.len() < word.len() && part.contains(['/', '.']))
                .chain([word.as_str()])
        });
        let searches = line.commands.iter().any(|command| SEARCHERS.contains(&command.name()));
        // A program may read the folder that it runs in.
        holds_secret |= folders
            .iter()
            .filter_map(|folder| self.facts.resolve(folder))
            .any(|folder| self.closed(&folder).is_some_and(|exit| exit.barred.is_none()));
        for part in parts
            .filter(|part| !part.is_empty() && !is_too_deep(part))
            .chain(searches.then_some("."))
        {
            let part =
                part.strip_prefix("./").filter(|rest| rest.starts_with("~/")).unwrap_or(part);
            let named: Vec<PathBuf> = match part.starts_with(['/', '~', '$']) {
                true => vec![part.into()],
                false => folders.iter().map(|folder| folder.join(part)).collect(),
            };
            let all = named
                .iter()
                .flat_map(|path| self.matches(path).unwrap_or_else(|| vec![path.clone()]));
            for path in all.filter_map(|path| self.facts.resolve(&path)).collect::<Vec<_>>() {
                let region = self.plan.at(&path).1;
                let is_closed = region.own || region.access == Access::Redacted;
                let exit = self
                    .hidden(&path)
                    .or_else(|| Exit::to_write(self.plan, &path, self.home).filter(|_| is_closed));
                holds_secret |= self.closed(&path).is_some()
                    || self
                        .plan
                        .closure
                        .marks()
                        .any(|(marked, _)| marked != path && marked.starts_with(&path))
                    || self.plan.within(&path).any(|(_, below)| {
                        (below.access.is_hidden() || below.is_redacted_floor())
                            && below.presence != Presence::Absent
                    });
                exit.into_iter().for_each(|exit| self.add(exit));
            }
        }
        holds_secret
    }
}
