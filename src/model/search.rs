//! Finds the model to talk to. The first of these that applies wins:
//!
//! 1. `model.provider` or `model.base_url` names the server.
//! 2. A ChatGPT plan is signed in, and no model of another maker is named. It comes before any key, so
//!    that a key in the environment runs up no bill that the user did not expect.
//! 3. A server has a key, in the environment or stored, and makes the named model if there is one.
//! 4. A local server is running, and serves that model.
//! 5. Any server has a key, or any local one is running.

use std::time::Duration;

use futures_util::future::join_all;

use super::access::{Access, AddressFrom, checked};
use super::chatgpt::{NAME as CHATGPT, Plan};
use super::credential::Credential;
use super::endpoint::Endpoint;
use super::extras::Extras;
use super::http::Server;
use super::listing::{self, Listed};
use super::providers::{self, LocalServer, Provider, host_of};
use crate::config::{self, Api, ModelSettings, NamedProvider, credentials};
use crate::problem::Problem;
use crate::workspace::Workspace;

const PROBE_WAIT: Duration = Duration::from_secs(2);

/// `None` when nothing is set up. It may list a server's models, and never asks one for an answer.
pub async fn resolve(
    settings: &ModelSettings,
    workspace: &Workspace,
) -> Result<Option<Endpoint>, Problem> {
    Search(Access { settings, workspace, variables: &config::variable }).run().await
}

/// A server for which there is a key.
struct Keyed {
    /// An error here matters only if the server is chosen.
    url: Result<String, Problem>,
    provider: Option<&'static Provider>,
    address_from: AddressFrom<'static>,
    /// How it was found.
    source: String,
}

pub(super) struct Search<'a>(pub Access<'a>);

impl Search<'_> {
    async fn run(&self) -> Result<Option<Endpoint>, Problem> {
        let Self(access) = self;
        if let Some(name) = &access.settings.provider {
            return self.of_provider(name).await.map(Some);
        }
        if let Some(url) = &access.settings.base_url {
            let variable = "BACKSTAY_BASE_URL";
            let source = access.variable(variable).map_or("the config", |_| variable);
            return self.at(&checked(url, source)?, source, AddressFrom::Url).await.map(Some);
        }
        if access.variable("BACKSTAY_API_KEY").is_some() {
            return Err(Problem::usage(
                "BACKSTAY_API_KEY is set, but not the server that it is for",
            )
            .fix("set BACKSTAY_BASE_URL, or use the provider's variable, such as OPENAI_API_KEY"));
        }
        let name = access.settings.name.as_deref();
        let plan = Plan::stored(&access.workspace.dirs)?;
        if let Some(plan) = plan.clone().filter(|_| name.is_none_or(|name| openai().makes(name))) {
            return self.on_plan(plan).await.map(Some);
        }
        let keyed = self.servers_with_keys()?;
        let makes = |server: &&Keyed| {
            name.is_none_or(|name| server.provider.is_some_and(|provider| provider.makes(name)))
        };
        if let Some(server) = keyed.iter().find(makes) {
            return self.of_keyed(server).await.map(Some);
        }
        // A model that no provider is known to make is most likely a local one.
        let local = self.local_servers().await?;
        let serving = local.iter().find(|(_, models)| listing::find(models, name).is_some());
        if let Some(plan) = plan.filter(|_| serving.is_none() && keyed.is_empty()) {
            return self.on_plan(plan).await.map(Some);
        }
        match (serving, keyed.first(), local.first()) {
            (None, Some(server), _) => self.of_keyed(server).await.map(Some),
            (Some((server, models)), ..) | (None, None, Some((server, models))) => {
                let source = format!("{}, found running", server.name);
                let endpoint = Endpoint::new(keyless(&server.url), None, &source, access.settings);
                self.choose_model(endpoint, Some(models)).map(Some)
            }
            (None, None, None) => Ok(None),
        }
    }

    async fn of_keyed(&self, server: &Keyed) -> Result<Endpoint, Problem> {
        let url = server.url.clone()?;
        // A stored key's server may need the headers and the query of the user's entry for it.
        let is_its = |own: &&NamedProvider| {
            let needs_more = !(own.headers.is_empty() && own.query.is_empty());
            needs_more && config::server_url(&own.base_url).is_ok_and(|own| own == url)
        };
        match (server.address_from, self.0.settings.providers.iter().find(is_its)) {
            (AddressFrom::Url, Some(own)) => self.of_provider(&own.name).await,
            (address_from, _) => self.at(&url, &server.source, address_from).await,
        }
    }

    async fn of_provider(&self, name: &str) -> Result<Endpoint, Problem> {
        let Self(access) = self;
        let source = format!("the provider {name}");
        let mut settings = ModelSettings { base_url: None, ..access.settings.clone() };
        let own = access.settings.own_provider(name);
        let (url, address_from) = match (own, providers::named(name)) {
            (Some(own), _) => {
                settings.api = own.api.or(settings.api);
                settings.name = settings.name.or(own.model.clone());
                (checked(&own.base_url, &source)?, AddressFrom::Own(own))
            }
            (None, Some(known)) => (access.url_of(known)?, AddressFrom::BuiltIn(known)),
            (None, None) if name.eq_ignore_ascii_case(CHATGPT) => {
                let plan = Plan::stored(&access.workspace.dirs)?.ok_or_else(|| {
                    Problem::usage("nobody is signed in with ChatGPT")
                        .fix("run `backstay login chatgpt`")
                })?;
                return self.on_plan(plan).await;
            }
            (None, None) => {
                let own = access.settings.providers.iter().map(|own| own.name.clone());
                let names: Vec<_> = own
                    .chain(providers::all().map(|it| it.name.to_lowercase()))
                    .chain([CHATGPT.to_owned()])
                    .collect();
                return Err(Problem::usage(format!("there is no provider {name:?}")).fix(format!(
                    "use one of {}, or add a [[model.providers]]",
                    names.join(", ")
                )));
            }
        };
        Search(Access { settings: &settings, ..*access }).at(&url, &source, address_from).await
    }

    /// Plans differ in their models, so the default is one that this plan lists.
    async fn on_plan(&self, plan: Plan) -> Result<Endpoint, Problem> {
        let url = plan.api_url().to_owned();
        let server = Server::new(&url, None, Credential::Plan(plan.into()), Extras::default());
        let settings = ModelSettings { api: Some(Api::Responses), ..self.0.settings.clone() };
        let endpoint = Endpoint::new(server, Some(openai()), "your ChatGPT plan", &settings);
        self.completed(endpoint, false).await
    }

    async fn at(
        &self,
        url: &str,
        source: &str,
        address_from: AddressFrom<'_>,
    ) -> Result<Endpoint, Problem> {
        let endpoint = self.0.endpoint(url, source, address_from).await?;
        let has_default = endpoint.is_hosted() || endpoint.server.cloud.is_some();
        self.completed(endpoint, has_default).await
    }

    async fn completed(&self, endpoint: Endpoint, has_default: bool) -> Result<Endpoint, Problem> {
        if self.0.settings.name.is_some() || has_default {
            return self.choose_model(endpoint, None);
        }
        match listing::list(&endpoint.server, endpoint.api(), listing::WAIT).await {
            Ok(models) => self.choose_model(endpoint, Some(&models)),
            // Many gateways have no list. If something else is wrong, the first request will say what.
            Err(_) if endpoint.provider.is_some() && !endpoint.is_on_plan() => {
                self.choose_model(endpoint, None)
            }
            Err(problem) => Err(problem),
        }
    }

    /// The named model, or else the provider's default, or else the first that the server lists.
    pub fn choose_model(
        &self,
        endpoint: Endpoint,
        models: Option<&[Listed]>,
    ) -> Result<Endpoint, Problem> {
        let usual = endpoint.provider.map(|provider| provider.model.as_str());
        let usual = usual.filter(|_| models.is_none_or(|all| listing::find(all, usual).is_some()));
        let first = models.and_then(|all| listing::find(all, None)).map(|model| model.id.as_str());
        let name = self.0.settings.name.as_deref().or(usual).or(first).ok_or_else(|| {
            Problem::failed(format!("{} lists no model that can chat", endpoint.base_url()))
                .fix("load one in the server, or name one with --model")
        })?;
        let mut endpoint = endpoint.with_model(name);
        models.into_iter().for_each(|models| endpoint.learn(models));
        Ok(endpoint)
    }

    /// Those with a key in the environment, then those with a stored one.
    fn servers_with_keys(&self) -> Result<Vec<Keyed>, Problem> {
        let Self(access) = self;
        let mut servers = Vec::new();
        for provider in providers::all() {
            let names = provider.key_variables();
            let Some(variable) = names.iter().find(|name| access.variable(name).is_some()) else {
                continue;
            };
            let moving =
                provider.url_variable.clone().filter(|name| access.variable(name).is_some());
            let source = moving.unwrap_or_else(|| format!("{}, for {variable}", provider.name));
            servers.push(Keyed {
                url: access.url_of(provider),
                provider: Some(provider),
                address_from: AddressFrom::BuiltIn(provider),
                source,
            });
        }
        for url in credentials::servers(&access.workspace.dirs)? {
            let name = providers::at(&url).map_or("the server", |provider| &provider.name);
            let source = format!("{name}, for its stored key");
            servers.push(Keyed {
                provider: host_of(&url),
                url: Ok(url),
                address_from: AddressFrom::Url,
                source,
            });
        }
        // A cloud's key with no address is some other program's, unless there is nothing else.
        servers.sort_by_key(|server| {
            server.url.is_err() && server.provider.is_some_and(|provider| provider.cloud.is_some())
        });
        Ok(servers)
    }

    /// The local servers that answer and have a model, in the table's order.
    async fn local_servers(&self) -> Result<Vec<(LocalServer, Vec<Listed>)>, Problem> {
        let variable = "BACKSTAY_LOCAL_SERVERS";
        let candidates: Vec<LocalServer> = match (self.0.variables)(variable) {
            None => providers::local().to_vec(),
            Some(list) => (list.split(',').filter(|url| !url.trim().is_empty()))
                .map(|url| {
                    Ok(LocalServer {
                        name: "a server".into(),
                        url: checked(url, variable)?,
                        ..LocalServer::default()
                    })
                })
                .collect::<Result<_, Problem>>()?,
        };
        let probes = candidates.into_iter().map(|local| async move {
            let models = listing::list(&keyless(&local.url), Api::Chat, PROBE_WAIT).await.ok()?;
            listing::find(&models, None).is_some().then_some((local, models))
        });
        Ok(join_all(probes).await.into_iter().flatten().collect())
    }
}

fn openai() -> &'static Provider {
    providers::named("openai").expect("the table has it")
}

fn keyless(url: &str) -> Server {
    Server::new(url, None, Credential::None, Extras::default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Dirs, Settings};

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
        let workspace = Workspace::alone(
            Dirs::under(home.path()),
            Settings::default(),
            crate::sandbox::backend::capabilities(&Settings::default()),
            Default::default(),
            home.path().join("app"),
        );
        let access = Access { settings: &settings, workspace: &workspace, variables: &variables };
        Search(access).run().await.unwrap().unwrap()
    }

    const KEYS: [(&str, &str); 2] = [("OPENAI_API_KEY", "o-key"), ("ANTHROPIC_API_KEY", "a-key")];

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn the_models_name_picks_among_providers() {
        let first = found(None, None, &KEYS).await;
        assert_eq!((first.api(), &*first.key_source().unwrap()), (Api::Anthropic, KEYS[1].0));
        let named = found(None, Some("gpt-9"), &KEYS).await;
        assert_eq!((named.api(), &*named.key_source().unwrap()), (Api::Responses, KEYS[0].0));
    }

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn a_providers_key_and_headers_go_to_no_other_server() {
        let more = [
            ("AZURE_OPENAI_API_KEY", "z-key"),
            ("AZURE_OPENAI_ENDPOINT", "https://ours.openai.azure.com"),
            ("AWS_BEARER_TOKEN_BEDROCK", "b-key"),
            ("ANTHROPIC_CUSTOM_HEADERS", "X-Key: h"),
            ("OPENAI_ORG_ID", "org"),
        ];
        for url in [
            "https://other.test/v1",
            "https://theirs.openai.azure.com/openai/v1",
            "https://other.test/openai/deployments/d",
            "https://other.test/v1/projects/p/locations/global",
        ] {
            let other = found(Some(url), Some("gpt-9"), &[&KEYS[..], &more].concat()).await;
            assert_eq!((other.key_source(), other.server.extras.headers.len()), (None, 0), "{url}");
        }
    }

    #[tokio::test]
    #[ntest::timeout(120_000)]
    async fn a_gateways_key_goes_to_the_gateway_only() {
        let set = [("ANTHROPIC_API_KEY", "g-key"), ("ANTHROPIC_BASE_URL", "https://gate.test/")];
        let gateway = found(None, Some("claude-9"), &set).await;
        assert_eq!((gateway.base_url(), gateway.api()), ("https://gate.test/v1", Api::Anthropic));
        assert_eq!(gateway.key_source().unwrap(), "ANTHROPIC_API_KEY");
        assert_eq!(found(Some(&providers::hosted()[0].url), None, &set).await.key_source(), None);
    }
}
