//! Themes, keys and notices, as the config sets them; completions and the man page.

use vt100::Color;

use crate::support::server::Step;
use crate::support::terminal::{ENTER, ESC, Terminal, scripted};
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

const OWN_THEME: &str = "~/.config/backstay/themes/mine.toml";
const FOCUS_LOST: &str = "\x1b[O";

fn wait_for_background(terminal: &Terminal, colour: Color) {
    terminal.wait_until(&format!("{colour:?}"), |_| {
        terminal.emulator().cell(0, 0).unwrap().bgcolor() == colour
    });
}

#[test]
fn a_theme_is_previewed_taken_back_and_saved() {
    let (world, _server) = scripted(Vec::new());
    world.write(OWN_THEME, "accent = 'bleu'");
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.submit("/theme").wait_for("does not load");
    wait_for_background(terminal.send("\x1b[B"), Color::Idx(234));
    wait_for_background(terminal.send(ESC), Color::Default);
    wait_for_background(terminal.submit("/theme").send("light"), Color::Idx(231));
    terminal.send(ENTER).wait_for("the theme light is saved");
    terminal.submit("/theme mine").wait_for("mine.toml:1: `accent`: `bleu` is no colour");
    assert_eq!(world.run(&["config", "get", "terminal.theme"]).ok(), "light\n");
    wait_for_background(&Terminal::backstay(&world, &[]), Color::Idx(231));
    terminal.submit("/theme colour-blind").wait_for("colour-blind is saved");
    assert_eq!(terminal.cell_of("✗").fgcolor(), Color::Idx(166));
}

#[test]
fn an_own_theme_inherits_and_no_color_beats_it() {
    let (mut world, _server) = scripted(Vec::new());
    world.write(OWN_THEME, "inherits = 'dark'\naccent = '#102030 on 17'");
    world.configure("terminal.theme = 'mine'");
    let terminal = Terminal::backstay(&world, &[]);
    let mark = terminal.cell_of("›");
    assert_eq!((mark.fgcolor(), mark.bgcolor()), (Color::Rgb(16, 32, 48), Color::Idx(17)));
    wait_for_background(&terminal, Color::Idx(234));

    world.set_env("NO_COLOR", "1");
    let output = Terminal::backstay(&world, &[]).output();
    assert!(!output.contains("8;5;") && !output.contains("8;2;"), "{output:?}");
}

#[test]
fn a_bad_theme_or_key_is_named_with_its_fix() {
    let world = World::new();
    for (theme, config, said, fix) in [
        ("\nacent = 'red'", "theme = 'mine'", "mine.toml:2: unknown role `acent`", "`accent`?"),
        ("good = 'red on'", "theme = 'mine'", "`on` is no colour", "#rrggbb"),
        ("good = 3", "theme = 'mine'", "mine.toml:1:", "role = \"style\""),
        ("inherits = 'mine'", "theme = 'mine'", "in a circle: mine → mine", "`inherits`"),
        ("inherits = 'drak'", "theme = 'mine'", "`drak`, which mine inherits", "`dark`?"),
        ("", "theme = 'solar'", "no theme `solar`", "colour-blind, mine"),
        ("", "keys.serch = 'f2'", "no action `serch`", "`search`?"),
        ("", "keys.search = 'ctrl+s'", "\"ctrl+s\" is no key", "ctrl-"),
        ("", "keys.search = 's'", "types text", "alt-"),
        ("", "keys.search = 'ctrl-m'", "as enter", "another key"),
        ("", "keys.search = 'ctrl-f'", "ctrl-f is both `search` and `right`", "right = []"),
        ("", "keys.send = []", "`send` has no key", "give it one"),
        ("", "keys.send = 3", "a list of keys for each action", "alt-s"),
    ] {
        world.write(OWN_THEME, theme);
        world.configure(&format!("[terminal]\n{config}"));
        let error = world.run(&[]).fails(2);
        let (cause, advice) = error.split_once("fix: ").unwrap();
        assert_has(cause, said);
        assert_has(advice, fix);
    }
}

#[test]
fn remapped_keys_act_and_show_in_hints_and_help() {
    let mut world = World::new();
    world.configure("[terminal.keys]\nunfold = 'Alt-Ctrl-U'\nhelp = 'f1'\nright = 'right'");
    world.run(&["config", "set", "terminal.keys.search", "ctrl-f,alt-s"]).ok();
    let mut user = User::start(&mut world);
    assert_has(&user.turn("go", vec![Step::shell("seq -f a%g. 9")]), "lines · ctrl-alt-u");
    assert_lacks(&user.terminal.send("\x0fdraft").wait_for("› draft"), "a1.");
    user.terminal.send("\x1b\x15").wait_for("a1.");
    let help = user.terminal.send("\x1bOP").wait_for("Keys and commands");
    assert!(help.contains("/help, f1") && help.contains("ctrl-f, alt-s"), "{help}");
    assert_lacks(&help, "ctrl-o");
    user.terminal.send("\x06").wait_for("search:");
}

#[test]
fn the_user_is_called_only_when_the_terminal_is_out_of_focus() {
    let notice = "\x1b]9;Backstay: a question waits in ~/app\x07";
    for (config, program, signals, notices) in
        [("auto", "", 2, 0), ("auto", "WezTerm", 2, 1), ("desktop", "", 2, 1), ("off", "", 0, 0)]
    {
        let mut world = World::new();
        world.configure(&format!("terminal.notify = '{config}'\npermissions.mode = 'cautious'"));
        world.set_env("TERM_PROGRAM", program);
        let mut user = User::start(&mut world);
        user.turn("in focus", vec![]);
        assert_lacks(&user.terminal.output(), "\x07");
        let (last, gate) = Step::gated();
        user.server.replace(vec![Step::shell("touch a"), last]);
        user.terminal.send(&format!("go\r{FOCUS_LOST}")).wait_for_dialog();
        user.terminal.send(&format!("y{FOCUS_LOST}")).wait_for("✓");
        gate.release("all done");
        gate.finish();
        user.terminal.wait_for_end("all done");
        let output = user.terminal.output();
        let counts = ["\x07", notice].map(|part| output.matches(part).count());
        assert_eq!(counts, [signals, notices], "{config} in {program:?}");
    }
}

#[test]
fn completions_and_the_man_page_hold_every_public_command_and_no_other() {
    let world = World::unregistered();
    for arguments in
        [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]]
    {
        let text = world.run(arguments).ok();
        ["explain", "workdir", "profile"].iter().for_each(|word| assert_has(&text, word));
        assert_lacks(&text, "__devtools");
    }
    assert_has(&world.run(&["man"]).ok(), ".SS \"backstay sandbox run\"");
    assert_lacks(&world.run(&["completions", "zsh"]).ok(), "A first message");
    assert_has(&world.run(&["completions", "fish"]).ok(), "or return 0\n");
    let help = world.run(&["exec", "--help"]).ok();
    let (own, shared) = help.split_once("Shared options:").unwrap();
    assert!(own.contains("--max-cost") && shared.contains("--profile"), "{help}");
    assert_has(&world.run(&["completions", "csh"]).fails(2), "bash, zsh, fish");

    world.write("~/completions", world.run(&["completions", "bash"]).ok());
    let mut bash = world.program("bash");
    bash.args(["--norc", "-i"]);
    let mut terminal = Terminal::start(&world, &bash, 80, 24);
    terminal.submit(". ~/completions; PS1=ready:").wait_for("\nready:");
    terminal.send("backstay sandb\texpl\t").wait_for("backstay sandbox explain");
}
