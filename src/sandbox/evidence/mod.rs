//! What commands did to the floors, gathered as they run for the guard, and kept on disk in case of a kill.
//!
//! Start at `activity`, which the journal fills and the guard reads. `record` writes it to disk, in
//! the format of `stored`.

pub mod activities;
pub mod activity;
pub mod record;
pub mod stored;
pub mod tips;
