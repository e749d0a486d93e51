//! Attaches what is piped into `exec`. It becomes the result of a call, so it is a tool's output in every way:
//! screened, cut to size, stored, dropped by a compaction, and never the user's word.

use std::sync::Arc;

use serde_json::json;

use crate::agent::session::Session;
use crate::call::Pending;
use crate::planner::Scope;
use crate::problem::Problem;
use crate::protocol::{CallStatus, Event, Level, Reply, ToolCall};
use crate::text::counted;
use crate::tools::piped_input::{NAME, PipedInput};

/// Attaches what has come since the model's last step, if anything.
pub async fn attach(session: &Session) -> Result<(), Problem> {
    let Some(mut piped) = session.piped.take() else { return Ok(()) };
    let taking = session.with_tools(move |tools| {
        // The view comes first: once the planner runs, the scrubber knows the values of the masks that were opened.
        let scratch = tools.sandbox.view(Scope::default())?.scratch;
        let input = PipedInput { text: piped.take()?, is_open: piped.is_open(), scratch };
        Ok::<_, Problem>((input, piped))
    });
    let (input, piped) = taking.await??;
    session.piped.replace(input.is_open.then_some(piped));
    if input.text.trim().is_empty() {
        return Ok(());
    }
    let call = ToolCall::for_attachment(NAME, &json!({}));
    let pending = Pending::new(&call.id, NAME, json!({}), Ok(Arc::new(input)));
    session.log.record(Event::Reply { reply: Reply::of_calls(&[call]) }).await;
    match session.call(&pending, None).await.map(|ended| ended.result) {
        Some(result) if result.status != CallStatus::Ok => {
            Err(Problem::failed(format!("cannot attach the piped input: {}", result.output))
                .fix("save it to a file, and name the file in the prompt"))
        }
        _ => Ok(()),
    }
}

/// At the turn's end, tells the user of input that the model never got.
pub async fn warn_of_rest(session: &Session) {
    let Some(mut piped) = session.piped.take() else { return };
    let unseen = match piped.take() {
        Ok(rest) if rest.trim().is_empty() => return,
        Ok(rest) => format!("{} of piped input", counted(rest.lines().count(), "line")),
        Err(problem) => format!("the rest of stdin ({})", problem.message),
    };
    let text = format!("the turn ended before the model got {unseen}");
    session.log.notice(Level::Warning, text).await;
}
