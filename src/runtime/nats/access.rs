//! Where the NATS servers are, and how to be let in.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use async_nats::{ConnectOptions, ServerAddr};

use crate::text::read_text;

const MAX_CREDENTIALS_SIZE: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Access {
    /// One address, or several with commas between them.
    pub urls: String,
    pub credentials: Option<PathBuf>,
    pub token: Option<String>,
    pub authority: Option<PathBuf>,
    /// A client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The JetStream domain, when that is not the server's own.
    pub domain: Option<String>,
    /// Replies come under this subject in place of `_INBOX`.
    pub inbox_prefix: Option<String>,
}

impl Access {
    pub(super) fn servers(&self) -> Result<Vec<ServerAddr>> {
        self.urls
            .split(',')
            .map(|url| url.trim().parse())
            .collect::<Result<_, _>>()
            .context("invalid NATS URL")
    }

    pub(super) fn options(&self) -> Result<ConnectOptions> {
        let decoded =
            |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut options = ConnectOptions::new();
        options = match (self.servers()?.first().map(|it| (it.username(), it.password())), &self.token) {
            (_, Some(token)) => options.token(token.clone()),
            (Some((Some(user), Some(password))), _) => {
                options.user_and_password(decoded(user), decoded(password))
            }
            (Some((Some(token), None)), _) => options.token(decoded(token)),
            _ => options,
        };
        if let Some(prefix) = &self.inbox_prefix {
            options = options.custom_inbox_prefix(prefix);
        }
        if let Some(file) = &self.credentials {
            let text = read_text(file, MAX_CREDENTIALS_SIZE).map(|it| it.replace('\r', "") + "\n");
            options = text
                .and_then(|it| options.credentials(&it))
                .with_context(|| format!("cannot use {}", file.display()))?;
        }
        // The client reads these at each attempt, and a serving engine would try for ever.
        for file in self
            .authority
            .iter()
            .chain(self.identity.iter().flat_map(|(certificate, key)| [certificate, key]))
        {
            let text = read_text(file, MAX_CREDENTIALS_SIZE)
                .with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(text.contains("-----BEGIN "), "{} is no PEM file", file.display());
            options = options.require_tls(true);
        }
        if let Some(file) = &self.authority {
            options = options.add_root_certificates(file.clone());
        }
        if let Some((certificate, key)) = self.identity.clone() {
            options = options.add_client_certificate(certificate, key);
        }
        Ok(options)
    }
}
