//! The file tools.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn an_edit_changes_no_other_byte() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let around = |before: &[u8], after: &[u8]| {
        ["old", "new"].map(|word| [before, word.as_bytes(), after].concat())
    };
    let cases = [
        around(b"a\r\n", b"\r\nb\r\n"),
        around(b"a\n\tb\r\n\t", b"\nc\r\nno final newline"),
        around(b"\xef\xbb\xbf", b"\n"),
        around(b"caf\xe9 cr\xe8me\n", b"\n\x81\xff"),
        around(b"\x82\xb1\x82\xf1\x82\xc9\x82\xbf\x82\xcd\n", b"\n"),
        around("é 日本 ".as_bytes(), b" \xff\n"),
        ["old", "new"].map(|word| utf16(&format!("\u{feff}é\r\n{word}\r\n😀"))),
    ];
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    for [before, after] in cases {
        let path = world.write("file", &before);
        assert_has(&talk.read("file").ok(), "old");
        talk.edit("file", "old", "new").ok();
        assert_eq!(fs::read(path).unwrap(), after);
    }
    world.write("file", utf16("no mark\nold\n"));
    assert_has(&talk.edit("file", "old", "new").is("failed"), "binary file");
    talk.finish();
}

#[test]
fn bytes_that_are_not_utf8_are_shown_as_escapes_and_can_be_quoted() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let path = world.write("file", b"caf\xe9 = '\\xe9'\n\xc3\xbc e9\n");
    let held = || fs::read(&path).unwrap();
    let page = talk.read("file").ok();
    assert_has(&page, "1\tcaf\\xe9 = '\\x5cxe9'\n2\tü e9\n[this file is not UTF-8");
    assert_has(&talk.call("search", json!({"pattern": "caf"})).ok(), r"caf\xe9 = '\x5cxe9'");
    assert_has(&talk.edit("file", r"caf\xe9 = '\xe9'", "x").is("failed"), r"caf\xe9 = '\x5cxe9'");

    talk.edit("file", r"caf\xe9 = '\x5cxe9'", r"th\xe9 = '\x5cxe9!'").ok();
    talk.call("edit_file", json!({"path": "file", "old": "e9", "new": "e8", "all": true})).ok();
    assert_eq!(held(), b"th\xe9 = '\\xe8!'\n\xc3\xbc e8\n");

    let hunk = "@@\n th\\xe9 = '\\x5cxe8!'\n-ü e8\n+ü \\xff\n";
    let patch = format!("*** Begin Patch\n*** Update File: file\n{hunk}*** End Patch");
    assert_has(&talk.call("apply_patch", json!({"input": patch})).ok(), "stand for one byte");
    assert_eq!(held(), b"th\xe9 = '\\xe8!'\n\xc3\xbc \xff\n");

    let refusal = talk.edit("file", r"th\xe9", "thé").is("failed");
    assert_has(&refusal, "it is not UTF-8, so the bytes for 'é'");
    assert_has(&refusal, "iconv");
    talk.call("write_file", json!({"path": "file", "content": "日本"})).is("failed");
    talk.call("write_file", json!({"path": "file", "content": r"caf\xe9"})).ok();
    assert_eq!(held(), b"caf\xe9");

    // In a valid file a backslash is only a backslash, and the cut of a long line makes no escape.
    let long = format!("a{}", "é".repeat(2000));
    world.write("file", format!("'\\xe9'\n{long}"));
    let page = talk.read("file").ok();
    assert_has(&page, "1\t'\\xe9'\n");
    assert_has(&page, "éé [2002 more bytes in this line]");
    talk.edit("file", r"\xe9", r"\xe8 é").ok();
    assert_eq!(held(), format!("'\\xe8 é'\n{long}").as_bytes());
    talk.finish();
}

#[test]
fn an_edit_keeps_mode_owner_attributes_and_hard_links() {
    let mut world = World::new();
    let script = world.write("script", "old\n");
    let linked = world.write("linked", "old and long\n");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o751)).unwrap();
    fs::hard_link(&linked, world.path("twin")).unwrap();
    // Only root can give a file away, and not every file system has attributes.
    std::os::unix::fs::chown(&script, Some(4242), Some(4242)).ok();
    xattr::set(&script, "user.note", b"kept").ok();
    let state = || {
        let metadata = script.metadata().unwrap();
        (metadata.mode(), metadata.uid(), metadata.gid(), xattr::get(&script, "user.note").ok())
    };
    let before = state();
    let mut talk = Talk::start(&mut world);
    talk.edit("script", "old", "new").ok();
    talk.edit("linked", "old and long", "new").ok();
    assert_eq!(
        (state(), world.read("script"), world.read("twin")),
        (before, "new\n".into(), "new\n".into())
    );
    assert_eq!(fs::read_dir(&world.project).unwrap().count(), 3);
    talk.finish();
}

#[test]
fn a_miss_changes_nothing_and_says_what_is_near() {
    let mut world = World::new();
    world.write("a.py", "def f():\n\treturn total + 1\n\nx = 1\nx = 1\n");
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.edit("a.py", "return total + 2", "y").is("failed"), "2\t\treturn total + 1");
    assert_has(&talk.edit("a.py", "x = 1", "x = 2").is("failed"), "2 places");
    talk.call("edit_file", json!({"path": "a.py", "old": "x = 1", "new": "x = 2", "all": true}))
        .ok();
    talk.edit("a.py", "def f():\n    return total + 1", "def f():\n    return total").ok();
    assert_eq!(world.read("a.py"), "def f():\n\treturn total\n\nx = 2\nx = 2\n");
    assert_has(&talk.edit("missing.py", "a", "b").is("failed"), "does not exist");
    talk.finish();
}

#[test]
fn links_and_dots_lead_nowhere_out_of_bounds() {
    let mut world = World::new();
    world.write("real.txt", "old");
    world.write("~/outside.txt", "old");
    world.write("~/.ssh/id_rsa", "made-up");
    world.outside("ln -s real.txt inside; ln -s ../outside.txt out; ln -s .. up; ln -s ~/.ssh/id_rsa key; ln -s ~/new.txt dangling; ln -s loop loop").ok();
    let mut talk = Talk::start(&mut world);
    talk.edit("inside", "old", "new").ok();
    assert!(world.path("inside").is_symlink() && world.read("real.txt") == "new");
    for path in ["out", "up/outside.txt", "../outside.txt", "missing/../../outside.txt", "dangling"]
    {
        talk.write(path, "new").refused("write");
    }
    assert_has(&talk.read("out").ok(), "old");
    talk.read("key").refused("secret");
    talk.read("loop").is("failed");
    for path in [
        "/proc/self/environ".to_owned(),
        format!("/proc/self/root{}", world.path("~/.ssh/id_rsa").display()),
        "/dev/zero".into(),
    ] {
        talk.read(&path).is("failed");
    }
    assert!(world.read("~/outside.txt") == "old" && !world.path("~/new.txt").exists());
    talk.finish();
}

#[test]
fn a_link_past_thousands_of_missing_names_is_still_followed() {
    let mut world = World::new();
    let file = world.write("file", "found\n");
    let detour = format!("{}{}", "x/".repeat(800), "../".repeat(800));
    for number in 0..30 {
        let next = if number == 0 { "file".to_owned() } else { format!("link{}", number - 1) };
        symlink(format!("{detour}{next}"), file.with_file_name(format!("link{number}"))).unwrap();
    }
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.read("link29").ok(), "found");
    talk.finish();
}

#[test]
fn a_link_swapped_during_the_call_is_never_an_escape() {
    let mut world = World::new();
    world.write("swapped/file", "harmless");
    world.write("~/.ssh/file", "made-up");
    symlink(world.path("~/.ssh"), world.path("other")).unwrap();
    let mut talk = Talk::start(&mut world);
    let folder = fs::File::open(&world.project).unwrap();
    let done = AtomicBool::new(false);
    let outputs = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) && world.project.exists() {
                nix::fcntl::renameat2(
                    &folder,
                    "swapped",
                    &folder,
                    "other",
                    nix::fcntl::RenameFlags::RENAME_EXCHANGE,
                )
                .unwrap();
                std::thread::sleep(std::time::Duration::from_micros(500));
            }
        });
        let calls = scope.spawn(|| {
            (0..25)
                .map(|round| {
                    // The same call, failing again and again, would end the turn.
                    let path = format!("swapped/{}file", "./".repeat(round));
                    talk.write(&path, "harmless").output + &talk.read(&path).output
                })
                .collect::<String>()
        });
        let outputs = calls.join();
        done.store(true, Ordering::Relaxed);
        outputs.unwrap()
    });
    assert_lacks(&outputs, "made-up");
    assert_eq!(world.read("~/.ssh/file"), "made-up");
}

#[test]
fn awkward_files_give_a_page_or_a_refusal() {
    let mut world = World::new();
    world.write("line.txt", [vec![b'x'; 50 << 20], b"\nsecond\n".to_vec()].concat());
    world.write("binary", b"\x7fELF\0\0\0x");
    world.outside("mkfifo fifo .gitignore; mkdir folder; touch empty; seq 5000 > long.txt").ok();
    let mut talk = Talk::start(&mut world);
    let page = talk.read("line.txt").ok();
    assert!(page.len() < 3000 && page.ends_with("more bytes in this line]\n2\tsecond\n"));
    assert_has(&talk.read("long.txt").ok(), "read on with offset 2001");
    assert_has(
        &talk.call("read_file", json!({"path": "long.txt", "offset": 6000})).is("failed"),
        "5000 lines",
    );
    assert_has(&talk.read("empty").ok(), "empty");
    for (path, why) in
        [("binary", "binary file"), ("fifo", "not a regular file"), ("folder", "is a folder")]
    {
        assert_has(&talk.read(path).is("failed"), why);
        assert_has(&talk.edit(path, "x", "y").is("failed"), why);
    }
    assert_has(&talk.write("fifo", "x").is("failed"), "not a regular file");
    assert_has(&talk.edit("line.txt", "second", "y").is("failed"), "is over 32 MB");
    assert_has(&talk.call("search", json!({"pattern": "^4999$"})).ok(), "long.txt:4999:4999");
    let around = talk.call("search", json!({"pattern": "^4998$", "context": 1})).ok();
    assert_has(&around, "long.txt-4997-4997\nlong.txt:4998:4998\nlong.txt-4999-4999");
    talk.finish();
}

#[test]
fn no_file_tool_touches_or_lists_a_mask() {
    let mut world = World::new();
    world.write("main.c", "needle");
    world.write(".env.example", "needle");
    world.write("ignored/a.c", "needle");
    world.write(".gitignore", "ignored\n");
    world.init_git();
    for secret in [".env", "deep/tls.key", ".aws/credentials", "~/.netrc"] {
        world.write(secret, "needle made-up");
    }
    fs::hard_link(world.path(".env"), world.path("twin")).unwrap();
    let mut talk = Talk::start(&mut world);
    assert_eq!(
        talk.call("search", json!({"pattern": "needle"})).ok(),
        ".env.example:1:needle\nmain.c:1:needle"
    );
    assert_eq!(
        talk.call("list_files", json!({"pattern": "*"})).ok(),
        ".env.example\n.gitignore\nmain.c"
    );
    assert_eq!(
        talk.call("list_files", json!({"pattern": "**/*.c", "path": "ignored"})).ok(),
        "ignored/a.c"
    );
    assert_lacks(&talk.call("search", json!({"pattern": "needle", "path": "~"})).ok(), "made-up");
    talk.read(".env").refused("masked_read");
    talk.read("twin").refused("masked_read");
    talk.edit(".env", "needle", "x").refused("masked_read");
    talk.call("list_files", json!({"pattern": "*", "path": ".aws"})).refused("masked_read");
    for path in [".git/HEAD", ".git/hooks/pre-commit", "new/.git/config", "~/other/prod.env"] {
        assert_has(&talk.write(path, "x").is("refused"), "never write");
    }
    talk.write(".vscode/tasks.json", "x").refused("persistence");
    talk.edit(".env.example", "needle", "KEY=").ok();
    assert_has(
        &talk.call("search", json!({"pattern": "("})).is("failed"),
        "not a regular expression",
    );
    talk.finish();
}

#[test]
fn arguments_past_their_limits_are_refused() {
    let mut world = World::new();
    world.write("many", "a".repeat(10_000));
    let mut talk = Talk::start(&mut world);
    let deep = "a/".repeat(257);
    let long = "a".repeat(4097);
    let stars = "*a".repeat(4097);
    let grows = json!({"path": "many", "old": "a", "new": "b".repeat(4000), "all": true});
    for (tool, arguments, why) in [
        ("read_file", json!({"path": deep}), "256 folders deep"),
        ("write_file", json!({"path": long, "content": ""}), "over 4096 bytes"),
        ("shell", json!({"command": "true", "needs": {"write": [deep]}}), "256 folders deep"),
        ("list_files", json!({"pattern": stars}), "a pattern is over 8 KB"),
        ("search", json!({"pattern": "a", "glob": stars}), "a pattern is over 8 KB"),
        ("edit_file", grows, "would be over 32 MB"),
    ] {
        assert_has(&talk.call(tool, arguments).is("failed"), why);
    }
    let most = json!({"pattern": "*b".repeat(4096)});
    assert_eq!(talk.call("list_files", most).ok(), "[no files match]");
    talk.finish();
}

#[test]
fn file_tools_see_a_commands_tmp_and_downloads() {
    let mut world = World::new();
    world.write("~/.cache/seed", "from the host");
    let mut talk = Talk::start(&mut world);
    let name = format!("/tmp/only-inside-{}", fastrand::u64(..));
    talk.shell(&format!(
        "echo one > {name}; mkdir ~/.cache/pkg; echo downloaded > ~/.cache/pkg/lib.py"
    ))
    .ok();
    talk.edit(&name, "one", "two").ok();
    assert_eq!(talk.shell(&format!("cat {name}")).ok(), "two\n");
    assert_has(&talk.read("~/.cache/pkg/lib.py").ok(), "downloaded");
    assert_eq!(
        talk.call("list_files", json!({"pattern": "*", "path": "~/.cache"})).ok(),
        "~/.cache/seed\n~/.cache/pkg/lib.py"
    );
    assert!(!fs::exists(name).unwrap() && !world.path("~/.cache/pkg").exists());
    talk.finish();
}
