//! No tool shows a secret, and no tool writes a mark.

use serde_json::json;

use crate::support::server::{Api, KEY, ModelServer, Step};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

const MARK: &str = "[scrubbed: model key]";

fn provider_key() -> String {
    ["gh", "p_", &"a1B2c3".repeat(6)].concat()
}

#[test]
fn a_command_shows_no_spelling_of_a_known_value() {
    let mut world = World::new();
    world.write("notes", KEY);
    let mut talk = Talk::start(&mut world);
    for (line, shown) in [
        ("cat notes", MARK.to_owned()),
        ("od -An -v -w99 -tx1 notes", format!(" {MARK}\n")),
        ("head -c 9 notes; sleep 0.4; tail -c +10 notes", MARK.to_owned()),
        ("base64 -w 16 notes", format!("{MARK}\nU=\n")),
        ("sed s/-/%2D/g notes", MARK.to_owned()),
    ] {
        assert_eq!(talk.shell(line).ok(), shown, "{line}");
    }
    let across_the_cut = "head -c 7990 /dev/zero | tr '\\0' .; cat notes; seq 9000; cat notes";
    assert_lacks(&talk.shell(across_the_cut).ok(), &KEY[..8]);
    assert_eq!(talk.shell("grep -c 'scrubbed: model' $SCRATCH/output-1.log").ok(), "2\n");
    talk.shell("grep -f notes $SCRATCH/output-1.log").is("failed");

    talk.job("read; cat notes; echo; read").ok();
    assert_has(&talk.tell_job("go"), MARK);
    assert_lacks(&talk.shell("touch \"$(cat notes)\"; ls").ok(), KEY);
    talk.finish();
    assert_lacks(&json!([talk.server.requests(), talk.events]).to_string(), KEY);
}

#[test]
fn file_tools_show_no_part_of_a_secret_and_keep_line_numbers() {
    let mut world = World::new();
    let edge = |edge| format!("-----{edge} PRIVATE {}-----\n", "KEY");
    let private =
        [edge("BEGIN"), format!("{}\n", "Zm9v".repeat(16)).repeat(3), edge("END")].concat();
    let short = ".".repeat(290);
    let long = ".".repeat(1990);
    world.write("notes", format!("{short}{KEY}\n{long}{KEY}\n{private}last {}\n", provider_key()));
    let mut talk = Talk::start(&mut world);
    let whole = talk.read("notes").ok();
    assert_has(&whole, "3\t[scrubbed: private key]\n");
    assert_has(&whole, "8\tlast [scrubbed: key]\n");
    let page = talk.call("read_file", json!({"path": "notes", "offset": 5})).ok();
    let found = talk.call("search", json!({"pattern": "."})).ok();
    let missed = talk.edit("notes", &format!("{short}x"), "y").is("failed");
    for part in [&KEY[..8], "Zm9v", "a1B2"] {
        assert_lacks(&[&*whole, &page, &found, &missed].concat(), part);
    }
    assert_eq!(talk.call("search", json!({"pattern": &KEY[..9]})).ok(), "[no matches]");
    talk.edit("notes", "last", "final").ok();
    talk.finish();
    let stored = world.outside("cat ~/.local/share/backstay/backstay.db*").ok();
    assert_has(&stored, "final [scrubbed: key]");
    assert_lacks(&stored, &provider_key());
}

#[test]
fn a_mark_is_never_written_back() {
    let mut world = World::new();
    let real = format!("a = {}\n", provider_key());
    let seen = "a = [scrubbed: key]\n";
    world.write("settings", &real);
    world.write("manual", "It shows [scrubbed: key].\n");
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.write("settings", seen).is("refused"), "Use edit_file");
    assert_has(&talk.write("copy", seen).is("refused"), "content holds [scrubbed: key]");
    assert_has(&talk.edit("settings", seen, "").is("refused"), "old holds");
    assert_has(&talk.edit("settings", "a = ", seen).is("refused"), "new holds");
    assert_has(&talk.shell(&format!("echo '{seen}' > settings")).is("refused"), "command holds");
    assert_eq!(world.read("settings"), real);
    talk.edit("settings", "a = ", "b = ").ok();
    assert_eq!(world.read("settings"), real.replacen('a', "b", 1));
    talk.edit("manual", "shows [scrubbed: key]", "prints [scrubbed: key]").ok();
    talk.write("manual", "See [scrubbed: key].\n").ok();
}

#[test]
fn a_pasted_value_reaches_neither_the_model_nor_the_log() {
    let mut world = World::new();
    let server = ModelServer::start(Api::Chat, vec![Step::shell("touch a"), Step::text("done")]);
    server.attach(&mut world);
    world.run(&["exec", &format!("is {KEY} valid?")]).ok();
    assert_has(&json!(server.requests()).to_string(), &format!("is {MARK} valid?"));
    assert_eq!(world.outside(&format!("grep -rl {KEY} ~")).stdout, "");
}
