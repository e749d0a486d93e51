//! A live row for each task that runs beside others, above the status row.

use crate::protocol::Event;
use crate::text::counted;
use crate::tui::layout::Rich;
use crate::tui::theme::{PLAIN, theme};

#[derive(Default)]
pub struct TaskRows(Vec<Row>);

struct Row {
    id: String,
    label: String,
    activity: String,
    calls: usize,
}

impl TaskRows {
    pub fn follow(&mut self, event: &Event) {
        let rows = &mut self.0;
        match event {
            Event::Call(call) if call.task_number.is_some() => match &call.task {
                Some(task) => {
                    rows.iter_mut().filter(|row| row.id == *task).for_each(|row| row.calls += 1)
                }
                None => rows.push(Row {
                    id: call.id.clone(),
                    label: call.task_label(),
                    activity: "starting".into(),
                    calls: 0,
                }),
            },
            Event::TaskActivity { task, text } => {
                rows.iter_mut()
                    .filter(|row| row.id == *task)
                    .for_each(|row| row.activity.clone_from(text));
            }
            Event::Result(result) => rows.retain(|row| row.id != result.id),
            Event::TurnStarted { .. } | Event::TurnFinished { .. } => rows.clear(),
            _ => {}
        }
    }

    pub fn lines(&self, columns: usize) -> impl Iterator<Item = Rich> {
        self.0.iter().map(move |row| {
            let count = Rich::new(&format!("  {}", counted(row.calls, "call")), theme().dim);
            let label =
                Rich::new("  ○ ", theme().accent).with(&row.label, PLAIN).clipped(columns / 2);
            let activity = format!(" · {}", row.activity.replace('\n', " ↵ "));
            let left = label.with(&activity, theme().dim);
            left.clipped(columns.saturating_sub(count.width())).spread(&count, columns)
        })
    }
}
