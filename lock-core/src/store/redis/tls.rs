//! Wraps a socket in TLS.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::dial::Socket;
use crate::error::LockError;
use crate::settings::TlsSettings;

#[derive(Clone)]
pub(super) struct Tls {
    connector: TlsConnector,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    pub(super) fn new(settings: &TlsSettings) -> Result<Self, LockError> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(LockError::config)?
            .with_root_certificates(roots(settings.ca_file.as_deref())?);
        let config = match (&settings.cert_file, &settings.key_file) {
            (None, None) => config.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let chain = certificates("cert_file", chain)?;
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|error| unreadable("key_file", key, error))?;
                config.with_client_auth_cert(chain, key).map_err(|error| {
                    LockError::config(format_args!(
                        "tls.cert_file and tls.key_file are not a usable pair: {error}"
                    ))
                })?
            }
            _ => {
                return Err(LockError::config(
                    "a client certificate needs both tls.cert_file and tls.key_file",
                ));
            }
        };
        let server_name = (settings.server_name.clone().map(ServerName::try_from))
            .transpose()
            .map_err(|_| LockError::config("tls.server_name is not a host name or IP address"))?;
        Ok(Self {
            connector: Arc::new(config).into(),
            server_name,
        })
    }

    pub(super) async fn wrap(&self, host: &str, socket: TcpStream) -> io::Result<Box<dyn Socket>> {
        let name = match &self.server_name {
            Some(name) => name.clone(),
            None => ServerName::try_from(host.to_owned()).map_err(io::Error::other)?,
        };
        Ok(Box::new(self.connector.connect(name, socket).await?))
    }
}

/// The application's choice if it has made one. Left to rustls, no choice can mean a panic.
fn provider() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "the provider with post-quantum key exchange is a far larger build"
    )]
    let fallback = || Arc::new(ring::default_provider());
    CryptoProvider::get_default().map_or_else(fallback, Arc::clone)
}

fn roots(ca_file: Option<&Path>) -> Result<RootCertStore, LockError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(path) => certificates("ca_file", path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(LockError::config(match ca_file {
            Some(_) => "tls.ca_file holds no usable certificate",
            None => "this system has no root certificates; install some, or set tls.ca_file",
        }));
    }
    Ok(roots)
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, LockError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .and_then(|found: Vec<_>| match found.is_empty() {
            true => Err(pem::Error::NoItemsFound),
            false => Ok(found),
        })
        .map_err(|error| unreadable(setting, path, error))
}

/// Shows nothing of the file, nor a key that was given in place of its path.
fn unreadable(setting: &str, path: &Path, error: pem::Error) -> LockError {
    LockError::config(match error {
        _ if path.to_string_lossy().contains("-----BEGIN") => {
            format!("tls.{setting} takes the path of a file, not its text")
        }
        pem::Error::Io(error) => format!("cannot read tls.{setting} {path:?}: {error}"),
        _ => format!("tls.{setting} {path:?} is not a PEM file of that kind"),
    })
}
