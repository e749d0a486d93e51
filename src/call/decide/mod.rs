//! The second step of a call: has its exits decided. `policy::route` says who decides, and this folder
//! carries that out. `deciding` leads from a route to its judge: `reviewing`, `asking`, or in a rehearsal `foresight`.

mod asking;
mod deciding;
mod dialog;
pub mod foresight;
pub mod judging;
mod live;
pub mod memory;
pub(super) mod permits;
mod reviewing;
mod saving;
pub mod words;
