//! A server, a model on it, and all that is known of that model.

use std::sync::Arc;
use std::time::Duration;

use super::catalog;
use super::clouds::Cloud;
use super::credential::Credential;
use super::facts::Facts;
use super::http::Server;
use super::listing::{self, Listed};
use super::loaded::{self, Loaded};
use super::providers::{Dialect, Provider, host_of};
use crate::config::{Api, ModelSettings, Price};
use crate::diagnostics::OrLog;
use crate::problem::Problem;
use crate::workspace::Workspace;

/// How long a server has to list its models, when the user needs the list.
pub const LIST_WAIT: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Endpoint {
    pub model: String,
    /// Where the server's address came from.
    pub source: String,
    /// Shared by every model on it, and with it the connection and the key.
    pub(super) server: Arc<Server>,
    /// The built-in provider that the server is, or stands in for.
    pub(super) provider: Option<&'static Provider>,
    /// From the config, which holds them for the model that it names.
    configured: Facts,
    /// From the server.
    told: Facts,
    asked: Asked,
    /// The server has loaded the model itself, so its maker's price does not apply.
    is_local_copy: bool,
}

/// How much the server has been asked about the model.
#[derive(Clone, Copy, PartialEq)]
enum Asked {
    Nothing,
    /// Its window is known only once the server has loaded it.
    List,
    All,
}

impl Endpoint {
    /// It lacks its model until `with_model` gives it one.
    pub(super) fn new(
        server: Server,
        provider: Option<&'static Provider>,
        source: &str,
        settings: &ModelSettings,
    ) -> Self {
        Self {
            model: String::new(),
            source: source.to_owned(),
            server: Arc::new(server),
            provider,
            configured: Facts {
                window: settings.context_window,
                max_output: settings.max_output_tokens,
                images: settings.images,
                api: settings.api,
                ..Facts::default()
            },
            told: Facts::default(),
            asked: Asked::Nothing,
            is_local_copy: false,
        }
    }

    /// Another model of the same server. The limits that the config sets for this one do not pass to it.
    pub fn with_model(mut self, name: &str) -> Self {
        if self.model != name {
            if !self.model.is_empty() {
                self.configured = Facts { window: None, max_output: None, ..self.configured };
            }
            self.model = name.to_owned();
            self.told = Facts::default();
            self.asked = Asked::Nothing;
        }
        self
    }

    pub fn base_url(&self) -> &str {
        &self.server.url
    }

    pub fn key_source(&self) -> Option<String> {
        self.server.credential.source()
    }

    pub fn hide_key(&self) {
        self.server.credential.hide();
    }

    /// Tells a key's command of the workspace as it is now.
    pub fn follow(&self, workspace: Arc<Workspace>) {
        if let Credential::Command(command) = &self.server.credential {
            command.follow(workspace);
        }
    }

    /// Whether the server is on this machine or a private network.
    pub fn is_nearby(&self) -> bool {
        crate::https::is_nearby(self.base_url())
    }

    /// Whether the server is a built-in provider's own, and no stand-in.
    pub fn is_hosted(&self) -> bool {
        host_of(self.base_url()).is_some() || self.is_on_plan()
    }

    /// Whether a subscription pays for it, so that tokens have no price.
    pub fn is_on_plan(&self) -> bool {
        self.server.credential.is_plan()
    }

    pub fn facts(&self) -> Facts {
        let max_images = self.provider.and_then(|provider| provider.max_images);
        let usual = Facts { max_images, ..self.catalogued(&self.model) };
        self.configured.clone().or(self.told.clone()).or(usual)
    }

    /// The output limit that the user has set. Most protocols need none.
    pub(super) fn chosen_max_output(&self) -> Option<u64> {
        self.configured.max_output
    }

    /// What this model costs: the user's own price, or else the known one. A plan has none.
    pub fn price(&self, settings: &ModelSettings) -> Option<Price> {
        let price = settings.price_of(&self.model).cloned().or_else(|| self.facts().price);
        price.filter(|_| !self.is_on_plan())
    }

    /// The catalogue's price for any model of this server.
    pub fn list_price(&self, model: &str) -> Option<Price> {
        self.catalogued(model).price
    }

    fn catalogued(&self, model: &str) -> Facts {
        let facts = catalog::facts(self.provider, model);
        Facts { price: facts.price.filter(|_| !self.is_local_copy), ..facts }
    }

    /// The protocol to try first.
    pub fn api(&self) -> Api {
        if let Some(fixed) = self.fixed_api() {
            return fixed;
        }
        match self.provider.filter(|provider| provider.cloud.is_some()) {
            Some(_) if catalog::plain_name(&self.model).starts_with("claude-") => Api::Anthropic,
            Some(cloud) => cloud.api,
            None if self.catalogued(&self.model).api == Some(Api::Responses) => Api::Responses,
            // Most gateways serve Claude on Chat Completions too, and not all on its own protocol.
            None => Api::Chat,
        }
    }

    /// The protocol, if the config or the server leaves no choice.
    pub(super) fn fixed_api(&self) -> Option<Api> {
        let url = self.base_url();
        self.configured.api.or_else(|| match self.provider? {
            provider if provider.cloud.is_some() => Cloud::api_of(url),
            // What stands in for OpenAI may speak either of its protocols.
            provider if provider.api == Api::Responses && !self.is_hosted() => None,
            provider => Some(provider.api),
        })
    }

    pub(super) fn dialect(&self) -> Option<Dialect> {
        if self.is_on_plan() { Some(Dialect::ChatGptPlan) } else { self.provider?.dialect }
    }

    /// The models that its server offers for chat.
    pub async fn models(&self, wait: Duration) -> Result<Vec<Listed>, Problem> {
        if let Some(cloud) = self.server.cloud {
            return Err(Problem::failed(format!(
                "{cloud:?} does not list the models that you may use"
            ))
            .fix("name one, as in /model NAME"));
        }
        let mut models = listing::list(&self.server, self.api(), wait).await?;
        models.retain(|model| model.can_chat);
        Ok(models)
    }

    /// Takes in what the server's list says of the model.
    pub fn learn(&mut self, models: &[Listed]) {
        if let Some(listed) = listing::find(models, Some(&self.model)) {
            self.told = listed.facts.clone().or(std::mem::take(&mut self.told));
        }
        let has_window = self.configured.window.or(self.told.window).is_some();
        let may_load =
            self.is_nearby() && !self.is_hosted() && self.server.cloud.is_none() && !has_window;
        self.asked = if may_load { Asked::List } else { Asked::All };
    }

    /// Whether `ask` has anything left to find out.
    pub fn has_questions(&self) -> bool {
        self.asked != Asked::All
    }

    /// Asks the server about the model, and gives its list if that is new. A failure leaves the
    /// facts as they were.
    pub async fn ask(&mut self, wait: Duration) -> Vec<Listed> {
        let mut listed = Vec::new();
        if self.asked == Asked::Nothing {
            match self.models(wait).await.or_log() {
                Some(models) => listed = models,
                // Only the provider's list can give this model a window, so it is asked again.
                None if self.is_hosted()
                    && self.server.cloud.is_none()
                    && self.facts().window.is_none() =>
                {
                    return listed;
                }
                None => {}
            }
            self.learn(&listed);
        }
        if self.asked == Asked::List {
            let loaded = loaded::window(&self.server, &self.model, wait).await;
            if let Loaded::Window(tokens) = loaded {
                self.told.window = Some(tokens);
                self.is_local_copy = true;
            }
            if loaded != Loaded::NotYet {
                self.asked = Asked::All;
            }
        }
        listed
    }
}
