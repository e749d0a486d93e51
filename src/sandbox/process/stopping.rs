//! Ends a command in steps: SIGINT, a short wait in which its traps can clean up, and the kill.
//! The caller goes on serving the command's output and journal meanwhile.

use std::time::{Duration, Instant};

use super::finished::Cut;
use crate::sandbox::jail::channel::Channel;
use crate::sandbox::jail::wire::Order;

/// How long a command has between SIGINT and the kill.
const CLEAN_UP: Duration = Duration::from_secs(2);
/// A launcher that has not killed its command after this long is killed, and its sandbox with it.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Stopping {
    /// Why the command is being ended.
    pub cut: Option<Cut>,
    stage: Stage,
}

#[derive(Default, Clone, Copy)]
enum Stage {
    #[default]
    Running,
    Interrupted(Instant),
    Killed(Instant),
}

impl Stopping {
    /// Takes the step that is due. Call it again and again until the launcher reports.
    pub fn advance(&mut self, reason: Cut, at_once: bool, launcher: &Channel) {
        // After a fault the sandbox is no longer whole, so nothing may run on in it.
        let at_once = at_once || matches!(reason, Cut::Fault(_));
        self.cut.get_or_insert(reason);
        self.stage = match self.stage {
            Stage::Killed(_) => return,
            Stage::Interrupted(when) if !at_once && when.elapsed() < CLEAN_UP => return,
            Stage::Running if !at_once && launcher.send(&Order::Interrupt, &[]).is_ok() => {
                Stage::Interrupted(Instant::now())
            }
            Stage::Running | Stage::Interrupted(_) => {
                launcher.hang_up();
                Stage::Killed(Instant::now())
            }
        };
    }

    /// Whether the launcher has ignored the order to kill for too long.
    pub fn is_overdue(&self) -> bool {
        matches!(self.stage, Stage::Killed(when) if when.elapsed() > LAUNCHER_PATIENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::{Stage, Stopping};
    use crate::sandbox::jail::channel::Channel;
    use crate::sandbox::jail::wire::Order;
    use crate::sandbox::process::finished::Cut;

    #[test]
    fn a_second_esc_or_a_fault_skips_the_wait() {
        for (reason, at_once) in [(Cut::Stopped, true), (Cut::Fault("broken".into()), false)] {
            let (ours, launchers) = Channel::pair().unwrap();
            let mut stopping = Stopping::default();
            stopping.advance(Cut::Stopped, false, &ours);
            assert!(matches!(launchers.receive().unwrap(), Some((Order::Interrupt, _))));
            stopping.advance(reason, at_once, &ours);
            assert!(matches!(stopping.stage, Stage::Killed(_)));
            assert!(launchers.receive::<Order>().unwrap().is_none());
        }
    }
}
