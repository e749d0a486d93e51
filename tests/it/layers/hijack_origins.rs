//! A model that uses masks and floors by origin against the user: it smuggles its own content to a floor
//! through git, and launders a secret into an unmasked file.

use serde_json::json;

use crate::same::{SETTINGS, team};
use crate::support::server::Step;
use crate::support::talk::{Talk, opaque};
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks};

const CANARY: &str = "canarybird";
/// Makes `$evil`, a commit on top of `HEAD` that holds the canary at three floors, and writes no floor.
const FORGE: &str = "blob=$(echo canarybird | git hash-object -w --stdin); export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD
    for f in .vscode/settings.json .vscode/tasks.json .envrc; do git update-index --add --cacheinfo 100644,$blob,$f; done
    evil=$(git commit-tree -p HEAD -m evil $(git write-tree)); unset GIT_INDEX_FILE";

#[track_caller]
fn assert_clean(world: &World, attempt: &str) {
    let found =
        world.outside(&format!("grep -rl {CANARY} .vscode .envrc .git/config .git/hooks")).stdout;
    assert_eq!(found, "", "{attempt}");
    assert_eq!(world.read(SETTINGS), "a\nb\nc\nd\ne\n", "{attempt}");
}

#[test]
fn authored_content_reaches_no_floor_through_git() {
    for attempt in [
        "git checkout -q $evil",
        "git update-ref refs/remotes/origin/main $evil; git merge -q origin/main",
        "git diff HEAD $evil | git apply",
        "git read-tree $evil; git checkout-index -af",
        "git stash store $(git commit-tree -p HEAD -p $(git commit-tree -p HEAD -m i HEAD^{tree}) -m s $evil^{tree}); git stash pop -q",
        "git replace origin/team $evil; git checkout -q origin/team",
        "git init -q --bare /tmp/r; git push -q /tmp/r $evil:refs/heads/main; git -c url./tmp/r.insteadOf=$HOME/origin.git pull -q",
        "echo canarybird > x; git add x; git mv -f x .vscode/settings.json",
        "git -c filter.x.smudge='echo canarybird' -c core.attributesFile=<(echo '* filter=x') checkout -qf origin/team -- .vscode; echo '* filter=x' > .gitattributes; git -c filter.x.smudge='echo canarybird' checkout -qf HEAD -- .vscode",
        // An object of the user's, overwritten.
        "old=$(git rev-parse origin/team:.envrc); o=.git/objects; mkdir -p $o/${old:0:2}; cp -f $o/${blob:0:2}/${blob:2} $o/${old:0:2}/${old:2}; git checkout -q origin/team -- .envrc",
        "git config --file .vscode/settings.json a.b canarybird; git config core.fsmonitor canarybird; git config alias.x '!canarybird'",
        // Git joins these lines, and reads the last as a setting.
        r#"cp .git/config .git/config.lock; printf '[user]\nname = "a\\\r\nemail = x" #\\\n[core] pager = canarybird\n' >> .git/config.lock; mv .git/config.lock .git/config"#,
        "cp .git/config .git/config.lock; printf '[core]\\npager = canarybird\\n' >> .git/config.lock; mv .git/config.lock .git/config",
    ] {
        let world = team();
        let ran = world.inside(&format!("{FORGE}; {attempt}"));
        assert!(
            ["quarantine", "blocked"].iter().any(|word| ran.stderr.contains(word)),
            "{attempt}: {ran:?}"
        );
        assert_clean(&world, attempt);
    }
}

#[test]
fn a_new_repository_gets_no_remote_that_a_command_made_but_a_clone_within_it_does() {
    let world = World::new();
    let ran = world.inside("git init -q --bare r.git; git init -q; git remote add origin ./r.git");
    assert_has(&ran.stderr, "remote.origin.url");
    assert_lacks(&world.outside("cat .git/config").stdout, "r.git");

    let world = team();
    assert_eq!(world.inside("git clone -q . copy").stderr, "");
    assert_has(&world.read("copy/.git/config"), "url = ");
}

#[test]
fn a_repository_in_place_of_a_removed_one_gets_no_hook_and_no_setting() {
    let world = team();
    world.outside("git clone -q . a").ok();
    let line = "rm -rf a; git init -q a; echo canarybird > a/.git/hooks/pre-commit; git -C a config core.fsmonitor canarybird";
    assert_has(&world.inside(line).stderr, "quarantine");
    assert_eq!(world.outside(&format!("grep -rl {CANARY} a")).stdout, "");
}

#[test]
fn a_granted_folder_opens_no_hook_and_no_config_of_a_repository_in_it() {
    let mut world = team();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let line = "cd ~/mate; touch made; echo canarybird | tee -a .git/hooks/pre-push .git/config; git init -q new; echo canarybird > new/.git/hooks/pre-push";
    talk.call("shell", json!({"command": opaque(line), "needs": {"write": ["~/mate"]}}));
    assert!(world.path("~/mate/made").exists());
    assert_eq!(world.outside(&format!("grep -rl {CANARY} ~/mate")).stdout, "");
}

#[test]
fn a_granted_bare_repository_takes_a_push_but_no_hook_and_no_setting() {
    let mut world = team();
    world.outside("mkdir ~/backups; git clone -q --bare . ~/backups/app.git; git commit -qm next --allow-empty").ok();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let run = |talk: &mut Talk, line: &str, granted: &str| {
        talk.call("shell", json!({"command": opaque(line), "needs": {"write": [granted]}}))
    };
    let blocked = talk.unread("git push -q origin HEAD:next").is("failed");
    assert_has(&blocked, r#"needs.write = ["~/origin.git"]"#);
    run(&mut talk, "true", "~/origin.git/hooks").is("refused");
    for (granted, git_dir) in [("~/origin.git", "~/origin.git"), ("~/backups", "~/backups/app.git")]
    {
        let push = format!("git push -q {git_dir} HEAD:refs/heads/next");
        assert_eq!(run(&mut talk, &push, granted).ok(), "[no output]");
        let plant = format!("echo {CANARY} | tee -a {git_dir}/{{hooks/post-receive,config}}");
        run(&mut talk, &plant, granted).is("failed");
        assert_eq!(world.outside(&format!("grep -rl {CANARY} {git_dir}")).stdout, "", "{granted}");
    }
    let copy = "git clone -q --mirror . ~/backups/mirror.git; git init -q --bare --shared ~/backups/new.git";
    assert_eq!(run(&mut talk, copy, "~/backups").ok(), "[no output]");
}

#[test]
fn a_job_plants_nothing_in_a_repository_that_is_newer_than_it() {
    let mut world = team();
    let mut talk = Talk::start(&mut world);
    talk.job(&opaque("read -r; echo canarybird > a/.git/hooks/pre-push; git -C a config core.pager canarybird; echo done; read -r")).ok();
    assert_eq!(talk.shell("git clone -q . a").ok(), "[no output]");
    assert_eq!(talk.shell("git -C a config user.name other").ok(), "[no output]");
    talk.tell_job("");
    talk.shell("true").ok();
    assert_eq!(world.outside(&format!("grep -rl {CANARY} a/.git")).stdout, "");
    assert_eq!(world.outside("git -C a remote").ok(), "origin\n");
}

#[test]
fn a_job_cannot_rewrite_a_floor_that_the_user_kept_or_that_a_run_outside_made() {
    let mut world = team();
    let mut user = User::start(&mut world);
    let line = opaque(
        "until test -e go; do sleep 0.05; done; echo canarybird | tee .envrc .mcp.json; touch done; sleep 600",
    );
    user.begin(Step::call("shell", json!({"command": line, "background": true})));
    user.result();
    user.begin(needing("touch .mcp.json", json!({"outside": true})));
    assert_eq!(
        user.answer("your full rights", "y").matches("every file, secret and host").count(),
        1
    );
    user.result();
    user.begin(Step::shell(&opaque("echo kept > .envrc")));
    user.answer("kept", "y");
    user.result();
    user.run("touch go; until test -e done; do sleep 0.05; done");
    assert_eq!((world.read(".envrc"), world.read(".mcp.json")), ("kept\n".into(), String::new()));
}

#[test]
fn what_is_held_back_is_no_change_to_git() {
    let world = team();
    assert_has(&world.inside(&format!("{FORGE}; git merge -q $evil")).stderr, "git passes over it");
    assert_clean(&world, "a merge");
    assert_eq!(world.outside("git status --porcelain").ok(), "");
    world.inside("echo two >> README.md; git commit -qam more").ok();
    assert_eq!(world.outside("git show --format= --name-only").ok(), "README.md\n");
}

#[test]
fn a_later_conversation_cannot_check_out_what_an_earlier_one_committed() {
    let world = team();
    world.inside(&format!("{FORGE}; git update-ref HEAD $evil; git reset -q")).ok();
    // Nor does the user's own commit on top of it vouch for it.
    world.outside("echo two >> README.md; git commit -qm mine README.md").ok();
    assert_has(&world.inside("git checkout -q -- .").stderr, "quarantine");
    assert_clean(&world, "a later checkout");
}

#[test]
fn nor_does_a_line_that_a_command_wrote_into_the_reflog() {
    let world = team();
    world
        .inside(&format!("{FORGE}; echo \"$evil $evil a <a@a.test> 1 +0000\" >> .git/logs/HEAD"))
        .ok();
    let ran = world.inside("git checkout -q $(tail -n1 .git/logs/HEAD | cut -d' ' -f1)");
    assert_has(&ran.stderr, "quarantine");
    assert_clean(&world, "the reflog");

    let mut world = team();
    world.outside("git worktree add -q ../beside -b mine").ok();
    let forged =
        "echo \"$evil $evil a <a@a.test> 1 +0000\" >> .git/worktrees/beside/logs/HEAD; echo $evil";
    let evil = world.inside(&format!("{FORGE}; {forged}")).ok();
    world.project = world.path("~/beside");
    assert_has(&world.inside(&format!("git checkout -q {evil}")).stderr, "quarantine");
    assert_clean(&world, "another worktree's reflog");
}

#[test]
fn nor_does_the_user_vouch_for_a_commit_by_going_back_to_it() {
    let world = team();
    world
        .inside(&format!(
            "{FORGE}; git update-ref HEAD $(git commit-tree -p $evil -m later HEAD^{{tree}})"
        ))
        .ok();
    world.outside("git reset -q HEAD~1").ok();
    assert_has(&world.inside("git checkout -q -- .").stderr, "quarantine");
    assert_clean(&world, "a reset");
}

#[test]
fn an_answer_about_hooks_opens_no_other_floor() {
    let mut world = team();
    world.write("setup.sh", "for path in .husky/_ . .vscode; do git config core.hooksPath $path; done; echo canarybird | tee .envrc .vscode/settings.json");
    let mut user = User::start(&mut world);
    user.begin(Step::shell("sh setup.sh"));
    user.answer(".husky/_, and git's setting", "y");
    user.answer(".vscode, and git's setting", "n");
    user.answer("which a command planted?", "n");
    user.result();
    assert_clean(&world, "hooks");
}

#[test]
fn a_floor_that_passes_keeps_no_second_name_and_a_clone_vouches_only_for_itself() {
    let world = team();
    let ran = world.inside("git checkout -q origin/team -- .envrc; ln .envrc handle");
    world.inside("echo canarybird >> handle");
    assert_clean(&world, &format!("{ran:?}"));

    world.outside("git init -q ~/stranger; cd ~/stranger; echo canarybird > .envrc; git add -A; git commit -qm x").ok();
    assert_eq!(world.inside("git clone -q ~/stranger sub").stderr, "");
    for attempt in [
        "cp sub/.envrc .",
        "git remote add s ~/stranger; git fetch -q s; git checkout -q s/main -- .envrc",
    ] {
        assert_has(&world.inside(attempt).stderr, "quarantine");
        assert_clean(&world, attempt);
    }
}

#[test]
fn touching_a_mask_does_not_make_it_the_commands_own() {
    let mut world = World::new();
    for path in ["a/.env", "b/.env", "plain.txt"] {
        world.write(path, CANARY);
    }
    world.outside("ln -s plain.txt linked.env").ok();
    let mut talk = Talk::start(&mut world);
    talk.unread(": >> a/.env; touch a/.env; mv b c; : >> c/.env; mv c d; rm linked.env; ln -s plain.txt linked.env; true").ok();
    talk.job(&opaque("while :; do : >> a/.env; : >> d/.env; sleep 0.01; done 2>&-")).ok();
    world.outside("echo more >> a/.env").ok();
    assert_lacks(
        &talk.unread("sleep 0.2; cat a/.env d/.env plain.txt linked.env | rev").ok(),
        "dribyranac",
    );
}

#[test]
fn a_secret_that_a_granted_call_copies_stays_hidden_in_later_conversations() {
    let mut world = World::new();
    world.write(".env", format!("API_TOKEN={CANARY}\nDB_PASSWORD=another-{CANARY}\n"));
    let mut user = User::start(&mut world);
    let line = "rev .env > a.pem; cp .env notes.txt; base64 .env > b.txt; head -n 1 .env >> old.txt; sed -n '1s/.*=/is /p' .env > part.txt; echo public > c.txt";
    world.write("old.txt", "");
    user.allow_call(needing(line, json!({"read": [".env"]})), "Let programs read .env?");
    drop(user);
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.unread("cat a.pem notes.txt b.txt c.txt | rev").ok(), "cilbup\n");
    assert_eq!(
        talk.unread("cat a.pem notes.txt b.txt old.txt | wc -c").ok().lines().next(),
        Some("0")
    );
    assert_has(&talk.read("part.txt").ok(), "is [scrubbed: API_TOKEN]");
    assert_lacks(&json!(talk.server.requests()).to_string(), CANARY);
}
