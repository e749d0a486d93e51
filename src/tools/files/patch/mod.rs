//! The patch format that OpenAI's models are trained on. Reading and applying it are functions of text alone.

pub mod apply;
#[cfg(test)]
mod tests;

pub use apply::apply;

const MAX_BYTES: usize = 4 << 20;
const MAX_OPERATIONS: usize = 100;
const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

#[derive(Debug, PartialEq)]
pub struct Operation {
    pub path: String,
    pub action: Action,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Add(String),
    Delete,
    Update { move_to: Option<String>, hunks: Vec<Hunk> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Hunk {
    /// The text after each `@@`: lines that come before it, the outermost first.
    anchors: Vec<String>,
    lines: Vec<(Mark, String)>,
    ends_file: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Kept,
    Removed,
    Added,
}

impl Hunk {
    /// The same hunk, with each line and each anchor passed through `change`.
    pub fn map_text(&self, change: impl Fn(&str) -> String) -> Self {
        Self {
            anchors: self.anchors.iter().map(|anchor| change(anchor)).collect(),
            lines: self.lines.iter().map(|(mark, line)| (*mark, change(line))).collect(),
            ends_file: self.ends_file,
        }
    }

    /// The text that it expects in the file.
    pub fn old(&self) -> String {
        old_lines(&self.lines).collect::<Vec<_>>().join("\n")
    }

    /// The text that it leaves in that place.
    pub fn replacement(&self) -> String {
        let staying = self.lines.iter().filter(|(mark, _)| *mark != Mark::Removed);
        staying.map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n")
    }
}

impl Operation {
    pub fn destination(&self) -> Option<&str> {
        match &self.action {
            Action::Update { move_to, .. } => move_to.as_deref(),
            _ => None,
        }
    }
}

/// Why a text is no patch.
#[derive(Debug, thiserror::Error)]
pub enum BadPatch {
    #[error("it is over {} MB; send it in parts", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it must start with the line {BEGIN}")]
    NoBegin,
    #[error("it must end with the line {END}")]
    NoEnd,
    #[error("line {0}: {1}")]
    Line(usize, BadLine),
    #[error("the update of {0} has no line that starts with + or -")]
    NoChange(String),
    #[error("it names no file")]
    NoFile,
    #[error("it has over {MAX_OPERATIONS} files; send it in parts")]
    TooManyFiles,
}

/// What is wrong with one line of a patch.
#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    #[error("each line of an added file starts with +")]
    InAddedFile,
    #[error("*** Move to: comes right after *** Update File:")]
    LateMove,
    #[error("expected *** Add File:, *** Update File: or *** Delete File:")]
    NoHeader,
    #[error("each line of a hunk starts with a space, - or +")]
    InHunk,
}

pub fn parse(text: &str) -> Result<Vec<Operation>, BadPatch> {
    if text.len() > MAX_BYTES {
        return Err(BadPatch::TooLarge);
    }
    // Models also wrap a patch in a fence or a here-document.
    let lines: Vec<&str> = text.lines().collect();
    let begin = lines.iter().position(|line| line.trim() == BEGIN);
    let begin = begin.ok_or(BadPatch::NoBegin)?;
    let end = lines.iter().rposition(|line| line.trim() == END).filter(|end| *end > begin);
    let end = end.ok_or(BadPatch::NoEnd)?;
    let mut operations: Vec<Operation> = Vec::new();
    let body = &lines[begin + 1..end];
    for (at, line) in body.iter().enumerate() {
        // Blank lines before a header only set it apart.
        let is_gap = line.is_empty()
            && body[at..].iter().take(8).find(|it| !it.is_empty()).is_none_or(|it| is_header(it));
        if !is_gap {
            take(line, &mut operations).map_err(|why| BadPatch::Line(begin + at + 2, why))?;
        }
    }
    for Operation { path, action } in &operations {
        if let Action::Update { move_to: None, hunks } = action
            && hunks.iter().flat_map(|hunk| &hunk.lines).all(|(mark, _)| *mark == Mark::Kept)
        {
            return Err(BadPatch::NoChange(path.clone()));
        }
    }
    match operations.len() {
        0 => Err(BadPatch::NoFile),
        1..=MAX_OPERATIONS => Ok(operations),
        _ => Err(BadPatch::TooManyFiles),
    }
}

fn is_header(line: &str) -> bool {
    line.starts_with("*** ") && !line.starts_with("*** End of File")
}

fn take(line: &str, operations: &mut Vec<Operation>) -> Result<(), BadLine> {
    let named = |header: &str| line.strip_prefix(header).map(|path| path.trim().to_owned());
    let starts = [
        ("*** Add File:", Action::Add(String::new())),
        ("*** Delete File:", Action::Delete),
        ("*** Update File:", Action::Update { move_to: None, hunks: Vec::new() }),
    ];
    if let Some((path, action)) = starts.into_iter().find_map(|(it, then)| Some((named(it)?, then)))
    {
        operations.push(Operation { path, action });
        return Ok(());
    }
    match operations.last_mut().map(|operation| &mut operation.action) {
        Some(Action::Add(content)) => {
            let added = line.strip_prefix('+').or(line.is_empty().then_some(""));
            content.extend([added.ok_or(BadLine::InAddedFile)?, "\n"]);
        }
        Some(Action::Update { move_to, hunks }) => match named("*** Move to:") {
            Some(path) if move_to.is_none() && hunks.is_empty() => *move_to = Some(path),
            Some(_) => return Err(BadLine::LateMove),
            None => take_in_hunk(line, hunks)?,
        },
        _ => return Err(BadLine::NoHeader),
    }
    Ok(())
}

fn take_in_hunk(line: &str, hunks: &mut Vec<Hunk>) -> Result<(), BadLine> {
    let anchor = line.strip_prefix("@@");
    if hunks.last().is_none_or(|last| anchor.is_some() && !last.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return Ok(()) };
    if let Some(anchor) = anchor {
        // The line numbers of a unified diff say nothing here.
        let numbered = anchor.split_once("@@").filter(|_| anchor.starts_with(" -"));
        let anchor = numbered.map_or(anchor, |(_, rest)| rest).trim_end_matches("@@").trim();
        hunk.anchors.extend((!anchor.is_empty()).then(|| anchor.to_owned()));
    } else if line.trim_end() == "*** End of File" {
        hunk.ends_file = true;
    } else {
        let mark = match line.chars().next() {
            None | Some(' ') => Mark::Kept,
            Some('-') => Mark::Removed,
            Some('+') => Mark::Added,
            _ => return Err(BadLine::InHunk),
        };
        hunk.lines.push((mark, line.get(1..).unwrap_or_default().to_owned()));
    }
    Ok(())
}

pub(super) fn old_lines(marked: &[(Mark, String)]) -> impl Iterator<Item = &str> {
    marked.iter().filter(|(mark, _)| *mark != Mark::Added).map(|(_, line)| line.as_str())
}
