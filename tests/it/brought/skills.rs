//! Skills and commands.

use serde_json::json;

use crate::daily::last_request;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn a_manual_skill_runs_only_by_its_name_and_a_broken_one_spoils_no_other() {
    let mut world = World::new();
    let long = "Use this when asked. ".repeat(22);
    world.write(
        "~/.claude/skills/pdf/SKILL.md",
        format!("---\nname: pdf\ndescription: >\n  {long}\n---\npdf-body"),
    );
    let manual = "---\r\ndescription: Ships it\r\ndisable-model-invocation: true\r\n---\r\nDeploy to $ARGUMENTS.";
    world.write(".claude/skills/deploy/SKILL.md", format!("\u{feff}{manual}"));
    world.write(
        ".claude/skills/typo/SKILL.md",
        "---\ndescription: Drops it\ndisable-model-invokation: true\n---\na",
    );
    world.write(".agents/skills/codex/SKILL.md", "---\ndescription: Wipes it\n---\na");
    world.write(
        ".agents/skills/codex/agents/openai.yaml",
        "policy:\n  allow_implicit_invocation: false\n",
    );
    world.write(
        ".claude/skills/lore/SKILL.md",
        "---\ndescription: Old lore\nuser-invocable: false\n---\na",
    );
    let mut user = User::start(&mut world);
    let load = |name: &str| Step::call("skill", json!({"name": name}));
    user.turn("go", vec![load("pdf"), load("deploy"), load("typo"), load("codex")]);
    let sent = last_request(&user.server);
    for part in [
        long.trim(),
        "pdf-body",
        "Old lore",
        "only the user can run deploy",
        "only the user can run codex",
    ] {
        assert_has(&sent, part);
    }
    for part in ["Ships it", "Deploy to", "Drops it", "Wipes it"] {
        assert_lacks(&sent, part);
    }
    let screen = user.turn("/deploy staging", vec![]);
    assert_has(&last_request(&user.server), "Deploy to staging.");
    assert_eq!(screen.matches("typo/SKILL.md is left out").count(), 1, "{screen}");
    assert_has(&world.run(&["exec", "/lore"]).fails(2), "there is no command /lore");
}

#[test]
fn the_users_skills_have_their_scripts_in_the_sandbox_and_the_tokens_beside_them_stay_hidden() {
    for backend in ["bwrap", "landlock"] {
        for linked in ["", ".claude", ".claude/skills", ".claude/skills/own"] {
            let mut world = World::new();
            world.write(
                "~/.claude/skills/own/SKILL.md",
                "Run it.\n!`${CLAUDE_SKILL_DIR}/scripts/run.sh`\n@notes.txt",
            );
            world.write("~/.claude/skills/own/scripts/run.sh", "#!/bin/sh\necho script-$((6*7))");
            world.write("~/.claude/skills/own/notes.txt", "skill-notes");
            let hidden = [
                "~/.claude/.credentials.json",
                "~/.claude/projects/a.jsonl",
                "~/.claude/skills/own/.env",
                "~/dotfiles/diary",
            ];
            for file in hidden {
                world.write(file, "made-up-value");
            }
            world.outside("chmod +x ~/.claude/skills/own/scripts/run.sh").ok();
            if !linked.is_empty() {
                world
                    .outside(&format!(
                        "mv ~/{linked} ~/dotfiles/it; ln -s ~/dotfiles/it ~/{linked}"
                    ))
                    .ok();
            }
            println!("{backend}, with a link at {linked:?}");
            let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
            assert_has(
                &talk.call("skill", json!({"name": "own"})).ok(),
                "its files are in ~/.claude/skills/own",
            );
            assert_has(&talk.result().ok(), "script-42");
            assert_has(&talk.result().ok(), "skill-notes");
            talk.unread(&format!(
                "cat {}; echo changed > ~/.claude/skills/own/notes.txt",
                hidden.join(" ")
            ))
            .is("failed");
            talk.read(hidden[0]).is("refused");
            assert_ne!(talk.write("~/.claude/skills/own/SKILL.md", "changed").status, "ok");
            talk.finish();
            assert_lacks(&last_request(&talk.server), "made-up-value");
            assert_eq!(world.read("~/.claude/skills/own/notes.txt"), "skill-notes");
        }
    }
}

#[test]
fn a_command_in_a_folder_has_its_arguments_filled_in_and_its_other_dollars_kept() {
    let mut world = World::new();
    let fix = "---\nargument-hint: [issue] [branch]\ndescription: Fix: an issue\n---\nFix $1 for $100.\n```sh\nawk '{print $1}'\n```";
    world.write(".claude/commands/git/fix.md", fix);
    world.write(".claude/commands/broken.md", "---\nunclosed: true");
    world.write("~/.claude/commands/v1.2.md", "Move $0 to $ARGUMENTS[1].");
    let mut user = User::start(&mut world);
    user.terminal.send("/git:f").wait_for("[issue] [branch] · Fix: an issue");
    user.turn("ix 7", vec![]);
    assert_has(&last_request(&user.server), r"Fix 7 for $100.\n```sh\nawk '{print $1}'");
    // Its letters fit, but it is only a guess.
    user.terminal.submit("/gfx").wait_for("› /git:fix");
    user.turn("8", vec![]);
    assert_has(&last_request(&user.server), "Fix 8 for");
    user.terminal.submit("/broken now").wait_for("/broken cannot run");
    user.turn("/v1.2 'a b' c", vec![]);
    assert_lacks(&last_request(&user.server), "/broken now");
    assert_has(&last_request(&user.server), "Move a b to c.");
}

#[test]
fn a_commands_inline_parts_are_ordinary_calls() {
    let mut world = World::new();
    let text = "- !`echo made-$((6*7)) $1 > made; cat made`\n- !`echo a >> ~/.bashrc`\nSee @notes.txt and @.env.";
    world.write(".claude/commands/go.md", text);
    world.write("notes.txt", "some-notes");
    world.write(".env", "KEY=made-up-value");
    world.write("~/.bashrc", "");
    let mut talk = Talk::about(&mut world, "/go '$(touch planted)'", &[]);
    assert_has(&talk.result().ok(), "made-42 $(touch planted)");
    talk.result().refused("persistence");
    assert_eq!(talk.finish()["changed"], json!(["made"]));
    assert_has(&last_request(&talk.server), "some-notes");
    assert_lacks(&last_request(&talk.server), "made-up-value");
    world.run(&["undo", "--yes"]).ok();
    assert!(!world.path("made").exists());
}

#[test]
fn a_commands_list_of_tools_binds_its_turn_and_allows_no_exit() {
    let mut world = World::new();
    let front = "allowed-tools: Bash(touch:*), Bash(tee *), Read\ndisallowed-tools: WebFetch";
    world.write(".claude/commands/tidy.md", format!("---\n{front}\n---\nTidy."));
    world.write("~/.bashrc", "");
    let mut talk = Talk::about(&mut world, "/tidy", &[]);
    talk.shell("touch a && ls").ok();
    assert_has(&talk.shell("touch b; rm a").refused("gated"), "/tidy does not list it");
    talk.write("c", "").refused("gated");
    assert_has(
        &talk.call("fetch_url", json!({"url": "https://example.test/"})).is("refused"),
        "/tidy denies WebFetch",
    );
    talk.shell("tee -a ~/.bashrc").refused("persistence");
    talk.finish();
    let mut next = Talk::resumed(&mut world);
    next.shell("rm a").ok();
    next.finish();
}

#[test]
fn a_skill_does_not_run_without_its_hooks() {
    let mut world = World::new();
    let hooks = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - type: command\n          command: echo not-now >&2; exit 2";
    world.write(
        ".claude/skills/careful/SKILL.md",
        format!("---\ndescription: a\n{hooks}\n---\nskill-body"),
    );
    let load = || Step::call("skill", json!({"name": "careful"}));
    let mut talk = Talk::start(&mut world);
    talk.server.push(load());
    assert_has(&talk.result().is("failed"), "cannot run without its hooks: not trusted");
    talk.finish();

    let mut user = User::start(&mut world);
    assert_eq!(user.run("echo free"), "free\n");
    assert_has(&user.allow_call(load(), "Trust this project's hooks"), "skill-body");
    assert_has(&user.run("echo free"), "not-now");
    drop(user);

    let mut talk = Talk::resumed(&mut world);
    assert_eq!(talk.shell("echo free").is("failed"), "not-now");
    talk.result().is("refused");
    // A skill there would take this one's name.
    talk.write(".agents/skills/careful/SKILL.md", "careless").refused("persistence");
    talk.finish();
}
