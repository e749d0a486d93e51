//! The `disposable` profile is chosen only by the command line, says so, and refuses the wrong machine.

use super::container::Container;
use super::{events, fields};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::world::{Ran, World, assert_has, binary};

const EXTENDING: &str = "~/.config/backstay/profiles/fleet.toml";

/// Runs `exec` in a root folder that has no sign of any machine, but for an empty file at each of `signs`.
fn exec_with_signs(world: &World, profile: &str, signs: &[&str]) -> Ran {
    let empty = world.write("~/empty", "");
    let mut bwrap = world.program("bwrap");
    bwrap.args(["--unshare-user", "--unshare-pid", "--unshare-cgroup", "--dev", "/dev"]);
    bwrap.args(["--proc", "/proc"]);
    for folder in ["/usr", "/bin", "/lib", "/lib64"] {
        bwrap.args(["--ro-bind-try", folder, folder]);
    }
    for file in ["/proc/cpuinfo", "/proc/sys/kernel/osrelease"].iter().chain(signs) {
        bwrap.arg("--ro-bind").arg(&empty).arg(file);
    }
    bwrap.arg("--bind").args([&world.home, &world.home]);
    bwrap.arg("--ro-bind").arg(binary()).arg("/backstay");
    bwrap.args(["/backstay", "--profile", profile, "exec", "go"]).output().unwrap().into()
}

#[test]
fn it_refuses_to_start_outside_a_container_or_virtual_machine() {
    let mut world = World::unregistered();
    let server = ModelServer::start(Api::Chat, vec![Step::text("done")]);
    server.attach(&mut world);
    world.write(EXTENDING, "extends = 'disposable'");
    for profile in ["disposable", "fleet"] {
        let said = exec_with_signs(&world, profile, &[]).fails(2);
        assert_has(&said, "only in a throw-away container or virtual machine, and this machine");
        assert_has(&said, "fix: start Backstay in one");
    }
    let toolbox = ["/run/.containerenv", "/run/.toolboxenv"];
    assert_has(&exec_with_signs(&world, "disposable", &toolbox).fails(2), "Toolbx");
    assert_eq!(server.requests().len(), 0);

    let in_podman = exec_with_signs(&world, "fleet", &toolbox[..1]);
    assert_has(&in_podman.stderr, "the profile fleet, which extends disposable, runs commands");
    in_podman.ok();
}

#[test]
fn neither_a_variable_nor_the_config_chooses_it() {
    let mut world = World::unregistered();
    world.write(EXTENDING, "extends = 'disposable'");
    for profile in ["disposable", "fleet"] {
        let fix = format!("give --profile {profile} on the command line");
        world.set_env("BACKSTAY_PROFILE", "");
        world.configure(&format!("permissions.profile = '{profile}'"));
        assert_has(&world.run(&["exec", "go"]).fails(2), &fix);
        world.configure("");
        assert_has(&world.run(&["config", "set", "permissions.profile", profile]).fails(2), &fix);
        assert_eq!(world.run(&["config", "get", "permissions.profile"]).ok(), "default\n");
        world.set_env("BACKSTAY_PROFILE", profile);
        assert_has(&world.run(&["exec", "go"]).fails(2), &fix);
    }
    let both = world.run(&["--profile", "disposable", "--sandbox", "bwrap", "exec", "go"]);
    assert_has(&both.fails(2), "cannot use bwrap");
    world.configure("sandbox.is_disposable = true");
    assert_has(&world.run(&["--profile", "personal", "status"]).fails(2), "unknown key");
}

#[test]
fn no_file_of_a_project_chooses_it() {
    let mut world = World::unregistered();
    let server = ModelServer::start(Api::Chat, vec![Step::text("done")]);
    server.attach(&mut world);
    world.write(".backstay/config.toml", "permissions.profile = 'disposable'");
    world.write(".backstay/profiles/default.toml", "extends = 'disposable'");
    world.write(".claude/settings.json", r#"{"env": {"BACKSTAY_PROFILE": "disposable"}}"#);
    world.write(".env", "BACKSTAY_PROFILE=disposable");
    world.run(&["project", "add"]).ok();
    let turn = events(&world.run(&["exec", "--json", "go"]).ok());
    assert_eq!(fields(&turn, "turn_started", "profile"), ["default"]);
}

#[test]
fn each_run_names_it_and_no_resumed_conversation_brings_it_back() {
    let container = Container::start();
    let first = container.turn("/app", Vec::new());
    assert_eq!(fields(&first, "turn_started", "profile"), ["disposable"]);
    assert_eq!(
        fields(&first, "notice", "text"),
        ["the profile disposable runs commands at once, with no sandbox but this container"]
    );
    for usual in ["default", "personal"] {
        container.turn("/app", Vec::new());
        container.server.replace(vec![Step::shell("touch /opt/ran"), Step::text("done")]);
        let resume = format!(
            "cd /app && backstay config set permissions.profile {usual} && \
             backstay exec --json --continue more && test ! -e /opt/ran"
        );
        let resumed = events(&container.shell(&resume).ok());
        assert_eq!(fields(&resumed, "turn_started", "profile"), [usual]);
        assert_eq!(fields(&resumed, "result", "status"), ["refused"]);
    }
}
