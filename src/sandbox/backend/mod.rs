//! The back ends: the ways in which a plan is enforced on a command. Each implements `Backend`, and
//! this file is the only one that picks among them. Start at `interface`, and then `local`, the
//! smallest. `bwrap` is the default.

mod bwrap;
mod closing;
mod disposable;
mod docker;
mod given_files;
mod interface;
pub mod kernel;
mod landlock;
mod local;
mod unavailable;

pub use bwrap::diagnose;
pub use interface::{Backend, Check, Description};

use crate::config::{BackendName, Settings};
use crate::workspace::capabilities::Capabilities;

/// What the back end that the settings name can do.
pub fn capabilities(settings: &Settings) -> Capabilities {
    choose(settings).capabilities(settings)
}

pub fn describe(settings: &Settings) -> Description {
    choose(settings).describe(settings)
}

/// The back end that the settings name. Nothing starts before its `open`, so this costs nothing.
pub fn choose(settings: &Settings) -> Box<dyn Backend> {
    match settings.sandbox.backend {
        BackendName::Auto => Box::new(bwrap::Bwrap::optional()),
        BackendName::Bwrap => Box::new(bwrap::Bwrap::default()),
        BackendName::Landlock => Box::new(landlock::Landlock),
        BackendName::Docker => Box::new(docker::Docker::default()),
        BackendName::Local => Box::new(local::Local),
        name @ (BackendName::Seatbelt | BackendName::Cloud | BackendName::None) => {
            Box::new(unavailable::Unavailable(name))
        }
    }
}
