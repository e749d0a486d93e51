//! The script that leads Node's `fetch` to the proxy breaks no program.

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn node_runs_under_its_permission_model() {
    let mut world = World::new();
    let is_stable = world.outside("node --permission -e 0").status == Some(0);
    let flag = if is_stable { "--permission" } else { "--experimental-permission" };
    let line = format!("node --no-warnings {flag} --allow-fs-read=\"$PWD\" hello.js");
    world.write("hello.js", "console.log('hello')");
    world.set_env("npm_config_update_notifier", "false");
    world.write("run.sh", &line);
    world.write("package.json", serde_json::json!({"scripts": {"start": line}}).to_string());
    let mut talk = Talk::start(&mut world);
    let before = talk.shell("echo $NODE_OPTIONS").ok();
    for line in [&line, "sh run.sh", "npm start --silent"] {
        assert_eq!(world.outside(line).ok(), "hello\n");
        assert_eq!(world.inside(line).ok(), "hello\n", "{line}");
        assert_eq!(talk.shell(line).ok(), "hello\n", "{line}");
    }
    assert_eq!(talk.shell("echo $NODE_OPTIONS").ok(), before);
}

#[test]
fn a_worker_and_a_child_say_what_they_say_outside() {
    let world = World::new();
    world.write("child.js", "console.log(typeof fetch, process.execArgv)");
    world.write(
        "main.js",
        "new (require('worker_threads').Worker)('./child.js')
            .on('exit', () => require('child_process').fork('./child.js'))",
    );
    assert_eq!(world.inside("node main.js 2>&1").ok(), world.outside("node main.js 2>&1").ok());
}

#[test]
fn only_a_node_that_needs_the_script_gets_it() {
    let mut world = World::new();
    world.write("tools/bin/node", "");
    world.set_env("PATH", format!("{}:/usr/bin:/bin", world.path("tools/bin").display()));
    world.set_env("NODE_OPTIONS", "--no-warnings");
    for (major, needs_it) in [(16, false), (18, true), (22, true), (24, false)] {
        let header = format!("#define NODE_MAJOR_VERSION {major}\n");
        world.write("tools/include/node/node_version.h", header);
        let options = world.inside("echo $NODE_OPTIONS").ok();
        assert_has(&options, "--no-warnings");
        assert_eq!(options.contains("--require"), needs_it, "{major}: {options}");
    }
}

/// Deno and Bun are not among the tools that the tests need, so the script meets what it would
/// meet there: a runtime that names itself, and throws at any other look.
#[test]
fn the_script_touches_nothing_in_another_runtime() {
    let world = World::new();
    world.write(
        "other.js",
        "const script = require('fs').readFileSync('/run/backstay/net/fetch.cjs', 'utf8');
        for (const name of ['deno', 'bun', 'electron']) {
            const get = (_, key) => key === 'versions' ? {node: '22.0.0', [name]: '1'} : console.log('touched', key);
            require('vm').runInNewContext(script, {process: new Proxy({}, {get})});
        }
        console.log('done')",
    );
    let said = world.inside("node other.js").ok();
    assert_has(&said, "done");
    assert_lacks(&said, "touched");
}
