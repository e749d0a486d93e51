//! From a server's address to the means of using it: which provider it is, its key and its headers.
//!
//! A key is only ever sent to the server that it was meant for. So are the headers in a provider's
//! variables, which often hold one.

use super::clouds::Cloud;
use super::credential::Credential;
use super::endpoint::Endpoint;
use super::extras::Extras;
use super::http::Server;
use super::key_command::KeyCommand;
use super::providers::{self, Provider, host_of};
use crate::config::credentials::{self, FoundKey, Key};
use crate::config::{self, Api, ModelSettings, NamedProvider, Variables};
use crate::problem::Problem;
use crate::workspace::Workspace;

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub settings: &'a ModelSettings,
    pub workspace: &'a Workspace,
    pub variables: Variables<'a>,
}

/// What gave a server's address.
#[derive(Clone, Copy)]
pub enum AddressFrom<'a> {
    Own(&'a NamedProvider),
    /// The table, or the provider's own variables.
    BuiltIn(&'static Provider),
    /// A URL alone, as in `model.base_url` or beside a stored key.
    Url,
}

impl Access<'_> {
    /// An endpoint that still lacks its model.
    pub async fn endpoint(
        &self,
        url: &str,
        source: &str,
        address_from: AddressFrom<'_>,
    ) -> Result<Endpoint, Problem> {
        let variable = |name: &str| self.variable(name);
        let (own, owner) = match address_from {
            AddressFrom::BuiltIn(provider) => (None, Some(provider)),
            AddressFrom::Own(own) => (Some(own), self.owner(url)),
            AddressFrom::Url => (None, self.owner(url)),
        };
        let mut extras = Extras::default();
        owner.into_iter().try_for_each(|owner| extras.add_usual(owner, &variable))?;
        own.into_iter().try_for_each(|own| extras.add_own(own, &variable))?;
        let credential = match own.map(|own| self.own_credential(own)).transpose()?.flatten() {
            Some(credential) => credential,
            None => self.usual_credential(url, owner).await?,
        };
        let provider =
            host_of(url).or_else(|| providers::of_cloud(Cloud::imitated(url)?)).or(owner);
        let server = Server::new(url, provider.and_then(|it| it.cloud), credential, extras);
        Ok(Endpoint::new(server, provider, source, self.settings))
    }

    fn own_credential(&self, own: &NamedProvider) -> Result<Option<Credential>, Problem> {
        if let Some(command) = &own.key_command {
            let source = format!("the key_command of the provider {}", own.name);
            let command = KeyCommand::new(command.line(), source, self.workspace);
            return Ok(Some(Credential::Command(command)));
        }
        let Some(name) = &own.key_variable else { return Ok(None) };
        // The error does not repeat the variable's name, since a key may have been pasted there.
        let found = self.key_in(name)?.ok_or_else(|| {
            Problem::usage(format!("the key_variable of the provider {} is not set", own.name))
                .fix("export it, or leave key_variable out and use `backstay login URL`")
        })?;
        Ok(Some(Credential::Key(found)))
    }

    /// From a variable, or the store, or the command that the provider's users have.
    async fn usual_credential(
        &self,
        url: &str,
        owner: Option<&Provider>,
    ) -> Result<Credential, Problem> {
        let named = self.settings.base_url.as_deref().and_then(|url| config::server_url(url).ok());
        let ours = (named.as_deref() == Some(url)).then_some("BACKSTAY_API_KEY");
        for name in ours.into_iter().chain(owner.into_iter().flat_map(Provider::key_variables)) {
            let is_token = owner.is_some_and(|it| it.token_variable.as_deref() == Some(name));
            if let Some(found) = self.key_in(name)? {
                return Ok(if is_token {
                    Credential::Token(found)
                } else {
                    Credential::Key(found)
                });
            }
        }
        let dirs = self.workspace.dirs.clone();
        let server = key_name(url);
        let stored = tokio::task::spawn_blocking(move || credentials::find(&dirs, &server))
            .await
            .map_err(|error| Problem::caused("cannot look up the stored key", &error))??;
        let command = owner.and_then(|owner| owner.key_command.as_ref()).map(|line| {
            Credential::Command(KeyCommand::new(line.clone(), format!("`{line}`"), self.workspace))
        });
        Ok(stored.map(Credential::Key).or(command).unwrap_or_default())
    }

    fn key_in(&self, name: &str) -> Result<Option<FoundKey>, Problem> {
        let Some(text) = self.variable(name) else { return Ok(None) };
        Ok(Some(FoundKey { key: Key::new(&text, name)?, source: name.to_owned() }))
    }

    /// The provider whose variables are meant for this very server.
    fn owner(&self, url: &str) -> Option<&'static Provider> {
        let is_moved_here = |provider: &&Provider| {
            self.moved(provider).is_some() && self.url_of(provider).is_ok_and(|moved| moved == url)
        };
        // A key for a gateway, or for another resource in a cloud, is none of this server's business.
        let is_here = |provider: &&Provider| {
            self.moved(provider).is_none_or(|moved| providers::is_same_origin(&moved, url))
        };
        host_of(url).filter(is_here).or_else(|| providers::all().find(is_moved_here))
    }

    /// Where the provider is, by its variables.
    pub fn url_of(&self, provider: &Provider) -> Result<String, Problem> {
        let source = provider.url_variable.as_deref().unwrap_or_default();
        let moved = self.moved(provider).map(|text| checked(&text, source)).transpose()?;
        match (provider.cloud, moved) {
            (Some(cloud), moved) => cloud.url(moved, &|name| self.variable(name)),
            // Anthropic's tools take the address without its version.
            (None, Some(url)) if provider.api == Api::Anthropic && !url.ends_with("/v1") => {
                Ok(url + "/v1")
            }
            (None, moved) => Ok(moved.unwrap_or_else(|| provider.url.clone())),
        }
    }

    fn moved(&self, provider: &Provider) -> Option<String> {
        self.variable(provider.url_variable.as_deref()?)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name).filter(|value| !value.is_empty())
    }
}

/// The name under which a server's key is stored. All of a provider's paths share one.
pub fn key_name(url: &str) -> String {
    providers::at(url).map_or(url, |provider| &provider.url).to_owned()
}

pub fn checked(url: &str, source: &str) -> Result<String, Problem> {
    config::server_url(url).map_err(|flaw| flaw.in_source(source))
}
