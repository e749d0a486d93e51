//! Tells the model of the jobs that have ended since its last step, and of those that an earlier Backstay
//! took with it or left running.

use crate::agent::session::Session;
use crate::diagnostics::OrLog;
use crate::protocol::{Event, Level};
use crate::text::{clipped, first_line};
use crate::tools::job::table::Fate;

pub async fn tell(session: &Session) {
    let known = session.log.history.borrow().jobs.clone();
    for job in known {
        let text = match session.runner.tools.jobs.fate(job) {
            Fate::Running => continue,
            Fate::Gone => Some(format!(
                "Job {job} is gone: jobs end when Backstay does. Start it again if you need it."
            )),
            Fate::Ended { ending, command, is_read } => {
                session.record.borrow_mut().note_job(job, ending.checks);
                let command = clipped(&first_line(&command), 100);
                (!is_read).then(|| {
                    format!(
                        "Job {job} (`{command}`) {}. The job tool has its output.",
                        ending.words
                    )
                })
            }
        };
        let text = text.map(|text| format!("<backstay>{text}</backstay>"));
        session.log.record(Event::JobEnded { job, text }).await;
    }
}

/// At the end of a turn that nobody attends, in the `disposable` profile: the jobs outlive Backstay.
pub async fn leave_running(session: &Session) {
    if session.attached || !session.workspace().is_disposable() {
        return;
    }
    let left = session.with_tools(|tools| tools.jobs.leave_running()).await;
    for (job, line) in left.or_warn().unwrap_or_default() {
        let text = format!("<backstay>{line}\nThe job tool no longer reaches it.</backstay>");
        session.log.record(Event::JobEnded { job, text: Some(text) }).await;
        session.log.notice(Level::Info, line).await;
    }
}
