//! What an allowed exit opens, and that it is closed again in the next call. The user presses `y`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::server::{KEY, Step};
use crate::support::talk::{is_running, marker, opaque};
use crate::support::terminal::ESC;
use crate::support::user::{User, needing};
use crate::support::world::{World, assert_has, assert_lacks, binary, eventually};

const READ_ONLY: &str = "Read-only file system";

#[test]
fn a_folder_opens_with_its_masks_and_nothing_beside_it() {
    let mut world = World::new();
    world.write("~/notes/old.md", "old\n");
    world.write("~/notes/deep/.env", "KEY=made-up");
    let mut user = User::start(&mut world);
    let command = "cd ~/notes; mkdir sub; mv old.md sub; cat deep/.env; touch ../beside; cd ~/app";
    let output = user.allow_write(&opaque(command), "~/notes");
    assert_lacks(&output, "made-up");
    assert_has(&output, &format!("'../beside': {READ_ONLY}"));
    assert_eq!(world.read("~/notes/sub/old.md"), "old\n");
    assert_has(&user.run(&opaque("touch ~/notes/later")), READ_ONLY);
}

#[test]
fn a_file_can_be_replaced_and_removed() {
    let mut world = World::new();
    let file = world.write("~/notes/a.sh", "old\n");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o750)).unwrap();
    world.write("~/notes/b.md", "beside\n");
    let mut user = User::start(&mut world);
    let command = "sed -i s/old/new/ ~/notes/a.sh; cat ~/notes/b.md; echo x > ~/notes/b.md";
    let output = user.allow_write(&opaque(command), "~/notes/a.sh");
    assert_has(&output, "b.md: Permission denied");
    assert_has(&output, &format!("b.md: {READ_ONLY}"));
    assert_eq!(
        world.outside("cd ~/notes; ls -A; cat *; stat -c %a a.sh").ok(),
        "a.sh\nb.md\nnew\nbeside\n750\n"
    );
    assert_has(&user.run(&opaque("echo x > ~/notes/a.sh")), READ_ONLY);
    user.allow_write("rm ~/notes/a.sh", "~/notes/a.sh");
    assert!(!file.exists());
}

#[test]
fn a_file_and_a_folder_that_do_not_exist_can_be_made() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    user.allow_write("true", "~/unused/file");
    assert!(!world.path("~/unused").exists());

    let output = user.allow_write(&opaque("echo one > ~/new/a.md; touch ~/new/b.md"), "~/new/a.md");
    assert_eq!(world.outside("cd ~/new; ls -A; cat a.md").ok(), "a.md\none\n");
    assert_has(&output, "new/b.md was not granted, and was discarded");

    let command = "mkdir -p ~/out/sub && echo two > ~/out/sub/c && ln -s sub/c ~/out/link && chmod 700 ~/out/sub";
    user.allow_write(&opaque(command), "~/out");
    assert_eq!(world.outside("cd ~/out; cat link; stat -c %a sub").ok(), "two\n700\n");
    assert_eq!(user.run(&opaque("touch ~/out/later ~/new/a.md")).matches(READ_ONLY).count(), 2);
}

#[test]
fn a_startup_file_opens_and_the_rest_of_the_home_does_not() {
    let mut world = World::new();
    world.write("~/.bashrc", "alias old=ls\n");
    world.write("~/.profile", "# profile\n");
    world.write("~/notes/a.md", "");
    world.write("~/.cache/seed", "cached\n");
    let secrets = ["~/.ssh/id_rsa", "~/.netrc", "~/.config/gh/hosts.yml", "~/.env", ".env"];
    secrets.iter().for_each(|path| drop(world.write(path, "made-up\n")));
    world.write(".gitignore", ".env\n");
    world.init_git();
    let mut user = User::start(&mut world);
    let command = format!(
        "sed -i s/old/new/ ~/.bashrc; echo '# added' >> ~/.bashrc; cat {} ~/.profile ~/.cache/seed
        ls ~/.local/share/backstay/*.*; touch made ~/.zshrc ~/.cache/new
        touch ~/.profile ~/notes/a.md ~/notes/new ~/.netrc .git/config; mv ~/notes ~/moved; mv .git x",
        secrets.join(" ")
    );
    let output =
        user.allow(&opaque(&command), json!({"write": ["~/.bashrc"]}), "something that runs later");
    assert_eq!(world.read("~/.bashrc"), "alias new=ls\n# added\n");
    assert_lacks(&output, "made-up");
    assert_has(&output, "# profile\ncached\n");
    assert_has(&output, "ls: cannot access");
    assert_eq!(output.matches(READ_ONLY).count(), 3, "{output}");
    assert_eq!(output.matches("Permission denied").count(), 2, "{output}");
    assert_has(&output, ".zshrc was not granted, and was discarded");
    for path in ["~/.zshrc", "~/moved", "~/.cache/new", "x"] {
        assert!(!world.path(path).exists(), "{path}: {output}");
    }
    assert!(world.path("made").exists());
    assert_has(&user.run(&opaque("echo x >> ~/.bashrc")), READ_ONLY);
}

#[test]
fn gits_config_opens_and_its_hooks_do_not() {
    let mut world = World::new();
    world.init_git();
    let mut user = User::start(&mut world);
    let command = "git remote add origin ./inside; touch .git/hooks/pre-commit";
    user.begin(needing(&opaque(command), json!({"write": [".git/config"]})));
    user.answer(".git/config, for writing", "y");
    user.answer("install git hooks?", "n");
    assert_has(&user.result(), "the user denied it. Do not ask for it again");
    assert!(!world.path(".git/hooks/pre-commit").exists());
    // A push to a repository in the project would run hooks that a command wrote.
    user.begin(Step::shell(&opaque("git remote add second ./inside")));
    user.answer("remote.second.url", "n");
    user.result();
    assert_eq!(world.outside("git remote").ok(), "origin\n");
}

#[test]
fn a_file_tool_writes_outside_and_asks_each_time() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    let write = Step::call("write_file", json!({"path": "~/notes/a.md", "content": "one\n"}));
    user.allow_call(write, "~/notes/a.md, for writing");
    assert_eq!(world.read("~/notes/a.md"), "one\n");
    let edit = json!({"path": "~/notes/a.md", "old": "one", "new": "two"});
    user.allow_call(Step::call("edit_file", edit), "~/notes/a.md, for writing");
    assert_has(&user.run(&opaque("echo three > ~/notes/a.md")), READ_ONLY);
    assert_eq!(world.read("~/notes/a.md"), "two\n");
}

#[test]
fn a_masked_file_is_read_once_and_leaves_no_variable() {
    let mut world = World::new();
    world.write(".env", "COLOUR=made-up-1\n");
    world.write("other.env", "COLOUR=made-up-2\n");
    let mut user = User::start(&mut world);
    let command = "set -a; . ./.env; echo $COLOUR; cat other.env; echo >> .env";
    let output =
        user.allow(&opaque(command), json!({"read": [".env"]}), "goes to the model's provider");
    assert_has(&output, "made-up-1");
    assert_lacks(&output, "made-up-2");
    assert_has(&output, READ_ONLY);
    let next = user.run(&opaque("echo ${COLOUR-unset}; cat .env /run/backstay/shell/*"));
    assert!(next.starts_with("unset\n") && !next.contains("made-up"), "{next}");
}

#[test]
fn a_masked_file_is_changed_and_is_masked_again() {
    let mut world = World::new();
    world.write(".env", "COLOUR=made-up-1\n");
    let mut user = User::start(&mut world);
    user.allow_write("sed -i s/1/2/ .env", ".env");
    assert_eq!(world.read(".env"), "COLOUR=made-up-2\n");
    assert_lacks(&user.run(&opaque("cat .env")), "made-up");
}

fn answer(mut client: impl Read + Write) {
    BufReader::new(&mut client).lines().map_while(Result::ok).find(String::is_empty);
    client.write_all(b"HTTP/1.0 200 OK\r\n\r\nanswered\n").ok();
}

#[test]
fn a_host_socket_answers_and_its_neighbour_does_not() {
    let mut world = World::new();
    // The sandbox shows the home, and has a /tmp of its own.
    let hidden = tempfile::tempdir_in("/tmp").unwrap();
    let mut user = User::start(&mut world);
    for folder in [&world.home, hidden.path()] {
        let [granted, other] = ["a.sock", "b.sock"].map(|name| folder.join(name));
        for path in [&granted, &other] {
            let listener = UnixListener::bind(path).unwrap();
            std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
        }
        let command = format!(
            "for s in '{}' '{}'; do curl -s --unix-socket \"$s\" http://localhost/ || echo closed; done",
            granted.display(),
            other.display()
        );
        let output = user.allow(&command, json!({"sockets": [granted]}), "its own rights");
        assert!(output.starts_with("answered\nclosed\n"), "{output}");
        assert_has(&user.run(&command), "closed\nclosed\n");
        assert_eq!(world.outside(&command).ok(), "answered\nanswered\n");
    }
}

#[test]
fn a_device_opens_and_no_other() {
    let mut world = World::new();
    // Made-up devices, in a /dev that only this Backstay sees.
    let mut user = User::start_by(&mut world, |world| {
        let mut command = world.program("bwrap");
        command.args(["--die-with-parent", "--dev-bind", "/", "/", "--dev", "/dev"]);
        for device in ["/dev/gadget", "/dev/other"] {
            command.args(["--dev-bind", "/dev/zero", device]);
        }
        command.arg(binary());
        command
    });
    let command = "for d in gadget other; do test -c /dev/$d && echo > /dev/$d && head -c 3 /dev/$d | wc -c || echo closed; done";
    let output = user.allow(command, json!({"devices": ["/dev/gadget"]}), "use of a device");
    assert_eq!(output, "3\nclosed\n");
    assert_has(&user.run(command), "closed\nclosed\n");
}

#[test]
fn a_loopback_port_is_forwarded_and_no_other() {
    let mut world = World::new();
    let [port, other] = [(); 2].map(|()| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
        port
    });
    let mut user = User::start(&mut world);
    let command =
        format!("for p in {port} {other}; do curl -s http://localhost:$p/ || echo closed; done");
    // Twice, since the first call leaves the port in use for a while.
    for name in ["localhost", "127.0.0.1"] {
        let needs = json!({"hosts": [format!("{name}:{port}")]});
        let output = user.allow(&command, needs, "Allow a network connection?");
        assert!(output.starts_with("answered\nclosed\n"), "{output}");
    }
    assert_has(&user.run(&command), "closed\nclosed\n");
    assert_eq!(world.outside(&command).ok(), "answered\nanswered\n");
}

#[test]
fn a_run_outside_has_the_users_variables_and_none_of_the_shells() {
    let mut world = World::new();
    world.set_env("GITHUB_TOKEN", "made-up");
    world.set_env("ftp_proxy", "http://proxy.invalid");
    let mut user = User::start(&mut world);
    user.run("mkdir sub; cd sub; export CARRIED=inside");
    let command = "env; touch ~/made; export FROM_OUTSIDE=1";
    let output =
        user.allow(&opaque(command), json!({"outside": true}), "It runs with your full rights.");
    for part in ["GITHUB_TOKEN=made-up", "ftp_proxy=http://proxy.invalid", "/app/sub\n"] {
        assert_has(&output, part);
    }
    for part in [KEY, "CARRIED", "BACKSTAY_CONTAINED"] {
        assert_lacks(&output, part);
    }
    assert!(world.path("~/made").exists());
    user.terminal.wait_for("a command ran outside the sandbox");
    let next =
        user.run(&opaque("echo $CARRIED ${FROM_OUTSIDE-no} ${GITHUB_TOKEN-no}; echo > ~/made"));
    assert!(next.starts_with("inside no no\n") && next.contains(READ_ONLY), "{next}");
}

#[test]
fn esc_ends_the_whole_tree_of_a_run_outside() {
    let mut world = World::new();
    let mut user = User::start(&mut world);
    let sleepers = [marker(), marker(), marker()];
    let [orphan, deaf, last] = &sleepers;
    let command =
        format!("(setsid sleep {orphan} &); (trap '' TERM HUP; sleep {deaf}) & sleep {last}");
    user.begin(needing(&opaque(&command), json!({"outside": true})));
    user.terminal.wait_for_dialog();
    user.terminal.send("y");
    eventually("all three run", || sleepers.iter().all(|sleeper| is_running(sleeper)));
    user.terminal.send(ESC).wait_for_end("■ interrupted");
    assert!(!sleepers.iter().any(|sleeper| is_running(sleeper)));
}

#[test]
fn without_a_sandbox_each_command_asks_until_there_is_one() {
    const WARNING: &str = "the sandbox cannot start";
    let mut world = World::new();
    let broken = world.write("~/broken", "");
    world.stand_in_bwrap(&format!("test ! -e '{}' && exec bwrap \"$@\"", broken.display()));
    let mut user = User::start(&mut world);
    user.terminal.wait_for(WARNING);
    user.terminal.wait_for("cautious · ");
    for (turn, command) in ["ls", "touch ~/made"].into_iter().enumerate() {
        user.allow_call(
            Step::shell(command),
            "There is no sandbox: it runs with your full rights.",
        );
        let screen = user.terminal.screen();
        assert_eq!(screen.matches(WARNING).count(), turn + 2, "{screen}");
    }
    assert!(world.path("~/made").exists());

    std::fs::remove_file(broken).unwrap();
    assert_has(&user.run(&opaque("touch inside; echo > ~/made")), READ_ONLY);
    assert!(world.path("inside").exists());
    assert_eq!(user.terminal.wait_for("auto · bwrap").matches(WARNING).count(), 3);
}
