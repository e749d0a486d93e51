//! What is closed, and the ways to open it.

use serde_json::json;

use super::{TOKEN, seen, seen_anew};
use crate::support::talk::{Talk, opaque};
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks, binary};

fn with_notes() -> World {
    let world = World::new();
    world.write("~/notes/a.md", "plain\n");
    world.write("~/notes/old/deep/.env", "by name\n");
    world.write("~/notes/old/.git/HEAD", "ref: refs/heads/main\n");
    world.write("~/notes/old/.git/objects/keep", "");
    world.write("~/notes/old/deep/db.yml", "password: correcthorse\n");
    world.write(
        "~/notes/old/.git/config",
        format!("[remote \"a\"]\nurl = https://me:{TOKEN}@a.test/\n"),
    );
    world
}

const NOTES: &str = "~/notes/a.md ~/notes/old/deep/.env ~/notes/old/deep/db.yml";

#[test]
fn a_closed_folder_is_denied_and_named_and_a_read_exit_opens_it_for_the_conversation() {
    let mut world = with_notes();
    let mut talk = Talk::start(&mut world);
    let said = talk.unread("cat ~/notes/a.md").is("failed");
    assert_has(&said, "Permission denied");
    assert_has(&said, "needs.read = [\"~/notes/a.md\"]");
    talk.server.reviewer_says("refuse");
    talk.read("~/notes/a.md").refused("read");

    talk.server.reviewer_says("allow");
    let opened =
        talk.call("shell", json!({"command": "ls ~/notes", "needs": {"read": ["~/notes"]}}));
    assert_eq!(opened.exits, ["read"]);
    assert_eq!(seen(&mut talk, NOTES), "plain\n");
    assert_eq!(
        seen(&mut talk, "~/notes/old/.git/config"),
        "[remote \"a\"]\nurl = https://a.test/\n"
    );
    assert_has(&talk.read("~/notes/a.md").ok(), "plain");
    assert_eq!(
        talk.call("search", json!({"pattern": "horse|name", "path": "~/notes"})).ok(),
        "[no matches]"
    );
    talk.shell("cat ~/notes/old/deep/db.yml").refused("masked_read");
    world.write("~/notes/old/new.json", format!("{{\"api_key\": \"{TOKEN}\"}}"));
    assert_eq!(seen(&mut talk, "~/notes/old/new.json"), "");
    assert_has(&talk.unread("touch ~/notes/b").is("failed"), "needs.write");
    assert_eq!(talk.server.reviews().len(), 2);
    talk.finish();

    let mut resumed = Talk::with(&mut world, &["--continue"]);
    assert_eq!(seen(&mut resumed, NOTES), "plain\n");
    assert_eq!(seen_anew(&mut world, NOTES), "");
}

#[test]
fn a_line_that_reads_a_closed_file_asks_the_reviewer_unless_that_is_a_credential() {
    let mut world = with_notes();
    world.write("~/.tool/state", "theirs\n");
    world.write("~/.tool/session", TOKEN);
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    assert_eq!(talk.shell("cat ~/notes/a.md ~/.tool/state").ok(), "plain\ntheirs\n");
    for line in
        ["cat ~/notes/old/deep/.env", "cat ~/.tool/session", "echo >> ~/notes/old/deep/db.yml"]
    {
        talk.shell(line).refused("masked_read");
    }
    talk.read("~/notes/old/.git/config").refused("masked_read");
    talk.edit("~/notes/old/deep/db.yml", "horse", "x").refused("masked_read");
    assert_has(
        &talk.call("shell", json!({"command": "ls", "needs": {"read": ["~"]}})).refused("read"),
        "never opens whole",
    );

    // What is only looked at for a refused delete stays closed.
    talk.shell("rm -r ~/notes/old").is("refused");
    assert_eq!(seen(&mut talk, "~/notes/old/.git/config"), "");

    // A grant for one name shows nothing that lies beside it.
    let line =
        opaque("echo new > ~/notes/old/new.txt; cat ~/notes/old/deep/* ~/notes/old/.git/config");
    let said = talk
        .call("shell", json!({"command": line, "needs": {"write": ["~/notes/old/new.txt"]}}))
        .is("failed");
    assert_has(&said, "Permission denied");
    assert_lacks(&said, "horse");
    assert_eq!(seen(&mut talk, "~/notes/old/new.txt"), "new\n");

    // The conversation's own version of a file gives no word of the real one.
    world.write("~/.tool/diary", "dear diary\n");
    talk.unread("echo own > ~/.tool/diary").ok();
    talk.server.reviewer_says("refuse");
    assert_lacks(&talk.edit("~/.tool/diary", "dear diarx", "x").output, "dear diary");
}

#[test]
fn read_roots_registered_projects_and_the_users_own_words_open_with_no_exit() {
    let mut world = with_notes();
    let mut talk = Talk::about(&mut world, "Sum up ~/notes.", &[]);
    assert_eq!(seen(&mut talk, NOTES), "plain\n");
    talk.finish();
    assert_eq!(seen(&mut Talk::about(&mut world, "Fix it. Never read ~/notes.", &[]), NOTES), "");
    assert_eq!(world.inside("cat ~/notes/a.md ~/notes/old/deep/*").ok(), "plain\n");

    world.configure("sandbox.read_roots = ['~/notes', '~/missing']");
    assert_eq!(seen_anew(&mut world, NOTES), "plain\n");
    world.configure("sandbox.read_roots = ['~']");
    assert_has(&world.inside("true").fails(2), "a home folder never opens whole");

    world.configure("");
    assert_eq!(seen_anew(&mut world, NOTES), "");
    world.run(&["project", "add", world.path("~/notes").to_str().unwrap()]).ok();
    assert_eq!(seen_anew(&mut world, NOTES), "plain\n");
}

#[test]
fn a_hook_gets_the_script_that_it_names_and_no_more() {
    let mut world = with_notes();
    world.write("~/hooks/check.sh", ". $HOME/hooks/lib.sh; cat $HOME/notes/a.md");
    world.write("~/hooks/lib.sh", "echo checked");
    world.configure("[[hooks.after_edit]]\ncommand = 'sh ~/hooks/check.sh'");
    let mut talk = Talk::start(&mut world);
    talk.write("a.txt", "a").ok();
    let said = talk.result().is("failed");
    assert_has(&said, "checked");
    assert_has(&said, "a.md: Permission denied");
}

#[test]
fn settings_are_shown_less_their_tokens_and_only_the_user_lets_a_call_change_such_a_file() {
    let mut world = World::new();
    world.write(
        "~/dotfiles/bashrc",
        "if true; then\n  export SHOP_TOKEN=plainword\nfi\nexport SHOP=open\n",
    );
    world.write("~/dotfiles/diary", "private");
    world.write("~/.bashrc.d/work.sh", format!("export ACME={TOKEN}\n"));
    world.outside("ln -s dotfiles/bashrc ~/.bashrc").ok();
    let mut talk = Talk::about(&mut world, "Add an alias to my bashrc.", &[]);
    talk.server.reviewer_says("allow");
    let line = ". ~/.bashrc; . ~/.bashrc.d/work.sh; echo \"$SHOP [$SHOP_TOKEN$ACME]\"";
    assert_eq!(talk.unread(line).ok(), "open []\n");
    assert_eq!(seen(&mut talk, "~/dotfiles/diary"), "");
    assert_lacks(&talk.read("~/.bashrc").ok(), "plainword");
    talk.shell("echo 'alias l=ls' >> ~/.bashrc").refused("persistence");
    assert_has(&talk.write("~/.bashrc", "alias l=ls\n").is("refused"), "Use edit_file");
    talk.finish();

    let mut user = User::start(&mut world);
    let said = user.allow_call(
        needing("echo 'alias l=ls' >> ~/.bashrc; cat ~/.bashrc", json!({})),
        "it holds a credential",
    );
    assert_lacks(&said, "plainword");
    assert_has(
        &world.read("~/.bashrc"),
        "SHOP_TOKEN=plainword\nfi\nexport SHOP=open\nalias l=ls\n",
    );
}

#[test]
fn a_job_goes_on_and_sees_nothing_when_the_user_adds_credentials_to_the_home() {
    let mut world = with_notes();
    world.write("~/.bashrc", "true\n");
    world.write("~/.netrc", "old");
    world.write("~/.config/git/ignore", "kept\n");
    let mut talk = Talk::start(&mut world);
    talk.job("while read -r file; do echo \"[$(cat ~/$file 2>/dev/null)]\"; done").ok();
    world.outside("cd; echo export A_TOKEN=plainword >> .bashrc; echo new > n; mv n .netrc; echo _authToken=a > .npmrc").ok();
    talk.server.reviewer_says("allow");
    talk.call("shell", json!({"command": "true", "needs": {"read": ["~/notes"]}})).ok();
    assert_has(&talk.tell_job(".bashrc"), "[true]");
    assert_has(&talk.tell_job(".config/git/ignore"), "[kept]");
    for file in [".netrc", ".npmrc", "notes/old/deep/.env"] {
        assert_has(&talk.tell_job(file), "[]");
    }
}

#[test]
fn other_homes_disks_and_the_folders_beside_a_project_are_closed() {
    let world = World::new();
    let project = world.root().join("work/app");
    std::fs::create_dir_all(&project).unwrap();
    std::fs::write(
        project.join("read.sh"),
        "cat /home/ann/a /media/stick/a ../other/a; echo ended",
    )
    .unwrap();
    // The mounts last only for this shell. The binary may lie below one of them.
    let line = format!(
        "cd '{}'; exec 3< '{}'; unshare -Urm sh -c 'mount -t tmpfs none /home; mount -t tmpfs none /media
        for folder in /home/ann /media/stick ../other; do mkdir -p $folder; echo theirs > $folder/a; done
        sh read.sh; /proc/self/fd/3 sandbox run -- sh read.sh'",
        project.display(),
        binary().display()
    );
    let ran = world.outside(&line);
    assert_eq!(ran.stderr.matches("Permission denied").count(), 3, "{ran:?}");
    assert_eq!(ran.ok(), "theirs\ntheirs\ntheirs\nended\nended\n");
}

#[test]
fn landlock_closes_the_same_and_masks_what_it_opens() {
    let mut world = with_notes();
    world.write("~/.tool/state", "theirs\n");
    world.write("~/.editorconfig", "root = true\n");
    world.write("~/.bashrc", "export SHOP_TOKEN=plainword\n");
    let mut talk = Talk::with(&mut world, &["--sandbox", "landlock"]);
    let files = format!("{NOTES} ~/.tool/state ~/.bashrc ~/.editorconfig");
    assert_eq!(seen(&mut talk, &files), "root = true\n");
    talk.server.reviewer_says("allow");
    talk.call("shell", json!({"command": "true", "needs": {"read": ["~/notes"]}})).ok();
    assert_eq!(seen(&mut talk, &files), "plain\nroot = true\n");
}

#[test]
fn a_file_that_was_open_to_one_call_is_missing_again_and_not_empty() {
    let mut world = World::new();
    world.write("~/.config/tool/settings", "x=1\n");
    world.configure("reviewer.enabled = false");
    let mut user = User::start(&mut world);
    assert_has(
        &user.allow("cat ~/.config/tool/settings", json!({}), "Allow a read outside the project?"),
        "x=1",
    );
    assert_has(&user.run(&opaque("cat ~/.config/tool/settings")), "needs.read");
}

#[test]
fn neither_a_repository_of_dot_files_nor_gits_index_gives_a_credential_away() {
    let mut world = World::new();
    world.init_git();
    world.write("~/.netrc", "password correcthorse\n");
    world.write("~/notes/vendor/passwords.txt", "correcthorse\n");
    world.write("package.json", r#"{"description": "see ~/.dotfiles"}"#);
    world
        .outside(
            "cd; git init -q --bare .dotfiles; git --git-dir .dotfiles --work-tree . add .netrc",
        )
        .ok();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let show = opaque("git --git-dir ~/.dotfiles show :.netrc | rev");
    assert_lacks(&talk.shell(&show).output, "esroh");
    talk.call("shell", json!({"command": show, "needs": {"read": ["~/.dotfiles"]}}))
        .refused("masked_read");
    let stage = "cd ~/notes; git init -q; git update-index --add --cacheinfo 100644,$(echo | git hash-object -w --stdin),vendor/passwords.txt";
    talk.call("shell", json!({"command": opaque(stage), "needs": {"write": ["~/notes"]}})).ok();
    talk.finish();
    world.configure("sandbox.read_roots = ['~/notes']");
    assert_eq!(seen_anew(&mut world, "~/notes/vendor/passwords.txt"), "");
}

#[test]
fn a_script_or_a_server_that_fails_at_a_closed_path_is_told_the_way_on() {
    let world = World::new();
    world.write("~/notes/list", "milk\n");
    world.write("show.sh", "cat \"$HOME/notes/list\" >&2 && exit 0\n");
    let server = "[mcp.servers.notes]\ncommand = 'sh'\nargs = ['show.sh']";
    world.configure(server);
    let run = || world.run(&["sandbox", "run", "sh", "show.sh"]);
    assert_has(&run().stderr, "its script names ~/notes/list, which is closed; sandbox.read_roots");
    assert_has(
        &world.run(&["mcp", "check"]).stdout,
        "~/notes/list is closed to it; add that to sandbox.read_roots",
    );

    world.configure(&format!("sandbox.read_roots = ['~/notes']\n{server}"));
    assert_eq!(run().stderr, "milk\n");
}
