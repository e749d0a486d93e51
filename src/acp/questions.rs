//! The core's questions as permission requests. An option's id is the key that answers at the screen, or
//! its number in a list.
//!
//! A question about a call is put on that call. Any other gets a call of its own, since a request must name one.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SessionUpdate, ToolCall, ToolCallContent,
    ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use agent_client_protocol::{BoxFuture, Error, is_incoming_transport_closed};
use futures_util::FutureExt;

use super::calls::{diffs, locations};
use super::client::Client;
use super::conversations::Place;
use super::markdown::{plain, verbatim};
use super::transcript::Transcript;
use crate::diagnostics::OrLog;
use crate::protocol::{self, Ask, Command, Confirm, PickList, Question};

/// An editor shows each option as a button.
const MAX_PICKS: usize = 30;
const NO: &str = "n";
const TYPE: &str = "type";

#[derive(Clone)]
pub enum Decision {
    Send(Command),
    /// The user's next message is the answer.
    Type,
    CancelTurn,
}

pub fn no(question: u64) -> Command {
    Command::Answer { question, allow: false, note: None }
}

/// A request that the client has. Dropping it withdraws the request, and no later answer counts.
pub struct Asked {
    pub question: Question,
    card: ToolCallId,
    choices: Vec<Choice>,
    response: BoxFuture<'static, Result<RequestPermissionResponse, Error>>,
}

struct Choice {
    option: PermissionOption,
    decision: Decision,
}

impl Choice {
    fn new(id: impl ToString, name: &str, kind: Kind, decision: Decision) -> Self {
        Self { option: PermissionOption::new(id.to_string(), plain(name), kind), decision }
    }

    fn pick(question: u64, option: usize, name: &str) -> Self {
        let decision = Decision::Send(Command::Pick { question, option });
        Self::new(option + 1, name, Kind::AllowOnce, decision)
    }

    fn no(question: u64, name: &str) -> Self {
        Self::new(NO, name, Kind::RejectOnce, Decision::Send(no(question)))
    }
}

/// Whether only a line of text can answer it, so that there is no option to offer.
pub fn needs_typing(ask: &Ask) -> bool {
    matches!(ask, Ask::Confirm(dialog) if dialog.input.is_some() && dialog.options.is_empty())
}

/// Shows a question whose answer the user is to type.
pub fn invite_typing(ask: &Ask, transcript: &mut Transcript) {
    if let Ask::Confirm(dialog) = ask {
        transcript.say(&verbatim(&in_words(dialog)));
        transcript.remark("your next message is the answer");
    }
}

impl Asked {
    pub fn send(
        question: Question,
        client: &Client,
        transcript: &mut Transcript,
        place: &Place,
    ) -> Self {
        let id = question.id;
        let (fields, choices) = match &question.ask {
            Ask::Permission { dialog, .. } => {
                (of_dialog(dialog, place), dialog_choices(id, dialog, Kind::AllowAlways))
            }
            Ask::Confirm(dialog) => {
                (of_dialog(dialog, place), dialog_choices(id, dialog, Kind::AllowOnce))
            }
            Ask::Pick(list) => (of_list(list), list_choices(id, list)),
            // The session declines these itself.
            Ask::Terminal(_) => (ToolCallUpdateFields::new(), vec![Choice::no(id, "decline")]),
        };
        let running = match &question.ask {
            Ask::Permission { call, .. } => transcript.calls.asked_about(call),
            _ => None,
        };
        let (card, announcement) = running.unwrap_or_else(|| {
            let title = fields.title.clone().unwrap_or_default();
            let card = ToolCall::new(protocol::ToolCall::fresh_id(), title)
                .content(fields.content.clone().unwrap_or_default());
            (card.clone(), Some(SessionUpdate::ToolCall(card)))
        });
        transcript.push(announcement);
        client.update(transcript.updates.drain(..));
        // Some clients approve every read and search unasked. One that gets this far is no ordinary read.
        let kind = match card.kind {
            ToolKind::Read | ToolKind::Search => ToolKind::Other,
            kind => kind,
        };
        let fields = fields.kind(kind).status(ToolCallStatus::Pending).raw_input(card.raw_input);
        let request = RequestPermissionRequest::new(
            client.session.clone(),
            ToolCallUpdate::new(card.tool_call_id.clone(), fields),
            choices.iter().map(|choice| choice.option.clone()).collect(),
        )
        .meta(facts(&question.ask));
        let response = client.connection.send_request(request).block_task().boxed();
        Self { question, card: card.tool_call_id, choices, response }
    }

    /// An error, or an option that was not offered, is a no.
    pub async fn decision(&mut self) -> Decision {
        let response = (&mut self.response).await;
        // After a no, the turn would go on with nobody there.
        if response.as_ref().is_err_and(is_incoming_transport_closed) {
            return Decision::CancelTurn;
        }
        let chosen = match response.or_log().map(|response| response.outcome) {
            Some(RequestPermissionOutcome::Cancelled) => return Decision::CancelTurn,
            Some(RequestPermissionOutcome::Selected(selected)) => {
                self.choices.iter().find(|choice| choice.option.option_id == selected.option_id)
            }
            _ => None,
        };
        chosen.map_or(Decision::Send(no(self.question.id)), |choice| choice.decision.clone())
    }

    /// Shows its call as running again, or ends the call that only stood for the question.
    pub fn close(self, is_yes: bool, transcript: &mut Transcript) -> Question {
        if transcript.calls.has(&self.card.0) {
            transcript.updates.extend(transcript.calls.go_on(&self.card.0));
        } else if !matches!(&self.question.ask, Ask::Permission { call, .. } if **call == *self.card.0)
        {
            let status = if is_yes { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
            let update = ToolCallUpdate::new(self.card, ToolCallUpdateFields::new().status(status));
            transcript.updates.push(SessionUpdate::ToolCallUpdate(update));
        }
        self.question
    }
}

/// `other_ways` is the kind of the keys beside `y`. In a question about an exit, each of them lasts.
fn dialog_choices(question: u64, dialog: &Confirm, other_ways: Kind) -> Vec<Choice> {
    let options = dialog.options.iter().enumerate();
    let mut choices: Vec<Choice> =
        options.map(|(at, name)| Choice::pick(question, at, name)).collect();
    if dialog.input.is_some() {
        choices.push(Choice::new(TYPE, "type an answer", Kind::AllowOnce, Decision::Type));
    } else if choices.is_empty() {
        let yes = Decision::Send(Command::Answer { question, allow: true, note: None });
        choices.push(Choice::new('y', &dialog.yes, Kind::AllowOnce, yes));
    }
    choices.extend(dialog.choices.iter().map(|&(key, ref name)| {
        Choice::new(key, name, other_ways, Decision::Send(Command::Choose { question, key }))
    }));
    choices.push(Choice::no(question, &dialog.no));
    choices
}

fn list_choices(question: u64, list: &PickList) -> Vec<Choice> {
    let picks = list.options.iter().take(MAX_PICKS).enumerate().map(|(at, pick)| {
        let gap = if pick.detail.is_empty() { "" } else { " · " };
        Choice::pick(question, at, &format!("{}{gap}{}", pick.label, pick.detail))
    });
    picks.chain([Choice::no(question, "cancel")]).collect()
}

/// The title has the action too, since some clients show nothing else.
fn of_dialog(dialog: &Confirm, place: &Place) -> ToolCallUpdateFields {
    let mut content = vec![ToolCallContent::from(verbatim(&in_words(dialog)))];
    content.extend(diffs(&dialog.diffs, place));
    ToolCallUpdateFields::new()
        .title(plain(format!("{} {}", dialog.title, dialog.action).trim_end()))
        .content(content)
        .locations(Some(locations(&dialog.diffs, place)).filter(|all| !all.is_empty()))
}

fn of_list(list: &PickList) -> ToolCallUpdateFields {
    let count = list.options.len();
    let more = (count > MAX_PICKS).then(|| format!("These are the first {MAX_PICKS} of {count}."));
    ToolCallUpdateFields::new()
        .title(plain(&list.title))
        .content(Vec::from_iter(more.map(ToolCallContent::from)))
}

/// Each row has a label, and its further lines are indented, so that no line of a command can pose as a fact.
fn in_words(dialog: &Confirm) -> String {
    let row = |label: &str, text: &str| format!("{label}: {}", text.replace('\n', "\n    "));
    let action = format!("    {}", dialog.action.replace('\n', "\n    "));
    let facts = dialog.facts.iter().map(|(label, fact)| row(label, fact));
    let claim = dialog.claim.iter().map(|claim| row("the model says", claim));
    let warning = dialog.warning.iter().map(|warning| row("warning", warning));
    let rows = [dialog.title.clone(), action].into_iter().chain(facts).chain(claim).chain(warning);
    rows.collect::<Vec<_>>().join("\n")
}

/// The same for a program that decides, under `_meta.backstay`.
fn facts(ask: &Ask) -> Option<serde_json::Map<String, serde_json::Value>> {
    let (dialog, exits) = match ask {
        Ask::Permission { dialog, exits, .. } => (dialog, &exits[..]),
        Ask::Confirm(dialog) => (dialog, &[][..]),
        _ => return None,
    };
    let exits =
        exits.iter().map(|it| serde_json::json!({"kind": it.kind, "resource": it.resource}));
    let facts = serde_json::json!({
        "question": dialog.title, "action": dialog.action, "exits": exits.collect::<Vec<_>>(),
        "facts": dialog.facts, "claim": dialog.claim, "warning": dialog.warning,
    });
    Some([("backstay".to_owned(), facts)].into_iter().collect())
}
