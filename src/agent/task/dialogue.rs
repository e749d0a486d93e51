//! A task's side of the model loop: its own history, tools and model.

use std::sync::Arc;

use crate::agent::context::history::History;
use crate::agent::context::{compaction, prompt};
use crate::agent::model_loop::{Dialogue, Next};
use crate::agent::progress::Progress;
use crate::agent::session::Session;
use crate::agent::unfinished::Unfinished;
use crate::agent::{batch, mcp, stream};
use crate::model::{Model, Request};
use crate::problem::{Cause, Problem};
use crate::protocol::{CallResult, Event, Purpose, Reply, Stop, ToolSpec};

const MAX_STEPS: usize = 100;
const MAX_REPORT: usize = 32 << 10;
const BRIEF: &str = "<backstay>Another assistant has handed you this task, and is not the user. Do just that, and end with a full report: it sees only your last message.</backstay>";
const ON_COPY: &str = "<backstay>Other tasks work on this project at the same time. You have your own copy of its files, which is merged when you end; until then, running servers do not see your changes. Keep to your own files, and leave git's state alone unless you are asked.</backstay>";

pub struct Task<'a> {
    session: &'a Session,
    /// The id within which its calls are made.
    id: &'a str,
    /// It is not stored, and the conversation's model never sees it.
    pub history: History,
    pub tools: Vec<ToolSpec>,
    /// `None` for the conversation's.
    pub model: Option<Arc<dyn Model>>,
    steps: usize,
    max_steps: usize,
    pub calls_made: usize,
    /// The text of its last answer.
    pub report: String,
}

impl<'a> Task<'a> {
    pub fn new(session: &'a Session, id: &'a str, prompt: &str) -> Self {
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
        let running = session.tasks.find(Some(id));
        if running.as_ref().is_some_and(|task| task.copy.borrow().is_some()) {
            history.apply(&Event::Remark { text: ON_COPY.into() });
        }
        let mut max_steps = MAX_STEPS;
        if let Some(agent) = running.and_then(|task| task.agent.clone()) {
            tools.retain(|tool| agent.has_tool(&tool.name, &session.workspace()));
            max_steps = agent.max_steps.map_or(max_steps, |own| own.min(max_steps));
            let source = format!("your role, the agent {}", agent.name);
            history.apply(&Event::Instructions { source, text: agent.prompt.clone() });
        }
        Self {
            session,
            id,
            history,
            tools,
            model: None,
            max_steps,
            steps: 0,
            calls_made: 0,
            report: String::new(),
        }
    }
}

impl Dialogue for Task<'_> {
    fn task(&self) -> Option<&str> {
        Some(self.id)
    }

    async fn next_reply(&mut self, progress: &mut Progress) -> Result<Reply, Problem> {
        let Self { session, history, id, tools, model, steps, max_steps, .. } = self;
        if steps == max_steps {
            return Err(Problem::failed(format!("it took over {max_steps} steps")));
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
        let text = session.context(Some(id));
        if text != history.context {
            history.apply(&Event::Context { text });
        }
        let activity = match session.tasks.find(Some(id)).is_some_and(|it| it.is_beside_others()) {
            true => Event::TaskActivity { task: (*id).to_owned(), text: "thinking".into() },
            false => Event::Activity("working on a task".into()),
        };
        session.log.show(activity).await;
        let system = prompt::system(tools, &session.workspace());
        let cache_key = format!("{}-task", session.log.conversation);
        let messages = &mut history.thread.messages;
        loop {
            let request = Request { system: &system, tools, messages, cache_key: &cache_key };
            match stream::quietly(session, model.clone(), &request, Purpose::Task).await {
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
