//! Raw settings become resolved settings, once.

mod dirs;
mod settings;

pub use dirs::Dirs;
pub use settings::*;
