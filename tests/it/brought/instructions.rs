//! Instruction files with their imports and rules, the rules of Claude Code's settings, and `status`.

use serde_json::{Value, json};

use crate::daily::last_request;
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

#[test]
fn imports_are_followed_but_never_to_a_secret_or_out_of_the_project() {
    let mut world = World::new();
    let imports = "See @docs/rules.md, not `@docs/code.md`. @.env @~/diary.md @../diary.md @docs/gone.md @types/node";
    world.write("CLAUDE.md", imports);
    world.write("docs/rules.md", "imported-rule @deeper.md");
    world.write("docs/deeper.md", "deeper-rule @../CLAUDE.md");
    world.write("CLAUDE.local.md", "local-rule");
    world.write("~/.claude/CLAUDE.md", "own-rule @~/notes/style.md @.credentials.json");
    world.write("~/notes/style.md", "own-import");
    world.write(".claude/rules/all.md", "general-rule");
    world.write(
        ".claude/rules/web/ts.md",
        "---\npaths:\n  - \"src/**/*.{ts,tsx}\"\n---\nscoped-rule",
    );
    world.write("src/a/b.tsx", "");
    for file in ["docs/code.md", ".env", "~/diary.md", "~/.claude/.credentials.json"] {
        world.write(file, "made-up-value");
    }
    let mut talk = Talk::start(&mut world);
    talk.read("src/a/b.tsx").ok();
    talk.finish();
    let sent = last_request(&talk.server);
    for rule in [
        "imported-rule",
        "deeper-rule",
        "local-rule",
        "own-rule",
        "own-import",
        "general-rule",
        "scoped-rule",
    ] {
        assert_eq!(sent.matches(rule).count(), 1, "{rule} in {sent}");
    }
    assert_lacks(&sent, "made-up-value");
    assert_lacks(&talk.server.requests()[0].to_string(), "scoped-rule");
    assert_eq!(talk.notices().matches("docs/gone.md is left out").count(), 1, "{}", talk.notices());
    assert_has(&talk.notices(), "~/diary.md is left out: it leads out of the project");
}

#[test]
fn text_is_read_by_its_mark_and_other_bytes_are_shown_and_kept() {
    let mut world = World::new();
    let wide = "\u{feff}Prices are in £.\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    world.write("AGENTS.md", wide.collect::<Vec<u8>>());
    let file = world.write("price.c", b"// \xa35\nint a;\n");
    let mut talk = Talk::start(&mut world);
    assert_has(&talk.read("price.c").ok(), r"// \xa35");
    talk.edit("price.c", "int a", "int b").ok();
    talk.finish();
    assert_has(&last_request(&talk.server), "Prices are in £.");
    assert_eq!(std::fs::read(file).unwrap(), b"// \xa35\nint b;\n");
}

#[test]
fn claude_codes_rules_restrict_and_never_allow() {
    let mut world = World::new();
    let deny = ["Bash(git\u{a0}push:*)", "Read(./private/**)", "Edit(/docs/**)", "WebFetch"];
    let rules = json!({
        "permissions": {"deny": deny, "ask": ["Bash(touch *)"], "allow": ["Bash"]},
        "sandbox": {"filesystem": {"denyRead": ["~/", "./ledger"]}},
    });
    world.write(".claude/settings.json", rules.to_string());
    world.write("private/plan.txt", "made-up-value");
    world.write("~/.bashrc", "");
    let mut talk = Talk::start(&mut world);
    for line in [
        "true && git push origin",
        "cat private/plan.txt",
        "echo a > docs/a",
        "sed -i s/a/b/ docs/a",
        "rm docs/a",
        "cp a docs/",
        "cat ledger/a",
    ] {
        assert_has(&talk.shell(line).is("refused"), ".claude/settings.json denies");
    }
    talk.read("private/plan.txt").is("refused");
    talk.write("docs/a", "").is("refused");
    talk.call("fetch_url", json!({"url": "https://example.test/"})).is("refused");
    assert_lacks(&talk.call("search", json!({"pattern": "made-up"})).output, "plan.txt");
    assert_has(&talk.shell("touch a").refused("gated"), "asks about Bash(touch *)");
    talk.shell("echo a >> ~/.bashrc").refused("persistence");
    talk.shell("echo git push; cat docs/a || cd private").ok();
    talk.shell("cat plan.txt").is("refused");
    talk.finish();

    let mut user = User::start(&mut world);
    user.allow_call(Step::shell("touch a"), "asks about Bash(touch *)");
    assert!(world.path("a").exists());
    world.configure("tools.imported_rules = false");
    assert_has(&user.run("cat private/plan.txt"), "made-up-value");
}

#[test]
fn status_lists_all_that_was_found_and_why_any_is_left_out() {
    let world = World::new();
    world.configure("hooks.before_call = [{ command = 'guard', matcher = 'Bash' }]\nmcp.servers.db.command = 'db'");
    world.write("AGENTS.md", "a");
    world.write("CLAUDE.md", "b");
    world.write(
        "~/.claude/skills/deploy/SKILL.md",
        "---\ndescription: a\ndisable-model-invocation: true\n---\nb",
    );
    world.write(".claude/skills/deploy/SKILL.md", "a");
    world.write(".claude/skills/broken/SKILL.md", "---\nallowed-tools: [Read\n  a: b\n---");
    assert_has(&world.run(&["exec", "/broken"]).fails(2), "broken/SKILL.md is left out: line ");
    world.write(".claude/commands/git/fix.md", "a");
    world.write(".claude/commands/undo.md", "a");
    let hook = json!([{"hooks": [{"type": "command", "command": "say"}]}]);
    world.write(
        ".claude/settings.json",
        json!({"hooks": {"Stop": hook, "Notification": hook}}).to_string(),
    );
    world.write(".claude/settings.local.json", "{\"permissions\": ");
    let status = world.run(&["status"]).ok();
    for line in [
        "instructions\n  AGENTS.md\n  CLAUDE.md: left out: AGENTS.md takes its place",
        "deploy (~/.claude/skills/deploy/SKILL.md): only /deploy runs it",
        "deploy (.claude/skills/deploy/SKILL.md): left out: ~/.claude/skills/deploy/SKILL.md has its name",
        "broken (.claude/skills/broken/SKILL.md): left out: line ",
        "/git:fix (.claude/commands/git/fix.md)\n",
        "at the screen, /undo is Backstay's own",
        "before_call Bash: guard (your config)\n",
        "Stop: say (.claude/settings.json): left out: not trusted; `backstay hooks trust`",
        "Notification: say (.claude/settings.json): left out: Backstay has no such point",
        ".claude/settings.local.json: left out: ",
        "servers\n  db (your config)",
    ] {
        assert_has(&status, line);
    }
    let json: Value = serde_json::from_str(&world.run(&["status", "--json"]).ok()).unwrap();
    assert_eq!(
        json["commands"][0],
        json!({"name": "git:fix", "source": ".claude/commands/git/fix.md", "left_out": null, "notes": []})
    );
}
