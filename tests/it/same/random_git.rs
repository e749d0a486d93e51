//! Random git operations on a repository that tracks floors and secret-like names, in the sandbox and outside.

use super::team;
use crate::support::talk::{Talk, opaque};
use crate::support::world::World;

const SEEDS: std::ops::Range<u64> = 0..4;
const STEPS: usize = 30;
const BRANCHES: [&str; 4] = ["main", "team", "topic", "origin/team"];

/// `B` is a branch, `N` a number.
const OPERATIONS: [&str; 27] = [
    "git checkout -q B",
    "git switch -q B",
    "git checkout -q -B topic B",
    "git merge -q --no-edit B",
    "git merge --abort",
    "git rebase -q B || git rebase --abort",
    "git rebase -q --autostash B || git rebase --abort",
    "git pull -q --no-rebase --no-edit origin team",
    "git pull -q --rebase --autostash origin main || git rebase --abort",
    "git cherry-pick B || git cherry-pick --abort",
    "git revert --no-edit HEAD || git revert --abort",
    "git stash -q",
    "git stash -qu",
    "git stash pop -q",
    "git reset -q --hard B",
    "git reset -q HEAD~1",
    "git checkout -q B -- .",
    "git clean -fdq",
    "git add -A && git commit -qm N",
    "git commit -qam N",
    "git worktree add -q --detach .trees/one B",
    "git worktree remove --force .trees/one",
    "git branch -u origin/main",
    "git branch -D topic",
    "echo N >> README.md",
    "sed -i '$a keyN: value' chart/secrets.yaml",
    "echo N > made.pem",
];

/// What the user does between two calls, and the teammate.
const MEANWHILE: [&str; 4] = [
    "sed -i 's/^e.*/eN/' .vscode/settings.json",
    "mkdir -p .idea && echo N > .idea/mine.xml",
    "cd ~/mate && git switch -q team && sed -i 's/^c.*/cN/' .vscode/settings.json && git commit -qam N && git push -q origin team",
    "cd ~/mate && git switch -q main && echo N >> .claude/commands/a.md && git commit -qam N && git push -q origin main",
];

const STATE: &str = "git for-each-ref; git rev-parse HEAD; git ls-files -sv; git status --porcelain -uall; git stash list --format=%H
    git worktree list | wc -l; git config --local --get-regexp '^(branch|core)'
    find . -name .git -prune -o -type d -print -o -type f -exec cksum {} + | sort";

fn twin() -> World {
    let world = team();
    // A merge's message must not name the home, which differs.
    world.outside("git remote set-url origin ../origin.git; echo .trees > .git/info/exclude").ok();
    world
}

#[test]
fn random_operations_end_as_they_do_outside() {
    for seed in SEEDS {
        let bare = twin();
        let mut contained = twin();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut talk = Talk::start(&mut contained);
        let mut done = Vec::new();
        for step in 0..STEPS {
            let number = step.to_string();
            let other = MEANWHILE[step / 3 % MEANWHILE.len()].replace('N', &number);
            if step % 3 == 0 {
                assert_eq!(bare.outside(&other).status, contained.outside(&other).status);
                done.push(other);
            }
            let line = random
                .choice(OPERATIONS)
                .unwrap()
                .replace(" B", &format!(" {}", random.choice(BRANCHES).unwrap()))
                .replace('N', &number);
            let expected = bare.outside(&line);
            let called = talk.shell(&opaque(&line));
            done.push(line);
            let context = format!("seed {seed}, after {done:#?}\n{called:?}\n{}", talk.notices());
            assert_eq!(called.status == "ok", expected.status == Some(0), "{context}");
            assert!(called.exits.is_empty() && !called.output.contains("sandbox"), "{context}");
            assert_eq!(contained.outside(STATE).stdout, bare.outside(STATE).stdout, "{context}");
        }
    }
}
