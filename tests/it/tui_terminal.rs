//! How the full screen treats the terminal that it runs in.

use std::fs;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::server::Step;
use crate::support::terminal::{ENTER, FRAME_END, FRAME_START, PAGE_UP, Terminal, scripted};
use crate::support::world::{assert_has, assert_lacks, binary, eventually};

fn numbered(lines: std::ops::RangeInclusive<usize>) -> String {
    lines.map(|number| format!("line {number}\n")).collect()
}

fn process_status(terminal: &Terminal, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", terminal.pid())).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_long_stream_comes_in_whole_frames_and_then_nothing_stirs() {
    let (world, _server) = scripted(vec![Step::text(&numbered(1..=2000))]);
    let terminal = Terminal::backstay(&world, &["count"]);
    terminal.wait_for_end("line 2000");
    let activity =
        || (terminal.output().len(), process_status(&terminal, "voluntary_ctxt_switches:"));
    eventually("a spell with no bytes and no wake-ups", || {
        let before = activity();
        std::thread::sleep(Duration::from_millis(1200));
        activity() == before
    });
    let output = terminal.output();
    for frame in output.split(FRAME_START).skip(1) {
        assert!(frame.ends_with(FRAME_END) && !frame.contains("\x1b[2J"), "{frame:?}");
    }
}

#[test]
fn the_position_holds_through_a_stream_and_real_resizes() {
    let (step, gate) = Step::gated();
    let (world, _server) = scripted(vec![step]);
    let mut terminal = Terminal::backstay(&world, &["count"]);
    gate.release(&numbered(1..=100));
    terminal.wait_for("line 100");
    let top = terminal.send(PAGE_UP).wait_for("more below").lines().next().unwrap().to_owned();
    gate.release(&numbered(101..=200));
    gate.finish();
    terminal.wait_for_end("more below");
    for columns in [30, 1, 120] {
        let frames = terminal.output().matches("\x1b[2J").count();
        terminal.resize(columns, 24);
        eventually("a fresh frame", || {
            let output = terminal.output();
            output.matches("\x1b[2J").count() > frames && output.ends_with(FRAME_END)
        });
    }
    assert_eq!(terminal.wait_for("more below").lines().next(), Some(&*top));
    terminal.send(&"\x1b[<65;5;5M".repeat(60)).wait_for("line 200");
}

#[test]
fn pastes_and_bursts_of_keys_arrive_whole_with_the_cursor_at_the_caret() {
    let (world, server) = scripted(vec![Step::text("got it")]);
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.paste("one\rtwo\r日本e\u{301}").wait_for("› one\n   two\n   日本e\u{301}");
    assert_eq!(terminal.emulator().cursor_position(), (22, 8));
    terminal.paste(&numbered(1..=200)).wait_for("[200 pasted lines");
    assert!(server.requests().is_empty());
    terminal.submit(&"x".repeat(3000)).wait_for_end("got it");
    let sent = format!("one\ntwo\n日本e\u{301}{}{}", numbered(1..=200), "x".repeat(3000));
    assert_has(&server.requests()[0].to_string(), &sent.replace('\n', "\\n"));
}

#[test]
fn copy_sends_the_source_of_a_wrapped_command() {
    let command = format!("echo {}", "x".repeat(195));
    let (world, _server) = scripted(vec![Step::shell(&command), Step::text("done")]);
    let mut terminal = Terminal::start(&world, &world.backstay(&["go"]), 60, 20);
    terminal.wait_for_end("done");
    terminal.submit("/copy command").wait_for("asked the terminal to copy");
    assert_has(&terminal.output(), &format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(command)));
}

#[test]
fn colours_are_the_basic_ones_and_no_color_leaves_only_attributes() {
    for (no_color, expected) in [("", vt100::Color::Idx(6)), ("1", vt100::Color::Default)] {
        let (mut world, _server) = scripted(vec![Step::shell("false"), Step::text("`done`")]);
        world.set_env("NO_COLOR", no_color);
        let terminal = Terminal::backstay(&world, &["go"]);
        terminal.wait_for_end("done");
        let screen = terminal.emulator();
        let mark = screen.cell(1, 1).unwrap();
        assert_eq!((mark.contents(), mark.fgcolor(), mark.bold()), ("›", expected, true));
        assert_lacks(&terminal.output(), "8;5;");
        assert_eq!(terminal.output().contains("\x1b[31"), no_color.is_empty());
    }
}

#[test]
fn a_gigabyte_of_output_leaves_memory_bounded() {
    let flood =
        r#"for n in $(seq 10); do yes "part $n $(printf %0990d 0)" | head -c 100000000; done"#;
    let call = Step::call("shell", json!({"command": flood, "timeout_s": 3600}));
    let (world, server) = scripted(vec![call, Step::text("survived")]);
    let terminal = Terminal::backstay(&world, &["go"]);
    // Each part has a deadline of its own, so that a hang fails and a slow machine does not.
    for part in 1..=10 {
        terminal.wait_until(&format!("part {part}"), |screen| {
            screen.contains("survived")
                || (part..=10).any(|reached| screen.contains(&format!("part {reached} 0")))
        });
    }
    terminal.wait_for_end("survived");
    // All but the head and the tail, which are some 24,000 bytes.
    assert_has(&server.results()[0], "\n[99997");
    assert!(process_status(&terminal, "VmHWM:") < 150 * 1024);
}

#[test]
fn quitting_and_signals_restore_the_terminal() {
    let endings: [fn(&mut Terminal); 4] = [
        |terminal| _ = terminal.submit("/quit"),
        |terminal| _ = terminal.send("\x04"),
        |terminal| terminal.signal(Signal::SIGTERM),
        |terminal| terminal.signal(Signal::SIGHUP),
    ];
    for end in endings {
        let (world, _server) = scripted(vec![Step::text_then_hang("working")]);
        let mut terminal = Terminal::backstay(&world, &["go"]);
        terminal.wait_for("working");
        assert!(terminal.emulator().alternate_screen());
        end(&mut terminal);
        assert_eq!(terminal.exit_code(), 0);
        terminal.wait_until_restored();
    }
}

#[test]
fn a_closed_terminal_ends_the_program_and_its_stream() {
    let (world, server) = scripted(vec![Step::text_then_hang("working")]);
    let mut terminal = Terminal::backstay(&world, &["go"]);
    terminal.wait_for("working");
    terminal.close();
    assert!(terminal.exit_code() <= 1);
    eventually("the stream is closed", || server.hang_ups() == 1);
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_and_fg_takes_it_back() {
    let (world, _server) = scripted(Vec::new());
    let mut shell = world.program("bash");
    shell.args(["-mc", r#""$0"; echo "stopped with $?"; read -r; fg"#]).arg(binary());
    let mut terminal = Terminal::start(&world, &shell, 80, 24);
    terminal.wait_for("~/app");
    terminal.send("a draft\x1a").wait_for("stopped with 148");
    terminal.wait_until_restored();
    terminal.send(ENTER).wait_for("› a draft");
    terminal.send(" goes on").wait_for("› a draft goes on");
}

#[test]
fn ctrl_g_lends_the_terminal_to_the_editor() {
    let (mut world, _server) = scripted(Vec::new());
    let editor = world.write(
        "~/editor",
        r#"echo "editing $(cat "$1")"; read -r line; [ "$line" ] && echo "$line" > "$1""#,
    );
    world.set_env("EDITOR", format!("sh {}", editor.display()));
    let mut terminal = Terminal::backstay(&world, &[]);
    terminal.send("first\x07").wait_for("editing first");
    terminal.wait_until_restored();
    terminal.submit("second").wait_for("› second");
    terminal.send("\x07").wait_for("editing second");
    assert_has(&terminal.send(ENTER).wait_for("fix: set VISUAL"), "› second");
}

#[test]
fn too_much_from_the_editor_leaves_the_draft() {
    let (mut world, _server) = scripted(Vec::new());
    world.set_env("EDITOR", "truncate -s 5M");
    let mut terminal = Terminal::backstay(&world, &[]);
    assert_has(&terminal.send("first\x07").wait_for("the text is over 4 MB"), "› first");
}

#[test]
fn without_a_terminal_it_names_exec() {
    let (world, _server) = scripted(Vec::new());
    assert_has(&world.run(&["hello"]).fails(2), "exec");
}
