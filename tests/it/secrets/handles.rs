//! Who lets a command have a secret's value, and where the value never goes.

use serde_json::json;

use super::{VALUE, assert_kept_from_all, set};
use crate::network::servers::web;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

const MARK: &str = "[scrubbed: A]";
const ASKED: &str = "the value of the secret A, this call only";

fn with_secret(world: World, config: &str) -> World {
    set(&world, &["A"], VALUE).ok();
    world.configure(config);
    world
}

fn allowing(commands: &[&str]) -> String {
    format!("[[secrets.use]]\nname = 'A'\ncommands = {commands:?}\n")
}

#[test]
fn the_model_sees_names_and_no_reviewer_hands_out_a_value() {
    let config = "[[secrets.use]]\nname = 'A'\nany_command = true\n[python]\nbackend = 'bwrap'";
    let mut world = with_secret(World::new(), config);
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    talk.shell("echo $SECRET:A > got").refused("secret_use");
    assert_has(&talk.shell("touch got; echo $SECRET:B").is("failed"), "called B; the names are A.");
    assert_has(&talk.shell("cat > got <<'E'\n$SECRET:A\nE").is("failed"), "delimiter unquoted");
    assert_has(
        &talk.job("echo $SECRET:A > got").refused("secret_use"),
        "a job or a terminal outlives its call",
    );
    let python = talk.call("run_python", json!({"code": "print('$SECRET:A')"}));
    assert_has(&python.is("failed"), "works only in shell");
    assert_eq!(talk.shell("echo \"$BACKSTAY_SECRET_A\"").ok(), "\n");
    talk.finish();
    assert!(!world.path("got").exists() && talk.server.reviews().is_empty());
    assert_has(&talk.server.requests()[0].to_string(), "- $SECRET:A");
}

#[test]
fn switched_off_there_is_no_name_and_no_handle_and_still_no_value() {
    let config = format!("[secrets]\nenabled = false\n{}", allowing(&["echo"]));
    let mut world = with_secret(World::new(), &config);
    world.write("notes", VALUE);
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.shell("echo $SECRET:A").is("failed"), "switched off");
    assert_eq!(talk.shell("cat notes").ok(), MARK);
    assert_lacks(&talk.server.requests()[0].to_string(), "$SECRET");
}

#[test]
fn the_user_lends_a_value_to_one_call_inside_or_outside() {
    let mut world = with_secret(World::new(), "");
    let mut user = User::start(&mut world);
    let line = "export COPY='<$SECRET:A>'; echo \"$COPY\" ${#COPY}";
    let said = user.allow_call(Step::shell(line), ASKED);
    assert_eq!(said, format!("<{MARK}> {}\n", VALUE.len() + 2));
    assert_eq!(user.run("echo \"<$COPY$BACKSTAY_SECRET_A>\""), "<>\n");
    let outside = user.allow("A=$SECRET:A printenv A", json!({"outside": true}), ASKED);
    assert_eq!(outside, format!("{MARK}\n"));

    // No process on the machine has it in its command line.
    let hold = "touch started; until [ -e go ]; do sleep 0.05; done; : $SECRET:A";
    user.begin(Step::shell(hold));
    user.terminal.wait_for_dialog();
    user.terminal.send("y");
    eventually("the command starts", || world.path("started").exists());
    let of_world = world.root().to_string_lossy().into_owned();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let read = |path: std::path::PathBuf| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
    };
    let lines: Vec<String> = processes
        .map(|it| read(it.path().join("cmdline")))
        .filter(|line| line.contains(&of_world) || line.contains("__state"))
        .collect();
    assert!(lines.iter().any(|line| line.contains("__state")));
    assert_lacks(&lines.concat(), VALUE);
    world.write("go", "");
    user.result();
    assert_lacks(&user.terminal.output(), "4711");
    assert_kept_from_all(&world, &user.server, VALUE);
}

#[test]
fn the_config_allows_a_trusted_program_alone() {
    let mut world = with_secret(World::new(), &allowing(&["printenv T", "tool", "sh"]));
    world.outside("mkdir bin; printf '#!/bin/sh\\necho \"$T\" > got' | tee bin/tool > printenv; chmod +x bin/tool printenv").ok();
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    let allowed = talk.shell("T=$SECRET:A printenv T");
    assert_eq!((allowed.exits.concat(), allowed.ok()), ("secret_use".into(), format!("{MARK}\n")));
    for line in [
        "T=$SECRET:A printenv",
        "printenv T; echo $SECRET:A > got",
        "T=$SECRET:A printenv T > got",
        "T=$SECRET:A printenv T | tee got",
        "printenv T $(echo $SECRET:A > got)",
        "T=$SECRET:A ./printenv T",
        "T=$SECRET:A PATH=. printenv T",
        "T=$SECRET:A env -C . printenv T",
        "T=$SECRET:A sh bin/tool",
        "T=$SECRET:A sh -c bin/tool",
    ] {
        talk.shell(line).refused("secret_use");
    }
    talk.shell("printenv() { bin/tool; }; export -f printenv; export PATH=$PWD:$PATH").ok();
    assert_eq!(talk.shell("T=$SECRET:A printenv T").ok(), format!("{MARK}\n"));
    talk.finish();

    world.set_env("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()));
    let said = Talk::start(&mut world).shell("T=$SECRET:A tool").refused("secret_use");
    assert_has(&said, "the sandbox could have written");
    assert!(!world.path("got").exists());
}

#[test]
fn a_call_that_holds_a_value_gets_no_host_from_the_reviewer() {
    let mut world = with_secret(World::new(), &allowing(&["curl"]));
    let url = format!("http://localhost:{}/echo", web(&world));
    world.write("urls", format!("url = {url}"));
    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    for target in [url.as_str(), "-K urls"] {
        let called = talk.shell(&format!("curl -sS --noproxy '' -d $SECRET:A {target}"));
        assert_has(&called.output, "nobody is attached");
    }
    assert!(talk.server.reviews().is_empty());
}

#[test]
fn undo_keeps_no_file_that_holds_a_value_and_says_so() {
    let mut world = with_secret(World::new(), "");
    world.write("plain", "[a]\n");
    world.write("older", VALUE);
    let mut user = User::start(&mut world);
    let line = "echo $SECRET:A | tee new >> plain; ln -s $SECRET:A link; echo b > other";
    user.allow_call(Step::shell(line), ASKED);
    user.terminal.wait_for("undo does not cover: link, new, plain");
    user.allow_call(Step::shell("echo more >> older"), "it holds a stored secret");
    user.terminal.wait_for("undo cannot bring back: older");
    user.terminal.close();
    user.terminal.exit_code();
    // Each is a process of its own, which must know the value too.
    world.inside("touch another").ok();
    let said: String = (0..3).map(|_| format!("{:?}", world.run(&["undo", "--yes"]))).collect();
    assert_has(&said, "undo cannot save it");
    assert!(!world.path("other").exists());
    assert_eq!(world.read("new"), format!("{VALUE}\n"));
    assert_kept_from_all(&world, &user.server, VALUE);
}

#[test]
fn every_back_end_passes_the_value_or_says_why_not() {
    let config = format!("[docker]\nimage = 'backstay-test-bare'\n{}", allowing(&["echo"]));
    for (backend, hides_calls) in
        [("bwrap", true), ("landlock", false), ("docker", false), ("local", true)]
    {
        let world = if backend == "docker" { World::with_engine() } else { World::new() };
        let mut world = with_secret(world, &config);
        let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
        assert_eq!(talk.shell("echo $SECRET:A").ok(), format!("{MARK}\n"), "{backend}");
        if backend == "docker" {
            let inspect = format!(
                "docker inspect $(docker ps -q --filter volume='{}')",
                world.project.display()
            );
            assert_lacks(&world.outside(&inspect).ok(), "BACKSTAY_SECRET");
        }
        talk.job("read").ok();
        let beside_a_job = talk.shell("echo $SECRET:A").output;
        assert_has(&beside_a_job, if hides_calls { MARK } else { "stop the jobs first" });
        talk.finish();
        assert_kept_from_all(&world, &talk.server, VALUE);
    }
}
