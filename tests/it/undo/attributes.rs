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
