//! What outlives `exec` in the `disposable` profile.

use serde_json::json;

use super::container::Container;
use super::fields;
use crate::support::server::Step;
use crate::support::world::{assert_has, assert_lacks, eventually};

/// It ends if its output breaks, or at a hang-up. Once `/opt/go` is there, it prints more than a pipe
/// holds, and then says that it lives.
const SERVER: &str = "until test -e /opt/go; do echo waiting || exit; sleep 0.05; done
seq 100000 && touch /opt/$1.lives
until test -e /opt/stop; do sleep 0.05; done";

#[test]
fn jobs_and_daemons_outlive_exec_and_nothing_is_left_once_they_end() {
    let container = Container::start();
    container.shell(&format!("echo '{SERVER}' >/opt/server")).ok();
    let job = |command: &str, has_terminal: bool| {
        Step::call("shell", json!({"command": command, "background": true, "tty": has_terminal}))
    };
    let steps = vec![
        job("sh /opt/server job", false),
        job("stty -icanon; sh /opt/server terminal", true),
        // Some servers end with their input.
        job(
            "exec >/dev/null 2>&1; until read -t 0; do test -e /opt/stop && exit; sleep 0.05; done; touch /opt/input-ended",
            false,
        ),
        Step::shell("sh /opt/server daemon &"),
        job("sleep 500", false),
        Step::call("job", json!({"action": "stop", "id": 4})),
    ];
    let events = container.turn("/app", steps);
    assert_has(fields(&events, "result", "output")[3], "some of its processes run on");
    let notices = fields(&events, "notice", "text").join("\n");
    assert_has(&notices, "job 1 (left running): sh /opt/server job");
    assert_eq!(notices.matches("left running").count(), 3, "{notices}");
    assert_eq!(events.last().unwrap()["type"], "turn_finished");

    container.shell("touch /opt/go").ok();
    eventually("each says that it lives", || {
        container.shell("cd /opt && ls job.lives terminal.lives daemon.lives").status == Some(0)
    });
    container.server.replace(vec![Step::text("done")]);
    container.shell("cd /app && backstay --profile disposable exec --continue more").ok();
    assert_has(&container.server.last_request(), "job 1 (left running)");
    assert_lacks(&container.server.last_request(), "is gone");
    assert_lacks(&container.shell("test ! -e /opt/input-ended && ps").ok(), "sleep 500");

    container.shell("touch /opt/stop").ok();
    eventually("the keepers end", || !container.shell("ps").ok().contains("__keep"));
}

#[test]
fn a_job_that_is_left_running_keeps_its_time_limit() {
    let container = Container::start();
    let command = "until test -e /opt/go; do sleep 0.05; done; touch /opt/lived; sleep 500";
    let job = json!({"command": command, "background": true, "timeout_s": 5});
    container.turn("/app", vec![Step::call("shell", job)]);
    container.shell("touch /opt/go").ok();
    eventually("it ends", || !container.shell("ps").ok().contains("__launch"));
    assert_lacks(&container.shell("test -e /opt/lived && ps").ok(), "sleep 500");
}
