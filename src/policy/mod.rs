//! What may happen. Nothing here does any I/O.

pub mod exit;
