//! One worktree that `--worktree` makes: its creation, what it holds, its merge and its removal.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::git::Script;
use crate::cli::app::App;
use crate::config;
use crate::diagnostics::OrLog;
use crate::fs::build_tag;
use crate::fs::files::Handle;
use crate::fs::folders;
use crate::problem::Problem;
use crate::text::{counted, listed};
use crate::workspace::inheritance::folder_of_worktrees;
use crate::workspace::{Registration, Workspace, worktree};

/// In the git folder of a worktree whose branch was made for it, and so goes with it.
const OWN_BRANCH_MARK: &str = "backstay-made-branch";

const ADD: &str = r#"
git rev-parse -q --verify HEAD >/dev/null || { echo "the repository has no commit yet"; exit 1; }
# --force, for a worktree of that name whose folder was deleted by hand.
if git worktree list --porcelain | grep -Fx "worktree $1" >/dev/null; then again=--force; fi
if git show-ref -q --verify "refs/heads/$2"; then
    git worktree add -q $again "$1" "$2"
    echo "on the branch $2, as it was"
else
    git worktree add -q $again -b "$2" "$1"
    touch "$(git -C "$1" rev-parse --absolute-git-dir)/$3"
    echo "on a new branch $2, from $(git rev-parse --abbrev-ref HEAD) as last committed"
fi"#;

/// `$1` is the git folder of the checkout that it would be merged into.
const LOOK: &str = r#"
changes=$(git -c core.quotePath=false status --porcelain --ignored=matching --untracked-files=all --ignore-submodules=none)
into=$(git --git-dir="$1" rev-parse HEAD)
echo "into $into"
echo "commits $(git rev-list --count "$into..HEAD")"
echo "changed $(grep -c '^[^!]' <<<"$changes" || true)"
sed -n 's/^!! /ignored /p' <<<"$changes" | sed -n '1,200p; 201s/ .*/ and more/p'
sed -n 's/^?? \(.*\/"\?\)$/repository \1/p' <<<"$changes"
git ls-files -z --stage | sed -zn 's/^160000 [^\t]*\t//p' | while IFS= read -rd '' path; do
    [[ ! -e $path/.git ]] || echo "repository $path/"
done"#;

/// Commits what is there, and makes the merge with `$1` here, so that a conflict never touches the other checkout.
const PREPARE_MERGE: &str = r#"
for state in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply; do
    [[ ! -e $(git rev-parse --git-path $state) ]] || { echo "git is in the middle of a merge or a rebase there"; exit 1; }
done
[[ -z $(git ls-files --unmerged) ]] || { echo "it has conflicts that are not resolved"; exit 1; }
inner=$(git ls-files --others --exclude-standard | grep '/"\?$' || true)
[[ -z $inner ]] || { echo "a merge cannot bring along the repository in it, $inner"; exit 1; }
git add -A
git diff --cached --quiet || git commit -q -m "Work from the worktree $2"
work=$(git rev-parse HEAD)
if git merge-base --is-ancestor "$1" "$work"; then echo "merged $work"; exit; fi
branch=$(git symbolic-ref -q --short HEAD || echo "$work")
git checkout -q --detach "$1"
trap 'git checkout -q "$branch"' EXIT
if ! said=$(git merge -q --no-ff -m "Merge the worktree $2" "$work" 2>&1); then
    grep CONFLICT <<<"$said" || echo "$said"
    git merge --abort
    exit 1
fi
echo "merged $(git rev-parse HEAD)""#;

const FAST_FORWARD: &str = r#"git merge -q --ff-only --no-overwrite-ignore "$1""#;
/// A branch stays if another checkout has it, or if it holds commits and only `-d` was allowed.
const DROP_BRANCH: &str = r#"git branch -q "$1" "$2""#;

pub struct Checkout {
    pub name: String,
    pub top: PathBuf,
    /// The top of the checkout that it is made from, and merged into.
    pub source: PathBuf,
}

/// What a worktree holds that its source lacks.
#[derive(Default)]
pub struct Work {
    /// The source's commit.
    into: String,
    commits: usize,
    changed_files: usize,
    /// Less the folders that a build or an install makes again.
    pub ignored: Vec<String>,
    /// Submodules and other repositories in it, whose commits may be nowhere else.
    repositories: Vec<String>,
}

impl Work {
    /// `None` if all is merged.
    pub fn unmerged(&self) -> Option<String> {
        let parts = [(self.commits, "commit"), (self.changed_files, "uncommitted file")];
        let parts = parts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(count, noun));
        Some(Vec::from_iter(parts).join(" and ")).filter(|text| !text.is_empty())
    }

    /// What a removal would lose, beside the ignored files that the user has been `told` of.
    pub fn at_stake(&self, told: &[String]) -> Option<String> {
        let ignored = Vec::from_iter(self.ignored.iter().filter(|it| !told.contains(it)).cloned());
        let lists = [("repositories of its own", &self.repositories), ("ignored files", &ignored)];
        let lists = lists
            .into_iter()
            .filter(|(_, all)| !all.is_empty())
            .map(|(what, all)| format!("{what}: {}", listed(all)));
        let parts = Vec::from_iter(
            self.unmerged().map(|it| format!("{it} to merge")).into_iter().chain(lists),
        );
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

/// The checkout from which this workspace makes worktrees. From within one of those, it is that one's source.
pub fn source_of(workspace: &Workspace) -> Result<PathBuf, Problem> {
    let folder = workspace.dirs.show(&workspace.folder);
    let made_from = workspace.heir.as_ref().and_then(|heir| heir.made_from.as_deref());
    let top = made_from.or(worktree::worktree_of(&workspace.folder));
    let top = top.filter(|top| !workspace.dirs.home.starts_with(top)).ok_or_else(|| {
        Problem::usage(format!("{folder} is in no git repository, so it has no worktrees"))
            .fix("run `git init` and commit, or start without a worktree")
    })?;
    match workspace.registration {
        Registration::Registered => Ok(top.to_owned()),
        _ => Err(Problem::usage(format!(
            "{folder} is not a registered project, and a worktree takes its registration from there"
        ))
        .fix(format!("run `backstay project add {}`", workspace.dirs.show(top)))),
    }
}

impl Checkout {
    /// It may not exist.
    pub fn named(name: &str, workspace: &Workspace) -> Result<Self, Problem> {
        let is_fit = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
            && name.starts_with(char::is_alphanumeric)
            && name.len() <= 100;
        if !is_fit {
            return Err(Problem::usage(format!("{name:?} cannot name a worktree"))
                .fix("use letters, digits, -, _ and ., as in fix-login"));
        }
        let source = source_of(workspace)?;
        Ok(Self { name: name.to_owned(), top: folder_of_worktrees(&source).join(name), source })
    }

    /// The one that a workspace lies in, if `--worktree` has made it.
    pub fn around(workspace: &Workspace) -> Option<Self> {
        let heir = workspace.heir.as_ref()?;
        let name = heir.top.file_name()?.to_str()?.to_owned();
        Some(Self { name, top: heir.top.clone(), source: heir.made_from.clone()? })
    }

    pub fn exists(&self) -> bool {
        let repository = worktree::repository_of(&self.source);
        self.top.canonicalize().is_ok_and(|real| real == self.top)
            && repository.is_some_and(|common| worktree::linked_dirs(&self.top) == [common])
    }

    /// Says what it starts from.
    pub async fn create(&self, app: &App) -> Result<String, Problem> {
        let what = format!("make the worktree {}", app.dirs.show(&self.top));
        let folder = folder_of_worktrees(&self.source);
        let in_the_way = [&folder, &self.top].into_iter().find(|it| it.is_symlink());
        if in_the_way.is_some() || fs::read_dir(&self.top).is_ok_and(|mut it| it.next().is_some()) {
            return Err(Problem::failed(format!("cannot {what}: something else is there"))
                .fix("move that away, or choose another name"));
        }
        fs::create_dir_all(&self.top).map_err(|error| {
            Problem::unwritable(
                format!("cannot {what}"),
                &error,
                &format!("make {} a folder that you can write", folder.display()),
            )
        })?;
        let arguments = vec![
            self.top.to_string_lossy().into_owned(),
            self.name.clone(),
            OWN_BRANCH_MARK.into(),
        ];
        let script =
            Script { text: ADD, arguments, fills: Some(self.top.clone()), ..Script::default() };
        let made = script.succeed_in(&self.source, app, &what).await;
        if made.is_err() {
            [&self.top, &folder].into_iter().try_for_each(fs::remove_dir).or_log();
        }
        made
    }

    /// Fails while a conversation is open in it.
    pub fn take(&self) -> Result<File, Problem> {
        let held = File::open(&self.top).ok().filter(|held| held.try_lock().is_ok());
        held.ok_or_else(|| {
            Problem::failed(format!("the worktree {} is in use by another Backstay", self.name))
                .fix("close that one first")
        })
    }

    pub async fn work(&self, app: &App) -> Result<Work, Problem> {
        let git_dir =
            worktree::git_dir(&self.source).unwrap_or_default().to_string_lossy().into_owned();
        let script =
            Script { text: LOOK, arguments: vec![git_dir], only_reads: true, ..Script::default() };
        let what = format!("tell what the worktree {} holds", self.name);
        let said = script.succeed_in(&self.top, app, &what).await?;
        let all =
            |key| said.lines().filter_map(move |line| line.strip_prefix(key)).map(str::to_owned);
        let builds = config::load(&app.dirs, &app.flags)?.undo.regenerable;
        let is_build = |path: &str| {
            let is_named = builds
                .iter()
                .map(String::as_str)
                .chain(["node_modules"])
                .any(|name| Path::new(path).ends_with(name));
            let is_marked = Handle::at(&self.top.join(path))
                .is_ok_and(|it| build_tag::is_tagged(&it, None))
                || self.top.join(path).join("pyvenv.cfg").exists();
            path.ends_with('/') && (is_named || is_marked)
        };
        let has_modules =
            worktree::git_dir(&self.top).is_some_and(|it| it.join("modules").exists());
        let mut repositories = Vec::from_iter(all("repository "));
        repositories.extend(
            (has_modules && repositories.is_empty()).then(|| "a former submodule".to_owned()),
        );
        let work = || {
            Some(Work {
                into: all("into ").next()?,
                commits: all("commits ").next()?.parse().ok()?,
                changed_files: all("changed ").next()?.parse().ok()?,
                ignored: all("ignored ").filter(|path| !is_build(path)).collect(),
                repositories,
            })
        };
        work().ok_or_else(|| Problem::failed(format!("cannot {what}: {said}")))
    }

    /// In the source it is a turn, which `undo` takes back. A failure leaves the source as it was.
    pub async fn merge(&self, work: &Work, app: &App) -> Result<(), Problem> {
        let name = &self.name;
        let what = format!("merge the worktree {name}");
        let turn = Some(what.clone());
        let arguments = vec![work.into.clone(), name.clone()];
        let script =
            Script { text: PREPARE_MERGE, arguments, turn: turn.clone(), ..Script::default() };
        let fix = format!(
            "it is kept; settle that in {}, for a conflict after `git merge {}` there, and merge again",
            app.dirs.show(&self.top),
            worktree::branch(&self.source).unwrap_or_else(|| work.into.clone())
        );
        let said = script.succeed_in(&self.top, app, &what).await.map_err(|it| it.fix(fix))?;
        let merged =
            said.lines().rev().find_map(|line| line.strip_prefix("merged ")).unwrap_or_default();
        let script = Script {
            text: FAST_FORWARD,
            arguments: vec![merged.to_owned()],
            turn,
            ..Script::default()
        };
        let fix = format!("it is kept; then run `backstay worktree merge {name}`");
        script.succeed_in(&self.source, app, &what).await.map(drop).map_err(|it| it.fix(fix))
    }

    /// Removes its folder, and the branch that was made for it. Unless `drops_commits`, a branch that is not merged stays.
    pub async fn remove(&self, drops_commits: bool, app: &App) -> Result<(), Problem> {
        let git_dir = worktree::git_dir(&self.top).filter(|_| self.exists());
        if git_dir.as_ref().is_some_and(|it| it.join("locked").exists()) {
            return Err(Problem::failed(format!(
                "the worktree {} is locked, and so is kept",
                self.name
            ))
            .fix(format!(
                "run `git worktree unlock {}`, and remove it again",
                app.dirs.show(&self.top)
            )));
        }
        let is_own_branch = worktree::branch(&self.top).as_ref() == Some(&self.name)
            && git_dir.as_ref().is_some_and(|it| it.join(OWN_BRANCH_MARK).exists());
        // Git itself could not, since the sandbox keeps masks and floors in their places.
        for folder in [self.top.as_path()].into_iter().chain(git_dir.as_deref()) {
            folders::remove_tree(folder);
            if folder.exists() {
                return Err(Problem::failed(format!(
                    "cannot remove all of {}",
                    app.dirs.show(folder)
                ))
                .fix("remove the rest, and run `git worktree prune`"));
            }
        }
        self.top.parent().map(Path::to_owned).into_iter().try_for_each(fs::remove_dir).or_log();
        if is_own_branch {
            let arguments =
                vec![if drops_commits { "-D" } else { "-d" }.to_owned(), self.name.clone()];
            Script { text: DROP_BRANCH, arguments, ..Script::default() }
                .run_in(&self.source, app)
                .await?;
        }
        Ok(())
    }
}
