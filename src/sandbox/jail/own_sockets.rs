//! Asks the kernel whether a socket file was bound in the conversation's network namespace.

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;

use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

use crate::fs::files::{self, Handle};

// From the kernel's `sock_diag.h` and `unix_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UDIAG_SHOW_VFS: u32 = 2;
const UNIX_DIAG_VFS: u16 = 1;
const NETLINK_HEADER: usize = 16;
const SOCKET_HEADER: usize = 16;

/// Any failure answers no.
pub fn includes(file: &Handle) -> bool {
    // The kernel reports only the low half of an inode number.
    let wanted = device(file).map(|device| (file.metadata.ino() as u32, device));
    wanted.zip(bound_files()).is_some_and(|(wanted, bound)| bound.contains(&wanted))
}

/// Whether the kernel answers at all. That takes its `unix_diag` module.
pub fn can_be_listed() -> bool {
    bound_files().is_some()
}

/// The file system's own device number. On btrfs and overlays, `stat` reports another.
fn device(file: &Handle) -> Option<u32> {
    let mount =
        files::proc_number(&format!("/proc/self/fdinfo/{}", file.as_fd().as_raw_fd()), "mnt_id:")?;
    let mounts = std::fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let line = mounts.lines().find(|line| line.split(' ').next() == Some(&mount.to_string()))?;
    let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
    Some(major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?)
}

/// The inode and device of each socket file in this network namespace.
fn bound_files() -> Option<Vec<(u32, u32)>> {
    let link = socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    )
    .ok()?;
    let mut request = [0u8; NETLINK_HEADER + 24];
    let length = request.len() as u32;
    request[..4].copy_from_slice(&length.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16] = libc::AF_UNIX as u8;
    // Sockets in every state.
    request[20..24].fill(0xff);
    request[28..32].copy_from_slice(&UDIAG_SHOW_VFS.to_ne_bytes());
    send(link.as_raw_fd(), &request, MsgFlags::empty()).ok()?;

    let mut bound = Vec::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let received = recv(link.as_raw_fd(), &mut buffer, MsgFlags::empty()).ok()?;
        let mut messages = &buffer[..received];
        while !messages.is_empty() {
            let length = (long(messages, 0)? as usize).max(NETLINK_HEADER);
            let kind = short(messages, 4)?;
            if kind != SOCK_DIAG_BY_FAMILY {
                return (i32::from(kind) == libc::NLMSG_DONE).then_some(bound);
            }
            let mut attributes = messages.get(NETLINK_HEADER + SOCKET_HEADER..length)?;
            while let Some(size) = short(attributes, 0) {
                if short(attributes, 2)? == UNIX_DIAG_VFS {
                    bound.push((long(attributes, 4)?, long(attributes, 8)?));
                }
                attributes = attributes
                    .get(usize::from(size).max(4).next_multiple_of(4)..)
                    .unwrap_or_default();
            }
            messages = messages.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn short(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_ne_bytes)
}

fn long(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
}
