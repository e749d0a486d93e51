//! Verifies an OpenID id token: its RS256 signature, issuer, audience, expiry and nonce.
//!
//! `jsonwebtoken` does the parsing and the checks. Each of its own crypto providers would link a
//! second crypto library, so it is given ring's RSA, which TLS links already.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind, Validation};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde::Deserialize;
use serde_json::Value;

use super::discovery::Discovery;
use super::http::Http;
use crate::problem::Problem;

/// What the token must say.
pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

/// Who signed in.
pub struct Identity {
    pub subject: String,
    pub email: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("it is malformed")]
    Malformed,
    #[error("its signature is not the issuer's")]
    Signature,
    #[error("it names another issuer")]
    Issuer,
    #[error("it was made for another program")]
    Audience,
    #[error("it has expired or is not valid yet")]
    Time,
    #[error("it belongs to another sign-in")]
    Nonce,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<PublicKey>,
}

/// Keys of other kinds than RSA lack `n` and `e`, and are passed over.
#[derive(Deserialize)]
struct PublicKey {
    kid: Option<String>,
    n: Option<String>,
    e: Option<String>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    aud: Value,
    /// The party that the token was issued to, which matters if it has several audiences.
    azp: Option<String>,
    nonce: Option<String>,
    email: Option<String>,
}

/// Fetches the issuer's keys, and checks the token with them.
pub async fn verify(
    http: &Http,
    discovery: &Discovery,
    token: &str,
    expected: &Expected<'_>,
) -> Result<Identity, Problem> {
    let keys = http.get(&discovery.jwks_uri).await;
    let keys = keys.map_err(|error| error.problem("cannot get the keys that verify a sign-in"))?;
    check(token, &keys, expected).map_err(|flaw| {
        let fix = match flaw {
            Flaw::Time => "set this machine's clock, and sign in again",
            _ => "sign in again; if this repeats, check that no proxy changes the server's answers",
        };
        Problem::failed(format!("cannot trust the sign-in's id token: {flaw}")).fix(fix)
    })
}

fn check(token: &str, keys: &KeySet, expected: &Expected) -> Result<Identity, Flaw> {
    // This fails only when a provider is installed already.
    RING.install_default().ok();
    let header = jsonwebtoken::decode_header(token).map_err(|_| Flaw::Malformed)?;
    let key = (keys.keys.iter())
        .filter(|key| header.kid.is_none() || key.kid == header.kid)
        .find_map(|key| DecodingKey::from_rsa_components(key.n.as_ref()?, key.e.as_ref()?).ok())
        .ok_or(Flaw::Signature)?;
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.client_id]);
    validation.validate_nbf = true;
    let decoded = jsonwebtoken::decode::<Claims>(token, &key, &validation);
    let claims = decoded.map_err(|error| flaw_of(error.kind()))?.claims;
    let has_other_audiences = claims.aud.as_array().is_some_and(|all| all.len() > 1);
    if claims.azp.map_or(has_other_audiences, |party| party != expected.client_id) {
        return Err(Flaw::Audience);
    }
    if claims.nonce.as_deref() != Some(expected.nonce) {
        return Err(Flaw::Nonce);
    }
    Ok(Identity { subject: claims.sub, email: claims.email })
}

fn flaw_of(error: &ErrorKind) -> Flaw {
    match error {
        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => Flaw::Signature,
        ErrorKind::InvalidIssuer => Flaw::Issuer,
        ErrorKind::InvalidAudience => Flaw::Audience,
        ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => Flaw::Time,
        _ => Flaw::Malformed,
    }
}

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::InvalidAlgorithm.into()),
    verifier_factory: |algorithm, key| match (algorithm, key.kind()) {
        (Algorithm::RS256, DecodingKeyKind::RsaModulusExponent { n, e }) => {
            Ok(Box::new(Rs256(RsaPublicKeyComponents { n: n.clone(), e: e.clone() })))
        }
        _ => Err(ErrorKind::InvalidAlgorithm.into()),
    },
    key_utils: KeyUtils::new_unimplemented(),
};

struct Rs256(RsaPublicKeyComponents<Vec<u8>>);

impl signature::Verifier<Vec<u8>> for Rs256 {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), signature::Error> {
        let verified = self.0.verify(&RSA_PKCS1_2048_8192_SHA256, message, signature);
        verified.map_err(|_| signature::Error::new())
    }
}

impl JwtVerifier for Rs256 {
    fn algorithm(&self) -> Algorithm {
        Algorithm::RS256
    }
}
