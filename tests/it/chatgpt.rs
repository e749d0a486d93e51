//! `backstay login chatgpt`, against a stand-in for OpenAI's sign-in service.

mod accounts;
mod keyring;
mod renewal;
mod signing_in;

use crate::support::chatgpt::ChatGpt;
use crate::support::world::{Ran, World, assert_has, assert_lacks};

const STORE: &str = "~/.local/share/backstay/chatgpt.json";
const LOG: &str = "~/.local/state/backstay/backstay.log";

/// With the diagnostic log at its fullest.
fn service() -> (World, ChatGpt) {
    let mut world = World::new();
    world.set_env("BACKSTAY_LOG", "trace");
    let chatgpt = ChatGpt::start(&mut world, None);
    (world, chatgpt)
}

fn check(world: &World) -> Ran {
    world.run(&["login", "chatgpt", "--check"])
}

fn sign_out(world: &World) -> Ran {
    world.run(&["login", "chatgpt", "--remove"])
}

#[track_caller]
fn assert_signed_out(world: &World) {
    assert_has(&check(world).fails(1), "no ChatGPT account is signed in");
    assert_lacks(&world.read(STORE), "made-up");
}

/// Neither the text nor the log has a code or a token, or had one for the scrubber to take out.
#[track_caller]
fn assert_no_secret(world: &World, chatgpt: &ChatGpt, text: &str) {
    let text = format!("{text}{}", world.read(LOG));
    assert_lacks(&text, "[scrubbed");
    for secret in &chatgpt.state().secrets {
        assert_lacks(&text, secret);
    }
}
