pub mod chatgpt;
mod deadline;
pub mod disk;
pub mod samples;
pub mod server;
pub mod talk;
pub mod terminal;
pub mod user;
pub mod world;
