//! The user's SSH aliases apply in the sandbox, and their key files are lent without entering it.

use super::logins::Agent;
use super::script;
use super::servers::{repositories, sshd};
use crate::support::server::Step;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, descendants, eventually};

const LOGIN: &str = "your SSH agent";

/// The alias `box` leads to an sshd on loopback, which takes the key `~/.ssh/id_ed25519`.
fn with_alias(more: &str) -> (World, u16) {
    let mut world = World::new();
    let port = sshd(&world);
    repositories(&world);
    world.write(
        "~/.ssh/config",
        format!(
            "Include conf.d/*\nMatch host 127.0.0.1\n  User dev\n  SetEnv TOKEN=made-up-value\n{more}"
        ),
    );
    world.write("~/.ssh/conf.d/box", format!("Host box\n  HostName 127.0.0.1\n  Port {port}\n"));
    world.set_env("SHELL", "/bin/sh");
    (world, port)
}

fn has_key_agent(user: &User) -> bool {
    descendants(user.terminal.pid().as_raw() as u32).iter().any(|pid| {
        std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "ssh-agent\n")
    })
}

#[test]
fn an_alias_and_a_key_file_take_one_question_that_names_the_real_host() {
    let (mut world, port) = with_alias("");
    world.outside("git remote add origin box:private.git; git commit -qm next --allow-empty").ok();
    let mut user = User::start(&mut world);
    for line in ["git push -q origin main", "scp -O -q box:passwd copied", "ssh box true"] {
        user.begin(Step::shell(line));
        let dialog = user.terminal.wait_for_dialog();
        assert_has(&dialog, &format!("127.0.0.1:{port}"));
        assert_has(&dialog, LOGIN);
        assert_lacks(&dialog, "box:22");
        user.terminal.send("y");
        assert_eq!(user.result(), "[no output]", "{line}");
    }
    assert_eq!(world.outside("git -C ~/../private.git log -1 --format=%s").ok(), "next\n");
    assert_has(&world.read("copied"), "dev:");
    eventually("the keys' agent has ended", || !has_key_agent(&user));
}

#[test]
fn no_private_key_and_no_secret_of_the_config_enters_and_nothing_in_it_runs() {
    let more = "Match exec \"touch ~/ran\"\n  Port 1\nHost *\n  PermitLocalCommand yes\n  LocalCommand touch ran";
    let (mut world, port) = with_alias(more);
    super::allow(&world, &[&format!("127.0.0.1:{port}")]);
    let mut user = User::start(&mut world);
    let line =
        "ssh box echo logged in; ls -A ~/.ssh; cat /etc/ssh/ssh_config /run/backstay/net/ssh-*";
    let said = user.allow_call(script(&world, line), LOGIN);
    assert_has(&said, "logged in");
    for part in ["PRIVATE KEY", "made-up-value", "touch", "conf.d", "id_ed25519\nknown"] {
        assert_lacks(&said, part);
    }
    assert!(!world.path("~/ran").exists() && !world.path("ran").exists());

    user.begin(script(&world, "ssh box true"));
    assert_has(&user.terminal.wait_for_dialog(), LOGIN);
    assert!(!has_key_agent(&user));
    user.terminal.send("n");
    assert_has(&user.result(), "Permission denied (publickey");
    assert_has(&world.inside("ssh box true").fails(255), "Permission denied (publickey");
}

#[test]
fn a_jump_host_is_the_one_that_is_asked_for_and_a_named_key_is_lent() {
    let (mut world, port) = with_alias("  IdentityFile ~/.ssh/work\n  IdentitiesOnly yes\n");
    world.outside("cd ~/.ssh; mv id_ed25519 work; rm id_ed25519.pub").ok();
    world.write(
        "~/.ssh/conf.d/inner",
        format!("Host inner\n  HostName localhost\n  Port {port}\n  User dev\n  ProxyJump box\n"),
    );
    let mut user = User::start(&mut world);
    user.begin(Step::shell("ssh inner echo logged in"));
    let dialog = user.terminal.wait_for_dialog();
    assert_has(&dialog, &format!("127.0.0.1:{port}"));
    assert_lacks(&dialog, "localhost");
    user.terminal.send("y");
    assert_eq!(user.result(), "logged in\n");
}

/// The allowed host passes the connection on to a second server, which takes the same key.
#[test]
fn the_keys_log_in_only_to_the_host_that_was_allowed() {
    let (mut world, port) = with_alias("");
    super::allow(&world, &[&format!("127.0.0.1:{port}")]);
    world
        .outside(&format!(
            "cd ~/..; ssh-keygen -qt ecdsa -N '' -f second; sed 's|/host$|/second|' sshd_config > second_config
            echo \"[127.0.0.1]:{port} $(cat host.pub)\" > ~/.ssh/known_hosts; ssh-keygen -qH -f ~/.ssh/known_hosts
            echo \"second.invalid $(cat second.pub)\" >> ~/.ssh/known_hosts"
        ))
        .ok();
    let mut user = User::start(&mut world);
    // An older server has only the first kind of signature.
    let both =
        "for it in unbound host-bound; do ssh -o PubkeyAuthentication=$it box echo $it; done";
    assert_eq!(user.allow_call(script(&world, both), LOGIN), "unbound\nhost-bound\n");

    let through_box = "-o 'ProxyCommand ssh box /usr/sbin/sshd -iq -f second_config'";
    for kind in ["unbound", "host-bound"] {
        let line = format!(
            "ssh -o PubkeyAuthentication={kind} {through_box} dev@second.invalid echo logged in"
        );
        let mut user = User::start(&mut world);
        user.begin(script(&world, &line));
        assert_has(&user.terminal.wait_for_dialog(), LOGIN);
        user.terminal.send("y").wait_for("keys for the server second.invalid");
        user.terminal.wait_for_dialog();
        user.terminal.send("n");
        assert_has(&user.result(), "Permission denied (publickey");
    }
}

#[test]
fn a_signature_that_names_no_server_is_a_question_of_its_own() {
    let (mut world, _) = with_alias("");
    world.outside("cp ~/.ssh/id_ed25519.pub key.pub").ok();
    for (space, question) in [("file", "keys for any server"), ("git", "your git signing key")] {
        let mut user = User::start(&mut world);
        user.begin(script(&world, &format!("ssh-keygen -Y sign -n {space} -f key.pub < key.pub")));
        assert_has(&user.terminal.wait_for_dialog(), LOGIN);
        user.terminal.send("y").wait_for(question);
        user.terminal.wait_for_dialog();
        user.terminal.send("n");
        assert_lacks(&user.result(), "SSH SIGNATURE");
    }
}

#[test]
fn a_host_certificate_and_the_limits_of_the_users_agent_apply() {
    let (mut world, _) = with_alias("");
    let _agent = Agent::start(&mut world);
    world
        .outside(
            "cd ~/..; ssh-keygen -qt ed25519 -N '' -f authority; ssh-keygen -qhs authority -I box -n 127.0.0.1 host.pub
            echo \"HostCertificate $PWD/host-cert.pub\" >> sshd_config
            echo \"@cert-authority * $(cat authority.pub)\" > ~/.ssh/known_hosts
            ssh-add -q -H ~/.ssh/known_hosts -h 127.0.0.1 ~/.ssh/id_ed25519",
        )
        .ok();
    let mut user = User::start(&mut world);
    assert_eq!(user.allow_call(Step::shell("ssh box echo logged in"), LOGIN), "logged in\n");
}

#[test]
fn a_key_that_a_line_a_script_or_git_names_is_lent_and_no_other() {
    let (mut world, port) = with_alias("");
    super::allow(&world, &[&format!("127.0.0.1:{port}")]);
    world.outside("cd ~/.ssh; mv id_ed25519 work; rm id_ed25519.pub").ok();
    world.write("deploy.sh", "ssh -i \"$HOME/.ssh/work\" box echo logged in; cat ~/.ssh/work");
    let mut user = User::start(&mut world);
    for line in [
        "ssh -i ~/.ssh/work -o IdentitiesOnly=yes box echo logged in",
        "rsync -q -e \"ssh -i $HOME/.ssh/work\" box:passwd copied && echo logged in",
    ] {
        assert_eq!(user.allow_call(Step::shell(line), LOGIN), "logged in\n", "{line}");
    }
    assert_has(
        &user.allow_call(Step::shell("ssh box true"), LOGIN),
        "Permission denied (publickey",
    );

    assert_eq!(user.allow_call(Step::shell("sh deploy.sh"), LOGIN), "logged in\n");

    world.outside("git config core.sshCommand 'ssh -i ~/.ssh/work'").ok();
    assert_eq!(
        user.allow_call(Step::shell("git push -q box:private.git main:x"), LOGIN),
        "[no output]"
    );
}

#[test]
fn a_key_with_a_passphrase_is_named_only_when_it_is_needed() {
    let (mut world, _) = with_alias("  IdentityFile ~/.ssh/other\n");
    world.outside("ssh-keygen -qt ed25519 -N made-up -f ~/.ssh/other").ok();
    let mut user = User::start(&mut world);
    assert_eq!(user.allow_call(Step::shell("ssh box echo logged in"), LOGIN), "logged in\n");

    world.outside("cd ~/.ssh; cp id_ed25519 other; rm id_ed25519* other.pub").ok();
    world.outside("cd ~/.ssh; ssh-keygen -qp -N made-up -f other; ssh-keygen -qt ed25519 -N '' -f id_ed25519").ok();
    let said = user.allow_call(Step::shell("ssh box true"), LOGIN);
    assert_has(&said, "the key ~/.ssh/other cannot be lent: it has a passphrase");
}

#[test]
fn a_key_that_is_unlocked_in_the_users_agent_signs_there() {
    let (mut world, _) = with_alias("  IdentitiesOnly yes\n");
    let _agent = Agent::start(&mut world);
    world.outside("ssh-keygen -qp -N made-up -f ~/.ssh/id_ed25519").ok();
    let mut user = User::start(&mut world);
    assert_eq!(user.allow_call(Step::shell("ssh box echo logged in"), LOGIN), "logged in\n");
}

#[test]
fn a_file_that_commands_can_write_is_not_included() {
    let (world, _) = with_alias("Match all\nInclude ~/app/hosts\n");
    world.write("hosts", "Host planted\n  HostName elsewhere.invalid\n");
    assert_has(&world.inside("ssh -G planted").ok(), "hostname planted\n");
    assert_has(&world.inside("ssh -G box").ok(), "hostname 127.0.0.1\n");
}
