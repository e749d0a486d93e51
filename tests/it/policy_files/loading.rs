//! Policies that are refused, and what is said of the others.

use super::{BACKENDS, CODE, furnished, under};
use crate::support::world::{World, assert_has, assert_lacks};

#[track_caller]
fn check(world: &World, backend: &str, policy: &str, cause: &str) {
    world.write("p.yaml", policy);
    let validated = world.run(&["--sandbox", backend, "sandbox", "validate", "p.yaml"]);
    for ran in [under(world, backend, &[], "echo started"), validated] {
        assert_eq!(ran.stdout, "", "{policy}");
        let error = ran.fails(2);
        assert_has(&error, CODE);
        assert_has(&error, cause);
    }
}

#[test]
fn a_policy_that_cannot_be_enforced_starts_nothing() {
    let world = furnished();
    world.write("base/a.yaml", "\nextends: ../p.yaml");
    world.outside("ln -s ~/notes out/link && mkfifo pipe").ok();
    let large = "#".repeat(300_000);
    let deep = format!("fs: {}{}", "[".repeat(50), "]".repeat(50));
    for (policy, cause) in [
        ("fs:\n  allow: [a\n", "this is not YAML"),
        ("\napi_version: assay/v2", "p.yaml, line 2: api_version is unknown"),
        ("fs:\nprocesses: {}", "line 2: the key processes is unknown"),
        ("fs:\n  alow: []", "line 2: the key fs.alow is unknown"),
        ("fs:\nfs:", "line 2: the key fs appears twice"),
        ("fs:\n---\nnet:", "line 3: a second document"),
        ("fs:\n\0net:", "line 2: this is not UTF-8 text"),
        ("fs: { allow: out }", "fs.allow must be a list"),
        ("fs: { allow: [''] }", "not empty"),
        ("fs: { allow: &a [out], deny: *a }", "aliases"),
        ("fs: { allow: [delete: out] }", "delete is none of"),
        ("fs: { allow: ['${NOPE}/a'] }", "${NOPE} is none of"),
        ("fs: { deny: [$HOME/a] }", "needs braces"),
        ("fs: { deny: ['a['] }", "unclosed"),
        ("fs: { deny: ['${HOME}'] }", "holds the working folder"),
        ("fs: { allow: [/] }", "can only be read"),
        ("fs: { allow: [out, out/link] }", "a link that commands can change leads to ~/notes"),
        ("net:\n  allow:\n    - 443\n    - 0", "line 4: 0 names port 0"),
        ("net: { allow: [8000-8100] }", "is a range"),
        ("net: { allow: [70000] }", "no port from 1 to 65535"),
        ("net: { allow: ['udp:53'] }", "is not TCP"),
        ("net: { deny: [10.0.0.0/8] }", "neither a port nor a host:port"),
        ("extends: [base/a.yaml]", "base/a.yaml, line 2: extends makes a cycle"),
        ("extends: [none.yaml]", "line 1: cannot read none.yaml"),
        ("extends: [pipe]", "not a regular file"),
        (&large, "larger than 256 KB"),
        (&deep, "nests more than 8"),
    ] {
        for backend in BACKENDS {
            check(&world, backend, policy, cause);
        }
    }
    for (backend, policy, cause) in [
        (
            "landlock",
            "fs:\n  allow: [out]\n  deny: [out/private]",
            "line 3: the landlock back end cannot deny",
        ),
        ("landlock", "fs: { allow: [~/elsewhere] }", "cannot mask ~/elsewhere/.env"),
        ("docker", "", "the docker back end enforces no part"),
        ("local", "", "the local back end enforces no part"),
    ] {
        check(&world, backend, policy, cause);
    }
    world.configure("[network]\nmode = \"none\"\n");
    check(&world, "bwrap", "net: { allow: [443] }", "line 1: network.mode is none");
    for command in [&["sandbox", "run", "true"][..], &["exec", "go"]] {
        assert_has(&world.run(&[&["--policy", "none.yaml"], command].concat()).fails(2), CODE);
    }
}

#[test]
fn a_sandbox_that_cannot_start_enforces_no_policy() {
    let world = furnished();
    world.write("p.yaml", "");
    world.stand_in_bwrap("exit 1");
    assert_has(&under(&world, "bwrap", &[], "true").fails(2), CODE);
}

#[test]
fn an_audit_lists_what_it_cannot_enforce_and_enforces_the_rest() {
    let world = furnished();
    world.write("p.yaml", "fs: { allow: [out] }\nnet: { allow: ['udp:53'] }\nenv: {}");
    for backend in BACKENDS {
        let ran = under(&world, backend, &["--audit"], "touch out/new && ! touch new");
        assert_has(&ran.stderr, "not enforced: p.yaml, line 2: udp:53");
        assert_has(&ran.stderr, "not enforced: p.yaml, line 3: the key env");
        ran.ok();
    }
    world.write("p.yaml", "fs: { allow: [out, '~'], deny: [out/private] }");
    let ran = under(&world, "landlock", &["--audit"], "touch out/more && ! cat ~/.ssh/id_rsa");
    assert_has(&ran.stderr, "not enforced: p.yaml, line 1: the landlock back end cannot deny");
    ran.ok();
    world.write("p.yaml", "fs: [");
    assert_has(&under(&world, "bwrap", &["--audit"], "true").fails(2), CODE);
}

#[test]
fn a_missing_path_is_only_a_warning() {
    let world = furnished();
    world.write("p.yaml", "fs:\n  allow:\n    - gone\n    - '*.none'\n    - ~/.bashrc\n    - out");
    let validated = world.run(&["sandbox", "validate", "p.yaml"]);
    let flags = ["--enforce", "--enforce-net", "--fail-closed"];
    for ran in
        BACKENDS.map(|it| under(&world, it, &flags, "! mkdir gone")).iter().chain([&validated])
    {
        assert_eq!(ran.status, Some(0), "{ran:?}");
        assert_has(&ran.stderr, "warning: p.yaml, line 3: gone does not exist");
        assert_has(&ran.stderr, "line 4: *.none matches nothing");
        assert_has(&ran.stderr, "line 5: ~/.bashrc stays read-only");
        assert_lacks(&ran.stderr, "line 6");
    }
    assert_has(&validated.stdout, "read, write, execute ~/app/out");
}
