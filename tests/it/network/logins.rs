//! One decision lends a login to one call.

use std::process::{Child, Stdio};

use super::servers::{Company, TOKEN, repositories};
use super::{allow, script};
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

const NEVER: &str = "cannot ask for a login as it runs";

pub fn with_remotes() -> World {
    let mut world = World::new();
    Company::start(&mut world);
    repositories(&world);
    allow(&world, &["site.invalid:443", "site.invalid:22"]);
    world.write(
        "~/.git-credentials",
        format!("https://dev:{TOKEN}@site.invalid\nhttps://dev:made-up-other@other.invalid\n"),
    );
    world.outside("git config --global credential.helper store").ok();
    world
}

pub fn pushed(world: &World) -> String {
    world.outside("git -C ~/../private.git log -1 --format=%s").ok()
}

pub struct Agent(Child);

impl Agent {
    pub fn start(world: &mut World) -> Self {
        let socket = world.root().join("agent");
        let agent =
            world.program("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::null()).spawn();
        let agent = Self(agent.unwrap());
        world.set_env("SSH_AUTH_SOCK", &socket);
        eventually("the agent has the key", || {
            world.outside("ssh-add ~/.ssh/id_ed25519").status == Some(0)
        });
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn a_push_over_https_borrows_the_login_of_that_host_and_a_public_fetch_none() {
    let mut world = with_remotes();
    // The project's own helper must run nowhere.
    world.outside("git config credential.helper '!touch ~/ran; :'").ok();
    let mut user = User::start(&mut world);
    user.begin(script(&world, "git fetch -q https://site.invalid/public.git && echo fetched"));
    assert_eq!(user.result(), "fetched\n");

    let push = "git commit -qm second --allow-empty; url=https://site.invalid/private.git
        git fetch -q $url && git push -q $url main && echo url=$url | git credential fill > lent";
    let said = user.allow_call(script(&world, push), "your git login for site.invalid:443");
    assert_eq!(pushed(&world), "second\n", "{said}");
    assert_has(&world.read("lent"), "username=dev\npassword=standin");
    assert!(!world.path("~/ran").exists());

    user.begin(script(
        &world,
        "for h in site other; do echo url=https://$h.invalid | git credential fill | rev; done",
    ));
    assert_has(&user.terminal.wait_for_dialog(), "your git login for site.invalid:443");
    user.terminal.send("y").wait_for("your git login for other.invalid:443");
    user.terminal.wait_for_dialog();
    user.terminal.send("n");
    let said = user.result();
    assert_has(&said, "Do not ask for it again");
    assert_lacks(&said, "rehto-pu-edam");
    assert_has(&world.inside("git fetch https://site.invalid/private.git").fails(128), NEVER);
}

#[test]
fn nothing_that_a_command_can_write_runs_on_the_host() {
    let mut world = with_remotes();
    world.outside("mkdir bin; printf '#!/bin/sh\\ntouch ~/ran\\n' > bin/git-credential-own; chmod +x bin/*").ok();
    let mut user = User::start(&mut world);
    let planted = "printf '[credential]\\nhelper = !touch ~/ran\\n' > shared.cfg;";
    for (setting, before, named) in [
        (
            "credential.helper '!sh $HOME/app/bin/git-credential-own'",
            "",
            "~/app/bin/git-credential-own",
        ),
        ("include.path ~/app/shared.cfg", planted, "~/app/shared.cfg"),
    ] {
        world.outside(&format!("git config --global {setting}")).ok();
        let fetch = script(
            &world,
            &format!("{before} git fetch https://site.invalid/private.git; rm -f shared.cfg"),
        );
        assert_has(
            &user.allow_call(fetch, "your git login"),
            &format!("commands can write {named}"),
        );
        assert!(!world.path("~/ran").exists());
    }
}

#[test]
fn a_push_over_ssh_borrows_the_agent_which_only_lists_and_signs() {
    let mut world = with_remotes();
    let _agent = Agent::start(&mut world);
    let mut user = User::start(&mut world);
    let push = "git commit -qm second --allow-empty; ssh-add -D; cat ~/.ssh/id_ed25519
        git fetch -q dev@site.invalid:private.git && git push -q dev@site.invalid:private.git main
        scp -O -q dev@site.invalid:passwd copied";
    let said = user.allow_call(script(&world, push), "your SSH agent");
    assert_eq!(pushed(&world), "second\n", "{said}");
    assert_has(&world.read("copied"), "dev:");
    assert_has(&said, "Failed to remove all identities");
    assert_lacks(&said, "PRIVATE KEY");
    assert_has(&world.outside("ssh-add -l").ok(), "ED25519");

    user.begin(script(&world, "ssh dev@site.invalid true"));
    assert_has(&user.terminal.wait_for_dialog(), "your SSH agent");
    user.terminal.send("n");
    assert_has(&user.result(), "Permission denied (publickey");
    assert_has(
        &world.inside("ssh dev@other.invalid true").fails(255),
        "other.invalid:22 is not allowed",
    );
}

#[test]
fn a_plain_push_takes_one_decision() {
    let mut world = with_remotes();
    let _agent = Agent::start(&mut world);
    world.configure("");
    world.outside("git remote add web https://site.invalid/private.git; git remote add shell dev@site.invalid:private.git").ok();
    let mut user = User::start(&mut world);
    for (remote, login) in [("web", "your git login"), ("shell", "your SSH agent")] {
        world.outside(&format!("git commit -qm {remote} --allow-empty")).ok();
        let said = user.allow_call(Step::shell(&format!("git push {remote} main")), login);
        assert_eq!(pushed(&world).trim(), remote, "{said}");
    }
}

#[test]
fn a_job_borrows_nothing() {
    let mut world = with_remotes();
    let _agent = Agent::start(&mut world);
    world.write(
        "job.sh",
        "read; { ssh-add -l; git fetch https://site.invalid/private.git; } > said 2>&1; touch done",
    );
    let mut talk = Talk::start(&mut world);
    talk.job("bash job.sh").ok();
    talk.tell_job("");
    eventually("it has tried", || world.path("done").exists());
    assert_has(&world.read("said"), "Could not open a connection to your authentication agent");
    assert_has(&world.read("said"), NEVER);
}

#[test]
fn gh_borrows_its_token_when_it_needs_one() {
    let mut world = with_remotes();
    world.set_env("GH_HOST", "site.invalid");
    world.set_env("GH_NO_UPDATE_NOTIFIER", "1");
    world.write(
        "~/.config/gh/hosts.yml",
        format!("site.invalid:\n  user: dev\n  oauth_token: {TOKEN}\n"),
    );
    let mut user = User::start(&mut world);
    user.begin(script(&world, "gh --version; env"));
    let said = user.result();
    assert_has(&said, "gh version");
    assert_lacks(&said, TOKEN);
    let said = user
        .allow_call(script(&world, "gh api user; gh auth token -h site.invalid"), "your gh login");
    assert!(said.starts_with("logged in\nstandin"), "{said}");
}

#[test]
fn a_commit_is_signed_with_an_ssh_key_that_stays_outside() {
    let mut world = with_remotes();
    let _agent = Agent::start(&mut world);
    let public = world.read("~/.ssh/id_ed25519.pub");
    world.write("~/signers", format!("test@example.invalid {public}"));
    world.outside("git config --global gpg.format ssh; git config --global gpg.ssh.allowedSignersFile ~/signers").ok();
    let mut user = User::start(&mut world);
    for key in ["~/.ssh/id_ed25519.pub".to_owned(), format!("key::{}", public.trim())] {
        world.outside(&format!("git config --global user.signingKey '{key}'")).ok();
        let commit = script(
            &world,
            "git commit -qS -m signed --allow-empty && git tag -fsm tag v1 && git verify-commit HEAD",
        );
        assert_has(&user.allow_call(commit, "your git signing key"), "Good \"git\" signature");
        world.outside("git verify-commit HEAD && git verify-tag v1").ok();
    }
}

/// Ends the agent that gpg starts in the made-up home.
struct Gpg<'a>(&'a World);

impl Drop for Gpg<'_> {
    fn drop(&mut self) {
        self.0.outside("gpgconf --kill all");
    }
}

#[test]
fn a_commit_is_signed_with_gpg_and_nothing_else_is() {
    let mut world = World::new();
    world.init_git();
    world.configure("[network]\nmode = \"none\"\n");
    let mut user = User::start(&mut world);
    let _gpg = Gpg(&world);
    world
        .outside(
            "gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.invalid>' ed25519",
        )
        .ok();
    let commit = "git commit -qS -m signed --allow-empty
        echo release | $(git config gpg.openpgp.program) --status-fd=2 -bsau Test";
    let said = user.allow_call(script(&world, commit), "your git signing key");
    assert_has(&said, "it signs only commits, tags and pushes");
    world.outside("git verify-commit HEAD").ok();
    assert_has(&world.inside("git commit -S -m again --allow-empty").fails(128), NEVER);
}
