//! Toolchains in the closed home are found with no configuration. `tests/field` runs real ones.

use super::{TOKEN, seen};
use crate::support::talk::Talk;
use crate::support::world::World;

#[test]
fn path_variables_and_links_lead_to_a_toolchain_and_to_nothing_beside_it() {
    let mut world = World::new();
    let set_up = format!(
        r#"cd; set -e
        tool() {{ mkdir -p $1/bin $1/lib; echo $2 > $1/lib/name
            printf '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/name"\n' > $1/bin/$2; chmod +x $1/bin/$2; }}
        tool opt/kit-1.2 unpacked; ln -s kit-1.2 opt/kit
        tool .local/share/shelf/linked linked; mkdir .local/bin; ln -s ../share/shelf/linked/bin/linked .local/bin/
        tool kits/named named
        mkdir Downloads; echo 'echo downloaded' > Downloads/app; chmod +x Downloads/app; ln -s ../../Downloads/app .local/bin/
        printf '#!/bin/sh\nA_TOKEN={TOKEN}\necho "own$A_TOKEN"\n' > .local/bin/own; chmod +x .local/bin/own
        tool .nvm/versions/node/v1 managed
        mkdir opt/kit/etc opt/private .local/share/app; echo '_authToken={TOKEN}' > opt/kit/etc/npmrc
        echo private | tee opt/kit/.env opt/private/a .local/share/app/a Downloads/a"#
    );
    world.outside(&set_up).ok();
    let home = world.home.display().to_string();
    world.set_env(
        "PATH",
        format!("{home}/opt/kit/bin:{home}/.local/bin:{home}/.local/share:/usr/bin:/bin"),
    );
    world.set_env("NAMED_HOME", format!("{home}/kits/named"));
    world.set_env("APP_HOME", format!("{home}/.local/share/app"));

    let mut talk = Talk::start(&mut world);
    let line =
        "unpacked; linked; $NAMED_HOME/bin/named; ~/.nvm/versions/node/v1/bin/managed; app; own";
    assert_eq!(talk.unread(line).ok(), "unpacked\nlinked\nnamed\nmanaged\ndownloaded\nown\n");
    assert_eq!(seen(&mut talk, "~/Downloads/a"), "");
    assert_eq!(
        seen(&mut talk, "~/opt/kit/.env ~/opt/kit/etc/npmrc ~/opt/private/a ~/.local/share/app/a"),
        ""
    );

    // A version manager may write to its own folder, and the user does not get that.
    talk.unread("echo own >> ~/.nvm/versions/node/v1/lib/name").ok();
    assert_eq!(seen(&mut talk, "~/.nvm/versions/node/v1/lib/name"), "managed\nown\n");
    assert_eq!(world.read("~/.nvm/versions/node/v1/lib/name"), "managed\n");
}

#[test]
fn a_login_at_the_top_of_a_tools_cache_is_masked() {
    let mut world = World::new();
    world.write("~/.cache/acme/token", "a");
    world.write("~/.cache/acme/state.json", format!("{{\"refresh_token\": \"{TOKEN}\"}}"));
    world.write("~/.cache/acme/versions.json", "[1]\n");
    assert_eq!(seen(&mut Talk::start(&mut world), "~/.cache/acme/*"), "[1]\n");
}

#[test]
fn a_companys_certificates_in_the_home_are_readable_on_either_back_end() {
    let mut world = World::new();
    let certificate = "-----BEGIN CERTIFICATE-----\nbWFkZSB1cA==\n-----END CERTIFICATE-----\n";
    let file = world.write("~/certs/company.pem", certificate);
    world.set_env("NODE_EXTRA_CA_CERTS", file);
    for backend in ["bwrap", "landlock"] {
        let line = "cat \"$NODE_EXTRA_CA_CERTS\"";
        let ran = world.run(&["--sandbox", backend, "sandbox", "run", "bash", "-c", line]);
        assert_eq!(ran.ok(), certificate, "{backend}");
    }
}
