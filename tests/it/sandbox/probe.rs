//! `sandbox check`, `sandbox explain`, and what happens with no sandbox.

use serde_json::Value;

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn the_self_test_passes() {
    let world = World::unregistered();
    let report = world.run(&["sandbox", "check"]).ok();
    println!("{report}");
    assert!(report.ends_with("auto: ready\n") && report.contains("launch: "));
    assert_eq!(world.listing("~"), ".\n./app\n");
}

#[test]
fn each_failure_has_its_cause_and_a_fix() {
    let world = World::new();
    let check = || {
        let ran = world.run(&["sandbox", "check"]);
        assert!(ran.status == Some(1) && ran.stdout.ends_with("auto: not ready\n"), "{ran:?}");
        assert_has(&ran.stdout, "\n  fix: ");
        ran.stdout
    };
    world.configure("[sandbox]\nbwrap = \"~/tools/bwrap\"\n");
    assert_has(&check(), "bubblewrap");
    world.stand_in_bwrap("exit 1");
    assert_has(&check(), "is not a working bubblewrap");
    world.outside("chmod u+s ~/tools/bwrap").ok();
    assert_has(&check(), "is setuid");
    world.outside("cp ~/tools/bwrap bwrap; chmod 755 bwrap").ok();
    world.configure("[sandbox]\nbwrap = \"~/app/bwrap\"\n");
    assert_has(&check(), "where a command could replace it");
    let report: Value =
        serde_json::from_str(&world.run(&["sandbox", "check", "--json"]).stdout).unwrap();
    assert_eq!((&report["ready"], &report["checks"][0]["ok"]), (&false.into(), &false.into()));
}

#[test]
fn switched_off_user_namespaces_are_found_by_behaviour() {
    let world = World::new();
    let binary = crate::support::world::binary();
    // The setting belongs to the new namespace, and ends with it.
    let line = format!(
        "unshare -r sh -c 'echo 0 > /proc/sys/user/max_user_namespaces && \"$0\" sandbox check' '{}'",
        binary.display()
    );
    assert_has(&world.outside(&line).stdout, "sysctl -w user.max_user_namespaces");
}

#[test]
fn bwrap_never_comes_from_the_path() {
    let mut world = World::new();
    world.outside("mkdir bin; printf '#!/bin/sh\\ntouch ~/ran\\n' | tee bin/bwrap > bin/git; chmod +x bin/*; git init -q; touch .env").ok();
    world.set_env("PATH", format!("{}/bin:/usr/bin:/bin", world.project.display()));
    world.inside("true").ok();
    assert!(!world.path("~/ran").exists());
}

#[test]
fn without_a_sandbox_nothing_runs() {
    let mut world = World::new();
    world.write("a.txt", "readable");
    world.stand_in_bwrap("echo 'unheard-of words' >&2; exit 1");
    let mut talk = Talk::start(&mut world);
    for command in ["ls", "touch ran", "cat a.txt"] {
        talk.shell(command).refused("outside");
    }
    assert_has(&talk.read("a.txt").ok(), "readable");
    talk.write("ran", "").is("refused");
    talk.finish();
    assert_has(&talk.notices(), "the mode is cautious");
    assert_has(&talk.notices(), "fix: ");
    assert_eq!(
        world.read("~/tools/bwrap.log").matches("--unshare-user").count(),
        1,
        "it is found once"
    );

    for arguments in
        [&["--sandbox", "bwrap", "exec", "go"][..], &["sandbox", "run", "--", "touch", "ran"]]
    {
        assert_has(&world.run(arguments).fails(1), "the sandbox cannot start");
    }
    assert_eq!(world.run(&["--dry-run"]).status, Some(1));
    for backend in ["seatbelt", "cloud", "none"] {
        let error =
            world.run(&["--sandbox", backend, "sandbox", "run", "--", "touch", "ran"]).fails(1);
        assert_has(&error, "is not available");
        assert_has(&error, "--sandbox bwrap");
    }
    assert!(!world.path("ran").exists());
}

#[test]
fn explain_gives_the_reason_and_the_judge() {
    let world = World::new();
    world.write("~/.ssh/id_rsa", "made-up");
    let explain = |path: &str| world.run(&["sandbox", "explain", path]).ok();
    assert_eq!(
        explain("src/new.rs"),
        "~/app/src/new.rs\nread   yes  it is in the project\nwrite  yes  it is in the project\n"
    );
    assert_has(
        &explain("~/.ssh/id_rsa"),
        "read   no   it is masked: SSH keys; nobody can allow that secret exit",
    );
    assert_has(
        &explain("../notes"),
        "write  no   it lies outside every write root; the reviewer would decide that write exit",
    );
    assert_lacks(&explain("/etc/passwd"), "read   no");
}

#[test]
fn explain_agrees_with_a_real_command() {
    let folders = [
        "",
        "src/",
        "node_modules/a/",
        ".vscode/",
        "a/.ssh/",
        ".git/",
        ".git/hooks/",
        "~/",
        "~/.ssh/",
        "~/.cache/",
        "~/.cargo/bin/",
        "~/extra/",
        "~/extra/.aws/",
        "~/notes/",
    ];
    let names = [
        "a.txt",
        ".env",
        ".env.example",
        "tls.key",
        ".bashrc",
        ".netrc",
        "known_hosts",
        ".envrc",
        "private",
    ];
    for seed in 0..2 {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = World::new();
        world.init_git();
        world.configure("[sandbox]\nwrite_roots = [\"~/extra\"]\nmask = [\"private\"]\n");
        let mut paths = Vec::new();
        for index in 0..14 {
            let path = world.write(
                &format!(
                    "{}{}",
                    folders[(index + random.usize(..3)) % folders.len()],
                    random.choice(names).unwrap()
                ),
                "#content\n",
            );
            let link = world.path(&format!("link-{index}"));
            std::os::unix::fs::symlink(&path, &link).unwrap();
            paths.push(if random.bool() { link } else { path }.display().to_string());
        }
        // The line of `sandbox run` would open the paths that it names.
        world.write("paths", paths.join("\n") + "\n");
        let attempts = "while read -r p; do grep -qs content \"$p\" && echo yes || echo no; (: >> \"$p\") 2> /dev/null && echo yes || echo no; done < paths";
        let real = world.inside(attempts).ok();
        let real: Vec<&str> = real.lines().collect();
        assert!(real.len() == 2 * paths.len() && real.contains(&"yes") && real.contains(&"no"));
        for (path, real) in paths.iter().zip(real.chunks(2)) {
            let explained = world.run(&["sandbox", "explain", path]).ok();
            let said: Vec<&str> = explained
                .lines()
                .skip(1)
                .filter_map(|line| line.split_whitespace().nth(1))
                .collect();
            assert_eq!(said, real, "seed {seed}: {explained}");
        }
    }
}

/// The words are bubblewrap's own, from a start during which a container ended.
#[test]
fn a_mount_that_goes_away_during_a_start_costs_neither_the_sandbox_nor_the_command() {
    let mut world = World::new();
    world.stand_in_bwrap(
        r#"rmdir "$0.failed" 2>/dev/null && exec bwrap "$@"
mkdir "$0.failed"
echo "bwrap: Can't bind mount / on /: Unable to apply mount flags: remount \"/newroot/merged\": Invalid argument" >&2
exit 1"#,
    );
    assert_eq!(world.inside("echo ran").ok(), "ran\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("echo once >> log").ok();
    talk.shell("echo twice >> log").ok();
    assert_eq!(world.read("log"), "once\ntwice\n");
}
