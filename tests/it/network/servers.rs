//! A web site, a company proxy in front of it, and an SSH server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::world::World;

pub const TOKEN: &str = "made-up-token-0123";
/// Under this name the site serves the folder `index` as a package index.
pub const INDEX: &str = "index.invalid";
pub const PROXY_PASSWORD: &str = "made-up-proxy-password";

pub fn basic(login: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(login)
}

pub fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let serve = Arc::new(serve);
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    port
}

pub fn read_head(from: &mut impl BufRead) -> String {
    let lines = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    lines.map(|line| line + "\n").collect()
}

pub fn header<'a>(head: &'a str, name: &str) -> &'a str {
    let mut fields = head.lines().filter_map(|line| line.split_once(": "));
    fields.find(|(known, _)| known.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
}

fn reply(to: &mut impl Write, status: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
    write!(
        to,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.as_ref().len()
    )?;
    to.write_all(body.as_ref())?;
    to.flush()
}

/// Serves the repositories in `repositories`, of which only `public.git` needs no login.
fn site(client: impl Read + Write, repositories: &std::path::Path) -> io::Result<()> {
    answer(BufReader::new(client), repositories)
}

fn read_chunks(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        from.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        from.take(size).read_to_end(&mut body)?;
        from.read_line(&mut line)?;
        if size == 0 {
            return Ok(body);
        }
    }
}

/// Git LFS's batch answer. Like some real servers, it has the client repeat the login that it sent.
fn lfs_batch(request: &[u8], login: &str) -> io::Result<String> {
    let mut batch: serde_json::Value = serde_json::from_slice(request)?;
    let operation = batch["operation"].as_str().unwrap_or_default().to_owned();
    for object in batch["objects"].as_array_mut().into_iter().flatten() {
        let href =
            format!("https://site.invalid/private.git/objects-{}", object["oid"].as_str().unwrap());
        object["authenticated"] = true.into();
        object["actions"][&operation] =
            serde_json::json!({"href": href, "header": {"Authorization": login}});
    }
    Ok(serde_json::json!({"objects": batch["objects"]}).to_string())
}

fn answer(
    mut client: BufReader<impl Read + Write>,
    repositories: &std::path::Path,
) -> io::Result<()> {
    let head = read_head(&mut client);
    let [method, target, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut body = vec![0; header(&head, "content-length").parse().unwrap_or(0)];
    client.read_exact(&mut body)?;
    if header(&head, "transfer-encoding") == "chunked" {
        body =
            if path == "/echo" { read_head(&mut client).into() } else { read_chunks(&mut client)? };
    }
    let login = header(&head, "authorization");
    let is_private = path.contains(".git/") && !path.starts_with("/public");
    if is_private && !login.ends_with(&basic(&format!("dev:{TOKEN}"))) {
        // The connection stays open, so git sends its login down the same one.
        let refusal = "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"\r\nContent-Length: 0\r\n\r\n";
        client.get_mut().write_all(refusal.as_bytes())?;
        client.get_mut().flush()?;
        return answer(client, repositories);
    }
    let client = client.get_mut();
    match path {
        _ if header(&head, "host") == INDEX => {
            let page = if path.ends_with('/') { "index.html" } else { "" };
            let kind = if page.is_empty() { "application/json" } else { "text/html" };
            match std::fs::read(repositories.join(format!("index{path}{page}"))) {
                Ok(body) => reply(client, &format!("200 OK\r\nContent-Type: {kind}"), body),
                Err(_) => reply(client, "404 Not Found", ""),
            }
        }
        _ if path.starts_with("/download/") => {
            reply(client, "200 OK", std::fs::read(repositories.join(&path[1..]))?)
        }
        "/redirect" => reply(client, &format!("302 Found\r\nLocation: {query}"), ""),
        "/echo" => reply(client, "200 OK", [head.as_bytes(), &body].concat()),
        "/api/v3/user" if login.ends_with(TOKEN) => reply(client, "200 OK", "logged in\n"),
        _ if !path.contains(".git/") => {
            reply(client, "200 OK", format!("hello from {}\n", header(&head, "host")))
        }
        _ if path.ends_with("/lfs/objects/batch") => reply(
            client,
            "200 OK\r\nContent-Type: application/vnd.git-lfs+json",
            lfs_batch(&body, login)?,
        ),
        _ if path.contains("/objects-") => {
            let file = repositories.join(&path[1..]);
            if method == "PUT" {
                std::fs::write(&file, body)?;
            }
            reply(client, "200 OK", if method == "PUT" { Vec::new() } else { std::fs::read(file)? })
        }
        _ => {
            let mut git = Command::new("git");
            git.arg("http-backend").env_clear().env("GIT_PROJECT_ROOT", repositories).envs([
                ("PATH", "/usr/local/bin:/usr/bin:/bin"),
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "dev"),
                ("REQUEST_METHOD", method),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
                ("CONTENT_TYPE", header(&head, "content-type")),
                ("HTTP_CONTENT_ENCODING", header(&head, "content-encoding")),
            ]);
            let mut git =
                git.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            git.stdin.take().unwrap().write_all(&body)?;
            let output = git.wait_with_output()?.stdout;
            let mut output = output.as_slice();
            let kind = header(&read_head(&mut output), "content-type").to_owned();
            reply(client, &format!("200 OK\r\nContent-Type: {kind}"), output)
        }
    }
}

pub fn web(world: &World) -> u16 {
    let repositories = world.root().to_owned();
    listen(move |client| site(client, &repositories))
}

/// Makes a CA, in `~/ca.pem`, and what a server needs to be trusted by it.
pub fn certify(world: &World) -> Arc<rustls::ServerConfig> {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    world
        .outside(&format!(
            "cd ~/.. && {new} -subj /CN=ca -addext keyUsage=keyCertSign -keyout ca.key -out ~/ca.pem &&
            {new} -subj /CN=site -CA ~/ca.pem -CAkey ca.key -keyout site.key -out site.crt \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:site.invalid,DNS:{INDEX},DNS:localhost"
        ))
        .ok();
    #[allow(deprecated, reason = "it is the provider that Backstay is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let chain = vec![CertificateDer::from_pem_file(world.root().join("site.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(world.root().join("site.key")).unwrap();
    Arc::new(config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap())
}

/// It leads port 80 of any name to the site, 443 to the site with TLS, and 22 to the SSH server.
pub struct Company {
    pub port: u16,
    /// The same with TLS, for plain requests only.
    pub tls_port: u16,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Company {
    pub fn start(world: &mut World) -> Self {
        let config = certify(world);
        let repositories = world.root().to_owned();
        let secure = move |client| {
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), client)
        };
        let plain = web(world);
        let ssh = sshd(world);
        let seen = Arc::new(Mutex::new(Vec::new()));
        let tls_port = listen(move |client| site(secure(client), &repositories));
        let log = seen.clone();
        let port = listen(move |client| {
            let mut client = BufReader::new(client);
            let head = read_head(&mut client);
            let first = head.lines().next().unwrap_or_default();
            log.lock().unwrap().push(first.to_owned());
            if !header(&head, "proxy-authorization")
                .ends_with(&basic(&format!("me:{PROXY_PASSWORD}")))
            {
                return reply(client.get_mut(), "407 Proxy Authentication Required", "");
            }
            let is_tunnel = first.starts_with("CONNECT");
            let port = match first {
                _ if first.contains(":443 ") => tls_port,
                _ if first.contains(":22 ") => ssh,
                _ if first.contains(":80 ") || !is_tunnel => plain,
                _ => return reply(client.get_mut(), "403 Forbidden", ""),
            };
            let mut server = TcpStream::connect(("127.0.0.1", port))?;
            if is_tunnel {
                client.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            } else {
                let head = head.replacen(&format!("http://{}", header(&head, "host")), "", 1);
                write!(server, "{}\r\n", head.replace('\n', "\r\n"))?;
            }
            let mut to_client = client.get_ref().try_clone()?;
            let mut to_server = server.try_clone()?;
            thread::spawn(move || {
                io::copy(&mut client, &mut to_server).and(to_server.shutdown(Shutdown::Write))
            });
            io::copy(&mut server, &mut to_client).and(to_client.shutdown(Shutdown::Write))
        });
        for name in ["HTTPS_PROXY", "http_proxy"] {
            world.set_env(name, format!("http://me:{PROXY_PASSWORD}@127.0.0.1:{port}"));
        }
        for name in ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"] {
            world.set_env(name, world.path("~/ca.pem"));
        }
        Self { port, tls_port, seen }
    }

    /// The first line of each request.
    pub fn seen(&self) -> String {
        self.seen.lock().unwrap().join("\n")
    }
}

/// Lets `dev` in with the key `~/.ssh/id_ed25519`, which it makes.
pub fn sshd(world: &World) -> u16 {
    let root = world.root().to_owned();
    let shown = root.display();
    world
        .outside(&format!(
            "cd ~/.. && mkdir -p ~/.ssh && for key in host ~/.ssh/id_ed25519; do ssh-keygen -qt ed25519 -N '' -f $key; done &&
            echo \"* $(cat host.pub)\" > ~/.ssh/known_hosts && cp ~/.ssh/id_ed25519.pub allowed &&
            echo 'dev:*:1000:1000::{shown}:/bin/sh' > passwd &&
            printf '%s\\n' 'HostKey {shown}/host' 'AuthorizedKeysFile {shown}/allowed' 'StrictModes no' \
              'PasswordAuthentication no' 'KbdInteractiveAuthentication no' > sshd_config"
        ))
        .ok();
    listen(move |client| {
        // A made-up account, since the one that runs the test may have no shell.
        let mut sshd = Command::new("bwrap");
        sshd.args([
            "--unshare-user",
            "--uid",
            "1000",
            "--gid",
            "1000",
            "--dev-bind",
            "/",
            "/",
            "--ro-bind",
        ]);
        sshd.arg(root.join("passwd"))
            .args(["/etc/passwd", "/usr/sbin/sshd", "-iq", "-f"])
            .arg(root.join("sshd_config"));
        sshd.stdin(OwnedFd::from(client.try_clone()?))
            .stdout(OwnedFd::from(client))
            .status()
            .map(drop)
    })
}

/// Makes the project a repository, and `public.git` and `private.git` of it for the servers.
pub fn repositories(world: &World) {
    world.init_git();
    world.outside("for name in public private; do git clone -q --bare . ~/../$name.git; done").ok();
}
