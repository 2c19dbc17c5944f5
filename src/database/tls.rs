//! Which certificates a server may show.
//!
//! With the system's authorities the rules are the web's. With `sslrootcert` they are those of the databases' own
//! clients, since the certificates that their manuals and installers make would not pass on the web.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::Address;
use super::certificate::Certificate;

/// The authorities that the user named.
#[derive(Debug)]
struct NamedAuthorities {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse<'a>(der: &'a CertificateDer) -> Result<Certificate<'a>, Error> {
    Ok(Certificate::parse(der).ok_or(CertificateError::BadEncoding)?)
}

/// A star stands for the first part of a host's name.
fn is_named(pattern: &str, host: &ServerName) -> bool {
    let text = host.to_str();
    match (pattern.strip_prefix("*."), host) {
        (Some(domain), ServerName::DnsName(_)) => {
            text.split_once('.').is_some_and(|(_, own)| own.eq_ignore_ascii_case(domain))
        }
        _ => text.eq_ignore_ascii_case(pattern),
    }
}

impl NamedAuthorities {
    fn check_issuer(&self, der: &CertificateDer, between: &[CertificateDer], now: UnixTime) -> Result<(), Error> {
        let shown = parse(der)?;
        let is_itself_named = self.certificates.iter().any(|own| own == der);
        if !is_itself_named && !shown.is_version_1 {
            let parsed = ParsedCertificate::try_from(der)?;
            return verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, between, now, self.algorithms.all);
        }
        let mut issuers = self.certificates.iter().filter_map(|own| Certificate::parse(own));
        if !is_itself_named && !issuers.any(|issuer| issuer.has_issued(&shown, self.algorithms.all)) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        if shown.is_current(now) { Ok(()) } else { Err(CertificateError::Expired.into()) }
    }

    /// Checks a handshake's signature by a certificate of version 1, from which rustls will not even read the key.
    fn check_by_version_1(
        &self,
        shown: &Certificate,
        message: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        if shown.has_signed(message, signed.signature(), of_scheme.flat_map(|(_, algorithms)| *algorithms)) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }
}

impl ServerCertVerifier for NamedAuthorities {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        between: &[CertificateDer],
        host: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_issuer(der, between, now)?;
        let shown = parse(der)?;
        if self.checks_name && shown.has_alternative_names() {
            verify_server_name(&ParsedCertificate::try_from(der)?, host)?;
        } else if self.checks_name && !shown.common_name().is_some_and(|name| is_named(name, host)) {
            let presented = shown.common_name().into_iter().map(Into::into).collect();
            return Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match parse(der)? {
            shown if shown.is_version_1 => self.check_by_version_1(&shown, message, signed),
            _ => verify_tls12_signature(message, der, signed, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match parse(der)? {
            shown if shown.is_version_1 => self.check_by_version_1(&shown, message, signed),
            _ => verify_tls13_signature(message, der, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The configuration of TLS for an address, which is made once for all its connections.
pub fn config(address: &Address) -> anyhow::Result<Arc<ClientConfig>> {
    if let Some(config) = address.tls.get() {
        return Ok(Arc::clone(config));
    }
    #[allow(deprecated, reason = "the provider that replaces it takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let mut roots = RootCertStore::empty();
    let builder = if let Some(file) = &address.authority {
        let certificates: Vec<_> = CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read the certificates in {}", file.display()))?;
        ensure!(!certificates.is_empty(), "there is no certificate in PEM form in {}", file.display());
        roots.add_parsable_certificates(certificates.iter().cloned());
        let named = NamedAuthorities { certificates, roots, checks_name: address.checks_name, algorithms };
        builder.dangerous().with_custom_certificate_verifier(Arc::new(named))
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        builder.with_root_certificates(roots)
    };
    Ok(Arc::clone(address.tls.get_or_init(|| Arc::new(builder.with_no_client_auth()))))
}
