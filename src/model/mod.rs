//! Three wire protocols behind one trait.

mod types;

pub use types::*;
