//! Flags that name secrets. A secret itself is never a flag, as other users can read those.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::runtime::nats::Access;
use crate::runtime::replication::ClusterKey;
use crate::text::read_text;

const MAX_SIZE: usize = 1 << 20;

#[derive(Args)]
pub struct NatsFlags {
    /// The NATS server, or several with commas between them
    #[arg(long, env = "CUELIGHT_NATS", hide_env_values = true, value_name = "URL")]
    nats: Option<String>,
    /// A credentials file, with a user's JWT and seed
    #[arg(long, env = "CUELIGHT_NATS_CREDS", value_name = "FILE")]
    nats_creds: Option<PathBuf>,
    /// A file with the server's token [env: CUELIGHT_NATS_TOKEN, with the token itself]
    #[arg(long, value_name = "FILE")]
    nats_token_file: Option<PathBuf>,
    /// Require TLS, with a certificate from this authority
    #[arg(long, env = "CUELIGHT_NATS_CA", value_name = "FILE")]
    nats_ca: Option<PathBuf>,
    /// This client's certificate
    #[arg(long, env = "CUELIGHT_NATS_CERT", requires = "nats_key", value_name = "FILE")]
    nats_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "CUELIGHT_NATS_KEY", requires = "nats_cert", value_name = "FILE")]
    nats_key: Option<PathBuf>,
    /// The JetStream domain, as behind a leaf node
    #[arg(long, env = "CUELIGHT_NATS_DOMAIN", value_parser = subject_prefix, value_name = "NAME")]
    nats_domain: Option<String>,
    /// Take replies under this subject, in place of _INBOX
    #[arg(long, env = "CUELIGHT_NATS_INBOX_PREFIX", value_parser = subject_prefix, value_name = "SUBJECT")]
    nats_inbox_prefix: Option<String>,
}

#[derive(Args)]
pub struct ClusterKeyFlag {
    /// A file with the cluster's key, and during a change the other on a second line [env: CUELIGHT_CLUSTER_KEY, with the key itself]
    #[arg(long, env = "CUELIGHT_CLUSTER_KEY_FILE", value_name = "FILE")]
    cluster_key_file: Option<PathBuf>,
}

impl ClusterKeyFlag {
    pub fn key(&self) -> Result<ClusterKey> {
        const VARIABLE: &str = "CUELIGHT_CLUSTER_KEY";
        let text = file_or_variable(self.cluster_key_file.as_deref(), VARIABLE)?.with_context(|| {
            format!(
                "a cluster needs a key, the same for each of its engines; make one with `openssl rand -hex 32`, \
                and give it in {VARIABLE} or --cluster-key-file"
            )
        })?;
        ClusterKey::parse(&text).with_context(|| {
            self.cluster_key_file.as_ref().map_or(VARIABLE.to_owned(), |it| it.display().to_string())
        })
    }
}

impl NatsFlags {
    /// An empty variable counts as unset.
    pub fn access(&self) -> Result<Option<Access>> {
        let Some(urls) = self.nats.clone().filter(|it| !it.is_empty()) else { return Ok(None) };
        Ok(Some(Access {
            urls,
            credentials: self.nats_creds.clone(),
            token: secret(self.nats_token_file.as_deref(), "CUELIGHT_NATS_TOKEN")?,
            authority: self.nats_ca.clone(),
            identity: self.nats_cert.clone().zip(self.nats_key.clone()),
            domain: self.nats_domain.clone().filter(|it| !it.is_empty()),
            inbox_prefix: self.nats_inbox_prefix.clone().filter(|it| !it.is_empty()),
        }))
    }
}

/// Also takes it as a permission writes it, with `.>` at its end.
fn subject_prefix(text: &str) -> Result<String, &'static str> {
    let prefix = text.trim().trim_end_matches(".>").trim_end_matches('.');
    let is_faulty = |part: &str| {
        part.is_empty() || part.contains(|it: char| it.is_whitespace() || matches!(it, '*' | '>'))
    };
    if !prefix.is_empty() && prefix.split('.').any(is_faulty) {
        Err("write it with no spaces and no wildcards")
    } else {
        Ok(prefix.to_owned())
    }
}

/// The text of the file, or else of the variable.
pub fn file_or_variable(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    let Some(file) = file else { return Ok(std::env::var(variable).ok().filter(|it| !it.trim().is_empty())) };
    let text = read_text(file, MAX_SIZE).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!text.trim().is_empty(), "{} is empty", file.display());
    Ok(Some(text))
}

pub fn secret(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    Ok(file_or_variable(file, variable)?.map(|it| it.trim().to_owned()))
}
