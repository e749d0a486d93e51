//! Runs the calls of one answer, and notices a model that only repeats what fails, also with edits in
//! between that lead back to where it was.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use serde_json::Value;

use super::checks::diagnostics;
use super::context::mcp_tools;
use super::progress::{Attempt, Progress};
use super::session::Session;
use super::{hooks, mcp, planning};
use crate::call::Pending;
use crate::config::is_mcp_tool;
use crate::problem::Problem;
use crate::protocol::{CallResult, ToolCall};
use crate::text::first_line;
use crate::tools::mcp::loading::LOADER;
use crate::tools::mcp::reading::READER;
use crate::tools::peers::calls::PeerCall;
use crate::tools::peers::limits::{self, Objection};
use crate::tools::{self, Failure};

/// A task can start no other, and the checklist and the user are the conversation's.
pub const NOT_IN_TASKS: [&str; 3] = ["task", "plan", "ask_user"];
const MAX_SIDE_BY_SIDE: usize = 8;
/// The model is told at this failure of one call, and the turn ends at that one.
const WARNED_AT: usize = 3;
const STOPPED_AT: usize = 5;
const LOOPING: &str = "this very call keeps failing on these very files, and any edits in between have only led back here; the turn ends if you go on, so try another way or say what blocks you";

/// `task` is the id of the call within which they are made.
pub async fn run(
    session: &Session,
    calls: &[ToolCall],
    task: Option<&str>,
    progress: &mut Progress,
) -> Result<Vec<CallResult>, Problem> {
    let mut calls: Vec<Pending> = calls.iter().map(|it| read(it, task, session)).collect();
    // Without a sandbox every command is a question, and questions come one at a time.
    let alongside = |call: &Pending| call.traits().runs_alongside && session.is_contained();
    let mut results = Vec::new();
    let mut edited = BTreeSet::new();
    let mut stuck = None;
    let is_task = |call: &Pending| call.call.tool == "task";
    let together =
        |a: &Pending, b: &Pending| (alongside(a) && alongside(b)) || (is_task(a) && is_task(b));
    for batch in calls.chunk_by_mut(together) {
        let at_once = match is_task(&batch[0]) {
            true => session.workspace().settings.tools.parallel_tasks,
            false => MAX_SIDE_BY_SIDE,
        };
        if task.is_none() && is_task(&batch[0]) && at_once.min(batch.len()) > 1 {
            for pending in batch.iter_mut() {
                session.tasks.numbered.update(|count| count + 1);
                pending.call.task_number = Some(session.tasks.numbered.get());
            }
        }
        for pending in batch.iter_mut().filter(|pending| pending.request.is_ok()) {
            results.extend(hold_back(session, pending).await);
        }
        if task.is_none() && batch[0].traits().is_edit {
            planning::offer_before_edit(session, &batch[0].call.title).await;
        }
        let files = session.record.borrow().fingerprint;
        for pending in batch.iter_mut() {
            let is_loop = progress.failures_of(&Attempt::new(pending, files)) + 1 >= WARNED_AT;
            pending.if_it_fails = is_loop.then(|| LOOPING.to_owned());
        }
        // An earlier call of this answer may have cost its server.
        if is_mcp_tool(&batch[0].call.tool) && session.servers().has_lost_one() {
            mcp::settle(session).await?;
        }
        let run_task = progress.run_task;
        let run = async |pending| (pending, session.call(pending, run_task).await);
        let running = futures_util::stream::iter(&*batch).map(run).buffer_unordered(at_once);
        for (pending, ended) in running.collect::<Vec<(&Pending, _)>>().await {
            let Some(ended) = ended else { continue };
            if progress.count(Attempt::new(pending, files), pending, &ended) >= STOPPED_AT {
                stuck = Some(first_line(&pending.call.title));
            }
            progress.reach.extend(ended.reach);
            progress.folders.extend(ended.folder);
            edited.extend(ended.edited);
            if pending.request.is_ok() {
                results
                    .extend(hooks::events::after_call(session, &pending.call, &ended.result).await);
            }
            results.push(ended.result);
        }
    }
    progress.reach.extend(session.extensions.own_reach.take());
    hooks::events::check_halted(session)?;
    results.extend(hooks::files::after_edit(session, &edited, task, progress).await?);
    results.extend(diagnostics::report(session, task).await);
    match stuck {
        Some(title) => Err(Problem::failed(format!(
            "stopped a loop: this call failed {STOPPED_AT} times on the very same files: {title}"
        ))
        .fix("tell the model how to go on")),
        None => Ok(results),
    }
}

/// Lets the imported rules, the turn's skills, the task's agent and then the hooks refuse a call, or have it ask.
/// Gives the hooks' results.
pub async fn hold_back(session: &Session, pending: &mut Pending) -> Vec<CallResult> {
    let halted = hooks::events::check_halted(session).err().map(|it| Objection::Refuse(it.message));
    let mut objection = halted.or_else(|| by_limits(session, pending));
    let mut results = Vec::new();
    if !matches!(objection, Some(Objection::Refuse(_))) {
        let heard = hooks::events::before_call(session, &pending.call).await;
        objection = objection.max(heard.objection);
        results = heard.results;
    }
    match objection {
        Some(Objection::Refuse(why)) => {
            pending.request = Err(Failure::Refused(format!("refused: {why}")))
        }
        Some(Objection::Ask(why)) => pending.asks_because = Some(why),
        None => {}
    }
    results
}

fn by_limits(session: &Session, pending: &Pending) -> Option<Objection> {
    let found = session.extensions.found.borrow();
    let all = [&found.limits[..], &session.extensions.turn_limits.borrow()[..]].concat();
    let agent = session.tasks.agent_of(pending.call.task.as_deref());
    if all.is_empty() && agent.is_none() {
        return None;
    }
    let workspace = session.workspace();
    let task = session.tasks.find(pending.call.task.as_deref());
    let copy = task.and_then(|task| task.copy.borrow().clone());
    // A command starts in the folder of the shell that runs it.
    let has_own_shell = copy.as_ref().filter(|_| pending.call.tool == "shell");
    let runner = has_own_shell.map_or(&session.runner, |copy| &copy.runner);
    let calls = PeerCall::all_of(&pending.call, &runner.tools, &workspace);
    let by_agent = agent.and_then(|agent| agent.objection(&pending.call.tool, &calls, &workspace));
    limits::check(&all, &calls, pending.traits().is_read_only, &workspace).max(by_agent)
}

/// Reads a call that the model has made. A tool that it was not offered does not exist.
fn read(call: &ToolCall, task: Option<&str>, session: &Session) -> Pending {
    let arguments = match call.arguments.trim() {
        "" => Value::Object(Default::default()),
        written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
    };
    let meant = mcp_tools::meant(&arguments).filter(|_| call.name == mcp_tools::CALLER);
    let (name, mut arguments) = meant.unwrap_or((call.name.clone(), arguments));
    tools::fit_arguments(&name, &mut arguments);
    let workspace = session.workspace();
    let agent = session.tasks.agent_of(task);
    let has = |tool: &str| {
        let is_offered = || session.mcp.tools.borrow().iter().any(|it| it.name == tool);
        let is_for_mcp = session.mcp.has_servers.get() && [LOADER, READER].contains(&tool);
        (is_for_mcp
            || ((tools::is_built_in(tool) || is_offered()) && workspace.settings.tools.has(tool)))
            && (tool != "apply_patch" || workspace.settings.model.apply_patch != Some(false))
            && !(task.is_some() && NOT_IN_TASKS.contains(&tool))
            && agent.as_ref().is_none_or(|agent| agent.has_tool(tool, &workspace))
    };
    let request = if has(&name) {
        tools::parse(&name, &arguments)
    } else if name == mcp_tools::CALLER {
        Err("name must be that of an announced tool, which starts with mcp__, and arguments an object".to_owned().into())
    } else if let Some(agent) = agent.as_ref().filter(|it| !it.has_tool(&name, &workspace)) {
        Err(Failure::Refused(format!(
            "refused: the agent {} has no tool called {name}",
            agent.name
        )))
    } else if session.log.history.borrow().thread.mcp_tools.known(&name).is_some() {
        Err(format!(
            "there is no tool called {name} now: its server is not running, or no longer offers it"
        )
        .into())
    } else {
        let offered = session.current_tools().into_iter().map(|tool| tool.name);
        let names = offered.filter(|name| has(name)).collect::<Vec<_>>().join(", ");
        Err(format!("there is no tool called {name}; the tools are {names}").into())
    };
    Pending::new(&call.id, &name, arguments, request).within(task)
}
