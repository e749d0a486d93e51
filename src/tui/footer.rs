//! The last row: how the conversation is set up. A narrow screen loses the least important part
//! first, and keeps the mode and the sandbox longest.

use super::layout::Rich;
use super::theme::{PLAIN, theme};
use crate::protocol::{Mode, Status, TotalCost};
use crate::text::{counted, dollars, tokens};

/// Each step gives up a little more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Squeeze {
    None,
    ShortContext,
    NoUnknownCost,
    ShortProject,
    ShortModel,
    NoBranch,
    NoNetwork,
    NoProject,
    NoModel,
}

pub fn line(status: &Status, columns: usize) -> Rich {
    use Squeeze::*;
    [
        None,
        ShortContext,
        NoUnknownCost,
        ShortProject,
        ShortModel,
        NoBranch,
        NoNetwork,
        NoProject,
        NoModel,
    ]
    .into_iter()
    .find_map(|squeeze| {
        let left = safety(status, squeeze);
        let middle = place(status, squeeze);
        let right = model(status, squeeze);
        let spare = columns.checked_sub(left.width() + middle.width() + right.width())?;
        let needed = if middle.is_empty() { 2 } else { 4 };
        (spare >= needed)
            .then(|| left.then(&Rich::blank(spare / 2)).then(&middle).spread(&right, columns))
    })
    .unwrap_or_else(|| safety(status, NoModel).clipped(columns))
}

fn safety(status: &Status, squeeze: Squeeze) -> Rich {
    let style = if status.mode == Mode::Auto { PLAIN } else { theme().accent.bold() };
    let mut line = Rich::new(status.mode.name(), style).with(" · ", theme().dim);
    if status.contained {
        line.push(&status.sandbox, theme().dim);
    } else {
        line.push(&format!(" ! {} ", status.sandbox.to_uppercase()), theme().alarm);
    }
    if !status.profile.is_empty() {
        line = line.with(" · ", theme().dim).with(&status.profile, theme().accent);
    }
    if status.tainted {
        line = line.with(" · ", theme().dim).with("! injection hit", theme().warning.bold());
    }
    if status.is_rehearsal {
        line = line.with(" · ", theme().dim).with("rehearsal", theme().accent.bold());
    }
    if squeeze < Squeeze::NoNetwork && !status.network.is_empty() {
        line.push(&format!(" · {}", status.network), theme().dim);
    }
    if status.running_jobs > 0 {
        line = line
            .with(" · ", theme().dim)
            .with(&counted(status.running_jobs, "job"), theme().accent);
    }
    line
}

fn place(status: &Status, squeeze: Squeeze) -> Rich {
    if squeeze >= Squeeze::NoProject {
        return Rich::default();
    }
    let project =
        if squeeze < Squeeze::ShortProject { &status.project } else { last_part(&status.project) };
    match status.branch.as_ref().filter(|_| squeeze < Squeeze::NoBranch) {
        Some(branch) => Rich::exact(&format!("{project} ({branch})"), theme().dim),
        None => Rich::exact(project, theme().dim),
    }
}

fn model(status: &Status, squeeze: Squeeze) -> Rich {
    let mut line = match squeeze {
        Squeeze::NoModel => Rich::default(),
        _ if squeeze >= Squeeze::ShortModel => {
            Rich::new(last_part(&status.model), theme().dim).clipped(20)
        }
        _ => Rich::new(&status.model, theme().dim),
    };
    if let Some(effort) = status.effort.as_ref().filter(|_| squeeze < Squeeze::ShortModel) {
        line.push(&format!(" ({effort})"), theme().dim);
    }
    let parts = [context(status, squeeze), cost(status, squeeze)];
    for part in parts.into_iter().flatten() {
        line.push(if line.is_empty() { "" } else { " · " }, theme().dim);
        line.append(&part);
    }
    line
}

fn context(status: &Status, squeeze: Squeeze) -> Option<Rich> {
    let used = Some(status.context_used).filter(|used| *used > 0)?;
    let percent =
        status.context_window.and_then(|window| used.saturating_mul(100).checked_div(window));
    let (amount, unit) = match percent {
        Some(0) => ("<1%".to_owned(), " of context"),
        Some(percent) => (format!("{percent}%"), " of context"),
        None => (tokens(used), " tokens"),
    };
    let style = if percent >= Some(80) { theme().warning.bold() } else { theme().dim };
    Some(
        Rich::new(&amount, style)
            .with(if squeeze < Squeeze::ShortContext { unit } else { "" }, style),
    )
}

fn cost(status: &Status, squeeze: Squeeze) -> Option<Rich> {
    let text = match status.cost {
        TotalCost::Nothing => return None,
        TotalCost::Dollars(amount) => dollars(amount),
        TotalCost::OnPlan => "ChatGPT plan".to_owned(),
        TotalCost::Unknown if squeeze < Squeeze::NoUnknownCost => "cost unknown".to_owned(),
        TotalCost::Unknown => return None,
    };
    Some(Rich::new(&text, theme().dim))
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}
