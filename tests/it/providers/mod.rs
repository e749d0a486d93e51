//! Hosted providers, clouds and gateways, each against a mock that follows its SDK or reference.

mod cache;
mod claude;
mod company;
mod facts;
mod limits;
mod plan;
mod probe;
mod sdk_types;

use std::io::Cursor;

use serde_json::{Value, json};

use crate::support::server::{Api, Incoming, KEY, ModelServer, Step};
use crate::support::world::World;

/// A provider at its real host, which wants `header` on `route`. The world has none of its variables yet.
fn hosted(host: &str, route: &str, api: Api, header: (&str, &str)) -> (World, ModelServer) {
    let mut world = World::new();
    let server = ModelServer::start(api, Vec::new()).behind(gate(route, api, header));
    server.pose_as(host, &mut world);
    (world, server)
}

/// Takes one route, and of the headers that can hold a key exactly this one.
fn gate(
    route: &str,
    api: Api,
    header: (&str, &str),
) -> impl Fn(&Incoming) -> Result<Api, String> + use<> {
    let route = route.to_owned();
    let wanted = [(header.0.to_owned(), header.1.to_owned())];
    move |request| {
        let holds_key = |(name, _): &&(String, String)| {
            ["authorization", "x-api-key", "api-key"].contains(&&**name)
        };
        let sent: Vec<_> = request.headers.iter().filter(holds_key).cloned().collect();
        let is_right = request.target() == route && sent == wanted;
        is_right.then_some(api).ok_or_else(|| format!("{} with {sent:?}", request.line))
    }
}

fn bearer() -> String {
    format!("Bearer {KEY}")
}

fn anthropic() -> (World, ModelServer) {
    let (mut world, server) =
        hosted("api.anthropic.com", "/v1/messages", Api::Anthropic, ("x-api-key", KEY));
    world.set_env("ANTHROPIC_API_KEY", KEY);
    (world, server)
}

/// Each built-in provider's name, host, route, protocol and key variable.
const HOSTED: [(&str, &str, &str, Api, &str); 8] = [
    ("anthropic", "api.anthropic.com", "/v1/messages", Api::Anthropic, "ANTHROPIC_API_KEY"),
    ("openai", "api.openai.com", "/v1/responses", Api::Responses, "OPENAI_API_KEY"),
    ("openrouter", "openrouter.ai", "/api/v1/chat/completions", Api::Chat, "OPENROUTER_API_KEY"),
    (
        "gemini",
        "generativelanguage.googleapis.com",
        "/v1beta/openai/chat/completions",
        Api::Chat,
        "GEMINI_API_KEY",
    ),
    ("deepseek", "api.deepseek.com", "/v1/chat/completions", Api::Chat, "DEEPSEEK_API_KEY"),
    ("mistral", "api.mistral.ai", "/v1/chat/completions", Api::Chat, "MISTRAL_API_KEY"),
    ("xai", "api.x.ai", "/v1/responses", Api::Responses, "XAI_API_KEY"),
    ("groq", "api.groq.com", "/openai/v1/chat/completions", Api::Chat, "GROQ_API_KEY"),
];

/// A built-in provider, with nothing set but its key.
fn built_in(name: &str) -> (World, ModelServer) {
    let (_, host, route, api, variable) = HOSTED.into_iter().find(|row| row.0 == name).unwrap();
    if api == Api::Anthropic {
        return anthropic();
    }
    let (mut world, server) = hosted(host, route, api, ("authorization", &bearer()));
    world.set_env(variable, KEY);
    (world, server)
}

/// A turn with one call, after which the model is done.
#[track_caller]
fn works(world: &World, server: &ModelServer, flags: &[&str]) {
    server.replace(vec![Step::shell("echo ran"), Step::text("Done.")]);
    assert_eq!(world.run(&[flags, &["exec", "go"]].concat()).ok(), "Done.\n");
    assert_eq!(server.results().pop().unwrap(), "ran\n");
}

fn status(world: &World, flags: &[&str]) -> Value {
    serde_json::from_str(&world.run(&[flags, &["status", "--json"]].concat()).ok()).unwrap()
}

/// Writes a picture that differs from those of other numbers, and gives the call that reads it.
fn picture(world: &World, number: u8, width: u32) -> (&'static str, Value) {
    let mut bytes = Cursor::new(Vec::new());
    let pixels = image::GrayImage::from_pixel(width, 4, [number].into());
    pixels.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    world.write(&format!("{number}.png"), bytes.into_inner());
    ("read_file", json!({"path": format!("{number}.png")}))
}
