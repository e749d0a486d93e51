//! Markdown as paras. Any start of a document is a document, so a stream is simply parsed again.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;

use super::para::{Flow, Para};
use super::rich::Rich;
use super::{highlight, table};
use crate::tui::theme::{PLAIN, theme};

/// Deeper nesting adds no more indent.
const DEEPEST: usize = 12;
/// Code lines in one message that get colours.
const MOST_COLOURED: usize = 3000;

fn parser(source: &str) -> Parser<'_> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(source, options)
}

pub fn paras(source: &str, indent: usize, style: Style) -> Vec<Para> {
    let mut writer = Writer { indent, styles: vec![style], ..Writer::default() };
    parser(source).for_each(|event| writer.event(event));
    writer.end_line();
    writer.paras
}

/// The text of each code block, as it was written.
pub fn code_blocks(source: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open = None;
    for event in parser(source) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(_)), _) => open = Some(String::new()),
            (Event::Text(text), Some(code)) => code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    // With its final newline, a command would run as soon as it is pasted.
    blocks.iter().map(|code| code.trim_end_matches('\n').to_owned()).collect()
}

/// What a quote or a list item puts before its first line, and before the others.
struct Gutter {
    first: Option<Rich>,
    rest: Rich,
}

#[derive(Default)]
struct Writer {
    paras: Vec<Para>,
    indent: usize,
    line: Rich,
    styles: Vec<Style>,
    gutters: Vec<Gutter>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// The target of each open link, and where its text starts.
    links: Vec<(String, usize)>,
    /// The language and text of the open code block.
    code: Option<(String, String)>,
    coloured: usize,
    table: (Vec<Alignment>, Vec<Vec<Rich>>),
    wants_gap: bool,
}

impl Writer {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.line.push(&text, self.style()),
            },
            Event::Code(text) => self.line.push(&text, self.style().patch(theme().code)),
            // Shown as written: `Vec<T>` looks like a tag, and a comment would hide its text.
            Event::Html(text) | Event::InlineHtml(text) => {
                for part in text.split_inclusive('\n') {
                    self.line.push(part.trim_end_matches(['\r', '\n']), self.style());
                    if part.ends_with('\n') && self.table.1.is_empty() {
                        self.end_line();
                    }
                }
            }
            // Models break lines where they mean to.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                self.add(Rich::default(), Flow::Rule);
                self.wants_gap = true;
            }
            Event::TaskListMarker(done) => {
                self.line.push(if done { "[x] " } else { "[ ] " }, self.style());
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let mut style = self.style();
        match tag {
            Tag::Emphasis => style = style.italic(),
            Tag::Strong => style = style.patch(theme().strong),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.line.text().len()));
                style = style.patch(theme().link);
            }
            Tag::TableHead => {
                self.table.1.push(Vec::new());
                style = style.patch(theme().strong);
            }
            Tag::TableRow => self.table.1.push(Vec::new()),
            Tag::TableCell => {}
            block => style = style.patch(self.start_block(block)),
        }
        self.styles.push(style);
    }

    fn start_block(&mut self, tag: Tag) -> Style {
        self.end_line();
        self.gap();
        match tag {
            Tag::Heading { level, .. } if level as usize <= 2 => {
                return theme().heading.underlined();
            }
            Tag::Heading { .. } => return theme().heading,
            Tag::BlockQuote(_) => {
                self.gutters.push(Gutter { first: None, rest: Rich::new("│ ", theme().dim) });
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".to_owned(),
                };
                let first = Rich::new(&mark, theme().dim);
                self.gutters.push(Gutter { rest: Rich::blank(first.width()), first: Some(first) });
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', ',', ':']).next().unwrap_or_default();
                self.code = Some((language.to_owned(), String::new()));
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::Table(alignments) => self.table.0 = alignments,
            _ => {}
        }
        PLAIN
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::TableHead | TagEnd::TableRow => {}
            // The target is always shown, since the words of a link can claim anything.
            TagEnd::Link | TagEnd::Image => {
                if let Some((target, start)) = self.links.pop()
                    && self.line.text().get(start..) != Some(&target)
                {
                    self.line.push(&format!(" ({target})"), theme().dim);
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                if let Some(row) = self.table.1.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::Item => {
                self.end_line();
                if self.gutters.last().is_some_and(|gutter| gutter.first.is_some()) {
                    self.add(Rich::default(), Flow::Prose);
                }
                self.gutters.pop();
            }
            block => self.end_block(block),
        }
    }

    fn end_block(&mut self, tag: TagEnd) {
        self.end_line();
        match tag {
            TagEnd::BlockQuote(_) => drop(self.gutters.pop()),
            TagEnd::List(_) => {
                self.lists.pop();
                if !self.lists.is_empty() {
                    return;
                }
            }
            TagEnd::CodeBlock => self.end_code(),
            TagEnd::Table => {
                let (alignments, rows) = std::mem::take(&mut self.table);
                for row in table::table(rows, &alignments) {
                    self.add(Rich::default(), Flow::Table(row));
                }
            }
            _ => {}
        }
        self.wants_gap = true;
    }

    fn end_code(&mut self) {
        let Some((language, code)) = self.code.take() else { return };
        let lines = highlight::lines(&language, &code, MOST_COLOURED.saturating_sub(self.coloured));
        self.coloured += lines.len();
        // An indent and no bar, so that a mouse selection holds only the code.
        self.gutters.push(Gutter { first: None, rest: Rich::blank(2) });
        for line in lines {
            self.add(line, Flow::Verbatim);
        }
        self.gutters.pop();
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.add(line, Flow::Prose);
        }
    }

    fn gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            self.add(Rich::default(), Flow::Prose);
        }
    }

    fn add(&mut self, body: Rich, flow: Flow) {
        self.gap();
        let mut first = Rich::blank(self.indent);
        let mut rest = Rich::blank(self.indent);
        for gutter in self.gutters.iter_mut().take(DEEPEST) {
            first.append(gutter.first.take().as_ref().unwrap_or(&gutter.rest));
            rest.append(&gutter.rest);
        }
        Para { first, rest, body, flow, right: Rich::default() }.add_to(&mut self.paras);
    }
}
