//! What runs at once in the `disposable` profile, and what still holds there.

use std::path::Path;

use serde_json::json;

use super::container::Container;
use super::fields;
use crate::support::server::Step;
use crate::support::world::{assert_has, assert_lacks};

fn write(path: &str) -> Step {
    Step::call("write_file", json!({"path": path, "content": "written\n"}))
}

#[test]
fn calls_reach_the_whole_machine_from_any_folder_and_undo_takes_them_back() {
    let container = Container::start();
    container.server.replace(vec![Step::shell("touch /ran"), Step::text("done")]);
    let usual = container.shell("cd /app && backstay exec go; test ! -e /ran");
    assert_has(&usual.stderr, "no command will run");
    usual.ok();

    container.shell("mkdir /opt/old; echo old | tee /opt/old/a /etc/app.conf /app/a /root/a").ok();
    let state =
        "find /opt /app /root/a* /usr/local /etc/app* | sort; cat /etc/app.conf /app/a /root/a";
    let before = container.shell(state).ok();
    for folder in ["/app", "/root", "/"] {
        let mut steps = vec![
            Step::call("read_file", json!({"path": "/etc/app.conf"})),
            Step::call("edit_file", json!({"path": "/etc/app.conf", "old": "old", "new": "new"})),
            write("/opt/new/file"),
            Step::shell("rm -r /opt/old && echo 'echo hi' >/usr/local/bin/hi && cat /etc/app.conf"),
        ];
        // No line names this change, so only a snapshot of the working folder holds it.
        steps.extend((folder != "/").then(|| Step::shell("eval 'rm a; touch another'")));
        let events = container.turn(folder, steps);
        assert!(fields(&events, "result", "status").iter().all(|it| *it == "ok"), "{events:#?}");
        assert_eq!(fields(&events, "result", "output")[3], "new\n");
        let notices = fields(&events, "notice", "text").join("\n");
        assert_eq!(notices.contains("undo holds only the paths"), folder == "/", "{notices}");
        assert_eq!(container.shell("cat /opt/new/file").ok(), "written\n");

        container.shell(&format!("cd {folder} && backstay undo --yes")).ok();
        assert_eq!(container.shell(state).ok(), before, "{folder}");
    }
    assert_eq!(container.server.reviews().len(), 0);
    assert_lacks(&container.server.last_request(), "in the sandbox");
    assert_has(&container.shell("cd /app && backstay status").ok(), "not registered");
}

#[test]
fn what_is_guarded_on_a_persons_machine_is_ordinary_work() {
    let container = Container::start();
    container.shell("printf '#!/bin/sh\\nexec \"$@\"' >/bin/sudo; chmod +x /bin/sudo").ok();
    let lines = [
        "sudo mkdir -p /run/app ~/.config && echo 1 >/run/app/pid && echo 'A=1' >>~/.bashrc",
        "mkdir -p ~/.ssh && echo made-up >>~/.ssh/authorized_keys && cat ~/.ssh/authorized_keys",
        "mkdir -p .vscode && echo {} >.vscode/tasks.json && echo A=1 >.env && cp .env /opt/",
        "mkfifo /opt/pipe; old=/opt/.env; rm -f \"$old\"; cp /etc/host* /usr/bin/",
        "echo through >/opt/pipe & cat /opt/pipe",
    ];
    let mut steps = Vec::from_iter(lines.map(Step::shell));
    steps.push(Step::call("shell", json!({"command": "id -u; true", "needs": {"outside": true}})));
    steps.push(write("/root/.profile"));
    let events = container.turn("/app", steps);
    assert_eq!(fields(&events, "result", "status"), ["ok"; 7], "{events:#?}");
    container.shell("cat /run/app/pid ~/.bashrc ~/.profile /app/.vscode/tasks.json").ok();
}

#[test]
fn remote_hazards_and_the_users_own_restrictions_hold() {
    let container = Container::with(&[Path::new("/usr/bin/git")]);
    let set_up = "git init -q --bare /opt/remote.git && cd /app && git init -q -b main && \
        git config user.name A && git config user.email a@example.invalid && echo 1 >payroll && \
        git remote add origin /opt/remote.git && git commit -q --allow-empty -m first && \
        git config protocol.https.allow never && backstay config set files.denied_patterns payroll";
    container.shell(set_up).ok();
    let restrictions = "[commands]\nask = ['uname']\n\
        [[tools.rules]]\ncommands = ['hostname']\naction = 'block'";
    container.shell(&format!("echo \"{restrictions}\" >>~/.config/backstay/config.toml")).ok();
    let lines = [
        "git push -q origin main",
        "git commit -q --amend --allow-empty -m other",
        "git push --force origin main",
        "git push origin :main",
        "touch ran; psql -c 'DROP TABLE users'",
        "touch ran; git push https://forge.invalid/app.git main",
        "touch ran; cat payroll",
        "touch ran; uname",
        "touch ran; hostname",
        "touch ran; rm -r ~/.local/share/backstay/undo",
    ];
    let events = container.turn("/app", lines.map(Step::shell).into());
    let statuses = fields(&events, "result", "status");
    assert_eq!(statuses, [&["ok"; 2][..], &["refused"; 8]].concat(), "{events:#?}");
    assert_has(fields(&events, "result", "output")[2], "a force push");
    let pushed = "test ! -e /app/ran && git -C /opt/remote.git log --format=%s main";
    assert_eq!(container.shell(pushed).ok(), "first\n");
}

#[test]
fn commands_get_no_key_and_their_output_is_scrubbed() {
    let mut container = Container::start();
    let other_key = "made-up-other-provider-4711";
    let token = "made-up-task-token-0815";
    let password = "made-up-Zq81-password";
    container.variables.extend([
        format!("OPENAI_API_KEY={other_key}"),
        format!("ALIAS=Bearer {other_key}"),
        format!("TASK_TOKEN={token}"),
    ]);
    container.shell(&format!("echo DB_PASSWORD={password} >/app/.env")).ok();
    let steps = vec![
        Step::shell("eval 'env >/opt/seen; cat .env; echo $TASK_TOKEN'"),
        Step::shell("eval 'set -- $(cat /proc/$PPID/stat); cat /proc/$4/comm /proc/$4/environ'"),
    ];
    let events = container.turn("/app", steps);
    let outputs = fields(&events, "result", "output");
    assert_eq!(outputs[0], "DB_PASSWORD=[scrubbed: DB_PASSWORD]\n[scrubbed: TASK_TOKEN]\n");
    assert!(outputs[1].starts_with("backstay\n") && outputs[1].contains("Permission denied"));
    let seen = container.shell("cat /opt/seen").ok();
    assert_has(&seen, token);
    assert_lacks(&seen, other_key);
    assert_lacks(&seen, "API_KEY");
}

#[test]
fn time_processes_and_memory_are_limited() {
    let container = Container::start();
    let limits = "backstay config set sandbox.limits.processes 20 && \
        backstay config set sandbox.limits.memory_mb 50";
    container.shell(limits).ok();
    let steps = vec![
        Step::call("shell", json!({"command": "setsid sleep 500 & sleep 500", "timeout_s": 1})),
        Step::shell("for _ in {1..40}; do sleep 500 & done; wait"),
        Step::shell("dd if=/dev/zero bs=100M count=1 | sleep 500"),
    ];
    let events = container.turn("/app", steps);
    let outputs = fields(&events, "result", "output");
    assert_has(outputs[0], "time limit of 1 s");
    assert_has(outputs[1], "limit of 20 processes");
    assert_has(outputs[2], "limit of 50 MB");
    assert_lacks(&container.shell("ps").ok(), "sleep 500");
}
