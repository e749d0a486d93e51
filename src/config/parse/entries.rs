//! The keys that hold tables of their own: rules, hooks, providers, prices, servers and secrets.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::{DeValue, ValueDeserializer};

use super::{Fault, Source};
use crate::config::check::Flaw;
use crate::config::hooks::Hook;
use crate::config::layers::ToolRule;
use crate::config::lsp::LanguageServer;
use crate::config::mcp::server::{MAX_SERVERS, McpServer};
use crate::config::prices::Price;
use crate::config::providers::NamedProvider;
use crate::config::rules::{self, Rule};
use crate::config::secrets;
use crate::config::wrap::Assistant;

impl Source<'_> {
    pub(super) fn check_entries(
        &self,
        key: &str,
        start: usize,
        value: &DeValue,
    ) -> Result<(), Fault> {
        match key {
            "sandbox.allow" => self.check_rules(key, start, value, rules::SHAPES, Rule::check),
            "tools.rules" => self.check_rules(key, start, value, ToolRule::SHAPE, ToolRule::check),
            "model.providers" => {
                self.check_rules(key, start, value, NamedProvider::SHAPE, NamedProvider::check)
            }
            "hooks.after_edit" | "hooks.turn_end" => {
                self.check_rules(key, start, value, Hook::SHAPE, Hook::check_for_files)
            }
            "hooks.before_call"
            | "hooks.after_call"
            | "hooks.question"
            | "hooks.conversation_start" => {
                self.check_rules(key, start, value, Hook::SHAPE, Hook::check_for_events)
            }
            "hooks.prompt" => {
                self.check_rules(key, start, value, Hook::SHAPE, Hook::check_for_prompts)
            }
            "lsp.servers" => {
                self.check_rules(key, start, value, LanguageServer::SHAPE, LanguageServer::check)
            }
            "wrap.programs" => {
                self.check_rules(key, start, value, Assistant::SHAPE, Assistant::check)
            }
            "model.prices" => self.check_rules(key, start, value, Price::SHAPE, Price::check),
            _ => Ok(()),
        }
    }

    fn check_rules<T: DeserializeOwned>(
        &self,
        key: &str,
        start: usize,
        rules: &DeValue,
        shape: &'static str,
        check: fn(&T) -> Result<(), Flaw>,
    ) -> Result<(), Fault> {
        let (one, many) =
            match ["model.", "hooks.", "lsp.", "wrap."].iter().any(|it| key.starts_with(it)) {
                true => ("an entry", "entries"),
                false => ("a rule", "rules"),
            };
        let not_a_list = || {
            self.fault(
                start,
                format!("`{key}` is a list of {many}"),
                format!("start each with [[{key}]], in double brackets"),
            )
        };
        for item in rules.as_array().ok_or_else(not_a_list)?.iter() {
            let wrong = |flaw: &str, fix| {
                self.fault(item.span().start, format!("{one} in `{key}` is wrong: {flaw}"), fix)
            };
            let rule = T::deserialize(ValueDeserializer::from(item.clone())).map_err(|error| {
                // The parser's words for a wrong type quote the value, which may be a header's token.
                if key == "model.providers" && error.message().starts_with("invalid type") {
                    return wrong("a field has the wrong type", shape);
                }
                wrong(&error.message().replace("u16", "a port from 1 to 65535"), shape)
            })?;
            check(&rule).map_err(|flaw| wrong(&flaw.message, flaw.fix))?;
        }
        Ok(())
    }

    pub(super) fn check_servers(&self, servers: &DeValue, start: usize) -> Result<(), Fault> {
        let servers = servers.as_table().filter(|all| all.len() <= MAX_SERVERS);
        let servers = servers.ok_or_else(|| {
            let message = format!("`mcp.servers` holds up to {} sections", MAX_SERVERS);
            self.fault(start, message, "start each with [mcp.servers.NAME]")
        })?;
        servers.iter().try_for_each(|(name, fields)| {
            McpServer::deserialize(ValueDeserializer::from(fields.clone()))
                // The parser's words for a wrong type quote the value, which may be a token.
                .map_err(|error| match error.message() {
                    unknown if unknown.starts_with("unknown field") => unknown.to_owned(),
                    _ => "a field has the wrong type".to_owned(),
                })
                .map_err(|message| Flaw::new(message, McpServer::SHAPE))
                .and_then(|server| server.check(name.get_ref()))
                .map_err(|Flaw { message, fix }| {
                    self.fault(name.span().start, format!("`mcp.servers.{name}`: {message}"), fix)
                })
        })
    }

    pub(super) fn check_secret_uses(&self, uses: &DeValue, start: usize) -> Result<(), Fault> {
        let wrong = |at, flaw: &str, fix| self.fault(at, format!("`secrets.use`: {flaw}"), fix);
        let uses = uses.as_array().ok_or_else(|| wrong(start, "it is a list", secrets::SHAPE))?;
        uses.iter().try_for_each(|item| {
            secrets::SecretUse::deserialize(ValueDeserializer::from(item.clone()))
                .map_err(|error| Flaw::new(error.message(), secrets::SHAPE))
                .and_then(|entry| entry.check())
                .map_err(|flaw| wrong(item.span().start, &flaw.message, flaw.fix))
        })
    }
}
