pub mod server;
pub mod world;
