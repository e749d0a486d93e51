//! All that a server offers: its tools, prompts and resources, and its words on how to use them.

use std::fmt;

use rmcp::model::{Prompt, Resource, ResourceTemplate};
use rmcp::service::{Peer, RoleClient};

use super::offer::Offer;
use super::watch::Gone;
use crate::config::McpServer;
use crate::config::mcp::server::slug;
use crate::diagnostics::OrLog;

const MAX_PAGES: usize = 200;
/// Of each kind.
const MAX_LISTED: usize = 5000;
/// `/mcp` names this many tools of a server.
const MAX_NAMED: usize = 60;

#[derive(Default)]
pub struct Listing {
    pub instructions: Option<String>,
    pub tools: Vec<Offer>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
    pub templates: Vec<ResourceTemplate>,
}

impl Listing {
    /// Only a failure to list the tools is an error, and only if the server has nothing else.
    pub(super) async fn fetch(
        name: &str,
        config: &McpServer,
        peer: &Peer<RoleClient>,
    ) -> Result<Self, Gone> {
        let info = peer.peer_info().ok_or(Gone::Closed)?;
        let has = &info.capabilities;
        let mut listing = Self { instructions: info.instructions.clone(), ..Self::default() };
        // Some servers have tools and declare nothing.
        if has.tools.is_some() || (has.prompts.is_none() && has.resources.is_none()) {
            let listed = peer.list_all_tools_with_max_pages(MAX_PAGES).await;
            let tools = listed.map_err(|error| Gone::NoTools(error.to_string()))?.items;
            let offered = tools.iter().filter(|tool| config.offers(&tool.name)).take(MAX_LISTED);
            let server = slug(name);
            listing.tools = offered.map(|tool| Offer::of(&server, tool)).collect();
        }
        if has.prompts.is_some() {
            listing.prompts = optional(peer.list_all_prompts_with_max_pages(MAX_PAGES))
                .await
                .map(|it| it.items)
                .unwrap_or_default();
        }
        if has.resources.is_some() {
            listing.resources = optional(peer.list_all_resources_with_max_pages(MAX_PAGES))
                .await
                .map(|it| it.items)
                .unwrap_or_default();
            let templates =
                optional(peer.list_all_resource_templates_with_max_pages(MAX_PAGES)).await;
            listing.templates = templates.map(|it| it.items).unwrap_or_default();
        }
        listing.prompts.truncate(MAX_LISTED);
        listing.resources.truncate(MAX_LISTED);
        listing.templates.truncate(MAX_LISTED);
        Ok(listing)
    }
}

/// A list that fails or is slow must not cost the server its tools.
async fn optional<T>(list: impl Future<Output = Result<T, rmcp::ServiceError>>) -> Option<T> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(3);
    tokio::time::timeout(PATIENCE, list).await.or_log()?.or_log()
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.tools.iter().take(MAX_NAMED).map(|it| &*it.own_name).collect();
        match (names.len(), self.tools.len() - names.len()) {
            (0, _) => f.write_str("no tools")?,
            (_, 0) => write!(f, "the tools: {}", names.join(", "))?,
            (_, more) => write!(f, "the tools: {}, and {more} more", names.join(", "))?,
        }
        let others = [
            (self.prompts.len(), "prompt"),
            (self.resources.len() + self.templates.len(), "resource"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, noun)| write!(f, "; {}", crate::text::counted(count, noun)))
    }
}
