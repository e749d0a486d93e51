//! Tells the prose of a Markdown file from its code, and finds the `@path`s in prose.
//!
//! It goes by lines, and not by CommonMark. Prompts are full of XML tags, and to a Markdown parser all
//! that follows one is HTML, fences included.

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Prose(&'a str),
    /// `whole` includes the fences, and `info` is what follows the first.
    Fenced {
        whole: &'a str,
        info: &'a str,
        code: &'a str,
    },
}

/// Together they are the whole text. A fence that is never closed runs to the end.
pub fn parts(text: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    });
    let mut done = 0;
    while let Some((start, line)) = lines.next() {
        let Some((marks, info)) = fence(line) else { continue };
        let closes = |(_, line): &(usize, &str)| {
            fence(line).is_some_and(|(own, rest)| own.starts_with(marks) && rest.is_empty())
        };
        let (last, closing) = lines.find(closes).unwrap_or((text.len(), ""));
        parts.push(Part::Prose(&text[done..start]));
        done = last + closing.len();
        let code = &text[start + line.len()..last];
        parts.push(Part::Fenced { whole: &text[start..done], info, code });
    }
    parts.push(Part::Prose(&text[done..]));
    parts
}

/// The marks of a line that is a fence, and what follows them.
fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark))?;
    let (marks, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (marks.len() >= 3 && !info.contains('`')).then(|| (marks, info.trim()))
}

/// The mentions outside code blocks and code spans.
pub fn prose_mentions(text: &str) -> Vec<&str> {
    let prose = parts(text).into_iter().filter_map(|part| match part {
        Part::Prose(prose) => Some(prose),
        Part::Fenced { .. } => None,
    });
    let outside_spans = prose.flat_map(str::lines).flat_map(|line| line.split('`').step_by(2));
    outside_spans.flat_map(mentions).collect()
}

/// What follows each `@` that starts a word: the word, or all up to the closing quote.
pub fn mentions(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| {
        let before = text[..at].chars().next_back();
        if !before.is_none_or(|it| it.is_whitespace() || "([".contains(it)) {
            return None;
        }
        let rest = &text[at + 1..];
        match rest.strip_prefix('"') {
            Some(quoted) => Some(quoted.split_once('"')?.0),
            None => rest.split(char::is_whitespace).next(),
        }
    })
}

/// A mention as it stands, and without the punctuation of the sentence around it.
pub fn mention_forms(mention: &str) -> impl DoubleEndedIterator<Item = &str> {
    let bare = mention.trim_end_matches(|c| ".,;:!?)]}'\"`*".contains(c));
    [mention, bare].into_iter().filter(|form| !form.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word() {
        let text = "@a.rs, mail me@example.com (@é) and @\"b c.txt\" or @\"open";
        assert!(super::mentions(text).eq(["a.rs,", "é)", "b c.txt"]));
    }

    #[test]
    fn code_holds_no_mention() {
        let text = "@a `@b` @c\n<tag>\n  ````md\n```\n@d\n```\n  ````\n@e\n~~~\n@f";
        assert_eq!(super::prose_mentions(text), ["a", "c", "e"]);
    }
}
