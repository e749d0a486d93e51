//! Sandboxes that are started while the model thinks, and wait for their commands.
//!
//! A spare has its tree, its confinement and its supervisor, and has run nothing. A call takes one only
//! if its own plan, the identity of each mounted file and the kernel's mount table are as the spare's
//! were. So a spare that was made for a grant can serve no call that lacks it.
//!
//! The next answer is expected to be like the last few: with their hooks and grants, and with as many plain
//! calls as any answer has had.

use crate::fs::files::{self, Identity};
use crate::planner::Scope;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::sandbox::jail::wire::{Confinement, EntryOrder, Source};
use crate::sandbox::process::launcher::{self, Launcher};
use crate::workspace::folder::Leftovers;

const MAX_SPARES: usize = 6;
/// A spare for a grant waits through so many answers whose commands had no use for it.
const MAX_PASSED_OVER: usize = 8;

pub struct Spare {
    pub launcher: Launcher,
    pub scope: Scope,
    pub layout: Layout,
    pub call: Leftovers,
    pub passed_over: usize,
}

impl Spare {
    pub fn discard(self) {
        // Backstay may end before the thread has run.
        self.launcher.kill();
        launcher::drop_aside(self);
    }
}

#[derive(Default)]
pub struct Spares {
    waiting: Vec<Spare>,
    /// The scopes of the calls since the model was last asked.
    launched: Vec<Scope>,
    most_plain: usize,
}

impl Spares {
    pub fn note_launch(&mut self, scope: &Scope) {
        self.launched.extend((self.launched.len() < MAX_SPARES).then(|| scope.clone()));
    }

    /// Discards the spares that are no longer expected to serve, and gives the scopes of those that lack.
    pub fn lacking(&mut self, plain: &Scope) -> Vec<Scope> {
        let (plains, others): (Vec<_>, Vec<_>) =
            self.launched.drain(..).partition(|it| it == plain);
        self.most_plain = self.most_plain.max(plains.len()).max(1);
        let mut wanted = vec![plain.clone(); self.most_plain];
        // An answer with no command, as one that only reads, says nothing of the next.
        let had_commands = !(plains.is_empty() && others.is_empty());
        self.waiting.iter_mut().for_each(|spare| spare.passed_over += usize::from(had_commands));
        let unused = self.waiting.iter().rev().filter(|spare| {
            spare.scope != *plain
                && spare.passed_over <= MAX_PASSED_OVER
                && !others.contains(&spare.scope)
        });
        wanted.extend(others.iter().chain(unused.map(|spare| &spare.scope)).cloned());
        wanted.truncate(MAX_SPARES);
        let is_unwanted = |spare: &mut Spare| {
            wanted.iter().position(|it| *it == spare.scope).map(|at| wanted.remove(at)).is_none()
        };
        self.waiting.extract_if(.., is_unwanted).for_each(Spare::discard);
        wanted
    }

    pub fn add(&mut self, spare: Spare) {
        self.waiting.push(spare);
    }

    /// The newest that is likely to fit.
    pub fn take(&mut self, scope: &Scope) -> Option<Spare> {
        let changes_tree = |grant: &&Grant| {
            matches!(grant, Grant::Write(_) | Grant::Read(_) | Grant::Open(_))
                || matches!(grant, Grant::Socket(_) | Grant::Device(_))
        };
        let is_alike = |spare: &Spare| {
            let [ours, theirs] =
                [scope, &spare.scope].map(|it| it.grants.iter().filter(changes_tree));
            spare.scope.read_only == scope.read_only && ours.eq(theirs)
        };
        let same = self.waiting.iter().rposition(|spare| spare.scope == *scope);
        Some(self.waiting.remove(same.or_else(|| self.waiting.iter().rposition(is_alike))?))
    }

    pub fn discard(&mut self) {
        self.waiting.drain(..).for_each(Spare::discard);
    }

    /// Like `discard`, and returns once their mounts are gone.
    pub fn clear(&mut self) {
        self.waiting.clear();
    }
}

/// All that a sandbox follows from, but for its command.
pub struct Layout {
    pub entry: EntryOrder,
    pub confinement: Confinement,
    /// The plan also tells a file that has appeared from one that was absent, where the mount's
    /// order is the same.
    plan: Plan,
    /// What lies at each path that is mounted from.
    sources: Vec<Option<Identity>>,
}

impl Layout {
    pub fn new(plan: &Plan, entry: EntryOrder, confinement: Confinement) -> Self {
        let sources = entry.mounts.iter().filter_map(|mount| match &mount.source {
            Source::Path(path)
            | Source::Data(path)
            | Source::Overlay { lower: path, .. }
            | Source::OverlayIfPossible { lower: path, .. } => Some(files::identity(path.as_ref())),
            _ => None,
        });
        Self { plan: plan.clone(), sources: sources.collect(), entry, confinement }
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.entry == other.entry
            && self.confinement == other.confinement
            && self.sources == other.sources
            && self.plan.has_paths_of(&other.plan)
    }
}
