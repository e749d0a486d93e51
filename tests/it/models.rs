//! The three protocols against a strict server that fails in the ways real ones do.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::terminal::scripted_with;
use crate::support::world::{World, assert_has, assert_lacks};

fn busy(status: u16) -> Step {
    Step::status(status, "overloaded_error", "come back soon").header("retry-after", "0")
}

/// The history of a request, without the cache marks, which move.
fn history(request: &Value) -> Vec<String> {
    let items = request.get("input").unwrap_or(&request["messages"]).as_array().unwrap();
    let mark = r#","cache_control":{"type":"ephemeral"}"#;
    items.iter().map(|item| item.to_string().replace(mark, "")).collect()
}

#[test]
fn parallel_calls_are_answered_and_each_request_extends_the_last() {
    for api in Api::ALL {
        let read = |path| ("read_file", json!({"path": path}));
        let both = Step::calls(vec![read("a.txt"), read("b.txt")]).thinking("both at once");
        let (world, server) =
            scripted_with(api, vec![both, Step::text("Read."), Step::text("Yes.")]);
        world.write("a.txt", "apples");
        world.write("b.txt", "pears");
        assert_has(&world.run(&["exec", "read them"]).ok(), "Read.");
        world.run(&["exec", "--continue", "sure?"]).ok();
        let results = server.results();
        let requests = server.requests();
        assert_has(&results[0], "apples");
        assert_has(&results[1], "pears");
        assert_has(&requests[2].to_string(), "signed-");
        for pair in requests.windows(2) {
            assert!(history(&pair[1]).starts_with(&history(&pair[0])), "{pair:#?}");
            for field in ["tools", "system", "instructions", "prompt_cache_key"] {
                assert_eq!(pair[0][field], pair[1][field]);
            }
        }
    }
}

#[test]
fn a_conversation_moves_between_protocols_and_models() {
    let mut world = World::new();
    let mut arguments = vec!["exec", "go on"];
    for (turn, api) in Api::ALL.into_iter().enumerate() {
        let call = || Step::shell("echo ran").thinking("my own thought").call_id("call_0");
        let script = vec![call(), call(), Step::text("Done."), Step::text("Done.")];
        let server = ModelServer::start(api, script);
        server.attach(&mut world);
        world.run(&arguments).ok();
        arguments = vec!["exec", "--continue", "go on"];
        world.run(&["--model", "another", "exec", "--continue", "and you?"]).ok();
        assert_eq!(server.results().len(), 2 * (turn + 1));
        assert_lacks(&server.requests().pop().unwrap().to_string(), "my own thought");
    }
}

#[test]
fn a_malformed_call_is_refused_and_the_history_stays_valid() {
    for api in Api::ALL {
        let script = vec![
            Step::raw_call("shell", r#"{"command": "touch made"#),
            Step::raw_call("no such.tool", ""),
            Step::text("Sorry."),
        ];
        let (world, server) = scripted_with(api, script);
        world.run(&["exec", "go"]).ok();
        assert_eq!(server.results().len(), 2);
        assert!(!world.path("made").exists());
    }
}

#[test]
fn a_call_from_a_broken_stream_never_runs() {
    for api in Api::ALL {
        let void = || Step::shell("echo void >> log");
        let script = vec![
            void().then_cut(),
            void().then_error("overloaded_error", "Overloaded"),
            Step::shell("echo whole >> log"),
            Step::text("Done."),
        ];
        let (world, server) = scripted_with(api, script);
        world.run(&["exec", "go"]).ok();
        assert_eq!(world.read("log"), "whole\n");
        assert_eq!(server.requests()[0], server.requests()[2]);
    }
}

#[test]
fn a_call_that_the_output_limit_cut_never_runs() {
    for api in Api::ALL {
        let cut = Step::text("Writing.").and_call("shell", json!({"command": "touch made"}));
        let (world, _server) =
            scripted_with(api, vec![cut.then_output_limit(), Step::text("Done.")]);
        let ran = world.run(&["exec", "go"]);
        assert_has(&ran.stdout, "Writing.");
        ran.fails(1);
        assert!(!world.path("made").exists());
    }
}

#[test]
fn after_a_kill_at_any_event_the_conversation_goes_on() {
    for api in Api::ALL {
        let (world, server) = scripted_with(api, Vec::new());
        for seen in 1.. {
            let command = |name| json!({"command": format!("echo {seen}{name} >> log")});
            let first = Step::text("First.").thinking("plan");
            server.replace(vec![
                first.and_call("shell", command("a")).and_call("shell", command("b")),
                Step::call("shell", command("c")).thinking("more"),
                Step::text_then_hang("Nearly"),
            ]);
            let mut exec = world.backstay(&["exec", "--json", "go"]);
            let mut exec = exec.stdout(Stdio::piped()).spawn().unwrap();
            let mut events = BufReader::new(exec.stdout.take().unwrap()).lines();
            let is_result = |line: &String| line.contains(r#""type":"result""#);
            let results = events.by_ref().take(seen).map(Result::unwrap).filter(is_result).count();
            exec.kill().unwrap();
            exec.wait().unwrap();
            // A request of the killed process may still be on its way, and take the first of these.
            server.replace(vec![Step::text("Resumed."), Step::text("Resumed.")]);
            assert_has(&world.run(&["exec", "--continue", "go on"]).ok(), "Resumed.");
            if results == 3 {
                break;
            }
            assert!(seen < 50, "the turn never gave its three results");
        }
        let log = world.read("log");
        assert!(log.lines().all(|run| log.lines().filter(|other| *other == run).count() == 1));
    }
}

#[test]
fn retries_are_visible_and_bounded() {
    let (world, _server) =
        scripted_with(Api::Anthropic, vec![busy(429), busy(529), Step::text("Done.")]);
    let ran = world.run(&["exec", "go"]);
    assert_has(&ran.stderr, "come back soon");
    assert_has(&ran.ok(), "Done.");

    let (world, server) = scripted_with(Api::Chat, (0..9).map(|_| busy(503)).collect());
    world.configure("model.retries = 2");
    assert_has(&world.run(&["exec", "go"]).fails(1), "gave up after 3 attempts");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_server_that_sends_only_keep_alives_is_given_up() {
    let (world, _server) = scripted_with(Api::Responses, vec![Step::keep_alives()]);
    world.configure("[model]\ntimeout_s = 1\nretries = 0");
    assert_has(&world.run(&["exec", "go"]).fails(1), "model.timeout_s");
}

#[test]
fn what_no_retry_can_mend_stops_at_once_and_is_named() {
    let elsewhere = ModelServer::start(Api::Chat, Vec::new());
    let target = format!("{}/chat/completions", elsewhere.url());
    let cases = [
        (Step::status(429, "insufficient_quota", "see your plan"), "quota is spent"),
        (Step::status(429, "rate", "later").header("retry-after", "7200"), "120 minutes"),
        (Step::status(400, "context_length_exceeded", "no"), "too long for the model's context"),
        (Step::status(401, "auth", &format!("bad key {KEY}")), "check the key in BACKSTAY_API_KEY"),
        (Step::status(307, "", "").header("location", &target), "never followed"),
    ];
    for (step, said) in cases {
        let (world, server) = scripted_with(Api::Chat, vec![step]);
        let error = world.run(&["exec", "go"]).fails(1);
        assert_has(&error, said);
        assert_lacks(&error, KEY);
        assert_eq!(server.requests().len(), 1);
        server.push(Step::text("Back."));
        assert_has(&world.run(&["exec", "--continue", "again"]).ok(), "Back.");
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn what_a_server_refuses_by_name_is_left_out_from_then_on() {
    let cases = [
        (Api::Chat, "Unknown parameter: stream_options", "stream_options"),
        (Api::Anthropic, "Invalid `signature` in `thinking` block", "signed-"),
    ];
    for (api, refusal, part) in cases {
        let script = vec![
            Step::shell("true").thinking("hm"),
            Step::status(400, "invalid_request_error", refusal),
            Step::shell("true"),
            Step::text("Done."),
        ];
        let (world, server) = scripted_with(api, script);
        world.run(&["exec", "go"]).ok();
        let has = |request: &Value| request.to_string().contains(part);
        assert_eq!(Vec::from_iter(server.requests()[1..].iter().map(has)), [true, false, false]);
    }
}

#[test]
fn a_silently_cut_prompt_is_named() {
    let (world, _server) = scripted_with(Api::Chat, vec![Step::text("Eh?").prompt_tokens(2048)]);
    let events = world.run(&["exec", "--json", &"word ".repeat(5000)]).ok();
    assert_has(&events, "cut the prompt to 2048 tokens");
}

#[test]
fn a_proxy_carries_all_but_loopback() {
    let (mut world, server) = scripted_with(Api::Chat, vec![Step::text("Direct.")]);
    let proxy = ModelServer::start(Api::Chat, vec![Step::text("Proxied.")]);
    world.set_env("HTTP_PROXY", proxy.url().trim_end_matches("/v1"));
    assert_has(&world.run(&["exec", "go"]).ok(), "Direct.");
    world.set_env("BACKSTAY_BASE_URL", "http://models.invalid/v1");
    let ran = world.run(&["exec", "go"]);
    assert_has(&ran.stderr, "unencrypted");
    assert_has(&ran.ok(), "Proxied.");
    assert_eq!(server.requests().len(), 1);
}

const TLS_SERVER: &str = r#"
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = b'data: {"choices":[{"delta":{"content":"Private."},"finish_reason":"stop"}]}\n\n'
        self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("ours.pem", "ours.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
"#;

#[test]
fn a_private_certificate_is_trusted_only_through_ssl_cert_file() {
    let mut world = World::new();
    let make = "for name in ours other; do openssl req -x509 -newkey rsa:2048 -nodes \
        -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
        -keyout $name.key -out $name.pem; done";
    world.outside(make).ok();
    let mut python = world.program("python3");
    let mut server = python.args(["-c", TLS_SERVER]).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    world.set_env("BACKSTAY_BASE_URL", format!("https://127.0.0.1:{port}/v1"));
    let [distrusted, trusted] = ["other.pem", "ours.pem"].map(|roots| {
        world.set_env("SSL_CERT_FILE", world.path(roots));
        world.run(&["--model", "any", "exec", "go"])
    });
    server.kill().unwrap();
    server.wait().unwrap();
    assert_has(&distrusted.stderr, "UnknownIssuer");
    assert_has(&distrusted.fails(1), "SSL_CERT_FILE");
    assert_has(&trusted.ok(), "Private.");
}
