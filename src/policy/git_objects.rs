//! Which versions of a file a repository's history holds, from commits that no command made.
//!
//! Git runs in the sandbox, on objects that a command may have forged. So it only hands over raw
//! objects, and each counts only if it hashes to its id. Say that the user's `main` was at B when a
//! command committed C, and that the user then committed D:
//!
//! ```text
//!   A ── B ── C ── D        tips, oldest first: B (user), C (command), D (user)
//! ```
//!
//! A commit belongs to the oldest tip that leads to it: A, B and D are the user's. D's tree still holds
//! what C brought, so a commit vouches only for the versions that it brings in itself.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::version::Version;
use crate::git::hex;

/// What a ref has pointed to.
#[derive(Debug, Clone)]
pub struct Tip {
    pub id: String,
    /// Tips are numbered in the order in which they were first seen.
    pub number: i64,
    pub origin: TipOrigin,
}

/// Who moved a ref to a tip. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TipOrigin {
    User = 0,
    Command = 1,
    /// It came during a call, and the journal saw no ref move. Most likely the user's editor fetched it.
    Unknown = 2,
    /// One of the user's remotes offered it.
    Remote = 3,
}

impl TipOrigin {
    pub fn from_number(number: u8) -> Self {
        [Self::User, Self::Unknown, Self::Remote]
            .into_iter()
            .find(|it| *it as u8 == number)
            .unwrap_or(Self::Command)
    }

    fn is_trusted(self) -> bool {
        matches!(self, Self::User | Self::Remote)
    }
}

/// Git objects whose hashes have been checked: by id, each one's type and body.
#[derive(Default)]
pub struct Objects(HashMap<String, (String, Vec<u8>)>);

/// What a commit has at a path.
#[derive(PartialEq)]
enum Lookup<'a> {
    Entry {
        mode: &'a [u8],
        id: String,
    },
    Absent,
    /// An object on the way was not handed over.
    Unknown,
}

pub fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Objects {
    /// Takes in the output of `git cat-file --batch`.
    pub fn take_in(&mut self, mut batch: &[u8]) {
        use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
        while let Some(end) = memchr::memchr(b'\n', batch) {
            let header = String::from_utf8_lossy(&batch[..end]);
            batch = &batch[end + 1..];
            let [id, kind, size] = header.split(' ').collect::<Vec<_>>()[..] else { continue };
            let Some(body) = size.parse().ok().and_then(|size| batch.get(..size)) else { continue };
            batch = &batch[body.len()..];
            let mut hash =
                Context::new(if id.len() == 64 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
            hash.update(format!("{kind} {}\0", body.len()).as_bytes());
            hash.update(body);
            if hex(hash.finish().as_ref()) == id {
                self.0.insert(id.to_owned(), (kind.to_owned(), body.to_vec()));
            }
        }
    }

    fn body(&self, id: &str, kinds: &[&str]) -> Option<&[u8]> {
        self.0.get(id).filter(|(kind, _)| kinds.contains(&kind.as_str())).map(|(_, body)| &**body)
    }

    /// The values of these fields in the header of a commit or a tag.
    fn fields<'a>(
        &'a self,
        id: &str,
        names: &'a [&str],
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let body = self.body(id, &["commit", "tag"]).unwrap_or_default();
        let header = body.split(|byte| *byte == b'\n').take_while(|line| !line.is_empty());
        let pairs = header.filter_map(|line| std::str::from_utf8(line).ok()?.split_once(' '));
        pairs.filter(|(name, _)| names.contains(name)).map(|(_, value)| value)
    }

    pub fn parents<'a>(&'a self, commit: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.fields(commit, &["parent", "object"])
    }

    /// The commits that are the user's, or that a remote offers and no command is known to have made.
    pub fn trusted_commits<'a>(&'a self, tips: &'a [Tip]) -> HashSet<&'a str> {
        let mut trusted = HashSet::new();
        for heeds_unknown in [true, false] {
            let mut tips: Vec<&Tip> = tips
                .iter()
                .filter(|tip| heeds_unknown || tip.origin != TipOrigin::Unknown)
                .collect();
            tips.sort_by_key(|tip| tip.number);
            let mut seen = HashSet::new();
            for tip in tips {
                let vouches = if heeds_unknown {
                    tip.origin.is_trusted()
                } else {
                    tip.origin == TipOrigin::Remote
                };
                let mut pending = vec![tip.id.as_str()];
                while let Some(id) = pending.pop() {
                    if seen.insert(id) {
                        trusted.extend(vouches.then_some(id));
                        pending.extend(self.parents(id));
                    }
                }
            }
        }
        trusted
    }

    fn look_up(&self, commit: &str, path: &Path) -> Lookup<'_> {
        let Some(tree) = self.fields(commit, &["tree"]).next() else { return Lookup::Unknown };
        let mut found = (&b"40000"[..], tree.to_owned());
        for name in path {
            if found.0 != b"40000" {
                return Lookup::Absent;
            }
            let Some(tree) = self.body(&found.1, &["tree"]) else { return Lookup::Unknown };
            let mut entries = tree_entries(tree, commit.len() / 2);
            match entries.find(|(_, known, _)| *known == name.as_encoded_bytes()) {
                Some((mode, _, id)) => found = (mode, hex(id)),
                None => return Lookup::Absent,
            }
        }
        Lookup::Entry { mode: found.0, id: found.1 }
    }

    /// The version of `path` that `commit` has and none of its parents.
    pub fn brought_in(&self, commit: &str, path: &Path, tips: &[Tip]) -> Option<Version> {
        let own = self.look_up(commit, path);
        let is_new_to = |parent: &str| match self.look_up(parent, path) {
            // A shallow clone lacks its oldest commit's parents. A command's commit must not pass for one.
            Lookup::Unknown => {
                !tips.iter().any(|tip| !tip.origin.is_trusted() && tip.id == parent)
                    && self.body(parent, &["commit"]).is_none()
            }
            theirs => theirs != own,
        };
        let Lookup::Entry { mode, id } = &own else { return None };
        let bytes = self.body(id, &["blob"]).filter(|_| self.parents(commit).all(is_new_to))?;
        Some(Version { bytes: bytes.to_vec(), is_link: *mode == b"120000" })
    }
}

/// Each entry's mode, name and id.
fn tree_entries(mut tree: &[u8], id_length: usize) -> impl Iterator<Item = (&[u8], &[u8], &[u8])> {
    std::iter::from_fn(move || {
        let space = memchr::memchr(b' ', tree)?;
        let end = memchr::memchr(0, tree)?;
        let entry =
            (&tree[..space], tree.get(space + 1..end)?, tree.get(end + 1..end + 1 + id_length)?);
        tree = &tree[end + 1 + id_length..];
        Some(entry)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_counts_only_under_its_own_id() {
        let id = "ce013625030ba8dba906f756967f9e9ca394464a";
        let mut objects = Objects::default();
        objects.take_in(format!("a:b missing\n{id} blob 6\nforge\n\n").as_bytes());
        assert_eq!(objects.body(id, &["blob"]), None);
        objects.take_in(format!("{id} blob 6\nhello\n\n").as_bytes());
        assert_eq!(objects.body(id, &["blob"]), Some(&b"hello\n"[..]));
    }
}
