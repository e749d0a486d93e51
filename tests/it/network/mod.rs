//! The proxy and lent logins, with real clients. Every server is the test's own, on loopback: names
//! end in `.invalid`, and only the test's company proxy knows them.

mod clients;
mod decisions;
mod logins;
mod loopback;
mod publish;
mod runtimes;
pub mod servers;
mod ssh;
mod stand_ins;

use crate::support::server::Step;
use crate::support::world::World;

/// A call whose exits cannot be read from its line, so that they come up as it runs.
fn script(world: &World, text: &str) -> Step {
    let name = format!("script-{}.sh", fastrand::u32(..));
    world.write(&name, text);
    Step::shell(&format!("bash {name}"))
}

fn allow(world: &World, hosts: &[&str]) {
    world.configure(&format!("[network]\nallow = {hosts:?}\n"));
}
