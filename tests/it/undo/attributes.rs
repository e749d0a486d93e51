//! A file keeps its owner, ACL and extended attributes, whichever way Backstay writes it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::terminal::{Terminal, scripted};
use crate::support::world::World;

const ACL: &str = "system.posix_acl_access";

/// `user::rw-, user:4321:r--, group::---, mask::r--, other::---`, as the kernel stores it. The mode
/// then reads 640, so without the ACL the file's group could read it.
fn acl() -> Vec<u8> {
    const NO_ID: u32 = u32::MAX;
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, NO_ID), (2, 4, 4321), (4, 0, NO_ID), (0x10, 4, NO_ID), (0x20, 0, NO_ID)];
    let mut bytes = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        bytes.extend(tag.to_le_bytes().into_iter().chain(rights.to_le_bytes()));
        bytes.extend(id.to_le_bytes());
    }
    bytes
}

#[derive(Debug, PartialEq)]
struct Attributes {
    owner: (u32, u32),
    mode: u32,
    acl: Option<Vec<u8>>,
    note: Option<Vec<u8>>,
}

fn attributes(path: &Path) -> Attributes {
    let metadata = path.metadata().unwrap();
    Attributes {
        owner: (metadata.uid(), metadata.gid()),
        mode: metadata.mode(),
        acl: xattr::get(path, ACL).unwrap(),
        note: xattr::get(path, "user.note").unwrap(),
    }
}

/// Writes `guarded`, which has an ACL and a note, and `bare`, which has neither although its folder
/// now gives each new file an ACL. Returns the check that both hold a text and are otherwise the same.
fn two_files(world: &World) -> impl Fn(&str) + use<> {
    let paths = ["guarded", "bare"].map(|name| world.write(name, "old\n"));
    xattr::set(&paths[0], "user.note", b"kept").unwrap();
    xattr::set(&paths[0], ACL, &acl()).unwrap();
    xattr::set(&world.project, "system.posix_acl_default", &acl()).unwrap();
    let before = paths.each_ref().map(|path| attributes(path));
    move |text| {
        for (path, before) in paths.iter().zip(&before) {
            assert_eq!(std::fs::read_to_string(path).unwrap(), text);
            assert_eq!(&attributes(path), before, "{}", path.display());
        }
    }
}

#[test]
fn they_survive_an_edit_its_undo_and_its_redo() {
    let mut world = World::new();
    let both_hold = two_files(&world);
    let mut talk = Talk::start(&mut world);
    talk.edit("guarded", "old", "new").ok();
    talk.edit("bare", "old", "new").ok();
    talk.finish();
    both_hold("new\n");
    world.undo();
    both_hold("old\n");
    world.redo();
    both_hold("new\n");
}

#[test]
fn they_survive_an_applied_rehearsal() {
    let (world, _server) =
        scripted(vec![Step::shell("echo new | tee guarded bare"), Step::text("Done.")]);
    let both_hold = two_files(&world);
    let mut terminal = Terminal::start(&world, &world.backstay(&[]), 100, 50);
    terminal.wait_for("bwrap");
    terminal.submit("/rehearse go").wait_for_dialog();
    terminal.send("y").wait_for_end("applied the rehearsal");
    both_hold("new\n");
}

#[test]
fn they_come_back_however_a_command_took_them() {
    for line in [
        "rm guarded bare",
        "echo new > other; mv other guarded; sed -i s/old/new/ bare",
        "setfacl -b guarded; setfattr -x user.note guarded; setfattr -n user.note -v x bare",
    ] {
        let world = World::new();
        let both_hold = two_files(&world);
        world.turn(line);
        world.undo();
        both_hold("old\n");
    }
}

#[test]
fn what_the_journal_kept_comes_back_with_its_attributes_and_its_links() {
    let world = World::with_small_snapshots("");
    world.write(".gitignore", "gap\n");
    world.write("gap/ballast", vec![b'x'; 1_100_000]);
    let paths = [world.write("gap/inner/a", "old"), world.path("gap/inner")];
    world.outside("ln gap/inner/a gap/b; ln gap/inner/a c").ok();
    for path in &paths {
        xattr::set(path, "user.note", b"kept").unwrap();
    }
    xattr::set(&paths[0], ACL, &acl()).unwrap();
    let before = paths.each_ref().map(|path| attributes(path));
    for line in ["rm -r gap c", "rm -r gap", "echo new >> gap/b", "chmod 600 c", "echo >> c; rm c"]
    {
        world.turn(line);
        world.undo();
        assert_eq!(paths.each_ref().map(|path| attributes(path)), before, "{line}");
        let listed = world.outside("cat c gap/b; stat -c ' %h' c gap/b gap/inner/a").ok();
        assert_eq!(listed, "oldold 3\n 3\n 3\n", "{line}");
    }
}

#[test]
fn a_build_sees_what_undo_has_restored() {
    let world = World::new();
    world.write(".gitignore", "*.h\n*.in\n*.out\n");
    world.write("Makefile", "all.out: source a.h b.in\n\tcat $^ > $@\n");
    world.outside("echo 1 | tee source a.h b.in; touch -d yesterday *; make").ok();
    let built = || world.outside("make -s; cat all.out").ok();
    // An input that git ignores, from which the user has built since.
    for input in ["a.h", "b.in"] {
        world.turn(&format!("echo undone > {input}"));
        assert!(built().contains("undone"));
        world.undo();
        assert_eq!(built(), "1\n1\n1\n", "{input}");
    }
    // Output that was stale before the turn.
    world
        .outside("touch -d '1 hour ago' all.out; echo 2 > source; touch -d '1 minute ago' source")
        .ok();
    world.turn("make");
    world.undo();
    assert_eq!(built(), "2\n1\n1\n");
}
