//! The variables that the secrets of a call become, once their use is allowed.

use crate::policy::environment::Variables;
use crate::secrets::stored::{self, Secrets};
use crate::tools::context::Context;
use crate::tools::outcome::Failure;

/// What a call that was granted its secrets runs with.
#[derive(Default)]
pub struct Given {
    pub variables: Variables,
    pub has_bound: bool,
    /// The config's trust is in a program, which an exported function or `LD_PRELOAD` would replace.
    pub needs_fresh_shell: bool,
}

impl Given {
    pub fn to(context: &Context) -> Result<Self, Failure> {
        let mut given = Self::default();
        for used in context.granted.iter().filter_map(|exit| exit.grant.secret()) {
            let value = match used.is_bound() {
                true => stored::stand_in(&used.name),
                false => value_of(&used.name, &stored::loaded())?.to_owned(),
            };
            given.variables.set(stored::variable(&used.name), value);
            given.has_bound |= used.is_bound();
            let is_open_to_all = used.is_bound()
                && context.workspace.settings.secrets.of(&used.name).any(|entry| entry.any_command);
            given.needs_fresh_shell |= used.allowance.is_some() && !is_open_to_all;
        }
        Ok(given)
    }

    pub fn is_empty(&self) -> bool {
        self.variables.0.is_empty()
    }
}

pub fn value_of<'a>(name: &str, known: &'a Secrets) -> Result<&'a str, Failure> {
    known.get(name).and_then(|secret| secret.value.as_deref()).ok_or_else(|| {
        format!("not run: the value of {name} cannot be read; the user must unlock the keyring, or store it again").into()
    })
}
