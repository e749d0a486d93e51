//! Policy files, on both kernel back ends. Every server is the test's own, on loopback.

mod enforced;
mod loading;
mod uses;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::world::{Ran, World};

const BACKENDS: [&str; 2] = ["bwrap", "landlock"];
const CODE: &str = "E_POLICY_LOAD_FAILED_UNENFORCEABLE";

fn furnished() -> World {
    let mut world = World::unregistered();
    for path in [
        "readme",
        "out/old",
        "out/private/key",
        "logs/a.log",
        "logs/b.txt",
        "~/notes/todo",
        "~/notes/other",
        "~/.ssh/id_rsa",
        "~/.bashrc",
        "~/.config/systemd/user/a.service",
        "~/elsewhere/.env",
        "~/temp/a",
    ] {
        world.write(path, "made-up\n");
    }
    world.outside("mkdir ~/tools && cp /bin/true ~/tools/t && cp /bin/true t").ok();
    world.set_env("TMPDIR", world.path("~/temp"));
    world
}

/// Runs a shell line under `p.yaml`.
fn under(world: &World, backend: &str, flags: &[&str], line: &str) -> Ran {
    let start = ["--sandbox", backend, "sandbox", "run", "--policy", "p.yaml"];
    world.run(&[&start, flags, &["--", "bash", "-c", line]].concat())
}

/// A web server's port.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 8\r\n\r\nmade-up\n");
        }
    });
    port.to_string()
}
