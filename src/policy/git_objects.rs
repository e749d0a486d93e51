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
//! The walk from B trusts B and A. The walk from D trusts D, and stops at C. D's tree still holds what
//! C brought, so a commit vouches only for the versions that it brings in itself.

use std::collections::{HashMap, HashSet};
use std::path::Path;

/// What a ref has pointed to.
#[derive(Debug, Clone)]
pub struct Tip {
    pub id: String,
    /// Tips are numbered in the order in which they were first seen.
    pub number: i64,
    pub is_by_command: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub bytes: Vec<u8>,
    pub is_link: bool,
}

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

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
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

    /// The commits that the user's tips lead to. A walk stops at a tip that a command made earlier.
    pub fn trusted_commits<'a>(&'a self, tips: &'a [Tip]) -> HashSet<&'a str> {
        let mut made: HashMap<&str, i64> = HashMap::new();
        for tip in tips.iter().filter(|tip| tip.is_by_command) {
            let first = made.entry(&tip.id).or_insert(tip.number);
            *first = tip.number.min(*first);
        }
        let mut roots: Vec<&Tip> = tips.iter().filter(|tip| !tip.is_by_command).collect();
        roots.sort_by_key(|tip| tip.number);
        let mut trusted = HashSet::new();
        for root in roots {
            let mut pending = vec![root.id.as_str()];
            while let Some(id) = pending.pop() {
                if made.get(id).is_none_or(|number| *number > root.number) && trusted.insert(id) {
                    pending.extend(self.parents(id));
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
                !tips.iter().any(|tip| tip.is_by_command && tip.id == parent)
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

impl Version {
    /// Whether it is one of `known`, or what git could have merged from them: it has every line that
    /// they all share, and no line but theirs and the marks of a conflict. Line endings do not count.
    pub fn follows_from(&self, known: &[Version]) -> bool {
        let alike: Vec<&Version> = known.iter().filter(|it| it.is_link == self.is_link).collect();
        if self.is_link || alike.iter().any(|version| version.bytes == self.bytes) {
            return alike.iter().any(|version| version.bytes == self.bytes);
        }
        let own: Vec<&[u8]> = self.lines().collect();
        if alike.iter().any(|version| version.lines().eq(own.iter().copied())) {
            return true;
        }
        let theirs: Vec<HashSet<&[u8]>> = alike.iter().map(|it| it.lines().collect()).collect();
        let [first, others @ ..] = theirs.as_slice() else { return false };
        let own: HashSet<&[u8]> = own.into_iter().collect();
        let mut shared =
            first.iter().filter(|line| others.iter().all(|lines| lines.contains(*line)));
        others.iter().any(|lines| lines != first)
            && shared.all(|line| own.contains(line))
            && own.iter().all(|line| {
                is_conflict_mark(line) || theirs.iter().any(|lines| lines.contains(line))
            })
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line))
    }
}

/// A command chooses the label after a mark, so one that a shell could expand or end a string at is none.
fn is_conflict_mark(line: &[u8]) -> bool {
    let label = ["<<<<<<< ", "||||||| ", ">>>>>>> "]
        .iter()
        .find_map(|mark| line.strip_prefix(mark.as_bytes()));
    line == b"======="
        || label.is_some_and(|label| !label.iter().any(|byte| b"$`\"'\\;&|<>".contains(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> Version {
        Version { bytes: text.into(), is_link: false }
    }

    #[test]
    fn only_known_versions_and_their_merges_follow() {
        let known = ["if\na\nb\nfi\n", "if\nA\nb\nfi\n", "if\na\nB\nfi\n"].map(file);
        for (text, follows) in [
            ("if\nA\nb\nfi\n", true),
            ("if\r\nA\r\nb\r\nfi\r\n", true),
            ("if\nA\nB\nfi\n", true),
            ("if\n<<<<<<< HEAD\nA\n=======\na\n>>>>>>> 12ab (fix)\nb\nfi\n", true),
            ("if\n<<<<<<< $(run)\nA\nb\nfi\n", false),
            ("if\nA\nrun\nfi\n", false),
            ("A\nB\n", false),
        ] {
            assert_eq!(file(text).follows_from(&known), follows, "{text}");
        }
        assert!(!file("fi\nb\na\nif\n").follows_from(&known[..1]));
        assert!(!Version { is_link: true, ..known[0].clone() }.follows_from(&known));
    }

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
