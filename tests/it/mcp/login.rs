//! OAuth, against the official SDK's own example server.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Listening, PATIENT, packages};
use crate::support::talk::Talk;
use crate::support::world::{Ran, World, assert_has, assert_lacks};

const LOGINS: &str = "~/.local/share/backstay/mcp-logins.json";
/// The example gives no refresh token. With this it gives one that works once.
const REFRESHING: &str = "
    const { DemoInMemoryAuthProvider: Provider } = await import(process.argv[2] + '/demoInMemoryOAuthProvider.js');
    const exchange = Provider.prototype.exchangeAuthorizationCode, grants = new Map();
    const issue = (tokens, grant) => {
        const refresh_token = `${Math.random()}`;
        grants.set(refresh_token, grant);
        return { ...tokens, refresh_token };
    };
    Provider.prototype.exchangeAuthorizationCode = async function (...given) {
        const tokens = await exchange.apply(this, given);
        return issue(tokens, this.tokens.get(tokens.access_token));
    };
    Provider.prototype.exchangeRefreshToken = async function (client, old, scopes, resource) {
        const grant = grants.get(old), access_token = `${Math.random()}`;
        if (!grants.delete(old) || `${resource}` != `${grant.resource}`) throw new Error('no such grant');
        this.tokens.set(access_token, { ...grant, token: access_token });
        return issue({ access_token, token_type: 'bearer', expires_in: 3600 }, grant);
    };
    await import(process.argv[2] + '/simpleStreamableHttp.js');";

/// `script` runs the example, whose folder is its argument.
fn start(world: &World, script: Option<&str>) -> Listening {
    // The example names its own ports in its metadata, so it cannot be given port 0.
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [mcp, auth] = ports.map(|it| it.local_addr().unwrap().port());
    let examples = packages(world).join("@modelcontextprotocol/sdk/dist/esm/examples/server");
    let script = script.map_or(examples.join("simpleStreamableHttp.js"), |text| {
        world.write("~/example.mjs", text)
    });
    let arguments =
        [script.to_str().unwrap(), examples.to_str().unwrap(), "--oauth", "--oauth-strict"];
    world.configure(&format!("{PATIENT}[mcp.servers.far]\nurl = 'http://localhost:{mcp}/mcp'"));
    Listening::start(world, &arguments, &[("MCP_PORT", mcp), ("MCP_AUTH_PORT", auth)])
}

/// curl is the browser. The example asks the user nothing.
fn log_in(world: &World) -> String {
    let mut login = world.backstay(&["mcp", "login", "far"]);
    let mut login = login.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(login.stderr.take().unwrap()).lines().map_while(Result::ok);
    let page = said.find(|line| line.starts_with("http") || line.starts_with("error")).unwrap();
    assert_has(&page, "code_challenge_method=S256");
    assert_has(
        &world.outside(&format!("curl -sSL --noproxy '*' '{page}'")).ok(),
        "You can close this tab",
    );
    Ran::from(login.wait_with_output().unwrap()).ok()
}

fn tokens(logins: &mut Value) -> &mut Value {
    let login = logins["servers"].as_object_mut().unwrap().values_mut().next().unwrap();
    &mut login["file"]["credentials"]["token_response"]
}

fn stored(world: &World) -> Value {
    serde_json::from_str(&world.read(LOGINS)).unwrap()
}

#[test]
fn a_login_opens_the_server_and_no_command_or_model_gets_its_token() {
    let mut world = World::new();
    let _server = start(&world, None);
    let wants_login = "far: failed to start: it wants a login; run `backstay mcp login far`";
    assert_has(&world.run(&["mcp", "check"]).stdout, wants_login);
    assert_has(&log_in(&world), "Logged in to far.");
    let token = tokens(&mut stored(&world))["access_token"].as_str().unwrap().to_owned();

    let mut talk = Talk::start(&mut world);
    assert_eq!(talk.call("mcp__far__greet", json!({"name": "you"})).ok(), "Hello, you!");
    assert_has(
        &talk.call("mcp__far__greet", json!({"name": token})).is("refused"),
        "a secret's value",
    );
    talk.finish();
    assert_lacks(&world.inside(&format!("cat {LOGINS}; env")).stdout, &token);

    world.run(&["mcp", "logout", "far"]).ok();
    assert_lacks(&world.read(LOGINS), &token);
    assert_has(&world.run(&["mcp", "check"]).stdout, wants_login);
}

#[test]
fn a_token_that_has_run_out_is_refreshed_and_the_new_one_kept() {
    let world = World::new();
    let _server = start(&world, Some(REFRESHING));
    log_in(&world);
    for _ in 0..2 {
        let mut logins = stored(&world);
        tokens(&mut logins)["expires_in"] = 0.into();
        world.write(LOGINS, logins.to_string());
        assert_has(&world.run(&["mcp", "check"]).ok(), "far: ready");
        assert_ne!(
            tokens(&mut stored(&world))["refresh_token"],
            tokens(&mut logins)["refresh_token"]
        );
    }
}

#[test]
fn a_login_is_refused_where_it_cannot_work_or_would_not_be_safe() {
    let world = World::new();
    let open = Listening::everything(&world, 0);
    let others = "[mcp.servers.plain]\nurl = 'http://plain.invalid/mcp'\n[mcp.servers.local]\ncommand = 'true'";
    world.configure(&(open.config() + others));
    world
        .write(".mcp.json", r#"{"mcpServers": {"theirs": {"url": "https://theirs.invalid/mcp"}}}"#);
    for (name, cause) in [
        ("everything", "offers no OAuth log-in"),
        ("plain", "no https address"),
        ("local", "only a server with a `url`"),
        ("theirs", "not trusted"),
        ("none", "there is no server none"),
    ] {
        let ran = world.run(&["mcp", "login", name]);
        assert_ne!(ran.status, Some(0));
        assert_has(&ran.stderr, cause);
    }
}
