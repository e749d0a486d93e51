//! `run_python`, in Docker and under bubblewrap alike.

use serde_json::json;

use crate::support::talk::{Called, Talk};
use crate::support::world::{World, assert_has, assert_lacks};

fn each_backend(more: &str, test: impl Fn(&World, &mut Talk)) {
    for backend in ["docker", "bwrap"] {
        eprintln!("with {backend}");
        let mut world = if backend == "docker" { World::with_engine() } else { World::new() };
        world.configure(&format!(
            "[python]\nbackend = \"{backend}\"\nimage = \"backstay-test-python\"\n{more}"
        ));
        let mut talk = Talk::start(&mut world);
        test(&world, &mut talk);
    }
}

fn run(talk: &mut Talk, code: &str) -> Called {
    talk.call("run_python", json!({"code": format!("import os\n{code}")}))
}

fn is_offered(talk: &Talk) -> bool {
    talk.server.requests()[0]["tools"].to_string().contains("run_python")
}

#[test]
fn each_call_is_fresh_read_only_and_offline() {
    each_backend("", |world, talk| {
        world.write("module.py", "ANSWER = 42\n");
        for file in [".env", ".env.example", ".git/config"] {
            world.write(file, "# made-up\n");
        }
        assert_eq!(
            run(talk, "import module; open('/tmp/left', 'w'); print(module.ANSWER)").ok(),
            "42\n"
        );
        assert!(is_offered(talk));
        for (code, expected) in [
            ("print(os.path.exists('/tmp/left'))", "False\n"),
            (
                "print(repr(open('.env').read() + open('.env.example').read()), os.listdir('.git'))",
                "'' []\n",
            ),
            (
                "s = os.statvfs('/tmp'); print(s.f_blocks * s.f_frsize >> 20, bool(s.f_flag & os.ST_NOEXEC))",
                "64 True\n",
            ),
            (
                "import socket; print([name for _, name in socket.if_nameindex()], 'HTTPS_PROXY' in os.environ)",
                "['lo'] False\n",
            ),
        ] {
            assert_eq!(run(talk, code).ok(), expected, "{code}");
        }
        assert_has(
            &run(talk, "open('module.py', 'w')").is("failed"),
            "run_python can write only /tmp",
        );
        assert_eq!(world.read("module.py"), "ANSWER = 42\n");
    });
}

#[test]
fn its_writable_folders_are_tidied_and_trimmed_and_earlier_files_stay() {
    each_backend("writable = [\"out\"]\nmax_writable_size = \"1KB\"", |world, talk| {
        let put = "put = lambda name, size: open('out/' + name, 'w').write('x' * size)\n";
        run(talk, &format!("{put}put('first', 600)")).ok();
        let code = "os.rename('out/first', 'out/moved'); os.mkdir('out/sub'); put('sub/large', 500); put('medium', 300); put('small', 200); put('tiny', 9)
os.symlink('/etc/passwd', 'out/link'); os.mkfifo('out/sub/pipe'); os.chmod('out/sub', 0)
import socket; socket.socket(socket.AF_UNIX).bind('out/socket')";
        let said = run(talk, &format!("{put}{code}")).ok();
        for part in [
            "out/link",
            "out/sub/pipe",
            "out/socket",
            "out/sub/large (500 bytes), out/medium (300 bytes)]",
        ] {
            assert_has(&said, part);
        }
        assert_eq!(
            world.outside("find out ! -type d | sort").ok(),
            "out/moved\nout/small\nout/tiny\n"
        );
        assert_has(&run(talk, &format!("{put}put('moved', 2000)")).ok(), "of earlier calls' files");
        talk.finish();
        world.run(&["undo", "--yes"]).ok();
        assert!(!world.path("out").exists());
    });
}

#[test]
fn it_is_offered_only_when_it_can_run_and_refuses_the_host() {
    for (config, notice, can_run) in [
        ("", "", false),
        ("writable = [\"out\"]", "no engine answers", false),
        ("backend = \"local\"", "python.allow_unsandboxed", false),
        ("backend = \"local\"\nallow_unsandboxed = true", "", true),
    ] {
        let mut world = World::new();
        world.configure(&format!("[python]\n{config}"));
        let mut talk = Talk::start(&mut world);
        run(&mut talk, "open('made', 'w')").is(if can_run { "ok" } else { "failed" });
        assert_eq!(
            (is_offered(&talk), world.path("made").exists()),
            (can_run, can_run),
            "{config}"
        );
        assert_has(&talk.notices(), notice);
        if notice.is_empty() {
            assert_lacks(&talk.notices(), "run_python");
        }
    }
}
