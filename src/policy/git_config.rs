//! Reads git's config files, since git sees a repository only inside the sandbox.

use super::redact::holds_credential;

/// Each setting as `section.name`, in lower case and without its subsection, with its value.
pub fn settings(config: &[u8]) -> Vec<(String, Vec<u8>)> {
    let valued = |(section, _, name, value): Entry| Some((format!("{section}.{name}"), value?));
    entries(config).into_iter().filter_map(valued).collect()
}

/// Each setting as `section.subsection.name`. One with no value is true.
pub fn full_settings(config: &[u8]) -> Vec<(String, String)> {
    whole_settings(config).into_iter().map(|it| (it.full_key(), it.value)).collect()
}

/// Section, subsection, name and value.
type Entry = (String, Vec<u8>, String, Option<Vec<u8>>);

fn entries(config: &[u8]) -> Vec<Entry> {
    let config = config.strip_prefix(b"\xef\xbb\xbf").unwrap_or(config);
    // Git reads CRLF as LF everywhere, also after a backslash.
    let folded =
        (0..config.len()).filter(|at| !config[*at..].starts_with(b"\r\n")).map(|at| config[at]);
    let mut is_odd = folded.clone().any(|byte| byte == 0 || byte == b'\r');
    let mut bytes = folded.peekable();
    let (mut section, mut subsection) = (String::new(), Vec::new());
    let mut found = Vec::new();
    while let Some(first) = bytes.next() {
        let mut word = String::new();
        if first.is_ascii_alphabetic() {
            word.push(char::from(first));
        }
        if first == b'[' || first.is_ascii_alphabetic() {
            while let Some(byte) =
                bytes.next_if(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
            {
                word.push(char::from(byte));
            }
            word.make_ascii_lowercase();
        }
        match first {
            b'#' | b';' => while bytes.next_if(|byte| *byte != b'\n').is_some() {},
            b'[' => {
                section = word;
                subsection = value(&mut bytes, b']', &mut is_odd);
            }
            _ if !word.is_empty() => {
                while bytes.next_if(|byte| matches!(byte, b' ' | b'\t')).is_some() {}
                let value = bytes.next_if_eq(&b'=').map(|_| value(&mut bytes, b'\n', &mut is_odd));
                found.push((section.clone(), subsection.clone(), word, value));
            }
            other => is_odd |= !other.is_ascii_whitespace(),
        }
    }
    // Git may read such a file otherwise, so it gets a setting that no list holds harmless.
    found.extend(
        is_odd.then(|| ("unclear".into(), Vec::new(), "syntax".into(), Some(config.to_vec()))),
    );
    found
}

/// One line of a config.
#[derive(Debug, PartialEq)]
pub struct Setting {
    /// As `section.name`.
    pub key: String,
    subsection: Vec<u8>,
    pub value: String,
    /// For a change: the setting was there, and is gone.
    pub is_dropped: bool,
}

impl Setting {
    /// As `git config` takes it, such as `merge.ours.driver`.
    pub fn full_key(&self) -> String {
        let subsection = self.subsection.strip_prefix(b".").unwrap_or(&self.subsection);
        match String::from_utf8_lossy(subsection) {
            none if none.is_empty() => self.key.clone(),
            subsection => self.key.replacen('.', &format!(".{subsection}."), 1),
        }
    }

    /// A section of its own, as git reads it back.
    fn text(&self) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
        };
        let full_key = self.full_key();
        let (head, name) = full_key.rsplit_once('.').unwrap_or_default();
        let header = match head.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
            None => head.to_owned(),
        };
        format!("[{header}]\n\t{name} = {}\n", quoted(&self.value))
    }
}

/// The config written anew, less every setting that has the key of one in `dropped`.
pub fn without(config: &[u8], dropped: &[Setting]) -> Vec<u8> {
    let kept = whole_settings(config)
        .into_iter()
        .filter(|it| dropped.iter().all(|other| other.key != it.key));
    kept.flat_map(|setting| setting.text().into_bytes()).collect()
}

fn whole_settings(config: &[u8]) -> Vec<Setting> {
    let setting = |(section, subsection, name, value): Entry| Setting {
        key: format!("{section}.{name}"),
        subsection,
        is_dropped: false,
        value: value
            .map_or_else(|| "true".into(), |value| String::from_utf8_lossy(&value).into_owned()),
    };
    entries(config).into_iter().map(setting).collect()
}

pub fn remote_urls(config: &[u8]) -> Vec<String> {
    whole_settings(config)
        .into_iter()
        .filter(|it| it.key == "remote.url")
        .map(|it| it.value)
        .collect()
}

/// What `new` adds, drops or moves, and is not known to be harmless. `is_writable` tells whether a
/// command could have made a repository at a path: a push to one runs its hooks.
pub fn harmful_changes(
    old: &[u8],
    new: &[u8],
    is_writable: &dyn Fn(&str) -> bool,
    is_submodules_worktree: &dyn Fn(&str) -> bool,
) -> Vec<Setting> {
    let (old, new) = (whole_settings(old), whole_settings(new));
    let remotes: Vec<Vec<u8>> =
        new.iter().filter(|it| it.key == "remote.url").map(|it| it.subsection.clone()).collect();
    let leads_nowhere_writable = |it: &Setting| match it.key.as_str() {
        "remote.url" | "remote.pushurl" => {
            !holds_credential(&it.value) && !local_path(&it.value).is_some_and(is_writable)
        }
        "branch.remote" | "branch.pushremote" | "remote.pushdefault" => {
            it.value == "."
                || remotes.iter().any(|name| name == it.value.as_bytes())
                || (local_path(&it.value).is_none() && !holds_credential(&it.value))
        }
        _ => true,
    };
    let runs_nothing = |it: &Setting| {
        is_harmless(&it.key, it.value.as_bytes())
            || (it.key == "core.worktree" && is_submodules_worktree(&it.value))
    };
    let is_harmful =
        |it: &Setting| !runs_nothing(it) || (!old.contains(it) && !leads_nowhere_writable(it));
    let before: Vec<&Setting> = old.iter().filter(|it| !runs_nothing(it)).collect();
    let after: Vec<Setting> = new.into_iter().filter(is_harmful).collect();
    // Their order counts too, since the last value of a key is the one in force.
    let same = before.iter().zip(&after).take_while(|(was, is)| **was == *is).count();
    let dropped = before[same..].iter().filter(|was| after.iter().all(|is| is.key != was.key));
    let dropped: Vec<Setting> = dropped
        .map(|was| Setting {
            key: was.key.clone(),
            subsection: was.subsection.clone(),
            value: String::new(),
            is_dropped: true,
        })
        .collect();
    let is_reordered = |it: &Setting| before.iter().filter(|was| was.key == it.key).count() > 1;
    let changed =
        after.into_iter().skip(same).filter(|it| !before.contains(&it) || is_reordered(it));
    changed.chain(dropped).collect()
}

/// Whether a file of this name in a git folder is a config.
pub fn has_config_name(path: &std::path::Path) -> bool {
    path.ends_with("config") || path.ends_with("config.worktree")
}

/// Whether this is the config of a submodule, which git tells where its files lie.
pub fn is_of_submodule(config: &std::path::Path) -> bool {
    config.iter().skip_while(|part| *part != ".git").any(|part| part == "modules")
}

/// The folder that a remote's address names, if it is on this machine.
pub fn local_path(address: &str) -> Option<&str> {
    address
        .strip_prefix("file://")
        .or_else(|| (!address.split('/').next()?.contains(':')).then_some(address))
}

/// Settings that `git init`, `clone`, `remote`, `branch` and their like write, and that run nothing.
const HARMLESS: &[&str] = &[
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.sharedrepository",
    "receive.denynonfastforwards",
    "core.ignorecase",
    "core.symlinks",
    "core.precomposeunicode",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.quotepath",
    "index.sparse",
    "index.version",
    "user.name",
    "user.email",
    "remote.fetch",
    "remote.push",
    "remote.mirror",
    "remote.tagopt",
    "remote.promisor",
    "remote.partialclonefilter",
    "remote.pushdefault",
    "branch.merge",
    "branch.rebase",
    "branch.description",
    "submodule.active",
    "submodule.branch",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "extensions.partialclone",
    "extensions.relativeworktrees",
    "init.defaultbranch",
    "pull.rebase",
    "pull.ff",
    "push.default",
    "push.autosetupremote",
    "fetch.prune",
    "commit.gpgsign",
    "tag.gpgsign",
    "gc.auto",
    "lfs.repositoryformatversion",
    "lfs.access",
    "lfs.locksverify",
    "core.abbrev",
    "core.commentchar",
    "core.fscache",
    "core.longpaths",
    "core.splitindex",
    "core.untrackedcache",
    "core.whitespace",
    "blame.ignorerevsfile",
    "branch.autosetupmerge",
    "branch.autosetuprebase",
    "branch.sort",
    "branch.vscode-merge-base",
    "branch.gh-merge-base",
    "checkout.defaultremote",
    "commit.verbose",
    "diff.algorithm",
    "diff.renames",
    "fetch.prunetags",
    "merge.conflictstyle",
    "merge.ff",
    "push.followtags",
    "rebase.autosquash",
    "rebase.autostash",
    "rebase.updaterefs",
    "remote.gh-resolved",
    "remote.prune",
    "rerere.autoupdate",
    "rerere.enabled",
    "submodule.ignore",
    "submodule.recurse",
    "submodule.shallow",
    "tag.sort",
    "core.compression",
    "core.commitgraph",
    "core.preloadindex",
    "commit.cleanup",
    "diff.colormoved",
    "diff.colormovedws",
    "diff.context",
    "diff.indentheuristic",
    "diff.mnemonicprefix",
    "diff.noprefix",
    "diff.renamelimit",
    "diff.submodule",
    "fetch.parallel",
    "fetch.recursesubmodules",
    "fetch.writecommitgraph",
    "format.signoff",
    "gpg.format",
    "http.postbuffer",
    "http.version",
    "maintenance.auto",
    "merge.autostash",
    "merge.log",
    "merge.renamelimit",
    "merge.renormalize",
    "pull.autostash",
    "push.recursesubmodules",
    "user.signingkey",
    "user.useconfigonly",
];
/// Sections that only set how git shows or stores things.
const HARMLESS_SECTIONS: &[&str] =
    &["advice", "color", "column", "feature", "grep", "log", "pack", "status"];
const ADDRESSES: &[&str] =
    &["remote.url", "remote.pushurl", "submodule.url", "branch.remote", "branch.pushremote"];

/// A list of what is known to be safe, since git keeps gaining settings that run programs.
pub fn is_harmless(key: &str, value: &[u8]) -> bool {
    // `helper::address` names a program.
    let is_plain_address = !value.starts_with(b"-")
        && !value
            .split(|byte| *byte == b'/')
            .next()
            .unwrap_or_default()
            .windows(2)
            .any(|pair| pair == b"::");
    (key == "submodule.update" && !value.starts_with(b"!"))
                // A file beyond the worktree could put a secret into the user's next commit message.
        || (key == "commit.template" && !value.contains(&b'~') && !value.starts_with(b"/") && !value.windows(2).any(|pair| pair == b".."))
|| HARMLESS.contains(&key)
        || key.split_once('.').is_some_and(|(section, _)| HARMLESS_SECTIONS.contains(&section))
        || (ADDRESSES.contains(&key) && is_plain_address)
}

/// Reads up to an unquoted `end`, undoing quotes and escapes. Sets `is_odd` for what git would refuse.
fn value(bytes: &mut impl Iterator<Item = u8>, end: u8, is_odd: &mut bool) -> Vec<u8> {
    let (mut value, mut solid) = (Vec::new(), 0);
    let (mut quoted, mut comment) = (false, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => {
                *is_odd |= quoted || end != b'\n';
                break;
            }
            _ if comment => {}
            _ if byte == end && !quoted => break,
            b'#' | b';' if !quoted => comment = true,
            b'"' => quoted = !quoted,
            b' ' | b'\t' | b'\r' if !quoted => value.extend((!value.is_empty()).then_some(byte)),
            _ => {
                value.extend(match (byte, if byte == b'\\' { bytes.next() } else { None }) {
                    (b'\\', Some(b'\n')) => None,
                    (b'\\', Some(b'n')) => Some(b'\n'),
                    (b'\\', Some(b't')) => Some(b'\t'),
                    (b'\\', escaped) => escaped,
                    _ => Some(byte),
                });
                solid = value.len();
            }
        }
    }
    value.truncate(solid);
    value
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_values_as_git_does() {
        let config = b"# [x] a = b\n[Core] HooksPath = \"my hooks\" ; why\r\n bare\n\
                       [includeIf \"gitdir:a]b\"]\n\tpath=../x\\\n.cfg  \n";
        let expected = [("core.hookspath", "my hooks"), ("includeif.path", "../x.cfg")];
        assert_eq!(
            super::settings(config),
            expected.map(|(key, value)| (key.to_owned(), value.into()))
        );
    }
}
