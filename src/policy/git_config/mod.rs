//! What the settings in a git config mean for safety: which of them can make git run a program.
//! `git::config` reads the syntax.

mod harmless;

pub use harmless::is_harmless;

use super::redact::holds_credential;
use crate::git::config::{self, Variable};

/// Each setting that has a value, as `section.name`: in lower case and without its subsection.
pub fn settings(config: &[u8]) -> Vec<(String, Vec<u8>)> {
    whole_settings(config).into_iter().filter_map(|it| Some((it.key, it.exact_value?))).collect()
}

/// Each setting as `section.subsection.name`. One with no value is true.
pub fn full_settings(config: &[u8]) -> Vec<(String, String)> {
    whole_settings(config).into_iter().map(|it| (it.full_key(), it.value)).collect()
}

/// One line of a config.
#[derive(Debug, PartialEq)]
pub struct Setting {
    /// As `section.name`.
    pub key: String,
    subsection: Option<Vec<u8>>,
    /// With a replacement character for what is not UTF-8, so two values can look alike here.
    pub value: String,
    /// `None` for a name that stands alone.
    exact_value: Option<Vec<u8>>,
    /// For a change: the setting was there, and is gone.
    pub is_dropped: bool,
}

impl Setting {
    /// Git splits a key at its first and its last dot, so `[a.b "c"]` has the subsection `b.c`.
    fn new(full_key: &[u8], value: Option<Vec<u8>>) -> Self {
        let parts: Vec<&[u8]> = full_key.split(|byte| *byte == b'.').collect();
        let (key, subsection) = match parts[..] {
            [section, ref middle @ .., name] if !middle.is_empty() => {
                ([section, name].join(&b'.'), Some(middle.join(&b'.')))
            }
            _ => (full_key.to_vec(), None),
        };
        Self {
            key: String::from_utf8_lossy(&key).into_owned(),
            subsection,
            value: String::from_utf8_lossy(value.as_deref().unwrap_or(b"true")).into_owned(),
            exact_value: value,
            is_dropped: false,
        }
    }

    /// As `git config` takes it, such as `merge.ours.driver`.
    pub fn full_key(&self) -> String {
        let Some(subsection) = &self.subsection else { return self.key.clone() };
        self.key.replacen('.', &format!(".{}.", String::from_utf8_lossy(subsection)), 1)
    }

    fn has_utf8_value(&self) -> bool {
        self.exact_value.as_deref().is_none_or(|value| str::from_utf8(value).is_ok())
    }

    /// The setting as a section of its own, in a form that git reads back the same.
    fn text(&self) -> Vec<u8> {
        let (section, name) = self.key.split_once('.').unwrap_or_default();
        let mut text = format!("[{section}").into_bytes();
        if let Some(subsection) = &self.subsection {
            text.push(b' ');
            text.extend(quoted(subsection));
        }
        text.extend(format!("]\n\t{name}").bytes());
        if let Some(value) = &self.exact_value {
            text.extend(b" = ");
            text.extend(quoted(value));
        }
        text.push(b'\n');
        text
    }
}

fn quoted(bytes: &[u8]) -> Vec<u8> {
    let mut text = vec![b'"'];
    for byte in bytes {
        match byte {
            b'\n' => text.extend(br"\n"),
            b'"' | b'\\' => text.extend([b'\\', *byte]),
            _ => text.push(*byte),
        }
    }
    text.push(b'"');
    text
}

/// The config written anew, less every setting that has the key of one in `dropped`.
pub fn without(config: &[u8], dropped: &[Setting]) -> Vec<u8> {
    let kept = whole_settings(config)
        .into_iter()
        .filter(|it| dropped.iter().all(|other| other.key != it.key));
    kept.flat_map(|setting| setting.text()).collect()
}

fn whole_settings(config: &[u8]) -> Vec<Setting> {
    let parsed = config::parse(config);
    let setting = |variable: Variable| Setting::new(&variable.key, variable.value);
    let mut settings: Vec<Setting> = parsed.variables.into_iter().map(setting).collect();
    // A NUL or a lone CR may mean something else once git has rewritten the file. Such a file, like
    // one that git refuses, gets a setting that no list holds harmless.
    let has_lone_return =
        memchr::memchr_iter(b'\r', config).any(|at| config.get(at + 1) != Some(&b'\n'));
    if parsed.has_error || has_lone_return || config.contains(&0) {
        settings.push(Setting::new(b"unclear.syntax", Some(config.to_vec())));
    }
    settings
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
    let old = whole_settings(old);
    let new = whole_settings(new);
    let remotes: Vec<Vec<u8>> = new
        .iter()
        .filter(|it| it.key == "remote.url")
        .filter_map(|it| it.subsection.clone())
        .collect();
    let leads_nowhere_writable = |it: &Setting| match it.key.as_str() {
        "remote.url" | "remote.pushurl" => {
            it.has_utf8_value()
                && !holds_credential(&it.value)
                && !local_path(&it.value).is_some_and(is_writable)
        }
        "branch.remote" | "branch.pushremote" | "remote.pushdefault" => {
            it.value == "."
                || remotes.iter().any(|name| Some(name) == it.exact_value.as_ref())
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
    // The order of settings counts too, since the last value of a key is the one in force.
    let same = before.iter().zip(&after).take_while(|(was, is)| **was == *is).count();
    let dropped = before[same..].iter().filter(|was| after.iter().all(|is| is.key != was.key));
    let dropped: Vec<Setting> = dropped
        .map(|was| Setting {
            key: was.key.clone(),
            subsection: was.subsection.clone(),
            value: String::new(),
            exact_value: None,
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

    #[test]
    fn a_change_is_judged_by_what_git_would_read() {
        let check = |old: &[u8], new: &[u8], expected: &[&str]| {
            let changes = super::harmful_changes(old, new, &|_| true, &|_| false);
            let keys: Vec<String> = changes.iter().map(super::Setting::full_key).collect();
            assert_eq!(keys, expected, "{}", new.escape_ascii());
        };
        // The remote is called `atb`, so the branch's remote is a folder.
        check(
            b"",
            b"[remote \"a\\tb\"]\nurl = https://a.test/x\n[branch \"m\"]\nremote = a\\tb\n",
            &["branch.m.remote"],
        );
        check(b"", b"[remote.A]\nurl = https://a.test/x\n[branch.m]\nremote = a\n", &[]);
        check(b"[core]\npager = \xe8\n", b"[core]\npager = \xe9\n", &["core.pager"]);
        check(b"", b"[user]\nname = a\\q\n", &["unclear.syntax"]);
        check(b"", b"[user]\nname = a\rb\n", &["unclear.syntax"]);
    }

    #[test]
    fn a_config_that_is_written_anew_keeps_its_settings() {
        let config = b"[a.B \"c\\\"\"] d = \"\xe9 \\n\\\\\"\ne\n[f \"\"]\ng =\n";
        let written = super::without(config, &[]);
        assert_eq!(super::whole_settings(&written), super::whole_settings(config));
    }
}
