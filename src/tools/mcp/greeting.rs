//! The first messages to a server, in whichever form of the protocol it speaks.

use std::sync::Arc;

use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;

use super::client::{Client, Service};
use super::link::Link;
use super::pipes::Pipes;
use super::watch::{Gone, Watch, Watched};
use crate::problem::causes;

/// `initialize` comes first, since many older servers end or fall silent at a method that they do not
/// know. One that speaks only the newest protocol answers it with an error.
pub async fn greet(name: &str, link: &Link, watch: &Arc<Watch>) -> Result<Service, Gone> {
    let first = match attempt(link, watch, ClientLifecycleMode::Initialize).await? {
        Ok(service) => return Ok(service),
        Err(error) => error,
    };
    if first.is_authorization_required()
        || first.auth_challenge().is_some()
        || super::login::has_lapsed(&first)
    {
        return Err(Gone::WantsLogin(shlex::try_quote(name).unwrap_or_default().into_owned()));
    }
    let has_answered = match &first {
        ClientInitializeError::TransportError { .. } => causes(&first).contains("HTTP 4"),
        other => matches!(other, ClientInitializeError::JsonRpcError(_)),
    };
    let newest =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    if has_answered && let Ok(service) = attempt(link, watch, newest).await? {
        return Ok(service);
    }
    Err(Gone::NoServer(match first {
        // rmcp's own words for this are the name of a Rust type.
        ClientInitializeError::TransportError { error, .. } => causes(&*error.error),
        other => causes(&other),
    }))
}

async fn attempt(
    link: &Link,
    watch: &Arc<Watch>,
    mode: ClientLifecycleMode,
) -> Result<Result<Service, ClientInitializeError>, Gone> {
    let client = Client::default();
    Ok(match link {
        Link::Pipes(answers, requests) => {
            let pipes = Pipes::new(answers, requests, watch.clone())
                .map_err(|it| Gone::Broken(it.to_string()))?;
            client.serve_with_lifecycle(Watched::new(pipes, watch, false), mode).await
        }
        Link::Http { http, config, login: None } => {
            let transport =
                StreamableHttpClientTransport::with_client(http.clone(), (**config).clone());
            client.serve_with_lifecycle(Watched::new(transport, watch, true), mode).await
        }
        Link::Http { http, config, login: Some(login) } => {
            let manager = login.manager(http).await.map_err(|it| Gone::Broken(it.to_string()))?;
            let http = AuthClient::new(http.clone(), manager);
            let transport = StreamableHttpClientTransport::with_client(http, (**config).clone());
            client.serve_with_lifecycle(Watched::new(transport, watch, true), mode).await
        }
    })
}
