//! What a server can ask of us, and tell us, during a call. It can ask the user, and never the model.

use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ErrorData, Implementation,
    ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext, RoleClient, RunningService};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::secrets::scrub;
use crate::sync::lock;
use crate::text::clipped;

const MAX_PROGRESS: usize = 200;

pub type Service = RunningService<RoleClient, Client>;
pub type Elicitation = (ElicitRequestParams, oneshot::Sender<ElicitResult>);

/// The call that is waiting for the server.
pub struct Attendant {
    pub live: Arc<dyn Fn(String) + Send + Sync>,
    pub elicitations: mpsc::Sender<Elicitation>,
}

#[derive(Default)]
pub struct Client {
    pub attendant: Mutex<Option<Attendant>>,
}

impl rmcp::ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("backstay", env!("CARGO_PKG_VERSION"));
        let capabilities = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        ClientConfig::new(capabilities.unwrap_or_default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    /// Outside a call it is cancelled: a server must not be able to put up a dialog at will.
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (answer, answered) = oneshot::channel();
        let asked = (request, answer);
        match &*lock(&self.attendant) {
            Some(attendant) => drop(attendant.elicitations.try_send(asked)),
            None => drop(asked),
        }
        Ok(answered.await.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_progress(
        &self,
        sent: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let total = sent.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let message =
            sent.message.map(|text| format!(": {}", clipped(&scrub::output(&text), MAX_PROGRESS)));
        if let Some(attendant) = &*lock(&self.attendant) {
            (attendant.live)(format!("{}{total}{}\n", sent.progress, message.unwrap_or_default()));
        }
    }
}
