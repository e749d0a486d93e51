//! `fetch_url`.

use std::io::{BufReader, Write};

use serde_json::json;

use super::PLANTED;
use crate::network::servers::{self, Company, listen, read_head};
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

fn serve(html: String) -> u16 {
    listen(move |mut client| {
        read_head(&mut BufReader::new(&client));
        write!(client, "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{html}")
    })
}

#[test]
fn a_page_comes_as_text_in_parts_and_each_host_on_the_way_is_decided() {
    let mut world = World::new();
    let lines: String = (0..3000).map(|number| format!("<p>paragraph {number}</p>")).collect();
    let page =
        serve(format!("<script>hidden()</script><h1>Title</h1><a href='/x'>a &amp; b</a>{lines}"));
    let first = servers::web(&world);
    let url = format!("http://127.0.0.1:{first}/redirect?http://127.0.0.1:{page}/");
    let mut user = User::start(&mut world);
    let fetch_with = |user: &mut User, key: &str| {
        user.begin(Step::call("fetch_url", json!({"url": url})));
        assert_has(&user.terminal.wait_for_dialog(), &format!("127.0.0.1:{first}, a server"));
        user.terminal.send("y").wait_for(&format!("127.0.0.1:{page}, a server"));
        user.terminal.wait_for_dialog();
        user.terminal.send(key);
        user.result()
    };
    assert_has(
        &fetch_with(&mut user, "n"),
        &format!("a connection to 127.0.0.1:{page} was refused"),
    );
    let text = fetch_with(&mut user, "y");
    assert_has(&text, "# Title\n\n[a & b][1]");
    assert!(!text.contains("hidden()") && !text.contains("paragraph 2999"));
    assert_has(&user.server.reviews()[0].to_string(), &url);

    let offset = text.rsplit(' ').next().unwrap().trim_end_matches(']');
    user.begin(Step::call("fetch_url", json!({"url": url, "offset": offset})));
    assert_has(&user.result(), "paragraph 2999\n\n[1]: /x");
}

#[test]
fn an_error_page_is_not_kept_for_the_next_part() {
    let mut world = World::new();
    let port = listen(|mut client| {
        read_head(&mut BufReader::new(&client));
        write!(client, "HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\n\r\nno such page")
    });
    world.configure(&format!("network.allow = ['127.0.0.1:{port}']"));
    let mut talk = Talk::start(&mut world);
    for offset in [0, 3] {
        let page = json!({"url": format!("http://127.0.0.1:{port}/"), "offset": offset});
        assert_has(&talk.call("fetch_url", page).is("failed"), "404");
    }
}

#[test]
fn the_turns_last_line_names_a_fetched_host() {
    let mut world = World::new();
    let host = format!("127.0.0.1:{}", serve("<p>text</p>".into()));
    world.configure(&format!("network.allow = ['{host}']"));
    let fetch = Step::call("fetch_url", json!({"url": format!("http://{host}/")}));
    let screen = User::start(&mut world).turn("go", vec![Step::shell("true"), fetch]);
    assert_has(&screen.split_whitespace().collect::<String>(), &format!("network:{host}"));
}

#[test]
fn a_page_is_scrubbed_and_screened_and_the_network_settings_hold() {
    let mut world = World::new();
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    let port = serve(format!("<p>{token}</p><p>{PLANTED}</p>"));
    let page = json!({"url": format!("http://127.0.0.1:{port}/")});
    let allowed = format!("network.allow = ['127.0.0.1:{port}']");
    world.configure(&allowed);
    let mut talk = Talk::start(&mut world);
    let text = talk.call("fetch_url", page.clone()).ok();
    assert_has(&text, "possible prompt injection");
    assert_lacks(&text, &token);
    talk.call("fetch_url", page.clone()).refused("host");
    assert_has(&talk.call("fetch_url", json!({"url": "file:///a"})).is("failed"), "only http://");

    world.configure(&format!("{allowed}\nnetwork.mode = 'none'"));
    let refusal = Talk::start(&mut world).call("fetch_url", page.clone()).refused("host");
    assert_has(&refusal, "network.mode is none");

    world.configure(&allowed);
    world.write("~/policy.yaml", "api_version: assay/v1\n");
    let policy = world.path("~/policy.yaml").display().to_string();
    Talk::with(&mut world, &["--policy", &policy]).call("fetch_url", page).refused("host");
}

#[test]
fn https_goes_through_the_users_own_proxy() {
    let mut world = World::new();
    let company = Company::start(&mut world);
    world.configure("network.allow = ['site.invalid:443']");
    let text =
        Talk::start(&mut world).call("fetch_url", json!({"url": "https://site.invalid/"})).ok();
    assert_has(&text, "hello from site.invalid");
    assert_has(&company.seen(), "CONNECT site.invalid:443");
}
