//! Verifies a lent token's host as the user's git would.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

use crate::diagnostics::OrLog;
use crate::net::upstream::provider;

#[derive(Debug)]
struct WithRoots {
    usual: rustls_platform_verifier::Verifier,
    roots: Vec<CertificateDer<'static>>,
}

pub fn config(roots: Vec<CertificateDer<'static>>) -> io::Result<Arc<rustls::ClientConfig>> {
    let build = || {
        // One odd certificate in a user's bundle must not spoil the rest.
        let mut usable = roots.clone();
        usable.retain(|root| rustls::RootCertStore::empty().add(root.clone()).or_log().is_some());
        let usual = rustls_platform_verifier::Verifier::new_with_extra_roots(usable, provider())?;
        let config = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(WithRoots { usual, roots }));
        Ok::<_, Error>(Arc::new(config.with_no_client_auth()))
    };
    build().map_err(io::Error::other)
}

impl ServerCertVerifier for WithRoots {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, chain, name, ocsp, now) {
            // A self-signed server is its own CA, which OpenSSL takes and rustls does not.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.roots.iter().any(|root| root == own) =>
            {
                rustls::client::verify_server_name(&own.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
