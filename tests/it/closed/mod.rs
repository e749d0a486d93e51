//! The closed home folder, what opens in it, and the masks that go by content and by inode.

mod contents;
mod home;
mod leads;
mod toolchains;

use crate::support::talk::Talk;
use crate::support::world::World;

/// It has no provider's prefix, so only its place in a file tells that it is a credential.
const TOKEN: &str = "Zq8vN3xK1pLm7Rt5Yw2Bc9Df";

/// What a script gets of these files. It is reversed on the way, so that scrubbing is not what hides anything.
fn seen(talk: &mut Talk, files: &str) -> String {
    let output = talk.unread(&format!("echo '<'; cat {files} 2>/dev/null | rev; echo '>'")).ok();
    let lines = output.lines().skip(1).take_while(|line| *line != ">");
    lines.map(|line| line.chars().rev().chain(['\n']).collect::<String>()).collect()
}

/// The same in a conversation of its own.
fn seen_anew(world: &mut World, files: &str) -> String {
    let mut talk = Talk::start(world);
    let text = seen(&mut talk, files);
    talk.finish();
    text
}
