//! A project's links and path dependencies open where they lead, if the user made them.

use super::{seen, seen_anew};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has};

const ALL: &str = "~/one/a ~/two/a ~/three/a ~/one/deep/.env";

fn with_neighbours() -> World {
    let world = World::new();
    for name in ["one", "two", "three"] {
        world.write(&format!("~/{name}/a"), format!("{name}\n"));
        world.write(&format!("~/{name}/package.json"), "{}");
    }
    world.write("~/one/deep/.env", "masked\n");
    world
}

#[test]
fn the_users_open_also_when_they_are_made_between_two_calls() {
    let mut world = with_neighbours();
    world.outside("ln -s ../one linked").ok();
    let mut talk = Talk::start(&mut world);
    assert_eq!(seen(&mut talk, ALL), "one\n");
    world.write("~/two/package.json", r#"{"dependencies": {"three": "link:../three"}}"#);
    world.write("web/package.json", r#"{"dependencies": {"two": "file:../../two"}}"#);
    assert_eq!(seen(&mut talk, ALL), "one\ntwo\nthree\n");
    talk.unread("echo >> web/package.json").ok();
    talk.finish();
    assert_eq!(seen_anew(&mut world, ALL), "one\ntwo\nthree\n");
}

#[test]
fn each_way_in_which_a_build_names_a_neighbour_opens_it() {
    let mut world = World::new();
    let home = world.path("~/");
    let home = home.display();
    let sources = [
        ("patch", ".cargo/config.toml", "[patch.a]\nb = { path = \"../patch\" }".to_owned()),
        ("cmake", "CMakeLists.txt", "add_subdirectory(${CMAKE_SOURCE_DIR}/../cmake b)".to_owned()),
        ("make", "Makefile", "CFLAGS = -I../make/include\ninclude ../rules.mk".to_owned()),
        ("dotnet", "a.csproj", r#"<ProjectReference Include="..\dotnet\Cargo.toml" />"#.to_owned()),
        ("all", "~/.cargo/config.toml", "[patch.a]\nb = { path = \"all/include\" }".to_owned()),
        ("named", "env/lib/python3.12/site-packages/a.pth", format!("{home}/named")),
        ("user", "~/.local/lib/python3.12/site-packages/a.pth", format!("{home}/user")),
        ("active", "~/envs/a/lib/python3.12/site-packages/a.pth", format!("{home}/active")),
    ];
    for (name, source, text) in &sources {
        world.write(source, text);
        world.write(&format!("~/{name}/include/a"), format!("{name}\n"));
        let sign_of_code = if *name == "make" { "include/a.h" } else { "Cargo.toml" };
        world.write(&format!("~/{name}/{sign_of_code}"), "");
    }
    world.write("~/rules.mk", "rules\n");
    world.write("~/unnamed/include/a", "unnamed\n");
    world.set_env("VIRTUAL_ENV", world.path("~/envs/a"));
    let files = sources.iter().map(|(name, ..)| format!("~/{name}/include/a ")).collect::<String>();
    assert_eq!(
        seen_anew(&mut world, &format!("{files} ~/rules.mk ~/unnamed/include/a")),
        "patch\ncmake\nmake\ndotnet\nall\nnamed\nuser\nactive\nrules\n"
    );
}

#[test]
fn npm_links_a_neighbours_program_and_cannot_change_its_mode() {
    let mut world = World::new();
    world.write(
        "~/ui/package.json",
        r#"{"name": "ui", "version": "1.0.0", "bin": {"ui": "cli.js"}}"#,
    );
    world.write("~/ui/cli.js", "#!/usr/bin/env node\nconsole.log('from ui')\n");
    world.write("package.json", r#"{"dependencies": {"ui": "file:../ui"}}"#);
    world.outside("chmod 755 ~/ui/cli.js").ok();
    let mut talk = Talk::start(&mut world);
    let line = "umask 022; npm install --offline --no-audit && node_modules/.bin/ui";
    assert_has(&talk.unread(line).ok(), "from ui");
    talk.unread("chmod 777 ../ui/cli.js").is("failed");
    assert_eq!(world.outside("stat -c %a ~/ui/cli.js").ok(), "755\n");
}

#[test]
fn a_workspace_above_the_project_opens_its_members_if_the_project_is_one() {
    let mut world = World::new();
    for member in ["app", "lib", "crates/core", "other"] {
        world.write(&format!("~/work/{member}/go.mod"), format!("{member}\n"));
    }
    let read = |world: &mut World| {
        let app = world.path("~/work/app");
        let line =
            "cd ..; cat lib/go.mod crates/core/go.mod other/go.mod Cargo.lock 2>/dev/null; true";
        world.run(&["sandbox", "run", "--workdir", &app.to_string_lossy(), "bash", "-c", line]).ok()
    };
    world.write("~/work/go.work", "use ./lib\n");
    assert_eq!(read(&mut world), "");
    world.write("~/work/go.work", "use (\n\t./app\n\t./lib\n)\n");
    assert_eq!(read(&mut world), "lib\n");
    world.write("~/work/Cargo.toml", "[workspace]\nmembers = [\"app\", \"crates/*\"]\n");
    world.write("~/work/Cargo.lock", "locked\n");
    assert_eq!(read(&mut world), "lib\ncrates/core\nlocked\n");
    let manifest = "[workspace.dependencies]\njsonwebtoken = \"9.3.0\"\n";
    world.write("~/work/Cargo.toml", manifest);
    let app = world.path("~/work/app");
    let cat = ["sandbox", "run", "--workdir", &app.to_string_lossy(), "cat", "../Cargo.toml"];
    assert_eq!(world.run(&cat).ok(), manifest);
}

#[test]
fn those_of_a_command_or_a_file_tool_open_nothing_in_any_conversation() {
    let mut world = with_neighbours();
    world.init_git();
    let mut talk = Talk::start(&mut world);
    talk.unread("ln -s ../one linked; git remote add near ~/three").ok();
    talk.write("package.json", r#"{"dependencies": {"two": "file:../two"}}"#).ok();
    assert_eq!(seen(&mut talk, ALL), "");
    talk.finish();
    world.outside("touch package.json").ok();
    assert_eq!(seen_anew(&mut world, ALL), "");
}

#[test]
fn nor_does_one_that_a_command_adds_within_an_installed_folder() {
    let mut world = with_neighbours();
    world.write("node_modules/@scope/a/index.js", "");
    world.write(".venv/lib/python3.12/site-packages/a.pth", "");
    let mut talk = Talk::start(&mut world);
    talk.unread("ln -s ~/one node_modules/@scope/b; echo ~/two >> .venv/lib/*/site-packages/a.pth")
        .ok();
    talk.finish();
    assert_eq!(seen_anew(&mut world, ALL), "");
}

#[test]
fn nor_does_one_that_a_killed_or_a_running_backstay_has_yet_to_judge() {
    let mut world = with_neighbours();
    let mut first = Talk::start(&mut world);
    first.job("ln -s ../one linked; read -r _; ln -s ../two more; echo made; sleep 999").ok();
    crate::support::world::eventually("the link", || world.path("linked").exists());
    assert_eq!(seen_anew(&mut world, ALL), "");
    first.call("job", serde_json::json!({"action": "input", "id": 1, "text": ""})).ok();
    crate::support::world::eventually("the second link", || world.path("more").exists());
    drop(first);
    assert_eq!(seen_anew(&mut world, ALL), "");

    world.outside("ln -s ../three users").ok();
    assert_eq!(seen_anew(&mut world, ALL), "three\n");
}

#[test]
fn what_a_strangers_repository_could_guess_stays_closed() {
    let mut world = World::new();
    for file in ["~/Documents/a", "~/.config/tool/a", "~/notes/a"] {
        world.write(file, "private\n");
    }
    world.outside("ln -s ../Documents docs; ln -s ../.config/tool state; ln -s .. home").ok();
    world.write("package.json", r#"{"dependencies": {"a": "file:../notes"}}"#);
    world.write("~/notes/Makefile", "");
    world.write("~/backup.tar.gz", "private\n");
    world.write("~/lib-1.2.tgz", "packed\n");
    world.outside("git init -q ~/notes").ok();
    world.write("Makefile", "all: ~/notes ~/backup.tar.gz ../lib-1.2.tgz ~/notes/a\n");
    let files = "docs/a state/a home/notes/a ~/backup.tar.gz ~/lib-1.2.tgz";
    assert_eq!(seen_anew(&mut world, files), "packed\n");
}
