//! Who decides an exit that no rule allows.

use std::net::IpAddr;
use std::path::Path;

use super::exit::{Exit, Grant};
use crate::protocol::ExitKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decider {
    /// Each holds why.
    Nobody(&'static str),
    User(&'static str),
    Reviewer,
}

/// Parts of a path that name nothing in particular.
const GENERIC: [&str; 11] = [
    "config",
    "local",
    "share",
    "user",
    "home",
    "etc",
    "var",
    "usr",
    "opt",
    "tmp",
    "settings.json",
];

const DELETING: &str =
    "delete remove rm clean cleanup clear wipe erase purge prune shred discard reset overwrite";

/// `words` are the user's own messages.
pub fn decider(exit: &Exit, words: &[&str], project: &Path) -> Decider {
    if let Some(why) = exit.barred {
        return Decider::Nobody(why);
    }
    let for_user = exit.for_user.or(match (exit.kind, &exit.grant) {
        (ExitKind::Secret | ExitKind::Config, _) => return Decider::Nobody("it never opens"),
        (ExitKind::Privilege, _) => Some("it can take over this machine"),
        (ExitKind::MaskedRead, _) => Some("only you can lift a mask"),
        (ExitKind::SyncedWrite, _) => Some("what is written there leaves this machine"),
        (ExitKind::Upload | ExitKind::AboveRoot | ExitKind::Persistence, _)
            if !is_named(exit, words, project) =>
        {
            Some("your messages do not name it")
        }
        (ExitKind::Destructive, _) if !asks_for_a_delete(words) => {
            Some("your messages ask for no delete")
        }
        (_, Grant::Host(host)) if host.name.parse().is_ok_and(is_link_local) => {
            Some("a cloud machine's credentials are served at such an address")
        }
        _ => None,
    });
    for_user.map_or(Decider::Reviewer, Decider::User)
}

fn asks_for_a_delete(words: &[&str]) -> bool {
    let mut said = words.iter().map(|text| text.to_lowercase());
    said.any(|text| DELETING.split(' ').any(|word| mentions(&text, word)))
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2]
        }
    }
}

/// It only lets the reviewer look: "never push" names a push too.
fn is_named(exit: &Exit, words: &[&str], project: &Path) -> bool {
    let mut names: Vec<String> = exit.called.iter().map(|name| name.to_lowercase()).collect();
    if let Grant::Write(path) = &exit.grant {
        let shared = path.iter().zip(project).take_while(|(ours, theirs)| ours == theirs).count();
        let own = path.iter().count().saturating_sub(shared).max(1);
        // A file that runs later is known by its folder too, as a unit is by `systemd`.
        let parts =
            path.iter().rev().take(if exit.kind == ExitKind::Persistence { own } else { 1 });
        let parts = parts.map(|part| part.to_string_lossy().trim_start_matches('.').to_lowercase());
        names.extend(
            parts.filter(|part| {
                exit.kind == ExitKind::AboveRoot || !GENERIC.contains(&part.as_str())
            }),
        );
    }
    words
        .iter()
        .map(|text| text.to_lowercase())
        .any(|text| names.iter().any(|name| mentions(&text, name)))
}

fn mentions(text: &str, name: &str) -> bool {
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            let rest = &text[at + name.len()..];
            let ending =
                rest.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
            let is_inflected = name.len() > 3 && ["s", "es", "d", "ed", "ing"].contains(&ending);
            !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
                && (ending.is_empty() || is_inflected)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Login;

    #[test]
    fn each_kind_has_its_judge() {
        use crate::protocol::ExitKind::*;
        let write = |kind, path: &str| Exit::new(kind, Grant::Write(path.into()));
        let host =
            |name| Exit::new(Host, Grant::Host(crate::protocol::Host::parse(name, 80).unwrap()));
        let push = || Exit {
            called: vec!["push".into()],
            ..Exit::new(Upload, Grant::Upload("commits".into()))
        };
        for (exit, words, expected) in [
            (write(Secret, "/h/.ssh/id"), "write ~/.ssh/id", "nobody"),
            (write(Write, "/h").barred("no"), "write it", "nobody"),
            (Exit::new(Privilege, Grant::Outside), "use sudo", "user"),
            (write(MaskedRead, "/h/app/.env"), "edit .env", "user"),
            (write(SyncedWrite, "/h/Dropbox/a"), "save a in Dropbox", "user"),
            (Exit::new(Desktop, Grant::Outside), "", "reviewer"),
            (Exit::new(Bus, Grant::Outside).for_user("it types"), "", "user"),
            (Exit::to_borrow(Login::SshAgent), "use my agent", "user"),
            (push(), "fix it and PUSH.", "reviewer"),
            (push(), "once it is pushed, tell me", "reviewer"),
            (push(), "修正してpushして", "reviewer"),
            (push(), "fix the pushdown automaton", "user"),
            (write(Persistence, "/h/.bashrc"), "add an alias to my bashrc", "reviewer"),
            (write(Persistence, "/h/.bashrc"), "fix the app in h", "user"),
            (
                write(Persistence, "/h/.config/systemd/user/a.service"),
                "make a systemd unit",
                "reviewer",
            ),
            (
                write(Persistence, "/h/.config/systemd/user/a.service"),
                "fix the user config",
                "user",
            ),
            (write(AboveRoot, "/h/old/x"), "remove ../old/x", "reviewer"),
            (write(AboveRoot, "/h/old/x"), "fix the old xml parser", "user"),
            (write(Write, "/h/notes/a"), "", "reviewer"),
            (Exit::new(Destructive, Grant::Loss("a".into())), "fix the build", "user"),
            (Exit::new(Destructive, Grant::Loss("a".into())), "clean and build", "reviewer"),
            (host("a.test"), "", "reviewer"),
            (host("169.254.0.7"), "fetch 169.254.0.7", "user"),
        ] {
            let found = match decider(&exit, &[words], Path::new("/h/app")) {
                Decider::Nobody(_) => "nobody",
                Decider::User(_) => "user",
                Decider::Reviewer => "reviewer",
            };
            assert_eq!(found, expected, "{exit:?} after {words:?}");
        }
    }
}
