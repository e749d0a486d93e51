//! The commands that ask first wherever they run, since they destroy what undo cannot reach: force
//! pushes, destructive database statements, and those in the user's `commands.ask`.
//! `assets/hazards.toml` lists them. A *carrier* is a program that runs its arguments as a command
//! somewhere else, and those are searched too.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::command::{Command, Line};
use super::exit::{Exit, Grant};
use super::patterns::Words;
use crate::protocol::ExitKind;

/// How far into a carrier's words its command may start.
const MAX_CARRIED: usize = 24;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/hazards.toml")).expect("the built-in table parses")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    carriers: Vec<String>,
    credential_readers: Vec<String>,
    database_clients: Vec<String>,
    statements: Vec<Statement>,
    commands: Vec<Hazard>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    has: String,
    unless: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hazard {
    what: String,
    reason: String,
    patterns: Vec<String>,
}

/// An exit for each hazard in the line. `own` are the user's patterns.
pub fn find(line: &Line, own: &[String]) -> Vec<Exit> {
    let carried: Vec<Command> = line.commands.iter().flat_map(carried).collect();
    let commands = || line.commands.iter().chain(&carried).filter(|it| !only_pretends(it));
    let occurs = |pattern: &String| commands().any(|command| Words(pattern).occurs_in(command));
    let known = TABLE.commands.iter().filter(|hazard| hazard.patterns.iter().any(occurs));
    let mut exits: Vec<Exit> = known.map(|it| exit(it.what.clone(), &it.reason)).collect();
    let is_client =
        |command: &Command| TABLE.database_clients.iter().any(|it| it == command.name());
    // A statement may reach its client through a pipe, so the whole line counts.
    if commands().any(is_client) && line.commands.iter().any(|it| destroys_data(&it.text())) {
        let what = "a destructive database statement".to_owned();
        exits.push(exit(what, "undo does not reach into a database"));
    }
    let all = || line.commands.iter().chain(&carried);
    let named = own.iter().filter(|pattern| all().any(|it| Words(pattern).occurs_in(it)));
    exits.extend(named.map(|it| exit(format!("a command like `{it}`"), "commands.ask names it")));
    exits
}

pub fn reads_credentials(line: &Line) -> bool {
    let occurs = |pattern: &String| line.commands.iter().any(|it| Words(pattern).occurs_in(it));
    // Another process's environment and memory lie there.
    TABLE.credential_readers.iter().any(occurs) || line.words.iter().any(|it| it.contains("/proc"))
}

pub fn exit(what: String, reason: &'static str) -> Exit {
    Exit::new(ExitKind::Destructive, Grant::Consent(what)).for_user(reason)
}

fn only_pretends(command: &Command) -> bool {
    command.name() == "git"
        && command
            .words
            .iter()
            .skip_while(|word| word.text != "push")
            .nth(1)
            .is_some_and(|word| ["--dry-run", "-n"].contains(&&*word.text))
        && !command.words.iter().any(|word| word.text == "--no-dry-run")
}

/// The commands that a carrier may run. Its own options are not known, so one may start at any word.
fn carried(command: &Command) -> Vec<Command> {
    if !TABLE.carriers.iter().any(|carrier| carrier == command.name()) {
        return Vec::new();
    }
    let starts = 1..command.words.len().min(MAX_CARRIED);
    let from = |at: usize| match &command.words[at].text {
        quoted if quoted.contains(' ') => Line::read(quoted).commands,
        _ => vec![Command { words: command.words[at..].to_vec(), ..Command::default() }],
    };
    starts.flat_map(from).collect()
}

fn destroys_data(text: &str) -> bool {
    static STATEMENTS: LazyLock<Vec<(Regex, Option<Regex>)>> = LazyLock::new(|| {
        let compile = |pattern: &String| {
            let mut builder = RegexBuilder::new(pattern);
            builder.case_insensitive(true).dot_matches_new_line(true);
            builder.build().expect("the built-in patterns compile")
        };
        TABLE
            .statements
            .iter()
            .map(|it| (compile(&it.has), it.unless.as_ref().map(compile)))
            .collect()
    });
    text.split(';').any(|statement| {
        STATEMENTS.iter().any(|(has, unless)| {
            has.is_match(statement) && !unless.as_ref().is_some_and(|it| it.is_match(statement))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_no_undo_reaches_is_found() {
        for (line, expected) in [
            ("git push -uf origin main", "a force push"),
            ("git -C a push --force-with-lease", "a force push"),
            ("git push origin +main", "a force push"),
            ("git push origin :old", "a push that deletes"),
            ("psql -c 'DROP TABLE users'", "statement"),
            ("echo 'delete from a' | sqlite3 app.db", "statement"),
            ("mysql <<E\nselect 1 where 1;\nupdate a set b = 1;\nE", "statement"),
            ("docker compose exec db psql -c 'truncate a'", "statement"),
            ("ssh db 'redis-cli FLUSHALL'", "statement"),
            ("mongosh --eval 'db.dropDatabase()'", "statement"),
            ("sudo -u postgres dropdb app", "database command"),
            ("bundle exec rails db:reset", "database command"),
            ("python manage.py flush", "database command"),
            ("cd infra && terraform -chdir=a destroy", "terraform destroy"),
            ("git push; git push -u origin a:b; git push --dry-run -f; git fetch -f", ""),
            ("git push --follow-tags; git stash push -u", ""),
            ("git commit -m 'drop table a; git push -f'; grep -r 'DELETE FROM' .", ""),
            ("psql -c 'select * from drops; update a set b = 1 where c'", ""),
            ("terraform plan; rails db:migrate", ""),
        ] {
            let exits = find(&Line::read(line), &["terraform destroy".into()]);
            let found: Vec<String> = exits.iter().map(|exit| format!("{:?}", exit.grant)).collect();
            let is_right = found.len() == usize::from(!expected.is_empty());
            assert!(is_right && found.concat().contains(expected), "{line}: {found:?}");
        }
    }
}
