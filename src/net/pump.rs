//! Moves a connection's bytes. A long stream between two sockets stays in the kernel.

use std::io;
use std::os::fd::OwnedFd;

use nix::fcntl::{self, FcntlArg, OFlag, SpliceFFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{TcpStream, tcp};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::either::Either;

use super::streams::{Client, Server};
use crate::diagnostics::OrLog;

const BUFFER: usize = 64 << 10;
/// A stream moves to a pipe after this many bytes. Most are shorter, and not worth one.
const SHORT: u64 = 1 << 20;
/// The largest pipe that an unprivileged user gets by default.
const PIPE_SIZE: usize = 1 << 20;
/// The kernel rations pipe memory by user, and past that shrinks every new pipe of theirs.
static PIPES: Semaphore = Semaphore::const_new(8);

/// Carries bytes both ways, until each side has closed its own.
pub async fn join(mut client: Client, server: Server) -> io::Result<()> {
    let mut server = match server {
        Either::Left(socket) => socket,
        Either::Right(mut stream) => {
            return tokio::io::copy_bidirectional_with_sizes(
                &mut client,
                &mut stream,
                BUFFER,
                BUFFER,
            )
            .await
            .map(drop);
        }
    };
    let early = client.buffer().to_vec();
    let client = client.get_mut().split();
    let server = server.split();
    tokio::try_join!(one_way(&early, client.0, server.1), one_way(&[], server.0, client.1))
        .map(drop)
}

async fn one_way(
    early: &[u8],
    from: tcp::ReadHalf<'_>,
    mut to: tcp::WriteHalf<'_>,
) -> io::Result<()> {
    to.write_all(early).await?;
    pour(BufReader::with_capacity(BUFFER, from), &mut to).await?;
    to.shutdown().await
}

/// Copies all that is left of `from`, and changes to `splice` once the stream proves long.
async fn pour(
    mut from: BufReader<tcp::ReadHalf<'_>>,
    to: &mut tcp::WriteHalf<'_>,
) -> io::Result<()> {
    while tokio::io::copy_buf(&mut (&mut from).take(SHORT), to).await? == SHORT {
        if let Some(pipe) = Pipe::new() {
            to.write_all(from.buffer()).await?;
            return pipe.carry(from.get_ref().as_ref(), to.as_ref()).await;
        }
    }
    Ok(())
}

struct Pipe {
    exit: OwnedFd,
    entry: OwnedFd,
    _ration: SemaphorePermit<'static>,
}

impl Pipe {
    fn new() -> Option<Self> {
        let _ration = PIPES.try_acquire().ok()?;
        let (exit, entry) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).or_log()?;
        fcntl::fcntl(&entry, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32)).or_log()?;
        Some(Self { exit, entry, _ration })
    }

    /// The pipe is emptied before it is filled again, so only a socket can make a splice wait.
    async fn carry(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        loop {
            let fill = || Ok(fcntl::splice(from, None, &self.entry, None, PIPE_SIZE, flags)?);
            let mut held = from.async_io(Interest::READABLE, fill).await?;
            if held == 0 {
                return Ok(());
            }
            while held > 0 {
                let empty = || Ok(fcntl::splice(&self.exit, None, to, None, held, flags)?);
                held -= to.async_io(Interest::WRITABLE, empty).await?;
            }
            // One thread serves every connection.
            tokio::task::coop::consume_budget().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (near, listener.accept().await.unwrap().0)
    }

    /// The server answers only after the client has closed its side.
    async fn echo(sent: &[u8]) {
        let (mut client, ours) = pair().await;
        let (theirs, mut server) = pair().await;
        let mut ours = BufReader::new(ours);
        client.write_all(b"head").await.unwrap();
        client.write_all(&sent[..9]).await.unwrap();
        ours.read_exact(&mut [0; 4]).await.unwrap();
        let asking = async {
            client.write_all(&sent[9..]).await?;
            client.shutdown().await?;
            let mut back = Vec::new();
            client.read_to_end(&mut back).await.map(|_| back)
        };
        let serving = async {
            let mut all = Vec::new();
            server.read_to_end(&mut all).await?;
            server.write_all(&all).await?;
            server.shutdown().await
        };
        let (back, ..) =
            tokio::try_join!(asking, serving, join(ours, Either::Left(theirs))).unwrap();
        assert!(back == sent, "{} of {} bytes came back", back.len(), sent.len());
    }

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn every_byte_arrives_with_a_pipe_and_when_there_is_none_left() {
        let bytes: Vec<u8> = (0..5 * SHORT + 7).map(|at| (at % 251) as u8).collect();
        for length in [9, SHORT as usize, bytes.len()] {
            echo(&bytes[..length]).await;
        }
        let _all: Vec<Pipe> = std::iter::from_fn(Pipe::new).collect();
        echo(&bytes).await;
    }
}
