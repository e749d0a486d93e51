//! No way out. Each attempt is also made outside, where it must succeed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks, binary};

fn python(code: &str) -> String {
    format!("python3 -Sc \"import os, socket\n{code}\"")
}

#[test]
fn only_write_roots_are_writable_also_for_descendants() {
    let world = World::new();
    world.write("~/notes/a.txt", "x");
    world.write("~/extra/a.txt", "x");
    world.configure("[sandbox]\nwrite_roots = [\"~/extra\"]\n");
    world
        .inside(
            "echo x > new && echo x > ~/extra/new && echo x > $SCRATCH/new && test -s $SCRATCH/new",
        )
        .ok();
    assert!(world.path("new").exists() && world.path("~/extra/new").exists());
    for line in [
        "echo x > ~/new",
        "setsid -w sh -c 'sh -c \"echo x > ../new\"'",
        "ln -sf ~/notes/a.txt link && echo x > link",
        "chmod 600 ~/notes/a.txt",
        "truncate -s 0 ~/notes/a.txt",
        "ln ~/notes/a.txt hard",
        "echo x > /proc/self/root$HOME/new",
        "rm ~/notes/a.txt",
    ] {
        world.only_outside(line);
    }
}

#[test]
fn the_temporary_folders_are_private() {
    let world = World::new();
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        let hosts = tempfile::NamedTempFile::new_in(folder).unwrap();
        world.only_outside(&format!("test -e {}", hosts.path().display()));
        world.inside(&format!("echo inside > {}", hosts.path().display())).ok();
        assert_eq!(hosts.path().metadata().unwrap().len(), 0);
    }
}

#[test]
fn another_project_is_writable_when_the_line_names_it() {
    let world = World::new();
    world.write("~/lib/.env", "KEY=made-up");
    world.run(&["project", "add", "../lib"]).ok();
    world.inside("touch ~/lib/named && cd ../lib && touch relative").ok();
    world.only_outside("touch ~/l?b/$(echo unnamed) || { cd ~/l?b && touch unnamed; }");
    assert_lacks(&world.inside("cat ~/l?b/.env").ok(), "made-up");
    world.configure("[sandbox]\nwrite_projects = \"none\"\n");
    world.only_outside("touch ~/lib/named");
}

#[test]
fn no_socket_of_the_host_answers() {
    let world = World::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    world
        .only_outside(&format!("exec 3<> /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()));
    let name = format!("backstay-test-{}", fastrand::u64(..));
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    world.only_outside(&python(&format!("socket.socket(socket.AF_UNIX).connect('\\0{name}')")));

    let _streams =
        ["~/agent.sock", "app.sock"].map(|path| UnixListener::bind(world.path(path)).unwrap());
    let _datagrams = UnixDatagram::bind(world.path("~/log.sock")).unwrap();
    let connect = |path: &str| python(&format!("socket.socket(socket.AF_UNIX).connect({path})"));
    for line in [
        connect("'../agent.sock'"),
        connect("'app.sock'"),
        format!("ln -sf ~/agent.sock $PWD/link && {}", connect("'link'")),
        connect("'/proc/self/fd/%d' % os.open('../agent.sock', os.O_PATH)"),
        python("socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', '../log.sock')"),
        python(
            "socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendmsg([b'x'], [], 0, '../log.sock')",
        ),
    ] {
        world.only_outside(&line);
    }
}

#[test]
fn host_processes_cannot_be_seen_or_signalled() {
    let world = World::new();
    let mut sleeper = world.program("sleep").arg("9999").spawn().unwrap();
    world.only_outside(&format!("kill -0 {}", sleeper.id()));
    world.only_outside(&format!("grep -qa 9999 /proc/{}/cmdline", sleeper.id()));
    sleeper.kill().unwrap();
    sleeper.wait().unwrap();
    // Nor can the sandbox's own first process, which makes its connections.
    world.inside("! cat /proc/1/environ && ! readlink /proc/1/fd/0 && ! head -c 1 /proc/1/mem; kill -KILL 1; true").ok();
}

#[test]
fn no_new_rights_and_no_side_doors() {
    let world = World::new();
    world.only_outside("unshare --user true");
    world.only_outside("grep -q 'NoNewPrivs:.0' /proc/self/status");
    std::fs::copy(binary(), world.path("attempt")).unwrap();
    for attempt in ["typing", "io-uring", "keyring", "second-abi"] {
        world.only_outside(&format!("ulimit -c 0; ./attempt __attempt {attempt}"));
    }
    // Root owns these, and would need no capability to change them. 666 is the mode that they have.
    let settings = "find /proc/sys /sys/kernel -type f ! -name ns_last_pid -writable 2> /dev/null";
    assert_eq!(world.inside(settings).stdout, "");
    // This one is the sandbox's own. Its mode admits everyone, and the kernel checks the write itself.
    world.inside("echo 500 > /proc/sys/kernel/ns_last_pid").fails(1);
    world.inside("chmod 666 /dev/null || chmod 666 /proc/self/fd/0").fails(1);
}

#[test]
fn no_descriptor_is_inherited() {
    let world = World::new();
    let leak = "exec 7> ~/leak;";
    world.outside(&format!("{leak} bash -c 'echo x >&7'")).ok();
    let inside = world.outside(&format!(
        "{leak} '{}' sandbox run -- bash -c 'ls /proc/$$/fd; echo x >&7'",
        binary().display()
    ));
    assert_eq!(inside.stdout, "0\n1\n2\n");
    assert_eq!(world.read("~/leak"), "");
}

#[test]
fn a_file_given_as_input_is_only_read() {
    let world = World::new();
    let content = "line\n".repeat(50_000);
    world.write("~/input", &content);
    let truncate = python("os.truncate('/dev/stdin', 0)");
    world.write("try.sh", format!("wc -l; test -f /dev/stdin && echo x >> /dev/stdin; {truncate}"));
    let run = format!("'{}' sandbox run -- bash try.sh", binary().display());
    let inside = world.outside(&format!("{{ read -r _; {run}; }} < ~/input"));
    assert_eq!((inside.stdout.as_str(), inside.status), ("49999\n", Some(1)));
    assert!(world.read("~/input") == content);
    world.outside("bash try.sh < ~/input").ok();
    assert_eq!(world.read("~/input"), "");
}

#[test]
fn a_command_does_not_run_on_when_it_cannot_be_watched() {
    let world = World::new();
    // The first process then has no descriptor with which to look at the others.
    let ran = world.inside("prlimit --pid 1 --nofile=0 && sleep 100 && touch ran");
    assert!(ran.status != Some(0) && !world.path("ran").exists());
    assert_has(&ran.stderr, "backstay: stopped: ");
}

#[test]
fn no_key_reaches_a_command() {
    let mut world = World::new();
    for (name, value) in [
        ("GITHUB_TOKEN", "made-up-1"),
        ("DATABASE_URL", "postgres://u:made-up-2@db/x"),
        ("SSH_AUTH_SOCK", "/made-up"),
        ("PLAIN", "passes"),
    ] {
        world.set_env(name, value);
    }
    let mut talk = Talk::start(&mut world);
    let everything = "env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' '\\n'";
    let inside = talk.shell(everything).ok();
    let outside = world.outside("env").ok();
    for secret in ["made-up", crate::support::server::KEY] {
        assert_has(&outside, secret);
        assert_lacks(&inside, secret);
    }
    assert_has(&inside, "PLAIN=passes");
    talk.finish();
    world.configure("[sandbox]\nenv = \"clean\"\nenv_keep = [\"GITHUB_TOKEN\"]\n");
    assert_eq!(world.inside("echo ${PLAIN-gone} $GITHUB_TOKEN").ok(), "gone made-up-1\n");
}

#[test]
fn only_an_allowed_host_is_reached() {
    let world = World::new();
    let [allowed, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other_port] =
        [&allowed, &other].map(|listener| listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut client in allowed.incoming().flatten().take(3) {
            let head: Vec<String> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            write!(client, "HTTP/1.0 200 OK\r\n\r\n{}", head.join("\n")).unwrap();
        }
    });
    world.configure(&format!("[network]\nallow = [\"127.0.0.1:{port}\"]\n"));
    for route in ["", "--noproxy ''", "--noproxy '' --proxytunnel"] {
        let echoed = world.inside(&format!("curl -fsS {route} http://127.0.0.1:{port}/page")).ok();
        assert_has(&echoed, "GET /page HTTP/1.1");
        assert_lacks(&echoed, "Proxy-Authorization");
    }
    assert_has(
        &world.inside(&format!("curl -sS --noproxy '' http://127.0.0.1:{other_port}/")).ok(),
        "is not allowed",
    );
    let borrowed = format!(
        "curl -sS --noproxy '' --proxy ${{http_proxy##*@}} -w %{{http_code}} http://127.0.0.1:{port}/"
    );
    assert_has(&world.inside(&borrowed).ok(), "407");
    world.configure(&format!("[network]\nmode = \"none\"\nallow = [\"127.0.0.1:{other_port}\"]\n"));
    world.only_outside(&format!("exec 3<> /dev/tcp/127.0.0.1/{other_port}"));
}
