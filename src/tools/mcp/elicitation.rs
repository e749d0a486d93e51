//! A server's question to the user, put in our own dialogs. The model gets no part of the answer, and
//! the answer is no consent to any exit.

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Map, Value};
use url::Url;

use crate::oauth::browser;
use crate::protocol::{Ask, Confirm, Pick, PickList};
use crate::text::clipped;
use crate::tools::context::Context;

const MAX_MESSAGE: usize = 4000;
const MAX_FIELDS: usize = 50;

/// With nobody attached it is cancelled.
pub async fn put(server: &str, asked: ElicitRequestParams, context: &Context) -> ElicitResult {
    let answered = match asked {
        ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } => {
            Form::new(server, &serde_json::json!(requested_schema), context).fill(&message).await
        }
        ElicitRequestParams::UrlElicitationParams { message, url, .. } => {
            visit(server, &message, &url, context).await
        }
        _ => None,
    };
    answered.unwrap_or(ElicitResult::new(ElicitationAction::Cancel))
}

async fn visit(server: &str, message: &str, url: &str, context: &Context) -> Option<ElicitResult> {
    let url = Url::parse(url).ok().filter(|url| ["https", "http"].contains(&url.scheme()))?;
    let question = Confirm {
        title: format!("Open this address for the MCP server {server}?"),
        action: url.to_string(),
        facts: vec![
            ("site".into(), url.host_str()?.to_owned()),
            ("it says".into(), clipped(message, MAX_MESSAGE)),
        ],
        warning: Some("Whatever you enter there goes to that site.".into()),
        yes: "open it, or I will".into(),
        no: "decline".into(),
        ..Confirm::default()
    };
    if !context.ask(Ask::Confirm(question)).await?.allow {
        return Some(ElicitResult::new(ElicitationAction::Decline));
    }
    browser::open(&url);
    Some(ElicitResult::new(ElicitationAction::Accept))
}

struct Field {
    key: String,
    schema: Value,
    is_required: bool,
    value: Option<Value>,
}

struct Form<'a> {
    server: &'a str,
    fields: Vec<Field>,
    context: &'a Context,
}

impl<'a> Form<'a> {
    fn new(server: &'a str, schema: &Value, context: &'a Context) -> Self {
        let field = |(key, own): (&String, &Value)| Field {
            key: key.clone(),
            schema: own.clone(),
            is_required: schema["required"]
                .as_array()
                .is_some_and(|all| all.iter().any(|it| it == key)),
            value: own.get("default").cloned(),
        };
        let fields =
            schema["properties"].as_object().into_iter().flatten().take(MAX_FIELDS + 1).map(field);
        Self { server, fields: fields.collect(), context }
    }

    /// Asks for what is required, and then shows the whole form until the user sends it.
    async fn fill(mut self, message: &str) -> Option<ElicitResult> {
        let labels: Vec<String> = self.fields.iter().map(Field::label).collect();
        let opening = Confirm {
            title: format!("Answer the MCP server {}?", self.server),
            action: clipped(message, MAX_MESSAGE),
            facts: Vec::from_iter(
                (!labels.is_empty()).then(|| ("asks for".to_owned(), labels.join(", "))),
            ),
            warning: (!labels.is_empty())
                .then(|| "Your answers go to that server. Give it no password or key.".into()),
            yes: if labels.is_empty() { "accept" } else { "answer" }.into(),
            no: "decline".into(),
            ..Confirm::default()
        };
        if labels.len() > MAX_FIELDS || !self.context.ask(Ask::Confirm(opening)).await?.allow {
            return Some(ElicitResult::new(ElicitationAction::Decline));
        }
        while !self.fields.is_empty() {
            let missing = self.fields.iter().position(|it| it.is_required && it.value.is_none());
            let at = match missing {
                Some(at) => at,
                None => match self.review().await? {
                    0 => break,
                    row if row > self.fields.len() => {
                        return Some(ElicitResult::new(ElicitationAction::Decline));
                    }
                    row => row - 1,
                },
            };
            match self.fields[at].ask(self.context).await {
                Some(value) => self.fields[at].value = value,
                None if missing.is_some() => return None,
                None => {}
            }
        }
        let content: Map<_, _> =
            self.fields.into_iter().filter_map(|it| Some((it.key, it.value?))).collect();
        Some(ElicitResult::new(ElicitationAction::Accept).with_content(content.into()))
    }

    async fn review(&self) -> Option<usize> {
        let rows = self.fields.iter().map(|it| {
            (
                it.label(),
                it.value.as_ref().map_or("(none)".into(), |value| titled(value, &it.schema)),
            )
        });
        let rows = [("send".to_owned(), String::new())].into_iter().chain(rows);
        let title = format!("Send this to {}, or change a field", self.server);
        pick(self.context, title, rows.chain([("decline".to_owned(), String::new())])).await
    }
}

impl Field {
    fn label(&self) -> String {
        clipped(self.schema["title"].as_str().unwrap_or(&self.key), 80)
    }

    fn about(&self) -> String {
        clipped(self.schema["description"].as_str().unwrap_or_default(), MAX_MESSAGE)
    }

    /// `None` if the user has backed out, and `Some(None)` if they leave it empty.
    async fn ask(&self, context: &Context) -> Option<Option<Value>> {
        let title = [self.label(), self.about()].join(": ").trim_end_matches([':', ' ']).to_owned();
        let choices = match self.schema["type"].as_str() {
            Some("array") => return self.ask_several(&title, context).await,
            Some("boolean") => {
                vec![(true.into(), "yes".to_owned()), (false.into(), "no".to_owned())]
            }
            _ => choices(&self.schema),
        };
        if choices.is_empty() {
            return self.ask_text(context).await;
        }
        let labels = choices
            .iter()
            .map(|(_, label)| label.clone())
            .chain((!self.is_required).then(|| "(none)".to_owned()));
        let row = pick(context, title, labels.map(|label| (label, String::new()))).await?;
        Some(choices.get(row).map(|(value, _)| value.clone()))
    }

    async fn ask_several(&self, title: &str, context: &Context) -> Option<Option<Value>> {
        let choices = choices(&self.schema["items"]);
        let mut chosen = self.value.as_ref().and_then(Value::as_array).cloned().unwrap_or_default();
        loop {
            let flaw = self
                .flaw(&chosen.clone().into())
                .filter(|_| self.is_required || !chosen.is_empty());
            let mark = |value| if chosen.contains(value) { "[x]" } else { "[ ]" };
            let rows = choices
                .iter()
                .map(|(value, label)| (format!("{} {label}", mark(value)), String::new()));
            let rows =
                [("done".to_owned(), flaw.clone().unwrap_or_default())].into_iter().chain(rows);
            match pick(context, title.to_owned(), rows)
                .await?
                .checked_sub(1)
                .map(|at| &choices[at].0)
            {
                None if flaw.is_some() => {}
                None => {
                    return Some((self.is_required || !chosen.is_empty()).then(|| chosen.into()));
                }
                Some(value) if chosen.contains(value) => chosen.retain(|it| it != value),
                Some(value) => chosen.push(value.clone()),
            }
        }
    }

    async fn ask_text(&self, context: &Context) -> Option<Option<Value>> {
        let mut question = Confirm {
            title: self.label(),
            action: self.about(),
            input: Some(self.value.as_ref().map(shown).unwrap_or_default()),
            yes: "keep it".into(),
            no: "go back".into(),
            ..Confirm::default()
        };
        loop {
            let answer = context.ask(Ask::Confirm(question.clone())).await.filter(|it| it.allow)?;
            let typed = answer.note.unwrap_or_default();
            let number = serde_json::from_str(&typed).ok().filter(Value::is_number);
            let value =
                number.filter(|_| self.schema["type"] != "string").unwrap_or(typed.clone().into());
            question.warning = match typed.is_empty() {
                true if !self.is_required => return Some(None),
                true => Some("It needs an answer.".into()),
                false => self.flaw(&value),
            };
            if question.warning.is_none() {
                return Some(Some(value));
            }
            question.input = Some(typed);
        }
    }

    fn flaw(&self, value: &Value) -> Option<String> {
        let mut schemas = boon::Schemas::new();
        let mut compiler = boon::Compiler::new();
        compiler.enable_format_assertions();
        // rmcp has read the schema into its own types, so it holds no `$ref`.
        compiler.add_resource("urn:field", self.schema.clone()).ok()?;
        let index = compiler.compile("urn:field", &mut schemas).ok()?;
        let error = schemas.validate(value, index).err()?;
        Some(error.causes.first().unwrap_or(&error).kind.to_string())
    }
}

/// Each value with its label, from any of the protocol's three forms of a list.
fn choices(schema: &Value) -> Vec<(Value, String)> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let plain = list("enum").enumerate().map(|(at, value)| (value, &schema["enumNames"][at]));
    let titled = list("oneOf").chain(list("anyOf")).map(|it| (&it["const"], &it["title"]));
    let choice = |(value, title): (&Value, &Value)| {
        (value.clone(), shown(if title.is_null() { value } else { title }))
    };
    plain.chain(titled).map(choice).collect()
}

/// A value as the user chose it, by its label.
fn titled(value: &Value, schema: &Value) -> String {
    if let Value::Array(items) = value {
        return items.iter().map(|it| titled(it, &schema["items"])).collect::<Vec<_>>().join(", ");
    }
    choices(schema).into_iter().find(|it| it.0 == *value).map_or_else(|| shown(value), |it| it.1)
}

fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(is_yes) => if *is_yes { "yes" } else { "no" }.to_owned(),

        other => other.to_string(),
    }
}

async fn pick(
    context: &Context,
    title: String,
    rows: impl Iterator<Item = (String, String)>,
) -> Option<usize> {
    let options: Vec<Pick> =
        rows.map(|(label, detail)| Pick { label, detail, ..Pick::default() }).collect();
    let count = options.len();
    context
        .ask(Ask::Pick(PickList { title, verb: None, options }))
        .await?
        .option
        .filter(|at| *at < count)
}
