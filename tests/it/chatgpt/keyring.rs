//! The sign-in in a real Secret Service, on a session bus of the test's own.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;
use std::process::{Child, Stdio};

use super::{LOG, STORE, assert_no_secret, assert_signed_out, check, service, sign_out};
use crate::support::world::{World, assert_has, assert_lacks, eventually};

/// A bus with an unlocked keyring, which ends when this is dropped.
struct Keyring(Child);

impl Keyring {
    fn start(world: &mut World) -> Self {
        let runtime = tempfile::tempdir_in(world.root()).unwrap().keep();
        world.set_env("XDG_RUNTIME_DIR", runtime);
        let session = r#"set -e
            printf unlock | gnome-keyring-daemon --foreground --unlock --components=secrets >&2 &
            trap "kill $!; wait" EXIT
            until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames |
                grep -q org.freedesktop.secrets; do kill -0 $!; sleep 0.05; done
            echo "$DBUS_SESSION_BUS_ADDRESS"
            read -r"#;
        let mut bus = world.program("dbus-run-session");
        bus.args(["--", "bash", "-c", session]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = bus.stderr(Stdio::null()).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
        assert_has(&address, "unix:");
        world.set_env("DBUS_SESSION_BUS_ADDRESS", address.trim());
        Self(child)
    }
}

impl Drop for Keyring {
    /// Waiting ends the script's input first.
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn items(world: &World) -> usize {
    let search = "dbus-send --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
                  org.freedesktop.Secret.Service.SearchItems dict:string:string:service,backstay";
    world.outside(search).ok().matches("object path").count()
}

#[test]
fn with_a_secret_service_the_tokens_are_in_no_file() {
    let (mut world, chatgpt) = service();
    let _keyring = Keyring::start(&mut world);
    assert_has(&chatgpt.sign_in(&world), "Stored the sign-in in the keyring");
    for _ in 0..2 {
        chatgpt.expire_access_tokens();
        check(&world).ok();
    }
    assert_eq!(chatgpt.state().refreshes, 2);
    assert_eq!(items(&world), 1);
    assert_eq!(world.outside("grep -rl made-up ~ || true").ok(), "");

    let unreachable = world
        .backstay(&["login", "chatgpt", "--check"])
        .env_remove("DBUS_SESSION_BUS_ADDRESS")
        .output();
    assert_has(&String::from_utf8_lossy(&unreachable.unwrap().stderr), "fix: unlock the keyring");

    sign_out(&world).ok();
    assert_eq!(items(&world), 0);
    assert_eq!(chatgpt.state().live_sessions(), 0);
    assert_signed_out(&world);
}

#[test]
fn a_token_that_the_keyring_does_not_take_goes_to_the_file_and_later_back() {
    let (mut world, chatgpt) = service();
    let keyring = Keyring::start(&mut world);
    chatgpt.sign_in(&world);
    chatgpt.expire_access_tokens();
    chatgpt.hold_tokens(true);
    std::thread::scope(|scope| {
        let checking = scope.spawn(|| check(&world));
        eventually("a refresh", || chatgpt.state().refreshes == 1);
        drop(keyring);
        // A bus that is still ending could start another keyring.
        let ping =
            "dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetId";
        eventually("the bus's end", || world.outside(ping).status != Some(0));
        chatgpt.hold_tokens(false);
        checking.join().unwrap().ok();
    });
    assert_has(&world.read(STORE), "made-up-refresh");
    assert_has(&world.read(LOG), "goes to a file, not the keyring");

    let _keyring = Keyring::start(&mut world);
    chatgpt.expire_access_tokens();
    check(&world).ok();
    assert_eq!(chatgpt.state().refreshes, 2);
    assert_lacks(&world.read(STORE), "made-up");
    assert_eq!(items(&world), 1);
    assert_no_secret(&world, &chatgpt, "");
}

#[test]
fn with_no_sign_in_the_bus_is_never_touched() {
    let (mut world, chatgpt) = service();
    chatgpt.sign_in(&world);
    sign_out(&world).ok();
    let bus = UnixListener::bind(world.root().join("bus")).unwrap();
    bus.set_nonblocking(true).unwrap();
    world.set_env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", world.root().display()));
    assert_signed_out(&world);
    sign_out(&world).ok();
    world.run(&["status"]).ok();
    assert!(bus.accept().is_err());
}
