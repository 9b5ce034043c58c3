//! The API's certificate.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::ServerConfig;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// Both are PEM. An error never quotes the key.
pub fn acceptor(chain: &str, key: &str) -> Result<TlsAcceptor> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
    let chain = chain.map_err(|_| anyhow!("the certificate's PEM is damaged or cut off"))?;
    ensure!(!chain.is_empty(), "--tls-cert holds no certificate in PEM form");
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| anyhow!("--tls-key holds no private key in PEM form without a password"))?;
    #[allow(deprecated, reason = "it takes the provider that the program has installed")]
    let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.context("the certificate is faulty, or the key is not its own")?).into())
}
