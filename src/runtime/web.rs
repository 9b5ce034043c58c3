//! The HTTP client of operations, sources, probes and channels. No error of it shows an address, which may hold a secret.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Certificate, Client, Method, Request, Response, StatusCode, Url, header, redirect};

use crate::text::{read_text, text_of};

const MOST_REDIRECTS: usize = 5;
const LARGEST_BUNDLE: usize = 16 << 20;

/// It sends nothing twice, and keeps no connection for later, which might be dead by then.
pub fn client() -> Result<&'static Client> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_max_idle_per_host(0);
    if let Some(file) = std::env::var_os("CUELIGHT_CA_FILE").filter(|it| !it.is_empty()) {
        let text = read_text(file.as_ref(), LARGEST_BUNDLE).context("cannot read CUELIGHT_CA_FILE")?;
        let certificates = Certificate::from_pem_bundle(text.as_bytes()).ok().filter(|it| !it.is_empty());
        builder =
            builder.tls_certs_merge(certificates.context("CUELIGHT_CA_FILE holds no certificate in PEM")?);
    }
    let client = builder.user_agent(concat!("cuelight/", env!("CARGO_PKG_VERSION"))).build()?;
    Ok(CLIENT.get_or_init(|| client))
}

pub fn url(address: &str) -> Result<Url> {
    let url = Url::parse(address).map_err(|cause| anyhow!("the address is no URL: {cause}"))?;
    ensure!(matches!(url.scheme(), "http" | "https"), "the address does not begin with http:// or https://");
    Ok(url)
}

/// A path under an address, which may have a path of its own.
pub fn url_under(address: &str, path: &str) -> Result<Url> {
    let mut url = url(address)?;
    url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
    Ok(url)
}

/// Follows a redirect only within the same scheme, host and port, so that no credential leaves those, and only
/// where that keeps the request's meaning.
pub async fn send(client: &Client, mut request: Request) -> reqwest::Result<Response> {
    for _ in 0..MOST_REDIRECTS {
        let Some(mut next) = request.try_clone() else { break };
        let response = client.execute(request).await?;
        let location =
            response.headers().get(header::LOCATION).and_then(|it| next.url().join(it.to_str().ok()?).ok());
        let Some(location) = location.filter(|it| it.origin() == next.url().origin()) else {
            return Ok(response);
        };
        match response.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {}
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND if next.method().is_safe() => {}
            StatusCode::SEE_OTHER => {
                (*next.method_mut(), *next.body_mut()) = (Method::GET, None);
                next.headers_mut().remove(header::CONTENT_LENGTH);
            }
            _ => return Ok(response),
        }
        *next.url_mut() = location;
        request = next;
    }
    client.execute(request).await
}

/// `None` when it is over the limit.
pub async fn body(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > limit {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

/// The text of a successful reply.
pub async fn get(url: Url, timeout: Duration, limit: usize) -> Result<String> {
    let client = client()?;
    let exchange = async {
        let mut response = send(client, client.get(url).build()?).await?;
        Ok((response.status(), body(&mut response, limit).await?))
    };
    let answer = tokio::time::timeout(timeout, exchange)
        .await
        .map_err(|_| anyhow!("no reply within {} s", timeout.as_secs_f64()))?;
    let (status, body) = answer.map_err(cause)?;
    let Some(body) = body else { bail!("the reply is over the limit of {} MiB", limit >> 20) };
    if !status.is_success() {
        // Prometheus says there what is wrong with a query.
        let said = serde_json::from_slice::<serde_json::Value>(&body)
            .ok()
            .and_then(|it| Some(crate::value::brief(it["error"].as_str()?)));
        bail!("HTTP {status}{}", said.map(|it| format!(": {it}")).unwrap_or_default());
    }
    Ok(text_of(&body)?.into_owned())
}

pub fn cause(error: reqwest::Error) -> anyhow::Error {
    error.without_url().into()
}

/// `Retry-After` is a number of seconds, or a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let by_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.trim().parse().ok().map(Duration::from_secs).or_else(by_date)
}
