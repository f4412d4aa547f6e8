//! TLS that accepts the certificates that curl and psql accept.
//!
//! rustls alone refuses what `openssl req -x509` makes, since that is also an authority and often has only a common
//! name. It refuses version 1 certificates even when nothing is to be verified.

use super::Stream;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime, pem::PemObject};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, sync::Arc};
use tokio_rustls::TlsConnector;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, TbsCertificate};

/// With no `trust` it encrypts without asking who the server is, as PostgreSQL's `prefer` and `require` do.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is a smaller dependency than aws-lc")]
pub fn config(trust: Option<Trust>) -> ClientConfig {
    let provider = ring::default_provider();
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring supports the default versions").dangerous();
    builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()
}

pub async fn encrypt(config: &ClientConfig, host: &str, stream: impl Stream + 'static) -> io::Result<Box<dyn Stream>> {
    let name = host.to_string().try_into().map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config.clone())).connect(name, stream).await?))
}

/// Offers no client certificate, and notes whether a server asked for one.
#[derive(Debug, Default)]
pub struct NoCertificate {
    pub was_asked: AtomicBool,
}

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

/// Which servers are who they say they are.
#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
    other_name: Option<ServerName<'static>>,
    own_needs_name: bool,
}

impl Trust {
    /// The certificates in a PEM file, or else the system's, which `SSL_CERT_FILE` replaces.
    pub fn read(path: Option<&str>) -> Result<Self, String> {
        let certificates = match path {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|cause| format!("cannot read {path}: {cause}"))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(certificates.iter().cloned());
        Ok(Self { certificates, authorities, other_name: None, own_needs_name: true })
    }

    /// A certificate for this name will do as well.
    pub fn with_other_name(self, name: ServerName<'static>) -> Self {
        Self { other_name: Some(name), ..self }
    }

    /// A server that has one of the trusted certificates as its own is known by that alone.
    pub fn with_own_under_any_name(self) -> Self {
        Self { own_needs_name: false, ..self }
    }

    /// Tries `check` with each name that the server may have.
    fn either_name(&self, name: &ServerName, check: impl Fn(&ServerName) -> Result<(), Error>) -> Result<(), Error> {
        check(name).or_else(|cause| self.other_name.as_ref().and_then(|other| check(other).ok()).ok_or(cause))
    }
}

fn contents(certificate: &CertificateDer) -> Result<TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

/// For a certificate that is itself trusted. Its common name counts if it has no other names.
fn check_own_name(certificate: &CertificateDer, name: &ServerName) -> Result<(), Error> {
    let contents = contents(certificate)?;
    if !matches!(contents.get::<SubjectAltName>(), Ok(None)) {
        return verify_server_name(&ParsedCertificate::try_from(certificate)?, name);
    }
    let mut parts = contents.subject.0.iter().flat_map(|part| part.0.iter());
    let fits =
        parts.any(|part| part.oid == COMMON_NAME && part.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()));
    if fits { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
}

fn check_dates(certificate: &CertificateDer, now: UnixTime) -> Result<(), Error> {
    let validity = contents(certificate)?.validity;
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet.into()),
        now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired.into()),
        _ => Ok(()),
    }
}

fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    Ok(contents(certificate)?.subject_public_key_info.to_der().map_err(|_| CertificateError::BadEncoding)?.into())
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        if trust.certificates.iter().any(|trusted| trusted == certificate) {
            check_dates(certificate, now)?;
            if trust.own_needs_name {
                trust.either_name(name, |name| check_own_name(certificate, name))?;
            }
        } else {
            // rustls would say that it is an authority's, which is not the trouble.
            if contents(certificate).is_ok_and(|contents| contents.issuer == contents.subject) {
                return Err(CertificateError::UnknownIssuer.into());
            }
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &trust.authorities, chain, now, self.algorithms.all)?;
            trust.either_name(name, |name| verify_server_name(&parsed, name))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not say which curve the key is on.
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
