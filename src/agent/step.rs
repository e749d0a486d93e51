//! One step of a turn: the history gets all that has come up since the last one, and the model is asked.

use super::context::compaction::{self, Trigger};
use super::context::{attachments, bearings, guidance, job_news, prompt, window};
use super::progress::Progress;
use super::session::Session;
use super::{hooks, mcp, stream};
use crate::model::Request;
use crate::problem::{Cause, Problem};
use crate::protocol::{Event, Level, Reply};

/// A retry after compaction has a smaller budget, so a second compaction can succeed where the first did not.
const COMPACTIONS_PER_STEP: usize = 2;

/// `command` is the source and the text of the command that the prompt named.
pub async fn next_reply(
    session: &Session,
    progress: &mut Progress,
    command: Option<&(String, String)>,
) -> Result<Reply, Problem> {
    let log = &session.log;
    for text in session.steering.take() {
        match hooks::events::at_prompt(session, &crate::secrets::scrub::values(&text)).await {
            Ok(()) if session.stop().is_cancelled() => {}
            Ok(()) => {
                progress.unattached.push(text.clone());
                log.record(Event::Steered { text }).await;
            }
            Err(problem) => {
                log.show(Event::Steered { text }).await;
                log.notice(Level::Warning, problem.message).await;
            }
        }
    }
    mcp::settle(session).await?;
    let mut is_compacted =
        window::is_full(session) && compaction::run(session, Trigger::Filling).await?;
    let mut overflows = 0;
    loop {
        hooks::events::at_start(session).await?;
        if is_compacted || progress.folders.has_new(session) {
            guidance::tell(session, &mut progress.folders).await?;
        }
        if let Some((source, text)) = command.filter(|_| is_compacted || !progress.has_asked) {
            log.record(Event::Instructions { source: source.clone(), text: text.clone() }).await;
        }
        progress.has_asked = true;
        mcp::offering::offer(session).await;
        session.heed_hits().await?;
        bearings::tell(session).await;
        job_news::tell(session).await;
        let text = session.context(None);
        if text != log.history.borrow().context {
            log.record(Event::Context { text }).await;
        }
        log.check()?;
        if attachments::attach(session, progress).await? {
            // They can bring a hit, or the guides of another folder.
            is_compacted = false;
            continue;
        }
        match ask_model(session).await {
            Err(problem)
                if problem.is(Cause::ContextOverflow) && overflows < COMPACTIONS_PER_STEP =>
            {
                (overflows, is_compacted) =
                    (overflows + 1, compaction::run(session, Trigger::Overflow).await?);
                if !is_compacted {
                    return Err(problem);
                }
            }
            reply => return reply,
        }
    }
}

async fn ask_model(session: &Session) -> Result<Reply, Problem> {
    let log = &session.log;
    log.show(Event::Activity("thinking".into())).await;
    // The history is lent out while nothing can add to it.
    let messages = std::mem::take(&mut log.history.borrow_mut().thread.messages);
    let tools = session.declared_tools();
    let request = Request {
        system: &prompt::system(&tools, &session.workspace()),
        tools: &tools,
        messages: &messages,
        cache_key: &log.conversation,
    };
    let reply = stream::aloud(session, &request).await;
    log.history.borrow_mut().thread.messages = messages;
    reply
}
