//! The config file, stored keys, and finding a model on the first run.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::world::{Ran, World, assert_has, assert_lacks, binary};

const CONFIG: &str = "~/.config/backstay/config.toml";
const CREDENTIALS: &str = "~/.local/share/backstay/credentials.json";

fn mode(world: &World, path: &str) -> u32 {
    fs::metadata(world.path(path)).unwrap().permissions().mode() & 0o777
}

fn login(world: &World, server: &str) -> Ran {
    let key = fs::File::open(world.write("../key", format!("{KEY}\r\n"))).unwrap();
    world.backstay(&["login", server]).stdin(key).output().unwrap().into()
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let mut world = World::unregistered();
    world.configure("\u{feff}[model]\r\nname = \"file\"\r\n");
    assert_eq!(world.run(&["config", "get", "model.name"]).ok(), "file\n");
    world.set_env("BACKSTAY_MODEL", "variable");
    assert_eq!(world.run(&["config", "get", "model.name"]).ok(), "variable\n");
    assert_eq!(world.run(&["--model", "flag", "config", "get", "model.name"]).ok(), "flag\n");
}

#[test]
fn a_bad_config_stops_everything_but_its_own_repair() {
    let world = World::new();
    world.configure("[permissions]\nmode = plan\n[sandbox]\nwrite_root = []\n");
    assert_has(&world.inside("touch made").fails(2), "config.toml:2: `mode`");
    assert!(!world.path("made").exists());
    assert_eq!(world.run(&["config", "path"]).ok().trim_end(), world.path(CONFIG).as_os_str());
    let mended = world.run(&["config", "set", "permissions.mode", "plan"]);
    assert_has(&mended.stderr, "config.toml:4: unknown key `sandbox.write_root`");
    assert_has(&mended.stderr, "did you mean `sandbox.write_roots`?");
    world.run(&["config", "unset", "sandbox.write_root"]).ok();
    assert_eq!(world.run(&["config", "get", "permissions.mode"]).ok(), "plan\n");
}

#[test]
fn a_config_that_is_no_small_text_file_is_refused() {
    for (make, said) in [
        ("mkfifo config.toml", "not a regular file"),
        ("truncate -s 2G config.toml", "larger than 1 MB"),
        ("ln -s gone config.toml", "links to the missing gone"),
        (r"printf '#\n# caf\xe9' > config.toml", "line 2 is not UTF-8"),
    ] {
        let world = World::unregistered();
        world.outside(&format!("mkdir -p ~/.config/backstay && cd $_ && {make}")).ok();
        assert_has(&world.run(&["config", "get"]).fails(2), said);
    }
}

#[test]
fn set_keeps_comments_mode_and_link_and_writes_no_bad_value() {
    let world = World::unregistered();
    let real = world.write("~/dotfiles/b.toml", "# mine\n[network]\nmode = 'proxy' # why\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir_all(world.path("~/.config/backstay")).unwrap();
    symlink("../../dotfiles/b.toml", world.path(CONFIG)).unwrap();
    world.run(&["config", "set", "network.mode", "none"]).ok();
    assert_has(&world.run(&["config", "set", "network.mode", "prxy"]).fails(2), "`proxy`");
    assert_has(&world.run(&["config", "set", "network.alow", "a:1"]).fails(2), "`network.allow`");
    assert_eq!(world.read("~/dotfiles/b.toml"), "# mine\n[network]\nmode = \"none\" # why\n");
    assert!(world.path(CONFIG).is_symlink());
    assert_eq!(mode(&world, CONFIG), 0o640);
}

#[test]
fn sets_that_run_side_by_side_all_land() {
    let world = World::unregistered();
    let keys = ["timeout_s", "max_timeout_s", "processes", "memory_mb", "tmp_mb"];
    let set = |key| world.backstay(&["config", "set", &format!("sandbox.limits.{key}"), "77"]);
    for mut child in keys.map(|key| set(key).spawn().unwrap()) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(world.read(CONFIG).matches("= 77").count(), keys.len());
}

#[test]
fn the_first_run_finds_a_local_server_and_its_chat_model() {
    let mut world = World::new();
    assert_has(&world.run(&["--dry-run", "--json"]).ok().replace(' ', ""), "\"model\":null");
    let server = ModelServer::start(Api::Chat, vec![Step::text("Found.")]).keyless();
    world.set_env("BACKSTAY_LOCAL_SERVERS", format!("{0}/other,{0}", server.url()));
    assert_has(&world.run(&["--dry-run"]).ok(), "scripted");
    assert!(server.requests().is_empty());
    // A provider's key must neither win over the model's own server nor be sent to it.
    world.set_env("OPENAI_API_KEY", KEY);
    assert_has(&world.run(&["--model", "scripted", "--dry-run"]).ok(), &server.url());
    world.set_env("OPENAI_API_KEY", "");
    assert_has(&world.run(&["exec", "go"]).ok(), "Found.");
}

#[test]
fn the_first_run_finds_a_providers_key_and_never_prints_it() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Anthropic, vec![Step::text("Found.")]);
    world.set_env("ANTHROPIC_API_KEY", KEY);
    world.set_env("ANTHROPIC_BASE_URL", server.url().trim_end_matches("/v1"));
    assert_has(&world.run(&["exec", "go"]).ok(), "Found.");
    let status = world.run(&["status"]).ok();
    assert_has(&status, "ANTHROPIC_API_KEY");
    assert_lacks(&status, KEY);
}

#[test]
fn without_a_keyring_a_key_goes_to_a_private_file_and_to_its_own_server_only() {
    let mut world = World::new();
    let own = ModelServer::start(Api::Chat, vec![Step::text("Own.")]);
    let other = ModelServer::start(Api::Chat, vec![Step::text("Other.")]).keyless();
    assert_has(&login(&world, &format!("{}/", own.url())).ok(), "unencrypted");
    assert_eq!(mode(&world, CREDENTIALS), 0o600);
    assert_has(&world.run(&["exec", "go"]).ok(), "Own.");
    world.set_env("BACKSTAY_BASE_URL", other.url());
    assert_has(&world.run(&["exec", "go"]).ok(), "Other.");
    assert_has(&world.run(&["login", "--remove", &own.url()]).ok(), "Removed");
    assert_lacks(&world.read(CREDENTIALS), KEY);
}

#[test]
fn login_refuses_what_it_cannot_place_and_repeats_no_key() {
    let world = World::unregistered();
    assert_lacks(&world.run(&["login", KEY]).fails(2), KEY);
    assert_has(&world.run(&["login"]).fails(2), "anthropic");
    assert_has(&world.run(&["--provider", "anthropic", "login", "--remove"]).ok(), "api.anthropic");
    assert_has(&world.run(&["login", "openai"]).fails(2), "empty");
    let newer = r#"{"version": 2, "servers": "another shape"}"#;
    world.write(CREDENTIALS, newer);
    assert_has(&login(&world, "openai").fails(2), "newer");
    assert_eq!(world.read(CREDENTIALS), newer);
}

#[test]
fn with_a_secret_service_the_key_is_in_no_file() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, vec![Step::text("Unlocked.")]);
    let runtime = tempfile::tempdir_in(world.root()).unwrap();
    world.set_env("XDG_RUNTIME_DIR", runtime.path());
    let session = r#"set -e
        printf made-up | gnome-keyring-daemon --foreground --unlock --components=secrets >&2 &
        trap "kill $!" EXIT
        until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames |
            grep -q org.freedesktop.secrets; do kill -0 $!; sleep 0.05; done
        echo "$2" | "$0" login "$1"
        "$0" exec go
        grep -rl "$2" ~ || echo "in no file"
        "$0" login --remove "$1""#;
    let mut bus = world.program("dbus-run-session");
    bus.args(["--", "bash", "-c", session]).arg(binary()).args([&server.url(), KEY]);
    let said = Ran::from(bus.output().unwrap()).ok();
    for part in ["in the keyring", "Unlocked.", "in no file", "Removed"] {
        assert_has(&said, part);
    }
}
