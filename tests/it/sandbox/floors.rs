//! What would run later, outside the sandbox, stays read-only.

use crate::support::world::{World, assert_has, binary};

#[test]
fn gits_config_hooks_and_what_they_include_are_floors() {
    let world = World::new();
    for path in ["conf/extra.cfg", "tools/hooks/pre-push", "scripts/check.sh"] {
        world.write(path, "");
    }
    world.init_git();
    world.outside("git config include.path ../conf/extra.cfg; git config -f conf/extra.cfg core.hooksPath tools/hooks").ok();
    world.outside("ln -s ../../scripts/check.sh .git/hooks/pre-commit; git init -q nested").ok();
    for line in [
        "git config core.fsmonitor false",
        "touch .git/hooks/post-commit",
        "echo >> conf/extra.cfg",
        "touch tools/hooks/post-commit",
        "echo >> scripts/check.sh",
        "git -C nested config a.b c",
        "mv tools x && mv x tools",
        "mv .git x && cp -r x .git",
    ] {
        world.only_outside(line);
    }
}

#[test]
fn closing_a_folder_for_a_while_frees_no_floor() {
    let world = World::new();
    world.write("a/.vscode/tasks.json", "");
    world.init_git();
    assert_eq!(world.inside("chmod 0 .git a").stderr, "");
    world.only_outside("chmod 755 .git; echo >> .git/config");
    world.only_outside("chmod 755 a; echo >> a/.vscode/tasks.json");
}

#[test]
fn editor_configs_path_folders_and_our_own_files_are_floors() {
    let mut world = World::unregistered();
    world.set_env("XDG_CONFIG_HOME", world.path("xdg"));
    world.set_env("XDG_DATA_HOME", world.path("data"));
    world.run(&["project", "add"]).ok();
    for path in [
        ".vscode/tasks.json",
        "web/.claude/settings.json",
        ".mcp.json",
        ".envrc",
        "bin/tool",
        "xdg/autostart/a",
        ".venv/pyvenv.cfg",
        ".venv/bin/a",
        "node_modules/.bin/a",
    ] {
        world.write(path, "");
    }
    world.set_env(
        "PATH",
        format!(
            "{0}/bin:{0}/.venv/bin:{0}/node_modules/.bin:/usr/bin:/bin",
            world.project.display()
        ),
    );
    world.inside("touch .venv/bin/new node_modules/.bin/new").ok();
    for path in [
        ".vscode/new",
        "web/.claude/settings.json",
        ".mcp.json",
        ".envrc",
        "bin/new",
        "xdg/autostart/new",
        "xdg/backstay/config.toml",
        "data/backstay/new",
    ] {
        world.only_outside(&format!("echo >> {path}"));
    }
    world.only_outside("mv data x && mv x data");
    world.outside(&format!("cp '{}' own", binary().display())).ok();
    assert_has(&world.outside("./own sandbox run -- rm own").fails(1), "busy");
}

#[test]
fn a_pinned_folder_is_no_boundary_for_its_files() {
    let world = World::new();
    world.write("packages/a/.vscode/settings.json", "");
    world.write("packages/a/lib/x.js", "x");
    world.init_git();
    world.inside("git mv packages/a/lib lib && ln lib/x.js packages/a/x.js").ok();
}

#[test]
fn a_readonly_git_takes_no_commit() {
    let world = World::new();
    world.init_git();
    world.configure("[sandbox]\ngit = \"readonly\"\n");
    world.inside("touch a && git status && git log").ok();
    world.only_outside("git commit -qm second --allow-empty");
}

#[test]
fn a_planted_git_file_opens_no_other_folder() {
    let world = World::new();
    world.outside("git init -q ~/other").ok();
    world.inside("echo \"gitdir: $HOME/other/.git\" > .git").ok();
    world.run(&["project", "add"]).ok();
    world.only_outside("touch ~/o*/.git/new || { cd ~/o*/.git && touch new; }");
}
