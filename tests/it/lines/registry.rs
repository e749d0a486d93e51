//! A mirror on loopback that serves one package, `dep`, to pip, npm and cargo.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use crate::support::world::World;

const PACKAGES: &str = r#"set -e; mkdir -p ~/mirror/{simple/dep,3/d} ~/build; cd ~/build
    mkdir -p w/dep-1.dist-info package dep-1.0.0/src
    (cd w; echo 'print("installed")' > dep.py; touch dep-1.dist-info/RECORD
     printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' > dep-1.dist-info/METADATA
     printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > dep-1.dist-info/WHEEL
     python3 -m zipfile -c ~/mirror/dep-1-py3-none-any.whl *)
    echo '<a href="/dep-1-py3-none-any.whl">dep-1-py3-none-any.whl</a>' > ~/mirror/simple/dep/index.html
    echo '{"name": "dep", "version": "1.0.0"}' > package/package.json; echo 'exports.word = "installed"' > package/index.js
    tar czf ~/mirror/dep.tgz package
    echo '{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0", "dist": {"tarball": "URL/dep.tgz"}}}}' > ~/mirror/dep
    printf '[package]\nname = "dep"\nversion = "1.0.0"\n' > dep-1.0.0/Cargo.toml; echo 'pub const WORD: &str = "installed";' > dep-1.0.0/src/lib.rs
    tar czf ~/mirror/dep.crate dep-1.0.0; sum=$(sha256sum < ~/mirror/dep.crate)
    echo '{"dl": "URL/{crate}.crate"}' > ~/mirror/config.json
    echo '{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'${sum%% *}'"}' > ~/mirror/3/d/dep"#;

/// Starts it, and names it in the user's config of each installer.
pub fn start(world: &World) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let url = format!("http://{address}");
    // Whatever this machine's own config names stays out of reach.
    world.configure(&format!("[network]\ninstall_hosts = [\"{address}\"]\n"));
    world.outside(&PACKAGES.replace("URL", &url)).ok();
    world.write(
        "~/.config/pip/pip.conf",
        format!(
            "[global]\nindex-url = {url}/simple\nretries = 0\ndisable-pip-version-check = true\n"
        ),
    );
    world.write(
        "~/.npmrc",
        format!(
            "registry={url}/\naudit=false\nfund=false\nupdate-notifier=false\nfetch-retries=0\n"
        ),
    );
    world.write(
        "~/.cargo/config.toml",
        format!("[net]\nretry = 0\n[registries.mirror]\nindex = \"sparse+{url}/\"\n"),
    );
    let folder = world.path("~/mirror");
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let folder = folder.clone();
            std::thread::spawn(move || answer(client, &folder));
        }
    });
}

fn answer(mut client: TcpStream, folder: &Path) {
    let head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let (file, kind) = if path.ends_with('/') {
        (format!(".{path}index.html"), "text/html")
    } else {
        (format!(".{path}"), "application/json")
    };
    let (status, body) = std::fs::read(folder.join(file))
        .map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.write_all(&[head.as_bytes(), &body].concat()).ok();
}
