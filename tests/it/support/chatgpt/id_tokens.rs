//! Signs id tokens with RS256, soundly or with one flaw, and publishes the key.

use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents};
use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub enum Forgery {
    /// The signature is that of other claims.
    Signature,
    /// `alg` is `none`.
    Unsigned,
    /// `alg` is `HS256`, with the public key as the shared secret.
    SharedSecret,
    /// Soundly signed, with this claim replaced. Null leaves it out.
    Claim(&'static str, Value),
}

/// ring cannot make an RSA key. Which form of DER OpenSSL writes depends on its version.
static KEY: LazyLock<RsaKeyPair> = LazyLock::new(|| {
    let arguments = "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -outform DER";
    let der = Command::new("openssl").args(arguments.split(' ')).output().unwrap().stdout;
    RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).unwrap()
});

fn public_key() -> RsaPublicKeyComponents<Vec<u8>> {
    KEY.public().into()
}

/// The key in use comes last, after one of another kind and a retired one.
pub fn key_set() -> Value {
    let key = public_key();
    let exponent = BASE64.encode(key.e);
    json!({"keys": [
        {"kty": "OKP", "kid": "other", "crv": "Ed25519", "x": BASE64.encode([1; 32])},
        {"kty": "RSA", "kid": "retired", "n": BASE64.encode([0xff; 256]), "e": exponent},
        {"kty": "RSA", "kid": "current", "alg": "RS256", "n": BASE64.encode(key.n), "e": exponent},
    ]})
}

pub fn sign(mut claims: Value, forgery: Option<&Forgery>) -> String {
    match forgery {
        Some(Forgery::Claim(name, Value::Null)) => {
            drop(claims.as_object_mut().unwrap().remove(*name))
        }
        Some(Forgery::Claim(name, value)) => claims[*name] = value.clone(),
        _ => {}
    }
    let algorithm = match forgery {
        Some(Forgery::Unsigned) => "none",
        Some(Forgery::SharedSecret) => "HS256",
        _ => "RS256",
    };
    let header = json!({"alg": algorithm, "typ": "JWT", "kid": "current"});
    let message = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    let signature = match forgery {
        Some(Forgery::Unsigned) => Vec::new(),
        Some(Forgery::SharedSecret) => {
            let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &public_key().n);
            ring::hmac::sign(&key, message.as_bytes()).as_ref().to_vec()
        }
        Some(Forgery::Signature) => rs256(&format!("{message}x")),
        _ => rs256(&message),
    };
    format!("{message}.{}", BASE64.encode(signature))
}

fn rs256(message: &str) -> Vec<u8> {
    let mut signature = vec![0; KEY.public().modulus_len()];
    KEY.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).unwrap();
    signature
}
