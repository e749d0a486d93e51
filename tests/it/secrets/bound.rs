//! A bound secret goes from the proxy to its host, and never enters the sandbox.

use std::io::{self, BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use super::{assert_kept_from_all, set};
use crate::network::servers::{
    Company, TOKEN, basic, certify, header, listen, read_head, repositories,
};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

const BEARER: &str = "-H \"Authorization: Bearer $SECRET:T\"";

/// A server that keeps its connections open, and notes each request's head.
struct Api {
    host: String,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Api {
    fn start(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let log = heard.clone();
        let port = listen(move |client| match &tls {
            Some(tls) => {
                let connection = rustls::ServerConnection::new(tls.clone()).unwrap();
                serve(rustls::StreamOwned::new(connection, client), &log)
            }
            None => serve(client, &log),
        });
        Self { host: format!("localhost:{port}"), heard }
    }

    fn secure(world: &mut World) -> Self {
        world.set_env("SSL_CERT_FILE", world.path("~/ca.pem"));
        Self::start(Some(certify(world)))
    }

    fn heard(&self) -> String {
        std::mem::take(&mut *self.heard.lock().unwrap()).concat()
    }
}

fn serve(client: impl Read + Write, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    for number in 1.. {
        let head = read_head(&mut client);
        let Some(target) = head.split(' ').nth(1) else { break };
        log.lock().unwrap().push(head.clone());
        let mut sent = vec![0; header(&head, "content-length").parse().unwrap_or(0)];
        client.read_exact(&mut sent)?;
        let login = header(&head, "authorization");
        let (status, body) = match target.split_once('?').unwrap_or((target, "")) {
            ("/reflect", _) => {
                (format!("200 {login}\r\nX-Seen: {login}"), format!("{login} {}", basic(login)))
            }
            ("/packed", _) => ("200 OK\r\nContent-Encoding: gzip".into(), "packed".into()),
            ("/redirect", to) => (format!("302 Found\r\nLocation: {to}"), String::new()),
            _ => ("200 OK".into(), format!("answer {number} to {} bytes\n", sent.len())),
        };
        let (first, rest) = body.split_at(body.len().min(16));
        let to = client.get_mut();
        write!(to, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{first}", body.len())?;
        to.flush()?;
        if target == "/reflect" {
            std::thread::sleep(Duration::from_millis(250));
        }
        to.write_all(rest.as_bytes()).and_then(|()| to.flush())?;
    }
    Ok(())
}

/// Binds `T` to the first host for any command, and lets commands reach them all.
fn bind(world: &World, hosts: &[&str]) {
    set(world, &["T", "--host", hosts[0]], TOKEN).ok();
    world.configure(&format!(
        "[network]\nallow = {hosts:?}\n[docker]\nimage = 'backstay-test-python'\n[[secrets.use]]\nname = 'T'\nany_command = true"
    ));
}

fn python(url: &str) -> String {
    format!(
        "T=$SECRET:T python3 -c 'import os, urllib.request as r; print(r.urlopen(r.Request(\"{url}\", headers={{\"Authorization\": \"Bearer \" + os.environ[\"T\"]}})).read().decode(), end=\"\")'"
    )
}

#[test]
fn curl_python_node_and_git_log_in_through_a_company_proxy() {
    let mut world = World::new();
    let _company = Company::start(&mut world);
    repositories(&world);
    bind(&world, &["site.invalid:443", "site.invalid:80"]);
    let mut talk = Talk::start(&mut world);
    let url = "https://site.invalid/api/v3/user";
    for line in [
        format!("curl -fsS {BEARER} {url}"),
        format!("curl -fsS --proxy socks5h://${{HTTPS_PROXY#http://}} {BEARER} {url}"),
        python(url),
        format!(
            "node -e 'fetch(\"{url}\", {{headers: {{authorization: \"token $SECRET:T\"}}}}).then(a => a.text()).then(t => process.stdout.write(t))'"
        ),
    ] {
        assert_eq!(talk.shell(&line).ok(), "logged in\n", "{line}");
    }
    talk.shell("git clone -q https://dev:$SECRET:T@site.invalid/private.git $SCRATCH/copy").ok();
    assert_has(&talk.shell("cat $SCRATCH/copy/.git/config").ok(), "site.invalid/private.git");
    let plain = talk.shell(&format!("curl -fsS {BEARER} http://site.invalid/api/v3/user"));
    assert_eq!(plain.ok(), "hello from site.invalid\n");
    talk.finish();
    assert_kept_from_all(&world, &talk.server, TOKEN);
}

#[test]
fn each_request_gets_the_value_and_the_sandbox_never_does() {
    let mut world = World::new();
    let api = Api::secure(&mut world);
    bind(&world, &[&api.host]);
    let mut talk = Talk::start(&mut world);
    let url = format!("https://{}", api.host);
    let twice = talk.shell(&format!("curl -fsS --compressed {BEARER} {url}/1 {url}/2")).ok();
    assert_eq!(twice, "answer 1 to 0 bytes\nanswer 2 to 0 bytes\n");
    let heard = api.heard();
    for line in [format!("Authorization: Bearer {TOKEN}\n"), "Accept-Encoding: identity\n".into()] {
        assert_eq!(heard.matches(&line).count(), 2, "{heard}");
    }
    let upload =
        format!("head -c 3000000 /dev/zero | curl -fsS -u me:$SECRET:T --data-binary @- {url}");
    assert_eq!(talk.unread(&upload).ok(), "answer 1 to 3000000 bytes\n");
    assert_has(&api.heard(), &basic(&format!("me:{TOKEN}")));

    talk.shell(&format!("env > seen; curl -isS {BEARER} {url}/reflect >> seen")).ok();
    let seen = world.read("seen");
    let stars = "*".repeat(TOKEN.len());
    for part in [
        "BACKSTAY_SECRET_T=standin",
        &format!("X-Seen: Bearer {stars}"),
        &format!("\nBearer {stars} "),
    ] {
        assert_has(&seen, part);
    }
    assert_lacks(&seen, &TOKEN[..9]);
    assert_lacks(&seen, &basic(&format!("Bearer {TOKEN}"))[12..28]);
    let packed = talk.shell(&format!("curl -fsS {BEARER} {url}/packed")).is("failed");
    assert_has(&packed, "it compressed its answer");

    // Without the grant, the stand-in is only a word, and the tunnel is blind.
    talk.shell("echo $SECRET:T > stand-in").ok();
    api.heard();
    let line = format!("curl -vsS -H \"X-Key: $(cat stand-in)\" {url}");
    assert_has(&talk.shell(&line).ok(), "issuer: CN=ca");
    assert_has(&api.heard(), "X-Key: standin");
    talk.finish();
    assert_kept_from_all(&world, &talk.server, TOKEN);
}

#[test]
fn nothing_goes_to_another_host_or_to_one_that_is_not_verified() {
    let mut world = World::new();
    world.set_env("SSL_CERT_FILE", world.path("~/ca.pem"));
    let tls = certify(&world);
    let api = Api::start(Some(tls.clone()));
    let other = Api::start(Some(tls));
    bind(&world, &[&api.host, &other.host]);
    let mut talk = Talk::start(&mut world);
    let url = format!("https://{}", api.host);
    let redirect =
        format!("curl -vsS --location-trusted {BEARER} {url}/redirect?https://{}", other.host);
    let said = talk.shell(&redirect).ok();
    assert_has(&said, "issuer: CN=Backstay conversation");
    assert_has(&said, "issuer: CN=ca");
    assert_has(&api.heard(), TOKEN);
    assert_has(&other.heard(), "Bearer standin");
    for (options, why) in [
        ("-H 'Host: other.invalid'", "Host header must name it"),
        ("-H Host:", "Host header must name it"),
        ("--request-target https://other.invalid/", "Host header must name it"),
        ("-X TRACE", "TRACE"),
        ("-H 'Upgrade: websocket'", "WebSockets"),
    ] {
        assert_has(&talk.unread(&format!("curl -fsS {options} {BEARER} {url}")).is("failed"), why);
    }
    talk.finish();

    // The user now trusts another CA, and the command's own `-k` changes nothing.
    certify(&world);
    let said = Talk::start(&mut world).shell(&format!("curl -kfsS {BEARER} {url}")).is("failed");
    assert_has(&said, "nothing was sent, since its TLS failed: invalid peer certificate");
    assert_eq!(api.heard(), "");
}

#[test]
fn the_use_and_the_host_are_both_exits_and_plain_http_works_on_loopback() {
    let mut world = World::new();
    let api = Api::start(None);
    set(&world, &["T"], TOKEN).ok();
    world.configure(&format!("[[secrets.use]]\nname = 'T'\nhosts = ['{}']", api.host));
    let line =
        |options| format!("curl -fsS {options} {BEARER} http://{0}/1 http://{0}/2", api.host);
    let mut talk = Talk::start(&mut world);
    assert_eq!(talk.shell(&line("-s")).status, "refused");
    assert_eq!(api.heard(), "");
    talk.finish();

    let mut talk = Talk::start(&mut world);
    talk.server.reviewer_says("allow");
    for options in ["", "--noproxy ''", "--noproxy '' --proxytunnel"] {
        let called =
            talk.call("shell", json!({"command": line(options), "needs": {"hosts": [api.host]}}));
        assert_eq!(called.exits, ["host", "secret_use"]);
        called.ok();
        let heard = api.heard();
        assert_eq!(heard.matches(TOKEN).count(), 2, "{options}: {heard}");
        assert_lacks(&heard, "Proxy-");
    }
    let outside = json!({"command": line(""), "needs": {"outside": true}});
    assert_has(&talk.call("shell", outside).refused("secret_use"), "only the sandbox's proxy");
    talk.finish();
    assert_kept_from_all(&world, &talk.server, TOKEN);
}

#[test]
fn every_back_end_with_a_proxy_puts_the_value_in() {
    for backend in ["landlock", "docker", "local"] {
        let mut world = if backend == "docker" { World::with_engine() } else { World::new() };
        // The image's Python has no TLS, so there the bundle is only counted.
        let secure = Api::secure(&mut world);
        let plain = Api::start(None);
        let (api, scheme) = if backend == "docker" { (plain, "http") } else { (secure, "https") };
        bind(&world, &[&api.host]);
        let request = python(&format!("{scheme}://{}", api.host));
        let line = format!("grep -c BEGIN $SSL_CERT_FILE; no_proxy= NO_PROXY= {request}");
        let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
        let called = talk.shell(&line);
        if backend == "local" {
            assert_has(&called.is("refused"), "only the sandbox's proxy");
        } else {
            assert_eq!(called.ok(), "2\nanswer 1 to 0 bytes\n", "{backend}");
            assert_has(&api.heard(), TOKEN);
        }
        talk.finish();
    }
}
