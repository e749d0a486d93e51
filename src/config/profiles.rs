//! Profiles: files of settings that are laid over the config, such as `strict`. Five are built in,
//! and the user's own lie in the config folder. One may extend another.
//!
//! A profile's value replaces the config's, with three exceptions that keep the user's
//! restrictions: the lists in `ADDED` are joined, `tools.enabled` only narrows, and `screen.action`
//! only gets stricter.

use serde_json::Value;

use super::check::Flaw;
use super::dirs::Dirs;
use super::sandbox::BackendName;
use super::settings::{DEFAULT_PROFILE, Settings};
use super::{disposable, file, keys, parse};
use crate::problem::Problem;

const SHIPPED: [(&str, &str); 5] = [
    (DEFAULT_PROFILE, include_str!("../../assets/profiles/default.toml")),
    ("strict", include_str!("../../assets/profiles/strict.toml")),
    ("secure", include_str!("../../assets/profiles/secure.toml")),
    ("personal", include_str!("../../assets/profiles/personal.toml")),
    (disposable::NAME, include_str!("../../assets/profiles/disposable.toml")),
];

/// Lists of restrictions. A profile adds to them, so that choosing one drops none of the user's.
const ADDED: [&str; 5] = [
    "sandbox.mask",
    "files.denied_patterns",
    "tools.rules",
    "commands.ask",
    "screen.approve_tools",
];
const NOT_IN_A_PROFILE: [(&str, &str); 3] = [
    ("permissions.profile", "write extends = \"NAME\" at the top of the file"),
    ("sandbox.allow", "saved rules belong in config.toml"),
    ("secrets.use", "a secret's hosts and commands belong in config.toml"),
];

/// Lays the profile that the settings name over them.
pub fn apply(own: Settings, dirs: &Dirs) -> Result<Settings, Problem> {
    let name = &own.permissions.profile;
    let mut tree = keys::tree(&own);
    let layers = layers(name, dirs)?;
    let is_disposable = layers.iter().any(|layer| layer.name == disposable::NAME);
    for layer in layers.into_iter().rev() {
        for (key, value) in layer.values {
            lay(&mut tree, &key, value);
        }
    }
    let mut settings: Settings = serde_json::from_value(tree)
        .map_err(|error| Problem::usage(format!("the profile {name} does not fit: {error}")))?;
    settings.sandbox.is_disposable = is_disposable;
    if let Some(tools) = &mut settings.tools.enabled {
        tools.retain(|tool| own.tools.has(tool));
    }
    settings.screen.action = settings.screen.action.max(own.screen.action);
    match parse::conflict(&settings) {
        Some(Flaw { message, fix }) => {
            Err(Problem::usage(format!("with the profile {name}, {message}")).fix(fix))
        }
        None => Ok(settings),
    }
}

pub fn apply_named(mut own: Settings, name: String, dirs: &Dirs) -> Result<Settings, Problem> {
    own.permissions.profile = name;
    apply(own, dirs)
}

/// Lays on the profile of a stored conversation, unless that would take the sandbox away unasked.
pub fn recall(own: Settings, name: &str, dirs: &Dirs) -> Result<Settings, Problem> {
    let recalled = apply_named(own.clone(), name.to_owned(), dirs).map_err(|problem| {
        Problem::usage(format!("this conversation ran in the profile {name}: {}", problem.message))
            .fix("put that profile right, or name another with --profile")
    })?;
    let usual = apply(own, dirs)?;
    let [was_bare, is_bare] =
        [&recalled, &usual].map(|it| it.sandbox.backend == BackendName::Local);
    let is_unasked = recalled.sandbox.is_disposable || (was_bare && !is_bare);
    Ok(if is_unasked { usual } else { recalled })
}

/// What follows from all the settings together.
pub fn conclude(mut settings: Settings) -> Result<Settings, Problem> {
    let backend = settings.sandbox.backend;
    if settings.sandbox.require_floors
        && !matches!(backend, BackendName::Auto | BackendName::Bwrap | BackendName::Docker)
    {
        return Err(Problem::usage(format!(
            "the {} back end cannot enforce floors and masks, which the profile {} requires (sandbox.require_floors)",
            backend.name(),
            settings.permissions.profile
        ))
        .fix("use --sandbox bwrap or docker, or another profile"));
    }
    if !settings.tools.has("shell") {
        // Only Python's image is needed, so no second one is pulled.
        settings.docker.image.clone_from(&settings.python.image);
    }
    settings.sandbox.mask.extend(settings.files.denied_patterns.iter().cloned());
    Ok(settings)
}

fn lay(tree: &mut Value, key: &str, value: Value) {
    let slot = key.split('.').fold(tree, |section, name| &mut section[name]);
    match (slot, value) {
        (Value::Array(known), Value::Array(more)) if ADDED.contains(&key) => known.extend(more),
        (slot, value) => *slot = value,
    }
}

/// One profile's file, with the keys that it sets.
struct Layer {
    name: String,
    values: Vec<(String, Value)>,
}

/// The profile's own layer first, then that of the one that it extends.
fn layers(name: &str, dirs: &Dirs) -> Result<Vec<Layer>, Problem> {
    let mut layers: Vec<Layer> = Vec::new();
    let mut next = Some(name.to_owned());
    while let Some(name) = next {
        let seen: Vec<&str> = layers.iter().map(|layer| layer.name.as_str()).collect();
        if seen.contains(&name.as_str()) {
            return Err(Problem::usage(format!("the profile {name} extends itself"))
                .fix(format!("take `extends` out of one of: {}", seen.join(", "))));
        }
        let (file, text) = read(&name, dirs)?;
        let profile = parse::profile(&text).map_err(|fault| fault.in_file(&file))?;
        let is_set = |key: &str| profile.values.iter().any(|(set, _)| set == key);
        if let Some((key, fix)) = NOT_IN_A_PROFILE.into_iter().find(|(key, _)| is_set(key)) {
            return Err(Problem::usage(format!("{file}: a profile cannot set `{key}`")).fix(fix));
        }
        // A file that lost its text would quietly restrict nothing.
        if profile.values.is_empty() && profile.extends.is_none() && name != DEFAULT_PROFILE {
            return Err(Problem::usage(format!("{file} sets nothing"))
                .fix("write its settings, or extends = \"default\""));
        }
        layers.push(Layer { name, values: profile.values });
        next = profile.extends;
    }
    Ok(layers)
}

/// A profile's file, as the user would write it, and its text.
fn read(name: &str, dirs: &Dirs) -> Result<(String, String), Problem> {
    let folder = dirs.profiles();
    let path = folder.join(format!("{name}.toml"));
    let shown = dirs.show(&path);
    if let Some((_, text)) = SHIPPED.iter().find(|(shipped, _)| *shipped == name) {
        return match path.symlink_metadata() {
            Ok(_) => Err(Problem::usage(format!("{shown} has the name of a shipped profile"))
                .fix(format!("give it another name, and start it with extends = \"{name}\""))),
            Err(_) => Ok((format!("the profile {name}"), (*text).to_owned())),
        };
    }
    let text = if is_name(name) { file::read(&path) } else { Ok(None) };
    let text = text.map_err(|error| {
        Problem::usage(format!("cannot read {shown}: {error}"))
            .fix("make it a readable TOML file in UTF-8")
    })?;
    text.map(|text| (shown, text)).ok_or_else(|| {
        let files = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let own: Vec<String> = files
            .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned()))
            .collect();
        let names: Vec<&str> =
            SHIPPED.iter().map(|(name, _)| *name).chain(own.iter().map(String::as_str)).collect();
        Problem::usage(format!("there is no profile {name:?}")).fix(format!(
            "{}; your own go in {}",
            keys::choice_hint(name, &names),
            dirs.show(&folder)
        ))
    })
}

/// A profile is named and never given by path, so that it cannot come from a folder that commands
/// can write.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}
