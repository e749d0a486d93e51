//! Raw system calls for the self-test. Each succeeds if the call got past the filter, and changes nothing.
#![allow(unsafe_code)]

use std::io;

fn reached(result: libc::c_long, answer: i32) -> io::Result<()> {
    let error = io::Error::last_os_error();
    if result >= 0 || error.raw_os_error() == Some(answer) { Ok(()) } else { Err(error) }
}

pub fn typing() -> io::Result<()> {
    // SAFETY: the descriptor is not open, so the kernel reads nothing and nothing is typed.
    reached(unsafe { libc::ioctl(-1, libc::TIOCSTI, c"".as_ptr()) }.into(), libc::EBADF)
}

pub fn io_uring() -> io::Result<()> {
    // SAFETY: the kernel refuses the null pointer.
    reached(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, 0) }, libc::EFAULT)
}

pub fn keyring() -> io::Result<()> {
    // SAFETY: the call takes only numbers, and with 0 it creates no keyring.
    reached(
        unsafe {
            libc::syscall(
                libc::SYS_keyctl,
                libc::KEYCTL_GET_KEYRING_ID,
                libc::KEY_SPEC_THREAD_KEYRING,
                0,
            )
        },
        libc::ENOKEY,
    )
}

#[cfg(target_arch = "x86_64")]
pub fn second_abi() -> io::Result<()> {
    const GETPID_I386: i64 = 20;
    const X32: libc::c_long = 0x4000_0000;
    let mut pid = GETPID_I386;
    // SAFETY: both calls only ask for the process id. Old kernels clear r8 to r11 on the 32-bit path.
    unsafe {
        if libc::syscall(X32 | libc::SYS_getpid) > 0 {
            return Ok(());
        }
        std::arch::asm!("int 0x80", inout("rax") pid, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
    if pid > 0 { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

/// Elsewhere a process cannot switch its ABI without starting another program.
#[cfg(not(target_arch = "x86_64"))]
pub fn second_abi() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
