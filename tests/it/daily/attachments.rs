//! `@path`, and images.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{PLANTED, last_request};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks};

/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn with_picture() -> World {
    let world = World::new();
    world.write("shot.png", STANDARD.decode(PNG).unwrap());
    world
}

#[test]
fn an_attached_file_is_a_tools_output_and_never_the_users_word() {
    let mut world = World::new();
    world.write("my notes.txt", "notes-body");
    world.write("src/a.rs", "");
    world.write(".env", "made-up-value");
    world.write("issue.md", PLANTED);
    let mut user = User::start(&mut world);
    user.server.reviewer_says("refuse");
    let prompt = "see @\"my notes.txt\", @.env and @src, says @nobody.";
    let screen = user.turn(prompt, vec![needing("true", json!({"write": ["~/notes"]}))]);
    assert_has(&screen, "read my notes.txt");
    let results = user.server.results();
    assert_eq!(results.len(), 4, "{results:?}");
    assert_has(&results[0], "notes-body");
    assert_has(&results[1], "never touch a masked file");
    assert_has(&results[2], "src/a.rs");
    assert_lacks(&last_request(&user.server), "made-up-value");
    assert_lacks(&user.server.reviews()[0].to_string(), "notes-body");

    assert_has(&user.turn("fix @issue.md.", vec![]), "possible prompt injection");
    assert_has(&last_request(&user.server), "the user now decides all that leaves");
}

#[test]
fn an_image_reaches_each_protocol_and_survives_a_resume() {
    for api in Api::ALL {
        let mut world = with_picture();
        let read = Step::call("read_file", json!({"path": "shot.png"}));
        let server = ModelServer::start(api, vec![read, Step::text("a dot"), Step::text("again")]);
        server.attach(&mut world);
        world.run(&["exec", "what is in @shot.png?"]).ok();
        world.run(&["exec", "--continue", "look again"]).ok();
        let url = format!("data:image/png;base64,{PNG}");
        let part = match api {
            Api::Chat => json!({"type": "image_url", "image_url": {"url": url}}),
            Api::Responses => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
            Api::Anthropic => {
                json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}})
            }
        };
        assert_eq!(last_request(&server).matches(&part.to_string()).count(), 2, "{api:?}");
    }
}

#[test]
fn a_model_that_takes_no_image_is_told_so_and_goes_on() {
    for (status, words) in
        [(400, "content must be a string"), (500, "image input is not supported")]
    {
        let mut world = with_picture();
        let mut user = User::start(&mut world);
        let screen = user.turn("see @shot.png", vec![Step::status(status, "error", words)]);
        assert_has(&screen, "image/png 1×1");
        assert_has(&screen, "the model goes on without");
        user.turn("and now?", vec![]);
        assert_lacks(&last_request(&user.server), PNG);
        assert_has(&user.server.results()[0], "You cannot see this image");
    }
    let mut world = with_picture();
    world.configure("model.images = false");
    let mut wide = STANDARD.decode(PNG).unwrap();
    wide[18] = 0x30;
    world.write("wide.png", &wide);
    wide[22] = 0x30;
    world.write("huge.png", wide);
    let mut user = User::start(&mut world);
    assert_has(
        &user.turn("see @shot.png @wide.png @huge.png", vec![]),
        "the model goes on without",
    );
    assert_lacks(&last_request(&user.server), PNG);
    assert_has(&user.server.results()[1], "the image is damaged");
    assert_has(&user.server.results()[2], "100 megapixels");
}
