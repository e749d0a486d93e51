//! Who decides: the whole decision, and pure. A real call, a rehearsal and `sandbox explain` all ask
//! `route`, and only carry out or print its answer.
//!
//! For each exit the first of these that applies wins:
//!
//! 1. Nobody can allow it: by its kind, by what it names, or in plan mode.
//! 2. A standing answer allows it, unless the conversation is tainted: a rule, a permit, a setting.
//! 3. An answer from earlier in the turn allows it.
//! 4. The user decides it: by its kind, or for a caution such as the mode.
//! 5. The reviewer decides it.
//!
//! One decision then covers the batch, and goes to the strictest of its exits' judges.

mod naming;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::path::Path;

use super::assessment::{Assessment, ExitBatch};
use super::exit::{Exit, Grant};
use super::reason::Reason;
use super::rules::{self, Capability};
use super::why::Why;
use crate::config::Settings;
use crate::protocol::exit_kind::DecidedBy;
use crate::protocol::{ExitKind, Host, Judge, Mode, Permit};

/// Where an exit goes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Allowed(Basis),
    Reviewer,
    User(Why),
    Barred(Why),
}

/// The answer that allows an exit with no question.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Basis {
    /// By its number in `backstay sandbox allow`.
    Rule(usize),
    Permit,
    /// `network.allow` names the host.
    OpenHost,
    /// An install reaches the index that the user's config names.
    Mirror,
    /// An install's pass covers the public host.
    Install,
    /// The config runs this hook outside.
    HookSetting,
    /// `[[secrets.use]]` covers the command.
    SecretSetting,
    /// The `disposable` profile allows it.
    Disposable,
    /// The user overrode the reviewer's refusal.
    Override,
    /// This judge allowed it after the command had given up, which covers one more try.
    Late(Judge),
}

/// The answer of `route`.
#[derive(Debug, PartialEq)]
pub struct Routing {
    /// A route for each exit of the batch.
    pub exits: Vec<Route>,
    /// For the batch as a whole. `None` if it goes ahead with no question.
    pub open: Option<Route>,
}

/// What holds in the conversation, whatever the call.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub settings: &'a Settings,
    pub mode: Mode,
    /// Also set for a read-only task of a cautious conversation, whose `mode` is `Plan`.
    pub is_cautious: bool,
    pub project: &'a Path,
    /// Text with an injection hit is in the model's context, which suspends every standing answer.
    pub tainted: bool,
    /// The user's own messages.
    pub said: &'a [String],
    /// The active rules, with their numbers.
    pub rules: &'a [(usize, Capability)],
    pub permits: &'a [Permit],
    pub job_has_mask: bool,
    /// The hosts that were allowed earlier in the conversation.
    pub known_hosts: &'a [String],
    pub turn: &'a TurnAnswers,
}

/// What was answered earlier in the turn.
#[derive(Default, Clone)]
pub struct TurnAnswers {
    /// The refusals of this very call that the user overrode.
    pub overridden: Vec<(ExitKind, Grant)>,
    pub late: Vec<(Grant, Judge)>,
    pub denied: Vec<Grant>,
    pub reviewer_is_paused: bool,
}

pub fn route(batch: &ExitBatch, found: &Assessment, standing: &Standing) -> Routing {
    let router = Router { batch, found, standing };
    let exits: Vec<Route> = batch.exits.iter().map(|exit| router.of_exit(exit)).collect();
    Routing { open: router.of_batch(&exits), exits }
}

impl Route {
    /// Whom the transcript and `history` name for it.
    pub fn judge(self) -> Judge {
        match self {
            Self::Allowed(Basis::Permit | Basis::Override) | Self::User(_) => Judge::User,
            Self::Allowed(Basis::Late(judge)) => judge,
            Self::Allowed(_) => Judge::Rule,
            Self::Reviewer => Judge::Reviewer,
            Self::Barred(_) => Judge::Nobody,
        }
    }
}

struct Router<'a> {
    batch: &'a ExitBatch,
    found: &'a Assessment,
    standing: &'a Standing<'a>,
}

impl Router<'_> {
    fn of_batch(&self, routes: &[Route]) -> Option<Route> {
        let Standing { is_cautious, turn, .. } = self.standing;
        let barred = routes.iter().find(|route| matches!(route, Route::Barred(_)));
        let users = routes.iter().find(|route| matches!(route, Route::User(_)));
        if let Some(route) = barred.or(users) {
            return Some(*route);
        }
        if !routes.contains(&Route::Reviewer) {
            let asks = *is_cautious && self.found.is_models_change && !self.batch.is_live;
            return asks.then_some(Route::User(Why::CautiousMode));
        }
        let was_denied = |(exit, route): (&Exit, &Route)| {
            *route == Route::Reviewer && turn.denied.contains(&exit.grant)
        };
        Some(if turn.reviewer_is_paused {
            Route::User(Why::ReviewerPaused)
        } else if self.batch.exits.iter().zip(routes).any(was_denied) {
            Route::User(Why::DeniedEarlier)
        } else {
            Route::Reviewer
        })
    }

    fn of_exit(&self, exit: &Exit) -> Route {
        let standing = self.standing;
        if let Some(why) = self.bar(exit) {
            return Route::Barred(why);
        }
        let standing_answer = (!standing.tainted).then(|| self.standing_answer(exit)).flatten();
        if let Some(basis) = standing_answer.or_else(|| self.earlier_answer(exit)) {
            return Route::Allowed(basis);
        }
        let tainted = standing.tainted.then_some(Why::Tainted);
        let why = tainted.or_else(|| self.is_users(exit)).or_else(|| self.caution(exit));
        why.map_or(Route::Reviewer, Route::User)
    }

    fn bar(&self, exit: &Exit) -> Option<Why> {
        let never_opens = exit.kind.facts().decided_by == DecidedBy::Nobody;
        let changes = matches!(
            exit.grant,
            Grant::Write(_) | Grant::Hooks(_) | Grant::Upload(_) | Grant::Outside
        );
        exit.barred.or(never_opens.then_some(Why::Stated("it never opens"))).or((self
            .standing
            .mode
            == Mode::Plan
            && changes)
            .then_some(Why::PlanMode))
    }

    fn standing_answer(&self, exit: &Exit) -> Option<Basis> {
        let Self { batch, found, standing } = self;
        let mut rules = standing.rules.iter().filter(|_| found.takes_rules);
        if let Some((number, _)) = rules.find(|(_, opens)| opens.allows(exit, standing.project)) {
            return Some(Basis::Rule(*number));
        }
        if standing.permits.iter().any(|permit| permit.covers(exit, found.outside_run.as_ref())) {
            return Some(Basis::Permit);
        }
        if standing.settings.sandbox.is_disposable && is_free_when_disposable(exit) {
            return Some(Basis::Disposable);
        }
        match &exit.grant {
            Grant::Outside if found.is_outside_hook => Some(Basis::HookSetting),
            Grant::Secret(used) if used.allowance.is_some() => Some(Basis::SecretSetting),
            Grant::Host(host)
                if batch.leads_from.is_none()
                    && rules::open_hosts(standing.settings).contains(host) =>
            {
                Some(Basis::OpenHost)
            }
            Grant::Host(host) => self.of_install(exit, host),
            _ => None,
        }
    }

    fn of_install(&self, exit: &Exit, host: &Host) -> Option<Basis> {
        let mirrors = self.found.mirrors.as_ref()?;
        let named = self.batch.leads_from.as_ref().unwrap_or(host);
        let is_named = |entry: &String| Host::parse(entry, 443).as_ref() == Some(named);
        if self
            .standing
            .settings
            .network
            .install_hosts
            .as_ref()
            .is_some_and(|only| !only.iter().any(is_named))
        {
            return None;
        }
        let is_public =
            self.batch.is_by_pass && is_public_https(host) && !self.could_carry_mask_away(exit);
        mirrors.contains(named).then_some(Basis::Mirror).or(is_public.then_some(Basis::Install))
    }

    fn earlier_answer(&self, exit: &Exit) -> Option<Basis> {
        let turn = self.standing.turn;
        if turn.overridden.iter().any(|(kind, grant)| *kind == exit.kind && *grant == exit.grant) {
            return Some(Basis::Override);
        }
        let (_, judge) = turn.late.iter().find(|(grant, _)| *grant == exit.grant)?;
        (!self.standing.tainted || *judge == Judge::User).then_some(Basis::Late(*judge))
    }

    /// Why the exit itself is none for the reviewer.
    fn is_users(&self, exit: &Exit) -> Option<Why> {
        let Standing { said, project, .. } = self.standing;
        let by_kind = || match exit.kind.facts().decided_by {
            DecidedBy::User(why) => Some(Why::Stated(why)),
            DecidedBy::ReviewerIfNamed => {
                (!naming::is_named(exit, said, project)).then_some(Why::NotNamed)
            }
            DecidedBy::ReviewerIfDeleteAsked => {
                (!naming::asks_for_a_delete(said)).then_some(Why::NoDeleteAsked)
            }
            DecidedBy::Reviewer | DecidedBy::Nobody => None,
        };
        let serves_credentials = matches!(&exit.grant, Grant::Host(host) if is_link_local(host));
        let of_cloud = Why::Stated("a cloud machine's credentials are served at such an address");
        exit.for_user.or_else(by_kind).or(serves_credentials.then_some(of_cloud))
    }

    /// Why the circumstances keep it from the reviewer.
    fn caution(&self, exit: &Exit) -> Option<Why> {
        let mut secrets = self.found.exits.iter().filter_map(|exit| exit.grant.secret());
        let cautions = [
            (secrets.any(|used| !used.is_bound()), Why::HoldsSecretValue),
            (self.could_carry_mask_away(exit), Why::MaskCouldLeave),
            (self.standing.is_cautious, Why::CautiousMode),
            (!self.standing.settings.reviewer.enabled, Why::ReviewerOff),
        ];
        cautions.into_iter().find_map(|(applies, why)| applies.then_some(why))
    }

    /// Whether it is a new public host, while some program can read a mask.
    fn could_carry_mask_away(&self, exit: &Exit) -> bool {
        let Self { batch, found, standing } = self;
        let Grant::Host(host) = &exit.grant else { return false };
        let has_open_mask = found.exits.iter().any(|exit| exit.kind == ExitKind::MaskedRead)
            || standing.job_has_mask
            || standing.permits.iter().any(|permit| matches!(permit, Permit::MaskedRead { .. }));
        has_open_mask
            && !host.is_loopback()
            && batch.leads_from.is_none()
            && !standing.known_hosts.contains(&host.to_string())
    }
}

/// A private address behind the name is an exit of its own.
fn is_public_https(host: &Host) -> bool {
    let is_name =
        host.name.contains('.') && host.name.parse::<IpAddr>().is_err() && !host.is_loopback();
    is_name && host.port == 443
}

/// Whether it only changes the machine or fetches something, and the user's config has not restricted it.
fn is_free_when_disposable(exit: &Exit) -> bool {
    match &exit.grant {
        Grant::Write(_) | Grant::Read(_) | Grant::Open(_) => exit.reason != Some(Reason::UserMask),
        Grant::Host(host) => !is_link_local(host),
        // With no snapshot or no room, undo would hold nothing of the turn.
        Grant::Loss(_) => !matches!(exit.reason, Some(Reason::Loss(cause)) if cause.is_general()),
        _ => false,
    }
}

fn is_link_local(host: &Host) -> bool {
    match host.name.parse() {
        Ok(IpAddr::V4(address)) => address.is_link_local(),
        Ok(IpAddr::V6(address)) => {
            address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2]
        }
        Err(_) => false,
    }
}
