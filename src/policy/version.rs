//! One version of a file at a floor, and whether git could have merged it from versions that are known.
//!
//! Git merges two changes only if an unchanged line lies between them. So each two neighbouring lines of
//! a merge are neighbours in one of the versions, and no line that all versions have is lost. A conflict
//! holds two such merges, one for each side. A command that picks its own lines from the history meets neither.
//!
//! ```text
//! known    a b c d    A b c d    a b c D
//!          A b c D    is a merge: its neighbours Ab, bc and cD are all known
//!          A c D      is none: Ac is not known, and b is lost
//! ```

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub bytes: Vec<u8>,
    pub is_link: bool,
}

/// The marks of a conflict, with the labels that git gives them. A command chooses a commit's subject.
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"Updated upstream|Stashed changes|Stash base|empty tree|merged common ancestors|[\w./@{}~^-]{1,80}";
    let commit = r"((?:parent of )?[0-9a-f]{4,64})(?: \((.*)\))?";
    Regex::new(&format!(r"(?-u)^(<<<<<<<|\|{{7}}|>>>>>>>) (?:{commit}|{named})(?::[\w./-]+)?\r?$"))
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Common,
    Ours,
    Base,
    Theirs,
}

impl Version {
    /// This version without the subjects in its conflict marks that could do harm: any in a file
    /// that an assistant reads as prose, and elsewhere one that a shell could expand or end a
    /// string at.
    pub fn without_harmful_subjects(&self, is_prose: bool) -> Self {
        let plain = |line: &[u8]| {
            let found = MARK.captures(line)?;
            let is_harmful = is_prose
                || found.get(3)?.as_bytes().iter().any(|byte| b"$`\"'\\;&|<>".contains(byte));
            let ending: &[u8] = if line.ends_with(b"\r") { b"\r" } else { b"" };
            Some([&found[1], b" ", found.get(2)?.as_bytes(), ending].concat())
                .filter(|_| is_harmful)
        };
        let lines = self
            .bytes
            .split(|byte| *byte == b'\n')
            .map(|line| plain(line).unwrap_or_else(|| line.to_vec()));
        Self { bytes: lines.collect::<Vec<_>>().join(&b'\n'), ..*self }
    }

    /// Whether it is one of `known`, or a merge of them. Line endings do not count.
    pub fn follows_from(&self, known: &[Version]) -> bool {
        if self.is_link || known.contains(self) {
            return known.contains(self);
        }
        if known.iter().any(|it| it.is_lfs_pointer_to(&self.bytes)) {
            return true;
        }
        let known: Vec<Vec<&[u8]>> =
            known.iter().filter(|it| !it.is_link).map(|it| it.lines().collect()).collect();
        let [first, others @ ..] = known.as_slice() else { return false };
        let neighbours: HashSet<_> = known.iter().flat_map(|lines| pairs(lines)).collect();
        let sets: Vec<HashSet<&[u8]>> =
            others.iter().map(|lines| lines.iter().copied().collect()).collect();
        let is_merge = |lines: &Vec<&[u8]>| {
            let own: HashSet<&&[u8]> = lines.iter().collect();
            let mut shared = first.iter().filter(|line| sets.iter().all(|set| set.contains(*line)));
            known.contains(lines)
                || (others.iter().any(|other| other != first)
                    && pairs(lines).all(|pair| neighbours.contains(&pair))
                    && shared.all(|line| own.contains(line)))
        };
        let is_known_line =
            |line: &&[u8]| first.contains(line) || sets.iter().any(|set| set.contains(line));
        self.sides().is_some_and(|[ours, theirs, base]| {
            is_merge(&ours) && is_merge(&theirs) && base.iter().all(is_known_line)
        })
    }

    /// Git LFS commits a short text with the content's digest, and checks out the content in its place.
    fn is_lfs_pointer_to(&self, content: &[u8]) -> bool {
        let oid = || {
            let digest = ring::digest::digest(&ring::digest::SHA256, content);
            format!("oid sha256:{}", crate::git::hex(digest.as_ref()))
        };
        self.bytes.starts_with(b"version ")
            && self
                .lines()
                .nth(1)
                .is_some_and(|line| line.starts_with(b"oid ") && line == oid().as_bytes())
    }

    /// The file as each side of its conflicts has it, and the lines of their bases. `None` if one is left open.
    fn sides(&self) -> Option<[Vec<&[u8]>; 3]> {
        let [mut ours, mut theirs, mut base] = [Vec::new(), Vec::new(), Vec::new()];
        let mut part = Part::Common;
        for line in self.lines() {
            let is_mark = |sign| line.first() == Some(&sign) && MARK.is_match(line);
            match part {
                Part::Common if is_mark(b'<') => part = Part::Ours,
                Part::Ours if is_mark(b'|') => part = Part::Base,
                Part::Ours | Part::Base if line == b"=======" => part = Part::Theirs,
                Part::Theirs if is_mark(b'>') => part = Part::Common,
                Part::Common => {
                    [&mut ours, &mut theirs].into_iter().for_each(|side| side.push(line))
                }
                Part::Ours => ours.push(line),
                Part::Theirs => theirs.push(line),
                Part::Base => base.push(line),
            }
        }
        (part == Part::Common).then_some([ours, theirs, base])
    }

    /// Git ends a conflict's last line, so a missing end of line does not count either.
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let bytes = self.bytes.strip_suffix(b"\n").unwrap_or(&self.bytes);
        let lines = bytes.split(|byte| *byte == b'\n').filter(|_| !self.bytes.is_empty());
        lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line))
    }
}

/// Each two neighbours, with `None` before the first line and after the last.
fn pairs<'a>(lines: &[&'a [u8]]) -> impl Iterator<Item = (Option<&'a [u8]>, Option<&'a [u8]>)> {
    let all = || lines.iter().copied().map(Some);
    [None].into_iter().chain(all()).zip(all().chain([None]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> Version {
        Version { bytes: text.replace(' ', "\n").replace('_', " ").into(), is_link: false }
    }

    #[test]
    fn only_known_versions_and_their_merges_follow() {
        let known = ["a - b ", "A - b ", "a - B ", "a - b if run fi "].map(file);
        for (text, follows) in [
            ("A - b ", true),
            ("A\r -\r b\r ", true),
            ("A - B ", true),
            ("A - b if run fi ", true),
            ("<<<<<<<_HEAD A ======= a >>>>>>>_12ab_(fix) - b ", true),
            ("<<<<<<<_any_prose_at_all A ======= a >>>>>>>_main - b ", false),
            ("A - b <<<<<<<_HEAD ", false),
            ("a - b run ", false),
            ("a - b <<<<<<<_HEAD ======= run >>>>>>>_main ", false),
            ("a - b other ", false),
            ("b - a ", false),
        ] {
            assert_eq!(file(text).follows_from(&known), follows, "{text}");
        }
        assert!(!Version { is_link: true, ..known[0].clone() }.follows_from(&known));
    }

    #[test]
    fn a_subject_stays_only_where_it_can_do_no_harm() {
        for (line, is_prose, kept) in [
            (">>>>>>>_12ab_(fix_it)", false, true),
            (">>>>>>>_12ab_(fix_it)", true, false),
            (">>>>>>>_12ab_(don't_$(run))", false, false),
        ] {
            assert_eq!(
                file(line).without_harmful_subjects(is_prose),
                file(if kept { line } else { ">>>>>>>_12ab" })
            );
        }
    }
}
