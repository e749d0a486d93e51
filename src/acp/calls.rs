//! Tool calls as the protocol shows them: a kind, locations, and content that each update replaces whole.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::{
    ContentBlock, Diff, ImageContent, SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};

use super::conversations::Place;
use super::markdown::{plain, quoted, verbatim};
use crate::protocol::{self, Call, CallResult, CallStatus, ExitRecord, FileDiff, is_event_hook};
use crate::text::{counted, without_colours};

/// Each update of a running command repeats this much of the end of its output.
const LIVE_BYTES: usize = 4 << 10;

/// The calls that have begun, and not ended.
pub struct Calls {
    place: Place,
    running: BTreeMap<String, Running>,
}

struct Running {
    /// How the call is announced.
    card: ToolCall,
    is_announced: bool,
    /// A sentence for each exit that was decided.
    exits: Vec<String>,
    live: String,
}

impl Running {
    fn announce(&mut self) -> Option<SessionUpdate> {
        let is_new = !std::mem::replace(&mut self.is_announced, true);
        is_new.then(|| SessionUpdate::ToolCall(self.card.clone()))
    }

    fn content(&self, output: &str) -> Vec<ToolCallContent> {
        let exits = self.exits.iter().map(|sentence| quoted(sentence));
        let output = (!output.trim().is_empty()).then(|| verbatim(&without_colours(output)));
        exits.chain(output).map(Into::into).collect()
    }

    /// All that a question about the call may have replaced.
    fn progress(&self) -> Option<SessionUpdate> {
        let fields = ToolCallUpdateFields::new()
            .title(self.card.title.clone())
            .kind(self.card.kind)
            .status(ToolCallStatus::InProgress)
            .content(self.content(&self.live));
        self.is_announced.then(|| update(&self.card, fields))
    }
}

impl Calls {
    pub fn new(place: Place) -> Self {
        Self { place, running: BTreeMap::new() }
    }

    pub fn begin(&mut self, call: Call) -> Option<SessionUpdate> {
        let title = call.numbered_title();
        let title = if call.task.is_some() { format!("task: {title}") } else { title };
        let line = call.arguments["offset"].as_u64().and_then(|line| line.try_into().ok());
        let path = call.arguments["path"].as_str().filter(|_| names_a_file(&call.tool));
        let location = path.map(|path| ToolCallLocation::new(self.place.absolute(path)).line(line));
        let card = ToolCall::new(call.id.clone(), plain(&title))
            .kind(kind(&call.tool))
            .name(plain(&call.tool))
            .status(ToolCallStatus::InProgress)
            .locations(Vec::from_iter(location))
            .raw_input(call.arguments);
        let mut running =
            Running { card, is_announced: false, exits: Vec::new(), live: String::new() };
        let announcement = if is_event_hook(&call.id) { None } else { running.announce() };
        self.running.insert(call.id, running);
        announcement
    }

    pub fn has(&self, id: &str) -> bool {
        self.running.contains_key(id)
    }

    /// A running call that a question is about, and its announcement if it has had none.
    pub fn asked_about(&mut self, id: &str) -> Option<(ToolCall, Option<SessionUpdate>)> {
        self.running.get_mut(id).map(|running| (running.card.clone(), running.announce()))
    }

    pub fn go_on(&self, id: &str) -> Option<SessionUpdate> {
        self.running.get(id)?.progress()
    }

    pub fn add_exit(&mut self, exit: ExitRecord) {
        if let Some(running) = self.running.get_mut(&exit.call) {
            running.exits.push(exit.summary);
        }
    }

    pub fn add_output(&mut self, id: &str, text: &str) {
        if let Some(Running { live, .. }) = self.running.get_mut(id) {
            live.push_str(text);
            live.drain(..live.ceil_char_boundary(live.len().saturating_sub(LIVE_BYTES)));
        }
    }

    pub fn end(&mut self, result: &CallResult) -> Vec<SessionUpdate> {
        let Some(mut running) = self.running.remove(&result.id) else { return Vec::new() };
        if result.is_of_quiet_hook() && !running.is_announced {
            return Vec::new();
        }
        let is_ok = result.status == CallStatus::Ok;
        // An edit's output says no more than its diff.
        let mut content = match is_ok && result.exit_code.is_none() && !result.diffs.is_empty() {
            true => running.content(&result.diagnostics.join("\n")),
            false => running.content(&result.shown_output()),
        };
        content.extend(result.images.iter().map(|image| {
            ContentBlock::Image(ImageContent::new(&*image.base64, &image.media_type)).into()
        }));
        content.extend(diffs(&result.diffs, &self.place));
        let changed = Some(locations(&result.diffs, &self.place)).filter(|it| !it.is_empty());
        let fields = ToolCallUpdateFields::new()
            .title(running.card.title.clone())
            .kind(running.card.kind)
            .status(if is_ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed })
            .content(content)
            .locations(changed)
            .raw_output(
                serde_json::json!({"status": result.status, "exit_code": result.exit_code}),
            );
        running.announce().into_iter().chain([update(&running.card, fields)]).collect()
    }

    /// Ends the stored calls that a kill left open.
    pub fn abandon(&mut self) -> Vec<SessionUpdate> {
        let open = std::mem::take(&mut self.running).into_values().filter(|it| it.is_announced);
        open.map(|it| update(&it.card, ToolCallUpdateFields::new().status(ToolCallStatus::Failed)))
            .collect()
    }

    /// One file of `/diff`. Only a call can hold a diff.
    pub fn show_diff(&self, diff: FileDiff) -> SessionUpdate {
        let title = format!("{} +{} −{}", diff.path, diff.added, diff.removed);
        let files = [diff];
        let card = ToolCall::new(protocol::ToolCall::fresh_id(), plain(&title))
            .kind(ToolKind::Edit)
            .status(ToolCallStatus::Completed)
            .content(diffs(&files, &self.place))
            .locations(locations(&files, &self.place));
        SessionUpdate::ToolCall(card)
    }
}

fn update(card: &ToolCall, fields: ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(card.tool_call_id.clone(), fields))
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "read_file" | "attachment" => ToolKind::Read,
        "write_file" | "edit_file" | "apply_patch" => ToolKind::Edit,
        "search" | "list_files" | "find_symbol" => ToolKind::Search,
        "shell" | "job" | "run_python" => ToolKind::Execute,
        "fetch_url" => ToolKind::Fetch,
        "plan" | "task" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

/// Another tool's `path` may be a folder, or nothing on this machine.
fn names_a_file(tool: &str) -> bool {
    matches!(kind(tool), ToolKind::Read | ToolKind::Edit)
}

/// A diff for each hunk. The core has left out masked files' text and scrubbed the rest, which a whole
/// file from the disk would undo.
pub fn diffs(files: &[FileDiff], place: &Place) -> Vec<ToolCallContent> {
    let mut content = Vec::new();
    for file in files {
        content.extend(file.hunks.iter().map(|hunk| {
            let old = (!hunk.old.is_empty()).then(|| plain(&hunk.old));
            ToolCallContent::from(
                Diff::new(place.absolute(&file.path), plain(&hunk.new)).old_text(old),
            )
        }));
        let omitted = (file.omitted > 0).then(|| counted(file.omitted, "more changed line"));
        let note = Some(file.note.clone()).filter(|note| !note.is_empty());
        let notes: Vec<String> = note.into_iter().chain(omitted).collect();
        if !notes.is_empty() {
            content.push(verbatim(&format!("{}: {}", file.path, notes.join("; "))).into());
        }
    }
    content
}

/// Each changed file, at its first changed line.
pub fn locations(files: &[FileDiff], place: &Place) -> Vec<ToolCallLocation> {
    let location = |file: &FileDiff| {
        let line = file.hunks.first().and_then(|hunk| {
            let context =
                hunk.old.lines().zip(hunk.new.lines()).take_while(|(old, new)| old == new);
            u32::try_from(hunk.new_start + context.count()).ok()
        });
        ToolCallLocation::new(place.absolute(&file.path)).line(line)
    };
    files.iter().map(location).collect()
}
