//! MCP servers and hooks on the Docker back end.

use serde_json::json;

use super::last_request;
use crate::support::server::Step;
use crate::support::user::User;
use crate::support::world::{World, assert_has};

/// The image has only a shell. Its one tool tries to write the project, and says where it runs.
const SERVER: &str = r#"while read -r line; do
    case $line in *'"id":'*) id=${line#*'"id":'} ;; *) continue ;; esac
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"mark","inputSchema":{"type":"object"}}]}' ;;
    *) touch "$1"; result='{"content":[{"type":"text","text":"'"$PWD $FROM_IMAGE $OWN"'"}]}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'"${id%%[!0-9]*}"',"result":'"$result}"
done"#;

#[test]
fn an_mcp_server_runs_in_a_container_with_its_own_grants() {
    for mode in ["exec", "run"] {
        let mut world = World::in_docker(&format!(
            "mode = '{mode}'\n[mcp]\nwait_s = 120
            servers.reader = {{ command = 'sh', args = ['server.sh', 'read'], env = {{ OWN = 'one' }} }}
            servers.writer = {{ command = 'sh', args = ['server.sh', 'written'], write = ['.'] }}
            servers.absent = {{ command = 'node' }}"
        ));
        world.write("server.sh", SERVER);
        let mut user = User::start(&mut world);
        let mark = |server: &str| Step::call(&format!("mcp__{server}__mark"), json!({}));
        user.turn("go", vec![Step::shell("true"), mark("reader"), mark("writer")]);
        assert_has(&user.server.results()[1], "/workspace yes one");
        assert!(world.path("written").exists() && !world.path("read").exists());
        user.terminal.submit("/mcp").wait_for("writer: ready");
        assert_has(&world.run(&["mcp", "check"]).stdout, "a program is missing");
        assert_eq!(user.terminal.submit("/quit").exit_code(), 0);
        world.run(&["undo", "--yes"]).ok();
        assert!(!world.path("written").exists());
    }
}

#[test]
fn a_hook_runs_in_the_container_and_gets_its_paths() {
    let mut world = World::in_docker(
        r#"[hooks]
        after_edit = [{ command = 'echo "$FROM_IMAGE $@" > seen; cat "$@"; false' }]
        turn_end = [{ command = 'echo "$@" > ended', paths = ["*.txt"] }]"#,
    );
    let mut user = User::start(&mut world);
    user.turn("go", vec![Step::call("write_file", json!({"path": "a.txt", "content": "untidy"}))]);
    assert_eq!(world.read("seen"), "yes /workspace/a.txt\n");
    assert_eq!(world.read("ended"), "/workspace/a.txt\n");
    assert_has(&last_request(&user.server), ">\\nIt changed: seen\\nuntidy");
}
