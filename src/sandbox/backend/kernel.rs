//! Whether the kernel has what the back ends that share it need.

use crate::problem::{Cause, Problem};
use crate::sandbox::jail;
use crate::sandbox::jail::wire::MIN_LANDLOCK_ABI;

/// The fix of each cause for which `sandbox::repair` has commands.
pub const RUN_SETUP: &str = "run `backstay sandbox setup`";

pub fn check_landlock() -> Result<i32, Problem> {
    landlock_verdict(jail::landlock_abi())
}

fn landlock_verdict(abi: i32) -> Result<i32, Problem> {
    match abi {
        0 => Err(cannot_start("Landlock is off in this kernel, or a container's filter hides it")
            .fix("add landlock to the kernel's lsm= boot option (see /sys/kernel/security/lsm), or allow its system calls in the container")),
        _ if abi < MIN_LANDLOCK_ABI => Err(cannot_start(format!("this kernel has Landlock ABI {abi}, and {MIN_LANDLOCK_ABI} is needed")).fix("use Linux 5.19 or later")),
        _ => Ok(abi),
    }
}

/// Without the module no host socket opens, but a command's own may stay closed too.
pub fn check_unix_diag() -> Result<(), Problem> {
    if jail::own_sockets::can_be_listed() {
        return Ok(());
    }
    Err(Problem::failed("the kernel's unix_diag module does not answer, so a command's own Unix sockets cannot be told from the host's, and are refused outside /tmp")
        .fix(format!("{RUN_SETUP}, which loads it; a kernel of your own needs CONFIG_UNIX_DIAG"))
        .with_cause(Cause::NoUnixDiag))
}

pub fn cannot_start(cause: impl std::fmt::Display) -> Problem {
    Problem::failed(format!("the sandbox cannot start: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn landlock_must_be_on_and_new_enough() {
        assert!(landlock_verdict(0).unwrap_err().fix.unwrap().contains("lsm="));
        assert!(landlock_verdict(1).is_err() && landlock_verdict(2).is_ok());
    }
}
