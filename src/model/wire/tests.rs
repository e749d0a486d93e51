//! Streams as servers send them, and the requests that each protocol makes.

use serde_json::{Value, json};

use super::*;
use crate::model::facts::Facts;
use crate::model::providers::Dialect;
use crate::model::types::{Message, Request, ToolResult};
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn read(api: Api, pieces: &[&[u8]]) -> Result<Reply, Fault> {
    let mut reader = Reader::new(api);
    for piece in pieces {
        reader.feed(piece, &mut drop)?;
    }
    reader.finish(&mut drop)
}

fn whole(api: Api, events: &[Value]) -> Reply {
    read(api, &[sse(events).as_bytes()]).unwrap()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn piece(index: Option<u64>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"finish_reason": reason}]})
}

fn calls(reply: &Reply) -> Vec<String> {
    reply.calls().map(|call| format!("{}{}", call.name, call.arguments)).collect()
}

/// Sealed reasoning, some text and two calls.
fn sample(api: Api) -> Vec<Value> {
    let start = |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let add =
        |index: u8, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let detail = |field: &str, text: &str| {
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, field: text}]}))
    };
    match api {
        Api::Chat => vec![
            detail("text", "h"),
            detail("text", "m"),
            detail("signature", "SEAL"),
            delta(json!({"content": "né", "tool_calls": []})),
            piece(Some(0), Some("t.a:0"), Some("a"), "{\"x\":"),
            piece(Some(1), Some("b"), Some("b"), ""),
            piece(Some(0), None, None, "1}"),
            json!({"choices": [{"finish_reason": "tool_calls"}], "usage": {
                "prompt_tokens": 10, "completion_tokens": 3,
                "prompt_tokens_details": {"cached_tokens": 4},
            }}),
        ],
        Api::Responses => vec![
            done(json!({"type": "reasoning", "summary": [], "encrypted_content": "SEAL"})),
            done(json!({"type": "message", "phase": "commentary", "content": [{"text": "né"}]})),
            done(
                json!({"type": "function_call", "call_id": "t.a:0", "name": "a", "arguments": "{\"x\":1}"}),
            ),
            done(json!({"type": "function_call", "call_id": "b", "name": "b"})),
            json!({"type": "response.completed", "response": {"usage": {
                "input_tokens": 10, "output_tokens": 3,
                "input_tokens_details": {"cached_tokens": 4},
            }}}),
        ],
        Api::Anthropic => vec![
            json!({"type": "message_start", "message": {"usage": {
                "input_tokens": 1, "cache_creation_input_tokens": 5, "cache_read_input_tokens": 4,
            }}}),
            start(0, json!({"type": "thinking", "thinking": ""})),
            add(0, json!({"thinking": "hm"})),
            add(0, json!({"signature": "SEAL"})),
            start(1, json!({"type": "text", "text": "né"})),
            start(2, json!({"type": "tool_use", "id": "t.a:0", "name": "a", "input": {}})),
            add(2, json!({"partial_json": "{\"x\":"})),
            add(2, json!({"partial_json": "1}"})),
            start(3, json!({"type": "tool_use", "id": "b", "name": "b"})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"},
                   "usage": {"output_tokens": 3}}),
        ],
    }
}

const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Anthropic];

#[test]
fn a_stream_reads_the_same_in_any_pieces_and_gives_nothing_when_cut() {
    for api in APIS {
        let expected = whole(api, &sample(api));
        assert_eq!(calls(&expected), ["a{\"x\":1}", "b{}"], "{api:?}");
        assert_eq!(Vec::from_iter(expected.texts()), ["né"]);
        assert_eq!(expected.usage, Usage { input: 10, cached: 4, output: 3, ..expected.usage });
        let stream = sse(&sample(api));
        for at in 0..stream.trim_end().len() {
            let (head, tail) = stream.as_bytes().split_at(at);
            assert_eq!(read(api, &[head, tail]).as_ref(), Ok(&expected), "{api:?} split at {at}");
            assert!(matches!(read(api, &[head]), Err(Fault::Cut(_))), "{api:?} cut at {at}");
        }
    }
}

#[test]
fn two_calls_are_told_apart_without_ids_or_indexes() {
    let a = Some("a");
    let none = None;
    let forms = [
        vec![piece(None, none, a, "{"), piece(None, none, none, "}"), piece(None, none, a, "{}")],
        vec![piece(Some(0), Some("1"), a, ""), piece(Some(0), Some("2"), a, "")],
        vec![piece(Some(0), Some("1"), a, "{}"), piece(Some(1), Some("1"), a, "{}")],
        vec![
            piece(None, Some("1"), a, "{"),
            piece(None, Some("2"), a, "{}"),
            piece(None, Some("1"), a, "}"),
        ],
        vec![
            piece(Some(0), none, a, "{}"),
            piece(Some(0), none, a, ""),
            piece(Some(1), none, a, ""),
        ],
    ];
    for mut events in forms {
        events.push(finish("stop"));
        assert_eq!(calls(&whole(Api::Chat, &events)), ["a{}", "a{}"], "{events:?}");
    }
}

#[test]
fn a_call_that_may_be_half_is_never_given() {
    let first = piece(Some(0), None, Some("a"), "{}");
    let half = piece(Some(1), None, Some("b"), "{");
    let limited = whole(Api::Chat, &[first.clone(), half.clone(), finish("length")]);
    assert_eq!((calls(&limited), limited.stop), (vec!["a{}".to_owned()], Stop::Length));
    assert!(calls(&whole(Api::Chat, &[first.clone(), finish("content_filter")])).is_empty());
    for stream in [
        sse(std::slice::from_ref(&half)) + "data: [DONE]\n\n",
        sse(&[first.clone(), finish("tool_calls"), half]),
        sse(&[first]) + "data: {broken\n\n" + &sse(&[finish("stop")]),
    ] {
        assert!(matches!(read(Api::Chat, &[stream.as_bytes()]), Err(Fault::Cut(_))), "{stream}");
    }
}

#[test]
fn keep_alives_are_no_sign_of_progress_and_a_page_is_no_stream() {
    let idle =
        ": hi\n\n".to_owned() + &sse(&[json!({"type": "ping"}), delta(json!({"content": ""}))]);
    for api in APIS {
        assert_eq!(Reader::new(api).feed(idle.as_bytes(), &mut drop), Ok(Heard::Nothing));
        assert_eq!(read(api, &[b"<html>\n\n</html>"]), Err(Fault::Foreign));
        assert!(matches!(read(api, &[b"{\"error\": \"no\"}"]), Err(Fault::Reported(_))));
    }
}

#[test]
fn a_ping_counts_once_the_answer_has_begun() {
    let begun = [
        (Api::Anthropic, "message_start", "ping"),
        (Api::Responses, "response.created", "keepalive"),
    ];
    for (api, start, ping) in begun {
        let mut reader = Reader::new(api);
        let mut feed =
            |kind| reader.feed(sse(&[json!({"type": kind})]).as_bytes(), &mut drop).unwrap();
        assert_eq!(
            [ping, start, ping].map(&mut feed),
            [Heard::Nothing, Heard::Progress, Heard::Ping]
        );
    }
}

/// The request that follows `reply`, which a server of the origin `maker` gave.
fn sent(api: Api, reply: &Reply, origin: &str, dialect: Option<Dialect>) -> Value {
    let encoded = |messages: &[Message]| {
        let outgoing = Outgoing {
            request: &Request { system: "be good", tools: &[], messages, cache_key: "k" },
            model: if api == Api::Anthropic || dialect == Some(Dialect::OpenRouter) {
                "claude-any"
            } else {
                "any"
            },
            origin,
            facts: &Facts::default(),
            max_output: Some(9),
            effort: None,
            dialect,
            cloud: None,
            refused: &Refused::default(),
        };
        encode(api, &outgoing)
    };
    let result = |call: &ToolCall| ToolResult { call_id: call.id.clone(), ..ToolResult::default() };
    let mut messages = vec![Message::User { results: Vec::new(), text: "go".into() }];
    let bound_to = encoded(&messages).digest;
    messages.extend([
        Message::Assistant(Reply { origin: "maker".into(), bound_to, ..reply.clone() }),
        Message::User { results: reply.calls().map(result).collect(), text: String::new() },
    ]);
    encoded(&messages).body
}

#[test]
fn sealed_reasoning_and_odd_ids_go_only_to_their_maker() {
    for api in APIS {
        let reply = whole(api, &sample(api));
        let own = sent(api, &reply, "maker", None).to_string();
        assert!(own.contains("SEAL") && own.matches("t.a:0").count() == 2, "{own}");
        assert!(own.contains(if api == Api::Responses { "commentary" } else { "\"hm\"" }), "{own}");
        for other in APIS.map(|other| sent(other, &reply, "another", None).to_string()) {
            assert!(!other.contains("SEAL") && !other.contains("t.a:0"), "{other}");
            let stand_in = &blake3::hash(b"t.a:0").to_hex()[..9];
            assert_eq!(other.matches(stand_in).count(), 2, "{other}");
        }
    }
}

#[test]
fn each_providers_dialect_is_met() {
    let extra = json!({"google": {"thought_signature": "SEAL"}});
    let call = json!({"id": "c", "function": {"name": "a"}, "extra_content": extra});
    let events = [delta(json!({"reasoning_content": "hm", "tool_calls": [call]})), finish("stop")];
    let reply = whole(Api::Chat, &events);
    let messages =
        |origin, dialect| sent(Api::Chat, &reply, origin, Some(dialect))["messages"].take();
    let signature = |origin| {
        let call = &messages(origin, Dialect::Google)[2]["tool_calls"][0];
        call["extra_content"]["google"]["thought_signature"].clone()
    };
    assert_eq!(["maker", "other"].map(signature), ["SEAL", "skip_thought_signature_validator"]);
    let reasoning = |origin| messages(origin, Dialect::DeepSeek)[2]["reasoning_content"].take();
    assert_eq!(["maker", "other"].map(reasoning), ["hm", ""]);
    assert_eq!(messages("maker", Dialect::OpenRouter).to_string().matches("ephemeral").count(), 3);
}

#[test]
fn the_output_limit_takes_its_newer_name_when_a_server_asks() {
    let mut body = sent(Api::Chat, &Reply::default(), "maker", None);
    assert_eq!(Optional::named(&body, "max_tokens is too large"), None);
    Optional::named(&body, "use 'max_completion_tokens' instead").unwrap().remove(&mut body);
    assert_eq!((body.get("max_tokens"), &body["max_completion_tokens"]), (None, &json!(9)));
}

#[test]
fn missing_repeated_and_path_like_ids_are_replaced() {
    let reply = |ids: &[&str]| {
        let call = |id: &&str| {
            let (name, arguments, provider) = Default::default();
            Block::ToolCall(ToolCall { id: (*id).to_owned(), name, arguments, provider })
        };
        Reply { blocks: ids.iter().map(call).collect(), ..Reply::default() }
    };
    let mut new = reply(&["new", "new", "old", "", "../x"]);
    make_ids_unique(&mut new, &[Message::Assistant(reply(&["old"]))]);
    assert_eq!(Vec::from_iter(new.calls().map(|call| call.id.len())), [3, 9, 9, 9, 9]);
}

#[test]
fn geminis_finish_reasons_are_not_taken_for_a_finished_answer() {
    let filtered = [piece(None, None, Some("a"), "{}"), finish("content_filter: RECITATION")];
    let reply = whole(Api::Chat, &filtered);
    assert_eq!((reply.stop, reply.calls().count()), (Stop::Refusal, 0));
    let malformed = sse(&[finish("function_call_filter: MALFORMED_FUNCTION_CALL")]);
    assert!(matches!(read(Api::Chat, &[malformed.as_bytes()]), Err(Fault::Cut(_))));
}

#[test]
fn thoughts_in_the_content_are_reasoning_and_no_part_of_the_answer() {
    let flagged =
        |text| delta(json!({"content": text, "extra_content": {"google": {"thought": true}}}));
    let gemini = [
        flagged("<thought>h"),
        flagged("m"),
        delta(json!({"content": "</thought>Yes"})),
        finish("stop"),
    ];
    let part = |text| {
        delta(
            json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}),
        )
    };
    let mistral = [part("h"), part("m"), delta(json!({"content": "Yes"})), finish("stop")];
    let replies = [gemini, mistral].map(|events| whole(Api::Chat, &events));
    for reply in &replies {
        assert_eq!(Vec::from_iter(reply.thoughts().chain(reply.texts())), ["hm", "Yes"]);
    }
    let content = |reply| sent(Api::Chat, reply, "maker", None)["messages"][2]["content"].take();
    assert_eq!(content(&replies[0]), "Yes");
    let thinking =
        json!({"type": "thinking", "closed": true, "thinking": [{"type": "text", "text": "hm"}]});
    assert_eq!(content(&replies[1]), json!([thinking, {"type": "text", "text": "Yes"}]));
}

#[test]
fn tokens_are_counted_wherever_a_provider_puts_them() {
    let counts = json!({"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 20});
    for event in [json!({"usage": counts}), json!({"x_groq": {"usage": counts}})] {
        let usage = whole(Api::Chat, &[event, finish("stop")]).usage;
        assert_eq!((usage.input, usage.output), (10, 10));
    }
    let counts = json!({"input_tokens": 10, "input_tokens_details": {"cache_write_tokens": 7}});
    let done = json!({"type": "response.completed", "response": {"usage": counts}});
    assert_eq!(whole(Api::Responses, &[done]).usage.cache_written, 7);
}
