//! The `task` tool: a fresh context whose calls take the same path, in the same turn.

use futures_util::future::LocalBoxFuture;

use super::context::history::History;
use super::context::{compaction, prompt};
use super::model_loop::{self, Dialogue, Next};
use super::progress::Progress;
use super::session::Session;
use super::unfinished::Unfinished;
use super::{batch, mcp, stream};
use crate::call::Pending;
use crate::model::Request;
use crate::problem::{Cause, Problem};
use crate::protocol::{
    Call, CallResult, CallStatus, Event, Purpose, Reply, Stop, ToolCall, ToolSpec,
};
use crate::text::counted;
use crate::tools::Outcome;

const MAX_STEPS: usize = 100;
const MAX_REPORT: usize = 32 << 10;
const REVIEWERS_TOOLS: [&str; 5] = ["shell", "read_file", "search", "list_files", "find_symbol"];
const BRIEF: &str = "<backstay>Another assistant has handed you this task, and is not the user. Do just that, and end with a full report: it sees only your last message.</backstay>";

pub fn run<'a>(
    session: &'a Session,
    call: &'a Call,
    prompt: &'a str,
) -> LocalBoxFuture<'a, Outcome> {
    Box::pin(async move {
        let mut progress = Progress::default();
        let mut task = Task::new(session, &call.id, prompt);
        let outcome = match model_loop::run(session, &mut task, &mut progress).await {
            _ if session.stop().is_cancelled() => Outcome::with_status(
                CallStatus::Interrupted,
                "interrupted by the user; it may be done in part",
            ),
            Ok(()) => Outcome::ok(task.report, counted(task.calls_made, "call")),
            Err(problem) => {
                let mut output =
                    format!("the task ended early, and may be done in part: {}", problem.message);
                if !task.report.is_empty() {
                    output += &format!("\nIts last words:\n{}", task.report);
                }
                Outcome::with_status(CallStatus::Failed, output)
            }
        };
        Outcome { reach: progress.reach, ..outcome }
    })
}

/// A task that no call has asked for, and that has only the tools that look. It starts with the result of
/// `attachment`. Gives its report.
pub async fn review(
    session: &Session,
    brief: &str,
    attachment: Pending,
    turn: &mut Progress,
) -> Result<String, Problem> {
    let id = ToolCall::fresh_id();
    let mut task = Task::new(session, &id, brief);
    task.tools.retain(|tool| REVIEWERS_TOOLS.contains(&&*tool.name));
    let made = ToolCall::for_attachment(&attachment.call.tool, &attachment.call.arguments);
    let made = ToolCall { id: attachment.call.id.clone(), ..made };
    task.history.apply(&Event::Reply { reply: Reply::of_calls(&[made]) });
    let ended = session.call(&attachment.within(Some(&id)), None).await;
    task.take_results(Vec::from_iter(ended.map(|it| it.result)));
    let mut progress = Progress::default();
    let ran = model_loop::run(session, &mut task, &mut progress).await;
    turn.reach.extend(progress.reach);
    ran.map(|()| task.report)
}

struct Task<'a> {
    session: &'a Session,
    /// The id within which its calls are made.
    id: &'a str,
    /// It is not stored, and the conversation's model never sees it.
    history: History,
    tools: Vec<ToolSpec>,
    steps: usize,
    calls_made: usize,
    /// The text of its last answer.
    report: String,
}

impl<'a> Task<'a> {
    fn new(session: &'a Session, id: &'a str, prompt: &str) -> Self {
        let mut history = History::default();
        history.path_aliases = session.log.history.borrow().path_aliases.clone();
        history.apply(&Event::TurnStarted { turn: 1, prompt: format!("{prompt}\n\n{BRIEF}") });
        // The conversation has worked since, so git's state is out of date.
        let bearings = session.bearings.borrow().told.as_ref().map(|text| {
            Vec::from_iter(text.lines().filter(|line| !line.starts_with("Git: "))).join("\n")
        });
        bearings.into_iter().for_each(|text| history.apply(&Event::Bearings { text }));
        let mut tools = session.current_tools();
        tools.retain(|tool| !batch::NOT_IN_TASKS.contains(&&*tool.name));
        Self { session, id, history, tools, steps: 0, calls_made: 0, report: String::new() }
    }
}

impl Dialogue for Task<'_> {
    fn task(&self) -> Option<&str> {
        Some(self.id)
    }

    async fn next_reply(&mut self, progress: &mut Progress) -> Result<Reply, Problem> {
        let Self { session, history, tools, steps, .. } = self;
        if *steps == MAX_STEPS {
            return Err(Problem::failed(format!("it took over {MAX_STEPS} steps")));
        }
        if *steps == 0 || progress.folders.has_new(session) {
            let mut all = progress.folders.instructions(session).await?;
            all.extend(mcp::offering::instructions(session).await);
            for (source, text) in all {
                if !history.instructions().contains_key(&*source) {
                    history.apply(&Event::Instructions { source, text });
                }
            }
        }
        *steps += 1;
        session.heed_hits().await?;
        let text = session.context();
        if text != history.context {
            history.apply(&Event::Context { text });
        }
        session.log.show(Event::Activity("working on a task".into())).await;
        let system = prompt::system(tools);
        let cache_key = format!("{}-task", session.log.conversation);
        let messages = &mut history.thread.messages;
        loop {
            let request = Request { system: &system, tools, messages, cache_key: &cache_key };
            match stream::quietly(session, &request, Purpose::Task).await {
                Err(problem)
                    if problem.is(Cause::ContextOverflow) && compaction::shed(messages) => {}
                reply => return reply,
            }
        }
    }

    async fn hear(&mut self, reply: Reply, _: &mut Progress) -> Result<Next, Problem> {
        let calls = reply.calls().count();
        if calls == 0 || reply.stop == Stop::Interrupted {
            self.report = reply.texts().collect::<Vec<_>>().join("\n");
            self.report.truncate(self.report.floor_char_boundary(MAX_REPORT));
            return match Unfinished::of(&reply) {
                Some(unfinished) => Err(Problem::failed(unfinished.message())),
                None => Ok(Next::Done),
            };
        }
        self.calls_made += calls;
        self.history.apply(&Event::Reply { reply });
        Ok(Next::GoOn)
    }

    fn take_results(&mut self, results: Vec<CallResult>) {
        for result in results {
            // The task's model knows each call by the id that it chose.
            let id = result.id.rsplit('/').next().unwrap_or_default().to_owned();
            self.history.apply(&Event::Result(CallResult { id, ..result }));
        }
    }
}
