//! The socket between Backstay and a launcher. `wire` has the messages.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::socket::{
    self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Carries values and descriptors. A value travels in a memory file, so its size is no concern.
pub struct Channel(OwnedFd);

const MAX_DESCRIPTORS: usize = 64;

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (ours, theirs) = socket::socketpair(
            AddressFamily::Unix,
            SockType::SeqPacket,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        Ok((Self(ours), Self(theirs)))
    }

    pub fn send(&self, value: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut body = File::from(memfd_create("backstay", MFdFlags::MFD_CLOEXEC)?);
        body.write_all(&postcard::to_stdvec(value).map_err(io::Error::other)?)?;
        body.rewind()?;
        let all: Vec<RawFd> =
            [body.as_fd()].iter().chain(descriptors).map(AsRawFd::as_raw_fd).collect();
        let rights = [ControlMessage::ScmRights(&all)];
        socket::sendmsg::<()>(
            self.0.as_raw_fd(),
            &[IoSlice::new(b".")],
            &rights,
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        Ok(())
    }

    /// `None` once the other side has hung up.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        let mut space = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
        let mut byte = [0];
        let mut descriptors = Vec::new();
        loop {
            let mut buffers = [IoSliceMut::new(&mut byte)];
            match socket::recvmsg::<()>(
                self.0.as_raw_fd(),
                &mut buffers,
                Some(&mut space),
                MsgFlags::MSG_CMSG_CLOEXEC,
            ) {
                // A reset only says that the other side left an order unread; its report may still be queued.
                Err(Errno::EINTR | Errno::ECONNRESET) => continue,
                Err(error) => return Err(error.into()),
                Ok(message) => {
                    for part in message.cmsgs()? {
                        if let ControlMessageOwned::ScmRights(received) = part {
                            descriptors.extend(received.into_iter().filter_map(super::sys::adopt));
                        }
                    }
                    break;
                }
            }
        }
        if descriptors.is_empty() {
            return Ok(None);
        }
        let mut body = Vec::new();
        File::from(descriptors.remove(0)).read_to_end(&mut body)?;
        Ok(Some((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors)))
    }

    /// Tells `init` to kill its command. A killed Backstay says the same by closing the channel.
    pub fn hang_up(&self) {
        let _ = socket::shutdown(self.0.as_raw_fd(), socket::Shutdown::Write);
    }
}

impl From<OwnedFd> for Channel {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
