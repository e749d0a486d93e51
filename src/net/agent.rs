//! Lends the user's SSH agent. A command can list its keys and ask for signatures, and nothing else.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::{Routes, Why, runtime, serve_each};
use crate::policy::exit::{Grant, Login};

// From OpenSSH's `authfd.h`.
const FAILURE: u8 = 5;
const REQUEST_IDENTITIES: u8 = 11;
const SIGN_REQUEST: u8 = 13;
const MAX_MESSAGE: u32 = 256 << 10;

pub fn listen(
    listener: std::os::unix::net::UnixListener,
    real: PathBuf,
    routes: Arc<Routes>,
) -> io::Result<()> {
    let _within = runtime()?.enter();
    listener.set_nonblocking(true)?;
    let listener = Arc::new(UnixListener::from_std(listener)?);
    serve_each(routes.closing.clone(), move || {
        let (listener, real, routes) = (listener.clone(), real.clone(), routes.clone());
        async move { Ok(serve(listener.accept().await?.0, real, routes)) }
    });
    Ok(())
}

async fn serve(mut client: UnixStream, real: PathBuf, routes: Arc<Routes>) -> io::Result<()> {
    loop {
        let request = receive(&mut client).await?;
        // A client sends nothing more before it has its answer.
        let gone = async { drop(client.read_u8().await) };
        let mut answer = vec![FAILURE];
        if matches!(request.first(), Some(&(REQUEST_IDENTITIES | SIGN_REQUEST)))
            && routes.gate.lend(Login::SshAgent, gone).await.is_ok()
        {
            match ask(&real, &request).await {
                Ok(given) => answer = given,
                Err(error) => {
                    let cause = format!("the agent in SSH_AUTH_SOCK does not answer: {error}");
                    routes.gate.note(Grant::Login(Login::SshAgent), Why::Failed(cause));
                }
            }
        }
        send(&mut client, &answer).await?;
    }
}

async fn ask(agent: &Path, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut agent = UnixStream::connect(agent).await?;
    send(&mut agent, request).await?;
    receive(&mut agent).await
}

async fn receive(from: &mut UnixStream) -> io::Result<Vec<u8>> {
    let length = from.read_u32().await?;
    if length > MAX_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length as usize];
    from.read_exact(&mut message).await.map(|_| message)
}

async fn send(to: &mut UnixStream, message: &[u8]) -> io::Result<()> {
    to.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat()).await
}
