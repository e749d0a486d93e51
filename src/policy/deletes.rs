//! Whether a line's deletes can touch something that undo does not hold.

use std::path::{Component, Path, PathBuf};

use globset::Glob;

use super::command::{Line, Word};

/// Something in a write root that undo does not hold.
#[derive(Debug, Clone, PartialEq)]
pub struct Unsaved {
    pub path: PathBuf,
    pub is_folder: bool,
    pub is_ignored: bool,
    /// A repository's object store.
    pub is_objects: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Delete {
    /// Absolute, and perhaps a glob. `/` when the line does not tell.
    pub target: PathBuf,
    pub reach: Reach,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    /// The target, if it is a file.
    File,
    /// Any file below the target, but no folder.
    Files,
    Tree,
    /// All below the target but git's own data.
    Worktree,
    /// The same, less what git ignores.
    Unignored,
    Objects,
    /// A file that is meant to be gone for good.
    Shred,
}

const WRAPPERS: [&str; 9] =
    ["command", "env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs"];
const MAX_NESTING: usize = 4;

/// The deletes that the line spells out. What a script or `make` does is not guessed at.
pub fn find(line: &Line, folder: &Path, home: &Path) -> Vec<Delete> {
    let mut finder = Finder {
        home,
        folders: vec![folder.to_owned()],
        temporaries: vec!["SCRATCH".into(), "TMPDIR".into()],
        moves: Vec::new(),
        found: Vec::new(),
    };
    finder.line(line, 0);
    // To delete the place that something was moved to is to delete that thing.
    for (from, to) in finder.moves.into_iter().rev() {
        if finder.found.iter().any(|delete| delete.meets(&to)) {
            finder.found.push(Delete { target: from, reach: Reach::Tree });
        }
    }
    finder.found
}

struct Finder<'a> {
    home: &'a Path,
    /// Every folder that the shell may be in. A `cd` can fail, or end with its subshell.
    folders: Vec<PathBuf>,
    /// Variables that name a temporary place.
    temporaries: Vec<String>,
    /// Each `mv` so far: from where, and to where.
    moves: Vec<(PathBuf, PathBuf)>,
    found: Vec<Delete>,
}

impl Finder<'_> {
    fn line(&mut self, line: &Line, depth: usize) {
        self.temporaries.extend(line.temporaries.iter().cloned());
        for words in &line.commands {
            let name = |word: &Word| {
                word.literal
                    .as_deref()
                    .and_then(|text| text.rsplit('/').next())
                    .unwrap_or_default()
                    .to_owned()
            };
            let is_wrapped =
                words.first().is_some_and(|word| WRAPPERS.contains(&name(word).as_str()));
            let known = |word: &Word| {
                ["rm", "unlink", "shred", "find", "git", "sh", "bash"]
                    .contains(&name(word).as_str())
            };
            let start = if is_wrapped { words.iter().position(known) } else { Some(0) };
            if let Some([program, arguments @ ..]) = start.map(|start| &words[start..]) {
                let is_fed =
                    words.iter().take(start.unwrap_or(0)).any(|word| name(word) == "xargs");
                self.command(&name(program), arguments, is_fed, line.is_one_chain, depth);
            }
        }
    }

    fn command(
        &mut self,
        program: &str,
        arguments: &[Word],
        is_fed: bool,
        is_one_chain: bool,
        depth: usize,
    ) {
        let texts: Vec<&str> =
            arguments.iter().map(|word| word.literal.as_deref().unwrap_or_default()).collect();
        let options = texts.iter().position(|text| *text == "--").unwrap_or(texts.len());
        let has = |letters: &[char], long: &str| {
            texts[..options].iter().any(|text| {
                text.starts_with(long)
                    || (text.starts_with('-') && !text.starts_with("--") && text.contains(letters))
            })
        };
        let operands = || {
            arguments
                .iter()
                .enumerate()
                .filter(|(at, _)| *at > options || !texts[*at].starts_with('-'))
                .map(|(_, word)| word)
        };
        match program {
            "cd" | "pushd" => {
                let moved = operands().next().map_or_else(
                    || vec![self.home.to_owned()],
                    |word| self.places(word).unwrap_or_else(|| vec!["/".into()]),
                );
                self.folders =
                    if is_one_chain { moved } else { [self.folders.clone(), moved].concat() };
                self.folders.truncate(32);
            }
            "mv" => {
                let mut places: Vec<_> =
                    operands().map(|word| self.places(word).unwrap_or_default()).collect();
                for to in places.pop().unwrap_or_default() {
                    self.moves
                        .extend(places.iter().flatten().map(|from| (from.clone(), to.clone())));
                }
            }
            "rm" | "unlink" | "shred" => {
                let reach = if program == "shred" {
                    Reach::Shred
                } else if has(&['r', 'R'], "--recursive") {
                    Reach::Tree
                } else {
                    Reach::File
                };
                operands().for_each(|word| self.add(Some(word), reach));
                if is_fed {
                    self.add(None, reach);
                }
            }
            "find" if texts.iter().any(|text| ["-delete", "rm", "shred"].contains(text)) => {
                let starts: Vec<&Word> = arguments
                    .iter()
                    .take_while(|word| !word.source.starts_with(['-', '!', '\\']))
                    .collect();
                let reach = if texts.contains(&"shred") { Reach::Shred } else { Reach::Tree };
                if starts.is_empty() {
                    self.add_here(reach)
                } else {
                    starts.into_iter().for_each(|word| self.add(Some(word), reach))
                }
            }
            "git" => {
                let is_global_value = |at: usize| at > 0 && ["-C", "-c"].contains(&texts[at - 1]);
                let action = texts
                    .iter()
                    .enumerate()
                    .find(|(at, text)| !text.starts_with('-') && !is_global_value(*at));
                let reach = match action.map(|(_, action)| *action) {
                    Some("clean") if has(&['n'], "--dry-run") => return,
                    Some("clean") if has(&['x', 'X'], "-x") => Reach::Worktree,
                    Some("restore") if has(&['S'], "--staged") && !has(&['W'], "--worktree") => {
                        return;
                    }
                    Some("stash") if has(&['a'], "--all") => Reach::Worktree,
                    Some("stash") if has(&['u'], "--include-untracked") => Reach::Unignored,
                    Some("clean" | "restore") => Reach::Unignored,
                    Some("reset") if has(&[], "--hard") => Reach::Unignored,
                    Some("checkout" | "switch")
                        if has(&['f'], "--force")
                            || texts.contains(&"--")
                            || texts.contains(&".") =>
                    {
                        Reach::Unignored
                    }
                    Some("prune") => Reach::Objects,
                    Some("gc") if has(&[], "--prune") => Reach::Objects,
                    _ => return,
                };
                // With an option such as `-C` before it, its paths count from somewhere else.
                let paths: Vec<&Word> = match action {
                    Some((0, &"restore")) => operands().skip(1).collect(),
                    Some((0, &"checkout")) => arguments.iter().skip(options + 1).collect(),
                    _ => Vec::new(),
                };
                // Git's own patterns reach further than the shell's.
                let is_plain = |word: &&Word| {
                    word.literal
                        .as_deref()
                        .is_some_and(|path| !is_glob(path) && !path.starts_with(':'))
                };
                if !paths.is_empty() && paths.iter().all(is_plain) {
                    paths.into_iter().for_each(|word| self.add(Some(word), reach));
                } else if action == Some((0, &"clean")) {
                    self.add_here(reach);
                } else {
                    self.add(None, reach);
                }
            }
            "sh" | "bash" if depth < MAX_NESTING && has(&['c'], "-c") => {
                if let Some(script) = operands().next().and_then(|word| word.literal.as_deref()) {
                    self.line(&Line::read(script), depth + 1);
                }
            }
            _ => {}
        }
    }

    /// Where a word may lead; `None` if it needs expansion.
    fn places(&self, word: &Word) -> Option<Vec<PathBuf>> {
        let source = word.source.replace(['"', '{', '}'], "");
        let (variable, rest) = source
            .strip_prefix('$')
            .map_or(("", ""), |named| named.split_once('/').unwrap_or((named, "")));
        let is_temporary =
            source.starts_with("/tmp/") || self.temporaries.iter().any(|known| known == variable);
        let here = (variable == "PWD" && !rest.contains(['$', '`'])).then(|| format!("./{rest}"));
        let Some(text) = word.literal.as_ref().or(here.as_ref()) else {
            return is_temporary.then(Vec::new);
        };
        let path = Path::new(text)
            .strip_prefix("~")
            .map_or_else(|_| text.into(), |rest| self.home.join(rest));
        let lexical = |folder: &PathBuf| {
            folder.join(&path).components().fold(PathBuf::new(), |mut done, part| {
                if part == Component::ParentDir {
                    done.pop();
                } else {
                    done.push(part)
                }
                done
            })
        };
        // From a folder that is not known, a relative path can lead anywhere.
        (path.is_absolute() || !self.folders.iter().any(|folder| folder == Path::new("/"))).then(
            || match path.is_absolute() {
                true => vec![lexical(&"/".into())],
                false => self.folders.iter().map(lexical).collect(),
            },
        )
    }

    fn add(&mut self, word: Option<&Word>, reach: Reach) {
        match word.and_then(|word| self.places(word)) {
            Some(targets) => {
                self.found.extend(targets.into_iter().map(|target| Delete { target, reach }))
            }
            None => self.found.push(Delete {
                target: "/".into(),
                reach: if reach == Reach::File { Reach::Files } else { reach },
            }),
        }
    }

    fn add_here(&mut self, reach: Reach) {
        self.found
            .extend(self.folders.iter().map(|folder| Delete { target: folder.clone(), reach }));
    }
}

impl Delete {
    /// Whether the target and `path` lie on one line from the root, so that one holds the other.
    pub fn meets(&self, path: &Path) -> bool {
        self.target.iter().zip(path).all(|(pattern, name)| {
            let glob = pattern.to_str().filter(|pattern| is_glob(pattern));
            // As in the shell, a wildcard does not match a leading dot.
            let hides = |glob: &str| {
                name.as_encoded_bytes().starts_with(b".") && glob.starts_with(['*', '?'])
            };
            pattern == name
                || glob.is_some_and(|glob| {
                    !hides(glob)
                        && Glob::new(glob)
                            .map_or(true, |glob| glob.compile_matcher().is_match(name))
                })
        })
    }

    /// `exists` tells whether a path within an unsaved folder is there to be lost.
    pub fn touches(&self, unsaved: &Unsaved, exists: &dyn Fn(&Path) -> bool) -> bool {
        let (own, other) = (self.target.iter().count(), unsaved.path.iter().count());
        let is_inside = own > other
            && unsaved.is_folder
            && (is_glob(&self.target.to_string_lossy()) || exists(&self.target));
        self.meets(&unsaved.path)
            && (own <= other || is_inside)
            && match self.reach {
                Reach::File => is_inside || (own == other && !unsaved.is_folder),
                Reach::Files => !unsaved.is_folder,
                Reach::Tree | Reach::Shred => true,
                Reach::Worktree => !unsaved.is_objects,
                Reach::Unignored => !unsaved.is_objects && !unsaved.is_ignored,
                Reach::Objects => unsaved.is_objects,
            }
    }
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The unsaved paths that a line can touch, by their last names.
    fn touched(line: &str) -> String {
        let unsaved = [
            ("target", true, true, false),
            ("data/big.bin", false, false, false),
            (".git/objects", true, false, true),
        ];
        let deletes = find(&Line::read(line), Path::new("/h/app"), Path::new("/h"));
        let hit = unsaved.into_iter().filter(|(path, is_folder, is_ignored, is_objects)| {
            let unsaved = Unsaved {
                path: Path::new("/h/app").join(path),
                is_folder: *is_folder,
                is_ignored: *is_ignored,
                is_objects: *is_objects,
            };
            deletes
                .iter()
                .any(|delete| delete.touches(&unsaved, &|path| !path.ends_with("missing")))
        });
        hit.map(|(path, ..)| path.rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_delete_touches_only_what_it_can_reach() {
        for (line, expected) in [
            ("rm -rf src; rm -f *.o target/missing", ""),
            ("make clean; git clean -nx; git status; git checkout main", ""),
            ("d=$(mktemp -d); rm -rf \"$d\" $SCRATCH/x", ""),
            ("cd src && rm -rf *", ""),
            ("git checkout -- a; git restore --staged .; rm -rf \"$PWD/build\"; mv target old", ""),
            ("git restore data", "big.bin"),
            ("d=$(mktemp -d); D=target; rm -rf $D", "target big.bin objects"),
            ("mv target old && rm -r old", "target"),
            ("git stash -a", "target big.bin"),
            ("cd src; rm -rf *", "target big.bin"),
            ("rm -r ./target", "target"),
            ("rm target/debug/app", "target"),
            ("cd data && rm *.bin", "big.bin"),
            ("env A=b /bin/rm -rf ~/app/src/../{data,x}", "big.bin"),
            ("git reset --hard", "big.bin"),
            ("git clean -fd", "big.bin"),
            ("git -C . clean -fdx", "target big.bin"),
            ("git gc --prune=now", "objects"),
            ("ls | xargs rm", "big.bin"),
            ("bash -c 'rm -rf \"$X\"'", "target big.bin objects"),
            ("find data -name '*.tmp' -delete", "big.bin"),
        ] {
            assert_eq!(touched(line), expected, "{line}");
        }
    }
}
