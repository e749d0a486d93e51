//! `backstay acp`, driven by the protocol's official TypeScript SDK, by `acpx`, and by raw lines.

mod acpx;
mod attachments;
mod editor;
mod questions;
mod raw;
mod sessions;
mod turns;

use std::path::PathBuf;

use crate::support::world::World;

/// The clients run outside the sandbox. Tests start in the package's folder.
fn packages() -> PathBuf {
    let folder = PathBuf::from("target/tools/acp/node_modules");
    folder.canonicalize().expect("`scripts/install-missing test` installs it")
}

/// A world in which the user decides each exit.
fn unreviewed() -> World {
    let world = World::new();
    world.configure("reviewer.enabled = false\n");
    world
}
