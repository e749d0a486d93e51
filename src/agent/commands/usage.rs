//! `/cost` and `/context`: where the money and the window went.

use std::collections::{BTreeMap, HashMap};

use crate::agent::context::prompt;
use crate::agent::context::window::{self, IMAGE_BYTES, PROSE_BYTES_PER_TOKEN, Window};
use crate::agent::session::Session;
use crate::config::{Cost, is_mcp_tool};
use crate::model::Message;
use crate::model::chatgpt::USAGE_URL;
use crate::problem::Problem;
use crate::protocol::{Event, Purpose, Usage};
use crate::text::{counted, dollars, tokens};

/// `/cost`
pub fn cost(session: &Session) -> String {
    let history = session.log.history.borrow();
    let models = session.models.borrow();
    let workspace = session.workspace();
    if history.spent.is_empty() {
        return "no request has been made yet".to_owned();
    }
    let is_all_on_plan =
        history.spent.groups().all(|(.., requests)| requests.iter().all(|it| it.on_plan));
    let money = |amount: Option<f64>| match amount {
        _ if is_all_on_plan => String::new(),
        Some(amount) => dollars(amount),
        None => "unknown".to_owned(),
    };
    let mut rows = Vec::new();
    let mut used = Usage::default();
    let mut costs = Vec::new();
    for (model, purpose, requests) in history.spent.groups() {
        let cost = models.cost(model, requests, &workspace.settings);
        let label = format!("{} · {model}", name_of(purpose));
        rows.push([label, counted(requests.len(), "request"), money(cost.map(Cost::total))]);
        used = requests.iter().fold(used, |sum, more| sum.plus(*more));
        costs.push(cost);
    }
    let total = costs.into_iter().sum::<Option<Cost>>();
    rows.push(Default::default());
    for (label, count, cost) in [
        ("new input", used.fresh(), total.map(|it| it.fresh)),
        ("read from the cache", used.cached, total.map(|it| it.cache_read)),
        ("written to the cache", used.cache_written, total.map(|it| it.cache_write)),
        ("output and reasoning", used.output, total.map(|it| it.output)),
    ] {
        rows.extend(
            (count > 0)
                .then(|| [label.to_owned(), format!("{} tokens", tokens(count)), money(cost)]),
        );
    }
    let spent = match total {
        _ if is_all_on_plan => {
            format!("Using your ChatGPT plan; manage usage at {USAGE_URL}")
        }
        Some(total) => format!("{} so far", dollars(total.total())),
        None => "A price is unknown; a [[model.prices]] in the config gives it".to_owned(),
    };
    let cached = used.cached.saturating_mul(100).checked_div(used.input).unwrap_or(0);
    format!("{spent} · {cached}% of the input came from the cache\n{}", table(&rows))
}

fn name_of(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Step => "conversation",
        Purpose::Task => "tasks",
        Purpose::Review => "reviewer",
        Purpose::Summary => "summaries",
        Purpose::Wasted => "broken answers",
        Purpose::Other => "other",
    }
}

/// `/context`
pub async fn show_context(session: &Session) -> Result<(), Problem> {
    session.choose_tools().await?;
    session.learn_of_model().await;
    let mut parts = Vec::from_iter(parts(session).into_iter().filter(|(_, bytes)| *bytes > 0));
    parts.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    let bytes = parts.iter().map(|(_, bytes)| *bytes as u64).sum::<u64>().max(1);
    let usage = session.log.history.borrow().usage;
    let (about, used) = match usage.total() {
        0 => ("About ", bytes / PROSE_BYTES_PER_TOKEN as u64),
        counted => ("", counted),
    };
    let head = match Window::of(session) {
        Some(window) => format!(
            "{about}{} of {} tokens ({}); compacts at {}",
            tokens(used),
            tokens(window.whole as u64),
            percent(used as f64 / window.whole as f64),
            tokens(window.limit() as u64)
        ),
        None => format!(
            "{about}{} tokens; the window is unknown, and model.context_window sets it",
            tokens(used)
        ),
    };
    let row = |(label, own): (String, usize)| {
        let share = own as f64 / bytes as f64;
        [label, format!("~{}", tokens((used as f64 * share) as u64)), percent(share)]
    };
    let rows: Vec<_> = parts.into_iter().map(row).collect();
    session.log.show(Event::Job(format!("{head}\n{}", table(&rows)))).await;
    Ok(())
}

/// Rounded down, as in the footer.
fn percent(share: f64) -> String {
    if share < 0.01 { "<1%".to_owned() } else { format!("{}%", (share * 100.0) as u64) }
}

/// The bytes of each part of the next request.
fn parts(session: &Session) -> BTreeMap<String, usize> {
    let mut parts = BTreeMap::<String, usize>::new();
    let mut add = |label: &str, bytes| *parts.entry(label.to_owned()).or_default() += bytes;
    let tools = session.declared_tools();
    add("system prompt", prompt::system(&tools, &session.workspace()).len());
    for tool in &tools {
        add(if is_mcp_tool(&tool.name) { "MCP tools" } else { "tools" }, window::tool_size(tool));
    }
    let history = session.log.history.borrow();
    let mut called = HashMap::new();
    let mut said = 0;
    for message in &history.thread.messages {
        match message {
            Message::Assistant(reply) => {
                called.extend(reply.calls().map(|call| (&call.id, &call.name)));
                add("answers and calls", window::size(message));
                add("reasoning", reply.thoughts().map(str::len).sum());
            }
            Message::User { results, text } => {
                said += text.len();
                for result in results {
                    let tool = called.get(&result.call_id).map_or("tools", |name| name.as_str());
                    add(&format!("results of {tool}"), result.output.len());
                    add("images", result.images.len() * IMAGE_BYTES);
                }
            }
        }
    }
    let typed = history.user_words().into_iter().map(str::len).sum::<usize>().min(said);
    let told = history.instructions().into_values().map(str::len).sum::<usize>().min(said - typed);
    add("your messages", typed);
    add("instruction files", told);
    add("summaries and notes", said - typed - told);
    parts
}

/// The first column to the left, and the others to the right.
fn table(rows: &[[String; 3]]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [first, second, third] = [0, 1, 2].map(width);
    let line = |[a, b, c]: &[String; 3]| {
        format!("  {a:<first$}  {b:>second$}  {c:>third$}").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
