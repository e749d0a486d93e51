//! The connection to the server of a plain request, as `plain` hands it to hyper. It lets through
//! three things that work on a direct connection, and that hyper's client would not.
//!
//! - A server may answer before it is asked, as `nc -l` does with a canned answer.
//! - A server may answer and close without reading the whole body, as with a refused upload.
//! - A client may close its side after the request. The server then learns of it, and can answer
//!   or give up.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::CancellationToken;

use super::streams::Stream;

pub struct ServerSide<S> {
    server: S,
    has_asked: bool,
    client_closed: CancellationToken,
}

impl<S> ServerSide<S> {
    pub fn new(server: S, client_closed: CancellationToken) -> Self {
        Self { server, has_asked: false, client_closed }
    }
}

impl<S: Stream> AsyncRead for ServerSide<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.has_asked {
            // The first write wakes this task.
            return Poll::Pending;
        }
        Pin::new(&mut self.server).poll_read(context, buffer)
    }
}

/// No write fails. If the connection is broken, the read that follows the answer says so.
impl<S: Stream> AsyncWrite for ServerSide<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !self.has_asked {
            self.has_asked = true;
            context.waker().wake_by_ref();
        }
        let written = ready!(Pin::new(&mut self.server).poll_write(context, bytes));
        Poll::Ready(Ok(written.unwrap_or(bytes.len())))
    }

    /// hyper flushes only after it has written all that it holds, so no byte is cut off here.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.client_closed.is_cancelled() {
            return self.poll_shutdown(context);
        }
        Pin::new(&mut self.server).poll_flush(context).map(|_| Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.server).poll_shutdown(context).map(|_| Ok(()))
    }
}
