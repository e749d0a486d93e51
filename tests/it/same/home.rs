//! The private layers: over the home folder, and over a project that the mode keeps read-only.

use serde_json::json;

use crate::support::talk::{Talk, opaque};
use crate::support::world::{World, assert_has, assert_lacks, binary};

#[test]
fn tools_keep_state_that_the_user_never_sees() {
    let mut world = World::new();
    world.write("~/.tool/state", "theirs\n");
    world.write("~/notes/a", "");
    let mut talk = Talk::start(&mut world);
    let line = "echo own >> ~/.tool/state; mkdir -p ~/.config/new ~/.local/state/new; echo log > ~/.config/new/log";
    assert_eq!(talk.unread(line).ok(), "[no output]");
    assert_eq!(talk.shell("cat ~/.tool/state").ok(), "own\n");
    assert_has(&talk.read("~/.config/new/log").ok(), "log");
    assert_has(
        &talk.unread("mkdir ~/results").ok(),
        "~/results was written to this conversation's private layer",
    );
    // What the user would look for, or what runs later, is refused as it always was.
    for path in ["~/notes/a", "~/report.txt", "~/.bashrc", "~/.npmrc"] {
        assert_has(
            &talk.unread(&format!("echo x >> {path}")).is("failed"),
            "blocked by the sandbox",
        );
    }
    talk.shell("echo x >> ~/.tool/state").refused("write");
    talk.server.reviewer_says("allow");
    talk.call(
        "shell",
        json!({"command": opaque("echo real >> ~/.tool/state"), "needs": {"write": ["~/.tool"]}}),
    )
    .ok();
    assert_eq!(talk.shell("cat ~/.tool/state").ok(), "theirs\nreal\n");
    talk.finish();
    assert_eq!(world.outside("cd; ls -d .config/new results report.txt .bashrc .npmrc").stdout, "");
}

#[test]
fn the_layer_shows_what_the_user_saves_and_hides_their_new_secrets() {
    let mut world = World::new();
    world.write("~/.tool/config", "old\n");
    world.configure("sandbox.read_roots = ['~/.tool']");
    let mut talk = Talk::start(&mut world);
    talk.unread("cat ~/.tool/config ~/.tool/new ~/.aws/credentials; touch ~/.tool/own").ok();
    world.outside("cd; sed -i s/old/saved/ .tool/config; echo new > .tool/new; mkdir .aws; echo made-up > .aws/credentials").ok();
    let said = talk.unread("cat ~/.tool/config ~/.tool/new; cat ~/.aws/* || true").ok();
    assert_has(&said, "saved\nnew\n");
    assert_lacks(&said, "made-up");
}

#[test]
fn a_browser_gets_a_profile_folder_of_its_own() {
    let world = World::new();
    world.write("~/.config/chromium/Cookies", "made-up");
    assert_eq!(world.inside("cd ~/.config/chromium && touch own && ls").ok(), "own\n");
    assert!(!world.path("~/.config/chromium/own").exists());
}

#[test]
fn a_link_from_the_project_into_the_layer_is_named() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let line = "mkdir -p ~/.local/share/uv/python/3 .venv; touch ~/.local/share/uv/python/3/python; ln -s ~/.local/share/uv/python/3/python .venv/";
    let said = talk.unread(line).ok();
    assert_has(
        &said,
        ".venv/python leads to ~/.local/share/uv/python/3/python, which only this conversation has",
    );
    assert_eq!(talk.shell("ln -s /usr/bin/env real").ok(), "[no output]");
}

#[test]
fn a_home_with_a_mount_in_it_gets_a_layer_too() {
    let world = World::new();
    world.write("~/.config/tool/state", "theirs\n");
    world.write("~/disk/keep", "");
    let line = format!(
        "unshare -Urm sh -c 'mount -t tmpfs none ~/disk && \"$0\" sandbox run -- sh -c \"cd; cd .config/tool; echo own >> state; cat state\"' '{}'",
        binary().display()
    );
    assert_eq!(world.outside(&line).ok(), "own\n");
    assert_eq!(world.read("~/.config/tool/state"), "theirs\n");
}

#[test]
fn in_plan_mode_tools_write_their_caches_and_nothing_else() {
    let mut world = World::new();
    world.write("a.py", "");
    world.write(".env", "made-up");
    let before = world.listing(".");
    let mut talk = Talk::with(&mut world, &["--mode", "plan"]);
    let line = "mkdir -p .ruff_cache/0 .pytest_cache && echo kept > .ruff_cache/0/a && cat .ruff_cache/0/a; cat .e* | wc -c";
    assert_has(&talk.unread(line).ok(), "kept\n0\n");
    for line in ["echo x > a.py", "touch new", "rm a.py"] {
        assert_has(&talk.unread(line).is("failed"), "In this mode the project is read-only");
    }
    talk.finish();
    assert_eq!(world.listing("."), before);
}

#[test]
fn a_program_that_is_installed_into_the_layer_is_named_and_a_tools_own_is_not() {
    let mut world = World::new();
    world.write("~/.local/bin/theirs", "");
    world.write("install.sh", "cp install.sh ~/.local/bin/mine");
    world.write("report.sh", "mkdir -p \"$1\"; echo done > \"$1/report\"");
    world.write(
        "tool.sh",
        "cd; mkdir -p .local/share/tool/9.1/bin; touch .local/share/tool/9.1/bin/tool",
    );
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("sh install.sh").ok();
    assert_has(&said, "~/.local/bin/mine was written to this conversation's private layer");
    assert_has(&talk.shell("sh report.sh ~/.reports").ok(), "~/.reports was written");
    assert_eq!(talk.shell("sh tool.sh").ok(), "[no output]");

    talk.server.reviewer_says("allow");
    let needs = json!({"write": ["~/.local/bin/mine"]});
    assert_has(&said, "needs.write = [\"~/.local/bin/mine\"]");
    talk.call("shell", json!({"command": "sh install.sh", "needs": needs})).ok();
    assert_eq!(world.read("~/.local/bin/mine"), world.read("install.sh"));

    let package =
        "cd ~/.local; mkdir -p lib/cli; touch lib/cli/main; ln -s ../lib/cli/main bin/cli";
    let said = talk.unread(package).ok();
    assert_has(&said, "~/.local/bin/cli was written");
    assert_has(&said, "install that again with needs.outside");
}

#[test]
fn a_rename_that_the_layer_refuses_is_named() {
    let mut world = World::new();
    world.write("~/.nvm/alias/default", "theirs\n");
    world.write(
        "move.py",
        "import os\nold = os.path.expanduser('~/.nvm/alias')\nos.rename(old, old + '.old')",
    );
    let said = Talk::start(&mut world).shell("python3 move.py").is("failed");
    assert_has(&said, "a rename of ~/.nvm/alias, since the private layer");
}
