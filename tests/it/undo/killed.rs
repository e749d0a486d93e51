//! After a kill, the next start quarantines what was planted.

use std::time::{Duration, SystemTime};

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::terminal::{Terminal, scripted};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

const RECORDS: &str = "~/.local/share/backstay/guard";

impl World {
    fn kill_after(&self, line: &str) {
        let mut turn = self.paused_turn(&format!("set -e; {line}; pause"));
        turn.0.kill().unwrap();
        turn.0.wait().unwrap();
    }

    /// Until no command of the killed Backstay counts as able to write.
    fn outlive_commands(&self) {
        eventually("the time of the kill is noted, and long enough ago", || {
            let mut folders = self.path(RECORDS).read_dir().unwrap().flatten();
            folders.all(|folder| {
                let end = folder.path().join("end").metadata().and_then(|it| it.modified());
                end.is_ok_and(|end| SystemTime::now() > end + Duration::from_millis(550))
            })
        });
    }

    fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }
}

#[test]
fn the_next_start_quarantines_what_was_planted_and_nothing_of_the_users() {
    let world = World::new();
    world.write("old/.envrc", "untracked, and the user's");
    world.outside("git init -q").ok();
    world.kill_after(
        "mkdir .vscode; echo {} > .vscode/tasks.json; echo x > .envrc
        git init -q a; echo x > a/.git/hooks/post-checkout
        git init -q b; git -C b config core.pager planted
        git init -q --separate-git-dir $SCRATCH/hidden c",
    );
    world.outlive_commands();
    world.write(".vscode/launch.json", "{}");
    world.write(".idea/workspace.xml", "<a/>");
    world.outside("mv old new; chmod 600 .envrc; git -C b config user.name Me").ok();

    let said = world.inside("true").stderr;
    assert_has(&said, "an earlier Backstay was killed here");
    for planted in [".vscode/tasks.json", ".envrc", "a/.git/hooks/post-checkout", "c/.git"] {
        assert_has(&said, &format!("backstay: {planted} was moved to quarantine"));
        assert!(!world.has(planted), "{planted}");
    }
    assert_lacks(&world.read("b/.git/config"), "planted");
    for own in [".vscode/launch.json", ".idea/workspace.xml", "new/.envrc"] {
        assert!(world.has(own), "{own}\n{said}");
    }
    assert_eq!(world.inside("true").stderr, "");
    assert_eq!(world.path(RECORDS).read_dir().unwrap().count(), 0);
}

#[test]
fn a_lifted_floor_gets_its_content_back_and_the_commands_commit_vouches_for_nothing() {
    let mut world = World::new();
    world.write(".envrc", "the user's\n");
    world.write(".vscode/tasks.json", "old\n");
    world.init_git();
    world.outside("git checkout -qb team; echo team > .vscode/tasks.json; git commit -qam team; git checkout -q main").ok();
    world.kill_after(
        "git checkout -q team
        git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.envrc
        git commit -qm planted; git checkout -q -- .envrc",
    );
    assert_eq!(world.read(".envrc"), "planted\n");
    let mut talk = Talk::start(&mut world);
    talk.finish();
    assert_has(&talk.notices(), ".envrc was moved to quarantine");
    assert_eq!(
        [world.read(".envrc"), world.read(".vscode/tasks.json")],
        ["the user's\n", "team\n"]
    );
}

#[test]
fn a_running_backstay_is_left_alone_and_its_job_is_looked_into_once_it_is_killed() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.job("until [ -e go ]; do sleep 0.02; done; eval 'echo x > .envrc'; sleep 9999").ok();
    world.write("go", "");
    eventually("the job plants its file", || world.has(".envrc"));
    assert_eq!(world.inside("true").stderr, "");
    assert!(world.has(".envrc"));

    talk.child.kill().unwrap();
    talk.child.wait().unwrap();
    world.write("~/other/file", "");
    assert_eq!(world.run(&["-C", "../other", "sandbox", "run", "--", "true"]).stderr, "");
    assert_has(&world.inside("true").stderr, ".envrc was moved to quarantine");
}

#[test]
fn a_second_kill_loses_nothing_and_the_user_can_keep_the_file() {
    let (world, _server) = scripted(vec![Step::text("unused")]);
    world.kill_after("echo export A=1 > .envrc");
    let mut terminal = Terminal::backstay(&world, &[]);
    assert_has(&terminal.wait_for_dialog(), "export A=1");
    assert!(!world.has(".envrc"));
    terminal.signal(nix::sys::signal::Signal::SIGKILL);
    terminal.exit_code();

    let mut terminal = Terminal::backstay(&world, &[]);
    assert_has(&terminal.wait_for_dialog(), "export A=1");
    terminal.send("y").wait_for(".envrc is kept");
    assert_eq!(world.read(".envrc"), "export A=1\n");
}
