//! Adds and removes `[[sandbox.allow]]` entries in the config file, and leaves the rest as the user wrote it.

use serde::Serialize;
use toml_edit::{Array, Document, DocumentMut};

use super::dirs::Dirs;
use super::rules::Rule;
use super::{edit, parse};
use crate::problem::Problem;

/// Appends the rules that the file lacks.
pub fn add_rules(dirs: &Dirs, rules: &[Rule]) -> Result<(), Problem> {
    rules.iter().try_for_each(|rule| {
        rewrite(dirs, |text, all| {
            if all.contains(rule) {
                return vec![text.to_owned()];
            }
            all.push(rule.clone());
            let keys = toml::to_string(rule).unwrap_or_default();
            let gap = ["", "\n", "\n\n"][usize::from(!text.is_empty())
                + usize::from(!text.is_empty() && !text.ends_with('\n'))];
            let table = format!("{gap}[[sandbox.allow]]\n{keys}");
            let table = if text.contains("\r\n") { table.replace('\n', "\r\n") } else { table };
            let inline = rule.serialize(toml_edit::ser::ValueSerializer::new()).ok();
            [format!("{text}{table}")]
                .into_iter()
                .chain(in_list(text, |list| list.extend(inline)))
                .collect()
        })
    })
}

/// Removes the rule at `index`, if it is still `expected`.
pub fn remove_rule(dirs: &Dirs, index: usize, expected: &Rule) -> Result<(), Problem> {
    rewrite(dirs, |text, all| {
        if all.get(index) != Some(expected) {
            return Vec::new();
        }
        all.remove(index);
        without_table(text, index)
            .into_iter()
            .chain(in_list(text, |list| drop(list.remove(index))))
            .collect()
    })
}

/// `change` edits the list of rules, and offers candidates for the file's new text, since TOML has
/// several ways to write a list of tables. The first candidate that parses to exactly the edited
/// settings is written.
fn rewrite(
    dirs: &Dirs,
    change: impl FnOnce(&str, &mut Vec<Rule>) -> Vec<String>,
) -> Result<(), Problem> {
    let shown = dirs.show(&dirs.config_file());
    edit::update(dirs, |old| {
        let mut settings = parse::parse(old).map_err(|fault| fault.in_file(&shown))?;
        let body = old.trim_start_matches('\u{feff}');
        let texts = change(body, &mut settings.sandbox.allow);
        let fitting =
            texts.into_iter().find(|text| parse::parse(text).is_ok_and(|new| new == settings));
        fitting.map(|text| format!("{}{text}", &old[..old.len() - body.len()])).ok_or_else(|| {
            Problem::failed(format!("the rules in {shown} have changed meanwhile")).fix("try again")
        })
    })
}

/// For rules that are written as a list of inline tables.
fn in_list(text: &str, change: impl FnOnce(&mut Array)) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let sandbox = document.get_mut("sandbox")?.as_table_like_mut()?;
    change(sandbox.entry("allow").or_insert(toml_edit::value(Array::new())).as_array_mut()?);
    Some(document.to_string())
}

/// Takes out the table's own lines, and no comment around them.
fn without_table(text: &str, index: usize) -> Option<String> {
    let document = Document::parse(text).ok()?;
    let table = document.get("sandbox")?.get("allow")?.as_array_of_tables()?.get(index)?;
    let header = table.span().map(|span| span.start..span.start + 1);
    let spans: Vec<_> = table.iter().filter_map(|(_, value)| value.span()).chain(header).collect();
    let mut end = 0;
    let kept = text.split_inclusive('\n').filter(|line| {
        let start = end;
        end += line.len();
        !spans.iter().any(|span| span.start < end && start < span.end)
    });
    Some(kept.collect())
}

#[cfg(test)]
mod tests {
    use super::add_rules;
    use super::remove_rule;
    use crate::config::dirs::Dirs;
    use crate::config::parse;
    use crate::config::rules::*;

    #[test]
    fn a_rule_comes_and_goes_in_any_layout_and_comments_stay() {
        let rule = Rule::Write { under: "~/a \"b\"".into(), project: None };
        for old in [
            "",
            "# mine\n[sandbox]\nenv = 'clean' # why\n[network]\n# last",
            "\u{feff}# mine\r\nsandbox.env = 'clean'\r\n",
            "sandbox = { env = 'clean' } # mine\n",
            "[sandbox]\nallow = [] # mine\n",
            "# mine\n[[sandbox.allow]]\nkind = 'host'\nhost = '::1'\nport = 1\n# after\n",
        ] {
            let home = tempfile::tempdir().unwrap();
            let dirs = Dirs::under(home.path());
            std::fs::create_dir_all(&dirs.config).unwrap();
            std::fs::write(dirs.config_file(), old).unwrap();
            let text = || std::fs::read_to_string(dirs.config_file()).unwrap();
            let before = parse::parse(old).unwrap().sandbox.allow;
            add_rules(&dirs, &[rule.clone(), rule.clone()]).unwrap();
            assert_eq!(
                parse::parse(&text()).unwrap().sandbox.allow,
                [before.clone(), vec![rule.clone()]].concat()
            );
            assert!(remove_rule(&dirs, before.len() + 1, &rule).is_err());
            remove_rule(&dirs, before.len(), &rule).unwrap();
            assert_eq!(parse::parse(&text()).unwrap().sandbox.allow, before);
            assert_eq!(text().matches('#').count(), old.matches('#').count(), "{}", text());
        }
    }
}
