//! What the sign-in service demands and answers, after OpenAI's pages "Registration and sign-in",
//! "Accounts and sessions", "Token reference" and "Errors and recovery".

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex::Regex;
use serde_json::{Value, json};
use url::Url;

use super::id_tokens::{self, Forgery};
use super::wire::{Fields, Request, Response, fields};

pub const TOKEN_PATH: &str = "/api/accounts/oauth/token";
const REVOKE_PATH: &str = "/api/accounts/oauth/revoke";
const KEYS_PATH: &str = "/.well-known/jwks.json";
const ALL_SCOPES: &str =
    "chatgpt.tokens.use.direct email offline_access openid profile resource.invoke";
const HOST_ID: &str =
    "^urn:uuid:[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$";

/// What the user does on the consent screen.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Consent {
    #[default]
    Everything,
    IdentityOnly,
    Declined,
}

#[derive(Default)]
pub struct State {
    /// Who is at the browser. Their address is `USER@example.invalid`.
    pub user: &'static str,
    pub consent: Consent,
    pub forgery: Option<Forgery>,
    /// The `expires_in` of the next access tokens.
    pub lifetime: u64,
    /// The `scope` of the next answers to a refresh.
    pub refreshed_scope: &'static str,
    /// Replaces fields of the discovery document.
    pub discovery: Vec<(&'static str, &'static str)>,
    /// How the token and revocation endpoints fail: a status and a body. A 307 points at this service.
    pub outage: Option<(u16, Value)>,

    /// The query of each sound authorization request.
    pub authorizations: Vec<Fields>,
    /// Every code, verifier and token so far.
    pub secrets: Vec<String>,
    pub refreshes: usize,
    /// The requests to the token and revocation endpoints.
    pub posts: usize,
    pub(super) violations: Vec<String>,
    pub(super) is_held: bool,

    issuer: String,
    api: String,
    /// For each issued client id, whether its user has allowed the plan.
    clients: HashMap<String, bool>,
    /// The authorization request of each unused code, with the issued client id.
    codes: HashMap<String, Fields>,
    used_randoms: HashSet<String>,
    sessions: Vec<Session>,
}

#[derive(Default)]
struct Session {
    client_id: String,
    access_tokens: Vec<String>,
    /// Only the last is unspent.
    refresh_tokens: Vec<String>,
    has_ended: bool,
}

/// A rule that the client broke.
struct Violation(&'static str);

fn demand(holds: bool, rule: &'static str) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation(rule)) }
}

fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
}

impl State {
    pub(super) fn new(issuer: &str, api: &str) -> Self {
        Self {
            user: "ada",
            lifetime: 3600,
            refreshed_scope: ALL_SCOPES,
            issuer: issuer.to_owned(),
            api: api.to_owned(),
            ..Self::default()
        }
    }

    pub fn registrations(&self) -> usize {
        self.clients.len()
    }

    pub fn live_sessions(&self) -> usize {
        self.sessions.iter().filter(|session| !session.has_ended).count()
    }

    /// As when the user disconnects the app in ChatGPT's settings.
    pub fn disconnect(&mut self) {
        self.sessions.iter_mut().for_each(|session| session.has_ended = true);
    }

    pub fn expire_codes(&mut self) {
        self.codes.clear();
    }

    pub(super) fn expire_access_tokens(&mut self) {
        self.sessions.iter_mut().for_each(|session| session.access_tokens.clear());
    }

    pub(super) fn is_valid(&self, token: &str) -> bool {
        let mut live = self.sessions.iter().filter(|session| !session.has_ended);
        live.any(|session| session.access_tokens.iter().any(|known| known == token))
    }

    pub(super) fn answer(&mut self, request: &Request) -> Response {
        self.route(request).unwrap_or_else(|Violation(rule)| {
            self.violations.push(format!("{} {}: {rule}", request.method, request.path));
            Response::error(400, "invalid_request")
        })
    }

    fn route(&mut self, request: &Request) -> Result<Response, Violation> {
        let leaks = self.secrets.iter().any(|secret| request.query.contains(secret));
        demand(!leaks, "no secret goes in a URL")?;
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/.well-known/openid-configuration") => Ok(self.describe()),
            ("GET", KEYS_PATH) => Ok(Response::json(200, id_tokens::key_set())),
            ("GET", "/api/accounts/authorize") => {
                self.authorize(fields(&request.query).ok_or(Violation("no name is repeated"))?)
            }
            ("GET", "/v1/models") => Ok(self.list_models(request)),
            ("POST", TOKEN_PATH | REVOKE_PATH) => self.post(request),
            _ => Err(Violation("there is no such endpoint")),
        }
    }

    fn describe(&self) -> Response {
        let issuer = &self.issuer;
        let mut document = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/api/accounts/authorize"),
            "token_endpoint": format!("{issuer}{TOKEN_PATH}"),
            "revocation_endpoint": format!("{issuer}{REVOKE_PATH}"),
            "jwks_uri": format!("{issuer}{KEYS_PATH}"),
        });
        self.discovery.iter().for_each(|&(name, value)| document[name] = value.into());
        Response::json(200, document)
    }

    fn list_models(&self, request: &Request) -> Response {
        let token = field(&request.headers, "authorization").strip_prefix("Bearer ");
        if !token.is_some_and(|token| self.is_valid(token)) {
            return Response::json(401, json!({"detail": "Unauthorized"}));
        }
        let model = json!({"slug": "made-up", "display_name": "Made Up", "visibility": "list"});
        Response::json(200, json!({"models": [model]}))
    }

    fn authorize(&mut self, mut query: Fields) -> Result<Response, Violation> {
        let mut callback = self.check_authorization(&query)?;
        self.authorizations.push(query.clone());
        let mut answer = vec![("state", query["state"].clone())];
        let is_new = query["client_id"] == "dynamic_agent_client";
        // A returning user sees no consent screen unless the client asks for one.
        let is_asked = is_new || field(&query, "prompt") == "consent";
        if self.consent == Consent::Declined {
            answer.push(("error", "access_denied".into()));
        } else {
            if is_new {
                let issued = format!("oaiapp_{}", self.clients.len() + 1);
                answer.push(("client_id", issued.clone()));
                query.insert("client_id".into(), issued);
            }
            if is_asked {
                self.clients
                    .insert(query["client_id"].clone(), self.consent == Consent::Everything);
            }
            let code = self.secret("code");
            self.codes.insert(code.clone(), query);
            answer.push(("code", code));
        }
        callback.query_pairs_mut().extend_pairs(answer);
        Ok(Response::redirect(302, callback.as_str()))
    }

    /// Gives the callback's address.
    fn check_authorization(&mut self, query: &Fields) -> Result<Url, Violation> {
        let get = |name| field(query, name);
        if get("client_id") == "dynamic_agent_client" {
            demand(get("agent_name_hint") == "Backstay", "a registration has the app's name")?;
        } else {
            demand(self.clients.contains_key(get("client_id")), "the client id was issued here")?;
            demand(!query.contains_key("agent_name_hint"), "only a registration has a name")?;
        }
        let is_host_id = Regex::new(HOST_ID).unwrap().is_match(get("ext_agent_host_id"));
        demand(is_host_id, "the host id is the URN of a version 4 UUID")?;
        demand(get("response_type") == "code", "response_type is code")?;
        demand(get("resource") == self.api, "resource is the API")?;
        let mut scopes: Vec<&str> = get("scope").split(' ').collect();
        scopes.sort_unstable();
        demand(scopes.join(" ") == ALL_SCOPES, "all six scopes are asked for")?;
        demand(get("code_challenge_method") == "S256", "the challenge's method is S256")?;
        for random in ["state", "nonce", "code_challenge"].map(get) {
            let is_fresh = random.len() >= 22 && self.used_randoms.insert(random.to_owned());
            demand(is_fresh, "state, nonce and the challenge are fresh")?;
        }
        let callback = Regex::new(r"^http://127\.0\.0\.1:\d+/auth/callback$").unwrap();
        demand(callback.is_match(get("redirect_uri")), "only the callback's port varies")?;
        Ok(Url::parse(get("redirect_uri")).unwrap())
    }

    fn post(&mut self, request: &Request) -> Result<Response, Violation> {
        self.posts += 1;
        let kind = field(&request.headers, "content-type");
        demand(kind == "application/x-www-form-urlencoded", "the body is a form")?;
        let form = fields(&request.body).ok_or(Violation("no name is repeated"))?;
        let has_secret =
            request.headers.contains_key("authorization") || form.contains_key("client_secret");
        demand(!has_secret, "a public client has no secret")?;
        demand(self.clients.contains_key(field(&form, "client_id")), "the client id is issued")?;
        match self.outage.clone() {
            Some((307, _)) => return Ok(Response::redirect(307, "/elsewhere")),
            Some((status, body)) => return Ok(Response::json(status, body)),
            None if request.path == REVOKE_PATH => return self.revoke(&form),
            None => {}
        }
        demand(field(&form, "resource") == self.api, "resource is the API")?;
        match field(&form, "grant_type") {
            "authorization_code" => self.exchange(&form),
            "refresh_token" => self.refresh(&form),
            _ => Err(Violation("the grant's type is known")),
        }
    }

    fn exchange(&mut self, form: &Fields) -> Result<Response, Violation> {
        let Some(asked) = self.codes.remove(field(form, "code")) else {
            return Ok(Response::error(400, "invalid_grant"));
        };
        let client_id = &asked["client_id"];
        demand(field(form, "client_id") == client_id, "the code is this client's")?;
        demand(field(form, "redirect_uri") == asked["redirect_uri"], "redirect_uri is the same")?;
        let verifier = field(form, "code_verifier");
        let digest = ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes());
        let is_proof = BASE64_URL_SAFE_NO_PAD.encode(digest) == asked["code_challenge"];
        demand(
            is_proof && (43..=128).contains(&verifier.len()),
            "the verifier fits the challenge",
        )?;
        let claims = json!({
            "iss": self.issuer,
            "aud": [client_id],
            "sub": format!("user-{}", self.user),
            "email": format!("{}@example.invalid", self.user),
            "nonce": asked["nonce"],
            "iat": now(),
            "exp": now() + 3600,
        });
        let id_token = id_tokens::sign(claims, self.forgery.as_ref());
        self.secrets.extend([verifier.to_owned(), id_token.clone()]);
        let mut tokens = json!({"scope": "email openid profile"});
        if self.clients[client_id] {
            self.sessions.push(Session { client_id: client_id.clone(), ..Session::default() });
            tokens = self.issue(self.sessions.len() - 1, ALL_SCOPES);
        }
        tokens["id_token"] = id_token.into();
        Ok(Response::json(200, tokens))
    }

    fn refresh(&mut self, form: &Fields) -> Result<Response, Violation> {
        demand(!form.contains_key("scope"), "a refresh names no scope")?;
        let position = self.session_of(form, "refresh_token")?;
        let session = &mut self.sessions[position];
        if session.has_ended {
            return Ok(Response::error(400, "invalid_grant"));
        }
        if session.refresh_tokens.last() != form.get("refresh_token") {
            session.has_ended = true;
            self.violations.push("a spent refresh token was sent again".into());
            return Ok(Response::error(400, "refresh_token_reused"));
        }
        self.refreshes += 1;
        Ok(Response::json(200, self.issue(position, self.refreshed_scope)))
    }

    fn revoke(&mut self, form: &Fields) -> Result<Response, Violation> {
        demand(field(form, "token_type_hint") == "refresh_token", "the hint is refresh_token")?;
        let position = self.session_of(form, "token")?;
        self.sessions[position].has_ended = true;
        Ok(Response::empty())
    }

    /// The position of the session whose refresh token the form has under this name.
    fn session_of(&self, form: &Fields, name: &str) -> Result<usize, Violation> {
        let is_its = |session: &Session| {
            session.client_id == field(form, "client_id")
                && session.refresh_tokens.iter().any(|token| token == field(form, name))
        };
        self.sessions.iter().position(is_its).ok_or(Violation("the refresh token is this client's"))
    }

    fn issue(&mut self, session: usize, scope: &str) -> Value {
        let access = self.secret("access");
        let refresh = self.secret("refresh");
        self.sessions[session].access_tokens.push(access.clone());
        self.sessions[session].refresh_tokens.push(refresh.clone());
        json!({
            "access_token": access,
            "refresh_token": refresh,
            "token_type": "Bearer",
            "expires_in": self.lifetime,
            "scope": scope,
            "earliest_refresh_at": now(),
        })
    }

    /// It does not look like a credential, so the scrubber hides it only if it was told of it.
    fn secret(&mut self, kind: &str) -> String {
        let secret = format!("made-up-{kind}-{:04}", self.secrets.len());
        self.secrets.push(secret.clone());
        secret
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
