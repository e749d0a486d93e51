//! `backstay secret`, with a keyring and without.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::{VALUE, assert_kept_from_all, set};
use crate::support::server::{Api, ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::terminal::Terminal;
use crate::support::world::{Ran, World, assert_has, assert_lacks, binary};

const STORE: &str = "~/.local/share/backstay/secrets.json";

#[test]
fn without_a_keyring_a_value_goes_to_a_private_file() {
    let world = World::new();
    assert_has(&set(&world, &["A"], VALUE).ok(), "unencrypted and readable only by you (0600)");
    assert_eq!(world.path(STORE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(world.inside(&format!("cat {STORE} 2> /dev/null; true")).ok(), "");
    set(&world, &["LONG", "--host", "A.invalid"], "made-up-1\n").ok();
    // A new value must not unbind it.
    assert_has(&set(&world, &["LONG"], "made-up-2").ok(), "is bound to a.invalid:443");
    world.configure("[[secrets.use]]\nname = 'A'\ncommands = ['gh pr']");
    assert_eq!(
        world.run(&["secret", "list"]).ok(),
        "A     in a file; not bound; no question for gh pr\nLONG  in a file; bound to a.invalid:443\n"
    );
    world.run(&["secret", "remove", "A"]).ok();
    assert_lacks(&world.read(STORE), "4711");
    assert_has(&world.run(&["secret", "remove", "A"]).fails(1), "no secret called A");

    let newer = "{\"version\": 2}";
    world.write(STORE, newer);
    assert_has(&set(&world, &["A"], VALUE).fails(2), "a newer Backstay");
    assert_eq!(world.read(STORE), newer);
}

#[test]
fn a_bad_name_host_or_value_is_refused_and_not_quoted() {
    let world = World::new();
    for (words, value, why) in [
        (&["A=made-up-4711"][..], VALUE, "not a name"),
        (&["A", "--host", "https://a.invalid"], VALUE, "is not a host"),
        (&["A"], "\n", "is empty"),
        (&["A"], "4711", "under 6"),
        (&["A"], "4711\0made-up", "NUL"),
        (&["A", "--host", "a.invalid"], "made-up\n4711", "line break"),
    ] {
        let said = set(&world, words, value).fails(2);
        assert_has(&said, why);
        assert_lacks(&said, "4711");
    }
    assert!(!world.path(STORE).exists());
}

#[test]
fn a_typed_value_is_not_echoed() {
    let world = World::new();
    let mut terminal = Terminal::start(&world, &world.backstay(&["secret", "set", "A"]), 200, 20);
    terminal.wait_for("Value of A (hidden)");
    terminal.send("made-up-4711\r");
    assert_eq!(terminal.exit_code(), 0);
    assert_lacks(&terminal.output(), "4711");
    assert_has(&world.read(STORE), "\"made-up-4711\"");
}

#[test]
fn a_user_with_no_secrets_never_touches_the_bus() {
    let mut world = World::new();
    let bus = UnixListener::bind(world.root().join("bus")).unwrap();
    bus.set_nonblocking(true).unwrap();
    world.set_env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", world.root().display()));
    world.run(&["secret", "list"]).ok();
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.shell("touch a; echo $SECRET:A").is("failed"), "none is stored");
    talk.shell("touch a").ok();
    talk.finish();
    assert!(bus.accept().is_err());
    assert_lacks(&talk.server.requests()[0].to_string(), "$SECRET");
}

#[test]
fn with_a_secret_service_the_value_is_in_no_file() {
    let mut world = World::new();
    let turn = || [Step::shell("A=$SECRET:A printenv A"), Step::text("done")];
    let server = ModelServer::start(Api::Chat, [turn(), turn()].into_iter().flatten().collect());
    server.attach(&mut world);
    world.configure("[[secrets.use]]\nname = 'A'\ncommands = ['printenv']");
    let runtime = tempfile::tempdir_in(world.root()).unwrap();
    world.set_env("XDG_RUNTIME_DIR", runtime.path());
    let session = r#"set -e
        printf made-up | gnome-keyring-daemon --foreground --unlock --components=secrets >&2 &
        trap "kill $!" EXIT
        until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames |
            grep -q org.freedesktop.secrets; do kill -0 $!; sleep 0.05; done
        items() {
            dbus-send --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
                org.freedesktop.Secret.Service.SearchItems dict:string:string:service,backstay | grep -c 'object path' || true
        }
        echo "$1" | "$0" secret set A
        "$0" secret list
        echo "items: $(items)"
        "$0" exec go
        env -u DBUS_SESSION_BUS_ADDRESS "$0" exec go 2>&1
        grep -rlF "$1" ~ || echo "in no file"
        "$0" secret remove A
        echo "items: $(items)""#;
    let mut bus = world.program("dbus-run-session");
    bus.args(["--", "bash", "-c", session]).arg(binary()).arg(VALUE);
    let said = Ran::from(bus.output().unwrap()).ok();
    for part in [
        "Stored A in the keyring",
        "A  in the keyring; not bound",
        "items: 1",
        "cannot get 1 secret from the keyring (A)",
        "in no file",
        "Removed A.\nitems: 0",
    ] {
        assert_has(&said, part);
    }
    assert_has(&server.requests()[1].to_string(), "[scrubbed: A]");
    assert_has(&server.results().pop().unwrap(), "not run: the value of A cannot be read");
    assert_kept_from_all(&world, &server, VALUE);
}
