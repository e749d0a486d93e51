//! Git changes floors as it does outside. `random_git` has the operations at large.

use serde_json::json;

use super::{SETTINGS, team};
use crate::support::server::Step;
use crate::support::talk::{Talk, opaque};
use crate::support::user::User;
use crate::support::world::{assert_has, assert_lacks, eventually};

#[test]
fn a_checkout_is_undone_whole_and_its_floors_are_read_only_again() {
    let world = team();
    let before = world.listing(".vscode") + &world.listing(".claude");
    assert_eq!(world.inside("git switch -q team").stderr, "");
    assert_eq!(world.read(SETTINGS), "A\nb\nc\nd\ne\n");
    assert_eq!(world.outside("git status --porcelain").ok(), "");
    for floor in [SETTINGS, ".envrc", ".husky/pre-commit"] {
        world.inside(&format!("echo x >> {floor}")).fails(1);
    }
    world.undo();
    assert_eq!(world.listing(".vscode") + &world.listing(".claude"), before);
    assert_eq!(world.outside("git status --porcelain; git branch --show-current").ok(), "main\n");
}

#[test]
fn a_lifted_floor_stays_closed_to_other_programs_and_its_masks_stay_masked() {
    let world = team();
    world.write(".vscode/.env", "made-up");
    let ran = world.inside("git switch -q team; cat .vscode/.env; echo x >> .vscode/settings.json");
    assert_eq!(ran.stdout, "");
    assert_has(&ran.fails(1), "Read-only");
    assert_eq!(world.read(SETTINGS), "A\nb\nc\nd\ne\n");
}

#[test]
fn a_job_outlives_a_checkout_and_cannot_write_what_it_brought() {
    let mut world = team();
    let mut talk = Talk::start(&mut world);
    talk.job(&opaque("while read -r f; do echo x >> $f && echo written; done 2>&1")).ok();
    talk.shell("git switch -q team").ok();
    for floor in [SETTINGS, ".envrc", ".husky/pre-commit"] {
        assert_has(&talk.tell_job(floor), "Read-only");
    }
    // What the user saves meanwhile is theirs.
    world.outside("sed -i s/e/mine/ .vscode/settings.json").ok();
    talk.shell("git stash -q && git switch -q main && git stash pop -q").ok();
    assert_has(&talk.call("job", json!({"action": "list"})).ok(), "running");
    talk.finish();
    assert_eq!(world.read(SETTINGS), "a\nb\nc\nd\nmine\n");
    assert_lacks(&talk.notices(), "quarantine");
}

#[test]
fn what_a_remote_brings_passes_also_when_a_later_conversation_merges_it() {
    let mut world = team();
    let port = crate::network::servers::web(&world);
    world
        .outside(&format!(
            "git remote set-url origin http://127.0.0.1:{port}/public.git
        cd ~/mate; git switch -q main; echo second > .claude/commands/a.md; git commit -qam more
        git clone -q --bare . ~/../public.git; git -C ~/../public.git update-server-info"
        ))
        .ok();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    talk.shell("git fetch -q").ok();
    talk.finish();
    assert_eq!(talk.server.reviews().len(), 1);
    assert_eq!(world.inside("git merge -q --ff-only").stderr, "");
    assert_eq!(world.read(".claude/commands/a.md"), "second\n");
}

#[test]
fn hooks_that_a_checkout_holds_and_links_are_updated() {
    let world = team();
    world.outside("set -e; mkdir .githooks bin; echo true > .githooks/pre-push; ln -s README.md .exrc; git add -A; git commit -qm one
        git config core.hooksPath .githooks; git switch -qc next; echo false > .githooks/pre-push; ln -sf .githooks/pre-push .exrc
        git commit -qam two; git switch -q main").ok();
    assert_eq!(world.inside("git switch -q next").stderr, "");
    assert_eq!(world.outside("git status --porcelain; cat .exrc").ok(), "false\n");
}

#[test]
fn other_hashes_and_ref_formats_and_a_second_init_change_nothing() {
    for format in ["--object-format=sha256", "--initial-branch=main"] {
        let world = team();
        world.outside(&format!("set -e; rm -rf .git; git init -q {format}; git add -A; git commit -qm one; git switch -qc next
            echo f >> {SETTINGS}; git commit -qam two; git switch -q main; git gc -q")).ok();
        let config = world.read(".git/config");
        assert_eq!(world.inside("git init -q && git switch -q next").stderr, "");
        assert_eq!(
            (world.read(SETTINGS), world.read(".git/config")),
            ("a\nb\nc\nd\ne\nf\n".into(), config)
        );
    }
}

#[test]
fn renames_and_conflicts_at_floors_and_a_moved_submodule_come_out_whole() {
    let world = team();
    world.outside("git submodule -q add ~/mate lib; sed -i s/a/mine/ .vscode/settings.json; git commit -qam \"Don't\"").ok();
    assert_eq!(
        world
            .inside("git mv .claude/commands/{a,b}.md && git mv lib moved && git commit -qm move")
            .stderr,
        ""
    );
    assert_eq!(
        world.outside("git status -s; git -C moved status -s; cat .claude/commands/b.md").ok(),
        "first\n"
    );
    assert_lacks(&world.inside("git rebase origin/team").fails(1), "quarantine");
    assert_has(&world.read(SETTINGS), "A\n=======\nmine\n>>>>>>> ");
}

#[test]
fn git_has_tidied_up_when_its_call_ends() {
    let mut world = team();
    world
        .outside("git repack -q; git commit -q --allow-empty -m two; git repack -q; git config gc.autoPackLimit 1")
        .ok();
    let mut talk = Talk::start(&mut world);
    assert_lacks(&talk.shell("git commit -q --allow-empty -m three").ok(), "still running");
    assert_eq!(world.outside("ls .git/objects/pack/*.pack | wc -l").ok(), "1\n");
}

#[test]
fn what_the_users_editor_fetches_during_a_call_is_no_commands_work() {
    let mut world = team();
    world
        .outside("cd ~/mate; echo B=2 >> .envrc; git commit -qam more; git push -q origin team")
        .ok();
    let mut talk = Talk::start(&mut world);
    talk.server.push(Step::shell("touch started; until test -e go; do sleep 0.02; done"));
    eventually("the call starts", || world.path("started").exists());
    world.outside("git fetch -q; touch go").ok();
    talk.result().ok();
    assert_eq!(talk.shell("git merge -q origin/team").ok(), "[no output]");
    assert_eq!(world.read(".envrc"), "export A=1\nB=2\n");
}

#[test]
fn a_hook_manager_asks_once_and_not_again_at_the_next_install() {
    let mut world = team();
    world.outside("git switch -q team").ok();
    world.write("install.sh", "set -e; git config core.hooksPath .husky/_; mkdir -p .husky/_; rm -f .husky/_/h; echo \"$1\" > .husky/_/h");
    let mut user = User::start(&mut world);
    user.begin(Step::shell("sh install.sh true"));
    user.answer("Let this command install git hooks?", "y");
    assert_eq!(user.result(), "[no output]");
    assert_eq!(user.run("sh install.sh true"), "[no output]");
    user.begin(Step::shell("sh install.sh planted"));
    user.answer("which a command planted?", "n");
    user.result();
    assert_eq!(world.read(".husky/_/h"), "true\n");
}

#[test]
fn a_floors_file_in_lfs_is_checked_out_whole() {
    let world = team();
    world
        .outside(
            "set -e; git lfs install --skip-repo; git switch -qc art; git lfs track '*.png'; echo picture > .claude/logo.png
            git add -A; git commit -qm art; git switch -q main",
        )
        .ok();
    world.inside("git switch -q art").ok();
    assert_eq!(world.read(".claude/logo.png"), "picture\n");
    assert_eq!(world.outside("git status --porcelain").ok(), "");
}

#[test]
fn a_program_that_opens_a_floor_to_update_it_can_read_it_and_no_more() {
    let mut world = team();
    let mut talk = Talk::start(&mut world);
    let open = format!(
        "python3 -c 'import sys; file = open(\"{SETTINGS}\", \"rb+\", 0); print(len(file.read()));"
    );
    assert_eq!(talk.shell(&format!("{open}'")).ok(), "10\n");
    assert_eq!(talk.shell(&format!("{open} exit(1)'")).is("failed"), "10\n[exit status 1]");
    for write in ["file.write(b\"x\")", "open(f\"/proc/self/fd/{file.fileno()}\", \"w\")"] {
        let said = talk.shell(&format!("{open} {write}'")).is("failed");
        assert_has(&said, r#"needs.write = [".vscode"]"#);
    }
    assert_eq!(world.read(SETTINGS), "a\nb\nc\nd\ne\n");
}

#[test]
fn what_the_users_history_holds_passes_under_another_path_and_from_the_reflog() {
    let branches = "for n in 1 3; do git switch -qc b$n main; sed -i ${n}s/$/x/ .vscode/settings.json; git commit -qam b; done; git switch -q main";
    for (prepared, line) in [
        (
            "echo mine >> .claude/commands/a.md; git commit -qam mine; git reset -q --hard HEAD~",
            "git reset -q --hard HEAD@{1}",
        ),
        (
            "git mv .vscode/settings.json .vscode/other.json; echo f >> .vscode/other.json; git commit -qam moved",
            "git merge -q --no-edit origin/team",
        ),
        ("true", "mkdir out; git archive origin/team | tar -xC out"),
        (
            &format!("{branches}; sed -i 5s/$/x/ .vscode/settings.json; git commit -qam c"),
            "git merge -q --no-edit b1 b3",
        ),
        (
            "mkdir -p ~/template/hooks; echo true > ~/template/hooks/pre-push; git config --global init.templateDir ~/template",
            "git init -q new; ls new/.git/hooks",
        ),
        (
            "git -c protocol.file.allow=always submodule -q add ~/origin.git lib; git commit -qm lib",
            "git rm -q lib && rm -rf .git/modules/lib",
        ),
        ("git clone -q . a", "rm -rf a && git clone -q . a && git -C a status -sb"),
    ] {
        let [inside, outside] = [team(), team()];
        let files = "git status --porcelain; find . -type f -not -path '*/.git/*' | sort | xargs cksum; ls .git";
        inside.outside(prepared).ok();
        outside.outside(prepared).ok();
        let ran = inside.inside(line);
        assert_lacks(&ran.stderr, "backstay");
        assert_eq!(ran.ok(), outside.outside(line).ok(), "{line}");
        assert_eq!(inside.outside(files).ok(), outside.outside(files).ok(), "{line}");
    }
}

#[test]
fn a_setting_that_was_allowed_stays_along_with_the_harmless_ones_around_it() {
    let mut world = team();
    let mut user = User::start(&mut world);
    let line = "git config log.date iso && git switch -q team && git config core.pager less";
    assert_eq!(user.allow_call(Step::shell(line), "core.pager"), "[no output]");
    let settings = "git config log.date; git config branch.team.remote; git config core.pager";
    assert_eq!(world.outside(settings).ok(), "iso\norigin\nless\n");
}

#[test]
fn the_projects_own_history_is_replaced_after_one_question() {
    let mut world = team();
    let mut user = User::start(&mut world);
    let line = "rm -rf .git && git init -q && git add -A && git commit -qm afresh";
    assert_eq!(user.allow_call(Step::shell(line), ".git/hooks"), "[no output]");
    assert_eq!(world.outside("git log --format=%s; git remote").ok(), "afresh\n");
}

#[test]
fn a_new_clone_keeps_its_remote_while_a_setting_is_held_and_a_held_file_of_the_users_is_undone() {
    let mut world = team();
    let ran = world.inside("git clone -q . a && git -C a config alias.st status");
    assert_has(&ran.stderr, "it sets alias.st");
    assert_eq!(world.outside("git -C a remote; git -C a config alias.st; true").ok(), "origin\n");

    world.write("more.cfg", "[alias]\nst = status\n");
    let mut talk = Talk::about(&mut world, "set include.path", &[]);
    talk.server.reviewer_says("allow");
    assert_has(&talk.shell("git config include.path ../more.cfg").ok(), "quarantine");
    talk.finish();
    world.undo();
    assert_eq!(world.read("more.cfg"), "[alias]\nst = status\n");
}
