//! `load_mcp_tools`: the descriptions and schemas of the tools that a request only names.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::content;
use super::offer::Offer;
use crate::policy::assessment::Assessment;
use crate::protocol::ToolSpec;
use crate::tools::arguments;
use crate::tools::context::Context;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::tool::{Request, Tool, Traits};
use crate::tools::toolbox::Toolbox;

pub const LOADER: &str = "load_mcp_tools";
/// A search gives this many tools whole, and names this many more.
const MAX_FOUND: usize = 5;
const MAX_NAMED: usize = 100;

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: LOADER.to_owned(),
        description: "Get the schemas of MCP tools that you lack, by their names or by keywords."
            .to_owned(),
        parameters: json!({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}),
    }
}

#[derive(Deserialize)]
struct Load {
    query: String,
}

pub fn parse(name: &str, written: &Value) -> Result<Request, Failure> {
    Ok(Arc::new(arguments::read::<Load>(name, written)?))
}

impl Tool for Load {
    fn name(&self) -> &str {
        LOADER
    }

    fn title(&self) -> String {
        format!("load MCP tools: {}", self.query)
    }

    fn traits(&self) -> Traits {
        Traits::read_only()
    }

    /// It reaches no server, so no rule is about it.
    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::default())
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        let mut offers = toolbox.mcp.offers();
        offers.retain(|offer| context.workspace.settings.tools.has(&offer.name));
        let (whole, others) = choose(&offers, &self.query);
        if whole.is_empty() {
            return Err(format!(
                "no MCP tool fits that, among {}; try other words, or a server's name",
                offers.len()
            )
            .into());
        }
        let line = |it: &&Offer| {
            json!({"name": it.name, "description": it.description, "parameters": it.schema})
                .to_string()
        };
        let mut lines: Vec<String> = whole.iter().map(line).collect();
        let names: Vec<&str> = others.iter().take(MAX_NAMED).map(|offer| &*offer.name).collect();
        lines.extend(
            (!names.is_empty())
                .then(|| format!("{} more fit less well: {}", others.len(), names.join(" "))),
        );
        let outcome = content::bounded(Outcome::ok(lines.join("\n"), ""), toolbox)?;
        Ok(Outcome { summary: crate::text::counted(whole.len(), "tool"), ..outcome })
    }
}

/// The tools that the query names if each of its words is a name, and else the best for its words.
fn choose<'a>(offers: &'a [Offer], query: &str) -> (Vec<&'a Offer>, Vec<&'a Offer>) {
    let query = query.to_lowercase();
    let words: Vec<&str> = query
        .split(|c: char| c.is_whitespace() || ",\"[]".contains(c))
        .filter(|it| !it.is_empty())
        .collect();
    let is_named = |offer: &Offer, word: &str| {
        let name = offer.name.to_lowercase();
        name == word || name.ends_with(&format!("__{word}"))
    };
    if words.iter().all(|word| offers.iter().any(|offer| is_named(offer, word))) {
        return (
            offers.iter().filter(|it| words.iter().any(|word| is_named(it, word))).collect(),
            Vec::new(),
        );
    }
    let score = |offer: &Offer| {
        let name = offer.name.to_lowercase();
        let about = offer.description.to_lowercase();
        let of_word = |word: &&str| {
            10 * u32::from(is_named(offer, word))
                + 3 * u32::from(name.contains(word))
                + u32::from(about.contains(word))
        };
        words.iter().map(of_word).sum::<u32>()
    };
    let mut found: Vec<&Offer> = offers.iter().filter(|offer| score(offer) > 0).collect();
    found.sort_by_cached_key(|offer| Reverse(score(offer)));
    let others = found.split_off(found.len().min(MAX_FOUND));
    (found, others)
}
