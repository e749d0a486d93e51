//! MCP, with the protocol's own published servers and SDKs.

mod config;
mod containment;
mod faults;
mod login;
mod protocol;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::support::world::World;

/// A busy machine must not make a test miss a server.
const PATIENT: &str = "mcp.wait_s = 120\n";
const TOKEN: &str = "made-up-value-0123456789";
/// Published servers listen on every address. With this they keep to loopback, and end with the test.
const ON_LOOPBACK: &str = "const { Server } = require('net'), listen = Server.prototype.listen;
    Server.prototype.listen = function (port) {
        return listen.call(this, Number(port), '127.0.0.1', () => console.log('port', this.address().port));
    };
    process.stdin.on('end', process.exit).resume();";

/// Tests start in the package's folder.
fn packages(world: &World) -> PathBuf {
    world.visible_tools("target/tools/mcp".as_ref()).join("node_modules")
}

fn program(world: &World, server: &str) -> String {
    let path = packages(world).join(format!(".bin/mcp-server-{server}"));
    path.canonicalize().unwrap().display().to_string()
}

fn own(world: &World, name: &str, more: &str) -> String {
    format!("{PATIENT}[mcp.servers.{name}]\ncommand = '{}'\n{more}\n", program(world, name))
}

/// Configures `fickle_server.py` as the server `odd`.
fn fickle(world: &World, argument: &str, more: &str) {
    world.write("server.py", include_str!("fickle_server.py"));
    let server = format!("command = 'python3'\nargs = ['server.py', '{argument}']\n{more}");
    world.configure(&format!("{PATIENT}[mcp.servers.odd]\n{server}"));
}

/// A server for Node that listens on loopback until it is dropped.
pub struct Listening {
    node: Child,
    pub port: u16,
}

impl Listening {
    /// It waits for as many ports as there are `variables`, each of which names one.
    fn start(world: &World, arguments: &[&str], variables: &[(&str, u16)]) -> Self {
        let mut node = world.program("node");
        node.arg("--require").arg(world.write("~/loopback.cjs", ON_LOOPBACK)).args(arguments);
        node.envs(variables.iter().map(|(name, port)| (name, port.to_string())));
        let mut node = node
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(node.stdout.take().unwrap()).lines().map_while(Result::ok);
        let ports = lines.by_ref().filter_map(|line| line.strip_prefix("port ")?.parse().ok());
        let port = ports.take(variables.len()).last().expect("the server did not listen");
        std::thread::spawn(move || lines.count());
        Self { node, port }
    }

    pub fn everything(world: &World, port: u16) -> Self {
        Self::start(world, &[&program(world, "everything"), "streamableHttp"], &[("PORT", port)])
    }

    /// As the server `everything`.
    fn config(&self) -> String {
        format!("{PATIENT}[mcp.servers.everything]\nurl = 'http://127.0.0.1:{}/mcp'\n", self.port)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.node.kill().ok();
        self.node.wait().ok();
    }
}
