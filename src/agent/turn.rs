//! One turn: its start, the model loop over the conversation's own history, and the lines that end it.

use super::checks::{diagnostics, receipt, verify};
use super::commands::{review, sharing};
use super::context::{bearings, guidance, job_news, piped_input};
use super::hooks::prompts::{hear_prompt, title_until_heard, withdraw, withdraw_if_hooked};
use super::invoking::Invoked;
use super::model_loop::{self, Dialogue, Next};
use super::output_schema::Misfit;
use super::progress::Progress;
use super::session::Session;
use super::unfinished::{CUT_AT_LIMIT, Unfinished};
use super::{extensions, hooks, invoking, mcp, rehearsing, step, task, undoing};
use crate::config::{self, DEFAULT_PROFILE};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::protocol::{Block, CallResult, Event, Level, Outcome, Reply, Stop};

/// The turn fails at this many answers in a row that do not fit the output schema.
const MAX_MISFITS: usize = 3;

/// Says whether the model has finished it.
pub async fn run(session: &Session, prompt: String, is_rehearsal: bool) -> bool {
    let log = &session.log;
    log.recover();
    let unscrubbed = super::secrets::load(session).await;
    let prompt = crate::secrets::scrub::values(&prompt).into_owned();
    undoing::catch_up(session).await;
    let was_cut_off = log.history.borrow().is_unanswered;
    if was_cut_off {
        withdraw_if_hooked(session).await;
    }
    let turn = log.history.borrow().turns + 1;
    log.record(Event::TurnStarted { turn, prompt: prompt.clone() }).await;
    if let Some(warning) = unscrubbed {
        log.notice(Level::Warning, warning).await;
    }
    let mut progress = Progress::of_turn(task::run);
    let stepped = steps(session, prompt.clone(), is_rehearsal, &mut progress).await;
    job_news::tell(session).await;
    let receipt = receipt::take(session).await;
    let rehearsed = rehearsing::finish(session, prompt).await;
    let outcome = match stepped.and(rehearsed.as_ref().map(drop).map_err(Problem::clone)) {
        _ if session.stop().is_cancelled() => Outcome::Interrupted,
        Ok(()) => Outcome::Done,
        Err(problem) => {
            tracing::error!("the turn failed: {problem}");
            log.record(Event::Error { message: problem.message, fix: problem.fix }).await;
            Outcome::Failed
        }
    };
    session.runner.memory.end_turn();
    extensions::end_turn(session);
    // A dry run does not even open undo's store.
    let (changed, tally) =
        if log.is_dry { Default::default() } else { undoing::finish_turn(session).await };
    let workspace = session.workspace();
    if session.attached {
        // The turn may have written a command.
        extensions::read(session).await.or_warn();
    }
    session.show_status().await;
    let (changed, mut tally) = match rehearsed {
        Ok(Some(rehearsed)) => (rehearsed.changed, rehearsed.tally),
        _ => (changed.iter().map(|path| workspace.show_in_project(path)).collect(), tally),
    };
    progress.reach.extend(session.extensions.own_reach.take());
    progress.reach.add_to(&mut tally);
    // A rehearsal that the user has dropped leaves nothing to vouch for.
    tally.receipt = receipt.filter(|_| !(is_rehearsal && session.attached && changed.is_empty()));
    let ports =
        session.with_tools(|tools| tools.port_summary()).await.or_warn().unwrap_or_default();
    tally.serving = ports.addresses;
    tally.listening = ports.unpublished;
    job_news::leave_running(session).await;
    piped_input::warn_of_rest(session).await;
    log.record(Event::TurnFinished { outcome, changed, tally }).await;
    session.with_tools(|tools| tools.undo.collect()).await.or_warn();
    crate::sandbox::jail::trim_memory();
    outcome == Outcome::Done && progress.has_asked
}

async fn steps(
    session: &Session,
    title: String,
    is_rehearsal: bool,
    progress: &mut Progress,
) -> Result<(), Problem> {
    if let Err(problem) = prepare(session, &title, is_rehearsal).await {
        withdraw_if_hooked(session).await;
        return Err(problem);
    }
    let start = session.extensions.unheard_start.get();
    let command = match take_prompt(session, &title, progress).await {
        Ok(command) => command,
        Err(problem) => {
            withdraw(session).await;
            // What the start's hooks said has gone with the prompt.
            session.extensions.unheard_start.set(start);
            return Err(problem);
        }
    };
    let command = match command {
        None => None,
        Some(Invoked::Instructions { source, text }) => Some((source, text)),
        Some(Invoked::Review(brief)) => {
            bearings::tell(session).await;
            return answer(session, review::run(session, &brief, progress).await?).await;
        }
        Some(Invoked::Verify(command)) => {
            return answer(session, verify::run(session, &command).await?).await;
        }
    };
    let mut turn =
        Turn { session, command, is_rehearsal, misfits: 0, sent_back: 0, was_reminded: false };
    model_loop::run(session, &mut turn, progress).await
}

/// Ends a turn that the conversation's model had no part in. It finds the text among its own answers.
async fn answer(session: &Session, text: String) -> Result<(), Problem> {
    let blocks = vec![Block::Text { text, provider: Default::default() }];
    session.log.record(Event::Reply { reply: Reply { blocks, ..Reply::default() } }).await;
    session.log.check()
}

/// Has the hooks pass the prompt, and fills in the command that it names.
async fn take_prompt(
    session: &Session,
    prompt: &str,
    progress: &mut Progress,
) -> Result<Option<Invoked>, Problem> {
    hear_prompt(session, prompt).await?;
    guidance::tell(session, &mut progress.folders).await?;
    progress.unattached.push(prompt.to_owned());
    let command = invoking::by_user(session, prompt).await?;
    if command.is_none() {
        mcp::prompts::run(session, prompt).await?;
    }
    Ok(command)
}

async fn prepare(session: &Session, title: &str, is_rehearsal: bool) -> Result<(), Problem> {
    let log = &session.log;
    log.show(Event::Activity("starting".into())).await;
    session.refresh().await?;
    let name = session.workspace().settings.permissions.profile.clone();
    if log.history.borrow().profile.as_deref().unwrap_or(DEFAULT_PROFILE) != name {
        log.record(Event::Profile { name }).await;
    }
    if let Some(warning) = config::disposable_warning(&session.workspace().settings) {
        session.warn_once(warning).await;
        sharing::learn_secrets(session).await?;
    }
    if let Some(warning) = session.probe().await? {
        log.notice(Level::Warning, warning).await;
    }
    // A look at the real project leaves its masks in the store, and a rehearsal leaves nothing.
    if !is_rehearsal {
        bearings::start(session);
    }
    diagnostics::forget(session);
    extensions::begin_turn(session).await?;
    session.choose_tools().await?;
    session.show_status().await;
    if is_rehearsal {
        return rehearsing::begin(session).await;
    }
    undoing::begin_turn(session, title_until_heard(session, title)).await?;
    mcp::start(session, true).await
}

struct Turn<'a> {
    session: &'a Session,
    /// The source and the text of the Markdown command that started it.
    command: Option<(String, String)>,
    is_rehearsal: bool,
    /// How many answers in a row have not fitted the output schema.
    misfits: usize,
    /// How often a hook has sent the model back to work.
    sent_back: usize,
    /// Whether it has been told that its code is unchecked.
    was_reminded: bool,
}

impl Turn<'_> {
    /// Whether the model must hear of new errors or of unchecked code before it finishes.
    async fn lacks_proof(&mut self) -> bool {
        let session = self.session;
        if !session.budget.has_room(&session.models.borrow(), &session.log, &session.workspace()) {
            return false;
        }
        job_news::tell(session).await;
        let unchecked = receipt::unchecked_code(session).await;
        if !unchecked.is_empty() {
            diagnostics::wait_for_last(session).await;
        }
        if diagnostics::report(session, None).await.is_some() {
            return true;
        }
        let reminds = !self.was_reminded && receipt::remind(session, &unchecked).await;
        self.was_reminded |= reminds;
        reminds
    }

    async fn ask_again(&mut self, misfit: Misfit) -> Result<Next, Problem> {
        let log = &self.session.log;
        self.misfits += 1;
        if self.misfits == MAX_MISFITS {
            return Err(Problem::failed(format!(
                "the answer does not fit the schema after {MAX_MISFITS} tries: {misfit}"
            ))
            .fix("describe the fields in the schema or the prompt, loosen the schema, or name another model with --model"));
        }
        let said =
            format!("the answer does not fit the schema, so the model is asked again: {misfit}");
        log.notice(Level::Warning, said).await;
        let text = format!(
            "<backstay>Your last message does not fit the output schema:\n{misfit}\nAnswer again with the whole JSON value, and no other words.</backstay>"
        );
        log.record(Event::Context { text }).await;
        Ok(Next::GoOn)
    }
}

impl Dialogue for Turn<'_> {
    fn task(&self) -> Option<&str> {
        None
    }

    async fn next_reply(&mut self, progress: &mut Progress) -> Result<Reply, Problem> {
        let session = self.session;
        if !self.is_rehearsal && session.wants_override() {
            session.runner.offer_override(&session.caller()).await;
        }
        piped_input::attach(session).await?;
        step::next_reply(session, progress, self.command.as_ref()).await
    }

    async fn hear(&mut self, reply: Reply, progress: &mut Progress) -> Result<Next, Problem> {
        let session = self.session;
        let has_calls = reply.calls().next().is_some();
        let answer = reply.texts().collect::<Vec<_>>().join("\n");
        let is_cut = reply.stop == Stop::Length;
        let unfinished = Unfinished::of(&reply);
        let schema = session.output_schema.as_ref().filter(|_| reply.stop == Stop::Finished);
        let misfit = schema.and_then(|schema| schema.check(&reply).err());
        if reply.stop != Stop::Interrupted || !reply.blocks.is_empty() {
            session.log.record(Event::Reply { reply }).await;
        }
        session.log.check()?;
        if has_calls || !session.steering.borrow().is_empty() {
            let cut = is_cut.then(|| CUT_AT_LIMIT.to_owned());
            if let Some(remark) = unfinished.map(|it| it.message()).or(cut) {
                session.log.notice(Level::Warning, remark).await;
            }
            return Ok(Next::GoOn);
        }
        if let Some(unfinished) = unfinished {
            return Err(unfinished.problem(session.attached));
        }
        if let Some(misfit) = misfit {
            return self.ask_again(misfit).await;
        }
        self.misfits = 0;
        let goes_on = hooks::files::at_turn_end(session, progress).await?
            || self.lacks_proof().await
            || hooks::events::at_turn_end(session, &answer, &mut self.sent_back).await?;
        Ok(if goes_on { Next::GoOn } else { Next::Done })
    }

    /// The conversation's history has taken each as it was recorded.
    fn take_results(&mut self, _: Vec<CallResult>) {}
}
