//! Ordinary work gives the same result in the sandbox as outside, or the result says what differed.
//! `tests/field` has the whole workflows.

mod answers;
mod differences;
mod floors;
mod home;
mod masks;
mod open_masks;
mod random_git;
mod worktrees;

use crate::support::world::World;

pub const SETTINGS: &str = ".vscode/settings.json";

/// A clone of `~/origin.git` that tracks floors. `~/mate` is a teammate's clone, and has pushed the branch `team`.
pub fn team() -> World {
    let mut world = World::new();
    for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
        world.set_env(name, "2024-01-02T03:04:05Z");
    }
    world.write("README.md", "one\n");
    world.write(SETTINGS, "a\nb\nc\nd\ne\n");
    world.write(".claude/commands/a.md", "first\n");
    world.write("chart/secrets.yaml", "name: first\n");
    world.init_git();
    world
        .outside(
            "set -e; git clone -q --bare . ~/origin.git; git remote add origin ~/origin.git; git push -qu origin main
            git clone -q ~/origin.git ~/mate; cd ~/mate; git switch -qc team
            sed -i s/a/A/ .vscode/settings.json; echo 'export A=1' > .envrc; mkdir .husky; echo true > .husky/pre-commit
            git rm -rq .claude; echo two >> README.md; git add -A; git commit -qm team; git push -q origin team
            cd ~/app; git fetch -q",
        )
        .ok();
    world
}
