//! The block of one call: its whole title, how it ended, its exits, and its diff or output.

use crate::protocol::{Call, CallResult, CallStatus, ExitRecord, PlanStep, StepStatus};
use crate::text::counted;
use crate::tui::keys::{self, Action};
use crate::tui::layout::output::{Tail, settled};
use crate::tui::layout::{Flow, Para, Rich, diff};
use crate::tui::theme::{PLAIN, theme};

const INDENT: usize = 4;
const FOLDED_OUTPUT: usize = 4;
const FOLDED_FAILURE: usize = 8;
const FOLDED_OWN: usize = 16;
const FOLDED_DIFF: usize = 30;
/// A folded diff cuts lines longer than this many bytes.
const LONG_LINE: usize = 600;

pub struct CallBlock {
    pub id: String,
    pub tool: String,
    pub title: String,
    pub exits: Vec<ExitRecord>,
    pub live: Tail,
    pub plan: Vec<PlanStep>,
    is_in_task: bool,
    /// The user ran it, with `!`. Its output stays in `live`.
    is_own: bool,
    pub result: Option<CallResult>,
}

pub fn plan_line(step: &PlanStep) -> Rich {
    let style = match step.status {
        StepStatus::Pending => PLAIN,
        StepStatus::InProgress => theme().strong,
        StepStatus::Completed => theme().dim,
    };
    Rich::exact(&format!("{} {}", step.status.mark(), step.step), style)
}

impl CallBlock {
    pub fn new(call: Call) -> Self {
        let title = call.numbered_title();
        let Call { id, tool, task, .. } = call;
        Self {
            id,
            tool,
            title,
            exits: Vec::new(),
            plan: Vec::new(),
            is_in_task: task.is_some(),
            is_own: false,
            live: Tail::default(),
            result: None,
        }
    }

    pub fn own(line: &str) -> Self {
        let id = String::new();
        let tool = "shell".to_owned();
        let title = line.to_owned();
        let call =
            Call { id, tool, title, arguments: Default::default(), task: None, task_number: None };
        Self { is_own: true, ..Self::new(call) }
    }

    pub fn is_command(&self) -> bool {
        self.tool == "shell"
    }

    pub fn is_own(&self) -> bool {
        self.is_own
    }

    pub fn output(&self) -> String {
        let result = self.result.as_ref().filter(|_| !self.is_own);
        result.map_or_else(|| self.live.text.clone(), CallResult::output_without_notes)
    }

    pub fn finish(&mut self, result: CallResult) {
        self.live = Tail::default();
        self.result = Some(result);
    }

    /// Ends a call whose result will never come.
    pub fn abandon(&mut self) {
        let output = std::mem::take(&mut self.live).text;
        self.result = Some(CallResult { output, ..self.cut_short() });
    }

    pub fn cut_short(&self) -> CallResult {
        CallResult {
            hit: None,
            images: Vec::new(),
            id: self.id.clone(),
            status: CallStatus::Interrupted,
            output: String::new(),
            summary: String::new(),
            exit_code: None,
            blocked: Vec::new(),
            duration_ms: 0,
            diffs: Vec::new(),
            seen: Default::default(),
            job: None,
            diagnostics: Vec::new(),
        }
    }

    pub fn size(&self) -> usize {
        self.title.len()
            + self.live.text.len()
            + self
                .result
                .as_ref()
                .map_or(0, |result| result.output.len() + diff::size(&result.diffs))
    }

    pub fn paras(&self, unfolded: bool) -> Vec<Para> {
        let mark = match self.result.as_ref().map(|result| result.status) {
            _ if self.is_own => Rich::new("! ", theme().warning.bold()),
            None => Rich::new("○ ", theme().accent),
            Some(CallStatus::Ok) => Rich::new("● ", theme().good),
            Some(CallStatus::Interrupted) => Rich::new("● ", theme().dim),
            Some(_) => Rich::new("● ", theme().bad),
        };
        let title =
            self.title.trim_end_matches('\n').split('\n').map(|line| Rich::exact(line, PLAIN));
        let mark = if self.is_in_task { Rich::new("↳ ", theme().dim).then(&mark) } else { mark };
        let mut paras = Para::marked(mark, title, Flow::Verbatim);
        if let (Some(last), Some(result)) = (paras.last_mut(), &self.result) {
            last.right = self.ending(result);
        }
        paras.extend(self.exits.iter().flat_map(exit_paras));
        let step = |step| Para::new(Rich::blank(INDENT), plan_line(step), Flow::Prose);
        // The whole list stands above the draft, and each update would repeat it.
        let is_current = |step: &PlanStep| step.status == StepStatus::InProgress;
        let is_whole = unfolded || !self.plan.iter().any(is_current);
        paras.extend(self.plan.iter().filter(|it| is_whole || is_current(it)).map(step));
        match &self.result {
            _ if self.is_own => {
                let shown = if unfolded { usize::MAX } else { FOLDED_OWN };
                add_output(&self.live.text, self.live.dropped_lines, shown, &mut paras);
            }
            Some(result) if !result.diffs.is_empty() && self.tool != "shell" => {
                self.add_diffs(result, unfolded, &mut paras)
            }
            Some(result) => {
                let shown = if unfolded { usize::MAX } else { self.folded_lines(result) };
                add_output(&result.output_without_notes(), 0, shown, &mut paras);
                if !result.blocked.is_empty() {
                    let line = Rich::exact(
                        &format!("blocked: {}", result.blocked.join(", ")),
                        theme().dim,
                    );
                    paras.push(Para::new(Rich::blank(2), line, Flow::Prose));
                }
                self.add_diffs(result, unfolded, &mut paras);
            }
            None => {
                let shown = if unfolded { usize::MAX } else { FOLDED_OUTPUT };
                add_output(&self.live.text, self.live.dropped_lines, shown, &mut paras);
            }
        }
        for error in self.result.iter().flat_map(|result| &result.diagnostics) {
            let mark = Rich::blank(2).with("✗ ", theme().bad);
            Para::new(mark, Rich::exact(error, PLAIN), Flow::Prose).add_to(&mut paras);
        }
        paras
    }

    fn folded_lines(&self, result: &CallResult) -> usize {
        let only_looks = matches!(
            &*self.tool,
            "read_file"
                | "search"
                | "list_files"
                | "find_symbol"
                | "fetch_url"
                | "plan"
                | "skill"
                | "change"
                | "shared_output"
        );
        match result.status {
            CallStatus::Ok if only_looks => 0,
            // Its report would stand above the calls that led to it.
            CallStatus::Ok if self.tool == "task" => 0,
            // The exit's line already says it in the user's terms.
            CallStatus::Refused if !self.exits.is_empty() => 0,
            CallStatus::Failed | CallStatus::TimedOut => FOLDED_FAILURE,
            _ => FOLDED_OUTPUT,
        }
    }

    fn ending(&self, result: &CallResult) -> Rich {
        if result.status == CallStatus::Ok && !result.diffs.is_empty() && self.tool != "shell" {
            let sums =
                result.diffs.iter().fold((0, 0), |(a, r), diff| (a + diff.added, r + diff.removed));
            return diff::totals(sums.0, sums.1);
        }
        let (mark, word, style) = match result.status {
            CallStatus::Ok if self.tool == "diagnostics" => ("", "", theme().dim),
            CallStatus::Ok => ("✓", "", theme().good),
            CallStatus::Failed => ("✗", "", theme().bad),
            CallStatus::Refused => ("✗", "refused", theme().bad),
            CallStatus::TimedOut => ("✗", "timed out", theme().bad),
            CallStatus::Interrupted => ("■", "interrupted", theme().dim),
        };
        // A refused call spent its time waiting for the user.
        let timed = result.status != CallStatus::Refused
            && result.duration_ms >= if self.tool == "shell" { 1 } else { 1000 };
        let time = if timed { duration(result.duration_ms) } else { String::new() };
        let word = if result.summary.contains(word) { "" } else { word };
        let parts: Vec<_> =
            [word, &result.summary, &time].into_iter().filter(|part| !part.is_empty()).collect();
        Rich::new(mark, style).with(format!(" {}", parts.join(" · ")).trim_end(), theme().dim)
    }

    fn add_diffs(&self, result: &CallResult, unfolded: bool, paras: &mut Vec<Para>) {
        let mut lines = match result.diffs.as_slice() {
            [only] if self.tool != "shell" && self.title.contains(&only.path) => {
                diff::paras(only, INDENT)
            }
            diffs => diff::titled(diffs, INDENT),
        };
        if !unfolded {
            let hidden =
                if lines.len() > FOLDED_DIFF + 1 { lines.split_off(FOLDED_DIFF).len() } else { 0 };
            for line in lines.iter_mut().filter(|line| line.body.text().len() > LONG_LINE) {
                line.flow = Flow::Clipped;
            }
            lines.extend((hidden > 0).then(|| fold(INDENT, hidden, "more line")));
        }
        paras.extend(lines);
    }
}

/// The last `shown` lines, since that is where a command says how it went.
fn add_output(text: &str, dropped: usize, shown: usize, paras: &mut Vec<Para>) {
    if shown == 0 {
        return;
    }
    let text = text.trim_end().trim_start_matches('\n');
    let total = text.lines().count();
    // A line that stands for one line would save nothing.
    let skipped = Some(total.saturating_sub(shown)).filter(|&skipped| skipped > 1).unwrap_or(0);
    if skipped > 0 {
        paras.push(fold(INDENT, skipped + dropped, "more line"));
    } else if dropped > 0 {
        paras.push(Para::indented(
            INDENT,
            &format!("… {}", counted(dropped, "earlier line")),
            theme().dim,
        ));
    }
    for line in text.lines().skip(skipped) {
        let line = Rich::new(&settled(line), theme().dim);
        let cut = shown != usize::MAX && line.text().len() > LONG_LINE / 2;
        Para::new(Rich::blank(INDENT), line, if cut { Flow::Clipped } else { Flow::Verbatim })
            .add_to(paras);
    }
}

/// `… 41 more lines · ctrl-o`
pub fn fold(indent: usize, hidden: usize, noun: &str) -> Para {
    let text = format!("… {} · {}", counted(hidden, noun), keys::name(Action::Unfold));
    Para::indented(indent, &text, theme().dim)
}

fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0..60 => format!("{:.1}s", (milliseconds as f64 / 1000.0).max(0.1)),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

pub fn exit_paras(exit: &ExitRecord) -> Vec<Para> {
    vec![Para::new(Rich::blank(2), Rich::exact(&exit.summary, theme().dim), Flow::Prose)]
}
