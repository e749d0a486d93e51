//! From source text to rows. Text becomes `Para`s, which know no width; only those in view are wrapped.

pub mod diff;
pub mod highlight;
pub mod markdown;
pub mod output;
mod para;
mod rich;
mod table;
pub mod wrap;

pub use para::{Flow, Para, Row, paint};
pub use rich::Rich;
