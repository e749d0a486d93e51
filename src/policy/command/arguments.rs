//! A command's words, sorted into options and operands as getopt would.

use super::word::Word;

#[derive(Debug, Default, Clone)]
pub struct Arguments {
    /// Each with its dashes, and a cluster such as `-rf` taken apart.
    pub options: Vec<(String, Option<Word>)>,
    pub operands: Vec<Word>,
}

impl Arguments {
    pub fn read(
        words: &[Word],
        takes_value: &dyn Fn(&str) -> bool,
        is_attached: &dyn Fn(&str) -> bool,
        ends_at_operand: bool,
    ) -> Self {
        let mut read = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let text = word.text.as_str();
            if word.known() == Some("--") {
                break;
            } else if !text.starts_with('-') || text == "-" {
                read.operands.push(word.clone());
                if ends_at_operand {
                    break;
                }
            } else if takes_value(text) && word.known().is_some() {
                read.options.push((text.to_owned(), words.next().cloned()));
            } else if text.starts_with("--") {
                let (name, value) = text.split_once('=').unzip();
                read.options.push((name.unwrap_or(text).to_owned(), value.map(|it| word.part(it))));
            } else {
                for (at, letter) in text.char_indices().skip(1) {
                    let name = format!("-{letter}");
                    let rest = &text[at + letter.len_utf8()..];
                    let has_rest = !rest.is_empty() || word.known().is_none();
                    let value = match (takes_value(&name), has_rest) {
                        (true, false) => words.next().cloned(),
                        (true, true) => Some(word.part(rest)),
                        (false, _) => (has_rest && is_attached(&name)).then(|| word.part(rest)),
                    };
                    let is_last = value.is_some();
                    read.options.push((name, value));
                    if is_last {
                        break;
                    }
                }
            }
        }
        read.operands.extend(words.cloned());
        read
    }

    /// For a program whose options with a value are these.
    pub fn with_valued(words: &[Word], valued: &str) -> Self {
        Self::read(words, &|option| valued.split(' ').any(|it| it == option), &|_| false, false)
    }

    pub fn has<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> bool {
        names.into_iter().any(|name| self.options.iter().any(|(option, _)| option == name))
    }

    pub fn values<'a>(&self, names: impl IntoIterator<Item = &'a str> + Clone) -> Vec<&Word> {
        let named = |option: &str| names.clone().into_iter().any(|name| name == option);
        self.options.iter().filter(|(name, _)| named(name)).flat_map(|(_, value)| value).collect()
    }

    pub fn value<'a>(&self, names: impl IntoIterator<Item = &'a str> + Clone) -> Option<&Word> {
        self.values(names).pop()
    }

    /// The operand at this place, or nothing if it is absent or unknown.
    pub fn text(&self, at: usize) -> &str {
        self.operands.get(at).and_then(Word::known).unwrap_or_default()
    }
}
