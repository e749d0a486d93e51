//! The ways through a first sign-in, and the answers that it must refuse.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{STORE, assert_no_secret, assert_signed_out, check, service};
use crate::support::chatgpt::{ChatGpt, Consent, Forgery, Login, visit};
use crate::support::terminal::Terminal;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn the_browser_signs_in_and_the_tokens_are_private() {
    let (world, chatgpt) = service();
    let ran = Login::start(&world, &[]).in_browser();
    assert_no_secret(&world, &chatgpt, &format!("{ran:?}"));
    let said = ran.ok();
    assert_has(&said, "Signed in as ada@example.invalid.");
    assert_has(&said, "unencrypted and readable only by you (0600)");
    assert_has(&said, "You're using your ChatGPT plan");
    assert_has(&check(&world).ok(), "The sign-in of ada@example.invalid works");
    assert_eq!(chatgpt.state().refreshes, 0);

    assert_eq!(world.path(STORE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.only_outside(&format!("grep made-up-refresh {STORE}"));
    assert!(!world.path("~/.local/share/backstay/credentials.json").exists());
}

#[test]
fn stray_requests_and_a_wrong_state_do_not_end_the_wait() {
    let (world, chatgpt) = service();
    let login = Login::start(&world, &[]);
    let answer = login.authorize();
    let (origin, _) = answer.split_once("/auth/").unwrap();
    let _silent = TcpStream::connect(origin.strip_prefix("http://").unwrap()).unwrap();
    for (url, status) in [
        (format!("{origin}/favicon.ico"), 404),
        (format!("{origin}/auth/callback?error=access_denied"), 400),
        (answer.replace("state=", "state=x"), 400),
    ] {
        assert_eq!(visit(&url).status, status, "{url}");
    }
    assert_eq!(chatgpt.state().posts, 0);
    assert_eq!(visit(&answer).status, 200);
    login.finish().ok();
}

#[test]
fn a_wrong_pasted_address_is_explained_and_the_right_one_signs_in() {
    let (world, chatgpt) = service();
    let mut login = Login::start(&world, &[]);
    let answer = login.authorize();
    login.paste(&login.url.clone());
    login.wait_for("not the address at which the sign-in ends");
    assert_has(&login.wait_for("fix: "), answer.split('?').next().unwrap());
    login.paste(&answer.replace("state=", "state=x"));
    login.wait_for("belongs to another sign-in");
    login.paste(&answer);
    let ran = login.finish();
    assert_no_secret(&world, &chatgpt, &format!("{ran:?}"));
    ran.ok();
    check(&world).ok();

    let mut login = Login::start(&world, &[]);
    login.paste(&answer);
    assert_has(&login.finish().fails(2), "the input ended without the right address");
}

/// The address that a terminal shows, once all of the invitation is there.
fn shown_address(terminal: &Terminal) -> String {
    terminal.wait_for("Paste that page's address");
    terminal.output().lines().rfind(|line| line.contains("/authorize?")).unwrap().trim().to_owned()
}

#[test]
fn at_a_terminal_the_address_can_be_pasted() {
    let (world, _chatgpt) = service();
    let mut terminal = Terminal::start(&world, &world.backstay(&["login"]), 100, 30);
    terminal.wait_for(", chatgpt) or URL");
    terminal.submit("chatgpt");
    let answer = visit(&shown_address(&terminal)).location;
    terminal.submit(&answer).wait_for("Signed in as ada");
    assert_eq!(terminal.exit_code(), 0);
}

fn choose_chatgpt_at_set_up(world: &World) -> Terminal {
    let mut terminal = Terminal::start(world, &world.backstay(&[]), 100, 30);
    terminal.wait_for("3 Continue with ChatGPT");
    terminal.send("3");
    terminal
}

#[test]
fn the_set_up_screen_shows_a_refusal_and_then_signs_in() {
    let (world, chatgpt) = service();
    chatgpt.state().consent = Consent::Declined;
    let mut terminal = choose_chatgpt_at_set_up(&world);
    let declined = shown_address(&terminal);
    visit(&visit(&declined).location);
    assert_has(&terminal.wait_for("3 Continue with ChatGPT"), "the sign-in was declined");

    chatgpt.state().consent = Consent::Everything;
    terminal.send("3");
    eventually("a second address", || terminal.output().matches("Ctrl-C cancels").count() == 2);
    let answer = visit(&shown_address(&terminal)).location;
    terminal.submit(&answer);
    terminal.wait_for("Describe a change");
    terminal.wait_for("· ChatGPT plan");
    check(&world).ok();
}

#[test]
fn ctrl_c_leaves_the_set_up_screen_s_sign_in() {
    let (world, _chatgpt) = service();
    let mut terminal = choose_chatgpt_at_set_up(&world);
    shown_address(&terminal);
    assert_eq!(terminal.send("\x03").exit_code(), 0);
    assert_signed_out(&world);
}

#[test]
fn declined_consent_exchanges_nothing() {
    let (world, chatgpt) = service();
    chatgpt.state().consent = Consent::Declined;
    let said = Login::start(&world, &[]).in_browser().fails(1);
    assert_has(&said, "the sign-in was declined\n  fix: ");
    assert_eq!(chatgpt.state().posts, 0);
    assert_signed_out(&world);
}

#[test]
fn without_the_plan_s_scope_the_next_sign_in_asks_for_consent_again() {
    let (world, chatgpt) = service();
    chatgpt.state().consent = Consent::IdentityOnly;
    let said = Login::start(&world, &[]).in_browser().fails(1);
    assert_has(&said, "has not allowed Backstay to use its ChatGPT plan");
    assert_has(&said, "backstay login openai");
    assert_signed_out(&world);

    chatgpt.state().consent = Consent::Everything;
    assert_has(&chatgpt.sign_in(&world), "You're using your ChatGPT plan");
    chatgpt.sign_in(&world);
    let state = chatgpt.state();
    let prompts = state.authorizations.iter().map(|query| query.contains_key("prompt"));
    assert_eq!(prompts.collect::<Vec<_>>(), [false, true, false]);
    assert_eq!(state.registrations(), 1);
}

#[test]
fn a_flawed_id_token_signs_nobody_in() {
    let (world, chatgpt) = service();
    for (forgery, cause) in [
        (Forgery::Signature, "its signature is not the issuer's"),
        (Forgery::SharedSecret, "its signature is not the issuer's"),
        (Forgery::Unsigned, "it is malformed"),
        (Forgery::Claim("iss", json!("https://issuer.invalid")), "it names another issuer"),
        (Forgery::Claim("aud", json!("oaiapp_other")), "made for another program"),
        (Forgery::Claim("aud", json!(["oaiapp_1", "oaiapp_other"])), "made for another program"),
        (Forgery::Claim("azp", json!("oaiapp_other")), "made for another program"),
        (Forgery::Claim("nonce", json!("old")), "belongs to another sign-in"),
        (Forgery::Claim("nonce", Value::Null), "belongs to another sign-in"),
        (Forgery::Claim("exp", json!(1_000_000)), "set this machine's clock"),
        (Forgery::Claim("exp", Value::Null), "it is malformed"),
    ] {
        chatgpt.state().forgery = Some(forgery);
        let said = Login::start(&world, &[]).in_browser().fails(1);
        assert_has(&said, cause);
        assert_no_secret(&world, &chatgpt, &said);
        assert_signed_out(&world);
    }
}

#[test]
fn an_expired_code_keeps_the_registration() {
    let (world, chatgpt) = service();
    let mut login = Login::start(&world, &[]);
    let answer = login.authorize();
    chatgpt.state().expire_codes();
    login.paste(&answer);
    assert_has(&login.finish().fails(1), "(invalid_grant)\n  fix: the code is old or used");
    chatgpt.sign_in(&world);
    assert_eq!(chatgpt.state().registrations(), 1);
}

#[test]
fn an_answer_with_no_client_id_or_another_one_is_refused() {
    let (world, chatgpt) = service();
    let edited = |edit: &dyn Fn(String) -> String| {
        let mut login = Login::start(&world, &[]);
        login.paste(&edit(login.authorize()));
        login.finish().fails(1)
    };
    assert_has(&edited(&|answer| answer.replace("client_id=", "other=")), "has no client id");
    let unissued = edited(&|answer| answer.replace("oaiapp_2", "dynamic_agent_client"));
    assert_has(&unissued, "has no client id");
    chatgpt.sign_in(&world);
    assert_has(&edited(&|answer| answer + "&client_id=oaiapp_1"), "another registration");
    check(&world).ok();
}

#[test]
fn a_redirect_is_not_followed_and_an_issuer_cannot_point_elsewhere() {
    let (world, chatgpt) = service();
    chatgpt.state().outage = Some((307, Value::Null));
    assert_has(&Login::start(&world, &[]).in_browser().fails(1), "answered with status 307");
    for name in ["issuer", "jwks_uri", "revocation_endpoint"] {
        chatgpt.state().discovery = vec![(name, "https://elsewhere.invalid")];
        assert_has(&world.run(&["login", "chatgpt"]).fails(1), "names another server");
    }
}

#[test]
fn tokens_go_only_to_the_service_that_made_them() {
    let (mut world, first) = service();
    first.sign_in(&world);
    let second = ChatGpt::start(&mut world, None);
    let [first, second] = [&first.issuer, &second.issuer];
    for urls in [format!("{second},{first}/v1"), format!("{first},{second}/v1")] {
        world.set_env("BACKSTAY_CHATGPT_URLS", urls);
        assert_has(&check(&world).fails(1), "no ChatGPT account is signed in");
    }
    world.set_env("BACKSTAY_CHATGPT_URLS", format!("{first},https://elsewhere.invalid/v1"));
    let said = check(&world).fails(2);
    assert_has(&said, "not two URLs with loopback addresses");
    assert_lacks(&said, "elsewhere");
}
