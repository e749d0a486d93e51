//! `sandbox explain --commands`, and through it each kind of prediction.

use serde_json::Value;

use crate::support::world::{Ran, World, assert_has};

fn explain(world: &World, input: impl AsRef<[u8]>) -> Vec<Value> {
    let file = std::fs::File::open(world.write("~/commands", input)).unwrap();
    let mut command = world.backstay(&["sandbox", "explain", "--commands", "-", "--json"]);
    let output = Ran::from(command.stdin(file).output().unwrap()).ok();
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn in_short(found: &Value) -> String {
    let exit = |exit: &Value| {
        let text = |field: &str| exit[field].as_str().unwrap().to_owned();
        let mark = match &*text("judge") {
            "nobody" => " !",
            "user" => " ?",
            _ => "",
        };
        format!("{} {}{mark}", text("kind"), text("resource"))
    };
    let exits = found["exits"].as_array().unwrap().iter().map(exit);
    exits
        .chain(found["opaque"].as_bool().unwrap().then(|| "opaque".into()))
        .chain((found["answer"] == "refuse" && found["why"].is_string()).then(|| "refused".into()))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn each_line_has_its_exits_and_none_is_run() {
    let mut world = World::new();
    world.init_git();
    for path in [
        ".env",
        ".env.example",
        "src/a",
        "tls.key",
        "~/notes/a.md",
        "~/dotfiles/zshrc",
        "~/db.sock",
        "~/made-up-agent",
    ] {
        world.write(path, "made-up\n");
    }
    let setup = "ln -s ~/notes out; ln -s dotfiles/zshrc ~/.zshrc; git remote add origin https://git.test/a; git remote add here ../bare.git
        git remote add short s:a; git config url.git@ssh.test:.insteadOf s:; git config --global credential.helper store; git config tag.gpgSign true";
    world.outside(setup).ok();
    world.configure("[network]\nallow = [\"allowed.test:443\", \"127.0.0.1:5432\"]\n");
    world.set_env("SSH_AUTH_SOCK", world.path("~/made-up-agent"));
    let rows =
        include_str!("cases.txt").lines().filter(|row| !row.is_empty() && !row.starts_with('#'));
    let cases: Vec<(&str, &str)> = rows.map(|row| row.rsplit_once(" =>").unwrap()).collect();
    let before = world.listing("~/notes");
    let found =
        explain(&world, cases.iter().map(|(line, _)| format!("{line}\n")).collect::<String>());
    assert_eq!(found.len(), cases.len());
    let wrong = cases
        .iter()
        .zip(&found)
        .filter(|((_, expected), found)| in_short(found) != expected.trim());
    let wrong: Vec<String> =
        wrong.map(|((line, _), found)| format!("{line} => {}", in_short(found))).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(world.listing("~/notes"), before);
}

#[test]
fn any_line_gets_one_answer_also_with_no_project_and_no_sandbox() {
    let world = World::unregistered();
    world.write(".env", "made-up");
    let huge = format!("ls {}\n", "a".repeat(3 << 20));
    let input =
        [b"\ntouch a /tmp/a ~/.cache/a\r\ntouch ~/\xff\n\0\n", huge.as_bytes(), b"cat .env"]
            .concat();
    for has_sandbox in [true, false] {
        if !has_sandbox {
            world.stand_in_bwrap("exit 1");
        }
        let found = explain(&world, &input);
        assert_eq!(found[1]["answer"], if has_sandbox { "run" } else { "ask" });
        let found: Vec<String> = found.iter().map(in_short).collect();
        assert_eq!(found, ["", "", "write ~/\u{fffd}", "refused", "opaque", "masked_read .env ?"]);
    }
}

#[test]
fn a_path_too_deep_to_resolve_is_opaque() {
    let deep = "a/".repeat(100_000);
    let found = explain(&World::new(), format!("touch ~/{deep}\nnotify-send {deep}"));
    assert_eq!(
        found.iter().map(in_short).collect::<Vec<_>>(),
        ["opaque", "desktop a run outside ?"]
    );
}

#[test]
fn it_is_readable_without_json_and_names_the_judge() {
    let world = World::new();
    world.configure(
        "[network]\nmode = \"none\"\n[[sandbox.allow]]\nkind = \"write\"\nunder = \"~/notes\"\n",
    );
    world.write("list", "ls\ntouch ~/notes/a; curl a.test; make\n");
    let output = world.run(&["sandbox", "explain", "--commands", "list"]).ok();
    assert_has(&output, "ls  =>  no exit\n");
    assert_has(&output, "=>  write ~/notes/a (rule), host a.test:80 (nobody), opaque\n");
    assert_has(&world.run(&["sandbox", "explain", "--commands", "missing"]).fails(2), "fix: ");
    let endless = world.run(&["sandbox", "explain", "--commands", "/dev/zero"]);
    assert_has(&endless.fails(2), "a line is over 64 MB");
    for (path, judge) in [
        ("~/notes/a", "rule 1 allows"),
        ("~/a", "the reviewer would"),
        ("~/Dropbox/a", "you would"),
    ] {
        assert_has(&world.run(&["sandbox", "explain", path]).ok(), judge);
    }
}
