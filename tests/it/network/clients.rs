//! Ordinary tools use the proxy, and it uses the company's.

use serde_json::json;

use super::allow;
use super::servers::{Company, PROXY_PASSWORD, basic, repositories, web};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

const HELLO: &str = "hello from site.invalid\n";

fn behind_company() -> (World, Company) {
    let mut world = World::new();
    let company = Company::start(&mut world);
    allow(&world, &["site.invalid:80", "site.invalid:443", "site.invalid:81"]);
    (world, company)
}

#[test]
fn curl_git_python_and_node_go_through_and_trust_a_masked_ca() {
    let (world, company) = behind_company();
    repositories(&world);
    assert_eq!(world.inside("cat ~/ca.pem").ok(), "");
    for url in ["http://site.invalid", "https://site.invalid"] {
        for line in [
            format!("curl -fsS {url}"),
            format!("curl -fsS --proxy socks5h://${{HTTPS_PROXY#http://}} {url}"),
            format!(
                "python3 -c 'import urllib.request as r; print(r.urlopen(\"{url}\").read().decode(), end=\"\")'"
            ),
            format!(
                "node -e 'fetch(\"{url}\").then(a => a.text()).then(t => process.stdout.write(t))'"
            ),
        ] {
            assert_eq!(world.inside(&line).ok(), HELLO, "{line}");
        }
        assert_has(
            &world.inside(&format!("git ls-remote {url}/public.git")).ok(),
            "refs/heads/main",
        );
    }
    assert_has(&company.seen(), "GET http://site.invalid/ HTTP/1.1");
    assert_has(&company.seen(), "CONNECT site.invalid:443 HTTP/1.1");
    let refused = world.inside("node -e 'fetch(\"https://other.invalid\")'").fails(1);
    assert_has(
        &refused,
        "403 Forbidden (blocked by the sandbox: a connection to other.invalid:443",
    );
    assert_lacks(&company.seen(), "other");
}

#[test]
fn both_of_a_jvms_clients_go_through() {
    let (world, _company) = behind_company();
    world.write(
        "Get.java",
        r#"import java.net.*; import java.net.http.*;
        class Get { public static void main(String[] words) throws Exception {
            for (String url : words) {
                URI uri = URI.create(url);
                System.out.write(uri.toURL().openStream().readAllBytes());
                HttpRequest request = HttpRequest.newBuilder(uri).build();
                System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
            }
        } }"#,
    );
    world
        .outside("keytool -importcert -noprompt -file ~/ca.pem -keystore trust -storepass made-up")
        .ok();
    let java = "java -Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=made-up";
    let line = format!("{java} Get.java http://site.invalid/ https://site.invalid/");
    assert_eq!(world.inside(&line).ok(), HELLO.repeat(4));
}

#[test]
fn the_companys_login_stays_outside() {
    let (world, company) = behind_company();
    // This proxy passes our login on, and the site sends it back.
    let seen = world.inside("env; curl -fsS http://site.invalid/echo").ok();
    assert_has(&seen, "Proxy-Authorization: Basic ****");
    for secret in [
        PROXY_PASSWORD,
        &basic(&format!("me:{PROXY_PASSWORD}")),
        &format!("127.0.0.1:{}", company.port),
    ] {
        assert_lacks(&seen, secret);
    }
}

#[test]
fn a_failure_shows_its_whole_cause() {
    let (mut world, company) = behind_company();
    let said = world.inside("curl -fsS https://site.invalid:81").stderr;
    assert_has(
        &said,
        &format!("your proxy 127.0.0.1:{} (HTTPS_PROXY): it answered 403 Forbidden", company.port),
    );
    for name in ["HTTPS_PROXY", "http_proxy"] {
        world.set_env(name, format!("http://me:wrong@127.0.0.1:{}", company.port));
    }
    let said = world.inside("curl -sS https://site.invalid; curl -fsS http://site.invalid").stderr;
    assert_eq!(said.matches("407 Proxy Authentication Required; put a valid").count(), 2, "{said}");
    world.set_env("HTTPS_PROXY", "ftp://made-up");
    assert_has(
        &world.inside("curl -sS https://site.invalid").stderr,
        "your HTTPS_PROXY is not an http",
    );
    world.set_env("NO_PROXY", "a.invalid,.invalid");
    assert_has(
        &world.inside("curl -sS https://site.invalid").stderr,
        "site.invalid has no address",
    );

    world.set_env("NO_PROXY", "");
    world.set_env("http_proxy", format!("https://localhost:{}", company.tls_port));
    assert_eq!(world.inside("curl -fsS http://site.invalid").ok(), HELLO);
    world.set_env("SSL_CERT_FILE", world.root().join("site.crt"));
    let said = world.inside("curl -sS http://site.invalid").ok();
    assert_has(
        &said,
        "invalid peer certificate: UnknownIssuer; SSL_CERT_FILE can name a private CA",
    );
}

#[test]
fn a_body_is_passed_on_and_a_request_after_it_is_not() {
    let (world, company) = behind_company();
    let sent = world.inside("curl -fsS -d one=1 http://site.invalid/echo").ok();
    assert!(sent.ends_with("\none=1"), "{sent}");
    let chunked =
        world.inside("printf two | curl -fsS -H Expect: -T - http://site.invalid/echo").ok();
    assert!(chunked.ends_with("\n3\ntwo\n0\n"), "{chunked}");
    let both = world.inside("curl -sS http://site.invalid http://other.invalid").ok();
    assert!(both.starts_with(HELLO), "{both}");
    assert_has(&both, "other.invalid:80 is not allowed");
    assert_lacks(&company.seen(), "other");
}

#[test]
fn without_the_password_or_the_network_nothing_passes() {
    let world = World::new();
    let host = format!("127.0.0.1:{}", web(&world));
    allow(&world, &[&host]);
    let socks = |login: &str| {
        world.inside(&format!(
            "curl -fsS --noproxy '' --proxy socks5h://{login}${{HTTPS_PROXY#*@}} http://{host}"
        ))
    };
    socks("a:${BACKSTAY_PROXY%:*}@").ok();
    socks("a:wrong@").fails(97);
    socks("").fails(97);
    let refused = world
        .inside("curl -sS --proxy socks5h://${HTTPS_PROXY#http://} http://a.invalid")
        .fails(97);
    assert_has(&refused, "(2)");

    world.configure(&format!("[network]\nmode = \"none\"\nallow = [\"{host}\"]\n"));
    assert_eq!(world.inside("echo $HTTPS_PROXY$NODE_OPTIONS$JAVA_TOOL_OPTIONS").ok(), "\n");
    let said = world.inside(&format!("curl -sS --proxy 127.0.0.2:808 http://{host}")).ok();
    assert_has(&said, "network.mode is none");
}

#[test]
fn a_run_outside_sees_the_users_proxy_and_not_ours() {
    let (mut world, company) = behind_company();
    let mut user = User::start(&mut world);
    assert_eq!(user.run("curl -sS https://site.invalid"), HELLO);
    let output = user.allow("env", json!({"outside": true}), "full rights");
    assert_has(&output, &format!("@127.0.0.1:{}\n", company.port));
    for ours in ["127.0.0.2", "/run/backstay", "BACKSTAY_PROXY"] {
        assert_lacks(&output, ours);
    }
}
