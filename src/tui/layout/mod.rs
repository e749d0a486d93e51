//! From source text to rows. Text becomes `Para`s, which know no width; only those in view are wrapped.
//!
//! Start with `rich`, a styled line, and then `para`. `markdown`, `diff` and `table` make paras,
//! and `wrap` breaks them.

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
