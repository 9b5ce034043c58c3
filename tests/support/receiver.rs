//! An HTTP server that keeps what it is sent.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::RUNTIME;

#[derive(Clone)]
pub struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
    pub time: Instant,
    /// It was answered with 2xx.
    pub is_taken: bool,
}

pub struct Receiver {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Receiver {
    /// `answer` also gets the earlier requests. With `None` the request hangs.
    pub fn answering(
        answer: impl Fn(&Received, &[Received]) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::default();
        let kept: Arc<Mutex<Vec<Received>>> = Arc::clone(&received);
        let handle = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let response = {
                let mut all = kept.lock().unwrap();
                let request = Received { method, uri, headers, body, time: Instant::now(), is_taken: false };
                let response = answer(&request, &all);
                all.push(Received {
                    is_taken: response.as_ref().is_some_and(|it| it.status().is_success()),
                    ..request
                });
                response
            };
            match response {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        RUNTIME.spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Self { url, received }
    }

    pub fn taking_all() -> Self {
        Self::answering(|_, _| reply("ok"))
    }

    pub fn all(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn taken(&self) -> Vec<Received> {
        self.all().into_iter().filter(|it| it.is_taken).collect()
    }
}

pub fn reply(response: impl IntoResponse) -> Option<Response> {
    Some(response.into_response())
}
