//! TLS toward servers and for the listeners, from PEM files.

mod certificate;
mod serving;
mod verifier;

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pgleash_policy::TlsVersions;
use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder, SupportedProtocolVersion, version};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::dsn::{Host, Roots, SslMode, TlsSettings};
use crate::files::read_text;
use crate::{ConnectError, Dsn, FileError, Stream};
pub(crate) use certificate::end_point_hash;
pub use serving::{certified_name, describe_tls, server_tls};
use verifier::{Trust, Verifier};

const ALPN_POSTGRES: &[u8] = b"postgresql";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} holds no valid PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    #[error("{} holds no unencrypted PEM key of a supported kind (RSA from 2048 bits, P-256, P-384, Ed25519)", .0.display())]
    NoKey(PathBuf),
    #[error("the key in {} is not that of the first certificate in {}", key.display(), cert.display())]
    Mismatch { cert: PathBuf, key: PathBuf },
    #[error(
        "sslmode asks to verify the server: add sslrootcert=FILE or sslrootcert=system to the DSN"
    )]
    NoRoots,
    #[error("sslrootcert=system, but the system has no root certificates")]
    NoSystemRoots,
    #[error("clients' certificates are to be verified, but no CA file is named")]
    NoClientRoots,
    #[error("failed to set the TLSv1.3 cipher suites: none of \"{0}\" is supported")]
    NoCipher(String),
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

impl Dsn {
    /// Reads the certificates and the key that a connection would.
    pub fn check_certificates(&self) -> Result<(), TlsError> {
        match self.tls.mode {
            SslMode::Disable => Ok(()),
            _ => client_config(&self.tls, String::new()).map(drop),
        }
    }
}

pub(crate) async fn handshake(
    settings: &TlsSettings,
    host: &Host,
    address: IpAddr,
    tcp: TcpStream,
) -> Result<Stream, ConnectError> {
    let failed = |cause| ConnectError::Handshake { server: host.to_string(), cause };
    // Files are read anew so that renewed certificates take effect; the system's take a while.
    let (owned, name) = (settings.clone(), host.name.clone());
    let config = tokio::task::spawn_blocking(move || client_config(&owned, name));
    let config = config.await.map_err(|error| failed(error.into()))??;

    let name = ServerName::try_from(host.name.clone()).unwrap_or(address.into());
    let tls = TlsConnector::from(Arc::new(config)).connect(name, tcp).await.map_err(failed)?;
    if settings.direct && tls.get_ref().1.alpn_protocol() != Some(ALPN_POSTGRES) {
        return Err(failed(io::Error::other(
            "the server did not agree to the postgresql protocol",
        )));
    }
    Ok(Stream::Tls(Box::new(tls)))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is a far smaller build")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn protocol_versions(versions: TlsVersions) -> &'static [&'static SupportedProtocolVersion] {
    static BOTH: [&SupportedProtocolVersion; 2] = [&version::TLS13, &version::TLS12];
    match versions {
        TlsVersions::Both => &BOTH,
        TlsVersions::Only13 => &BOTH[..1],
        TlsVersions::Only12 => &BOTH[1..],
    }
}

/// Toward an HTTPS server, whose certificate `roots` or else the system's must have signed.
pub(crate) fn https_tls(host: &str, roots: Option<&Path>) -> Result<TlsConnector, TlsError> {
    let trust = match roots {
        Some(file) => Trust::own(certificates(file)?),
        None => Trust::public(rustls_native_certs::load_native_certs().certs),
    };
    let builder = verifying(Some(trust), Some(host.into()), TlsVersions::Both)?;
    Ok(Arc::new(builder.with_no_client_auth()).into())
}

fn verifying(
    trust: Option<Trust>,
    host: Option<String>,
    versions: TlsVersions,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, TlsError> {
    let provider = provider();
    let verifier = Verifier { trust, host, algorithms: provider.signature_verification_algorithms };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(protocol_versions(versions))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier)))
}

fn client_config(settings: &TlsSettings, host: String) -> Result<ClientConfig, TlsError> {
    let host = (settings.mode == SslMode::VerifyFull).then_some(host);
    let builder = verifying(trust(settings)?, host, settings.versions)?;
    let mut config = match &settings.identity {
        Some((cert, key)) => builder.with_client_cert_resolver(identity(cert, key)?),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![ALPN_POSTGRES.to_vec()];
    config.enable_sni = settings.sni;
    Ok(config)
}

fn trust(settings: &TlsSettings) -> Result<Option<Trust>, TlsError> {
    let file = match &settings.roots {
        Some(Roots::File(file)) => file.clone(),
        Some(Roots::System) => {
            let roots = rustls_native_certs::load_native_certs().certs;
            return if roots.is_empty() {
                Err(TlsError::NoSystemRoots)
            } else {
                Ok(Some(Trust::public(roots)))
            };
        }
        None => match std::env::home_dir().map(|home| home.join(".postgresql/root.crt")) {
            Some(file) if settings.mode >= SslMode::Require && file.exists() => file,
            _ if settings.mode >= SslMode::VerifyCa => return Err(TlsError::NoRoots),
            _ => return Ok(None),
        },
    };
    Ok(Some(Trust::own(certificates(&file)?)))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| TlsError::NoCertificate(path.into()))
}

/// Matches key and certificate here, since rustls's own check refuses version 1 certificates.
fn identity(cert: &Path, key: &Path) -> Result<Arc<SingleCertAndKey>, TlsError> {
    let chain = certificates(cert)?;
    let public_key = chain.first().and_then(certificate::public_key_info);
    let public_key = public_key.ok_or_else(|| TlsError::NoCertificate(cert.into()))?;
    let signer = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes())
        .ok()
        .and_then(|der| any_supported_type(&der).ok())
        .ok_or_else(|| TlsError::NoKey(key.into()))?;
    if signer.public_key().is_some_and(|own| own != public_key) {
        return Err(TlsError::Mismatch { cert: cert.into(), key: key.into() });
    }
    Ok(Arc::new(CertifiedKey::new(chain, signer).into()))
}
