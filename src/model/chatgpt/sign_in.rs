//! One sign-in, from the address that the user opens to the stored tokens. The caller shows the
//! address and waits for the answer between `start` and `finish`.
//!
//! The account that is signed in stays so until the new one is verified and stored. The steps block
//! their thread for the lock and the keyring, since nothing else runs during a sign-in.

use ring::rand::SystemRandom;

use super::service::{PLAN_SCOPE, REGISTER_AGAIN, SIGN_IN_AGAIN, Service};
use super::{sign_out, tokens};
use crate::config::Dirs;
use crate::config::chatgpt_store::{Account, Index, Locked, Registration, RegistrationId, Tokens};
use crate::oauth::{self, Answer, Attempt, Discovery, Expected, Http, Identity};
use crate::problem::Problem;

const APP_NAME: &str = "Backstay";
/// Asks OpenAI to issue a client id. It is never stored, and gets no tokens.
const REGISTERING_CLIENT: &str = "dynamic_agent_client";
const CALLBACK_PATH: &str = "/auth/callback";
const SCOPES: [&str; 6] =
    ["openid", "profile", "email", "offline_access", "resource.invoke", PLAN_SCOPE];
const CANNOT_SIGN_IN: &str = "cannot sign in with ChatGPT";
const ALLOW_THE_PLAN: &str = "run `backstay login chatgpt` again and allow the use of your plan, \
                              or store an API key with `backstay login openai`";

/// Which registration a sign-in uses.
pub enum AccountChoice<'a> {
    /// The one that is signed in or was last, and a new one if there is none.
    Last,
    /// A saved one, by its label.
    Saved(&'a str),
    New,
}

pub struct SignIn {
    pub attempt: Attempt,
    dirs: Dirs,
    service: Service,
    http: Http,
    discovery: Discovery,
    /// Absent if this sign-in registers Backstay.
    known: Option<Registration>,
}

pub struct SignedIn {
    pub account: String,
    /// A sentence that says where the tokens went.
    pub stored: String,
    /// Whether no plan has been used on this machine before.
    pub is_first: bool,
    /// What went wrong in signing out of the account before.
    pub warnings: Vec<Problem>,
}

impl SignIn {
    pub async fn start(dirs: &Dirs, choice: AccountChoice<'_>) -> Result<Self, Problem> {
        let service = Service::from_env()?;
        let index = index_with_host_id(dirs)?;
        let known = choose(&service, &index, choice)?.cloned();
        let http = Http::new(&service.issuer)?;
        // Fetched now, so that the user hears of an unreachable server before signing in.
        let discovery = Discovery::fetch(&http, &service.issuer).await;
        let discovery = discovery.map_err(|error| error.problem(CANNOT_SIGN_IN))?;

        // The optional `id_token_hint` is left out, since the address is printed.
        let mut extra = vec![("ext_agent_host_id", index.host_id.as_str())];
        match &known {
            None => extra.push(("agent_name_hint", APP_NAME)),
            Some(known) => {
                let email = known.account.as_ref().and_then(|account| account.email.as_deref());
                extra.extend(email.map(|email| ("login_hint", email)));
                extra.extend(known.needs_consent.then_some(("prompt", "consent")));
            }
        }
        let client_id = known.as_ref().map_or(REGISTERING_CLIENT, |known| &known.id.client_id);
        let client = service.client(client_id);
        let attempt = Attempt::start(&client, CALLBACK_PATH, &SCOPES, &extra).await?;
        Ok(Self { attempt, dirs: dirs.clone(), service, http, discovery, known })
    }

    /// The saved account that this sign-in is for.
    pub fn account(&self) -> Option<&str> {
        self.known.as_ref().filter(|known| known.account.is_some()).map(Registration::label)
    }

    pub async fn finish(self, answer: &Answer) -> Result<SignedIn, Problem> {
        if let Some(code) = answer.refusal() {
            return Err(refused(&code));
        }
        let id = self.registration(answer)?;
        let nonce = self.attempt.nonce.clone();
        let client = self.service.client(&id.client_id);
        let granted = client.exchange(&self.http, self.attempt, answer).await;
        let granted = granted.map_err(|error| unexchanged(&error))?;

        let id_token = granted.id_token.as_deref().ok_or_else(|| incomplete("id token"))?;
        let expected = Expected { issuer: &id.issuer, client_id: &id.client_id, nonce: &nonce };
        let identity = oauth::verify(&self.http, &self.discovery, id_token, &expected).await?;

        let mut store = Locked::take(&self.dirs)?;
        let account = record_account(&mut store.index, &id, identity)?;
        let has_plan = granted.scopes.iter().flatten().any(|scope| scope == PLAN_SCOPE);
        store.index.entry(&id).needs_consent = !has_plan;
        store.write()?;
        if !has_plan {
            let message = format!("{account} has not allowed Backstay to use its ChatGPT plan");
            return Err(Problem::failed(message).fix(ALLOW_THE_PLAN));
        }
        let access = granted.access_token.ok_or_else(|| incomplete("access token"))?;
        let refresh = granted.refresh_token.ok_or_else(|| incomplete("refresh token"))?;
        let tokens = tokens::received(access, refresh, granted.lifetime);
        activate(&self.service, store, &id, &tokens, account).await
    }

    /// The registration that the answer is for. A new one is stored at once, so that a failure
    /// after this point does not make the next sign-in register a second time.
    fn registration(&self, answer: &Answer) -> Result<RegistrationId, Problem> {
        let issued = answer.parameter("client_id");
        if let Some(known) = &self.known {
            if issued.is_some_and(|issued| issued != known.id.client_id) {
                let cause = "the answer is for another registration";
                return Err(
                    Problem::failed(format!("{CANNOT_SIGN_IN}: {cause}")).fix(REGISTER_AGAIN)
                );
            }
            return Ok(known.id.clone());
        }
        let issued = issued.filter(|issued| issued != REGISTERING_CLIENT);
        let id = self.service.registration_id(&issued.ok_or_else(|| incomplete("client id"))?);
        let mut store = Locked::take(&self.dirs)?;
        // An earlier registration that never got an account has no label to be chosen by.
        store.index.registrations.retain(|old| old.account.is_some() || !self.service.made(old));
        store.index.entry(&id);
        store.write()?;
        Ok(id)
    }
}

/// OpenAI wants the host's id stored before its first sign-in, and the same ever after.
fn index_with_host_id(dirs: &Dirs) -> Result<Index, Problem> {
    let mut store = Locked::take(dirs)?;
    if store.index.host_id.is_empty() {
        let random = ring::rand::generate(&SystemRandom::new())
            .map_err(|_| Problem::failed("the system gives no random numbers"))?;
        store.index.host_id = uuid_urn(random.expose());
        store.write()?;
    }
    Ok(store.index)
}

/// A version 4 UUID, which is random but for the six bits that say so (RFC 9562).
fn uuid_urn(mut bytes: [u8; 16]) -> String {
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
    format!("urn:uuid:{}", groups.join("-"))
}

fn choose<'a>(
    service: &Service,
    index: &'a Index,
    choice: AccountChoice,
) -> Result<Option<&'a Registration>, Problem> {
    let mut saved = service.registrations(index);
    match choice {
        AccountChoice::New => Ok(None),
        AccountChoice::Last => Ok(service.signed_in(index).or_else(|| saved.next())),
        AccountChoice::Saved(label) => {
            saved.find(|saved| saved.label() == label).map(Some).ok_or_else(|| {
                let labels = service.registrations(index).map(Registration::label);
                let choices: Vec<&str> = labels.chain(["new"]).collect();
                Problem::usage("no saved ChatGPT account has that name")
                    .fix(format!("give --account one of: {}", choices.join(", ")))
            })
        }
    }
}

/// Ties the registration to who signed in, or checks that it is the same user. Gives the label.
fn record_account(
    index: &mut Index,
    id: &RegistrationId,
    identity: Identity,
) -> Result<String, Problem> {
    if let Some(account) = &index.entry(id).account {
        if account.subject == identity.subject {
            return Ok(account.label.clone());
        }
        return Err(Problem::failed(format!(
            "you signed in as someone other than {}",
            account.label
        ))
        .fix("to add that account, run `backstay login chatgpt --account new`"));
    }
    // One email address has a registration for each of its workspaces.
    let name = identity.email.as_deref().unwrap_or("account");
    let mut label = name.to_owned();
    let mut number = 1;
    while index.registrations.iter().any(|other| other.label() == label) {
        number += 1;
        label = format!("{name}/{number}");
    }
    index.entry(id).account =
        Some(Account { subject: identity.subject, email: identity.email, label: label.clone() });
    Ok(label)
}

/// Stores the tokens, and signs out of any other account.
async fn activate(
    service: &Service,
    mut store: Locked,
    id: &RegistrationId,
    tokens: &Tokens,
    account: String,
) -> Result<SignedIn, Problem> {
    let stored = store.keep(id, tokens)?;
    let is_first = !std::mem::replace(&mut store.index.welcomed, true);
    store.index.registrations.sort_by_key(|registration| registration.id != *id);
    store.write()?;
    let others: Vec<Registration> = (service.registrations(&store.index))
        .filter(|other| other.is_signed_in() && other.id != *id)
        .cloned()
        .collect();
    let mut warnings = Vec::new();
    for other in others {
        let ended = sign_out::end(service, &mut store, &other).await;
        warnings.extend(ended.map_or_else(Some, |ended| ended.unconfirmed).map(|problem| {
            let message = format!("in signing out of {}: {}", other.label(), problem.message);
            Problem { message, ..problem }
        }));
    }
    Ok(SignedIn { account, stored, is_first, warnings })
}

/// For an error in the browser's answer.
fn refused(code: &str) -> Problem {
    let problem = Problem::failed(format!("{CANNOT_SIGN_IN}: OpenAI refused ({code})"));
    match code {
        "access_denied" => Problem::failed("the sign-in was declined").fix(ALLOW_THE_PLAN),
        "invalid_client" | "unauthorized_client" => problem.fix(REGISTER_AGAIN),
        _ => problem.fix(SIGN_IN_AGAIN),
    }
}

fn unexchanged(error: &oauth::Error) -> Problem {
    let problem = error.problem(CANNOT_SIGN_IN);
    match error.code() {
        Some("invalid_grant") => problem.fix(format!("the code is old or used; {SIGN_IN_AGAIN}")),
        Some("invalid_client") => problem.fix(REGISTER_AGAIN),
        _ => problem,
    }
}

fn incomplete(missing: &str) -> Problem {
    Problem::failed(format!("{CANNOT_SIGN_IN}: the answer has no {missing}")).fix(SIGN_IN_AGAIN)
}
