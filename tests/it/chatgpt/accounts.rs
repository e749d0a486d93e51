//! Later sign-ins, other accounts, and signing out.

use serde_json::Value;

use super::{STORE, assert_signed_out, check, service, sign_out};
use crate::support::chatgpt::Login;
use crate::support::world::{assert_has, assert_lacks};

#[test]
fn signing_out_revokes_and_the_next_sign_in_reuses_the_registration() {
    let (world, chatgpt) = service();
    assert_has(&sign_out(&world).ok(), "No ChatGPT account is signed in.");
    chatgpt.sign_in(&world);
    let signed_out = sign_out(&world);
    assert_eq!(signed_out.stderr, "");
    assert_has(&signed_out.ok(), "Signed out of ada@example.invalid.");
    assert_eq!(chatgpt.state().live_sessions(), 0);
    assert_signed_out(&world);

    assert_lacks(&chatgpt.sign_in(&world), "You're using");
    check(&world).ok();
    let state = chatgpt.state();
    let [first, second] = &state.authorizations[..] else { panic!("not two sign-ins") };
    assert_eq!(second["client_id"], "oaiapp_1");
    assert_eq!(second["ext_agent_host_id"], first["ext_agent_host_id"]);
    assert_eq!(second["login_hint"], "ada@example.invalid");
}

#[test]
fn an_unconfirmed_revocation_is_tried_again_and_then_reported() {
    let (world, chatgpt) = service();
    chatgpt.sign_in(&world);
    chatgpt.state().outage = Some((503, Value::Null));
    chatgpt.state().posts = 0;
    let signed_out = sign_out(&world);
    assert_has(&signed_out.stderr, "has not confirmed that the sign-in is revoked");
    assert_has(&signed_out.stderr, "fix: disconnect Backstay in ChatGPT's settings");
    signed_out.ok();
    assert_eq!(chatgpt.state().posts, 3);
    assert_signed_out(&world);
}

#[test]
fn each_account_has_its_own_registration_and_one_is_signed_in() {
    let (world, chatgpt) = service();
    let sign_in = |account| Login::start(&world, &["--account", account]).in_browser().ok();
    chatgpt.sign_in(&world);
    assert_has(&sign_in("new"), "Signed in as ada@example.invalid/2.");
    chatgpt.state().user = "bo";
    assert_has(&sign_in("new"), "Signed in as bo@example.invalid.");
    chatgpt.state().user = "ada";
    sign_in("ada@example.invalid");
    assert_has(&check(&world).ok(), "of ada@example.invalid works");
    assert_eq!(chatgpt.state().registrations(), 3);
    assert_eq!(chatgpt.state().live_sessions(), 1);
    assert_has(
        &world.run(&["login", "chatgpt", "--account", "cy"]).fails(2),
        "one of: ada@example.invalid, bo@example.invalid, ada@example.invalid/2, new",
    );
}

#[test]
fn another_user_cannot_take_over_a_registration() {
    let (world, chatgpt) = service();
    chatgpt.sign_in(&world);
    let before = world.read(STORE);
    chatgpt.state().user = "bo";
    let said = Login::start(&world, &[]).in_browser().fails(1);
    assert_has(&said, "you signed in as someone other than ada@example.invalid");
    assert_eq!(world.read(STORE), before);
}

#[test]
fn a_newer_store_is_left_alone() {
    let (world, _chatgpt) = service();
    let newer = "{\"version\": 2}";
    world.write(STORE, newer);
    assert_has(&world.run(&["login", "chatgpt"]).fails(2), "a newer Backstay");
    assert_eq!(world.read(STORE), newer);
}
