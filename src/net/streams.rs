//! The two ends of a proxied connection.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_util::either::Either;

pub type Client = BufReader<TcpStream>;

/// A bare socket, or a stream through a company proxy.
pub type Server = Either<TcpStream, Box<dyn Stream>>;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Ends once the client has closed its side. It reads nothing.
pub async fn hung_up(client: &TcpStream) {
    while client
        .ready(tokio::io::Interest::READABLE)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        // Unread data keeps it ready.
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
