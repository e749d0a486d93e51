//! The hooks that get an event, and what their verdicts do at each point.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::agent::extensions;
use crate::agent::session::Session;
use crate::call::Pending;
use crate::problem::Problem;
use crate::protocol::{
    Ask, Call, CallResult, CallStatus, Confirm, EVENT_HOOK, Level, Mode, ToolCall,
};
use crate::text::clipped;
use crate::tools::hooks::call::HookCall;
use crate::tools::hooks::catalog::HookFile;
use crate::tools::hooks::event::{Dialect, EventHook, Occasion, Surroundings};
use crate::tools::hooks::verdict::Ruling;
use crate::tools::peers::limits::Objection;

/// How often hooks can send the model back to work in one turn.
const MAX_SENT_BACK: usize = 3;
/// The most bytes of a hook's command or error that a message quotes.
const MAX_QUOTED: usize = 300;
/// The shell's exit status.
const NOT_EXECUTABLE: i32 = 126;

/// What the hooks of one occasion have come to.
#[derive(Default)]
pub struct Heard {
    /// The strictest.
    pub objection: Option<Objection>,
    /// For the history of a task. The conversation's own has taken them as they were recorded.
    pub results: Vec<CallResult>,
}

pub async fn at_start(session: &Session) -> Result<(), Problem> {
    if let Some(source) = session.extensions.unheard_start.take() {
        run(session, Occasion::ConversationStart(source), None).await;
    }
    check_halted(session)
}

/// Fails if no model is to get these words of the user's.
pub async fn at_prompt(session: &Session, prompt: &str) -> Result<(), Problem> {
    let why = match run(session, Occasion::Prompt(prompt), None).await.objection {
        None => return Ok(()),
        Some(Objection::Ask(why)) if session.attached && sends_anyway(session, &why).await => {
            return Ok(());
        }
        Some(Objection::Ask(why) | Objection::Refuse(why)) => why,
    };
    Err(Problem::failed(format!("the prompt was not sent: {why}"))
        .fix("`backstay hooks list` shows your hooks"))
}

pub fn has_prompt_hooks(session: &Session) -> bool {
    !due(session, Occasion::Prompt(""), None).is_empty()
}

async fn sends_anyway(session: &Session, why: &str) -> bool {
    let question = Confirm {
        title: "Send the prompt all the same?".into(),
        action: why.to_owned(),
        yes: "send".into(),
        no: "do not send".into(),
        ..Confirm::default()
    };
    session.ask(Ask::Confirm(question)).await.is_some_and(|answer| answer.allow)
}

pub async fn before_call(session: &Session, call: &Call) -> Heard {
    run(session, Occasion::BeforeCall(call), call.task.as_deref()).await
}

/// Gives the reason, if a hook refuses what the user was about to be asked.
pub async fn at_question(session: &Session, call: &Call, exits: &[String]) -> Option<String> {
    // With no sandbox, a hook's own run is a question.
    if call.tool == "hook" {
        return None;
    }
    match run(session, Occasion::Question(call, exits), call.task.as_deref()).await.objection? {
        Objection::Refuse(why) => Some(why),
        Objection::Ask(_) => None,
    }
}

pub async fn after_call(session: &Session, call: &Call, result: &CallResult) -> Vec<CallResult> {
    if matches!(result.status, CallStatus::Refused | CallStatus::Interrupted) {
        return Vec::new();
    }
    run(session, Occasion::AfterCall(call, result), call.task.as_deref()).await.results
}

/// Tells whether the model is to go on. `sent_back` counts how often it was.
pub async fn at_turn_end(
    session: &Session,
    answer: &str,
    sent_back: &mut usize,
) -> Result<bool, Problem> {
    let occasion = Occasion::TurnEnd { answer, was_sent_back: *sent_back > 0 };
    let objects =
        matches!(run(session, occasion, None).await.objection, Some(Objection::Refuse(_)));
    check_halted(session)?;
    if objects && *sent_back == MAX_SENT_BACK {
        let text = format!(
            "a hook has sent the model back {MAX_SENT_BACK} times and still objects, so the turn ends"
        );
        session.log.notice(Level::Warning, text).await;
        return Ok(false);
    }
    *sent_back += usize::from(objects);
    Ok(objects)
}

pub fn check_halted(session: &Session) -> Result<(), Problem> {
    session.extensions.halted.borrow().clone().map_or(Ok(()), Err)
}

/// One after another, and all of them: one may only keep a log of what another blocks.
async fn run(session: &Session, occasion: Occasion<'_>, task: Option<&str>) -> Heard {
    let mut heard = Heard::default();
    for (hook, event) in due(session, occasion, task) {
        let command = &hook.hook.command;
        let id = format!("{EVENT_HOOK}{}", ToolCall::fresh_id());
        let arguments = json!({"command": command, "event": hook.point.event()});
        let call = Arc::new(HookCall::new(hook.clone(), event, &session.workspace()));
        let pending = Pending::new(&id, "hook", arguments, Ok(call.clone())).within(task);
        // Boxed, since a hook can run in the middle of a call.
        let ended = match occasion {
            // That call is still on its task's copy, which must not be merged under it.
            Occasion::Question(..) => {
                Box::pin(session.call_as(&session.caller_of(&pending.call, None), &pending)).await
            }
            _ => Box::pin(session.call(&pending, None)).await,
        };
        let Some(ended) = ended else { break };
        session.extensions.own_reach.borrow_mut().extend(ended.reach);
        if ended.result.status == CallStatus::Interrupted {
            break;
        }
        if let Some(text) = call.verdict().and_then(|verdict| verdict.for_user.clone()) {
            session.log.notice(Level::Info, text).await;
        }
        let ruling = call.verdict().map_or(Ruling::Missing, |verdict| verdict.ruling);
        let objection = heed(session, &hook, ruling, &ended.result).await;
        heard.objection = heard.objection.max(objection);
        heard.results.push(ended.result);
    }
    heard
}

/// Each hook with its event. A command that two files name runs once.
fn due(session: &Session, occasion: Occasion, task: Option<&str>) -> Vec<(EventHook, Value)> {
    let found = session.extensions.found.borrow();
    let history = session.log.history.borrow();
    let workspace = session.workspace();
    let around = Surroundings {
        workspace: &workspace,
        toolbox: &session.runner.tools,
        conversation: &session.log.conversation,
        turn: history.turns,
        model: session.models.borrow().model.name().to_owned(),
        mode: session.mode(),
    };
    let agents_file = session.tasks.agent_of(task).map(|agent| workspace.show(&agent.file));
    let applies = |file: &&HookFile| {
        extensions::runs(session, file)
            && (!file.has_owner
                || history.invoked.contains(&file.source)
                || agents_file.as_ref() == Some(&file.source))
    };
    let mut due: Vec<(EventHook, Value)> = Vec::new();
    for hook in found.hook_files.iter().filter(applies).flat_map(|file| &file.hooks) {
        let mut hook = hook.clone();
        // Plan mode and a rehearsal change nothing, but a guard must still have its say.
        hook.hook.outside &= !session.is_rehearsing() && around.mode != Mode::Plan;
        for event in hook.events(occasion, &around) {
            let is_same = |(known, its): &(EventHook, Value)| {
                (&known.hook.command, known.can_block, its)
                    == (&hook.hook.command, hook.can_block, &event)
            };
            if !due.iter().any(is_same) {
                due.push((hook.clone(), event));
            }
        }
    }
    due
}

async fn heed(
    session: &Session,
    hook: &EventHook,
    ruling: Ruling,
    result: &CallResult,
) -> Option<Objection> {
    // A reason goes into a refusal, which passes for our own words.
    let words = if result.hit.is_some() {
        "its reason may hold a prompt injection"
    } else {
        &result.output
    };
    let name = format!("the hook `{}`", clipped(&hook.hook.command, MAX_QUOTED));
    match ruling {
        Ruling::GoOn => None,
        Ruling::Error | Ruling::Missing => {
            let last = words.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            let fix = match hook.dialect {
                _ if result.exit_code == Some(0) && ruling == Ruling::Missing => {
                    "have it print its answer alone"
                }
                _ if result.exit_code == Some(NOT_EXECUTABLE) => "its script may need chmod +x",
                Dialect::Backstay => "it runs in the sandbox, unless it has outside = true",
                _ => {
                    "it runs in the sandbox here; copy it to your config with outside = true, or set hooks.imported = false"
                }
            };
            let cause = if result.summary.is_empty() {
                &clipped(last, MAX_QUOTED)
            } else {
                &result.summary
            };
            session.warn_once(format!("{name} has failed ({cause}); {fix}")).await;
            let may_guard = ruling == Ruling::Missing && hook.can_block;
            may_guard.then(|| {
                Objection::Ask(format!("{name} gave no verdict: {}", clipped(last, MAX_QUOTED)))
            })
        }
        Ruling::Ask => Some(Objection::Ask(format!("a hook asks: {words}"))),
        Ruling::Block => Some(Objection::Refuse(format!("a hook blocks it: {words}"))),
        Ruling::Stop => {
            let why = format!("a hook has stopped the turn: {words}");
            session.extensions.halted.replace(Some(Problem::failed(&why)));
            Some(Objection::Refuse(why))
        }
    }
}
