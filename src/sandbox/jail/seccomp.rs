//! The system calls that a command cannot make. It is a deny list, since any toolchain must run.

use std::collections::BTreeMap;

use libc::c_long;
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use super::path_calls::{self, Shape};

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// These answer "not implemented", so that programs take their fallback.
const ABSENT: &[c_long] = &[
    // Its flags lie in memory, where no filter can read them. The C library falls back to `clone`.
    libc::SYS_clone3,
    // Work that is queued on a ring passes no filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // The kernel keyring has no namespace, and holds the user's keys.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
];

const FORBIDDEN: &[c_long] = &[
    // Leaving or changing the tree.
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    // Opening a file without its path, and so past its mask.
    libc::SYS_open_by_handle_at,
    // Views into the host.
    libc::SYS_syslog,
    libc::SYS_perf_event_open,
    // Parts of the kernel that builds do not need and exploits often use.
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
];

/// With `CLONE_NEWUSER`, these make a user namespace, which would bring new rights.
const NAMESPACE_CALLS: [c_long; 2] = [libc::SYS_clone, libc::SYS_unshare];

fn new_user_namespace() -> Result<Rules, Error> {
    let flag = libc::CLONE_NEWUSER as u64;
    let rule = SeccompRule::new(vec![SeccompCondition::new(0, Dword, MaskedEq(flag), flag)?])?;
    Ok(NAMESPACE_CALLS.map(|call| (call, vec![rule.clone()])).into())
}

/// A supervisor refuses user namespaces itself, so that it can name the refusal.
pub fn deny(has_supervisor: bool) -> Result<(), Error> {
    let always = |calls: &[c_long]| calls.iter().map(|call| (*call, Vec::new())).collect::<Rules>();
    let when = |argument, test, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, Dword, test, value)?])
    };

    let mut forbidden = always(FORBIDDEN);
    if !has_supervisor {
        forbidden.extend(new_user_namespace()?);
    }
    // Typing into the user's terminal. The kernel reads only the low half of the request.
    let typing =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| when(1, Eq, u64::from(request as u32)));
    forbidden.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?);

    // Other families, such as vsock and Bluetooth, reach past a network namespace.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let others = families.map(|family| SeccompCondition::new(0, Dword, Ne, family as u64));
    let other_family = SeccompRule::new(others.into_iter().collect::<Result<_, _>>()?)?;
    let sockets =
        [libc::SYS_socket, libc::SYS_socketpair].map(|call| (call, vec![other_family.clone()]));

    for (rules, errno) in [
        (always(ABSENT), libc::ENOSYS),
        (forbidden, libc::EPERM),
        (sockets.into(), libc::EAFNOSUPPORT),
    ] {
        seccompiler::apply_filter(&compile(rules, SeccompAction::Errno(errno as u32))?)?;
    }
    Ok(())
}

/// For the host's network: leaves only plain TCP, which must `connect`. With no supervisor, it also
/// shuts each family that this version of Landlock cannot watch.
pub fn deny_routes(shut_families: &[i32], shuts_datagrams: bool) -> Result<(), Error> {
    let is =
        |argument, test, value: i32| SeccompCondition::new(argument, Dword, test, value as u64);
    let kind = |wanted| is(1, MaskedEq(0xf), wanted);
    let mut sockets = Vec::new();
    let mut pairs = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        for other in (0..16).filter(|kind| *kind != libc::SOCK_STREAM) {
            sockets.push(SeccompRule::new(vec![is(0, Eq, family)?, kind(other)?])?);
        }
        sockets.push(SeccompRule::new(vec![
            is(0, Eq, family)?,
            is(2, Ne, 0)?,
            is(2, Ne, libc::IPPROTO_TCP)?,
        ])?);
    }
    // Other kinds of netlink reach host processes.
    sockets.push(SeccompRule::new(vec![
        is(0, Eq, libc::AF_NETLINK)?,
        is(2, Ne, libc::NETLINK_ROUTE)?,
    ])?);
    for family in shut_families {
        sockets.push(SeccompRule::new(vec![is(0, Eq, *family)?])?);
    }
    // One end of such a pair can still send to any address.
    for datagram in [libc::SOCK_DGRAM, libc::SOCK_RAW].into_iter().filter(|_| shuts_datagrams) {
        pairs.push(SeccompRule::new(vec![kind(datagram)?])?);
    }
    let mut rules = Rules::from([(libc::SYS_socket, sockets)]);
    rules.extend((!pairs.is_empty()).then_some((libc::SYS_socketpair, pairs)));
    // With this flag a send connects, and Landlock does not see it.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        rules.insert(
            call,
            vec![SeccompRule::new(vec![is(
                flags,
                MaskedEq(libc::MSG_FASTOPEN as u64),
                libc::MSG_FASTOPEN,
            )?])?],
        );
    }
    seccompiler::apply_filter(&compile(rules, SeccompAction::Errno(libc::EACCES as u32))?)
}

pub const SOCKET_CALLS: [c_long; 4] =
    [libc::SYS_connect, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendmmsg];
pub const EXEC_CALLS: [c_long; 2] = [libc::SYS_execve, libc::SYS_execveat];

/// The calls that go to the supervisor, besides those that make a user namespace.
pub struct Held {
    pub connects: bool,
    /// The socket calls that can carry an address.
    pub sends: bool,
    /// The calls that change a path.
    pub paths: bool,
    pub execs: bool,
}

pub fn hold_calls(held: &Held) -> Result<BpfProgram, Error> {
    let mut rules = new_user_namespace()?;
    rules.extend(EXEC_CALLS.iter().filter(|_| held.execs).map(|call| (*call, Vec::new())));
    rules.extend(held.connects.then_some((libc::SYS_connect, Vec::new())));
    if held.sends {
        // A datagram needs no `connect`: each one can carry an address.
        let addressed = SeccompRule::new(vec![SeccompCondition::new(4, Qword, Ne, 0)?])?;
        rules.extend([
            (libc::SYS_sendto, vec![addressed]),
            (libc::SYS_sendmsg, Vec::new()),
            (libc::SYS_sendmmsg, Vec::new()),
        ]);
    }
    for (call, shape) in path_calls::CALLS.iter().filter(|_| held.paths) {
        let mut conditions = Vec::new();
        if let Shape::Open(_, flags) = shape {
            for flag in path_calls::CHANGING.map(|flag| flag as u64) {
                conditions.push(SeccompRule::new(vec![SeccompCondition::new(
                    *flags as u8,
                    Dword,
                    MaskedEq(flag),
                    flag,
                )?])?);
            }
        }
        if *call == libc::SYS_ioctl {
            for request in path_calls::FLAG_REQUESTS {
                let is_it = SeccompCondition::new(1, Dword, Eq, request)?;
                conditions.push(SeccompRule::new(vec![is_it])?);
            }
        }
        rules.insert(*call, conditions);
    }
    // The compiler has no action for a listener, so another one stands in and is replaced.
    let mut program = compile(rules, SeccompAction::Trace(0))?;
    for instruction in program
        .iter_mut()
        .filter(|found| found.code == RETURN && found.k == libc::SECCOMP_RET_TRACE)
    {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;

pub const ALLOW_ALL: [sock_filter; 1] =
    [sock_filter { code: RETURN, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW }];

/// The compiler's own check ends a process that uses another architecture's calls. It misses x32,
/// which shares the architecture and sets a high bit in the number.
fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram, Error> {
    const X32: u32 = 0x4000_0000;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32),
        instruction(RETURN.into(), 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        action,
        std::env::consts::ARCH.try_into()?,
    )?;
    program.extend(BpfProgram::try_from(filter)?);
    Ok(program)
}
