//! Tells the model of the jobs that have ended since its last step, and of those that an earlier Backstay
//! took with it.

use crate::agent::session::Session;
use crate::protocol::Event;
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
