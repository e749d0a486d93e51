//! Who decides an exit: the whole decision, and pure. Calls, rehearsals and `sandbox explain` all ask here.

use std::net::IpAddr;
use std::path::Path;

use super::exit::{Exit, Grant};
use super::judge::{self, Decider};
use super::rules::{self, Capability};
use crate::config::Settings;
use crate::protocol::{Host, Mode, OutsideRun, Permit};

pub const WARY: &str = "the model has read what may be a prompt injection";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Allowed(Basis),
    Reviewer,
    /// This and the next hold why.
    User(&'static str),
    Barred(&'static str),
}

/// The standing answer that allows an exit.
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
}

/// What is known of the call that needs the exit.
#[derive(Default, Clone, Copy)]
pub struct Assessment<'a> {
    /// No rule answers for a file tool.
    pub is_beyond_rules: bool,
    pub outside_run: Option<&'a OutsideRun>,
    pub is_outside_hook: bool,
    /// For a line that installs packages: the user's own mirrors.
    pub install: Option<&'a [Host]>,
    /// The install's pass covers the host, at this moment.
    pub is_by_pass: bool,
    /// The allowed name that resolved to the exit's address.
    pub leads_from: Option<&'a Host>,
    pub holds_secret_value: bool,
    pub opens_mask: bool,
}

/// What holds in the conversation, whatever the call.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub settings: &'a Settings,
    pub mode: Mode,
    pub project: &'a Path,
    /// Text with an injection hit is in the model's context, which suspends every standing answer.
    pub is_wary: bool,
    /// The user's own messages.
    pub said: &'a [&'a str],
    /// The active rules, with their numbers.
    pub rules: &'a [(usize, Capability)],
    pub permits: &'a [Permit],
    pub job_has_mask: bool,
    /// The hosts that were allowed earlier in the conversation.
    pub known_hosts: &'a [String],
}

pub fn route(exit: &Exit, found: &Assessment, standing: &Standing) -> Route {
    let changes =
        matches!(exit.grant, Grant::Write(_) | Grant::Hooks(_) | Grant::Upload(_) | Grant::Outside);
    let by_kind = match judge::decider(exit, standing.said, standing.project) {
        Decider::Nobody(why) => return Route::Barred(why),
        _ if standing.mode == Mode::Plan && changes => {
            return Route::Barred("plan mode changes nothing");
        }
        _ if standing.is_wary => return Route::User(WARY),
        Decider::User(why) => Some(why),
        Decider::Reviewer => None,
    };
    if let Some(basis) = basis(exit, found, standing) {
        return Route::Allowed(basis);
    }
    let cautions = [
        (found.holds_secret_value, "the command holds a secret's value"),
        (
            could_carry_mask_away(exit, found, standing),
            "programs can read a masked file, and could send it there",
        ),
        (standing.mode == Mode::Cautious, "the mode is cautious"),
        (!standing.settings.reviewer.enabled, "the reviewer is switched off"),
    ];
    let caution = cautions.into_iter().find_map(|(applies, why)| applies.then_some(why));
    by_kind.or(caution).map_or(Route::Reviewer, Route::User)
}

fn basis(exit: &Exit, found: &Assessment, standing: &Standing) -> Option<Basis> {
    let rule = standing
        .rules
        .iter()
        .find(|(_, opens)| !found.is_beyond_rules && opens.allows(exit, standing.project));
    if let Some((number, _)) = rule {
        return Some(Basis::Rule(*number));
    }
    if standing.permits.iter().any(|permit| permit.covers(exit, found.outside_run)) {
        return Some(Basis::Permit);
    }
    match &exit.grant {
        Grant::Outside if found.is_outside_hook => Some(Basis::HookSetting),
        Grant::Secret(used) if used.allowance.is_some() => Some(Basis::SecretSetting),
        Grant::Host(host)
            if found.leads_from.is_none()
                && rules::open_hosts(standing.settings).contains(host) =>
        {
            Some(Basis::OpenHost)
        }
        Grant::Host(host) => {
            let (mirrors, named) = (found.install?, found.leads_from.unwrap_or(host));
            let only = standing.settings.network.install_hosts.as_ref();
            if only.is_some_and(|only| {
                !only.iter().any(|entry| Host::parse(entry, 443).as_ref() == Some(named))
            }) {
                return None;
            }
            let is_public = found.is_by_pass
                && is_public_https(host)
                && !could_carry_mask_away(exit, found, standing);
            mirrors.contains(named).then_some(Basis::Mirror).or(is_public.then_some(Basis::Install))
        }
        _ => None,
    }
}

/// A private address behind the name is an exit of its own.
fn is_public_https(host: &Host) -> bool {
    let is_name =
        host.name.contains('.') && host.name.parse::<IpAddr>().is_err() && !host.is_loopback();
    is_name && host.port == 443
}

/// Whether it is a new public host, while some program can read a mask.
fn could_carry_mask_away(exit: &Exit, found: &Assessment, standing: &Standing) -> bool {
    let Grant::Host(host) = &exit.grant else { return false };
    let has_open_mask = found.opens_mask
        || standing.job_has_mask
        || standing.permits.iter().any(|permit| matches!(permit, Permit::MaskedRead { .. }));
    has_open_mask
        && !host.is_loopback()
        && found.leads_from.is_none()
        && !standing.known_hosts.contains(&host.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{ExitKind, Login};

    type Change = fn(&mut Assessment, &mut Standing);

    fn host(name: &str) -> Exit {
        Exit::to_reach(Host::parse(name, 443).unwrap(), false)
    }

    #[test]
    fn each_exit_has_one_route() {
        let settings = Settings::default();
        let run =
            OutsideRun { line: "docker ps".into(), folder: "/h/app".into(), files: "1".into() };
        let permits = [
            Permit::Host { host: "kept.test:443".into() },
            Permit::Write { path: "/h/notes".into() },
            Permit::Login { login: Login::Gh },
            Permit::Outside(run.clone()),
        ];
        let rules = [(3, Capability::Host(Host::parse("ruled.test", 443).unwrap()))];
        let write = |kind, path: &str| Exit::new(kind, Grant::Write(path.into()));
        let outside = Exit::new(ExitKind::Privilege, Grant::Outside);
        let (user, barred) = (Route::User(""), Route::Barred(""));
        let installs: Change = |found, _| (found.install, found.is_by_pass) = (Some(&[][..]), true);
        let cases: [(Exit, Change, Route); 18] = [
            (host("new.test"), |_, _| {}, Route::Reviewer),
            (host("ruled.test"), |_, _| {}, Route::Allowed(Basis::Rule(3))),
            (host("ruled.test"), |found, _| found.is_beyond_rules = true, Route::Reviewer),
            (host("kept.test"), |_, _| {}, Route::Allowed(Basis::Permit)),
            (host("kept.test"), |_, standing| standing.is_wary = true, user),
            (host("new.test"), |found, _| found.opens_mask = true, user),
            (host("new.test"), |_, standing| standing.job_has_mask = true, user),
            (host("old.test"), |found, _| found.opens_mask = true, Route::Reviewer),
            (host("localhost:5432"), |found, _| found.opens_mask = true, Route::Reviewer),
            (host("new.test"), installs, Route::Allowed(Basis::Install)),
            (host("new.test"), |found, _| found.install = Some(&[]), Route::Reviewer),
            (host("new.test:80"), installs, Route::Reviewer),
            (write(ExitKind::Write, "/h/notes/a"), |_, _| {}, Route::Allowed(Basis::Permit)),
            (
                write(ExitKind::Write, "/h/notes/a"),
                |_, standing| standing.mode = Mode::Plan,
                barred,
            ),
            (write(ExitKind::Persistence, "/h/notes/.envrc"), |_, _| {}, user),
            (Exit::to_borrow(Login::Gh), |_, _| {}, Route::Allowed(Basis::Permit)),
            (Exit::to_borrow(Login::SshAgent), |_, _| {}, user),
            (outside.clone(), |_, _| {}, user),
        ];
        let base = Standing {
            settings: &settings,
            mode: Mode::Auto,
            project: Path::new("/h/app"),
            is_wary: false,
            said: &[],
            rules: &rules,
            permits: &permits,
            job_has_mask: false,
            known_hosts: &["old.test:443".into()],
        };
        for (exit, change, expected) in cases {
            let (mut found, mut standing) = (Assessment::default(), base);
            change(&mut found, &mut standing);
            let routed = match route(&exit, &found, &standing) {
                Route::User(_) => user,
                Route::Barred(_) => barred,
                other => other,
            };
            assert_eq!(routed, expected, "{exit:?}");
        }
        let again = |run| {
            route(&outside, &Assessment { outside_run: Some(run), ..Default::default() }, &base)
        };
        assert_eq!(again(&run), Route::Allowed(Basis::Permit));
        assert!(matches!(again(&OutsideRun { files: "2".into(), ..run.clone() }), Route::User(_)));
    }
}
