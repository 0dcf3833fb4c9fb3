//! The one TLS set-up, for either end of a connection.
//!
//! Invariant: the peer's certificate is always verified, and no failure falls back to plaintext.

mod keys;

use std::{io, path::Path, sync::Arc};

use rowcast_fault::{Fault, Result};
use rustls::{
    ClientConfig, ServerConfig, crypto::CryptoProvider, pki_types::ServerName,
    server::WebPkiClientVerifier,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

/// The end that connects.
#[derive(Debug, Clone)]
pub struct TlsClient(Arc<ClientConfig>);

impl TlsClient {
    /// Trusts the certificates in `authorities`, or else the system's. `identity` is a PEM file
    /// with this end's certificate and private key.
    pub fn new(authorities: Option<&Path>, identity: Option<&Path>) -> Result<Self> {
        let builder =
            ClientConfig::builder_with_provider(provider()?).with_safe_default_protocol_versions();
        let builder = builder.map_err(unusable)?.with_root_certificates(keys::roots(authorities)?);
        let config = match identity {
            Some(path) => builder
                .with_client_auth_cert(keys::certificates(path)?, keys::private_key(path)?)
                .map_err(|error| unusable(error).at(path.display()))?,
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config)))
    }

    /// Shakes hands, and checks that the peer is `host`.
    pub async fn connect(&self, host: &str, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(TlsConnector::from(self.0.clone()).connect(name, socket).await?.into())
    }
}

/// The end that listens. It takes only clients that have a certificate.
#[derive(Debug, Clone)]
pub struct TlsServer(Arc<ServerConfig>);

impl TlsServer {
    /// Takes PEM files: this end's certificate and key, and who may sign a client's.
    pub fn new(certificate: &Path, key: &Path, client_authorities: &Path) -> Result<Self> {
        let (provider, roots) = (provider()?, Arc::new(keys::roots(Some(client_authorities))?));
        let clients = WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build();
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = builder
            .map_err(unusable)?
            .with_client_cert_verifier(clients.map_err(unusable)?)
            .with_single_cert(keys::certificates(certificate)?, keys::private_key(key)?);
        Ok(Self(Arc::new(config.map_err(|error| unusable(error).at(certificate.display()))?)))
    }

    /// Shakes hands.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        Ok(TlsAcceptor::from(self.0.clone()).accept(socket).await?.into())
    }
}

/// Whether TLS itself refused, so that trying again would not help.
pub fn is_refusal(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
}

fn unusable(error: impl std::fmt::Display) -> Fault {
    Fault::settings(format!(
        "cannot set TLS up: {error}; check that certificate and key belong together"
    ))
}

/// The provider panics on a processor that lacks what it needs.
fn provider() -> Result<Arc<CryptoProvider>> {
    #[cfg(target_arch = "x86_64")]
    let is_able = {
        use std::arch::is_x86_feature_detected as has;
        has!("aes")
            && has!("pclmulqdq")
            && has!("bmi1")
            && has!("bmi2")
            && has!("adx")
            && has!("avx")
            && has!("avx2")
    };
    #[cfg(target_arch = "aarch64")]
    let is_able = {
        use std::arch::is_aarch64_feature_detected as has;
        has!("neon") && has!("aes") && has!("pmull") && has!("sha2")
    };
    match is_able {
        true => Ok(Arc::new(rustls_graviola::default_provider())),
        false => Err(Fault::settings(
            "TLS needs a processor with AES and, on x86-64, AVX2 and ADX; in a virtual machine, pass the host's features through",
        )),
    }
}
