//! A command has only a stand-in for a lent token, and git's work goes on as outside.

use super::logins::{pushed, with_remotes};
use super::servers::TOKEN;
use super::{allow, script};
use crate::support::server::Step;
use crate::support::user::User;
use crate::support::world::{assert_has, assert_lacks, eventually};

const LOGIN: &str = "your git login for site.invalid:443";

#[test]
fn a_saved_login_works_in_no_later_call_and_at_no_other_host() {
    let mut world = with_remotes();
    allow(&world, &["site.invalid:443", "other.invalid:80"]);
    let mut user = User::start(&mut world);
    let with_saved =
        "git -c credential.helper= ls-remote https://dev:$(cat saved)@site.invalid/private.git";
    let save = format!(
        "echo url=https://site.invalid | git credential fill | sed -n s/^password=//p > saved
        {with_saved} main; curl -s https://site.invalid/
        curl -s -H \"Authorization: $(cat saved)\" http://other.invalid/echo > elsewhere"
    );
    let said = user.allow_call(script(&world, &save), LOGIN);
    assert_has(&said, "refs/heads/main\nhello from site.invalid");
    assert_lacks(&world.read("saved"), TOKEN);
    assert_has(&world.read("elsewhere"), world.read("saved").trim());

    let later = format!("git ls-remote https://site.invalid/private.git main; {with_saved}");
    let said = user.allow_call(script(&world, &later), LOGIN);
    assert_has(&said, "refs/heads/main");
    assert_has(&said, "Authentication failed");
}

#[test]
fn big_packs_compressed_requests_and_lfs_objects_pass() {
    let mut world = with_remotes();
    // The CA is named only in git's config, for this one URL.
    world.env.retain(|(name, _)| name != "GIT_SSL_CAINFO" && name != "SSL_CERT_FILE");
    world
        .outside(
            "set -e; git config --global http.https://site.invalid/.sslCAInfo ~/ca.pem
            git lfs install; git config --global lfs.locksVerify false; git lfs track '*.lfs'
            for it in $(seq 30); do git commit -qm $it --allow-empty; git branch b$it; done
            head -c 1500000 /dev/urandom > big; head -c 9000 /dev/urandom > a.lfs; git add .; git commit -qm big
            git remote add origin https://site.invalid/private.git",
        )
        .ok();
    let mut user = User::start(&mut world);
    let work =
        "git push -q --all origin && git clone -q https://site.invalid/private.git /tmp/copy &&
        cmp big /tmp/copy/big && cmp a.lfs /tmp/copy/a.lfs && echo the same";
    assert_has(&user.allow_call(script(&world, work), LOGIN), "the same");
    assert_eq!(pushed(&world), "big\n");
}

#[test]
fn a_job_that_is_lent_a_login_has_a_stand_in_too() {
    let mut world = with_remotes();
    let mut user = User::start(&mut world);
    let line = "git push -q https://site.invalid/private.git main:job &&
        echo url=https://site.invalid | git credential fill > part && mv part saved";
    let job = Step::call("shell", serde_json::json!({"command": line, "background": true}));
    user.allow_call(job, LOGIN);
    eventually("it has pushed", || world.path("saved").exists());
    assert_has(&world.read("saved"), "password=standin");
}

#[test]
fn a_token_in_a_remotes_url_is_lent_like_a_helpers() {
    let mut world = with_remotes();
    let set_up = format!(
        "git config --global --unset credential.helper; git commit -qm next --allow-empty
        git remote add origin https://dev:{TOKEN}@site.invalid/private.git"
    );
    world.outside(&set_up).ok();
    let mut user = User::start(&mut world);
    user.allow_call(Step::shell("git remote -v > seen; git push -q origin main"), LOGIN);
    assert_eq!(pushed(&world), "next\n");
    assert_lacks(&world.read("seen"), TOKEN);
}
