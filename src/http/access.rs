//! Who is asking, and whether they may. This is settled before a body is read.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::connections::Connection;
use super::tokens::{Role, Tokens};
use super::{Refusal, Route, Rules, Shared};
use crate::console;
use crate::format::Requester;
use crate::value::{Text, brief};

/// By any of these, a proxy says that the request is not its own.
const FORWARDING: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

/// Each request and each response that has come this far carries one.
#[derive(Clone)]
pub struct Caller {
    /// A person or a token.
    pub name: Option<Text>,
    via: String,
    roles: Vec<Role>,
    /// What a refusal calls the caller.
    noun: String,
}

impl Caller {
    pub fn has(&self, role: Role) -> bool {
        self.roles.iter().any(|it| it.includes(role))
    }

    pub fn requester(&self) -> Requester {
        Requester {
            by: self.name.clone().unwrap_or_else(|| "anonymous".into()),
            via: self.via.as_str().into(),
        }
    }

    fn take_token(&mut self, tokens: &Tokens, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = text_of(headers, header::AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
        let Some((_, token)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "send a token as `Authorization: Bearer TOKEN`",
            ));
        };
        let holder = tokens
            .holder(token.trim())
            .ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "this token is not known"))?;
        self.roles = holder.roles.clone();
        self.noun = format!("the token `{}`", holder.name);
        self.via = format!("{}, with {}", self.via, self.noun);
        self.name.get_or_insert_with(|| holder.name.clone());
        Ok(())
    }

    fn take_local_user(&mut self, connection: &Connection, is_forwarded: bool) {
        let own = rustix::process::geteuid().as_raw();
        let user = connection.local_user();
        if let Ok(uid) = user {
            self.via = format!("{}, as uid {uid}", self.via);
        }
        match user {
            _ if is_forwarded => {
                self.noun = "without tokens, a request that a proxy has forwarded".to_owned()
            }
            Ok(uid) if [own, 0].contains(uid) => self.roles.push(Role::Admin),
            Ok(_) => self.noun = "without tokens, another user of the machine".to_owned(),
            Err(cause) => self.noun = format!("without tokens, a client whose user is not known ({cause})"),
        }
    }
}

pub async fn check(State(api): Shared, mut request: Request, next: Next) -> Response {
    let is_open = match request.uri().path() {
        "/healthz" | "/readyz" | "/openapi.json" => true,
        // The console's own files hold no data, and have the form that asks for a token.
        path => console::is_page(path),
    };
    let Some(connection) = request.extensions().get::<Connection>() else {
        return StatusCode::FORBIDDEN.into_response();
    };
    if is_open && is_reading(&request) {
        return next.run(request).await;
    }
    let mut caller = Caller {
        name: None,
        via: format!("the API, from {}", connection.client.ip()),
        roles: Vec::new(),
        noun: String::new(),
    };
    let is_signed = request.method() == Method::POST && super::hooks::is_signed(&api, &request);
    let mut response =
        match if is_signed { Ok(()) } else { admit(&mut caller, &request, connection, &api.rules) } {
            Ok(()) => {
                request.extensions_mut().insert(caller.clone());
                next.run(request).await
            }
            Err(refusal) => refusal.into_response(),
        };
    response.extensions_mut().insert(caller);
    response
}

/// The caller has what was found out, also after a refusal.
fn admit(
    caller: &mut Caller,
    request: &Request,
    connection: &Connection,
    rules: &Rules,
) -> Result<(), Refusal> {
    let headers = request.headers();
    let role = Route::role_for(request);
    let origin = text_of(headers, header::ORIGIN.as_str());
    let host = text_of(headers, header::HOST.as_str());
    let public_origin = || rules.public_url.as_ref().map(|it| it.origin().ascii_serialization());
    let is_own = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, it), host)| it.eq_ignore_ascii_case(host))
            || public_origin().is_some_and(|it| it.eq_ignore_ascii_case(origin))
    };
    if headers.contains_key(header::ORIGIN) && !origin.is_some_and(is_own) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "a web page on another origin cannot use this API"));
    }
    caller.name = person(headers, connection, rules)?;
    if let Some(tokens) = &rules.tokens {
        caller.take_token(&tokens.current(), headers)?;
    } else {
        // A page can point a name of its own at this machine, and then count as the same origin.
        let is_public = |host: &str| {
            rules.public_url.as_ref().is_some_and(|it| it.authority().eq_ignore_ascii_case(host))
        };
        if (is_reading(request) || origin.is_some())
            && !host.is_none_or(|it| is_loopback(it) || is_public(it))
        {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "without tokens, ask for `localhost` or a loopback address",
            ));
        }
        caller.roles.push(Role::Ingest);
        if role == Some(Role::Ingest) || request.uri().path() == "/metrics" {
            return Ok(());
        }
        let is_forwarded = FORWARDING.iter().any(|it| headers.contains_key(*it))
            || rules.identity_header.as_ref().is_some_and(|it| headers.contains_key(it))
            || host.is_some_and(|it| !is_loopback(it) && is_public(it));
        caller.take_local_user(connection, is_forwarded);
    }
    match role.filter(|it| !caller.has(*it)) {
        Some(role) => {
            Err(Refusal::new(StatusCode::FORBIDDEN, format!("{} lacks the role {role}", caller.noun)))
        }
        None => Ok(()),
    }
}

/// The name that a trusted proxy gives.
fn person(headers: &HeaderMap, connection: &Connection, rules: &Rules) -> Result<Option<Text>, Refusal> {
    let is_trusted =
        rules.trusted_proxies.iter().any(|it| it.contains(&connection.client.ip().to_canonical()));
    let mut names = rules.identity_header.iter().filter(|_| is_trusted).flat_map(|it| headers.get_all(it));
    match (names.next(), names.next()) {
        (_, Some(_)) => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "the request names two people; have the proxy replace that header",
        )),
        (name, None) => Ok(name
            .map(|it| brief(String::from_utf8_lossy(it.as_bytes()).trim()).into())
            .filter(|it: &Text| !it.is_empty())),
    }
}

pub fn is_reading(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
}

pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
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
