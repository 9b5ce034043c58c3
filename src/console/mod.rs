//! The web console: static files inside the binary, which get all their data from the API.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing is loaded from elsewhere, no text can become a script, and no other page can frame a button.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        &[("/", "text/html", include_str!("index.html")), $($((concat!("/console/", $name), $kind, include_str!($name)),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/css": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript": "main.js" "api.js" "dom.js" "explanation.js" "topology.js" "layout.js" "decisions.js" "node.js" "plot.js" "policies.js" "run.js" "runs.js" "try.js";
};

pub fn is_page(path: &str) -> bool {
    FILES.iter().any(|(own, ..)| *own == path)
}

pub fn pages<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
            (header::CONTENT_SECURITY_POLICY, POLICY.to_owned()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
            (header::CACHE_CONTROL, "no-cache".to_owned()),
        ];
        router.route(path, get(async move || (headers, *text)))
    })
}
