//! Config texts, and the settings or the fault that each gives.

use super::*;
use crate::config::keys;
use crate::protocol::Mode;

#[test]
fn a_fault_names_its_line_its_key_and_the_fix() {
    let cases = [
        ("[sandbox]\n\nwrite_root = []", 3, "`sandbox.write_root`", "`sandbox.write_roots`"),
        ("[permisions]\nmode = 'plan'", 1, "`permisions`", "`permissions`"),
        ("mode = 'plan'", 1, "`mode`", "`permissions.mode` or `network.mode`"),
        ("[sandbox]\nprocesses = 9", 2, "`sandbox.processes`", "`sandbox.limits.processes`"),
        ("[permissions]\nmode = 'Plan'", 2, "`permissions.mode`", "mean `plan`"),
        ("network.mode = 'all'", 1, "`network.mode`", "proxy, none"),
        ("[permissions]\nmode = plan", 2, "`mode`", "quotes"),
        ("[permissions]\nmode = “plan”", 2, "`mode`", "straight"),
        ("[permissions]\nmode\u{a0}= 'plan'", 2, "`mode`", "no-break"),
        ("[permissions]\rmode = 'plan'", 1, "", "CR alone"),
        ("```toml\n[model]\n```", 1, "", "fence"),
        ("model = 'big'", 1, "`model` is a section", "`name`"),
        ("[sandbox]\nenv = 'clean'\nmask = '.env'", 3, "`sandbox.mask` takes a list", "["),
        ("[sandbox]\nwrite_roots = [\n'/a',\n'b',\n]", 4, "\"b\" is a relative", "~/"),
        ("sandbox.caches = ['default', 'x']", 1, "\"x\" is a relative", "~/"),
        ("sandbox.bwrap = 'bin/bwrap'", 1, "is a relative path", "/"),
        ("sandbox.mask = ['a[']", 1, "not a glob", ".gitignore"),
        ("sandbox.mask = ['$HOME/x']", 1, "not expanded", "~/"),
        ("sandbox.limits.tmp_mb = 0", 1, "`sandbox.limits.tmp_mb`", "from 1"),
        ("sandbox.limits.tmp_mb = -1", 1, "whole number", "digits"),
        ("network.allow = ['example.com']", 1, "`network.allow`", ":443"),
        ("network.allow = ['https://example.com:443']", 1, "`network.allow`", ":443"),
        ("network.allow = ['example.com:70000']", 1, "`network.allow`", ":443"),
        ("model.base_url = 'localhost:8080'", 1, "http://", "/v1"),
        ("[sandbox.allow]\nkind = 'host'", 1, "list of rules", "double brackets"),
        ("\n[[sandbox.allow]]\nkind = 'upload'", 2, "`upload`", "kind = \"host\""),
        ("[[sandbox.allow]]\nkind = 'host'\nhost = 'a.test'", 1, "`port`", "host and port"),
        ("[[sandbox.allow]]\nkind = 'host'\nhost = '*.test'\nport = 1", 1, "one host", "wildcard"),
        ("[[sandbox.allow]]\nkind = 'write'\nunder = 'notes'", 1, "relative", "~/"),
        (
            "[[sandbox.allow]]\nkind = 'write'\nunder = '/a'\nprojet = '/b'",
            1,
            "`projet`",
            "project",
        ),
        ("[docker]\nwritable = ['out']\nmax_writable_size = '1MB'", 3, "`exec` mode", "\"run\""),
        ("[[secrets.use]]\nname = 'A'\nhost = 'a.test'", 1, "`host`", "hosts"),
        ("[[secrets.use]]\nname = 'A'\nhosts = ['*.test:1']", 1, "`hosts`", "wildcard"),
        ("docker.user = '0:0'", 1, "other than root", "1000"),
        ("python.writable = ['../out']", 1, "within the project", "out"),
        ("python.max_writable_size = 'big'", 1, "not a size", "100MB"),
        ("[mcp.servers.a]\ncomand = 'x'", 1, "`comand`", "has a command"),
        ("[mcp.servers.' ']\ncommand = 'x'", 1, "name is unfit", "1 to 128"),
        ("\n[[hooks.turn_end]]\ncommand = ''", 2, "is empty", "give a value"),
        ("tools.enabled = ['shel']", 1, "is no tool", "run_python"),
        ("\n[[tools.rules]]\naction = 'deny'", 2, "`deny`", "block"),
        ("[[tools.rules]]\naction = 'block'\npath = 'a'", 1, "`path`", "paths"),
        ("[[tools.rules]]\naction = 'block'\npaths = ['a[']", 1, "not a glob", ".gitignore"),
        ("files.denied_patterns = ['!a']", 1, "exception", "narrow"),
        ("commands.ask = ['re:(']", 1, "regular expression", "words"),
        ("screen.threshold = 2", 1, "out of range", "0 to 1"),
        ("version = 2\n[future]\nx = 1", 1, "`version` is 2", "update"),
    ];
    for (text, line, message, fix) in cases {
        let fault = parse(text).unwrap_err();
        let right = fault.message.contains(message) && fault.fix.contains(fix);
        assert!(right && fault.line == line, "{text:?} gave {fault:?}");
    }
}

#[test]
fn a_pasted_secret_is_not_repeated() {
    for text in [
        "[model]\napi_key = 'hunter2'",
        "[model]\napi_key = hunter2",
        "model.base_url = 'https://me:hunter2@example.com/v1'",
        "sandbox.env_keep = ['TOKEN=hunter2']",
    ] {
        assert!(!format!("{:?}", parse(text).unwrap_err()).contains("hunter2"), "{text}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_are_fine() {
    let text = "\u{feff}version = 1\r\n[permissions]\r\nmode = \"plan\"\r\n";
    assert_eq!(parse(text).unwrap().permissions.mode, Mode::Plan);
}

/// In the example, `key = value` is a default and `# key = value` a key that is unset.
#[test]
fn the_example_has_every_key_and_its_default() {
    let example = include_str!("../../../config.example.toml");
    assert_eq!(parse(example).unwrap(), Settings::default());
    let all_set: Vec<&str> = example
        .lines()
        .map(|line| match line.strip_prefix("# ").and_then(|rest| rest.split_once(" = ")) {
            Some((name, _)) if !name.contains(' ') => &line[2..],
            _ => line,
        })
        .collect();
    let all_set = all_set.join("\n").replace("mode = \"exec\"", "mode = \"run\"");
    parse(&all_set).unwrap();
    let written: Value = toml::from_str(&all_set).unwrap();
    for (key, _) in keys::leaves("", &keys::tree(&Settings::default())) {
        assert!(keys::find(&written, &key).is_some(), "the example lacks {key}");
    }
}

proptest::proptest! {
    #[test]
    fn no_damage_to_a_file_panics(at in 0usize..3000, junk in "\\PC{0,4}|[\\[\\]=\"'\n.{}]{1,3}") {
        let mut text = include_str!("../../../config.example.toml").to_owned();
        text.insert_str(text.floor_char_boundary(at), &junk);
        if let Err(fault) = parse(&text) {
            assert!(fault.line <= text.lines().count() + 1 && !fault.fix.is_empty());
        }
    }
}
