//! When the bearings are gathered and told. They are gathered while the user types, and told with the first
//! message of each Backstay, and again when a compaction or a rewind has taken them away.

use std::time::{Duration, Instant};

use crate::agent::session::Session;
use crate::agent::session::ongoing::Gathering;
use crate::call::filter::screening;
use crate::protocol::Event;
use crate::tools::bearings;

/// Older ones are gathered again, since the user may have worked in the project meanwhile.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// In a huge project the sandbox's first search takes longer, and they come with a later step.
const PATIENCE: Duration = Duration::from_secs(4);

/// Starts to gather them, unless the model has them or they are under way.
pub fn start(session: &Session) {
    let mut state = session.bearings.borrow_mut();
    let workspace = session.workspace();
    let branch = || workspace.branch();
    let is_under_way = |it: &Gathering| {
        it.was_awaited || (it.started.elapsed() < FRESH_FOR && it.branch == branch())
    };
    let has_them = state.told.is_some() && session.log.history.borrow().thread.has_bearings();
    if has_them || state.gathering.as_ref().is_some_and(is_under_way) {
        return;
    }
    let tools = session.runner.tools.clone();
    let is_contained = session.is_contained();
    let stop = tokio_util::sync::CancellationToken::new();
    let guard = stop.clone().drop_guard();
    let branch = branch();
    let lines = tokio::task::spawn_blocking(move || {
        bearings::gather(&tools.sandbox, &workspace, is_contained, &stop)
    });
    state.gathering = Some(Gathering {
        lines,
        started: Instant::now(),
        branch,
        was_awaited: false,
        _stop: guard,
    });
}

/// Before each step of the model's.
pub async fn tell(session: &Session) {
    start(session);
    let Some(mut gathering) = session.bearings.borrow_mut().gathering.take() else { return };
    let patience = if gathering.was_awaited { Duration::ZERO } else { PATIENCE };
    let stop = session.stop();
    let Some(Ok(lines)) =
        stop.run_until_cancelled(tokio::time::timeout(patience, &mut gathering.lines)).await
    else {
        session.bearings.borrow_mut().gathering =
            Some(Gathering { was_awaited: !stop.is_cancelled(), ..gathering });
        return;
    };
    let mut lines = lines.unwrap_or_default();
    // Whoever wrote the project chose its names, and no call's result will carry a warning of them.
    let workspace = session.workspace();
    lines.retain(|line| !screening::is_suspect(&line.replace(['_', '-'], " "), &workspace));
    let text = format!("<bearings>\n{}\n</bearings>", lines.join("\n"));
    session.bearings.borrow_mut().told = Some(text.clone());
    session.log.record(Event::Bearings { text }).await;
}
