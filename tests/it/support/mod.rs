pub mod samples;
pub mod server;
pub mod terminal;
pub mod world;
