//! Finds the model to talk to. The first of these that applies wins:
//!
//! 1. `model.provider` or `model.base_url` names the server.
//! 2. A server has a key, in the environment or stored, and makes the named model if there is one.
//! 3. A local server is running, and serves that model.
//! 4. Any server has a key, or any local one is running.
//!
//!
//! A key is only ever sent to the server that it was meant for.

use std::time::Duration;

use futures_util::future::join_all;

use super::catalog::{self, Listed};
use super::http::Server;
use super::providers::{self, LocalServer, Provider};
use crate::config::credentials::{self, FoundKey, Key};
use crate::config::{self, Api, Dirs, ModelSettings, Price, Settings, Variables};
use crate::problem::Problem;

const PROBE_WAIT: Duration = Duration::from_secs(2);

/// A server, a model on it, and the key to use there.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub api: Api,
    pub base_url: String,
    pub model: String,
    /// Where the server's address came from.
    pub source: String,
    pub key_source: Option<String>,
    pub context_window: Option<u64>,
    /// As the server lists it.
    pub price: Option<Price>,
    pub(super) key: Option<Key>,
}

impl Endpoint {
    /// Has its key scrubbed from output, unless it is one of the plain words that local servers take.
    pub fn hide_key(&self) {
        let is_real = |key: &&str| key.len() >= 12 && key.contains(|c: char| c.is_ascii_digit());
        if let Some(key) = self.key.as_ref().map(Key::expose).filter(is_real) {
            crate::secrets::scrub::learn("model key", key);
        }
    }

    /// Whether the server is on this machine or a private network.
    pub fn is_nearby(&self) -> bool {
        super::http::is_nearby(&self.base_url)
    }

    /// The models that its server offers for chat.
    pub async fn models(&self, wait: Duration) -> Result<Vec<Listed>, Problem> {
        let models = catalog::list(&self.server(), wait).await?;
        Ok(models.into_iter().filter(Listed::can_chat).collect())
    }

    /// Whether the server is a built-in provider's, whose list of models is worth fetching unasked.
    pub fn is_hosted(&self) -> bool {
        providers::at(&self.base_url).is_some()
    }

    /// Takes from the server's list what is not known yet.
    pub fn learn(&mut self, models: &[Listed]) {
        if let Some(listed) = catalog::find(models, Some(&self.model)) {
            self.context_window = self.context_window.or(listed.context_window);
            self.price = listed.price.clone();
        }
    }

    pub(super) fn server(&self) -> Server {
        let key = self.key.clone().zip(self.key_source.clone());
        Server::new(&self.base_url, self.api, key.map(|(key, source)| FoundKey { key, source }))
    }
}

/// `None` when nothing is set up. It may list a server's models, and never asks one for an answer.
pub async fn resolve(settings: &Settings, dirs: &Dirs) -> Result<Option<Endpoint>, Problem> {
    Search { settings: &settings.model, dirs, variables: &config::variable }.run().await
}

pub(super) struct Search<'a> {
    pub settings: &'a ModelSettings,
    pub dirs: &'a Dirs,
    pub variables: Variables<'a>,
}

impl Search<'_> {
    async fn run(&self) -> Result<Option<Endpoint>, Problem> {
        if let Some(name) = &self.settings.provider {
            return self.of_provider(name).await.map(Some);
        }
        if let Some(url) = &self.settings.base_url {
            let variable = "BACKSTAY_BASE_URL";
            let source = self.variable(variable).map_or("the config", |_| variable);
            return self.at(&checked(url, source)?, source).await.map(Some);
        }
        if self.variable("BACKSTAY_API_KEY").is_some() {
            return Err(Problem::usage(
                "BACKSTAY_API_KEY is set, but not the server that it is for",
            )
            .fix("set BACKSTAY_BASE_URL, or use the provider's variable, such as OPENAI_API_KEY"));
        }
        let keyed = self.servers_with_keys()?;
        let name = self.settings.name.as_deref();
        let maker = keyed.iter().find(|(url, _)| match name {
            Some(name) => self.provider(url).is_some_and(|provider| provider.makes(name)),
            None => true,
        });
        if let Some((url, source)) = maker {
            return self.at(url, source).await.map(Some);
        }
        // A model that no provider is known to make is most likely a local one.
        let local = self.local_servers().await?;
        let serving = local.iter().find(|(_, models)| catalog::find(models, name).is_some());
        match (serving, keyed.first(), local.first()) {
            (None, Some((url, source)), _) => self.at(url, source).await.map(Some),
            (Some((server, models)), ..) | (None, None, Some((server, models))) => {
                let source = format!("{}, found running", server.name);
                self.finish(self.unnamed(&server.url, &source, None), models).map(Some)
            }
            (None, None, None) => Ok(None),
        }
    }

    async fn of_provider(&self, name: &str) -> Result<Endpoint, Problem> {
        let source = format!("the provider {name}");
        let mut settings = ModelSettings { base_url: None, ..self.settings.clone() };
        let Some(own) = self.settings.providers.iter().find(|own| own.name == name) else {
            let hosted = providers::hosted();
            let known = hosted.iter().find(|known| known.name.eq_ignore_ascii_case(name));
            let known = known.ok_or_else(|| {
                let own = self.settings.providers.iter().map(|own| own.name.clone());
                let names: Vec<_> =
                    own.chain(hosted.iter().map(|it| it.name.to_lowercase())).collect();
                Problem::usage(format!("there is no provider {name:?}"))
                    .fix(format!("use one of {}, or add a [[model.providers]]", names.join(", ")))
            })?;
            let url = self.moved(known).map_or(known.url.clone(), |(url, _)| url);
            return Search { settings: &settings, ..*self }
                .at(&checked(&url, &source)?, &source)
                .await;
        };
        settings.api = own.api.or(settings.api);
        settings.name = settings.name.or(own.model.clone());
        let search = Search { settings: &settings, ..*self };
        let url = checked(&own.base_url, &source)?;
        let Some(variable) = &own.key_variable else { return search.at(&url, &source).await };
        // The error does not repeat the variable's name, since a key may have been pasted there.
        let key = self.variable(variable).ok_or_else(|| {
            Problem::usage(format!("the key_variable of {source} is not set"))
                .fix("export it, or leave key_variable out and use `backstay login URL`")
        })?;
        let key = FoundKey { key: Key::new(&key, variable)?, source: variable.clone() };
        search.completed(search.unnamed(&url, &source, Some(key))).await
    }

    async fn at(&self, url: &str, source: &str) -> Result<Endpoint, Problem> {
        self.completed(self.unnamed(url, source, self.key(url).await?)).await
    }

    async fn completed(&self, endpoint: Endpoint) -> Result<Endpoint, Problem> {
        let models = if self.settings.name.is_some() || endpoint.is_hosted() {
            Vec::new()
        } else {
            catalog::list(&endpoint.server(), catalog::WAIT).await?
        };
        self.finish(endpoint, &models)
    }

    /// An endpoint that still lacks its model.
    pub fn unnamed(&self, url: &str, source: &str, key: Option<FoundKey>) -> Endpoint {
        // What stands in for OpenAI seldom speaks Responses. What stands in for Anthropic speaks its protocol.
        let stand_in =
            self.provider(url).map(|moved| moved.api).filter(|&api| api != Api::Responses);
        let usual = providers::at(url).map(|provider| provider.api).or(stand_in);
        let (key, key_source) = key.map(|found| (found.key, found.source)).unzip();
        Endpoint {
            api: self.settings.api.or(usual).unwrap_or(Api::Chat),
            base_url: url.to_owned(),
            model: String::new(),
            source: source.to_owned(),
            key_source,
            context_window: self.settings.context_window,
            price: None,
            key,
        }
    }

    pub fn finish(&self, mut endpoint: Endpoint, models: &[Listed]) -> Result<Endpoint, Problem> {
        let url = &endpoint.base_url;
        let usual = self.provider(url).filter(|provider| {
            providers::at(url).is_some() || models.iter().any(|model| model.id == provider.model)
        });
        let name = self.settings.name.as_deref().or(usual.map(|provider| provider.model.as_str()));
        let listed = catalog::find(models, name);
        let name = name.or(listed.map(|model| model.id.as_str())).ok_or_else(|| {
            Problem::failed(format!("{url} lists no model that can chat"))
                .fix("load one in the server, or name one with --model")
        })?;
        let known = usual.filter(|provider| provider.model == name).and_then(|p| p.context_window);
        endpoint.model = name.to_owned();
        endpoint.learn(models);
        endpoint.context_window = endpoint.context_window.or(known);
        Ok(endpoint)
    }

    /// The key for the server at `url`, from a variable or the store. Only one that was meant for
    /// this very server counts.
    pub async fn key(&self, url: &str) -> Result<Option<FoundKey>, Problem> {
        let usual = self.provider(url).filter(|provider| {
            // A key for a gateway is none of the provider's business.
            self.moved(provider)
                .is_none_or(|(moved, _)| moved == url || providers::at(&moved).is_some())
        });
        let usual = usual.into_iter().flat_map(|provider| &provider.variables).map(String::as_str);
        let named = self.settings.base_url.as_deref().and_then(|url| config::server_url(url).ok());
        let ours = (named.as_deref() == Some(url)).then_some("BACKSTAY_API_KEY");
        for name in ours.into_iter().chain(usual) {
            if let Some(text) = self.variable(name) {
                return Ok(Some(FoundKey { key: Key::new(&text, name)?, source: name.to_owned() }));
            }
        }
        let dirs = self.dirs.clone();
        let server = key_name(url);
        tokio::task::spawn_blocking(move || credentials::find(&dirs, &server))
            .await
            .map_err(|error| Problem::caused("cannot look up the stored key", &error))?
    }

    /// Each server's URL, and how it was found: those with a key in the environment, then those
    /// with a stored one.
    fn servers_with_keys(&self) -> Result<Vec<(String, String)>, Problem> {
        let mut servers = Vec::new();
        for provider in providers::hosted() {
            let Some(variable) = provider.variables.iter().find(|v| self.variable(v).is_some())
            else {
                continue;
            };
            servers.push(match self.moved(provider) {
                Some((url, source)) => (checked(&url, source)?, source.to_owned()),
                None => (provider.url.clone(), format!("{}, for {variable}", provider.name)),
            });
        }
        for url in credentials::servers(self.dirs)? {
            let name = providers::at(&url).map_or("the server", |provider| &provider.name);
            servers.push((url, format!("{name}, for its stored key")));
        }
        Ok(servers)
    }

    /// The local servers that answer and have a model, in the table's order.
    async fn local_servers(&self) -> Result<Vec<(LocalServer, Vec<Listed>)>, Problem> {
        let variable = "BACKSTAY_LOCAL_SERVERS";
        let candidates: Vec<LocalServer> = match (self.variables)(variable) {
            None => providers::local().to_vec(),
            Some(list) => (list.split(',').filter(|url| !url.trim().is_empty()))
                .map(|url| {
                    Ok(LocalServer {
                        name: "a server".into(),
                        url: checked(url, variable)?,
                        start: None,
                        needs: None,
                    })
                })
                .collect::<Result<_, Problem>>()?,
        };
        let probes = candidates.into_iter().map(|local| async move {
            let server = Server::new(&local.url, Api::Chat, None);
            let models = catalog::list(&server, PROBE_WAIT).await.ok()?;
            catalog::find(&models, None).is_some().then_some((local, models))
        });
        Ok(join_all(probes).await.into_iter().flatten().collect())
    }

    /// The provider at this address, or the one whose own variable moves it there.
    fn provider(&self, url: &str) -> Option<&'static Provider> {
        providers::at(url).or_else(|| {
            let is_there =
                |p: &&'static Provider| self.moved(p).is_some_and(|(moved, _)| moved == url);
            providers::hosted().iter().find(is_there)
        })
    }

    /// The address in the provider's URL variable, and that variable.
    fn moved(&self, provider: &'static Provider) -> Option<(String, &'static str)> {
        let variable = provider.url_variable.as_deref()?;
        let text = self.variable(variable)?;
        let mut url = config::server_url(&text).unwrap_or(text);
        // Anthropic's tools take the address without its version.
        if provider.api == Api::Anthropic && !url.ends_with("/v1") {
            url += "/v1";
        }
        Some((url, variable))
    }

    fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name).filter(|value| !value.is_empty())
    }
}

/// The name under which a server's key is stored. All of a provider's paths share one.
pub(super) fn key_name(url: &str) -> String {
    providers::at(url).map_or(url, |provider| &provider.url).to_owned()
}

pub(super) fn checked(url: &str, source: &str) -> Result<String, Problem> {
    config::server_url(url).map_err(|flaw| flaw.in_source(source))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn found(url: Option<&str>, name: Option<&str>, set: &[(&str, &str)]) -> Endpoint {
        let home = tempfile::tempdir().unwrap();
        let settings = ModelSettings {
            base_url: url.map(str::to_owned),
            name: name.map(str::to_owned),
            ..ModelSettings::default()
        };
        let variables = |name: &str| {
            let mut all = set.iter().chain(&[("BACKSTAY_LOCAL_SERVERS", "")]);
            all.find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
        };
        let dirs = Dirs::under(home.path());
        let search = Search { settings: &settings, dirs: &dirs, variables: &variables };
        search.run().await.unwrap().unwrap()
    }

    const KEYS: [(&str, &str); 2] = [("OPENAI_API_KEY", "o-key"), ("ANTHROPIC_API_KEY", "a-key")];

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn the_models_name_picks_among_providers() {
        let first = found(None, None, &KEYS).await;
        assert_eq!((first.api, first.key.as_ref().unwrap().expose()), (Api::Anthropic, "a-key"));
        assert!(!format!("{first:?}").contains("a-key"));
        let named = found(None, Some("gpt-9"), &KEYS).await;
        assert_eq!((named.api, named.key.unwrap().expose()), (Api::Responses, "o-key"));
    }

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn a_providers_key_goes_to_no_other_server() {
        assert_eq!(found(Some("https://other.test/v1"), Some("gpt-9"), &KEYS).await.key, None);
    }

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn a_gateways_key_goes_to_the_gateway_only() {
        let set = [("ANTHROPIC_API_KEY", "g-key"), ("ANTHROPIC_BASE_URL", "https://gate.test/")];
        let gateway = found(None, Some("claude-9"), &set).await;
        assert_eq!(
            (gateway.base_url.as_str(), gateway.api),
            ("https://gate.test/v1", Api::Anthropic)
        );
        assert_eq!(gateway.key.unwrap().expose(), "g-key");
        assert_eq!(found(Some(&providers::hosted()[0].url), None, &set).await.key, None);
    }
}
