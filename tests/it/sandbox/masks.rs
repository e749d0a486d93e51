//! Secrets read as empty, stay so, and do not disturb git.

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

/// The stores are left out, since they record this very line.
const FIND: &str = "grep -rls --exclude '*.db*' made-up ~ | sort";

#[test]
fn credentials_in_the_home_and_the_project_read_as_empty() {
    let mut world = World::new();
    let secrets = [
        "~/.ssh/id_ed25519",
        "~/.gnupg/key",
        "~/.aws/credentials",
        "~/.kube/config",
        "~/.docker/config.json",
        "~/.netrc",
        "~/.cargo/credentials.toml",
        "~/.cache/huggingface/token",
        "~/.git-credentials",
        "~/.config/gh/hosts.yml",
        "~/.password-store/a",
        "~/.mozilla/firefox/cookies",
        "~/.config/Signal/db",
        "~/.bash_history",
        "~/.codex/auth.json",
        "~/.local/share/backstay/other",
        "~/runtime/token",
        "~/diary/2024.txt",
        "~/a.private",
        "config/prod.yml",
        ".env",
        "a/b/.env.local",
        "a/prod.env",
        ".npmrc",
        ".pypirc",
        ".pgpass",
        ".netrc",
        ".git-credentials",
        "a/id_rsa",
        "a/id_ecdsa",
        "tls.pem",
        "a/tls.key",
        "a.p12",
        "a.pfx",
        "credentials.json",
        "a/secrets.yaml",
        "secrets.toml",
        "a/.ssh/x",
        ".aws/x",
        ".gnupg/x",
    ];
    for path in secrets {
        world.write(path, "made-up");
    }
    world.set_env("XDG_RUNTIME_DIR", world.path("~/runtime"));
    world.configure("[sandbox]\nmask = [\"~/diary\", \"~/*.private\", \"config/prod.yml\"]\n");
    assert_eq!(world.outside(FIND).ok().lines().count(), secrets.len());
    assert_eq!(world.inside(FIND).ok(), "");
    assert_eq!(
        world.inside("cat .env ~/.netrc; ls -A ~/.aws .aws | grep -v aws").stdout.trim(),
        ""
    );
    world.only_outside("echo x > .env");
    world.only_outside("touch ~/.ssh/authorized_keys");
}

#[test]
fn samples_vendored_trees_and_exemptions_stay_readable() {
    let world = World::new();
    let open = [
        ".env.example",
        "node_modules/a/test.pem",
        ".venv/lib/cacert.pem",
        "fixtures/test.key",
        "~/.ssh/known_hosts",
        ".env/bin/python",
    ];
    for path in open {
        world.write(path, "public\n");
    }
    world.write("~/.npmrc", "registry=https://mirror.test/\n//mirror.test/:_authToken=made-up\n");
    world.write("~/.cargo/config.toml", "[registry]\ntoken = \"made-up\"\n[net]\nretry = 5\n");
    world.configure("[sandbox]\nunmask = [\"fixtures/**\", \"~/.npmrc\"]\n");
    assert_eq!(
        world.inside(&format!("cat {}", open.join(" "))).ok(),
        "public\n".repeat(open.len())
    );
    assert_eq!(
        world.inside("cat ~/.npmrc ~/.cargo/config.toml").ok(),
        "registry=https://mirror.test/\n[registry]\n[net]\nretry = 5\n"
    );
}

#[test]
fn a_secret_that_appears_or_is_replaced_is_masked_in_the_next_call() {
    let mut world = World::new();
    world.write(".env", "made-up");
    world.write("~/elsewhere/deep/tls.key", "made-up");
    let mut talk = Talk::start(&mut world);
    talk.shell("true").ok();
    world.outside("sed -i s/up/up-2/ .env; mkdir -p a/b ~/.aws; echo made-up | tee a/b/.env ~/.aws/credentials; mv ~/elsewhere moved").ok();
    assert_eq!(talk.shell(FIND).ok(), "[no output]");
    // More events than the kernel queues.
    let queue = "$(cat /proc/sys/fs/inotify/max_queued_events)";
    world.outside(&format!("for ((n = {queue}; n > -9; n -= 2)); do : >> a/x; : >> a/y; done; echo made-up > a/late.env")).ok();
    assert_eq!(talk.shell(FIND).ok(), "[no output]");
    assert_eq!(world.outside(FIND).ok().lines().count(), 5);
    talk.finish();
}

#[test]
fn no_command_unmasks_a_file() {
    let mut world = World::new();
    world.init_git();
    for path in ["a/.env", "b/.env", "c/.env", "d/.env", "config/prod.yml", "plain.txt"] {
        world.write(path, "made-up");
    }
    world.outside("ln -s plain.txt linked.env").ok();
    world.configure("[sandbox]\nmask = [\"config/prod.yml\"]\nunmask = [\"fixtures/**\"]\n");
    let mut talk = Talk::start(&mut world);
    talk.unread("mv a/.env a/open").is("failed");
    talk.shell("ln a/.env a/open").is("failed");
    talk.unread("git add -f a/.env && git commit -qm add; mkdir node_modules fixtures; mv b node_modules/; mv c fixtures/; mv config other; rm linked.env; chmod 0 d").ok();
    let open_and_find = format!("chmod 755 d; {FIND}");
    assert_lacks(&talk.unread(&open_and_find).ok(), "/app/");
    talk.read("other/prod.yml").refused("masked_read");
    talk.finish();
    assert!(!world.has_saved("made-up"));
    // Nor in a later conversation, even if nothing was running to see the move.
    world.inside("mv node_modules/b node_modules/again && chmod 0 node_modules/again").ok();
    assert_eq!(world.inside(&format!("chmod 755 node_modules/again; {open_and_find}")).ok(), "");
    assert_eq!(
        world
            .outside(&format!("chmod 755 node_modules/again; {open_and_find}"))
            .ok()
            .lines()
            .count(),
        6
    );
    assert!(!world.has_saved("made-up"));
}

#[test]
fn git_never_takes_a_mask_for_its_file() {
    let world = World::new();
    for path in [".env.example", "tests/test.key", "config/dev.env", "odd\nname.pem"] {
        world.write(path, "committed\n");
    }
    world.write(".gitattributes", "*.pem text eol=crlf\n");
    world.init_git();
    world.outside("rm *.pem && git checkout -q .").ok();
    world.write("config/dev.env", "made-up\n");
    world.write("sub dir/.env", "made-up\n");
    world.write("~/.config/git/ignore", "*.swp\n");
    world.write("a.swp", "");
    assert_eq!(
        world.inside("cat tests/test.key config/dev.env *.pem").ok(),
        "committed\ncommitted\r\n"
    );
    assert_eq!(world.inside("git status --porcelain").ok(), " M config/dev.env\n");
    world.inside("git add -f 'sub dir/.env'").fails(128);
    world.inside("echo x > new.txt && git add -A && git commit -qam second").ok();
    assert_eq!(world.outside("git show --name-only --format=").ok(), "new.txt\n");
    assert_eq!(
        world.outside("git status --porcelain").ok(),
        " M config/dev.env\n?? \"sub dir/\"\n"
    );
    world.inside("touch other && git stash -qu && git clean -fdq && git reset -q --hard").ok();
    assert_eq!(world.read("config/dev.env") + &world.read("sub dir/.env"), "made-up\nmade-up\n");
    assert_eq!(world.outside("git show HEAD:config/dev.env").ok(), "committed\n");
}

#[test]
fn a_new_repository_does_not_take_in_an_empty_env_file() {
    let world = World::new();
    world.write(".env", "made-up");
    assert_eq!(world.inside("touch a && git init -q && git add -A && git ls-files").ok(), "a\n");
}

#[test]
fn the_targets_of_links_are_protected() {
    let world = World::new();
    for path in ["dotfiles/bashrc", "dotfiles/zshrc", "~/vault/ssh/id_rsa", "~/vault/aws-login"] {
        world.write(path, "made-up");
    }
    world.outside("cd; ln -s ~/app/dotfiles/bashrc .bashrc; ln -s app/dotfiles/zshrc .zshrc; ln -s gone .profile; ln -s gone .gnupg; ln -s .kube .kube").ok();
    world
        .outside("cd; ln -s vault/ssh .ssh; mkdir .aws; ln -s ../vault/aws-login .aws/credentials")
        .ok();
    let found = world.inside(FIND).ok();
    assert_has(&found, "bashrc");
    assert_lacks(&found, "vault");
    for line in ["echo x >> dotfiles/bashrc", "echo x >> dotfiles/zshrc", "mv dotfiles moved"] {
        world.only_outside(line);
    }
}
