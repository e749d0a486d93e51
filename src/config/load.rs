//! Resolves the settings, once, at the start. Flags beat the environment, which beats the profile,
//! which beats `config.toml`.

use std::collections::BTreeMap;

use clap::ValueEnum;

use super::dirs::Dirs;
use super::mcp::server::McpServer;
use super::sandbox::BackendName;
use super::settings::Settings;
use super::{check, disposable, file, keys, parse, profiles};
use crate::problem::Problem;
use crate::protocol::Mode;

/// The command-line flags that override a setting.
#[derive(Debug, Clone, Default)]
pub struct Flags {
    pub mode: Option<Mode>,
    pub sandbox: Option<BackendName>,
    pub model: Option<String>,
    pub profile: Option<String>,
    /// The profile that a stored conversation ran in. It beats only the file's choice.
    pub recalled_profile: Option<String>,
    pub provider: Option<String>,
    pub effort: Option<String>,
    /// An editor's servers, for one conversation. One of the user's own with the same name beats each.
    pub mcp_servers: BTreeMap<String, McpServer>,
}

/// The environment, as a function so that a test can give its own.
pub type Variables<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// A variable of this process, without the white space that a paste leaves around it.
pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned())
}

pub fn load(dirs: &Dirs, flags: &Flags) -> Result<Settings, Problem> {
    let own = parse::parse(&text(dirs)?)
        .map_err(|fault| fault.in_file(&dirs.show(&dirs.config_file())))?;
    let named = variable("BACKSTAY_PROFILE").filter(|name| !name.is_empty());
    let settings = match (flags.profile.clone().or(named), &flags.recalled_profile) {
        (Some(name), _) => profiles::apply_named(own, name, dirs)?,
        (None, Some(name)) => profiles::recall(own, name, dirs)?,
        (None, None) => profiles::apply(own, dirs)?,
    };
    let settings = overlay(settings, &variable, flags)?;
    disposable::check(&settings, flags.profile.is_some())?;
    profiles::conclude(settings)
}

/// Empty when there is no config file.
pub(super) fn text(dirs: &Dirs) -> Result<String, Problem> {
    let path = dirs.config_file();
    file::read(&path).map(Option::unwrap_or_default).map_err(|error| {
        Problem::usage(format!("cannot read {}: {error}", dirs.show(&path)))
            .fix("make it a readable TOML file in UTF-8, or remove it to use the defaults")
    })
}

fn overlay(
    mut settings: Settings,
    variables: Variables,
    flags: &Flags,
) -> Result<Settings, Problem> {
    let variable = |name| variables(name).filter(|value| !value.is_empty());
    let model = &mut settings.model;
    if let Some(url) = variable("BACKSTAY_BASE_URL") {
        check::server_url(&url).map_err(|flaw| flaw.in_source("BACKSTAY_BASE_URL"))?;
        model.base_url = Some(url);
        model.provider = None;
    }
    if let Some(api) = variable("BACKSTAY_API") {
        model.api = Some(choice("BACKSTAY_API", &api)?);
    }
    if let Some(provider) = &flags.provider {
        model.move_to(provider);
    }
    model.reasoning_effort = flags.effort.clone().or(model.reasoning_effort.take());
    if flags.model.as_ref().is_some_and(|name| name.trim().is_empty()) {
        return Err(Problem::usage("--model is empty").fix("name a model, or leave the flag out"));
    }
    if let Some(name) = flags.model.clone().or_else(|| variable("BACKSTAY_MODEL")) {
        model.choose(name);
    }
    settings.reviewer.model = variable("BACKSTAY_REVIEWER_MODEL").or(settings.reviewer.model);
    match (flags.sandbox, variable("BACKSTAY_SANDBOX")) {
        (Some(backend), _) => settings.sandbox.backend = backend,
        (None, Some(name)) => settings.sandbox.backend = choice("BACKSTAY_SANDBOX", &name)?,
        (None, None) => {}
    }
    for (name, server) in &flags.mcp_servers {
        settings.mcp.servers.entry(name.clone()).or_insert_with(|| server.clone());
    }
    settings.permissions.mode = flags.mode.unwrap_or(settings.permissions.mode);
    Ok(settings)
}

fn choice<T: ValueEnum>(name: &str, value: &str) -> Result<T, Problem> {
    T::from_str(value, true).map_err(|_| {
        let choices: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        let shown = choices.iter().filter(|choice| !choice.is_hide_set());
        let names: Vec<&str> = shown.map(|choice| choice.get_name()).collect();
        Problem::usage(format!("{name} cannot be {value:?}")).fix(keys::choice_hint(value, &names))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str, flags: &Flags) -> Result<Settings, Problem> {
        let file = parse::parse("model.name = 'file'").unwrap();
        overlay(file, &|asked| (asked == name).then(|| value.to_owned()), flags)
    }

    #[test]
    fn flags_beat_the_environment_which_beats_the_file() {
        let flag = Flags { model: Some("flag".into()), ..Flags::default() };
        let name = |value, flags| with("BACKSTAY_MODEL", value, flags).unwrap().model.name.unwrap();
        let none = Flags::default();
        assert_eq!(
            [name("env", &flag), name("env", &none), name("", &none)],
            ["flag", "env", "file"]
        );
    }

    #[test]
    fn a_saved_window_stays_with_its_model() {
        let window = |file: &str, flag: Option<&str>, variable: Option<&str>| {
            let file = parse::parse(&format!("model.context_window = 8000\n{file}")).unwrap();
            let flags = Flags { model: flag.map(Into::into), ..Flags::default() };
            let variables =
                |asked: &str| variable.filter(|_| asked == "BACKSTAY_MODEL").map(Into::into);
            overlay(file, &variables, &flags).unwrap().model.context_window
        };
        let saved = "model.name = 'saved'";
        assert_eq!(window(saved, Some("other"), None), None);
        assert_eq!(window(saved, None, Some("other")), None);
        assert_eq!(window(saved, None, None), Some(8000));
        assert_eq!(window(saved, Some("saved"), Some("other")), Some(8000));
        assert_eq!(window("", Some("other"), None), Some(8000));
    }

    #[test]
    fn a_bad_variable_is_named() {
        let problem = with("BACKSTAY_API", "antropic", &Flags::default()).unwrap_err();
        assert_eq!(problem.status, 2);
        assert_eq!(
            problem.to_string(),
            "BACKSTAY_API cannot be \"antropic\"\n  fix: did you mean `anthropic`?"
        );
    }
}
