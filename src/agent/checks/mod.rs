//! Proof that a turn's work works. `record` ties each test, build and lint run to the files that it ran
//! on, and `receipt` says at the end which still stand. `diagnostics` brings the errors that language
//! servers found too late for their call, and `verify` is `/verify`.

pub mod diagnostics;
pub mod receipt;
pub mod record;
pub mod verify;
