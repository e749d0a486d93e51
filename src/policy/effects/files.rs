//! The effects of programs that read some operands and write others: `cp`, `mv`, `ln`, `sed -i`,
//! `gzip`, `tar`, `dd` and `find`.

use super::{Effect, Reader};
use crate::policy::command::table::Role;
use crate::policy::command::{Arguments, DdOperand, Find, Form, Placement, Word};

impl Reader<'_> {
    pub fn remove(&mut self, operands: &[Word]) {
        if self.command.name() == "shred"
            && operands.iter().any(|word| word.form != Form::Temporary)
        {
            self.add(Effect::Shred);
        }
        self.each(operands, Effect::Remove);
    }

    pub fn edit(&mut self, operands: &[Word], arguments: &Arguments) {
        self.each(operands, Effect::Write);
        let suffix = arguments.value(["-i", "--in-place"]).and_then(Word::known);
        if let Some(suffix) = suffix.filter(|suffix| !suffix.contains(['/', '*'])) {
            let plain =
                operands.iter().filter(|word| word.form == Form::Plain && !word.text.is_empty());
            let copies: Vec<Word> =
                plain.map(|word| word.part(&format!("{}{suffix}", word.text))).collect();
            self.each(&copies, Effect::Write);
        }
    }

    pub fn copy(&mut self, role: Role, arguments: &Arguments) {
        let here = Word::new("./", Form::Plain);
        let Placement { sources, to, is_folder } = match Placement::read(arguments) {
            Some(placement)
                if !placement.sources.is_empty() || placement.is_folder == Some(true) =>
            {
                placement
            }
            // `ln TARGET` makes its link in the working folder.
            Some(lone) if role == Role::Link => {
                Placement { sources: std::slice::from_ref(lone.to), to: &here, ..lone }
            }
            _ => return,
        };
        match role {
            Role::Move => self.each(sources, Effect::Remove),
            Role::Copy if !arguments.has(["-s", "--symbolic-link"]) => {
                self.each(sources, Effect::Read)
            }
            _ => {}
        }
        let replaces_link = role == Role::Link && arguments.has(["-n"]);
        let is_folder = is_folder.or(replaces_link.then_some(false));
        // With `--parents`, `cp` rebuilds each source's whole path in the folder.
        let unknown = [Word::unknown()];
        let sources = if arguments.has(["--parents"]) { &unknown } else { sources };
        self.put(sources, to, is_folder, role == Role::Copy);
    }

    pub fn put(
        &mut self,
        sources: &[Word],
        to: &Word,
        is_folder: Option<bool>,
        follows_link: bool,
    ) {
        let is_folder = is_folder.or((sources.len() > 1 || to.text.ends_with('/')).then_some(true));
        let name = |source: &Word| match source.text.trim_end_matches('/').rsplit('/').next() {
            Some("" | "." | ".." | "~") | None => Word::unknown(),
            Some(name)
                if source.form == Form::Temporary
                    && !name.starts_with('$')
                    && !source.text.ends_with('/') =>
            {
                Word::new(name, Form::Plain)
            }
            Some(name) => source.part(name),
        };
        if let Some(to) = self.place(to) {
            self.add(Effect::Put {
                to,
                names: sources.iter().map(name).collect(),
                is_folder,
                follows_link,
            });
        }
    }

    pub fn repack(&mut self, arguments: &Arguments) {
        let name = self.command.name();
        let suffix = if name.starts_with('g') {
            ".gz"
        } else if name.starts_with('b') {
            ".bz2"
        } else {
            ".xz"
        };
        let unpacks = name.contains("un") || arguments.has(["-d", "--decompress"]);
        let keeps = arguments.has(["-k", "--keep"]);
        for word in &arguments.operands {
            self.each([word], if keeps { Effect::Read } else { Effect::Write });
            let other = match unpacks {
                true => word.text.strip_suffix(suffix).map(str::to_owned),
                false => Some(format!("{}{suffix}", word.text)),
            };
            match word.form {
                Form::Plain => self.each(&other.map(|other| word.part(&other)), Effect::Write),
                _ => self.each([&Word::new(glob_folder(word), below(word))], Effect::Write),
            }
        }
    }

    pub fn tar(&mut self, arguments: &Arguments) {
        let archive = arguments.value(["-f", "--file"]);
        let folders = arguments.values(["-C", "--directory"]);
        if arguments.has(["-c", "-r", "-u", "--create", "--append", "--update"]) {
            self.each(archive, Effect::Write);
            let from = |word: &Word| match folders.as_slice() {
                [] => word.clone(),
                _ if word.text.starts_with(['/', '~']) => word.clone(),
                [folder] if folder.form == Form::Plain => {
                    word.part(&format!("{}/{}", folder.text, word.text))
                }
                _ => Word::unknown(),
            };
            let members: Vec<Word> = arguments.operands.iter().map(from).collect();
            return self.each(&members, Effect::Read);
        }
        self.each(archive, Effect::Read);
        if arguments.has(["-x", "--extract", "--get"]) && !arguments.has(["-O", "--to-stdout"]) {
            let here = Word::new(".", Form::Plain);
            let folder = folders.last().copied().unwrap_or(&here);
            self.each([&Word::new(&*folder.text, below(folder))], Effect::Write);
        }
    }

    pub fn dd(&mut self, operands: &[Word]) {
        for word in operands {
            match DdOperand::read(word) {
                DdOperand::Input(file) => self.each([&file], Effect::Read),
                DdOperand::Output(file) => self.each([&file], Effect::Write),
                DdOperand::Other => self.effects.opaque |= word.is_unknown(),
            }
        }
    }

    pub fn find(&mut self) {
        let find = Find(&self.command.words[1..]);
        self.each(&find.deleted(), Effect::Remove);
        self.each(find.listings(), Effect::Write);
    }
}

fn below(word: &Word) -> Form {
    if word.known().is_some() { Form::Below } else { word.form }
}

fn glob_folder(word: &Word) -> &str {
    match word.form {
        Form::Glob => word.text.rsplit_once('/').map_or(".", |(folder, _)| folder),
        _ => &word.text,
    }
}
