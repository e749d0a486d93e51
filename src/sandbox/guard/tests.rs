//! The guard's decisions as tables: the disk before a call, what was made during it, and what goes to
//! quarantine. No command runs, and a list of paths stands in for git's history.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::*;
use crate::planner::Planner;
use crate::planner::fixture::{MadeUpHome, state_in};

/// What is known of a call besides the files. Each list holds paths.
#[derive(Default)]
struct Call {
    before: &'static [&'static str],
    granted: &'static [&'static str],
    /// The floors that git was let to change.
    lifted: &'static [&'static str],
    /// The floors that the user allowed it to write as it ran.
    accepted: &'static [&'static str],
    /// By the journal, no command made these.
    users: &'static [&'static str],
    /// The user's history holds their new content.
    in_history: &'static [&'static str],
    tainted: bool,
}

#[track_caller]
fn check(call: Call, made: &[&str], quarantined: &[&str]) {
    let disk = MadeUpHome::new();
    let paths = |names: &[&str]| Vec::from_iter(names.iter().map(|name| disk.path(name)));
    disk.make(call.before);
    let mut workspace = disk.workspace();
    workspace.tainted = call.tainted;
    let (folder, store) = state_in(&workspace.dirs.data);
    let leftovers = folder.for_call();
    let mut planner = Planner::new(workspace, folder, store).unwrap();
    let mut look = || planner.view(&Scope::default(), None, &leftovers.path).unwrap();

    let plan = look().plan;
    let granted = paths(call.granted);
    let lifted = paths(call.lifted).into_iter().map(|floor| {
        let contents = Arc::new(read_contents(&floor, &plan));
        (floor, contents)
    });
    let activity = Activity {
        lifted: lifted.collect(),
        accepted: paths(call.accepted),
        ..Activity::default()
    };
    let baseline = Baseline {
        configs: granted_configs(&granted, &plan),
        plan,
        scope: Scope::default(),
        granted,
        with_secret_values: Vec::new(),
        tips: Tips(BTreeMap::new()),
        record: Ok(None),
        killed: None,
    };

    disk.make(made);
    let view = look();
    let vouch = &mut |files: &[(&PathBuf, &FileState)]| {
        let asked = files.iter().map(|(path, _)| (*path).clone());
        asked.filter(|path| paths(call.in_history).contains(path)).collect()
    };
    let is_users = |path: &Path| paths(call.users).iter().any(|known| known == path);
    let suspects = baseline.suspects(&view, &activity);
    let (planted, _) = baseline.examine(suspects, &view, &activity, vouch, false, &is_users);
    let planted = planted.into_iter().chain(baseline.harmful_configs(&view));
    assert_eq!(
        Vec::from_iter(planted.map(|it| view.workspace.show(&it.path))),
        quarantined,
        "{made:?}"
    );
}

#[test]
fn what_would_run_later_is_planted() {
    for (made, quarantined) in [
        (&["a/.envrc"][..], "a/.envrc"),
        (&[".vscode/tasks.json", ".vscode/launch.json"], ".vscode"),
        (&["new/.git/HEAD", "new/.git/hooks/pre-commit"], "new/.git/hooks/pre-commit"),
        (&["new/.git/HEAD", "new/.git/config = [core]\nfsmonitor=./run"], "new/.git/config"),
        (&[".git/commondir = ../elsewhere"], ".git/commondir"),
        (&["new/.git = gitdir: nowhere"], "new/.git"),
    ] {
        check(Call::default(), made, &[quarantined]);
    }
}

#[test]
fn what_runs_nothing_is_harmless() {
    for made in [
        &["src/main.rs", "Makefile"][..],
        &["node_modules/a/.vscode/tasks.json"],
        &["new/.git/HEAD", "new/.git/config = [core]\nbare=false", "new/.git/hooks/update.sample"],
    ] {
        check(Call::default(), made, &[]);
    }
}

#[test]
fn a_planted_link_or_config_goes_and_the_users_file_that_it_names_stays() {
    let call = || Call { before: &["tools/run"], ..Call::default() };
    check(call(), &[".envrc -> tools/run"], &[".envrc"]);
    check(
        call(),
        &["new/.git/HEAD", "new/.git/config = [core]\nhooksPath=../tools"],
        &["new/.git/config"],
    );
}

#[test]
fn a_change_that_no_command_could_make_or_that_was_allowed_stays() {
    check(Call { before: &[".envrc"], ..Call::default() }, &[".envrc = edited"], &[]);
    check(Call { granted: &[".envrc"], ..Call::default() }, &[".envrc", "a/.envrc"], &["a/.envrc"]);
    check(
        Call { accepted: &[".husky"], ..Call::default() },
        &[".husky/pre-push", ".envrc"],
        &[".envrc"],
    );
}

#[test]
fn the_journal_tells_the_users_new_file_unless_it_may_have_been_misled() {
    let call = || Call { users: &[".vscode/mine"], ..Call::default() };
    let made = [".vscode/mine", ".vscode/tasks.json"];
    check(call(), &made, &[".vscode/tasks.json"]);
    check(Call { tainted: true, ..call() }, &made, &[".vscode"]);
    check(Call { before: &[".vscode/"], lifted: &[".vscode"], ..call() }, &made, &made);
}

#[test]
fn in_a_lifted_floor_only_what_history_lacks_goes() {
    let call = || Call {
        before: &[".vscode/a", ".vscode/b", "notes"],
        lifted: &[".vscode"],
        in_history: &[".vscode/a", ".vscode/c"],
        ..Call::default()
    };
    check(call(), &[".vscode/b"], &[]);
    check(call(), &[".vscode/a = checked out", ".vscode/b = authored"], &[".vscode/b"]);
    // By its other name it could be changed after it has passed.
    check(call(), &[".vscode/c == notes"], &[".vscode/c"]);
}

#[test]
fn history_vouches_for_none_of_gits_own_files() {
    let call =
        Call { lifted: &[".git/hooks"], in_history: &[".git/hooks/pre-push"], ..Call::default() };
    check(call, &[".git/hooks/pre-push"], &[".git/hooks/pre-push"]);
}

#[test]
fn a_granted_git_config_may_gain_only_harmless_settings() {
    let call = || Call {
        before: &[".git/config = [core]\npager=less"],
        granted: &[".git/config"],
        ..Call::default()
    };
    check(call(), &[".git/config = [core]\npager=less\n[user]\nname=A"], &[]);
    check(call(), &[".git/config = [core]\npager=./run"], &[".git/config"]);
}
