//! Which service a request is for: the engine's first at the top, and each under `/services/NAME`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::sync::watch;

use super::limits::{Limits, most_connections};
use super::{Api, Refusal, Rules, router};
use crate::runtime::engine::{Frontage, Handle};

const PREFIX: &str = "/services/";

#[derive(Clone)]
pub struct Services {
    pub rules: Arc<Rules>,
    first: Option<Arc<str>>,
    /// Where people reach the console, with no slash at its end.
    address: String,
    all: watch::Sender<BTreeMap<String, (Router, Arc<Api>)>>,
}

impl Services {
    pub fn new(rules: Rules, first: Option<&str>, listening: std::net::SocketAddr) -> Self {
        let scheme = if rules.tls.is_some() { "https" } else { "http" };
        let port = listening.port();
        let own = match listening.ip().is_unspecified() {
            true => format!("{scheme}://{}:{port}", rustix::system::uname().nodename().to_string_lossy()),
            false => format!("{scheme}://{listening}"),
        };
        let address =
            rules.public_url.as_ref().map_or(own, |it| it.as_str().trim_end_matches('/').to_owned());
        Self { rules: Arc::new(rules), address, first: first.map(Arc::from), all: watch::Sender::default() }
    }

    pub fn add(&self, name: &str, engine: Handle) {
        let path =
            if self.first.as_deref() == Some(name) { "/".to_owned() } else { format!("{PREFIX}{name}/") };
        let _ = engine.frontage.set(Frontage {
            console: self.address.clone() + &path,
            node_label: self.rules.node_label.clone(),
        });
        let count = self.all.borrow().len() + 1;
        let api = Arc::new(Api {
            engine,
            rules: self.rules.clone(),
            refusals: Default::default(),
            limits: Limits::for_one_of(count),
        });
        self.all.send_modify(|all| {
            all.values().for_each(|(_, other)| other.limits.share_among(count));
            all.insert(name.to_owned(), (router(api.clone()), api));
        });
    }

    pub(super) fn most_connections(&self) -> usize {
        most_connections(self.all.borrow().len())
    }

    pub fn has(&self, name: &str) -> bool {
        self.all.borrow().contains_key(name)
    }

    pub(super) async fn answer(&self, mut request: Request<Incoming>) -> Response {
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
        let router = match target
            .strip_prefix(PREFIX)
            .map(|rest| rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())))
        {
            // The console's links are relative.
            Some((name, "")) if self.has(name) => {
                return Redirect::permanent(&format!("{name}/")).into_response();
            }
            Some((name, rest)) => {
                let router = self.all.borrow().get(name).map(|it| it.0.clone());
                *request.uri_mut() = Uri::try_from(rest).unwrap_or_default();
                router
            }
            None => self.at_the_top(request.uri().path()),
        };
        match router {
            Some(router) => TowerToHyperService::new(router).call(request).await.into_response(),
            None if request.uri().path() == "/healthz" && self.all.borrow().is_empty() => {
                "ok\n".into_response()
            }
            None if self.all.borrow().is_empty() => {
                Refusal::unavailable("this engine has no service yet").into_response()
            }
            None => Refusal::new(
                StatusCode::NOT_FOUND,
                "this engine has no such service; ask under /services/NAME",
            )
            .into_response(),
        }
    }

    /// The engine is ready when each of its services is.
    fn at_the_top(&self, path: &str) -> Option<Router> {
        let all = self.all.borrow();
        let found = match path {
            "/readyz" | "/healthz" => all.values().min_by_key(|(_, api)| api.engine.obstacle().is_none()),
            _ => all.get(self.first.as_deref()?),
        };
        found.map(|it| it.0.clone())
    }
}
