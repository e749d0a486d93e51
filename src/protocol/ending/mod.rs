//! The lines that end a turn, for every front end: at most three, however much happened.
//!
//! One line says what changed, one what was checked, and one what is served. What the user must heed
//! gets the lines that are left, and if none is, the receipt moves into the first line. Each such remark has several forms, and the widest is shortened until all of them fit:
//!
//! ```text
//! undo cannot bring back: data.db, dump.sql
//! undo cannot bring back: data.db and 1 more
//! undo cannot bring back: 2 in all
//! 2 lost
//! ```
//!
//! `details` has every name, for an unfolded transcript and for `history --verbose`.

use ratatui::text::Span;

use super::event::Outcome;
use super::receipt::Receipt;
use super::tally::Tally;
use crate::text::inert;

const MAX_LINES: usize = 3;
/// What the full screen's margins leave of 80 columns.
const WIDTH: usize = 76;
const MAX_NAMED: usize = 6;
const SEPARATOR: &str = " · ";
const INTERRUPTED: &str = "interrupted";
const RAN_OUTSIDE: &str = "a command ran outside the sandbox, with your full rights";

/// What a `TurnFinished` event holds.
pub struct Ending<'a> {
    pub outcome: Outcome,
    pub changed: &'a [String],
    pub tally: &'a Tally,
}

/// Where the lines are read, which decides the commands that they offer.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    FullScreen,
    Shell,
}

/// A line is its `lead` and then its `aside`, which a screen shows dim.
#[derive(Debug, Default)]
pub struct EndLine {
    pub lead: String,
    pub aside: String,
    pub is_warning: bool,
}

/// Something to heed, in its forms. The last one is in use, and the ones before it are shorter.
struct Remark {
    forms: Vec<String>,
    is_warning: bool,
}

impl Ending<'_> {
    pub fn lines(&self, reader: Reader) -> Vec<EndLine> {
        let ports = self.ports_line(reader);
        let has_changes = self.tally.phrase(self.changed.len()).is_some();
        let room = MAX_LINES - usize::from(has_changes) - usize::from(ports.is_some());
        let remarks = self.remarks();
        let is_interrupted = self.outcome == Outcome::Interrupted;
        // The word has a line to itself only where that takes none from a remark.
        let shares_line = is_interrupted && has_changes && remarks.len() >= room;
        let has_own_line = is_interrupted && !shares_line;
        // Half a turn has claimed nothing.
        let receipt = self.tally.receipt.as_ref().filter(|_| !is_interrupted);
        let has_receipt_line = receipt.is_some() && room > remarks.len().min(1);

        let mut lines = Vec::new();
        lines.extend(has_own_line.then(|| EndLine::dim(INTERRUPTED.to_owned())));
        let guest = receipt.filter(|_| !has_receipt_line);
        let start = guest.map(Receipt::terse).or(shares_line.then(|| INTERRUPTED.to_owned()));
        let is_warning = guest.is_some_and(Receipt::is_warning);
        lines.extend(self.changed_line(reader, start).map(|line| EndLine { is_warning, ..line }));
        lines.extend(receipt.filter(|_| has_receipt_line).map(receipt_line));
        let room = room - usize::from(has_own_line) - usize::from(has_receipt_line);
        lines.extend(fit(remarks, room));
        if lines.len() + usize::from(ports.is_some()) < MAX_LINES {
            lines.extend(self.meanwhile_line());
        }
        lines.extend(ports);
        lines
    }

    /// All that the lines shorten or leave out, with every name.
    pub fn details(&self) -> Vec<String> {
        let tally = self.tally;
        let lists = [("changed", self.changed), ("also changed", &tally.others)]
            .into_iter()
            .chain(tally.lists().map(|list| (list.label, list.names)))
            .chain([("the sandbox could write", &*tally.writable), ("network", &tally.hosts)]);
        let lists = lists.filter(|(_, names)| !names.is_empty());
        let lines = lists.map(|(label, names)| one_line(&format!("{label}: {}", names.join(", "))));
        let checks = tally.receipt.iter().flat_map(Receipt::details).map(|line| one_line(&line));
        lines.chain(checks).chain(tally.ran_outside.then(|| RAN_OUTSIDE.to_owned())).collect()
    }

    /// `start` has found no line of its own.
    fn changed_line(&self, reader: Reader, start: Option<String>) -> Option<EndLine> {
        let commands = match reader {
            Reader::FullScreen => " · /diff · /undo",
            Reader::Shell => " · backstay diff · backstay undo",
        };
        let start = start.map(|start| start + SEPARATOR).unwrap_or_default();
        let whole = format!("{start}changed {}", self.tally.phrase(self.changed.len())?);
        // Ignored files and git's state are routine, and give way to the files' names.
        let files =
            Tally { lines: self.tally.lines, ..Tally::default() }.phrase(self.changed.len());
        let brief = format!("{start}changed {}", files.as_deref().unwrap_or("untracked state"));
        // A change outside the project is the one that the user least expects.
        let mut names = self.changed.to_vec();
        names.sort_by_key(|name| !name.starts_with(['~', '/']));
        let named = [&whole, &brief].into_iter().flat_map(|lead| {
            name_lists(&names).rev().map(move |list| (lead, format!(": {list}{commands}")))
        });
        let unnamed = [&whole, &brief].map(|lead| (lead, commands.to_owned()));
        let mut forms = named.chain(unnamed);
        let fitting = forms.find(|(lead, aside)| width(lead) + width(aside) <= WIDTH);
        let (lead, aside) = fitting.unwrap_or((&brief, String::new()));
        Some(EndLine { lead: lead.clone(), aside, is_warning: false })
    }

    fn remarks(&self) -> Vec<Remark> {
        let tally = self.tally;
        let outside = tally.ran_outside.then(|| Remark {
            forms: ["ran outside", "a command ran outside the sandbox", RAN_OUTSIDE]
                .map(str::to_owned)
                .into(),
            is_warning: true,
        });
        let hosts: Vec<String> =
            tally.hosts.iter().map(|host| host.trim_end_matches(":443").to_owned()).collect();
        let lost = Remark::of("undo cannot bring back", &tally.lost, "lost");
        let others = [
            lost.map(|remark| Remark { is_warning: true, ..remark }),
            Remark::of("undo does not cover", &tally.uncovered, "not in undo"),
            Remark::of("runs later, outside the sandbox", &tally.runs_later, "to run later"),
            Remark::of("network", &hosts, if hosts.len() == 1 { "host" } else { "hosts" }),
        ];
        outside.into_iter().chain(others.into_iter().flatten()).collect()
    }

    /// The user's own saves are routine, and get a line only if one is spare.
    fn meanwhile_line(&self) -> Vec<EndLine> {
        let label = "changed meanwhile, not by this turn";
        fit(Remark::of(label, &self.tally.foreign, "changed meanwhile").into_iter().collect(), 1)
    }

    fn ports_line(&self, reader: Reader) -> Option<EndLine> {
        let Tally { serving, listening, .. } = self.tally;
        let ports: Vec<String> = listening.iter().map(u16::to_string).collect();
        let hint = |command: String| match reader {
            Reader::FullScreen => format!("{SEPARATOR}{command}"),
            Reader::Shell => String::new(),
        };
        let offers = name_lists(&ports).rev().map(|list| match listening.as_slice() {
            [port] => format!("port {port} listens{}", hint(format!("/ports publish {port}"))),
            _ => format!("ports {list} listen{}", hint("/ports publish N".to_owned())),
        });
        let mut offers: Vec<String> = offers.collect();
        let mut forms = Vec::new();
        if serving.is_empty() {
            forms.extend(offers.into_iter().map(|lead| EndLine { lead, ..EndLine::default() }));
        } else {
            // An address matters more than an offer, so the offer shrinks first.
            offers.iter_mut().for_each(|offer| offer.insert_str(0, SEPARATOR));
            offers.push(if ports.is_empty() { String::new() } else { hint("/ports".to_owned()) });
            for list in name_lists(serving).rev() {
                forms.extend(offers.iter().map(|offer| EndLine {
                    lead: format!("serving {list}"),
                    aside: offer.clone(),
                    is_warning: false,
                }));
            }
        }
        forms.into_iter().find(|line| width(&line.text()) <= WIDTH)
    }
}

fn receipt_line(receipt: &Receipt) -> EndLine {
    let mut forms = receipt.forms().into_iter().map(|form| one_line(&form));
    let lead = forms.find(|form| width(form) <= WIDTH).unwrap_or_default();
    EndLine { lead, aside: String::new(), is_warning: receipt.is_warning() }
}

impl EndLine {
    fn dim(aside: String) -> Self {
        Self { aside, ..Self::default() }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.lead, self.aside)
    }
}

impl Remark {
    /// `None` if there are no names. `terse` follows their count in the shortest form.
    fn of(label: &str, names: &[String], terse: &str) -> Option<Self> {
        // A tally's lists stop at 100 names.
        let count = if names.len() > 99 { "99+".to_owned() } else { names.len().to_string() };
        let mut forms = vec![format!("{count} {terse}"), format!("{label}: {count} in all")];
        forms.extend(name_lists(names).map(|list| format!("{label}: {list}")));
        (!names.is_empty()).then_some(Self { forms, is_warning: false })
    }

    fn text(&self) -> &str {
        self.forms.last().map_or("", String::as_str)
    }
}

/// Shortens the remarks until they fit in `room` lines. Their shortest forms together fit in one.
fn fit(mut remarks: Vec<Remark>, room: usize) -> Vec<EndLine> {
    loop {
        let lines = pack(&remarks, room);
        let fits = lines.len() <= room && lines.iter().all(|line| width(&line.text()) <= WIDTH);
        let shrinkable = remarks.iter_mut().filter(|remark| remark.forms.len() > 1);
        match shrinkable.max_by_key(|remark| width(remark.text())) {
            Some(widest) if !fits => widest.forms.pop(),
            _ => return lines,
        };
    }
}

/// A line for each remark if there is room, and otherwise as many in each line as it takes.
fn pack(remarks: &[Remark], room: usize) -> Vec<EndLine> {
    let mut lines: Vec<EndLine> = Vec::new();
    for remark in remarks {
        let addition = format!("{SEPARATOR}{}", remark.text());
        let shared = lines.last_mut().filter(|_| remarks.len() > room);
        match shared.filter(|line| width(&line.text()) + width(&addition) <= WIDTH) {
            Some(line) if remark.is_warning => line.lead.push_str(&addition),
            Some(line) => line.aside.push_str(&addition),
            None if remark.is_warning => lines.push(EndLine {
                lead: remark.text().to_owned(),
                aside: String::new(),
                is_warning: true,
            }),
            None => lines.push(EndLine::dim(remark.text().to_owned())),
        }
    }
    lines
}

/// `a and 2 more`, `a, b and 1 more`, `a, b, c`.
fn name_lists(names: &[String]) -> impl DoubleEndedIterator<Item = String> {
    (1..=names.len().min(MAX_NAMED)).map(|shown| {
        let list = one_line(&names[..shown].join(", "));
        match names.len() - shown {
            0 => list,
            more => format!("{list} and {more} more"),
        }
    })
}

/// A file's name may hold a line break, or an escape that takes more room once it is made inert.
fn one_line(text: &str) -> String {
    inert(text).replace('\n', "↵").replace('\t', "␉")
}

fn width(text: &str) -> usize {
    Span::raw(text).width()
}

#[cfg(test)]
mod tests;
