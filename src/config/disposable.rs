//! The conditions of the `disposable` profile, and of every profile that extends it: the command line
//! names it, nothing asks for a sandbox, and the machine is a container or a virtual one.

use super::machine::Machine;
use super::sandbox::BackendName;
use super::settings::Settings;
use crate::problem::Problem;

pub const NAME: &str = "disposable";

/// Fails if these settings are the profile's, and one of its conditions is not met.
pub fn check(settings: &Settings, is_named_by_flag: bool) -> Result<(), Problem> {
    if !settings.sandbox.is_disposable {
        return Ok(());
    }
    let title = title(settings);
    // A variable or a config follows its user from one machine to the next.
    if !is_named_by_flag {
        let name = &settings.permissions.profile;
        return Err(Problem::usage(format!(
            "{title} has no sandbox, so neither BACKSTAY_PROFILE nor permissions.profile can choose it"
        ))
        .fix(format!("unset that, and give --profile {name} on the command line")));
    }
    if settings.sandbox.backend != BackendName::Local {
        let backend = settings.sandbox.backend.name();
        return Err(Problem::usage(format!("{title} has no sandbox, and so cannot use {backend}"))
            .fix("leave out --sandbox, BACKSTAY_SANDBOX or the profile's sandbox.backend; or use another profile"));
    }
    let cause = match Machine::current() {
        Machine::Container | Machine::Virtual => return Ok(()),
        Machine::Personal(product) => format!("this is {product}, which shares your own files"),
        Machine::Physical => "this machine shows no sign of being either".to_owned(),
    };
    Err(Problem::usage(format!(
        "{title} runs only in a throw-away container or virtual machine, and {cause}"
    ))
    .fix("start Backstay in one, as with `docker run`; or leave out --profile to work here in the sandbox"))
}

/// What every conversation in the profile tells its user.
pub fn warning(settings: &Settings) -> Option<String> {
    settings.sandbox.is_disposable.then(|| {
        let place = match Machine::current() {
            Machine::Container => "container",
            _ => "virtual machine",
        };
        format!("{} runs commands at once, with no sandbox but this {place}", title(settings))
    })
}

fn title(settings: &Settings) -> String {
    match settings.permissions.profile.as_str() {
        NAME => format!("the profile {NAME}"),
        own => format!("the profile {own}, which extends {NAME},"),
    }
}
