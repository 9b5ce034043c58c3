//! The flags of the HTTP API, and its time of being served.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::HeaderName;
use clap::Args;
use ipnet::IpNet;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::{info, warn};
use url::Url;

use crate::cli::credentials::{file_or_variable, secret};
use crate::http::{self, Renewed, Rules, Services, Tokens};

#[derive(Args)]
#[command(next_help_heading = "HTTP API")]
pub struct ApiFlags {
    /// The address of the HTTP API; beyond loopback it needs tokens
    #[arg(long, default_value = "127.0.0.1:8620", value_name = "ADDR")]
    listen: String,
    /// The API's tokens, one NAME:ROLE:TOKEN to a line, read again when they change [env: CUELIGHT_TOKENS, with the entries themselves]
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// Speak HTTPS with this certificate and its chain, as PEM, read again when it changes
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The address under which people reach the console, as behind a proxy
    #[arg(long, value_parser = web_address, value_name = "URL")]
    public_url: Option<Url>,
    /// The header in which a trusted proxy names the person, such as X-Forwarded-User
    #[arg(long, requires = "trusted_proxy", value_name = "NAME")]
    identity_header: Option<HeaderName>,
    /// Believe that header from this address or network; may be repeated
    #[arg(long, requires = "identity_header", value_delimiter = ',', value_parser = network, value_name = "CIDR")]
    trusted_proxy: Vec<IpNet>,
    /// The label of an alert that names its node, before `instance` does
    #[arg(long, env = "CUELIGHT_NODE_LABEL", default_value = "node", value_name = "LABEL")]
    node_label: String,
    /// Require Grafana's signature, by the secret in this file [env: CUELIGHT_GRAFANA_SECRET, with the secret itself]
    #[arg(long, value_name = "FILE")]
    grafana_secret_file: Option<PathBuf>,
}

/// The HTTP API, while it is being served.
pub struct Listening {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl ApiFlags {
    pub fn rules(&self) -> Result<Rules> {
        let tokens = match (&self.tokens, file_or_variable(self.tokens.as_deref(), "CUELIGHT_TOKENS")?) {
            (Some(file), _) => Some(Renewed::watch([file.clone()], |[text]| Tokens::parse(text))?),
            (None, text) => {
                text.map(|it| Tokens::parse(&it).context("CUELIGHT_TOKENS")).transpose()?.map(Renewed::fixed)
            }
        };
        ensure!(
            tokens.as_ref().is_none_or(|it| !it.current().is_empty()),
            "the tokens hold no entry; write one as NAME:ROLE:TOKEN"
        );
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        Ok(Rules {
            tokens,
            tls: files
                .map(|(chain, key)| Renewed::watch([chain, key], |[chain, key]| http::acceptor(chain, key)))
                .transpose()?,
            public_url: self.public_url.clone(),
            identity_header: self.identity_header.clone(),
            trusted_proxies: self.trusted_proxy.clone(),
            node_label: self.node_label.as_str().into(),
            grafana_secret: secret(self.grafana_secret_file.as_deref(), "CUELIGHT_GRAFANA_SECRET")?,
        })
    }

    pub async fn addresses(&self, rules: &Rules) -> Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host(&self.listen).await;
        let addresses: Vec<_> =
            found.with_context(|| format!("invalid --listen address {}", self.listen))?.collect();
        if addresses.iter().any(|address| !address.ip().is_loopback()) {
            ensure!(
                rules.tokens.is_some(),
                "listening beyond loopback needs a token; give --tokens FILE or CUELIGHT_TOKENS"
            );
            if rules.tls.is_none() {
                warn!(
                    "tokens cross the network in clear; give --tls-cert and --tls-key, unless a proxy or the network encrypts them"
                );
            }
        }
        Ok(addresses)
    }

    pub async fn bind(&self, addresses: &[SocketAddr]) -> Result<TcpListener> {
        TcpListener::bind(addresses).await.with_context(|| format!("cannot listen on {}", self.listen))
    }
}

impl Listening {
    pub fn start(listener: TcpListener, services: Services) -> Result<Self> {
        info!(
            "listening on {}://{}",
            if services.rules.tls.is_some() { "https" } else { "http" },
            listener.local_addr()?
        );
        let (stop, stopped) = oneshot::channel();
        Ok(Self { stop, task: tokio::spawn(http::serve(listener, services, stopped)) })
    }

    pub async fn close(self) {
        drop(self.stop);
        let _ = tokio::time::timeout(Duration::from_secs(1), self.task).await;
    }
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let url =
        Url::parse(text).ok().filter(|it| matches!(it.scheme(), "http" | "https") && it.password().is_none());
    url.ok_or("write an address such as https://cuelight.example.org")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let address = |_| text.trim().parse::<IpAddr>().map(IpNet::from);
    text.trim()
        .parse()
        .or_else(address)
        .map_err(|_| "write an address such as 10.0.0.5, or a network such as 10.0.0.0/24")
}
