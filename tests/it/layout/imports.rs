//! Reads which source file uses which. A name that comes through a re-export counts for the file that defines it.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};

/// A module's path within the crate, such as `["call", "decide"]`, or a path as the source writes it.
pub type Name = Vec<String>;

#[derive(Default)]
struct Source {
    /// What each `use` brings in, by the name that it has here.
    imports: BTreeMap<String, Name>,
    /// Those of them that are `pub`.
    exports: BTreeSet<String>,
    /// Every other path in the code, down to single names.
    paths: BTreeSet<Name>,
}

pub struct Imports(BTreeMap<Name, Source>);

impl Imports {
    /// Each text comes with its file's path within `src`.
    pub fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let read = |(path, text): (&str, &str)| {
            let module = path.trim_end_matches(".rs").trim_end_matches("/mod");
            let mut source = Source::default();
            source.scan(text.parse().unwrap());
            (module.split('/').map(str::to_owned).collect(), source)
        };
        Self(files.into_iter().map(read).collect())
    }

    /// For each module, the others that its code uses.
    pub fn graph(&self) -> BTreeMap<&Name, BTreeSet<Name>> {
        let used_by = |module: &Name, source: &Source| {
            let imported =
                source.imports.iter().filter(|(name, _)| !source.exports.contains(*name));
            let imported = imported.map(|(_, path)| path);
            let written = source
                .paths
                .iter()
                .filter(|path| path.len() > 1 || source.exports.contains(&path[0]));
            let found = imported.chain(written).filter_map(|path| self.resolve(module, path));
            // Importing a module uses nothing of it yet.
            let of_items = found.filter(|(other, is_item)| *is_item && other != module);
            of_items.map(|(other, _)| other).collect()
        };
        self.0.iter().map(|(module, source)| (module, used_by(module, source))).collect()
    }

    /// Each module that re-exports something, with the module that defines it.
    pub fn re_exports(&self) -> Vec<(&Name, Name)> {
        let mut all = Vec::new();
        for (module, source) in &self.0 {
            let found = source
                .exports
                .iter()
                .filter_map(|name| self.resolve(module, &source.imports[name]));
            all.extend(found.map(|(other, _)| (module, other)));
        }
        all
    }

    /// The module that `path` leads to, and whether it names an item there. `None` for another crate's.
    fn resolve(&self, from: &Name, path: &[String]) -> Option<(Name, bool)> {
        let mut at = from.clone();
        for (place, part) in path.iter().enumerate() {
            let child = [at.as_slice(), std::slice::from_ref(part)].concat();
            let import = self.0.get(&at).and_then(|source| source.imports.get(part));
            match part.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                // `use shlex;` or `use std::io` must not be taken for our own.
                _ if let Some(import) = import.filter(|import| import[0] != *part) => {
                    return self.resolve(&at, &[import, &path[place + 1..]].concat());
                }
                _ => return (place > 0).then_some((at, true)),
            }
        }
        Some((at, false))
    }
}

impl Source {
    fn scan(&mut self, tokens: TokenStream) {
        let mut tokens = tokens.into_iter();
        let mut path = Name::new();
        let mut colons = 0;
        let mut is_public = false;
        while let Some(token) = tokens.next() {
            if is_mark(&token, ':') {
                colons += 1;
                continue;
            }
            if colons != 2 || !matches!(token, TokenTree::Ident(_)) {
                self.paths.extend(Some(std::mem::take(&mut path)).filter(|path| !path.is_empty()));
            }
            colons = 0;
            match token {
                TokenTree::Ident(word) if word == "use" => {
                    let tree: Vec<_> =
                        tokens.by_ref().take_while(|token| !is_mark(token, ';')).collect();
                    self.add_use(&tree, &[], std::mem::take(&mut is_public));
                }
                TokenTree::Ident(word) => {
                    is_public = word == "pub";
                    path.push(word.to_string());
                }
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.paths.extend(Some(path).filter(|path| !path.is_empty()));
    }

    fn add_use(&mut self, trees: &[TokenTree], prefix: &[String], is_public: bool) {
        for tree in trees.split(|token| is_mark(token, ',')).filter(|tree| !tree.is_empty()) {
            let words = tree
                .iter()
                .filter(|token| matches!(token, TokenTree::Ident(_)) || is_mark(token, '*'));
            let words: Name =
                prefix.iter().cloned().chain(words.map(ToString::to_string)).collect();
            if let Some(TokenTree::Group(group)) = tree.last() {
                self.add_use(&Vec::from_iter(group.stream()), &words, is_public);
                continue;
            }
            let name = words.iter().rfind(|word| *word != "self").unwrap().clone();
            self.exports.extend(is_public.then(|| name.clone()));
            self.imports.insert(name, words.into_iter().take_while(|word| word != "as").collect());
        }
    }
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// The modules of one circle, in order, if the graph has any.
pub fn circle(graph: &BTreeMap<&Name, BTreeSet<Name>>) -> Option<Vec<String>> {
    // Whatever uses only what is already gone is in no circle.
    let mut left: BTreeSet<&Name> = graph.keys().copied().collect();
    let next = |module: &Name, left: &BTreeSet<&Name>| {
        graph[module].iter().find(|other| left.contains(other))
    };
    while let Some(leaf) = left.iter().copied().find(|module| next(module, &left).is_none()) {
        left.remove(leaf);
    }
    let mut way = vec![*left.first()?];
    loop {
        let other = next(way.last()?, &left)?;
        if let Some(start) = way.iter().position(|module| *module == other) {
            return Some(way[start..].iter().map(|module| module.join("/")).collect());
        }
        way.push(other);
    }
}
