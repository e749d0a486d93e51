//! Holds the reviewer's whole request to a snapshot, so that no change to it goes unseen.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::verdict::Ruling;
use super::{Case, Opening, Reviewer};
use crate::config::{Api, Dirs, Settings};
use crate::model;
use crate::protocol::ExitKind;

/// Answers one request in Chat Completions with an allow, and gives that request's body.
async fn serve_once(listener: TcpListener) -> Value {
    let mut client = BufReader::new(listener.accept().await.unwrap().0);
    let mut length = 0;
    let mut line = String::new();
    while client.read_line(&mut line).await.unwrap() > "\r\n".len() {
        if let Some(number) = line.to_lowercase().strip_prefix("content-length:") {
            length = number.trim().parse().unwrap();
        }
        line.clear();
    }
    let mut body = vec![0; length];
    client.read_exact(&mut body).await.unwrap();

    let verdict = json!({"verdict": "allow", "risk": "low", "asked": "yes", "reason": "asked for"});
    let choice = json!({"delta": {"content": verdict.to_string()}, "finish_reason": "stop"});
    let event = json!({"choices": [choice]});
    let answer = format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\ndata: {event}\n\n");
    client.write_all(answer.as_bytes()).await.unwrap();
    serde_json::from_slice(&body).unwrap()
}

/// The parameters, and then each message as plain text, so that a diff of the prompt reads well.
fn readable(mut body: Value) -> String {
    let messages = body.as_object_mut().unwrap().shift_remove("messages").unwrap();
    let mut text = format!("{body:#}\n");
    for message in messages.as_array().unwrap() {
        let [role, content] = ["role", "content"].map(|field| message[field].as_str().unwrap());
        text += &format!("\n=== {role} ===\n{content}\n");
    }
    text
}

#[tokio::test]
#[ntest::timeout(120_000)]
async fn the_request_holds_the_prompt_and_the_case_and_nothing_else() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut settings = Settings::default();
    settings.model.base_url = Some(format!("http://{}/v1", listener.local_addr().unwrap()));
    settings.model.api = Some(Api::Chat);
    settings.model.name = Some("some-model".into());
    settings.model.max_output_tokens = Some(4096);
    // The conversation's effort must not reach the reviewer, for which a command is waiting.
    settings.model.reasoning_effort = Some("high".into());
    let home = tempfile::tempdir().unwrap();
    let capabilities = crate::sandbox::backend::capabilities(&settings);
    let dirs = Dirs::under(home.path());
    let app = home.path().join("app");
    let workspace = crate::workspace::Workspace::alone(
        dirs,
        settings.clone(),
        capabilities,
        Default::default(),
        app,
    );
    let endpoint = model::resolve(&settings.model, &workspace).await.unwrap().unwrap();
    let reviewer = Reviewer::connect(endpoint, &settings);

    let case = Case {
        user_messages: vec!["Fix the report.".into(), "Then copy it to ~/notes.".into()],
        action: json!({"tool": "shell", "command": "cp report.md ~/notes/"}),
        exits: vec![Opening { kind: ExitKind::Write, opens: "~/notes/report.md".into() }],
        facts: vec!["the project is ~/p/app".into()],
    };
    let server = tokio::spawn(serve_once(listener));
    assert_eq!(reviewer.judge(&case).await.unwrap().ruling(), Ruling::Allow);

    let request = readable(server.await.unwrap());
    insta::with_settings!({
        snapshot_path => "../../snapshots",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, { insta::assert_snapshot!("reviewer_request", request) });
}
