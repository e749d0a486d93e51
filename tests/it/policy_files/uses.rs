//! Policies with the rest of the product: conversations, undo, rehearsals and `--learn`.

use serde_json::json;

use super::{BACKENDS, furnished, serve, under};
use crate::support::talk::Talk;
use crate::support::world::{assert_has, assert_lacks};

#[test]
fn an_extended_file_adds_its_entries_and_cwd_follows_the_workdir() {
    for backend in BACKENDS {
        let world = furnished();
        world.write("p.yaml", "extends: [base/a.yaml, base/b.yaml]");
        world.write("base/a.yaml", "extends: b.yaml\nfs: { allow: [~/notes] }");
        world.write("base/b.yaml", "fs: { allow: ['${CWD}/private'] }");
        let line = "touch private/new ~/notes/new && ! touch new && ! cat ../readme";
        under(&world, backend, &["--workdir", "out"], line).ok();
        assert!(world.path("out/private/new").exists() && world.path("~/notes/new").exists());
    }
}

#[test]
fn undo_takes_back_what_a_policy_let_a_command_write() {
    for backend in BACKENDS {
        let world = furnished();
        world.write("p.yaml", "fs: { allow: [out, ~/notes/todo] }");
        let listing = || world.listing(".") + &world.listing("~/notes");
        let before = listing();
        under(&world, backend, &[], "rm out/old && touch out/new && echo x > ~/notes/todo").ok();
        assert_ne!(listing(), before);
        world.run(&["undo", "--yes"]).ok();
        assert_eq!(listing(), before, "{backend}");
    }
}

#[test]
fn a_rehearsal_keeps_to_the_policy_and_changes_nothing() {
    let world = furnished();
    world.write("p.yaml", "fs: { allow: [out] }");
    let line = "echo x > out/new && ! touch new && ! cat ~/notes/todo";
    assert_has(&under(&world, "bwrap", &["--dry-run"], line).ok(), "out/new");
    assert!(!world.path("out/new").exists());
    world.write("p.yaml", "fs: { allow: [~/notes/todo] }");
    under(&world, "bwrap", &["--dry-run"], "echo x > ~/notes/todo");
    assert_eq!(world.read("~/notes/todo"), "made-up\n");
}

#[test]
fn a_conversation_keeps_to_the_policy_as_it_was_at_the_start() {
    for backend in BACKENDS {
        let mut world = furnished();
        let port = serve();
        let other = serve();
        world.configure(&format!("[network]\nallow = [\"localhost:{other}\"]\n"));
        world.write("p.yaml", format!("fs: {{ allow: [out] }}\nnet: {{ allow: [{port}] }}"));
        let mut talk = Talk::with(&mut world, &["--sandbox", backend, "--policy", "p.yaml"]);
        talk.server.reviewer_says("allow");
        assert_has(&talk.read("readme").ok(), "made-up");
        world.write("p.yaml", "fs: { allow: [., ~/notes] }");
        talk.write("out/new", "x").ok();
        talk.shell(&format!("cat out/new && curl -sf http://localhost:{port}")).ok();
        assert_has(&talk.write("new", "x").refused("write"), "the policy does not allow it");
        assert_has(&talk.read("~/notes/todo").is("failed"), "the policy does not allow it");
        for line in ["cat ~/notes/todo".to_owned(), format!("curl -sf http://localhost:{other}")] {
            assert_lacks(&talk.unread(&line).output, "made-up");
        }
        for needs in [
            json!({"write": ["readme"]}),
            json!({"hosts": ["a.invalid"]}),
            json!({"outside": true}),
        ] {
            let called = talk.call("shell", json!({"command": "touch readme", "needs": needs}));
            assert_has(&called.is("refused"), "the policy");
        }
        assert!(talk.server.reviews().is_empty());
        talk.finish();
    }
}

#[test]
fn a_learnt_policy_lets_the_same_command_run() {
    for backend in BACKENDS {
        let world = furnished();
        let port = serve();
        world.write("odd [1]/a", "");
        let line = format!(
            "s=0; for f in out/made/a 'odd [1]/b' ~/notes/new; do mkdir -p \"${{f%/*}}\" && echo x > \"$f\" || s=1; done
            curl -sf --noproxy '' http://localhost:{port}/ || s=1; exit $s"
        );
        let learn =
            ["--sandbox", backend, "sandbox", "run", "--learn", "p.yaml", "--", "bash", "-c"];
        world.run(&[&learn[..], &[&line]].concat()).fails(1);
        let entries =
            "\n    - \"${CWD}/odd [[]1[]]\"\n    - \"${CWD}/out\"\n    - \"${HOME}/notes\"\n  deny";
        assert_has(&world.read("p.yaml"), &format!("fs:\n  allow:{entries}"));
        let learnt = world.read("p.yaml");
        world.outside("rm -r out/made").ok();
        under(&world, backend, &["--learn", "p.yaml"], &line).ok();
        assert_eq!(world.read("p.yaml"), learnt);
    }
}

#[test]
fn a_denied_path_that_a_command_creates_is_quarantined() {
    let world = furnished();
    world.write("p.yaml", "fs: { allow: [out], deny: [out/later] }");
    let ran = under(&world, "bwrap", &[], "touch out/later out/new");
    assert_has(&ran.stderr, "out/later was moved to quarantine");
    assert!(!world.path("out/later").exists() && world.path("out/new").exists());
}

#[test]
fn git_reads_the_working_folder_without_its_configs() {
    for backend in BACKENDS {
        let world = furnished();
        world.write("p.yaml", "");
        world.init_git();
        assert_has(&under(&world, backend, &[], "git log --oneline").ok(), "first");
    }
}

#[test]
fn an_allowed_port_on_which_nothing_listens_refuses() {
    // Bound and not listening, so that nothing else can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = closed.local_addr().unwrap().port();
    for backend in BACKENDS {
        let world = furnished();
        world.write("p.yaml", format!("net: {{ allow: [{port}] }}"));
        let ran = under(&world, backend, &[], &format!("exec 3<>/dev/tcp/127.0.0.1/{port}"));
        assert_has(&ran.fails(1), "connect: Connection refused");
    }
}
