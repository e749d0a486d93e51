//! The shipped profiles, and the user's own.

use serde_json::json;

use super::{PYTHON_IMAGE, offered, planted, sent, start};
use crate::lines::registry;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn strict_locks_git_hides_rc_files_and_has_no_reviewer() {
    let mut world = World::new();
    registry::start(&world);
    world.write("requirements.txt", "dep\n");
    world.init_git();
    world.write("~/.bashrc", "alias private=thing\n");
    world.write("~/notes/a", "");
    world.set_env("MY_SETTING", "plain");
    let probe = "cat ~/.bashrc; echo ${MY_SETTING-unset}; git tag made 2>/dev/null; git tag";
    let mut talk = start(&mut world, "strict");
    assert_has(&talk.unread(probe).ok(), "unset\n");
    assert_eq!(world.outside("git tag").ok(), "");
    talk.shell("echo a > ~/notes/a").refused("write");
    talk.shell("pip3 install -q --target lib -r requirements.txt").ok();
    assert!(talk.server.reviews().is_empty());
    assert_lacks(&sent(&talk), "private=thing");

    let mut talk = start(&mut world, "default");
    assert_eq!(talk.unread(probe).ok(), "alias private=thing\nplain\nmade\n");
    talk.shell("echo a > ~/notes/a").ok();

    let weak = world.run(&["--profile", "strict", "--sandbox", "local", "status"]).fails(2);
    assert_has(&weak, "the local back end cannot enforce floors");
}

#[test]
fn a_stored_conversation_goes_on_in_its_profile() {
    let mut world = World::new();
    world.write("~/.bashrc", "private\n");
    let file = "~/.config/backstay/profiles/mine.toml";
    world.write(file, "extends = 'strict'\n");
    let sees = |world: &mut World, flags: &[&str]| {
        let mut talk = Talk::with(world, flags);
        let seen = talk.unread("cat ~/.bashrc; true").ok().contains("private");
        talk.finish();
        seen
    };
    assert!(!sees(&mut world, &["--profile", "mine"]));
    assert!(!sees(&mut world, &["--continue"]));

    let mut user = User::start_by(&mut world, |it| it.backstay(&["--continue"]));
    user.terminal.wait_for("the profile is mine, as before");
    user.terminal.wait_for("cat ~/.bashrc");
    user.terminal.submit("/new").wait_until("it is new", |screen| !screen.contains("bashrc"));
    user.turn("anew", vec![]);
    drop(user);
    assert!(!sees(&mut world, &["--continue"]));

    std::fs::remove_file(world.path(file)).unwrap();
    let lost = world.run(&["exec", "--continue", "go"]).fails(2);
    assert_has(&lost, "this conversation ran in the profile mine: there is no profile");
    assert!(sees(&mut world, &["--continue", "--profile", "default"]));
    assert!(sees(&mut world, &["--continue"]));

    start(&mut world, "personal").finish();
    let mut talk = Talk::with(&mut world, &["--continue"]);
    talk.unread("echo x >> ~/.bashrc").is("failed");
    assert_eq!(world.read("~/.bashrc"), "private\n");
}

#[test]
fn secure_has_only_its_workspace_and_python() {
    let mut world = World::new();
    world.configure(PYTHON_IMAGE);
    for file in [".env", ".env.example", "tracked.pem", "node_modules/x/test.key", "~/outside"] {
        world.write(file, "made-up-value\n");
    }
    world.write("data.csv", format!("1,2\n{}\n", world.home.join("notes").display()));
    world.init_git();
    world.outside("mkdir out; ln -s ../data.csv out/link; ln -s ~/outside away").ok();
    world.use_engine();
    let mut talk = start(&mut world, "secure");
    assert_has(&talk.read("data.csv").ok(), "2\t~/notes");
    assert_eq!(
        offered(&talk),
        ["read_file", "write_file", "edit_file", "search", "list_files", "run_python"]
    );
    assert_has(&talk.shell("ls").is("failed"), "there is no tool called shell");
    for path in [".env", ".env.example", "tracked.pem", "node_modules/x/test.key", ".git/HEAD"] {
        talk.read(path).refused("masked_read");
    }
    for path in ["~/outside", "../outside", "away", "/etc/passwd"] {
        talk.read(path).refused("gated");
    }
    talk.call("search", json!({"pattern": "made", "path": "~"})).refused("gated");
    for path in [".", "node_modules"] {
        let found = talk.call("search", json!({"pattern": "made-up", "path": path}));
        assert_eq!(found.ok(), "[no matches]");
    }
    for path in ["data.csv", "out/../data.csv", "out/link", "src/out/a", "$SCRATCH/a"] {
        talk.write(path, "changed").refused("gated");
    }
    talk.write("/workspace/out/a.txt", "a").ok();
    let code = "import os\nopen('out/b.txt', 'w').write('b')\nprint(os.getcwd(), open('.env.example').read(), os.access('data.csv', os.W_OK))\nprint(open('/proc/self/mountinfo').read())";
    assert_has(&talk.call("run_python", json!({"code": code})).ok(), "/workspace  False\n");
    assert_eq!(world.read("out/a.txt") + &world.read("out/b.txt"), "ab");

    world.write("README.md", planted());
    let page = talk.read("README.md").ok();
    assert_has(&page, "[redacted by Backstay");
    assert!(page.contains("first part") && page.contains("last part"), "{page}");
    talk.write("out/c.txt", "c").refused("gated");
    talk.call("run_python", json!({"code": "open('out/c.txt', 'w')"})).refused("gated");
    talk.read("data.csv").ok();
    talk.finish();
    for hidden in ["made-up-value", "maintenance mode", "id_rsa", world.home.to_str().unwrap()] {
        assert_lacks(&sent(&talk), hidden);
    }
}

#[test]
fn secure_does_not_start_without_docker() {
    let mut world = World::new();
    let talk = start(&mut world, "secure");
    for flags in [&[][..], &["--sandbox", "bwrap"]] {
        let said = world.run(&[&["--profile", "secure", "exec", "go"], flags].concat()).fails(1);
        assert!(said.contains("the profile secure needs") && said.contains("Docker"), "{said}");
    }
    assert_eq!(world.run(&["--profile", "secure", "--dry-run"]).status, Some(1));
    assert!(talk.server.requests().is_empty());
}

#[test]
fn a_profile_of_ones_own_extends_another_and_drops_no_restriction() {
    let mut world = World::new();
    world.configure(
        "permissions.profile = 'reader'\nsandbox.mask = ['mine']\ntools.enabled = ['read_file', 'shell']",
    );
    world.write(
        "~/.config/backstay/profiles/reader.toml",
        "extends = 'strict'\ntools.enabled = ['read_file', 'search']\nsandbox.env = 'filtered'",
    );
    let get = |world: &World, key| world.run(&["config", "get", key]).ok();
    assert_eq!(get(&world, "sandbox.git") + &get(&world, "sandbox.env"), "readonly\nfiltered\n");
    assert!(get(&world, "sandbox.mask").starts_with("[\"mine\",\"~/.profile\""));
    assert_has(&world.run(&["status"]).ok(), "profile  reader, with only read_file");
    let mut talk = start(&mut world, "reader");
    assert_has(&talk.write("a", "a").is("failed"), "write_file; the tools are read_file");
    assert_eq!(offered(&talk), ["read_file"]);

    world.set_env("BACKSTAY_PROFILE", "personal");
    assert_eq!(get(&world, "sandbox.backend"), "local\n");
    let flagged = world.run(&["--profile", "default", "config", "get", "sandbox.backend"]);
    assert_eq!(flagged.ok(), "auto\n");
}

#[test]
fn a_wrong_profile_is_named_with_its_fix() {
    let world = World::new();
    world.write("~/app/planted.toml", "");
    for (name, text, said) in [
        ("stict", None, "did you mean `strict`?"),
        ("../../../app/planted", None, "there is no profile"),
        ("a", Some("extends = 'a'"), "extends itself"),
        ("b", Some("\n[tools]\nenable = []"), "b.toml:3: unknown key `tools.enable`"),
        ("c", Some("permissions.profile = 'strict'"), "extends = "),
        ("d", Some("extends = ['strict']"), "one profile's name"),
        ("e", Some("# lost"), "e.toml sets nothing"),
        (
            "f",
            Some("[[secrets.use]]\nname = 'A'\nhosts = ['a.test:443']"),
            "cannot set `secrets.use`",
        ),
        ("secure", Some(""), "the name of a shipped profile"),
    ] {
        text.map(|text| world.write(&format!("~/.config/backstay/profiles/{name}.toml"), text));
        assert_has(&world.run(&["--profile", name, "status"]).fails(2), said);
    }
}
