//! The sandbox that waits while the model thinks.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks, descendants, eventually};

/// Its first process, once that has listed its mounts and sleeps.
fn waiting(talk: &Talk) -> u32 {
    let is_waiting = |pid: &u32| {
        let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
        let status = read("status");
        status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
            && status.contains("(sleeping)")
            && read("cmdline").split('\0').nth(1) == Some("__launch")
    };
    let mut found = None;
    eventually("a sandbox waits", || {
        found = descendants(talk.pid()).into_iter().find(is_waiting);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn a_plain_call_runs_in_it_and_its_death_costs_nothing() {
    let mut world = World::new();
    world.init_git();
    world.write(".env", "made-up");
    let _agent = std::os::unix::net::UnixListener::bind(world.path("~/agent")).unwrap();
    world.set_env("SSH_AUTH_SOCK", world.path("~/agent"));
    let mut talk = Talk::start(&mut world);
    // Until then, the probe's sandbox could be taken for it.
    talk.shell("true").ok();
    for _ in 0..3 {
        run_in_spare(&mut talk, "test -S $SSH_AUTH_SOCK", true);
    }
    let pid = waiting(&talk);
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    eventually("it is gone", || !descendants(talk.pid()).contains(&pid));
    assert_eq!(talk.shell("echo ${BACKSTAY_COMMAND-ran}").ok(), "ran\n");

    let first = waiting(&talk);
    eventually("its shell waits", || descendants(first).len() == 1);
    let shell = descendants(first)[0];
    kill(Pid::from_raw(shell as i32), Signal::SIGKILL).unwrap();
    let status = || fs::read_to_string(format!("/proc/{shell}/status")).unwrap();
    eventually("its shell is dead", || status().contains("zombie"));
    assert_eq!(talk.shell("echo ran").ok(), "ran\n");
}

/// Runs the line, and checks whether the waiting sandbox took it.
fn run_in_spare(talk: &mut Talk, line: &str, is_taken: bool) -> String {
    let link = format!("/proc/{}/ns/pid", waiting(talk));
    // While it is open, no new sandbox can be given its number.
    let _held = fs::File::open(&link).unwrap();
    let namespace = fs::read_link(link).unwrap();
    let output = talk.shell(&format!("readlink /proc/self/ns/pid; {line}")).ok();
    let (seen, rest) = output.split_once('\n').unwrap();
    assert_eq!(seen == namespace.to_str().unwrap(), is_taken, "{line}");
    rest.to_owned()
}

#[test]
fn its_shell_behaves_as_a_new_one() {
    let mut world = World::new();
    world.write("sub/file", "old\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("true").ok();
    let mut run = |line| run_in_spare(&mut talk, line, true);
    assert_eq!(
        run("readlink /proc/self/fd/0; echo $# \\ a >&1; echo >&0\n\techo $LINENO"),
        "/dev/null\n0  a\n2\n"
    );
    assert_has(
        &run("umask 277; set -o posix; readonly IFS; cd sub; export A=1"),
        "the shell is now in",
    );
    assert_eq!(run("cat file; echo $A"), "old\n1\n");
    run("shopt -s nocasematch; export A=a");
    run("shopt -s nocasematch; export A=A");
    assert_eq!(run("echo $A; unset A"), "A\n");
    assert_eq!(run("echo ${A-gone}"), "gone\n");

    waiting(&talk);
    world.outside("mv sub away; mkdir sub; echo new > sub/file").ok();
    assert_eq!(run_in_spare(&mut talk, "cat file", false), "new\n");
    assert_eq!(run_in_spare(&mut talk, "printf '\x01\x7fé' | wc -c", false), "4\n");
    run_in_spare(&mut talk, "greet() { echo hello; }; export -f greet", true);
    assert_eq!(run_in_spare(&mut talk, "greet", true), "hello\n");
}

#[test]
fn no_code_of_an_earlier_call_runs_before_the_next() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.shell("echo 'echo started >> /tmp/log' > start; export BASH_ENV=$PWD/start").ok();
    assert_eq!(descendants(waiting(&talk)), [0u32; 0]);
    assert_eq!(run_in_spare(&mut talk, "cat /tmp/log", true), "started\n");
}

#[test]
fn it_is_not_used_after_the_host_has_changed_what_it_protects() {
    let mut world = World::new();
    world.init_git();
    world.write("~/.cargo/registry/a", "");
    world.write(".env", "hidden");
    let config = world.read(".git/config");
    let mut talk = Talk::start(&mut world);
    for change in [
        "echo hidden > new; mv new .env",
        "echo hidden > other.pem",
        "echo 'token = \"hidden\"' > ~/.cargo/credentials.toml",
        // The very same file is back at its path, and the mount on it is gone.
        "ln .env ~/kept; rm .env; mv ~/kept .env",
        "ln .git/config ~/kept; rm .git/config; mv ~/kept .git/config",
        "mv .git/config ~/kept; ln ~/kept .git/config",
        "cp -a .git ~/copy; rm -rf .git; mv ~/copy .git",
    ] {
        waiting(&talk);
        world.outside(change).ok();
        let line = "cat .env *.pem ~/.cargo/credentials.toml; echo '#' >> .git/config; echo ran";
        let output = talk.unread(line).ok();
        assert_has(&output, "ran");
        assert_lacks(&output, "hidden");
        assert_eq!(world.read(".git/config"), config, "{change}");
    }
}

#[test]
fn a_plan_sees_each_change_since_the_last() {
    let mut world = World::new();
    world.init_git();
    world.write("~/.ssh/known_hosts", "");
    world.write("~/.npmrc", "fund=false\n");
    world.write("~/kept/note", "hidden");
    world.write("scripts/check", "old");
    world.configure("sandbox.read_roots = ['~/kept']");
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.unread("cat ~/kept/note; echo new > scripts/check").ok(), "hidden");
    for (change, line) in [
        ("ln -s ~/kept/note ~/.ssh/id_test", "cat ~/kept/note"),
        ("echo '_authToken=hidden' >> ~/.npmrc", "cat ~/.npmrc"),
        ("mkdir ~/.aws; echo hidden > ~/.aws/credentials", "cat ~/.aws/credentials"),
        ("git config core.hooksPath scripts", "echo hidden > scripts/check; cat scripts/check"),
    ] {
        world.outside(change).ok();
        let output = talk.unread(&format!("{line}; echo ran")).ok();
        assert_has(&output, "ran");
        assert_lacks(&output, "hidden");
    }
}
