//! Whether a line's deletes and overwrites can touch something that undo does not hold.
//!
//! `find` and `overwrites` list what a line aims at, and `Delete::touches` compares each with what
//! undo lacks. `call::assess` makes a `destructive` exit of a match. Unlike `predict`, this errs
//! towards a match: `rm -r "$X"` may reach anything, and a `cd` may have failed.

use std::path::{Component, Path, PathBuf};

use globset::Glob;

use super::command::table::Role;
use super::command::{Arguments, Command, DdOperand, Find, Form, Line, Placement, Word};

/// Something in a write root that undo does not hold.
#[derive(Debug, Clone, PartialEq)]
pub struct Unsaved {
    pub path: PathBuf,
    pub is_folder: bool,
    pub is_ignored: bool,
    /// A repository's object store.
    pub is_objects: bool,
}

/// One thing that a line deletes or overwrites.
#[derive(Debug, Clone, PartialEq)]
pub struct Delete {
    /// Absolute, and perhaps a glob. `/` when the line does not tell.
    pub target: PathBuf,
    pub reach: Reach,
}

/// How much of its target a delete takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    /// The target, if it is a file.
    File,
    /// Any file below the target, but no folder.
    Files,
    Tree,
    /// All below the target but git's own data.
    Worktree,
    /// As `Worktree`, less what git ignores.
    Unignored,
    Objects,
    /// A file that is meant to be gone for good.
    Shred,
    /// The content of the file that the target leads to.
    Content,
}

/// The places that one `mv` may take from, and put to.
struct Move {
    from: Vec<PathBuf>,
    to: Vec<PathBuf>,
}

/// The deletes that the line spells out. What a script or `make` does is not guessed at.
pub fn find(line: &Line, folder: &Path, home: &Path) -> Vec<Delete> {
    let mut found = Vec::new();
    let mut moves = Vec::new();
    for command in &line.commands {
        let places = |word: &Word| places(word, command, folder, home);
        let words = command.words.get(1..).unwrap_or_default();
        if command.name() == "mv" {
            let arguments = Arguments::with_valued(words, "-t --target-directory -S --suffix");
            let known_places = |word: &Word| places(word).unwrap_or_default();
            moves.extend(Placement::read(&arguments).map(|placement| Move {
                from: placement.sources.iter().flat_map(known_places).collect(),
                to: known_places(placement.to),
            }));
        }
        let Some((targets, reach)) = targets(command.name(), words) else { continue };
        for word in targets {
            let reach =
                if word.form == Form::Below && reach == Reach::File { Reach::Tree } else { reach };
            match places(&word) {
                Some(targets) => {
                    found.extend(targets.into_iter().map(|target| Delete { target, reach }))
                }
                None => found.push(Delete {
                    target: "/".into(),
                    reach: if reach == Reach::File { Reach::Files } else { reach },
                }),
            }
        }
    }
    // To delete the place that something was moved to is to delete that thing.
    for Move { from, to } in moves.into_iter().rev() {
        if found.iter().any(|delete| to.iter().any(|to| delete.meets(to))) {
            found.extend(from.into_iter().map(|target| Delete { target, reach: Reach::Tree }));
        }
    }
    found
}

/// The files whose content the line replaces, as far as it names them.
pub fn overwrites(line: &Line, folder: &Path, home: &Path) -> Vec<Delete> {
    let of_command = |command: &Command| {
        let words = overwritten(command).into_iter().chain(command.truncates.iter().cloned());
        words.filter_map(|word| places(&word, command, folder, home)).flatten().collect::<Vec<_>>()
    };
    let targets = line.commands.iter().flat_map(of_command);
    targets.map(|target| Delete { target, reach: Reach::Content }).collect()
}

fn overwritten(command: &Command) -> Vec<Word> {
    let Some((entry, arguments)) = &command.known else { return Vec::new() };
    let operands = arguments.operands.as_slice();
    let skip = if arguments.has(entry.instead.iter()) { 0 } else { entry.skip };
    let mut words: Vec<Word> = arguments.values(entry.writes.iter()).into_iter().cloned().collect();
    words.extend(match (entry.operands, command.name()) {
        (_, "tee") if arguments.has(["-a", "--append"]) => Vec::new(),
        (Role::Edit, _) | (_, "tee" | "truncate") => operands.iter().skip(skip).cloned().collect(),
        (Role::Dd, _) => (operands.iter())
            .filter_map(|word| match DdOperand::read(word) {
                DdOperand::Output(file) => Some(file),
                _ => None,
            })
            .collect(),
        (Role::Link, _) if !arguments.has(["-f", "--force"]) => Vec::new(),
        (Role::Copy | Role::Move, "cp" | "mv") if arguments.has(["-n", "--no-clobber"]) => {
            Vec::new()
        }
        (Role::Copy | Role::Move | Role::Link, _) | (_, "rsync") => {
            let Some(Placement { sources, to, .. }) = Placement::read(arguments) else {
                return words;
            };
            let inside = sources.iter().filter_map(|source| {
                let name = Path::new(source.known()?).file_name()?.to_str()?;
                to.known().map(|folder| to.part(&format!("{folder}/{name}")))
            });
            inside.chain([to.clone()]).collect()
        }
        _ => Vec::new(),
    });
    words
}

/// The folders in which the line has git discard work. `None` is one that it does not tell.
pub fn git_discards(line: &Line, folder: &Path, home: &Path) -> Vec<Option<PathBuf>> {
    let of_command = |command: &Command| {
        let words = &command.words[1..];
        let arguments = Arguments::with_valued(words, "-C -c");
        let drops_refs = match (arguments.text(0), arguments.text(1)) {
            ("stash", "drop" | "clear") | ("reflog", "expire" | "delete") => true,
            ("branch", _) => arguments.has(["-D", "-f", "--force", "-M"]),
            ("worktree", "remove") => arguments.has(["-f", "--force"]),
            _ => false,
        };
        if !drops_refs && git_targets(words).is_none() {
            return Vec::new();
        }
        let here = Word::new(".", Form::Plain);
        let found = match arguments.values(["-C"]).as_slice() {
            _ if arguments.has(["--git-dir", "--work-tree"]) => None,
            [] => places(&here, command, folder, home),
            [only] => places(only, command, folder, home),
            _ => None,
        };
        found.map_or(vec![None], |folders| folders.into_iter().map(Some).collect())
    };
    line.commands.iter().filter(|command| command.name() == "git").flat_map(of_command).collect()
}

fn targets(program: &str, words: &[Word]) -> Option<(Vec<Word>, Reach)> {
    match program {
        "shred" => Some((Arguments::with_valued(words, "-n -s").operands, Reach::Shred)),
        "rm" | "unlink" => {
            let arguments = Arguments::with_valued(words, "");
            let is_tree = arguments.has(["-r", "-R", "--recursive"]);
            Some((arguments.operands, if is_tree { Reach::Tree } else { Reach::File }))
        }
        "find" => Some((Find(words).deleted(), Reach::Tree)),
        "rsync" if words.iter().any(|word| word.text.starts_with("--del")) => {
            let arguments = Arguments::with_valued(words, "-e --exclude --include");
            let is_here = |to: &Word| !to.text.contains(':') && !arguments.has(["-n", "--dry-run"]);
            Some((vec![arguments.operands.last().cloned().filter(is_here)?], Reach::Tree))
        }
        "git" => git_targets(words),
        _ => None,
    }
}

fn git_targets(words: &[Word]) -> Option<(Vec<Word>, Reach)> {
    let arguments = Arguments::with_valued(words, "-C -c");
    let has = |options: &str| arguments.has(options.split(' '));
    let at = |text: &str| words.iter().position(|word| word.text == text);
    let action = arguments.text(0);
    let reach = match action {
        "clean" if has("-n --dry-run") => return None,
        "clean" if has("-x -X") => Reach::Worktree,
        "restore" if has("-S --staged") && !has("-W --worktree") => return None,
        "stash" if has("-a --all") => Reach::Worktree,
        "stash" if has("-u --include-untracked") => Reach::Unignored,
        "clean" | "restore" => Reach::Unignored,
        "reset" if has("--hard") => Reach::Unignored,
        "checkout" | "switch" if has("-f --force") || at("--").or(at(".")).is_some() => {
            Reach::Unignored
        }
        "prune" => Reach::Objects,
        "gc" if has("--prune") => Reach::Objects,
        _ => return None,
    };
    // With an option such as `-C` before it, its paths count from somewhere else.
    let paths = match (at(action), action) {
        (Some(0), "restore") => arguments.operands[1..].to_vec(),
        (Some(0), "checkout") => at("--").map(|at| words[at + 1..].to_vec()).unwrap_or_default(),
        (Some(0), "clean") => vec![Word::new(".", Form::Plain)],
        _ => Vec::new(),
    };
    // Git's own patterns reach further than the shell's.
    let is_plain =
        |word: &Word| word.known().is_some_and(|path| !is_glob(path) && !path.starts_with(':'));
    let is_told = !paths.is_empty() && paths.iter().all(is_plain);
    Some((if is_told { paths } else { vec![Word::unknown()] }, reach))
}

/// Where a word may lead; `None` if the line does not tell.
fn places(word: &Word, command: &Command, start: &Path, home: &Path) -> Option<Vec<PathBuf>> {
    if word.form == Form::Temporary {
        return Some(Vec::new());
    }
    let place = |folder: &Option<PathBuf>| {
        let path = word.path_from(folder.as_deref())?;
        let path =
            path.strip_prefix("~").map_or_else(|_| start.join(&path), |rest| home.join(rest));
        Some(path.components().fold(PathBuf::new(), |mut done, part| {
            if part == Component::ParentDir {
                done.pop();
            } else {
                done.push(part)
            }
            done
        }))
    };
    let is_in_scratch = |folder: &&Option<PathBuf>| {
        folder.as_ref().is_some_and(|it| it.starts_with("$SCRATCH"))
            && !word.text.starts_with(['/', '~'])
    };
    command.folders.possible.iter().filter(|folder| !is_in_scratch(folder)).map(place).collect()
}

impl Delete {
    /// Whether git chooses the files, within its repository.
    pub fn is_gits(&self) -> bool {
        matches!(self.reach, Reach::Worktree | Reach::Unignored | Reach::Objects)
    }

    /// The start of the target that holds no wildcard.
    pub fn fixed_part(&self) -> PathBuf {
        self.target.iter().take_while(|name| !is_glob(&name.to_string_lossy())).collect()
    }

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
        let own = self.target.iter().count();
        let other = unsaved.path.iter().count();
        let is_inside = own > other
            && unsaved.is_folder
            && (is_glob(&self.target.to_string_lossy()) || exists(&self.target));
        self.meets(&unsaved.path)
            && (own <= other || is_inside)
            && match self.reach {
                Reach::File | Reach::Content => is_inside || (own == other && !unsaved.is_folder),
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
        let line = Line::read(line);
        let folder = Path::new("/h/app");
        let home = Path::new("/h");
        let deletes = [find(&line, folder, home), overwrites(&line, folder, home)].concat();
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
            ("ls >> data/big.bin; ls | tee -a data/big.bin; cp -n a data/big.bin; ls > $X", ""),
            ("ls > data/big.bin", "big.bin"),
            ("cp /a/big.bin data", "big.bin"),
            ("dd if=/dev/zero of=data/big.bin", "big.bin"),
            ("truncate -s 0 data/big.bin", "big.bin"),
            ("sed -i s/a/b/ target/a", "target"),
            ("rsync -a --delete src/ data/", "big.bin"),
            ("git restore data", "big.bin"),
            ("d=$(mktemp -d); D=target; rm -rf $D", "target"),
            ("D=src; test -d a && D=target; rm -rf $D", "target big.bin objects"),
            ("D=src; for D in *; do rm -rf $D; done", "target big.bin objects"),
            ("(cd src); rm -r target", "target"),
            ("sh <<EOF\ntimeout 5 rm -r target\nEOF", "target"),
            ("mv target old && rm -r old", "target"),
            ("mv -t old target && rm -r old", "target"),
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
