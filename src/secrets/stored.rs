//! The stored secrets, as this process has read them. The model knows only their names.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::scrub::{self, Values};
use crate::config::secret_store::{self, Stored};
use crate::config::{Dirs, SecretSettings, keyring};
use crate::text::counted;

/// How the model refers to a secret in a command: `$SECRET:NAME`.
pub const HANDLE: &str = "$SECRET:";

static LOADED: RwLock<Option<Arc<Secrets>>> = RwLock::new(None);
/// Held while loading, so that the keyring shows one unlock dialog at a time.
static LOADING: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub struct Secrets {
    pub list: Vec<Secret>,
    pub values: Values,
    /// Why some value is not known.
    pub trouble: Option<String>,
}

pub struct Secret {
    stored: Stored,
    pub value: Option<String>,
}

impl Secret {
    pub fn name(&self) -> &str {
        &self.stored.name
    }

    pub fn hosts(&self, settings: &SecretSettings) -> Vec<String> {
        hosts(&self.stored, settings)
    }
}

impl Secrets {
    pub fn get(&self, name: &str) -> Option<&Secret> {
        self.list.iter().find(|secret| secret.name() == name)
    }
}

/// The hosts that a secret is bound to, by `secret set` and by the config. Empty if it is not
/// bound.
pub fn hosts(stored: &Stored, settings: &SecretSettings) -> Vec<String> {
    let configured = settings.of(&stored.name).flat_map(|entry| &entry.hosts);
    let mut hosts: Vec<String> = stored.hosts.iter().chain(configured).cloned().collect();
    hosts.sort();
    hosts.dedup();
    hosts
}

/// What a handle becomes in a command.
pub fn variable(name: &str) -> String {
    format!("BACKSTAY_SECRET_{name}")
}

/// What a command gets for a bound secret. It is no secret, and no quoting or encoding changes it.
pub fn stand_in(name: &str) -> String {
    format!("standin{}", &blake3::hash(name.as_bytes()).to_hex()[..32])
}

pub fn loaded() -> Arc<Secrets> {
    LOADED.read().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default()
}

pub fn load_once(dirs: &Dirs) {
    let _alone = crate::sync::lock(&LOADING);
    if LOADED.read().unwrap_or_else(PoisonError::into_inner).is_none() {
        read(dirs);
    }
}

/// Asks the keyring only for values that are new. It can wait for the keyring to be unlocked.
pub fn load(dirs: &Dirs) -> Arc<Secrets> {
    let _alone = crate::sync::lock(&LOADING);
    read(dirs)
}

fn read(dirs: &Dirs) -> Arc<Secrets> {
    let earlier = loaded();
    let mut trouble = None;
    let index = secret_store::list(dirs).unwrap_or_else(|problem| {
        trouble = Some(problem.to_string());
        Vec::new()
    });
    let mut list = Vec::new();
    let mut refusal = None;
    for stored in index {
        let same = earlier.list.iter().find(|secret| secret.stored == stored);
        let value = same.and_then(|secret| secret.value.clone()).or_else(|| {
            // After one refusal the keyring is left alone, or it would put up its dialog for each
            // secret.
            let is_shut = refusal.as_ref().is_some_and(|it: &keyring::Refusal| !it.is_missing);
            let read = (!is_shut || !stored.is_in_keyring()).then(|| stored.value())?;
            read.map_err(|why| refusal = Some(why)).ok()
        });
        value.iter().for_each(|value| scrub::learn(&stored.name, value));
        list.push(Secret { stored, value });
    }
    let unread: Vec<&str> =
        list.iter().filter(|secret| secret.value.is_none()).map(Secret::name).collect();
    let trouble = trouble.or(refusal.map(|refusal| {
        format!(
            "cannot get {} from the keyring ({}): {refusal}\n  fix: unlock the keyring, or run `backstay secret set` again",
            counted(unread.len(), "secret"),
            unread.join(", ")
        )
    }));
    let values = Values::of(
        list.iter().filter_map(|secret| Some((secret.name(), secret.value.as_deref()?))),
    );
    let secrets = Arc::new(Secrets { list, values, trouble });
    *LOADED.write().unwrap_or_else(PoisonError::into_inner) = Some(secrets.clone());
    secrets
}
