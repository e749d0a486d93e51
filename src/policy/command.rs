//! What can be told from a shell line without running it. It saves questions; the kernel enforces.

use tree_sitter::{Node, Parser};

/// Longer lines are not read, and so are never taken for harmless.
const MAX_LINE: usize = 64 * 1024;

const READERS: &[&str] = &[
    "basename",
    "cat",
    "cd",
    "cmp",
    "comm",
    "cut",
    "df",
    "diff",
    "dirname",
    "du",
    "echo",
    "false",
    "file",
    "grep",
    "head",
    "id",
    "jq",
    "ls",
    "nl",
    "od",
    "pwd",
    "readlink",
    "realpath",
    "sha256sum",
    "stat",
    "tail",
    "test",
    "tr",
    "true",
    "uname",
    "wc",
    "which",
    "whoami",
];
const GIT_READERS: &[&str] =
    &["blame", "describe", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"];
/// Programs that only read, unless one of these options is given.
const READERS_WITHOUT: &[(&str, &[&str])] = &[
    ("find", &["-delete", "-exec", "-ok", "-fprint", "-fls"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("sort", &["-o", "--o", "--co"]),
    ("tree", &["-o"]),
];

#[derive(Debug, Default)]
pub struct Line {
    /// Each command's words, in the order in which they are written.
    pub commands: Vec<Vec<Word>>,
    /// Each command runs only if all before it succeeded, and in the same shell.
    pub is_one_chain: bool,
    /// The variables that `mktemp` gives their values.
    pub temporaries: Vec<String>,
    /// Every literal word, also of redirections.
    pub words: Vec<String>,
    /// Only simple commands, joined by pipes and lists, and writing to no file.
    plain: bool,
}

#[derive(Debug, Clone)]
pub struct Word {
    /// `None` if it needs expansion.
    pub literal: Option<String>,
    pub source: String,
}

impl Line {
    pub fn read(line: &str) -> Self {
        let mut parser = Parser::new();
        let ready = line.len() <= MAX_LINE
            && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = ready.then(|| parser.parse(line, None)).flatten() else {
            return Self::default();
        };
        let is_one_chain = !line.trim().contains([';', '\n', '(', '|', '`'])
            && !line.replace("&&", "").contains("& ");
        let mut read =
            Self { is_one_chain, plain: !tree.root_node().has_error(), ..Self::default() };
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            read.visit(node, line);
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            pending.extend(children.into_iter().rev());
        }
        read
    }

    fn visit(&mut self, node: Node, line: &str) {
        let field = |name| {
            let mut cursor = node.walk();
            node.children_by_field_name(name, &mut cursor)
                .map(|word| Word {
                    literal: literal(word, line),
                    source: line[word.byte_range()].to_owned(),
                })
                .collect::<Vec<_>>()
        };
        match node.kind() {
            "command" => {
                let words = [field("name"), field("argument")].concat();
                self.words.extend(words.iter().filter_map(|word| word.literal.clone()));
                self.commands.push(words);
            }
            "variable_assignment" => {
                self.plain = false;
                let assigned = line[node.byte_range()].split_once('=');
                let from_mktemp = assigned.filter(|(_, value)| {
                    value.trim_start_matches(['"', '$', '(', '`']).starts_with("mktemp")
                });
                self.temporaries.extend(from_mktemp.map(|(name, _)| name.to_owned()));
            }
            "file_redirect" => {
                let targets: Vec<_> =
                    field("destination").into_iter().map(|word| word.literal).collect();
                let operator =
                    line[node.byte_range()].trim_start_matches(|c: char| c.is_ascii_digit());
                self.plain &= match targets.as_slice() {
                    [Some(target)] if operator.starts_with(">&") => target.parse::<u8>().is_ok(),
                    [Some(target)] => {
                        target == "/dev/null"
                            || (operator.starts_with('<') && !operator.starts_with("<>"))
                    }
                    _ => false,
                };
                self.words.extend(targets.into_iter().flatten());
            }
            "program"
            | "list"
            | "pipeline"
            | "redirected_statement"
            | "command_name"
            | "word"
            | "string"
            | "string_content"
            | "raw_string"
            | "number"
            | "concatenation"
            | "comment"
            | "file_descriptor" => {}
            _ => self.plain = false,
        }
    }

    pub fn is_plainly_read_only(&self) -> bool {
        self.plain
            && !self.commands.is_empty()
            && self.commands.iter().all(|words| only_reads(words))
    }

    /// The programs that the line names, each once.
    pub fn programs(&self) -> Vec<&str> {
        let mut programs = Vec::new();
        for name in self.commands.iter().filter_map(|words| words.first()?.literal.as_deref()) {
            if !programs.contains(&name) {
                programs.push(name);
            }
        }
        programs
    }
}

/// A word's value, if the shell would not expand it. The home folder is written as `~`.
fn literal(node: Node, line: &str) -> Option<String> {
    let source = line[node.byte_range()].replace("${HOME}", "~").replace("$HOME", "~");
    let expands = node.kind() != "raw_string" && source.contains(['$', '`']);
    let [word] = <[String; 1]>::try_from(shlex::split(&source)?).ok()?;
    (!expands).then_some(word)
}

fn only_reads(words: &[Word]) -> bool {
    let Some(words) =
        words.iter().map(|word| word.literal.as_deref()).collect::<Option<Vec<&str>>>()
    else {
        return false;
    };
    let lacks = |options: &[&str]| {
        !words.iter().any(|word| options.iter().any(|option| word.starts_with(option)))
    };
    match words.as_slice() {
        ["git", action, ..] => {
            GIT_READERS.contains(action) && lacks(&["--output", "--ext-diff", "--open", "-O"])
        }
        ["sed", "-n", script, files @ ..] => {
            let prints_lines = script
                .strip_suffix('p')
                .is_some_and(|range| range.bytes().all(|b| b"0123456789,$".contains(&b)));
            prints_lines && !files.iter().any(|file| file.starts_with('-'))
        }
        [program, ..] => {
            READERS.contains(program)
                || READERS_WITHOUT.iter().any(|(name, options)| name == program && lacks(options))
        }
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn only_plain_readers_count_as_read_only() {
        for line in [
            "ls -la src",
            "git status && git diff | head -20",
            "grep -rn 'a b' . 2>/dev/null",
            "cat a 2>&1",
            "sed -n 1,20p a",
            "find . -name '*.rs'",
            "wc -l < a",
        ] {
            assert!(Line::read(line).is_plainly_read_only(), "{line}");
        }
        for line in [
            "",
            "rm a",
            "ls > a",
            "ls >& a",
            "cat $(rm a)",
            "ls; make",
            "A=b ls",
            "find . -delete",
            "./ls",
            "ls 'a",
            "git commit",
            "git diff --output=a",
            "sed -n 1p -i a",
            "echo `id`",
            "ls() { rm a; }; ls",
            "cat <(rm a)",
        ] {
            assert!(!Line::read(line).is_plainly_read_only(), "{line}");
        }
    }

    #[test]
    fn words_and_programs_are_found_at_any_depth() {
        let line = Line::read("(cd \"$HOME/lib\" && make) > ../log; echo $(cat 'a b'); make");
        assert_eq!(line.programs(), ["cd", "make", "echo", "cat"]);
        for word in ["~/lib", "../log", "a b"] {
            assert!(line.words.iter().any(|found| found == word), "{word}");
        }
    }
}
