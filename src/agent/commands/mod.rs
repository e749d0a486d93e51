//! The slash commands that the core carries out, a file or folder for each group.

pub mod changes;
pub mod conversations;
pub mod export;
mod markdown;
pub mod models;
pub mod permissions;
pub mod review;
pub mod sharing;
pub mod usage;
