//! Grafana's signature: HMAC-SHA256 in hex, of the body or of `timestamp:body`.

use axum::http::HeaderMap;
use jiff::Timestamp;
use ring::hmac;

use super::access::text_of;

const SIGNATURE: &str = "X-Grafana-Alerting-Signature";
/// Grafana leaves the name of this one to its user.
const TIMESTAMP: &str = "X-Grafana-Alerting-Timestamp";
const MOST_SKEW_SECONDS: u64 = 300;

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
