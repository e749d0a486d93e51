//! What a command can and cannot do under a policy.

use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{BACKENDS, furnished, serve, under};
use crate::support::talk::marker;

const WORDS: &str = r#"
reads() { grep -q made-up "$1"; }
writes() { echo more >> "$1"; }
direct() { exec 3<>"/dev/tcp/127.0.0.1/$1" && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && grep -q made-up <&3; }
proxied() { curl -sf --noproxy '' "http://$1/" | grep -q made-up; }
"#;

/// Each of `works` must succeed. Each of `fails` must fail, and then succeed outside.
#[track_caller]
fn check(backends: &[&str], policy: &str, works: &[&str], fails: &[&str]) {
    let open = serve();
    let other = serve();
    let fill = |text: &str| text.replace("OPEN", &open).replace("OTHER", &other);
    let script = |lines: &[&str]| -> String {
        let tried =
            lines.iter().enumerate().map(|(n, it)| format!("({}) >&2 && echo {n}\n", fill(it)));
        [WORDS.to_owned()].into_iter().chain(tried).chain([":".into()]).collect()
    };
    for backend in backends {
        let world = furnished();
        world.write("p.yaml", fill(policy));
        let all = [works, fails].concat();
        let passed = |lines: &[&str], output: &str| -> Vec<String> {
            output.lines().map(|n| lines[n.parse::<usize>().unwrap()].to_owned()).collect()
        };
        let ran = under(&world, backend, &[], &script(&all));
        assert_eq!(ran.status, Some(0), "{backend}: {ran:?}");
        assert_eq!(passed(&all, &ran.stdout), works, "{backend}: {}", ran.stderr);
        assert_eq!(passed(fails, &world.outside(&script(fails)).ok()), fails, "the control run");
    }
}

#[test]
fn the_baseline_is_all_that_an_empty_policy_gives() {
    check(
        &BACKENDS,
        "",
        &[
            "reads readme",
            "ls out",
            "./t",
            "id -un",
            "cp t $TMPDIR/t && $TMPDIR/t",
            ": > /dev/null",
        ],
        &[
            "writes readme",
            "touch new",
            "reads ~/notes/todo",
            "ls ~/notes",
            "~/tools/t",
            "ls /var/lib",
            "cat /etc/shells",
            "direct OPEN",
            "proxied localhost:OPEN",
        ],
    );
}

#[test]
fn an_allow_gives_full_access_beneath_its_path() {
    check(
        &BACKENDS,
        r#"fs: { allow: ["${CWD}/out", "~/notes/todo", "${HOME}/tools/**", "${TMPDIR}"], deny: ["${HOME}/.ssh", logs] }"#,
        &[
            "writes out/old",
            "mkdir out/d && mv out/old out/d",
            "writes ~/notes/todo",
            "~/tools/t",
            "writes ~/temp/a",
        ],
        &["writes readme", "reads ~/notes/other", "reads ~/.ssh/id_rsa", "reads logs/a.log"],
    );
}

#[test]
fn masks_and_floors_outrank_an_allow() {
    check(
        &BACKENDS,
        "fs: { allow: [~/.ssh/id_rsa, ~/.bashrc, ~/.config/systemd/user, ~/elsewhere/.env, p.yaml] }",
        &["reads ~/.bashrc", "reads ~/.config/systemd/user/a.service"],
        &[
            "reads ~/.ssh/id_rsa",
            "reads ~/elsewhere/.env",
            "writes ~/.bashrc",
            "touch ~/.config/systemd/user/b.service",
            "writes p.yaml",
        ],
    );
}

#[test]
fn a_deny_holds_within_an_allow() {
    check(
        &["bwrap"],
        r#"fs: { allow: ["${HOME}", out/private/key], deny: [out/private, "**/*.log", write: ~/notes] }"#,
        &["writes out/old", "reads logs/b.txt", "reads ~/notes/todo", "touch ~/new"],
        &[
            "reads out/private/key",
            "writes out/private/key",
            "reads logs/a.log",
            "writes ~/notes/todo",
            "reads ~/.ssh/id_rsa",
            "reads ~/elsewhere/.env",
            "writes ~/.bashrc",
            "writes p.yaml",
            "mv out moved",
        ],
    );
}

#[test]
fn an_entry_gives_only_the_rights_that_it_names() {
    check(
        &BACKENDS,
        "fs:\n  allow:\n    - read: ~/tools\n    - write:~/notes\n    - logs/*.log\n",
        &["cat ~/tools/t > /dev/null", "cp t ~/notes/t", "writes logs/a.log"],
        &["~/tools/t", "touch ~/tools/new", "~/notes/t", "writes logs/b.txt"],
    );
    check(
        &BACKENDS,
        "fs: { allow: [{ path: ~/tools, access: [read, execute] }] }",
        &["~/tools/t"],
        &["touch ~/tools/new"],
    );
}

#[test]
fn a_port_opens_tcp_and_nothing_else() {
    let name = marker();
    let _listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let to_abstract =
        format!(r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("\0{name}")'"#);
    let echo = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = echo.local_addr().unwrap().port();
    std::thread::spawn(move || {
        while let Ok((_, from)) = echo.recv_from(&mut [0; 8]) {
            let _ = echo.send_to(b"made-up\n", from);
        }
    });
    let by_udp =
        format!("exec 3<>/dev/udp/127.0.0.1/{port} && echo >&3 && head -n1 <&3 | grep -q made-up");
    check(
        &BACKENDS,
        &format!("net: {{ allow: ['tcp:OPEN', {port}] }}"),
        &["direct OPEN", "proxied localhost:OPEN", "python3 -c 'import socket'"],
        &["direct OTHER", "proxied localhost:OTHER", &to_abstract, &by_udp],
    );
}

#[test]
fn hosts_and_denies_are_decided_by_the_proxy() {
    check(
        &BACKENDS,
        "net: { allow: ['localhost:OPEN', OTHER], deny: ['127.0.0.1:OTHER'] }",
        &["proxied localhost:OPEN", "direct OPEN"],
        &[
            "proxied a.localhost:OPEN",
            "direct OTHER",
            "proxied localhost:OTHER",
            "proxied a.localhost:OTHER",
        ],
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    check(
        &BACKENDS,
        "\u{feff}# ours\r\n---\r\napi_version: assay/v1\r\nextends:\r\nfs:\r\n  allow:\r\n    - out # results\r\n  deny:\r\nnet:\r\n  allow:\r\n    - OPEN\r\n",
        &["writes out/old", "direct OPEN"],
        &["writes readme"],
    );
}
