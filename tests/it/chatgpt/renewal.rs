//! Refreshing. The service fails any test in which a spent refresh token is sent again.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{LOG, STORE, assert_no_secret, assert_signed_out, check, service};
use crate::support::chatgpt::ChatGpt;
use crate::support::world::{Ran, World, assert_has, eventually};

/// Signed in with an access token that is valid but due for renewal.
fn near_expiry() -> (World, ChatGpt) {
    let (world, chatgpt) = service();
    chatgpt.state().lifetime = 179;
    chatgpt.sign_in(&world);
    chatgpt.state().lifetime = 3600;
    (world, chatgpt)
}

fn start_check(world: &World) -> Child {
    let mut command = world.backstay(&["login", "chatgpt", "--check"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Returns when the service has spent the refresh token, and holds back its successor.
fn start_held_refresh(world: &World, chatgpt: &ChatGpt) -> Child {
    chatgpt.hold_tokens(true);
    let child = start_check(world);
    eventually("a refresh", || chatgpt.state().refreshes == 1);
    child
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn wait_at_lock(child: &Child) {
    eventually("a wait for the lock", || {
        let open = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
        open.filter_map(|entry| entry.path().read_link().ok())
            .any(|it| it.ends_with("chatgpt.lock"))
    });
}

#[track_caller]
fn assert_can_refresh(world: &World, chatgpt: &ChatGpt) {
    let before = chatgpt.state().refreshes;
    chatgpt.expire_access_tokens();
    check(world).ok();
    assert_eq!(chatgpt.state().refreshes, before + 1);
}

#[test]
fn a_token_is_renewed_before_it_expires_and_when_it_is_rejected() {
    let (world, chatgpt) = near_expiry();
    check(&world).ok();
    check(&world).ok();
    assert_eq!(chatgpt.state().refreshes, 1);

    let is_valid = chatgpt.validator();
    let stored: Value = serde_json::from_str(&world.read(STORE)).unwrap();
    let token = stored["registrations"][0]["tokens"]["file"]["access"].as_str().unwrap();
    assert!(is_valid(token));
    assert_can_refresh(&world, &chatgpt);
    assert!(!is_valid(token));
    assert_no_secret(&world, &chatgpt, "");
}

#[test]
fn processes_that_need_a_token_at_once_share_one_refresh() {
    let (world, chatgpt) = near_expiry();
    let first = start_held_refresh(&world, &chatgpt);
    let others: Vec<Child> = (0..5).map(|_| start_check(&world)).collect();
    others.iter().for_each(wait_at_lock);
    chatgpt.hold_tokens(false);
    for child in others.into_iter().chain([first]) {
        finish(child).ok();
    }
    assert_eq!(chatgpt.state().refreshes, 1);
    assert_can_refresh(&world, &chatgpt);
}

#[test]
fn an_interrupted_refresh_still_stores_the_new_token() {
    let (world, chatgpt) = near_expiry();
    let mut child = start_held_refresh(&world, &chatgpt);
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    let mut said = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    assert_has(&said, "waiting to store the renewed ChatGPT sign-in");
    chatgpt.hold_tokens(false);
    assert_has(&finish(child).fails(1), "cancelled");
    assert_can_refresh(&world, &chatgpt);
}

#[test]
fn a_token_that_cannot_be_stored_is_kept_until_it_can() {
    let (world, chatgpt) = near_expiry();
    let child = start_held_refresh(&world, &chatgpt);
    // No file can be renamed over a folder, not even by root.
    let store = world.path(STORE);
    fs::remove_file(&store).unwrap();
    fs::create_dir(&store).unwrap();
    chatgpt.hold_tokens(false);
    eventually("a failed write", || world.read(LOG).contains("cannot write"));
    fs::remove_dir(&store).unwrap();
    finish(child).ok();
    assert_can_refresh(&world, &chatgpt);
}

#[test]
fn an_outage_never_signs_the_user_out() {
    let (world, chatgpt) = near_expiry();
    chatgpt.state().outage = Some((503, json!({"error": "invalid_grant"})));
    // The old token has not run out yet.
    check(&world).ok();
    chatgpt.expire_access_tokens();
    assert_has(&check(&world).fails(1), "fix: try again in a few minutes");
    chatgpt.state().outage = Some((401, json!({"error": "invalid_client"})));
    assert_has(&check(&world).fails(1), "fix: register anew");
    chatgpt.state().outage = None;
    assert_can_refresh(&world, &chatgpt);
}

#[test]
fn a_sign_in_that_has_ended_is_cleared_and_explained() {
    let (world, chatgpt) = service();
    let assert_ended = || {
        let said = check(&world).fails(1);
        assert_has(&said, "has expired or was disconnected");
        assert_has(&said, "fix: sign in again with `backstay login chatgpt`");
        assert_no_secret(&world, &chatgpt, &said);
        assert_signed_out(&world);
    };
    chatgpt.sign_in(&world);
    chatgpt.state().disconnect();
    assert_ended();

    chatgpt.sign_in(&world);
    chatgpt.expire_access_tokens();
    let quoted = chatgpt.state().secrets.join(" ");
    let error = json!({"error": {"code": "refresh_token_expired", "message": quoted}});
    chatgpt.state().outage = Some((401, error));
    assert_ended();
    assert_eq!(chatgpt.state().registrations(), 1);
}

#[test]
fn a_refresh_that_loses_the_plan_s_scope_signs_out() {
    let (world, chatgpt) = near_expiry();
    chatgpt.state().refreshed_scope = "openid offline_access";
    assert_has(&check(&world).fails(1), "no longer allowed to use your ChatGPT plan");
    assert_signed_out(&world);
}
