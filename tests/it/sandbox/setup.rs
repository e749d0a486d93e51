//! `sandbox setup`, and its offer at the first start.
//!
//! Each test breaks a machine of its own: user and mount namespaces in which the test is root, and in
//! which the folders that a repair writes are folders of the made-up home.

use std::process::Command;

use crate::support::server::{Api, ModelServer};
use crate::support::terminal::{ENTER, Terminal, scripted};
use crate::support::world::{Ran, World, assert_has, assert_lacks, binary};

const QUESTION: &str = "Run these commands as root? [y/N]";
/// The setting belongs to the test's user namespace.
const SWITCH_OFF: &str = "echo 0 >/proc/sys/user/max_user_namespaces";
const KEPT_SETTING: &str = "~/etc/sysctl.d/zz-backstay-user.max_user_namespaces.conf";

/// Runs the shell lines `breaking`, and then Backstay. `/etc` holds little more than accounts.
fn machine(world: &World, breaking: &str, arguments: &str) -> Command {
    let script = format!(
        r#"set -e
        mkdir -p ~/etc ~/sbin
        cp -f /etc/passwd /etc/group ~/etc
        echo ID=debian >~/etc/os-release
        mount --bind ~/etc /etc
        stand_in() {{ printf '#!/bin/sh\necho "%s $*" >>%s/log\n%s\n' "$1" ~ "$2" >~/sbin/"$1"; chmod +x ~/sbin/"$1"; }}
        {breaking}
        exec $through "$0" {arguments}"#
    );
    let mut command = world.program("/usr/bin/unshare");
    command.args(["--map-root-user", "--mount", "/bin/bash", "-c", &script]).arg(binary());
    command
}

fn set_up(world: &World, breaking: &str) -> Terminal {
    Terminal::start(world, &machine(world, breaking, "sandbox setup"), 200, 60)
}

#[track_caller]
fn answer(terminal: &mut Terminal, round: usize, word: &str) -> String {
    let screen = terminal.wait_until(QUESTION, |it| it.matches(QUESTION).count() == round);
    terminal.send(&format!("{word}{ENTER}"));
    screen
}

#[test]
fn each_lack_is_mended_in_turn_by_programs_that_no_project_chose() {
    let mut world = World::unregistered();
    let planted = "for name in apt-get sysctl tee sudo; do printf '#!/bin/sh\\n: >%s/planted\\n' ~ >bin/$name; done";
    world.outside(&format!("mkdir bin; {planted}; chmod +x bin/*")).ok();
    world.set_env("PATH", format!("{}/bin:/usr/bin:/bin", world.project.display()));
    world.set_env("APT_CONFIG", world.path("apt.conf"));
    // The package's bubblewrap turns out to be setuid.
    let breaking = format!(
        r#"{SWITCH_OFF}
        cp /usr/sbin/sysctl ~/sbin; cp /usr/bin/bwrap ~/bwrap; chmod u+s ~/bwrap
        stand_in apt-get "test \$1 = install && test \$PWD\$APT_CONFIG = / && mount --bind $HOME/bwrap /usr/bin/bwrap"
        mount --bind ~/sbin /usr/sbin
        mount --bind /dev/null /usr/bin/bwrap"#
    );
    let mut terminal = set_up(&world, &breaking);
    assert_has(&answer(&mut terminal, 1, "y"), "apt-get install bubblewrap");
    assert_has(&answer(&mut terminal, 2, "y"), "chmod u-s /usr/bin/bwrap");
    assert_has(&answer(&mut terminal, 3, "yes"), "sysctl -w user.max_user_namespaces=15000");
    terminal.wait_for("the sandbox is ready");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(world.read("~/log"), "apt-get update\napt-get install bubblewrap\n");
    assert_eq!(world.read(KEPT_SETTING), "user.max_user_namespaces=15000\n");
    assert!(!world.path("~/planted").exists());
}

#[test]
fn nothing_runs_without_a_yes_typed_on_a_terminal_after_the_question() {
    let world = World::unregistered();
    let mut piped = machine(&world, &format!("{SWITCH_OFF}; exec < <(yes)"), "sandbox setup");
    let ran = Ran::from(piped.output().unwrap());
    assert_has(&ran.stdout, "sysctl -w user.max_user_namespaces");
    assert_has(&ran.stdout, "there is no terminal");
    ran.fails(1);

    let mut terminal = set_up(&world, &format!("{SWITCH_OFF}; read"));
    terminal.send(&format!("start{ENTER}y{ENTER}"));
    answer(&mut terminal, 1, "");
    terminal.wait_for("nothing was run");
    assert_eq!(terminal.exit_code(), 1);
    assert!(!world.path("~/etc/sysctl.d").exists());
}

#[test]
fn a_user_goes_through_sudo_and_its_failure_ends_the_setup() {
    let world = World::unregistered();
    let breaking = "stand_in sudo 'exit 3'; stand_in apt-get :; mount --bind ~/sbin /usr/sbin
        mount --bind /dev/null /usr/bin/bwrap; through='unshare --map-user 1000'";
    let mut terminal = set_up(&world, breaking);
    answer(&mut terminal, 1, "y");
    terminal.wait_for("`sudo apt-get install bubblewrap` failed (exit status: 3)");
    assert_eq!(terminal.exit_code(), 1);
    let log = "sudo /usr/sbin/apt-get update\nsudo /usr/sbin/apt-get install bubblewrap\n";
    assert_eq!(world.read("~/log"), log);
}

/// Ubuntu's setting is made up here, so no profile can mend the launch.
#[test]
fn a_profile_needs_its_parser_and_is_not_offered_again_when_it_did_not_help() {
    let world = World::unregistered();
    world.stand_in_bwrap("test $1 = --version");
    let breaking = "mount --bind ~/sbin /usr/sbin; mount -t tmpfs tmpfs /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    let mut terminal = set_up(&world, breaking);
    terminal.wait_for("apparmor_parser is not installed, so nothing was run");
    assert_eq!(terminal.exit_code(), 1);
    assert!(!world.path("~/etc/apparmor.d").exists());

    let mut terminal = set_up(&world, &format!("stand_in apparmor_parser :; {breaking}"));
    answer(&mut terminal, 1, "y");
    assert_has(&terminal.wait_for("no command left"), "--sandbox landlock");
    assert_eq!(terminal.exit_code(), 1);
    let attachment = format!(" {} flags=(unconfined)", world.path("~/tools/bwrap").display());
    assert_has(&world.read("~/etc/apparmor.d/backstay-bwrap"), &attachment);
    assert_eq!(world.read("~/log"), "apparmor_parser -r /etc/apparmor.d/backstay-bwrap\n");
}

#[test]
fn a_first_start_whose_repair_fails_waits_with_the_cause_in_sight() {
    let (world, _server) = scripted(Vec::new());
    let breaking = format!("stand_in sysctl :; mount --bind ~/sbin /usr/sbin; {SWITCH_OFF}");
    let mut terminal = Terminal::start(&world, &machine(&world, &breaking, ""), 200, 60);
    answer(&mut terminal, 1, "y");
    assert_has(&terminal.wait_for("Press enter to go on"), "no command left");
    terminal.send(ENTER).wait_for("the mode is cautious");
}

#[test]
fn nothing_promises_a_sandbox_that_there_is_not() {
    let mut world = World::unregistered();
    let server = ModelServer::start(Api::Chat, Vec::new());
    server.attach(&mut world);
    let mut terminal = Terminal::start(&world, &machine(&world, SWITCH_OFF, ""), 200, 60);
    answer(&mut terminal, 1, "n");
    assert_has(&terminal.wait_for("Register this folder"), "There is no sandbox here");

    let tour = Ran::from(machine(&world, SWITCH_OFF, "tour").output().unwrap()).fails(1);
    assert_has(&tour, "run `backstay sandbox setup`");
    let local = world.run(&["--sandbox", "local", "sandbox", "setup"]).fails(2);
    assert_has(&local, "no sandbox to set up");
}

#[test]
fn the_first_start_offers_it_and_the_second_only_names_it() {
    let (world, _server) = scripted(Vec::new());
    let start = || Terminal::start(&world, &machine(&world, SWITCH_OFF, ""), 200, 60);
    let mut first = start();
    answer(&mut first, 1, "n");
    first.wait_for("the mode is cautious");
    drop(first);
    let second = start();
    second.wait_for("run `backstay sandbox setup`");
    assert_lacks(&second.output(), QUESTION);
    assert!(!world.path(KEPT_SETTING).exists());
}
