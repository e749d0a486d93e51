pub mod samples;
pub mod server;
pub mod world;
