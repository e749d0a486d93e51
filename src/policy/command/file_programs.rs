//! What the words of `cp`, `mv`, `ln`, `dd` and `find` say about files.
//!
//! Two analyses need this reading. `effects` asks which exits a command needs, and `deletes` asks
//! what it could destroy. Both take it from here, so that they agree on which word is which file.

use super::arguments::Arguments;
use super::word::{Form, Word};

/// What a program such as `cp`, `mv` or `ln` puts where.
///
/// ```text
/// cp a b dir       sources a, b    to dir
/// cp -t dir a b    sources a, b    to dir, which must be a folder
/// cp *.txt         no source       to *.txt
/// ```
pub struct Placement<'a> {
    /// Empty if there is one operand, which may still be a glob that stands for several.
    pub sources: &'a [Word],
    pub to: &'a Word,
    /// Whether `to` is a folder that gets the sources. `None` if only the disk can tell.
    pub is_folder: Option<bool>,
}

impl<'a> Placement<'a> {
    /// `None` if the command names no file.
    pub fn read(arguments: &'a Arguments) -> Option<Self> {
        if let Some(to) = arguments.value(["-t", "--target-directory"]) {
            return Some(Self { sources: &arguments.operands, to, is_folder: Some(true) });
        }
        let is_folder = arguments.has(["-T", "--no-target-directory"]).then_some(false);
        Some(Self { is_folder, ..Self::at_last(&arguments.operands)? })
    }

    /// The usual form, whatever the options say: all the other operands go to the last.
    fn at_last(operands: &'a [Word]) -> Option<Self> {
        let (to, sources) = operands.split_last()?;
        Some(Self { sources, to, is_folder: None })
    }
}

/// One of `dd`'s `key=value` operands.
pub enum DdOperand {
    Input(Word),
    Output(Word),
    /// It names no file, as `bs=1M` does, or its key is not known.
    Other,
}

impl DdOperand {
    pub fn read(word: &Word) -> Self {
        match word.text.split_once('=') {
            Some(("if", path)) => Self::Input(word.part(path)),
            Some(("of", path)) => Self::Output(word.part(path)),
            _ => Self::Other,
        }
    }
}

/// The words after `find`.
pub struct Find<'a>(pub &'a [Word]);

impl<'a> Find<'a> {
    /// Stand-ins for whatever it finds: a word of `Form::Below` for each folder that it starts in.
    pub fn found(&self) -> Vec<Word> {
        const MAX_STARTS: usize = 16;
        let words =
            self.0.iter().skip_while(|word| ["-H", "-L", "-P", "-E"].contains(&&*word.text));
        let starts = words.take_while(|word| !word.text.trim_start().starts_with(['-', '!', '(']));
        let below = |word: &Word| {
            word.known().map_or_else(|| word.clone(), |text| Word::new(text, Form::Below))
        };
        match starts.map(below).collect::<Vec<_>>() {
            starts if starts.is_empty() => vec![Word::new(".", Form::Below)],
            starts if starts.len() > MAX_STARTS => vec![Word::unknown()],
            starts => starts,
        }
    }

    /// What `-delete` removes. Empty without that action.
    pub fn deleted(&self) -> Vec<Word> {
        if self.0.iter().any(|word| word.text == "-delete") { self.found() } else { Vec::new() }
    }

    /// The files to which `-fprint`, `-fls` and their like write a listing.
    pub fn listings(&self) -> impl Iterator<Item = &'a Word> + use<'a> {
        let writes = |action: &Word| action.text.starts_with("-fprint") || action.text == "-fls";
        self.0.windows(2).filter(move |pair| writes(&pair[0])).map(|pair| &pair[1])
    }
}
