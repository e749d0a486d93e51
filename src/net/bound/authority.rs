//! The conversation's own CA. Its key is made at first need, and is only ever in this process's memory.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use base64::Engine;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

use crate::net::upstream::provider;
use crate::protocol::Host;

const DAY: Duration = Duration::from_secs(86_400);

struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: Vec<u8>,
}

fn authority() -> io::Result<&'static Authority> {
    static AUTHORITY: LazyLock<Result<Authority, rcgen::Error>> = LazyLock::new(|| {
        let key = KeyPair::generate()?;
        let mut params = params("Backstay conversation", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key)?.der().to_vec();
        Ok(Authority { issuer: Issuer::new(params, key), certificate })
    });
    AUTHORITY.as_ref().map_err(|error| io::Error::other(format!("cannot make a CA: {error}")))
}

fn params(subject: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    let now = SystemTime::now();
    params.not_before = (now - DAY).into();
    params.not_after = (now + 365 * DAY).into();
    Ok(params)
}

/// The CA's certificate, and then the user's roots if `with_roots`, as PEM.
pub fn certificate(with_roots: bool) -> io::Result<String> {
    static ROOTS: LazyLock<String> = LazyLock::new(|| {
        rustls_native_certs::load_native_certs().certs.iter().map(|root| pem(root)).collect()
    });
    Ok(pem(&authority()?.certificate) + if with_roots { &ROOTS } else { "" })
}

fn pem(certificate: &[u8]) -> String {
    let line = |bytes| base64::engine::general_purpose::STANDARD.encode(bytes) + "\n";
    let lines: String = certificate.chunks(48).map(line).collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// It answers for the host that was allowed, whatever name the client asks for.
pub fn acceptor(host: &Host) -> io::Result<TlsAcceptor> {
    let issuer = &authority()?.issuer;
    let issue = || {
        let mut params = params("Backstay proxy", vec![host.name.clone()])?;
        params.use_authority_key_identifier_extension = true;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        Ok::<_, rcgen::Error>((params.signed_by(&key, issuer)?, key))
    };
    let (certificate, key) = issue().map_err(io::Error::other)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let mut config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| {
            config
                .with_no_client_auth()
                .with_single_cert(vec![certificate.der().clone()], key.into())
        })
        .map_err(io::Error::other)?;
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Arc::new(config).into())
}
