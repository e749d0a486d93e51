//! Answers the requests that are about the connection, and gives the others to their session's task.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, ClientRequest, CloseSessionResponse, Implementation, InitializeResponse,
    ListSessionsRequest, ListSessionsResponse, McpCapabilities, PromptCapabilities,
    SessionCapabilities, SessionCloseCapabilities, SessionId, SessionInfo, SessionListCapabilities,
    SessionResumeCapabilities,
};
use agent_client_protocol::{Error, ErrorCode};
use chrono::{SecondsFormat, TimeDelta, Utc};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::client::{Client, Connection, refuse, respond};
use super::conversations::{Conversations, Stored, Wanted};
use super::errors::{self, invalid, unknown_session};
use super::options::{Change, MODE};
use super::session::{self, Opening, Request};
use crate::problem::Problem;
use crate::text::inert;

const SESSIONS_PER_PAGE: usize = 100;

pub enum Incoming {
    Request(Box<ClientRequest>, Box<Responder>),
    Cancel(SessionId),
}

pub struct Router<C> {
    conversations: Rc<C>,
    is_initialized: bool,
    /// A new session's task enters itself, once it knows its id.
    sessions: Rc<RefCell<HashMap<SessionId, OpenSession>>>,
    tasks: JoinSet<()>,
    closing: CancellationToken,
}

/// The router's end of a session's task.
#[derive(Clone)]
struct OpenSession {
    requests: mpsc::UnboundedSender<Request>,
    closing: CancellationToken,
    /// Until then, its id is only the client's word.
    has_opened: Rc<Cell<bool>>,
}

impl OpenSession {
    /// Waits until its jobs are stopped, and its conversation can be opened again.
    async fn close(&self) {
        self.closing.cancel();
        self.requests.closed().await;
    }
}

impl<C: Conversations + 'static> Router<C> {
    pub fn new(conversations: C) -> Self {
        Self {
            conversations: Rc::new(conversations),
            is_initialized: false,
            sessions: Rc::default(),
            tasks: JoinSet::new(),
            closing: CancellationToken::new(),
        }
    }

    pub async fn close_all(&mut self) {
        self.closing.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    pub fn route(&mut self, message: Incoming, connection: &Connection) {
        while self.tasks.try_join_next().is_some() {}
        self.sessions.borrow_mut().retain(|_, session| !session.requests.is_closed());
        match message {
            Incoming::Cancel(id) => self.pass(&id, Request::Cancel),
            Incoming::Request(request, responder) => self.answer(*request, *responder, connection),
        }
    }

    fn answer(&mut self, request: ClientRequest, responder: Responder, connection: &Connection) {
        let wanted = |folder, id: Option<SessionId>, servers| Wanted {
            folder,
            id: id.map(|id| id.to_string()),
            was_open: false,
            servers,
        };
        match request {
            ClientRequest::InitializeRequest(_) => {
                self.is_initialized = true;
                respond(responder, Ok(introduction()));
            }
            _ if !self.is_initialized => {
                let problem = Problem::usage("the connection is not initialized")
                    .fix("send initialize first");
                refuse(responder, errors::with_code(ErrorCode::INVALID_REQUEST, &problem));
            }
            ClientRequest::NewSessionRequest(new) => {
                let wanted = wanted(new.cwd, None, new.mcp_servers);
                self.open(wanted, Opening::New, responder, connection);
            }
            ClientRequest::LoadSessionRequest(load) => {
                let wanted = wanted(load.cwd, Some(load.session_id), load.mcp_servers);
                self.open(wanted, Opening::Load, responder, connection);
            }
            ClientRequest::ResumeSessionRequest(resume) => {
                let wanted = wanted(resume.cwd, Some(resume.session_id), resume.mcp_servers);
                self.open(wanted, Opening::Resume, responder, connection);
            }
            ClientRequest::ListSessionsRequest(list) => respond(responder, self.list(&list)),
            ClientRequest::CloseSessionRequest(close) => self.close(&close.session_id, responder),
            ClientRequest::PromptRequest(prompt) => {
                self.pass(&prompt.session_id, Request::Prompt(prompt.prompt, responder));
            }
            ClientRequest::SetSessionModeRequest(set) => {
                let change = Change { option: MODE.to_owned(), value: set.mode_id.to_string() };
                self.pass(&set.session_id, Request::SetMode(change, responder));
            }
            ClientRequest::SetSessionConfigOptionRequest(set) => {
                let value = set.value.as_value_id().map(ToString::to_string).unwrap_or_default();
                let change = Change { option: set.config_id.to_string(), value };
                self.pass(&set.session_id, Request::SetOption(change, responder));
            }
            ClientRequest::AuthenticateRequest(_) => {
                let fix = "run `backstay login` in a terminal";
                refuse(responder, invalid("there is no way to log in through the editor", fix));
            }
            _ => refuse(responder, Error::method_not_found()),
        }
    }

    fn pass(&self, id: &SessionId, request: Request) {
        match self.sessions.borrow().get(id) {
            Some(session) => session.requests.send(request).unwrap_or_else(|it| it.0.refuse()),
            None => request.refuse(),
        }
    }

    /// A session that is open already starts anew, since the client wants its history or other servers.
    fn open(&mut self, wanted: Wanted, how: Opening, responder: Responder, to: &Connection) {
        if let Err(error) = require_absolute(&wanted.folder) {
            return refuse(responder, error);
        }
        let (requests, mut queue) = mpsc::unbounded_channel();
        let own = OpenSession {
            requests,
            closing: self.closing.child_token(),
            has_opened: Rc::default(),
        };
        let sessions = self.sessions.clone();
        let enter = |id: &String| sessions.borrow_mut().insert(id.clone().into(), own.clone());
        let earlier = wanted.id.as_ref().and_then(enter);
        let conversations = self.conversations.clone();
        let connection = to.clone();
        self.tasks.spawn_local(async move {
            if let Some(earlier) = &earlier {
                earlier.close().await;
            }
            let was_open = earlier.is_some_and(|earlier| earlier.has_opened.get());
            let wanted = Wanted { was_open, ..wanted };
            match own.closing.run_until_cancelled(conversations.open(wanted)).await {
                Some(Ok(opened)) => {
                    own.has_opened.set(true);
                    let client = Client { connection, session: opened.id.clone().into() };
                    sessions.borrow_mut().entry(client.session.clone()).or_insert(own.clone());
                    session::run(client, opened, how, responder, &mut queue, &own.closing).await;
                }
                Some(Err(error)) => refuse(responder, error.into()),
                None => refuse(responder, Error::request_cancelled()),
            }
            while let Ok(request) = queue.try_recv() {
                request.refuse();
            }
        });
    }

    fn close(&mut self, id: &SessionId, responder: Responder) {
        let Some(session) = self.sessions.borrow().get(id).cloned() else {
            return refuse(responder, unknown_session());
        };
        self.tasks.spawn_local(async move {
            session.close().await;
            respond(responder, Ok(CloseSessionResponse::new()));
        });
    }

    /// The newest first. A cursor is the number of sessions on the pages before.
    fn list(&self, request: &ListSessionsRequest) -> Result<ListSessionsResponse, Error> {
        request.cwd.as_deref().map(require_absolute).transpose()?;
        let skipped: usize = (request.cursor.as_deref().map_or(Ok(0), str::parse))
            .map_err(|_| invalid("the cursor is unknown", "use the last answer's nextCursor"))?;
        let mut all =
            self.conversations.list(request.cwd.as_deref()).map_err(|it| errors::failed(&it))?;
        all.sort_by_key(|stored| stored.age);
        let end = skipped.saturating_add(SESSIONS_PER_PAGE);
        let next = (end < all.len()).then(|| end.to_string());
        let info = |Stored { id, folder, title, age }| {
            let time = Utc::now() - TimeDelta::milliseconds(age);
            SessionInfo::new(id, folder)
                .title(inert(&title).into_owned())
                .updated_at(time.to_rfc3339_opts(SecondsFormat::Secs, true))
        };
        let page = all.into_iter().take(end).skip(skipped).map(info).collect();
        Ok(ListSessionsResponse::new(page).next_cursor(next))
    }
}

fn require_absolute(folder: &Path) -> Result<(), Error> {
    if folder.is_absolute() {
        return Ok(());
    }
    Err(invalid(format!("cwd is {folder:?}, which is not absolute"), "send the whole path"))
}

/// It names version 1 whatever the client asked for. A client that cannot speak that disconnects.
fn introduction() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    let name = Implementation::new("backstay", env!("CARGO_PKG_VERSION")).title("Backstay");
    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(name)
}
