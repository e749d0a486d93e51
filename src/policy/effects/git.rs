//! What a git command needs beyond its own repository.

use super::{Effect, GitEffect, Reader, RiskySetting};
use crate::policy::command::{Arguments, Form, Word};
use crate::policy::git_config;

/// Any other action may be an alias.
const ACTIONS: &str = "add am apply archive blame branch bundle cat-file check-ignore checkout cherry cherry-pick clean clone \
    commit config count-objects describe diff diff-files diff-index diff-tree fetch for-each-ref format-patch fsck gc grep \
    hash-object help init log ls-files ls-remote ls-tree merge merge-base mv name-rev notes prune pull push range-diff rebase \
    reflog remote reset restore rev-list rev-parse revert rm shortlog show show-ref stash status submodule switch \
    symbolic-ref tag update-index update-ref version whatchanged worktree";

const CHECKOUTS: &str =
    "add am checkout cherry-pick commit merge mv pull rebase reset restore revert rm switch";

struct Git<'a, 'b> {
    reader: &'a mut Reader<'b>,
    /// What `-C` makes of the shell's folder.
    folder: Word,
    arguments: Arguments,
}

impl Reader<'_> {
    pub fn git(&mut self, global: &Arguments) {
        let Some((action, words)) = global.operands.split_first() else { return };
        let action = action.known().unwrap_or_default();
        if !ACTIONS.split(' ').any(|known| known == action) {
            return self.hide();
        }
        let mut folder = Word::new(".", Form::Plain);
        for next in global.values(["-C"]) {
            folder = within(&folder, next);
        }
        if global.has(["--git-dir"]) {
            folder = Word::unknown();
        }
        let valued = match action {
            "commit" => {
                "-m -F -C -c -t --message --file --author --date --fixup --squash --trailer"
            }
            "tag" => "-m -F -u --message --file --local-user",
            "clone" => {
                "-b -o -c -j -u --branch --origin --config --depth --filter --reference --jobs --template"
            }
            "config" => "-f --file --type --default",
            "rebase" => "-x --exec",
            "init" | "worktree" => "-b -B --initial-branch",
            _ => "-o -j -s -X --depth --deepen --jobs --push-option --strategy",
        };
        let arguments = Arguments::with_valued(words, valued);
        let says_unsigned = global
            .values(["-c"])
            .iter()
            .any(|it| it.text.to_lowercase().ends_with(".gpgsign=false"));
        let says_signed = global
            .values(["-c"])
            .iter()
            .any(|it| it.text.to_lowercase() == format!("{action}.gpgsign=true"));
        let mut git = Git { reader: self, folder, arguments };
        git.reader.effects.has_new_repository |= ["init", "clone"].contains(&action);
        // The kernel's refusal names the same exit, so a folder that cannot be told is no cause for doubt.
        let stashes = action == "stash" && !["list", "show"].contains(&git.arguments.text(0));
        if (stashes || CHECKOUTS.split(' ').any(|known| known == action))
            && let Some(folder) = git.reader.path(&git.folder)
        {
            git.reader.add(Effect::Git { folder, effect: GitEffect::Checkout });
        }
        match action {
            "push" | "fetch" | "pull" | "ls-remote" => git.exchange(action),
            "clone" => git.clone(),
            "init" => git.make(0),
            "worktree" if git.arguments.text(0) == "add" => git.make(1),
            "worktree" if git.arguments.text(0) == "remove" => {
                git.add(GitEffect::RemoveWorktree { name: git.arguments.text(1).to_owned() })
            }
            "config" => git.config(),
            "remote" => git.remote(),
            "branch" if git.has("-u --set-upstream-to --unset-upstream") => {
                git.configure("upstream track tracking")
            }
            "submodule" if git.arguments.text(0) == "add" => {
                git.configure("submodule");
                git.reach(git.arguments.operands.get(1).cloned(), false);
            }
            "submodule" if git.arguments.text(0) == "foreach" => git.reader.hide(),
            "rebase" if git.has("-x --exec") => git.reader.hide(),
            "commit" | "revert" | "cherry-pick" | "tag" if !says_unsigned => {
                git.sign(action, says_signed)
            }
            _ => {}
        }
    }
}

fn within(folder: &Word, word: &Word) -> Word {
    match folder.form {
        _ if word.text.starts_with(['/', '~']) || word.known().is_none() => word.clone(),
        Form::Plain => word.part(&format!("{}/{}", folder.text, word.text)),
        _ => folder.clone(),
    }
}

/// The key as git stores it, with only its subsection left in its own case.
fn risky_setting(key: &str, value: &str) -> Option<RiskySetting> {
    let (section, rest) = key.split_once('.')?;
    let (subsection, name) = rest.split_at(rest.rfind('.').map_or(0, |dot| dot + 1));
    let section = section.to_lowercase();
    let name = name.to_lowercase();
    let kind = format!("{section}.{name}");
    // A change of hooks is asked about as it is made, along with the hooks themselves.
    let is_harmless = git_config::is_harmless(&kind, value.as_bytes()) || kind == "core.hookspath";
    (!is_harmless).then(|| RiskySetting {
        key: format!("{section}.{subsection}{name}"),
        value: value.to_owned(),
    })
}

impl Git<'_, '_> {
    fn has(&self, options: &str) -> bool {
        self.arguments.has(options.split(' '))
    }

    fn add(&mut self, effect: GitEffect) {
        let folder = self.reader.path(&self.folder);
        self.reader.effects.opaque |= folder.is_none();
        // A push is an upload from wherever it starts.
        let is_push = matches!(effect, GitEffect::Remote { pushes: true, .. });
        if let Some(folder) = folder.or_else(|| is_push.then(|| "/".into())) {
            self.reader.add(Effect::Git { folder, effect });
        }
    }

    fn configure(&mut self, called: &'static str) {
        self.configure_as(called, None);
    }

    fn configure_as(&mut self, called: &'static str, risky: Option<RiskySetting>) {
        if !self.reader.effects.has_new_repository {
            self.add(GitEffect::Configure { called, risky });
        }
    }

    fn reach(&mut self, remote: Option<Word>, pushes: bool) {
        self.reader.effects.opaque |= remote.as_ref().is_some_and(Word::is_unknown);
        match remote {
            Some(word) if word.form == Form::Temporary => {}
            Some(word) => self.add(GitEffect::Remote {
                name: Some(word.known().unwrap_or_default().into()),
                pushes,
            }),
            None => self.add(GitEffect::Remote { name: None, pushes }),
        }
    }

    fn exchange(&mut self, action: &str) {
        let pushes = action == "push" && !self.has("-n --dry-run");
        self.reach(self.arguments.operands.first().cloned(), pushes);
        if (pushes && self.has("-u")) || self.has("--set-upstream") {
            self.configure("push upstream track tracking");
        }
    }

    fn make(&mut self, at: usize) {
        let folder = self.arguments.operands.get(at).map(|word| within(&self.folder, word));
        self.reader.each(&folder, Effect::Write);
    }

    fn clone(&mut self) {
        let Some(source) = self.arguments.operands.first().cloned() else { return };
        if source.text.contains(':') || source.is_unknown() {
            self.reach(Some(source.clone()), false);
        }
        if self.arguments.operands.len() == 1 && !self.has("--bare --mirror") {
            let path =
                source.text.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
            let name = path.rsplit(['/', ':']).next().filter(|_| source.known().is_some());
            self.arguments.operands.extend(name.map(|name| source.part(name)));
        }
        self.make(1);
    }

    fn config(&mut self) {
        let asks = self.has(
            "--get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool -l --list",
        ) || ["get", "list"].contains(&self.arguments.text(0));
        let sets = self.arguments.operands.len() > 1
            || self.has("--unset --unset-all --remove-section -e --edit");
        let file = match self.arguments.value(["-f", "--file"]) {
            _ if asks || !sets => return,
            Some(file) => within(&self.folder, file),
            None if self.has("--global") => Word::new("~/.gitconfig", Form::Plain),
            None if self.has("--system") => Word::new("/etc/gitconfig", Form::Plain),
            None => {
                let at = usize::from(["set", "unset"].contains(&self.arguments.text(0)));
                let words: Vec<_> = self.arguments.operands[at..].iter().map(Word::known).collect();
                let is_plain = self.arguments.options.iter().all(|(name, _)| name == "--local");
                let risky = match words[..] {
                    [Some(key), Some(value)] if is_plain => risky_setting(key, value),
                    _ => None,
                };
                return self.configure_as("config configure setting identity", risky);
            }
        };
        self.reader.each([&file], Effect::Write);
    }

    fn remote(&mut self) {
        match self.arguments.text(0) {
            "add" | "remove" | "rm" | "rename" | "set-url" | "set-branches" => {
                self.configure("remote origin upstream")
            }
            "update" | "prune" => self.reach(self.arguments.operands.get(1).cloned(), false),
            _ => {}
        }
    }

    fn sign(&mut self, action: &str, says_signed: bool) {
        let is_tag = action == "tag";
        let nothing = "--no-gpg-sign --no-sign --dry-run --no-commit --abort --quit";
        let only_lists = is_tag
            && (self.arguments.operands.is_empty()
                || self.has("-l --list -d --delete -v --verify -n"));
        if !only_lists && !self.has(nothing) {
            let is_asked = says_signed
                || self.has(if is_tag { "-s -u --sign --local-user" } else { "-S --gpg-sign" });
            let setting = if is_tag { "tag.gpgsign" } else { "commit.gpgsign" };
            self.add(GitEffect::Sign { setting: (!is_asked).then_some(setting) });
        }
    }
}
