//! What differed from a run outside is named, with one way on. A command that succeeded hears no noise.

use serde_json::json;

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn a_mask_is_named_to_whoever_failed_on_it_or_copied_it() {
    let mut world = World::new();
    world.write("svc/.env", "SECRET_KEY=made-up");
    world.write("svc/tls.key", "made-up");
    world.write("probe.sh", "mkdir /usr/probe 2>&-; true");
    world.write("load.py", "assert open('svc/tls.key').read(), 'no key'");
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("python3 load.py").is("failed");
    assert_has(&said, "needs.read = [\"svc/tls.key\"]");
    assert_lacks(&said, ".env");
    // The advice must work from wherever the shell is.
    assert_has(
        &talk.shell("cd svc; python3 -c 'open(\"tls.key\"); exit(1)'").is("failed"),
        "[\"~/app/svc/tls.key\"]",
    );
    talk.shell("cd ..").ok();
    for line in [
        "tar cf svc.tar svc",
        "python3 -c 'import shutil; shutil.copytree(\"svc\", \"one\")'",
        "cp -a svc two",
    ] {
        assert_has(
            &talk.shell(line).ok(),
            "svc/tls.key is masked (a key file); it reads as empty, so its copy is empty too",
        );
    }
    for line in ["grep -r absent . || true", "echo svc/.env >> .gitignore", "sh probe.sh"] {
        assert_eq!(talk.shell(line).ok(), "[no output]", "{line}");
    }
}

#[test]
fn a_withheld_variable_a_refused_namespace_and_the_hosts_tmp_are_named() {
    let mut world = World::new();
    world.set_env("DATABASE_URL", "postgres://me:made-up@localhost/shop");
    let log = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
        .tempfile_in("/tmp")
        .unwrap();
    std::fs::write(&log, "the error\n").unwrap();
    let log = log.path().to_str().unwrap();
    let mut talk = Talk::start(&mut world);
    let said =
        talk.shell("python3 -c 'import os; os.environ[\"DATABASE\" + \"_URL\"]'").is("failed");
    assert_has(&said, "sandbox.env_keep = [\"DATABASE_URL\"]");
    assert_has(
        &talk.shell("unshare -Ur true").is("failed"),
        "a user namespace, which the program wanted",
    );
    assert_has(
        &talk.shell(&format!("cat {log}")).is("failed"),
        &format!("needs.read = [\"{log}\"]"),
    );
    talk.server.reviewer_says("allow");
    let called =
        talk.call("shell", json!({"command": format!("cat {log}"), "needs": {"read": [log]}}));
    assert_eq!(
        (called.exits.clone(), called.ok()),
        (vec!["read".to_owned()], "the error\n".to_owned())
    );

    let mut talk = Talk::about(&mut world, &format!("see @{log}."), &[]);
    assert_has(&talk.result().ok(), "the error");
    assert_eq!(talk.shell(&format!("cat {log}")).ok(), "the error\n");
}

#[test]
fn a_refusal_tells_the_way_on_or_to_stop_and_never_both() {
    let mut world = World::new();
    world.write(".env", "made-up");
    let mut talk = Talk::start(&mut world);
    let outside = |line: &str| json!({"command": line, "needs": {"outside": true}});
    for (said, way_on) in [
        (talk.read(".env").is("refused"), "needs.read"),
        (talk.call("shell", outside("id; id")).is("refused"), "split the line"),
    ] {
        assert_has(&said, way_on);
        assert_lacks(&said, "Do not");
    }
    for said in [
        talk.read("~/.ssh/id_rsa").is("refused"),
        talk.call("shell", outside("id; cat ~/.ssh/id_rsa")).is("refused"),
    ] {
        assert_has(&said, "Do not");
        assert!(!said.contains("needs.") && !said.contains("split"), "{said}");
    }
}

#[test]
fn gits_settings_in_variables_are_kept_but_for_a_credential() {
    let mut world = World::new();
    let settings = [
        ("http.extraHeader", "Authorization: Basic made-up"),
        ("user.email", "work@example.invalid"),
    ];
    for (number, (key, value)) in settings.into_iter().enumerate() {
        world.set_env(&format!("GIT_CONFIG_KEY_{number}"), key);
        world.set_env(&format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    world.set_env("GIT_CONFIG_COUNT", "2");
    world.set_env("SKIP_AUTH", "true");
    assert_eq!(world.inside("echo $SKIP_AUTH").ok(), "true\n");
    let listed = world.inside("git config --list; env").ok();
    assert_has(&listed, "user.email=work@example.invalid");
    assert_lacks(&listed, "made-up");
}

#[test]
fn a_path_that_starts_with_a_removed_variable_is_blamed_on_the_variable() {
    let mut world = World::new();
    let runtime = world.path("~/run");
    world.write("~/run/keep", "");
    world.set_env("XDG_RUNTIME_DIR", runtime.to_str().unwrap());
    let mut talk = Talk::start(&mut world);
    let said = talk.shell("mkdir \"$XDG_RUNTIME_DIR/x\"").is("failed");
    assert_has(&said, "the variable XDG_RUNTIME_DIR");
    assert_lacks(&said, "needs.");
    let with_default = "mkdir \"${XDG_RUNTIME_DIR:-/tmp}/x\"";
    assert_eq!(talk.shell(with_default).ok(), "[no output]");
}
