//! Sets up a model, for the first-run screen and `backstay login`: stores a key, or checks a server
//! and saves it in the config.

use super::access::{Access, AddressFrom, checked, key_name};
use super::search::Search;
use super::{listing, providers};
use crate::config::credentials::{self, Key};
use crate::config::{self, Dirs, ModelSettings};
use crate::problem::Problem;
use crate::workspace::Workspace;

/// The name under which the key of this provider, or of the server at this URL, is stored.
pub fn server_named(name: &str) -> Result<String, Problem> {
    let known = providers::hosted();
    if let Some(provider) = known.iter().find(|known| known.name.eq_ignore_ascii_case(name)) {
        return Ok(provider.url.clone());
    }
    if name.contains("://") {
        return checked(name, "the server").map(|url| key_name(&url));
    }
    if let Some(cloud) = providers::named(name) {
        return Err(Problem::usage(format!(
            "the address of {} depends on your account",
            cloud.name
        ))
        .fix(format!("name it in full: backstay login {}", cloud.url)));
    }
    // The text is not repeated, since people put the key itself here.
    let names: Vec<String> = known.iter().map(|provider| provider.name.to_lowercase()).collect();
    Err(Problem::usage("that is neither a known provider nor a URL")
        .fix(format!("name one of {}, chatgpt, or a server's URL with its /v1", names.join(", "))))
}

/// Gives a sentence that says where the key went.
pub fn store_key(dirs: &Dirs, provider: &str, key: &str) -> Result<String, Problem> {
    credentials::store(dirs, &server_named(provider)?, &Key::new(key, "the key")?)
}

/// Checks that the server answers, and makes it the configured one.
pub async fn name_server(
    workspace: &Workspace,
    url: &str,
    model: Option<&str>,
) -> Result<String, Problem> {
    let dirs = &workspace.dirs;
    let url = completed(url)?;
    let name = model.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
    let settings = ModelSettings { name, ..ModelSettings::default() };
    let access = Access { settings: &settings, workspace, variables: &config::variable };
    let endpoint = access.endpoint(&url, "the config", AddressFrom::Url).await?;
    let models = listing::list(&endpoint.server, endpoint.api(), listing::WAIT).await?;
    let endpoint = Search(access).choose_model(endpoint, Some(&models))?;
    config::change(
        dirs,
        &[
            ("model.base_url", Some(&url)),
            ("model.name", Some(&endpoint.model)),
            // An earlier server's protocol and window would be wrong for this one.
            ("model.api", None),
            ("model.context_window", None),
        ],
    )?;
    let unlisted = listing::find(&models, Some(&endpoint.model)).is_none();
    let caveat = if unlisted { ", although the server does not list it" } else { "" };
    let file = dirs.show(&dirs.config_file());
    Ok(format!("Saved {} at {url} in {file}{caveat}.", endpoint.model))
}

/// Adds the scheme and the `/v1` that people leave out.
fn completed(typed: &str) -> Result<String, Problem> {
    let mut url = typed.trim().to_owned();
    if !url.contains("://") {
        let scheme =
            if crate::https::is_nearby(&format!("http://{url}")) { "http" } else { "https" };
        url = format!("{scheme}://{url}");
    }
    let url = checked(&url, "the server")?;
    Ok(if url.matches('/').count() == 2 { url + "/v1" } else { url })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_typed_address_is_completed() {
        for (typed, url) in [
            (" localhost:11434 ", "http://localhost:11434/v1"),
            ("192.168.1.9:8080/v1/", "http://192.168.1.9:8080/v1"),
            ("models.test", "https://models.test/v1"),
            ("https://models.test/api/v2/chat/completions", "https://models.test/api/v2"),
        ] {
            assert_eq!(super::completed(typed).unwrap(), url);
        }
    }
}
