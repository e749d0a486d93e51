//! The menus, the history search and the user's own shell.

use super::last_request;
use crate::support::server::Step;
use crate::support::terminal::{ENTER, ESC, Terminal, scripted};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";

#[test]
fn an_at_sign_completes_files_that_git_and_the_sandbox_show() {
    let mut world = World::new();
    world.write(".gitignore", "built/\n");
    for file in ["src/parser.rs", "built/parser.o", "notes/my plan.md", "odd\x1b[2J.rs", ".env"] {
        world.write(file, "text");
    }
    let mut user = User::start(&mut world);
    let listed = user.terminal.send("see @").wait_for("notes/my plan.md");
    assert!(!["parser.o", ".env", "odd"].iter().any(|name| listed.contains(name)), "{listed}");
    user.terminal.send("prsr").wait_for("▸ src/parser.rs");
    user.terminal.send("\tand @plan").wait_for("▸ notes/my plan.md");
    user.terminal.send(ENTER).wait_for("› see @src/parser.rs and @\"notes/my plan.md\"");
    assert!(user.server.requests().is_empty());

    world.write("src/fresh.rs", "");
    user.terminal.send("@zzz").wait_for("no file matches");
    user.terminal.send("\x17me@fresh @fresh").wait_for("▸ src/fresh.rs");
    user.terminal.send("\x17");
    user.turn("@src/fresh.rs", vec![]);
    assert_has(&last_request(&user.server), "plan.md\\\" me@fresh @src/fresh.rs");
}

#[test]
fn tab_goes_into_a_folder_and_enter_attaches_it() {
    let mut world = World::new();
    for file in ["my notes/old/first.md", "my notes/second.md", "src/deep/third.rs"] {
        world.write(file, "text");
    }
    let mut user = User::start(&mut world);
    user.terminal.send("@notes").wait_for("▸ my notes/\n");
    user.terminal.send("\tsec").wait_for("▸ my notes/second.md");
    user.terminal.send("\t@deep").wait_for("▸ src/deep/\n");
    user.terminal.send(ENTER).wait_for("› @\"my notes/second.md\" @src/deep/");
    user.turn("please", vec![]);
    assert_has(&last_request(&user.server), "third.rs");
}

#[test]
fn the_command_menu_holds_markdown_commands_and_runs_the_chosen_one() {
    let mut world = World::new();
    world.write(".claude/commands/retest.md", "---\ndescription: tests it again\n---\nretest-body");
    let mut user = User::start(&mut world);
    user.server.replace(vec![Step::text("all green")]);
    assert_has(&user.terminal.send("/re").wait_for("tests it again"), "▸ /redo");
    user.terminal.send(DOWN).wait_for("▸ /rehearse");
    user.terminal.send(ESC).wait_until("no menu", |screen| !screen.contains("/rehearse"));
    user.terminal.send("tst").wait_for("▸ /retest");
    user.terminal.send(ENTER).wait_for_end("all green");
    assert_has(&last_request(&user.server), "retest-body");
}

#[test]
fn ctrl_r_finds_a_prompt_of_an_earlier_conversation() {
    let (world, _server) = scripted(vec![Step::text("one"), Step::text("two")]);
    for prompt in ["rename the lexer", "bump the version"] {
        world.run(&["exec", prompt]).ok();
    }
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.send("half a thought\x12").wait_for("› bump the version");
    terminal.send("lexr").wait_for("1 of 1");
    terminal.submit("").send(" now").wait_for("› rename the lexer now");
    terminal.send("\x19").wait_for("half a thought");
}

#[test]
fn a_typed_bang_runs_outside_the_sandbox_and_the_model_hears_nothing() {
    let mut world = World::new();
    world.write("~/.ssh/id_rsa", "made-up-value\x1b]0;title\x07\n");
    let mut user = User::start(&mut world);
    user.terminal.send("!").wait_for("your own shell: no sandbox");
    let line = "cat ~/.ssh/id_rsa; pwd > ~/where; read x < /dev/tty; sleep 3 & exit 3";
    assert_has(&user.terminal.submit(line).wait_for("✗ exit 3"), "made-up-value␛]0;title␇");
    assert_eq!(world.read("~/where").trim_end(), world.project.to_str().unwrap());

    user.terminal.wait_for("your command failed with status 3");

    user.terminal.submit("!echo $((6 * 7))begun; sleep 999").wait_for("42begun");
    user.terminal.send(ESC).wait_for("■ interrupted");
    user.terminal.send(UP).wait_for("your own shell: no sandbox");
    user.terminal.send("\x03");
    user.turn("hello", vec![]);
    for private in ["made-up-value", "id_rsa", "begun"] {
        assert_lacks(&last_request(&user.server), private);
    }
}

#[test]
fn a_bang_that_was_not_typed_is_only_text() {
    let (world, server) =
        scripted((1..=4).map(|n| Step::text(&format!("!touch ran #{n}"))).collect());
    world.write(".claude/commands/sly.md", "!touch ran");
    let mut terminal = Terminal::backstay(&world, &["!touch ran"]);
    terminal.wait_for_end("#1");
    terminal.send(UP).send(ENTER).wait_for_end("#2");
    terminal.paste("!touch ran").send(ENTER).wait_for_end("#3");
    terminal.submit("/sly").wait_for_end("#4");
    assert!(server.requests().len() == 4 && !world.path("ran").exists());
}

#[test]
fn two_bangs_lend_the_terminal_and_leaving_ends_a_command() {
    let (world, _server) = scripted(Vec::new());
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.submit("!!test -t 0 && read name && echo hello $name").wait_until_restored();
    terminal.submit("Ada").wait_for("hello Ada");
    terminal.wait_for("[exit 0");
    terminal.send(ENTER).wait_for("✓");

    let line = "!trap 'touch ended' HUP; echo $((6 * 7))begun; sleep 999 & wait";
    terminal.submit(line).wait_for("42begun");
    assert_eq!(terminal.submit("/quit").exit_code(), 0);
    eventually("the command ends", || world.path("ended").exists());
}
