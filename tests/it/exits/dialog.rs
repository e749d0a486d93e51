use serde_json::json;

use crate::support::terminal::ESC;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn each_program_has_its_real_path_and_what_the_sandbox_can_write_is_marked() {
    let mut world = World::new();
    world.outside("printf '#!/bin/sh\n' > tool; chmod +x tool; ln -s tool alias").ok();
    let mut user = User::start(&mut world);
    user.begin(needing(
        "./alias | sort",
        json!({"write": ["~/notes"], "reason": "it is harmless"}),
    ));
    let screen = user.terminal.wait_for_dialog();
    assert_has(&screen, "./alias (~/app/tool) UNTRUSTED");
    assert_lacks(screen.lines().find(|line| line.contains("bin/sort)")).unwrap(), "UNTRUSTED");
    assert_has(&screen, "> the model says: “it is harmless”");
    assert_has(&screen, "unsure, at low risk: so it is scripted");
}

#[test]
fn a_run_outside_gets_the_terminal_for_a_password_that_nobody_else_sees() {
    const PASSWORD: &str = "made-up pass phrase";
    let mut world = World::new();
    world
        .outside(&format!(
            "mkdir ~/keys; ssh-keygen -q -t ed25519 -N '{PASSWORD}' -C sample -f ~/keys/key"
        ))
        .ok();
    let mut user = User::start(&mut world);
    let ask = |user: &mut User| {
        user.begin(needing("ssh-keygen -y -f ~/keys/key", json!({"outside": true})));
        assert_has(&user.terminal.wait_for_dialog(), "It runs with your full rights.");
        user.terminal.send("y").wait_until("a prompt", |screen| screen.trim_end().ends_with(':'));
        assert!(!user.terminal.emulator().alternate_screen());
        assert_has(&user.terminal.screen(), "Enter passphrase");
    };
    ask(&mut user);
    user.terminal.submit(PASSWORD);
    assert_has(&user.result(), "ssh-ed25519 ");
    assert_lacks(&user.terminal.output(), PASSWORD);
    assert_lacks(&json!(user.server.requests()).to_string(), PASSWORD);
    assert_eq!(world.outside(&format!("grep -rl '{PASSWORD}' ~ | wc -l")).ok(), "0\n");

    ask(&mut user);
    user.terminal.send(ESC);
    assert_lacks(&user.result(), "ssh-ed25519 ");
}
