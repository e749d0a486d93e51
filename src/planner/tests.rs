//! Plans as tables: what is on the disk, what differs from a usual call, and what a command gets at each path.

use Gets::*;

use super::fixture::{MadeUpHome, state_in};
use super::*;
use crate::config::GitMode;
use crate::policy::region::Presence;
use crate::store::Project;
use crate::workspace::Registration;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Gets {
    Write,
    Read,
    /// It lies in a closed folder, and nothing opens it.
    Closed,
    Floor,
    /// A floor that is not there, so that no mount but only the guard protects it.
    AbsentFloor,
    /// Read-only, and shown without its tokens.
    Redacted,
    Mask,
    Secret,
}

/// A call that may write, in the registered project of a made-up home.
struct Call<'a> {
    disk: &'a MadeUpHome,
    workspace: Workspace,
    scope: Scope,
}

impl Call<'_> {
    fn grant(&mut self, kind: fn(PathBuf) -> Grant, name: &str) {
        self.scope.grants.push(kind(self.disk.path(name)));
    }

    fn register(&mut self, name: &str) {
        let project = Project { path: self.disk.path(name), git_dirs: Vec::new() };
        self.workspace.other_projects.push(project);
    }
}

const TOKEN: &str = "ghp_R4nd0mMadeUpT0kenF0rTests0123456789ab";

#[track_caller]
fn check(entries: &[&str], change: impl FnOnce(&mut Call), expected: &[(&str, Gets)]) {
    let disk = MadeUpHome::new();
    disk.make(entries);
    let mut call = Call { disk: &disk, workspace: disk.workspace(), scope: Scope::default() };
    change(&mut call);
    let mut planner = planner_of(call.workspace);
    check_next_plan(&mut planner, &disk, &call.scope, expected);
}

fn planner_of(workspace: Workspace) -> Planner {
    let (folder, store) = state_in(&workspace.dirs.data);
    Planner::new(workspace, folder, store).unwrap()
}

#[track_caller]
fn check_next_plan(
    planner: &mut Planner,
    disk: &MadeUpHome,
    scope: &Scope,
    expected: &[(&str, Gets)],
) {
    let call = planner.folder.for_call();
    let plan = planner.view(scope, None, &call.path).unwrap().plan;
    let found = expected.iter().map(|(name, _)| (*name, gets(&plan, &disk.path(name))));
    assert_eq!(Vec::from_iter(found), expected);
}

fn gets(plan: &Plan, path: &Path) -> Gets {
    let region = plan.at(path).1;
    match region.access {
        Access::Write => Write,
        Access::Read if plan.is_closed(path) => Closed,
        Access::Read => Read,
        Access::Floor if region.presence == Presence::Absent => AbsentFloor,
        Access::Floor if region.is_redacted_floor() => Redacted,
        Access::Floor => Floor,
        Access::Redacted => Redacted,
        Access::Mask => Mask,
        Access::Secret => Secret,
    }
}

fn as_usual(_: &mut Call) {}

#[test]
fn only_the_write_roots_are_writable() {
    let disk = ["src/a.rs", "~/code/lib/a.rs", "~/out/a"];
    check(
        &disk,
        as_usual,
        &[
            ("src/a.rs", Write),
            ("new", Write),
            ("/usr/bin", Read),
            ("~/code/lib/a.rs", Closed),
            ("~/out/a", Closed),
        ],
    );
    check(
        &disk,
        |it| it.workspace.settings.sandbox.write_roots.push("~/out".into()),
        &[("~/out/a", Write), ("~/code/lib/a.rs", Closed)],
    );
    check(
        &disk,
        |it| it.workspace.registration = Registration::Unregistered,
        &[("src/a.rs", Read)],
    );
}

#[test]
fn another_project_is_readable_and_writable_once_a_call_names_it() {
    let disk = ["~/code/lib/a.rs", "~/code/lib/.env"];
    check(
        &disk,
        |it| it.register("~/code/lib"),
        &[("~/code/lib/a.rs", Read), ("~/code/lib/.env", Mask)],
    );
    let names_it = |it: &mut Call| {
        it.register("~/code/lib");
        it.scope.named.push(it.disk.path("~/code/lib/a.rs"));
    };
    check(&disk, names_it, &[("~/code/lib/a.rs", Write), ("~/code/lib/.env", Mask)]);
}

#[test]
fn plan_mode_makes_the_roots_read_only_and_keeps_the_masks() {
    let plan_mode = |it: &mut Call| {
        it.workspace.settings.sandbox.write_roots.push("~/out".into());
        it.scope.read_only = true;
    };
    check(
        &["src/a.rs", ".env", "~/out/a"],
        plan_mode,
        &[("src/a.rs", Read), ("~/out/a", Read), (".env", Mask)],
    );
}

#[test]
fn names_make_masks() {
    let expected = [
        (".env", Mask),
        ("web/.env.local", Mask),
        ("tls/server.key", Mask),
        (".aws/config", Mask),
        (".env.example", Write),
        ("node_modules/a/test.pem", Write),
        ("data.db", Write),
    ];
    let disk = expected.map(|(name, _)| name);
    check(&disk, as_usual, &expected);
    let configured = |it: &mut Call| {
        it.workspace.settings.sandbox.mask.push("*.db".into());
        it.workspace.settings.sandbox.unmask.push("*.key".into());
    };
    check(&disk, configured, &[("data.db", Mask), ("tls/server.key", Write), (".env", Mask)]);
}

#[test]
fn contents_and_second_names_make_masks() {
    check(
        &[
            &format!("local.yaml = token: {TOKEN}"),
            "plain.yaml = port: 80",
            ".env",
            "copy.txt == .env",
            "~/.ssh/id_rsa",
            "key.txt == ~/.ssh/id_rsa",
        ],
        as_usual,
        &[("local.yaml", Mask), ("plain.yaml", Write), ("copy.txt", Mask), ("key.txt", Mask)],
    );
}

#[test]
fn what_runs_later_is_a_floor() {
    check(
        &[
            ".vscode/tasks.json",
            "a/b/.envrc",
            "tools/rc",
            ".exrc -> tools/rc",
            "vendor/a/.envrc",
            "Makefile",
        ],
        as_usual,
        &[
            (".vscode/tasks.json", Floor),
            (".vscode/new", Floor),
            ("a/b/.envrc", Floor),
            ("tools/rc", Floor),
            ("vendor/a/.envrc", Write),
            ("Makefile", Write),
        ],
    );
    let on_path = |it: &mut Call| it.workspace.variables.set("PATH", it.disk.path("bin"));
    check(&["bin/tool"], on_path, &[("bin/tool", Floor)]);
}

#[test]
fn gits_control_files_are_floors_and_its_data_is_not() {
    check(
        &[],
        as_usual,
        &[
            (".git/config", Floor),
            (".git/hooks/pre-commit", Floor),
            (".git/HEAD", Write),
            (".git/objects/ab", Write),
        ],
    );
    check(
        &[
            ".git/config = [core]\nhooksPath=hooks\n[include]\npath=../shared.cfg",
            "hooks/",
            "shared.cfg = [user]",
            ".git/modules/a/b/config = [core]",
            "clone/.git/config = [core]",
        ],
        as_usual,
        &[
            ("hooks/pre-push", Floor),
            ("shared.cfg", Floor),
            (".git/modules/a/b/config", Floor),
            ("clone/.git/config", Floor),
        ],
    );
    let with_login =
        format!(".git/config = [remote \"origin\"]\nurl=https://me:{TOKEN}@git.test/a");
    check(&[&with_login], as_usual, &[(".git/config", Redacted)]);
    check(
        &["a.rs"],
        |it| it.workspace.settings.sandbox.git = GitMode::Readonly,
        &[(".git/HEAD", Floor), ("a.rs", Write)],
    );
}

#[test]
fn a_floor_that_goes_by_path_is_known_before_it_exists() {
    check(
        &[".git/config = [core]\nhooksPath=hooks"],
        as_usual,
        &[
            ("hooks/pre-push", AbsentFloor),
            (".git/commondir", AbsentFloor),
            ("~/.bashrc", AbsentFloor),
            (".vscode/tasks.json", Write),
        ],
    );
}

#[test]
fn the_home_is_closed_but_for_what_tools_need() {
    let disk = [
        "~/notes/a",
        "~/notes/.env",
        "~/.ssh/id_rsa",
        "~/.ssh/known_hosts",
        "~/cross/bin/cc",
        "~/cross/lib/a",
        &format!("~/.npmrc = //registry.test/:_authToken={TOKEN}"),
    ];
    check(
        &disk,
        as_usual,
        &[
            ("~/notes/a", Closed),
            ("~/cross/bin/cc", Closed),
            ("~/.ssh/id_rsa", Secret),
            ("~/.ssh/known_hosts", Read),
            ("~/.npmrc", Redacted),
            ("~/.local/share/backstay", Secret),
        ],
    );
    check(
        &disk,
        |it| it.workspace.variables.set("PATH", it.disk.path("~/cross/bin")),
        &[("~/cross/lib/a", Read), ("~/notes/a", Closed)],
    );
    check(
        &disk,
        |it| it.workspace.settings.sandbox.read_roots.push("~/notes".into()),
        &[("~/notes/a", Read), ("~/notes/.env", Mask)],
    );
}

#[test]
fn a_manifest_opens_a_package_and_no_other_folder() {
    check(
        &[
            "Cargo.toml = a={path=\"../lib\"}\nb={path=\"../diary\"}",
            "~/code/lib/Cargo.toml",
            "~/code/diary/monday",
        ],
        as_usual,
        &[("~/code/lib/Cargo.toml", Read), ("~/code/diary/monday", Closed)],
    );
}

#[test]
fn a_grant_opens_its_own_path_and_no_other() {
    let disk = [
        ".env",
        "web/.env",
        ".envrc",
        ".vscode/a",
        "~/notes/a",
        "~/notes/.env",
        "~/notes/.envrc",
        "~/other/a",
    ];
    check(&disk, |it| it.grant(Grant::Read, ".env"), &[(".env", Floor), ("web/.env", Mask)]);
    check(&disk, |it| it.grant(Grant::Write, ".env"), &[(".env", Write), ("web/.env", Mask)]);
    check(&disk, |it| it.grant(Grant::Write, ".envrc"), &[(".envrc", Write), (".vscode/a", Floor)]);
    check(
        &disk,
        |it| it.grant(Grant::Open, "~/notes"),
        &[("~/notes/a", Read), ("~/notes/.env", Mask), ("~/other/a", Closed)],
    );
    check(
        &disk,
        |it| it.grant(Grant::Write, "~/notes"),
        &[
            ("~/notes/a", Write),
            ("~/notes/.env", Mask),
            ("~/notes/.envrc", Floor),
            ("~/other/a", Closed),
        ],
    );
}

#[test]
fn a_later_plan_follows_the_disk() {
    let disk = MadeUpHome::new();
    disk.make(&[".aws/config", ".envrc"]);
    let mut planner = planner_of(disk.workspace());
    let scope = Scope::default();
    check_next_plan(&mut planner, &disk, &scope, &[(".aws/config", Mask), (".envrc", Floor)]);

    disk.make(&["new/.env", "new/.vscode/a"]);
    std::fs::remove_file(disk.path(".envrc")).unwrap();
    std::fs::rename(disk.path(".aws"), disk.path("moved")).unwrap();
    let expected =
        [("new/.env", Mask), ("new/.vscode/a", Floor), (".envrc", Write), ("moved/config", Mask)];
    check_next_plan(&mut planner, &disk, &scope, &expected);
}
