//! The rules that `a` saves in a question about an exit.

use crate::call::assess::assessed::Assessed;
use crate::call::client::Client;
use crate::config::{self, Rule};
use crate::policy::exit::Exit;
use crate::policy::rules::in_words;
use crate::protocol::{Ask, Confirm, Level};
use crate::workspace::{Workspace, rules};

const EVERYWHERE: char = 'e';

/// None, unless rules would answer the whole question.
pub fn proposals(exits: &[Exit], assessed: &Assessed, workspace: &Workspace) -> Vec<Rule> {
    let may_save = assessed.found.takes_rules && !workspace.tainted;
    let each = exits.iter().map(|exit| rules::proposal(exit, workspace).filter(|_| may_save));
    let mut distinct = Vec::new();
    for rule in each.collect::<Option<Vec<Rule>>>().unwrap_or_default() {
        if !distinct.contains(&rule) {
            distinct.push(rule);
        }
    }
    distinct
}

/// What a rule is about, for the label of its key.
pub fn subject(rule: &Rule) -> String {
    match rule {
        Rule::Host { .. } => rule.address().unwrap_or_default(),
        Rule::Write { under: path, .. } | Rule::Socket { path } | Rule::Device { path } => {
            path.clone()
        }
    }
}

/// Shows the rules in words and asks once more. False goes back to the first question.
pub async fn save(client: &impl Client, mut rules: Vec<Rule>) -> bool {
    let workspace = client.conditions().workspace;
    let described = |rules: &[Rule]| {
        rules.iter().map(|rule| in_words(rule, &workspace.dirs)).collect::<Vec<_>>()
    };
    let has_scope = rules.iter().any(|rule| matches!(rule, Rule::Write { .. }));
    let facts = [
        ("effect", "any command gets this with no question and no review".to_owned()),
        ("saved in", workspace.dirs.show(&workspace.dirs.config_file())),
        ("to remove", "backstay sandbox allow".to_owned()),
    ];
    let question = Confirm {
        title: if rules.len() == 1 { "Save this rule?" } else { "Save these rules?" }.into(),
        action: described(&rules)
            .iter()
            .map(|rule| format!("always allow {rule}"))
            .collect::<Vec<_>>()
            .join("\n"),
        facts: facts.map(|(label, fact)| (label.to_owned(), fact)).into(),
        choices: has_scope
            .then(|| (EVERYWHERE, "save for every project".to_owned()))
            .into_iter()
            .collect(),
        yes: "save and run".into(),
        no: "go back".into(),
        ..Confirm::default()
    };
    let Some(answer) = client.ask(Ask::Confirm(question)).await.filter(|answer| answer.allow)
    else {
        return false;
    };
    for rule in &mut rules {
        if let (Rule::Write { project, .. }, Some(EVERYWHERE)) = (rule, answer.choice) {
            *project = None;
        }
    }
    if let Err(problem) = config::add_rules(&workspace.dirs, &rules) {
        client.notice(Level::Warning, format!("the rule was not saved: {problem}")).await;
        return false;
    }
    for rule in described(&rules) {
        client.notice(Level::Info, format!("saved a rule: {rule}")).await;
    }
    if let Err(problem) = client.refresh().await {
        client
            .notice(Level::Warning, format!("the rule applies from the next turn: {problem}"))
            .await;
    }
    true
}
