//! Puts text into a Markdown document so that it reads as it was written, and cannot spoil what follows it.

use pulldown_cmark::{Event, Parser, Tag};

/// The fence is longer than any run of backticks within.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// For the user's words, which are no Markdown. A line that needs no escape stays a paragraph.
pub fn verbatim(text: &str) -> String {
    let is_plain = !text.contains('\n') && escaped(text) == text;
    if is_plain { text.to_owned() } else { fenced("text", text) }
}

/// For one line of plain text.
pub fn escaped(line: &str) -> String {
    let line = line.trim_start();
    // After any digits, these would start a list or underline a heading.
    let marker = line.find(|c: char| !c.is_ascii_digit());
    let mut shown = String::with_capacity(line.len());
    for (at, character) in line.char_indices() {
        let starts_block = Some(at) == marker && "-+=.)#>".contains(character);
        shown.extend((starts_block || "\\`*_[]<&~|".contains(character)).then_some('\\'));
        shown.push(character);
    }
    shown
}

pub fn quoted(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|line| format!("> {}", escaped(line))).collect();
    lines.join("\n")
}

/// For the model's Markdown. What would pass for HTML is escaped, and a fence that is left open is closed.
pub fn contained(markdown: &str) -> String {
    const NEXT: &str = "\n\nnext";
    let mut shown = String::new();
    let mut done = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::Html(_) | Event::InlineHtml(_)) {
            shown.push_str(&markdown[done..range.start]);
            shown.push_str(&markdown[range.clone()].replace('<', "\\<"));
            done = range.end;
        }
    }
    shown.push_str(&markdown[done..]);
    let followed = format!("{shown}{NEXT}");
    let open = Parser::new(&followed).into_offset_iter().find(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(_))) && range.end == followed.len()
    });
    if let Some((_, range)) = open {
        let block = followed[range].trim_start();
        let mark = if block.starts_with('~') { '~' } else { '`' };
        shown.push('\n');
        shown.extend(block.chars().take_while(|it| *it == mark));
    }
    shown
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::HeadingLevel;

    use super::*;

    /// The text that a reader sees of this part, which must leave the next heading a heading.
    fn read(part: &str) -> String {
        let document = format!("{part}\n\n## Next");
        let events: Vec<Event> = Parser::new(&document).collect();
        let (own, next) = events.split_at(events.len() - 3);
        let is_heading =
            matches!(next[0], Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }));
        assert!(is_heading, "{document}");
        let texts = own.iter().map(|event| match event {
            Event::Text(text) | Event::Code(text) => text,
            Event::SoftBreak => "\n",
            _ => "",
        });
        texts.collect::<String>().trim_end().to_owned()
    }

    #[test]
    fn plain_text_reads_as_it_was_written() {
        for text in [
            "a Vec<String>",
            "__init__ *a*",
            "# one\n```\ntwo",
            "1. a &amp; [b](c)",
            "<!-- a",
            "a\n---",
        ] {
            assert_eq!(read(&verbatim(text)), text);
            assert_eq!(read(&quoted(text)), text);
        }
        assert_eq!(verbatim("fix it, please."), "fix it, please.");
    }

    #[test]
    fn an_answer_keeps_its_markdown_and_ends_where_it_ends() {
        for (answer, seen) in [
            ("**Use** `Vec<u8>` or Vec<String>", "Use Vec<u8> or Vec<String>"),
            ("````rust\nlet a: Vec<u8>;", "let a: Vec<u8>;"),
            ("~~~\n```", "```"),
            ("```\nclosed\n```", "closed"),
            ("<!-- open\n```\ncode", "<!-- opencode"),
        ] {
            assert_eq!(read(&contained(answer)), seen);
        }
    }
}
