//! What commands did to the floors, gathered as they run for the guard, and kept on disk in case of a kill.

pub mod activities;
pub mod activity;
pub mod record;
pub mod stored;
pub mod tips;
