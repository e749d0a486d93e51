//! The slash commands that the core carries out, a file or folder for each group.

pub mod changes;
pub mod conversations;
pub mod export;
pub mod models;
pub mod permissions;
pub mod usage;
