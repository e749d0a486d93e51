//! `needs.publish`, and what the end of a turn says of ports.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

/// A port that this test holds on the host, so that no other test's server can answer on it.
fn own_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn publishing(command: &str, ports: Value) -> Value {
    json!({"command": command, "background": true, "needs": {"publish": ports}})
}

/// The `127.0.0.1:PORT` of the last address in the text.
fn address_in(text: &str) -> String {
    let (_, rest) = text.rsplit_once("http://127.0.0.1:").unwrap_or_else(|| panic!("{text}"));
    format!("127.0.0.1:{}", rest.split(|it: char| !it.is_ascii_digit()).next().unwrap())
}

#[test]
fn a_port_is_published_before_it_listens_and_closes_with_the_last_job() {
    let mut world = World::new();
    world.write("page", "from the job\n");
    let (_taken, port) = own_port();
    let mut talk = Talk::about(&mut world, "start the server for me", &[]);
    talk.server.reviewer_says("allow");
    let server = format!("read; python3 -m http.server {port}");
    let called = talk.call("shell", publishing(&server, json!([port])));
    assert_eq!(called.exits, ["publish"]);
    let address = address_in(&called.ok());
    talk.call("job", json!({"action": "input", "id": 1, "text": ""})).ok();
    let get = format!("curl -s {address}/page");
    eventually("it answers", || world.outside(&get).stdout == "from the job\n");

    talk.call("job", json!({"action": "stop", "id": 1})).ok();
    eventually("it closes", || TcpStream::connect(&address).is_err());
    assert_eq!(talk.finish()["serving"], json!([]));
}

#[test]
fn nothing_is_published_without_consent_a_port_or_a_job() {
    let mut world = World::new();
    let (_taken, port) = own_port();
    let mut talk = Talk::start(&mut world);
    for bad in [json!([0]), json!([70_000]), json!(["web"])] {
        assert_has(&talk.call("shell", publishing("read", bad)).is("failed"), "is not a port");
    }
    talk.server.reviewer_says("allow");
    let call = json!({"command": "true", "needs": {"publish": port.to_string()}});
    assert_has(&talk.call("shell", call).ok(), "is not published, since no job runs");
    talk.server.reviewer_says("deny");
    talk.call("shell", publishing("read", json!([port]))).refused("publish");
    assert_eq!(talk.finish()["serving"], json!([]));
}

#[test]
fn a_turn_ends_with_the_offer_and_then_with_the_address() {
    let mut world = World::new();
    let (_taken, port) = own_port();
    let mut user = User::start(&mut world);
    user.server.reviewer_says("allow");
    let job = json!({"command": format!("python3 -m http.server {port}"), "background": true});
    let wait = format!(
        "curl -so /dev/null --retry 60 --retry-connrefused --retry-delay 1 localhost:{port}"
    );
    user.turn("start it", vec![Step::call("shell", job), Step::shell(&wait)]);
    user.terminal.wait_for(&format!("port {port} listens · /ports publish {port}"));

    let publish = json!({"command": "true", "needs": {"publish": [port]}});
    user.turn("let me see it", vec![Step::call("shell", publish)]);
    let address = address_in(&user.server.results().pop().unwrap());
    user.terminal.wait_for(&format!("serving http://{address}"));
    user.terminal.submit("/quit").wait_for_dialog();
    user.terminal.send("y").exit_code();

    let resumed = User::start_by(&mut world, |world| world.backstay(&["--continue"]));
    assert_lacks(&resumed.terminal.wait_for("let me see it"), "serving http");
}
