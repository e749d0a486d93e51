//! The sandbox that waits while the model thinks.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks, descendants, eventually};

/// The first process of each, once that has listed its mounts and sleeps.
fn all_waiting(talk: &Talk, count: usize) -> Vec<u32> {
    let is_waiting = |pid: &u32| {
        let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
        let status = read("status");
        status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
            && status.contains("(sleeping)")
            && !status.contains("Threads:\t1\n")
            && read("cmdline").split('\0').nth(1) == Some("__launch")
    };
    let mut found = Vec::new();
    eventually("the sandboxes wait", || {
        found = descendants(talk.pid()).into_iter().filter(is_waiting).collect();
        found.len() == count
    });
    found
}

fn waiting(talk: &Talk) -> u32 {
    all_waiting(talk, 1)[0]
}

/// Each one's process namespace by name. While that is open, no new sandbox can be given its number.
fn namespaces(talk: &Talk, count: usize) -> Vec<(String, fs::File)> {
    // A first process is closed to others, and its parent is not.
    let link = |first: u32| {
        let status = fs::read_to_string(format!("/proc/{first}/status")).unwrap();
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:\t")).unwrap();
        format!("/proc/{parent}/ns/pid_for_children")
    };
    let links = all_waiting(talk, count).into_iter().map(link);
    let name = |link: &str| fs::read_link(link).unwrap().display().to_string();
    links.map(|link| (name(&link), fs::File::open(link).unwrap())).collect()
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
        run_in_spare(&mut talk, "test -S $SSH_AUTH_SOCK");
    }
    let pid = waiting(&talk);
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    eventually("it is gone", || !descendants(talk.pid()).contains(&pid));
    assert_eq!(talk.shell("echo ran").ok(), "ran\n");
}

/// Runs the line, and checks that the waiting sandbox took it.
fn run_in_spare(talk: &mut Talk, line: &str) -> String {
    let spares = namespaces(talk, 1);
    let output = talk.shell(&format!("readlink /proc/self/ns/pid; {line}")).ok();
    let (seen, rest) = output.split_once('\n').unwrap();
    assert_eq!(seen, spares[0].0, "{line}");
    rest.to_owned()
}

#[test]
fn a_second_call_and_a_hook_have_their_own() {
    let mut world = World::new();
    let note = "readlink /proc/self/ns/pid >> /tmp/seen";
    world.configure(&format!("[[hooks.after_call]]\ncommand = '{note}'\n"));
    let mut talk = Talk::start(&mut world);
    let answer = |talk: &mut Talk, first: &str| {
        let calls = [first, note].map(|line| ("shell", json!({"command": line})));
        talk.server.push(Step::calls(calls.into()));
        // Each hook has a result too.
        (0..4).for_each(|_| drop(talk.result().ok()));
    };
    answer(&mut talk, note);
    let spares = namespaces(&talk, 4);
    answer(&mut talk, "readlink /proc/self/ns/pid > /tmp/seen");
    let seen = talk.shell("sort /tmp/seen").ok();
    let mut expected = Vec::from_iter(spares.iter().map(|(name, _)| name.as_str()));
    expected.sort_unstable();
    assert_eq!(Vec::from_iter(seen.lines()), expected);
}

#[test]
fn one_that_was_made_for_a_grant_serves_only_a_call_that_has_it() {
    let mut world = World::new();
    world.write("~/notes/old", "");
    world.configure("[[sandbox.allow]]\nkind = 'write'\nunder = '~/notes'\n");
    let mut talk = Talk::start(&mut world);
    let line = "touch ~/notes/granted; readlink /proc/self/ns/pid";
    let granted = json!({"command": line, "needs": {"write": ["~/notes"]}});
    talk.call("shell", granted.clone()).ok();
    let spares = namespaces(&talk, 2);
    let seen = talk.call("shell", granted.clone()).ok();
    assert!(spares.iter().any(|(name, _)| seen.contains(name)), "{seen}");
    namespaces(&talk, 2);
    talk.unread("touch ~/notes/other || true").ok();
    assert_eq!(world.outside("ls ~/notes").ok(), "granted\nold\n");

    // It has waited through that call, and goes after eight more.
    let spares = namespaces(&talk, 2);
    let seen = talk.call("shell", granted).ok();
    assert!(spares.iter().any(|(name, _)| seen.contains(name)), "{seen}");
    (0..9).for_each(|_| drop(talk.shell("true").ok()));
    waiting(&talk);
}

#[test]
fn its_shell_behaves_as_a_new_one() {
    let mut world = World::new();
    world.write("sub/file", "old\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("true").ok();
    let mut run = |line| run_in_spare(&mut talk, line);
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
    assert_eq!(run_in_spare(&mut talk, "cat file"), "new\n");
    assert_eq!(run_in_spare(&mut talk, "printf '\x01\x7fé' | wc -c"), "4\n");
    run_in_spare(&mut talk, "greet() { echo hello; }; export -f greet");
    assert_eq!(run_in_spare(&mut talk, "greet"), "hello\n");
}

#[test]
fn no_code_of_an_earlier_call_runs_before_the_next() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    talk.shell("echo 'echo started >> /tmp/log' > start; export BASH_ENV=$PWD/start").ok();
    assert_eq!(descendants(waiting(&talk)), [0u32; 0]);
    assert_eq!(run_in_spare(&mut talk, "cat /tmp/log"), "started\n");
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
