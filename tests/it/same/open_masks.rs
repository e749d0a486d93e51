//! What a command writes while a mask is open to it is an ordinary file, unless it may hold the secret.

use serde_json::json;

use super::team;
use crate::support::server::Step;
use crate::support::talk::opaque;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks};

/// It looks like a credential, and is none of those in `.env`.
const NEW_TOKEN: &str = "echo AUTH_TOKEN=made-up-$((4700 + 11))";

fn with_env_open() -> (World, User) {
    let mut world = team();
    world.write(".env", "SECRET_KEY=plainwordsonly\nPORT=3000\n");
    let mut user = User::start(&mut world);
    user.begin(needing("true", json!({"read": [".env"]})));
    user.answer("Let programs read .env?", "c");
    user.result();
    (world, user)
}

#[test]
fn a_call_that_never_opens_the_mask_writes_ordinary_files() {
    let (world, mut user) = with_env_open();
    let said = user.run(&format!(
        "sed -i s/first/second/ chart/*; echo fund=false > .npmrc; {NEW_TOKEN} > .env.test; head -c 9 /dev/zero > test.key; mkdir a; echo public > a/pub.pem; mv a b"
    ));
    assert_lacks(&said, "masked");
    let files = ".env.test\n.npmrc\nb/pub.pem\nchart/secrets.yaml\ntest.key\n";
    let diff = world.run(&["diff"]).ok();
    files.lines().for_each(|file| assert_has(&diff, file));
    user.turn("read", vec![Step::call("read_file", json!({"path": ".npmrc"}))]);
    assert_has(&user.server.results().pop().unwrap(), "fund=false");
    user.run("git add -A && git commit -qm edit");
    assert_eq!(world.outside("git show --format= --name-only").ok(), files);
}

#[test]
fn a_call_that_loads_the_mask_makes_a_mask_only_of_what_may_hold_a_secret() {
    let (world, mut user) = with_env_open();
    let said = user.run(&format!(
        ". ./.env; echo port $PORT > cert.pem; echo $SECRET_KEY > one.pem; gzip < .env > packed.pem; {NEW_TOKEN} > .npmrc"
    ));
    for name in ["one.pem", "packed.pem", ".npmrc"] {
        assert_has(&said, &format!("{name} may hold a secret from a masked file"));
    }
    assert_lacks(&said, "cert.pem");
    // To read a copy is to read the mask.
    assert_has(&user.run(&opaque("rev one.pem > two.pem")), "two.pem may hold a secret");
    drop(user);
    assert_eq!(world.inside("cat *.pem .npmrc").ok(), "port 3000\n");
    world.configure("[sandbox]\nunmask = ['.npmrc']\n");
    assert_eq!(world.inside("cat one.pem .npmrc").ok(), "AUTH_TOKEN=made-up-4711\n");
}

#[test]
fn a_job_that_loads_the_mask_is_judged_as_it_writes() {
    let (world, mut user) = with_env_open();
    let command = opaque(
        ". ./.env; echo port $PORT > cert.pem; exec 3> held.pem; rev .env >&3; touch ready; read -r",
    );
    user.begin(Step::call("shell", json!({"command": command, "background": true})));
    user.result();
    user.run("until test -e ready; do sleep 0.05; done");
    user.terminal.submit("/permissions").wait_for("programs read .env");
    user.terminal.send("\r").wait_for("no longer allowed");
    let said = user.run(&opaque("cat cert.pem held.pem"));
    assert_has(&said, "port 3000");
    assert_lacks(&said, "ylnosdrownialp");
    assert_has(&world.read("held.pem"), "ylnosdrownialp");
}

#[test]
fn a_write_to_a_mask_is_asked_about_as_one_and_leaves_it_masked() {
    let mut world = World::new();
    world.write(".env", "made-up\n");
    let mut user = User::start(&mut world);
    for line in ["echo DEBUG=1 >> .env", "sed -i s/1/2/ .env"] {
        user.allow_call(Step::shell(line), "Let this command read and change a masked file?");
    }
    assert_eq!(world.read(".env"), "made-up\nDEBUG=2\n");
    assert_eq!(world.inside("cat .env").ok(), "");
}
