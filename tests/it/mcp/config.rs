//! A server as people describe it: in `.mcp.json`, with `mcp add`, and as a package to download.

use serde_json::json;

use super::{PATIENT, program};
use crate::lines::registry;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn a_project_file_is_read_as_its_author_meant() {
    let mut world = World::new();
    world.configure(PATIENT);
    world.write("sub/note", "");
    let text = r#"{
        // As VS Code writes it.
        "inputs": [],
        "servers": {
            "io.example/all": {
                "command": "bash", "args": ["-c", "HERE=$(ls) exec \"$0\"", "PROGRAM"], /* a comment */
                "cwd": "${workspaceFolder}/sub", "env": {"PORT": 8080}, "disabledTools": ["echo"], "gallery": true,
            },
            "off": {"command": "false", "enabled": false},
            "refused": {"command": "false"},
            "wrong": {"command": "false", "args": "-v"},
            "guarded": {"command": "false", "readOnly": true},
        },
    }"#;
    world.write(
        ".mcp.json",
        format!("\u{feff}{}", text.replace("PROGRAM", &program(&world, "everything"))),
    );
    world.write(".claude/settings.json", r#"{"disabledMcpjsonServers": ["refused"]}"#);
    world.run(&["mcp", "trust", "io.example/all"]).ok();
    let mut talk = Talk::start(&mut world);
    let variables = talk.call("mcp__io_example_all__get-env", json!({})).ok();
    assert_has(&variables, r#""PORT": "8080""#);
    assert_has(&variables, r#""HERE": "note""#);
    assert_has(
        &talk.call("mcp__io_example_all__echo", json!({"message": "a"})).is("failed"),
        "there is no tool",
    );
    talk.finish();
    assert_eq!(talk.notices().lines().count(), 2, "{}", talk.notices());

    let status = world.run(&["status"]).ok();
    for line in [
        "io.example/all (.mcp.json): `gallery` has no effect",
        "off (.mcp.json): left out: it is disabled",
        "refused (.mcp.json): left out: disabledMcpjsonServers names it",
        "wrong (.mcp.json): left out: `args` has the wrong type",
        "guarded (.mcp.json): left out: `readOnly` may restrict it",
    ] {
        assert_has(&status, line);
    }
    world.write(".mcp.json", format!(r#"{{"mcpServers": {{}}}}{}"#, " ".repeat(1 << 20)));
    assert_has(&world.run(&["mcp", "list"]).ok(), "larger than 1 MB");
}

#[test]
fn add_and_remove_edit_the_config_and_keep_its_comments() {
    let world = World::new();
    let config = || world.read("~/.config/backstay/config.toml");
    let own = "# Mine.\n[mcp]\nwait_s = 120 # slow disk\n\n# About undo.\n[undo]\ndays = 3\n";
    for before in [own, include_str!("../../../config.example.toml"), ""] {
        world.configure(before);
        world
            .run(&[
                "mcp",
                "add",
                "a.b",
                "-e",
                "KEY=${MINE}",
                "--host",
                "example.test:443",
                "--",
                "npx",
                "-y",
                "pkg",
            ])
            .ok();
        world
            .run(&[
                "mcp",
                "add",
                "--transport",
                "http",
                "far",
                "https://example.test/mcp",
                "-H",
                "X-Note: a: b",
            ])
            .ok();
        let listed = world.run(&["mcp", "list"]).ok();
        for part in
            ["a.b (your config)", "npx -y pkg", "KEY=${MINE}", "example.test:443", "X-Note: a: b"]
        {
            assert_has(&listed, part);
        }
        let added = config();
        assert_has(
            &world.run(&["mcp", "add", "far", "--", "true"]).fails(2),
            "already has a server far",
        );
        assert_has(
            &world.run(&["mcp", "add", "old", "-t", "sse", "https://example.test/"]).fails(2),
            "old SSE transport",
        );
        assert_eq!(config(), added);
        world.run(&["mcp", "remove", "a.b"]).ok();
        world.run(&["mcp", "remove", "far"]).ok();
        assert_has(&world.run(&["mcp", "remove", "far"]).fails(1), "has no server far");
        assert_lacks(&config(), "example.test");
        for text in [added, config()] {
            before
                .lines()
                .filter(|line| line.contains('#'))
                .for_each(|line| assert_has(&text, line));
        }
    }
}

/// Publishes `fickle_server.py` as the command `fickle`, for npm and for uv.
const PUBLISH: &str = r#"set -e; cd ~/build; mkdir -p ~/mirror/simple/fickle f/fickle-1.dist-info
    { echo '#!/usr/bin/env python3'; cat ~/app/server.py; } > package/fickle; chmod +x package/fickle
    echo '{"name": "fickle", "version": "1.0.0", "bin": {"fickle": "fickle"}}' > package/package.json
    tar czf ~/mirror/fickle.tgz package
    sed 's/"name": "dep", "version"/"bin": {"fickle": "fickle"}, &/; s/\bdep\b/fickle/g' ~/mirror/dep > ~/mirror/fickle
    cd f; cp ~/app/server.py fickle.py; touch fickle-1.dist-info/RECORD; cp ../w/dep-1.dist-info/WHEEL fickle-1.dist-info
    sed s/dep/fickle/ ../w/dep-1.dist-info/METADATA > fickle-1.dist-info/METADATA
    printf '[console_scripts]\nfickle = fickle:sys.exit\n' > fickle-1.dist-info/entry_points.txt
    python3 -m zipfile -c ~/mirror/fickle-1-py3-none-any.whl *
    sed s/dep/fickle/g ~/mirror/simple/dep/index.html > ~/mirror/simple/fickle/index.html"#;

#[test]
fn a_server_that_must_be_downloaded_raises_a_host_exit() {
    for command in [&["npx", "-y", "fickle", "a"][..], &["uvx", "fickle", "a"]] {
        let mut world = World::new();
        world.need_program("uvx");
        registry::start(&world);
        world.write("server.py", include_str!("fickle_server.py"));
        world.outside(PUBLISH).ok();
        let npmrc = world.read("~/.npmrc");
        let mirror = npmrc.split('/').nth(2).unwrap();
        world.write(
            "~/.config/uv/uv.toml",
            format!("index-url = 'http://{mirror}/simple'\npython-downloads = 'never'"),
        );
        world.configure(&format!("reviewer.enabled = false\n{PATIENT}"));
        world.run(&[&["mcp", "add", "odd", "--"], command].concat()).ok();
        assert_has(
            &world.run(&["mcp", "check"]).stdout,
            &format!("was not let through to {mirror}; add that to its `hosts`"),
        );

        let mut user = User::start(&mut world);
        user.begin(Step::call(
            "mcp__odd__say",
            json!({"lines": r#"{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":"here"}}"#}),
        ));
        let asked = user.answer("while this server runs", "y");
        assert_has(&asked, "start the MCP server odd");
        assert_has(&asked, mirror);
        assert_has(&user.result(), "the server failed: 1: here");
    }
}

#[test]
fn claude_codes_rule_names_a_tool_without_the_hash_that_we_give_it() {
    let mut world = World::new();
    super::fickle(&world, "Lists it.", "");
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__odd__big_list"]}}"#);
    let ours = format!("mcp__odd__big_list_{}", &blake3::hash(b"big.list").to_string()[..6]);
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.call(&ours, json!({})).is("refused"), "denies mcp__odd__big_list");
    talk.finish();
}
