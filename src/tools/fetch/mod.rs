//! `fetch_url`: a page as text. Each host on the way is an exit.
//!
//! The reviewer and the user see the whole first URL, since a URL can carry data away. Later parts of
//! the last page need no new request. With `network.mode = "none"` the tool is not offered.

pub mod fetcher;
mod text;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use fetcher::Fetch;

use super::arguments::{self, lenient};
use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Request, Tool, Traits};
use super::toolbox::Toolbox;
use super::{marks, tool_rules};
use crate::policy::assessment::Assessment;

#[derive(Deserialize)]
struct Arguments {
    url: String,
    #[serde(default, deserialize_with = "lenient")]
    offset: Option<usize>,
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    let Arguments { url: written, offset } = arguments::read(name, arguments)?;
    let (url, host) = fetcher::address(&written).map_err(Failure::error)?;
    Ok(Arc::new(Fetch { written, url, host, offset: offset.unwrap_or(0) }))
}

impl Tool for Fetch {
    fn name(&self) -> &str {
        "fetch_url"
    }

    fn title(&self) -> String {
        format!("fetch {}", self.url)
    }

    fn traits(&self) -> Traits {
        Traits { takes_rules: true, reviewed: &["url"], ..Traits::read_only() }
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        marks::check_sent("the URL", &self.written)?;
        let gated = tool_rules::of_tool(self.name(), &context.workspace)?;
        Ok(Assessment::of_exits(gated.into_iter().chain(toolbox.fetcher.exit(self, context))))
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        toolbox.fetcher.run(self, context)
    }
}
