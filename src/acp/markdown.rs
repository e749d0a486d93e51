//! Text for an editor, which renders Markdown, and may do so in a terminal.

use crate::text::inert;

/// A code block that nothing in the text can close. So a command or a file cannot hide a part of itself,
/// or pass for one of our facts.
pub fn verbatim(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", plain(text).trim_end_matches('\n'))
}

/// Backstay's own lines, as a quotation that sets them apart from the model's words.
pub fn quoted(text: &str) -> String {
    plain(text).lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("  \n")
}

/// Inert, with no mark for the line ends of a file from Windows.
pub fn plain(text: &str) -> String {
    inert(&text.replace("\r\n", "\n")).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_close_its_code_block() {
        assert_eq!(super::verbatim("ls\r\n"), "```\nls\n```");
        assert_eq!(super::verbatim("a\n````\n\x1b[2J"), "`````\na\n````\n␛[2J\n`````");
    }
}
