//! Who may ask for what. This is settled before a body is read.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::tokens::{Holder, Role, Tokens};
use super::{Refusal, Route, Shared};
use crate::console;
use crate::value::Text;

/// The holder of the request's token, if the engine has tokens.
#[derive(Clone)]
pub struct Caller(pub Option<Holder>);

impl Caller {
    pub fn name(&self) -> Option<Text> {
        self.0.as_ref().map(|it| it.name.clone())
    }
}

pub async fn check(State(api): Shared, mut request: Request, next: Next) -> Result<Response, Refusal> {
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let route = Route::of(&request);
    let role = match request.uri().path() {
        "/healthz" | "/readyz" | "/openapi.json" if is_reading => return Ok(next.run(request).await),
        // The console's own files hold no data, and have the form that asks for a token.
        path if is_reading && console::is_page(path) => return Ok(next.run(request).await),
        // A slip in the address must not look like a reason to hand out `admin`.
        _ if route == Route::Unknown => None,
        _ if route.takes_events() => Some(Role::Ingest),
        _ if is_reading => Some(Role::Read),
        _ => Some(Role::Admin),
    };
    let headers = request.headers();
    let (origin, host) = (text_of(headers, header::ORIGIN.as_str()), text_of(headers, header::HOST.as_str()));
    let is_own = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, it), host)| it.eq_ignore_ascii_case(host))
    };
    if headers.contains_key(header::ORIGIN) && !origin.is_some_and(is_own) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "a web page on another origin cannot use this API"));
    }
    let caller = match &api.rules.tokens {
        Some(tokens) => Some(holder_with(role, tokens, headers)?),
        // A page can point a name of its own at this machine, and then count as the same origin.
        None if (is_reading || origin.is_some()) && !host.is_none_or(is_loopback) => {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "without tokens, ask for `localhost` or a loopback address",
            ));
        }
        None => None,
    };
    request.extensions_mut().insert(Caller(caller));
    Ok(next.run(request).await)
}

pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn holder_with(role: Option<Role>, tokens: &Tokens, headers: &HeaderMap) -> Result<Holder, Refusal> {
    let given = text_of(headers, header::AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
    let Some((_, token)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "send a token as `Authorization: Bearer TOKEN`"));
    };
    match tokens.holder(token.trim()).map(|holder| (holder, role.filter(|it| !holder.has(*it)))) {
        Some((holder, None)) => Ok(holder.clone()),
        Some((holder, Some(role))) => Err(Refusal(
            StatusCode::FORBIDDEN,
            format!("the token `{}` lacks the role {}", holder.name, role.name()),
        )),
        None => Err(Refusal::new(StatusCode::UNAUTHORIZED, "this token is not known")),
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|it| {
        it.host().eq_ignore_ascii_case("localhost")
            || it
                .host()
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
    })
}
