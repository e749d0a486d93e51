//! What a gateway wants on every request beside the key: more headers, and a query.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::credential;
use super::providers::Provider;
use crate::config::{NamedProvider, check_header, references};
use crate::policy::env_file::names::looks_secret;
use crate::problem::Problem;

type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Extras {
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    /// The values in the headers that may be secret, which no error may repeat.
    pub secrets: Vec<String>,
}

impl Extras {
    /// Adds the headers that the provider's own SDK takes from variables.
    pub fn add_usual(&mut self, provider: &Provider, variable: Variable) -> Result<(), Problem> {
        for (header, name) in &provider.header_variables {
            variable(name).into_iter().try_for_each(|value| self.add(header, &value, name))?;
        }
        let Some(name) = &provider.header_list_variable else { return Ok(()) };
        let lines = variable(name).unwrap_or_default();
        let mut pairs = lines.lines().filter_map(|line| line.split_once(':'));
        pairs.try_for_each(|(header, value)| {
            // A gateway's key can be under any name.
            self.hide(value.trim());
            self.add(header.trim(), value.trim(), name)
        })
    }

    pub fn add_own(&mut self, own: &NamedProvider, variable: Variable) -> Result<(), Problem> {
        let source = format!("the provider {}", own.name);
        for (header, written) in &own.headers {
            // What the user keeps out of the config is secret, whatever its name.
            let value = references::fill(written, variable, |_, value| self.hide(value));
            let value = value.map_err(|unset| {
                Problem::usage(format!("the header {header} of {source}: {unset}"))
                    .fix("export it, or take the header out of the config")
            })?;
            self.add(header, &value, &source)?;
        }
        self.query.extend(own.query.clone());
        Ok(())
    }

    fn add(&mut self, header: &str, text: &str, source: &str) -> Result<(), Problem> {
        check_header(header, text).map_err(|flaw| flaw.in_source(source))?;
        if looks_secret(&header.replace('-', "_")) {
            // It may follow a scheme, such as `Bearer`.
            self.hide(text.rsplit(' ').next().unwrap_or(text));
        }
        if let (Ok(name), Ok(mut value)) =
            (HeaderName::try_from(header), HeaderValue::try_from(text))
        {
            value.set_sensitive(true);
            self.headers.insert(name, value);
        }
        Ok(())
    }

    fn hide(&mut self, secret: &str) {
        credential::hide(secret);
        self.secrets.push(secret.to_owned());
    }
}
