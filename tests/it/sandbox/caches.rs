//! Tools write their caches, and the user's real ones stay as they were.

use std::time::{Duration, SystemTime};

use crate::support::talk::Talk;
use crate::support::world::{Ran, World, assert_has, binary};

/// Runs a first build twice: in a home without the cache, and in one that has it.
fn first_build(cache: &str, setup: &str, build: &str, expected: &str) {
    for exists in [false, true] {
        let mut world = World::new();
        if build.starts_with("uv ") {
            world.need_program("uv");
        }
        world.init_git();
        world.outside(&format!("set -e; {setup}")).ok();
        world.outside("rm -rf ~/.cache ~/.cargo ~/.npm ~/go").ok();
        if exists {
            world.write(&format!("{cache}/seed"), "");
        }
        let home = || {
            world
                .listing("~")
                .lines()
                .filter(|line| !line.contains("./app") && !line.contains("./.local"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let before = home();
        let wrote = if exists {
            format!("test $(find {cache} -type f | wc -l) -gt 1")
        } else {
            String::new()
        };
        assert_has(&world.inside(&format!("set -e; {build}; {wrote}")).ok(), expected);
        assert_eq!(home(), before);
    }
}

#[test]
fn a_first_cargo_build_works() {
    let setup = r#"cargo new -q --lib ~/dep; git -C ~/dep add -A; git -C ~/dep commit -qm dep; cargo init -q
        echo "dep = { git = \"file://$HOME/dep\" }" >> Cargo.toml
        echo 'fn main() { println!("sum {}", dep::add(1, 2)); }' > src/main.rs"#;
    first_build("~/.cargo", setup, "cargo run -q", "sum 3");
}

#[test]
fn a_first_npm_install_works() {
    let setup = r#"mkdir ~/package; echo '{"name": "dep", "version": "1.0.0"}' > ~/package/package.json
        echo 'console.log("installed")' > ~/package/index.js; tar -C ~ -czf dep.tgz package; echo {} > package.json"#;
    first_build(
        "~/.npm",
        setup,
        "npm install --offline --no-audit ./dep.tgz; node -e 'require(\"dep\")'",
        "installed",
    );
}

const WHEEL: &str = r#"mkdir -p w/dep-1.dist-info; cd w; echo 'print("installed")' > dep.py; touch dep-1.dist-info/RECORD
    printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' > dep-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > dep-1.dist-info/WHEEL
    python3 -m zipfile -c ../dep-1-py3-none-any.whl *"#;

#[test]
fn a_first_pip_install_works() {
    // pip caches what it builds, so the wheel comes from a source archive.
    let source = r#"cd ..; mkdir dep-1 links; cp *.whl dep-1
        printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n' > dep-1/pyproject.toml
        printf 'import os, shutil\ndef build_wheel(to, *_, **__):\n    return os.path.basename(shutil.copy("dep-1-py3-none-any.whl", to))\n' > dep-1/backend.py
        tar -czf links/dep-1.tar.gz dep-1"#;
    let build = "python3 -m venv --without-pip .venv; python3 -m pip --python .venv install -q --no-index --find-links links dep; .venv/bin/python -c 'import dep'";
    first_build("~/.cache", &format!("{WHEEL}\n{source}"), build, "installed");
}

#[test]
fn a_first_uv_install_works() {
    first_build(
        "~/.cache",
        WHEEL,
        "uv venv -q --offline; uv pip install -q --offline --no-index *.whl; .venv/bin/python -c 'import dep'",
        "installed",
    );
}

#[test]
fn a_first_go_build_works() {
    let setup = r#"printf 'module app\ngo 1.18\n' > go.mod; echo 'package main; func main() { println("built") }' > main.go"#;
    first_build("~/.cache", setup, "GOPROXY=off go build -o app . && ./app 2>&1", "built");
}

#[test]
fn downloads_last_as_the_mode_says() {
    for (mode, written, kept) in
        [("conversation", "ok", "ok"), ("call", "ok", "failed"), ("readonly", "failed", "failed")]
    {
        let mut world = World::new();
        world.write("~/.cargo/seed", "from the host");
        world.write("~/.cargo/bin/tool", "");
        world.write("~/.cargo/config.toml", "");
        world.configure(&format!("[sandbox]\ncache_mode = \"{mode}\"\n"));
        let mut talk = Talk::start(&mut world);
        talk.shell("grep -q host ~/.cargo/seed && echo x | tee ~/.cargo/seed > ~/.cargo/download")
            .is(written);
        talk.shell("cat ~/.cargo/download").is(kept);
        talk.unread("touch ~/.cargo/bin/new || echo >> ~/.cargo/config.toml").is("failed");
        talk.finish();
        Talk::with(&mut world, &["--continue"]).shell("cat ~/.cargo/download").is(kept);
        Talk::start(&mut world).shell("cat ~/.cargo/download").is("failed");
        assert_eq!(world.read("~/.cargo/seed"), "from the host");
    }
}

#[test]
fn a_job_and_a_call_share_one_overlay() {
    let mut world = World::new();
    world.write("~/.cache/seed", "");
    let mut talk = Talk::start(&mut world);
    talk.job("ls ~/.cache/download 2> /dev/null; read -r; cat ~/.cache/download").ok();
    talk.shell("echo shared > ~/.cache/download").ok();
    assert_has(&talk.tell_job("go"), "shared");
}

#[test]
fn without_an_overlay_the_cache_is_private() {
    let world = World::new();
    for path in ["~/.cargo/seed", "~/.cargo/bin/tool", "~/.cargo/mounted/a"] {
        world.write(path, "");
    }
    // The kernel refuses an overlay on a folder that has a mount in it.
    let inside = "test ! -e ~/.cargo/seed && test -e ~/.cargo/bin/tool && touch ~/.cargo/download";
    let script =
        "mount -t tmpfs tmpfs ~/.cargo/mounted && exec \"$0\" sandbox run -- bash -c \"$1\"";
    let mut run = world.program("unshare");
    run.args(["-rm", "bash", "-c", script]).arg(binary()).arg(inside);
    Ran::from(run.output().unwrap()).ok();
    assert!(!world.path("~/.cargo/download").exists());
}

#[test]
fn where_an_overlay_would_half_work_the_cache_is_private() {
    let world = World::new();
    world.write("~/.cache/tool/seed", "");
    world.write("~/data/mount-point", "");
    // A ramfs keeps no user attributes, like a tmpfs before Linux 6.6.
    let inside = "rm -rf ~/.cache/tool && mkdir ~/.cache/tool && ls ~/.cache/tool";
    let script = "mount -t ramfs ramfs ~/data && XDG_DATA_HOME=~/data exec \"$0\" sandbox run -- bash -c \"$1\"";
    let mut run = world.program("unshare");
    run.args(["-rm", "bash", "-c", script]).arg(binary()).arg(inside);
    assert_eq!(Ran::from(run.output().unwrap()).ok(), "");
    assert!(world.path("~/.cache/tool/seed").exists());
}

#[test]
fn layers_have_a_cap_and_expire() {
    let mut world = World::new();
    world.write("~/.cache/seed", "");
    world.configure("[sandbox]\ncache_max_mb = 1\ncache_days = 2\n");
    let mut talk = Talk::start(&mut world);
    talk.shell("head -c 3M /dev/zero > ~/.cache/large").ok();
    talk.shell("test ! -e ~/.cache/large && test -e ~/.cache/seed && mkdir -p ~/.cache/a/b && chmod 500 ~/.cache/a").ok();
    talk.finish();
    assert_has(&talk.notices(), "sandbox.cache_max_mb");

    let folder = world
        .path("~/.local/share/backstay/conversations")
        .join(talk.events[0]["conversation"].as_str().unwrap());
    for (days, remains) in [(1, true), (3, false)] {
        let lock = std::fs::File::open(folder.join("lock")).unwrap();
        lock.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        world.inside("true").ok();
        assert_eq!(folder.exists(), remains);
    }
}
