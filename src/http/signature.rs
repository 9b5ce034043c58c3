//! Signatures by HMAC-SHA256. Grafana's is in hex, of the body or of `timestamp:body`.

use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;

use super::access::text_of;
use crate::compile::Signature;

const SIGNATURE: &str = "X-Grafana-Alerting-Signature";
/// Grafana leaves the name of this one to its user.
const TIMESTAMP: &str = "X-Grafana-Alerting-Timestamp";
const MOST_SKEW_SECONDS: u64 = 300;

/// Of the body, in hex or in Base64, and with or without `sha256=` before it.
pub fn check_hook(
    Signature { header, secret }: &Signature,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<(), String> {
    let given = text_of(headers, header).ok_or_else(|| format!("the header {header} is missing"))?.trim();
    let given = given.strip_prefix("sha256=").unwrap_or(given);
    let given = hex::decode(given).or_else(|_| BASE64_STANDARD.decode(given)).unwrap_or_default();
    let is_right = !secret.is_empty()
        && hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body, &given).is_ok();
    if is_right {
        Ok(())
    } else {
        Err(format!("the signature in {header} does not match the body; check the secret"))
    }
}

pub fn check(secret: &str, headers: &HeaderMap, body: &[u8]) -> Result<(), String> {
    let signature =
        text_of(headers, SIGNATURE).ok_or_else(|| format!("the header {SIGNATURE} is missing"))?;
    let timestamp = text_of(headers, TIMESTAMP);
    let signed = [timestamp.map(|it| format!("{it}:")).unwrap_or_default().as_bytes(), body].concat();
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    if hmac::verify(&key, &signed, &hex::decode(signature).unwrap_or_default()).is_err() {
        return Err(format!(
            "the signature does not match; check the secret, and name a timestamp header {TIMESTAMP}"
        ));
    }
    let is_recent = |text: &str| {
        text.parse().is_ok_and(|it: i64| it.abs_diff(Timestamp::now().as_second()) <= MOST_SKEW_SECONDS)
    };
    if timestamp.is_none_or(is_recent) {
        Ok(())
    } else {
        Err(format!("{TIMESTAMP} is over {MOST_SKEW_SECONDS} s from now"))
    }
}
