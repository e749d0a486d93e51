//! Runs a skill or a command: fills in its text, and sets up the limits, hooks and calls that it brings.

use std::path::Path;

use serde_json::json;

use super::context::mentions;
use super::extensions;
use super::session::Session;
use crate::problem::Problem;
use crate::protocol::{Event, ToolCall, slash};
use crate::tools::knowledge::{Document, REVIEW, VERIFY};
use crate::tools::peers::limits::{self, Limit};
use crate::tools::{Failure, Outcome};

/// The name and the arguments of a prompt such as `/review src`.
pub fn split(prompt: &str) -> Option<(&str, &str)> {
    let (name, arguments) = slash::split(prompt.strip_prefix('/')?);
    Some((name, arguments.trim_end()))
}

/// What a prompt that starts with a slash stands for.
pub enum Invoked {
    /// A command or a skill, for the model to follow.
    Instructions { source: String, text: String },
    /// With the brief for the fresh context.
    Review(String),
    /// With the test command, if one was named.
    Verify(String),
}

/// `None` unless the prompt names a command or a skill.
pub async fn by_user(session: &Session, prompt: &str) -> Result<Option<Invoked>, Problem> {
    let Some((name, arguments)) = split(prompt) else { return Ok(None) };
    let found = session.extensions.found.borrow().clone();
    if let Some(why) = found.shelf.broken().remove(name) {
        return Err(Problem::failed(format!("/{name} cannot run, since {why}")));
    }
    let Some(document) = found.shelf.for_user(name) else { return Ok(None) };
    let is_built_in = document.file.is_none();
    if is_built_in && name == VERIFY {
        return Ok(Some(Invoked::Verify(arguments.to_owned())));
    }
    let text = invoke(session, &format!("/{name}"), document, arguments, None).await?;
    Ok(Some(match is_built_in && name == REVIEW {
        true => Invoked::Review(text),
        false => Invoked::Instructions { source: format!("the command /{name}"), text },
    }))
}

/// The `skill` tool.
pub async fn by_model(
    session: &Session,
    name: &str,
    arguments: &str,
    task: Option<&str>,
) -> Outcome {
    let found = session.extensions.found.borrow().clone();
    let name = name.trim_start_matches('/');
    let Some((_, skill)) = found.shelf.all_for_model().find(|(known, _)| *known == name) else {
        let names: Vec<&str> = found.shelf.all_for_model().map(|(name, _)| name.as_str()).collect();
        return match found.shelf.for_user(name) {
            Some(_) => Failure::Refused(format!(
                "refused: only the user can run {name}, as /{name}; do not do its work another way"
            )),
            None => {
                format!("there is no skill called {name}; there are: {}", names.join(", ")).into()
            }
        }
        .into();
    };
    match invoke(session, &format!("the skill {name}"), skill, arguments, task).await {
        Ok(text) => Outcome::ok(text, "loaded"),
        Err(problem) => Failure::error(problem).into(),
    }
}

async fn invoke(
    session: &Session,
    title: &str,
    document: &Document,
    arguments: &str,
    task: Option<&str>,
) -> Result<String, Problem> {
    extensions::require_hooks(session, title, document.file.as_deref()).await?;
    let workspace = session.workspace();
    let inside = |path: &Path| workspace.inside(path).display().to_string();
    let folder = document.file.as_deref().and_then(Path::parent);
    let mut variables = vec![
        ("CLAUDE_PROJECT_DIR", inside(&workspace.project.path)),
        ("CLAUDE_SESSION_ID", session.log.conversation.clone()),
    ];
    variables.extend(folder.map(|folder| ("CLAUDE_SKILL_DIR", inside(folder))));
    let filled = document.fill(arguments, &variables).map_err(|why| {
        Problem::failed(format!("{title} cannot run: {why}"))
            .fix("put the text in a file, and name the file")
    })?;

    let own =
        document.rules.iter().map(|rule| Limit { source: title.to_owned(), rule: rule.clone() });
    let own: Vec<Limit> = own.collect();
    let binds_searches = limits::for_searches(&own).is_some();
    session.extensions.turn_limits.borrow_mut().extend(own);
    if binds_searches {
        session.refresh().await?;
    }
    if let Some(file) = document.file.as_ref().filter(|_| document.hooks.is_some()) {
        session.log.record(Event::Invoked { source: workspace.show(file) }).await;
    }

    // The calls stand among the model's own words, which are not covered later.
    let aliases = session.log.history.borrow().path_aliases.clone();
    let run =
        |line: &String| ToolCall::for_attachment("shell", &json!({"command": aliases.cover(line)}));
    let read = |mention: &String| {
        let mut bases = [workspace.folder.as_path()].into_iter().chain(folder);
        bases.find_map(|base| mentions::call_for(mention, base, &workspace, &aliases))
    };
    let calls = filled.commands.iter().map(run).chain(filled.mentions.iter().filter_map(read));
    session.with_inline_calls(task, |inline| inline.extend(calls));
    Ok(match folder.filter(|_| document.is_skill) {
        Some(folder) => format!("{}\n[its files are in {}]", filled.text, workspace.show(folder)),
        None => filled.text,
    })
}
