//! A proxy on loopback that passes for one hosted provider, so that a test meets the provider's real
//! address. It ends TLS itself, hands each request to the scripted server, and connects nowhere else.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Incoming;
use crate::support::world::World;

pub fn start(host: &str, server: SocketAddr, world: &mut World) {
    let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    let roots = world.home.join("provider-roots.pem");
    std::fs::write(&roots, pem(made.cert.der())).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let config = Arc::new(config.unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    world.set_env("HTTPS_PROXY", format!("http://{}", listener.local_addr().unwrap()));
    world.set_env("SSL_CERT_FILE", roots);
    let target = format!("{host}:443");
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let config = config.clone();
            let target = target.clone();
            thread::spawn(move || tunnel(client, &target, config, server).ok());
        }
    });
}

#[allow(deprecated, reason = "the product links ring too")]
fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn pem(certificate: &[u8]) -> String {
    let text = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, certificate);
    format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
}

fn tunnel(
    mut client: TcpStream,
    target: &str,
    config: Arc<ServerConfig>,
    server: SocketAddr,
) -> io::Result<()> {
    if Incoming::read(&client)?.target() != target {
        return client.write_all(b"HTTP/1.1 502 Another host\r\n\r\n");
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut secure = StreamOwned::new(ServerConnection::new(config).unwrap(), client);
    let request = Incoming::read(&mut secure)?;
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    let mut plain = TcpStream::connect(server)?;
    write!(plain, "{}\r\n{}\r\n", request.line, String::from_iter(headers))?;
    plain.write_all(&request.body)?;
    io::copy(&mut plain, &mut secure)?;
    secure.conn.send_close_notify();
    secure.flush()
}
