//! Chromium, driven through its WebDriver.

use std::process::{Command, Stdio};

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::engine::{answer, client};
use crate::support::nats::free_port;
use crate::support::site::Background;
use crate::support::{PATIENCE, wait_until};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    session: String,
    _driver: Background,
}

impl Browser {
    pub fn start() -> Self {
        let port = free_port();
        let driver = Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()).spawn();
        let driver = Background(driver.expect("Debian's chromium-driver"));
        wait_until("the driver listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--window-size=1280,940",
            // So the browser's own services reach nothing.
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wishes =
            json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let url = format!("http://127.0.0.1:{port}/session");
        let (status, body) =
            answer(client().post(&url).json(&json!({ "capabilities": { "alwaysMatch": wishes } })));
        assert_eq!(status, 200, "{body}");
        Self { session: format!("{url}/{}", body["value"]["sessionId"].as_str().unwrap()), _driver: driver }
    }

    fn attempt(&self, path: &str, body: &Value) -> Result<Value, Value> {
        let (status, mut body) = answer(client().post(format!("{}/{path}", self.session)).json(body));
        if status == 200 { Ok(body["value"].take()) } else { Err(body) }
    }

    pub fn open(&self, url: &str) {
        self.attempt("url", &json!({ "url": url })).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.attempt("execute/sync", &json!({ "script": format!("return {expression}"), "args": [] }))
            .unwrap()
    }

    pub fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({})?.textContent ?? ''", json!(selector)));
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, part: &str) {
        let started = std::time::Instant::now();
        while !self.text(selector).contains(part) {
            assert!(
                started.elapsed() < PATIENCE,
                "no `{part}` in {selector}: {}\n{}",
                self.text("body"),
                self.errors()
            );
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    /// Tries until it works, as the page may replace the element at any moment.
    #[track_caller]
    fn on_element(&self, selector: &str, action: &str, body: &Value) {
        wait_until(&format!("{selector} takes a {action}"), || {
            let found = self.attempt("element", &json!({ "using": "css selector", "value": selector }));
            let id =
                found.map(|it| it.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned());
            id.and_then(|id| self.attempt(&format!("element/{id}/{action}"), body)).is_ok()
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.on_element(selector, "click", &json!({}));
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.on_element(selector, "value", &json!({ "text": text }));
    }

    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key }));
        self.attempt("actions", &json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes }] }))
            .unwrap();
    }

    pub fn prefer(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.attempt("goog/cdp/execute", &json!({ "cmd": "Emulation.setEmulatedMedia", "params": features }))
            .unwrap();
    }

    pub fn set_screen(&self, width: u32, height: u32) {
        let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.attempt(
            "goog/cdp/execute",
            &json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        )
        .unwrap();
    }

    /// What the page has logged since the last call, as a list.
    pub fn errors(&self) -> Value {
        self.attempt("se/log", &json!({ "type": "browser" })).unwrap()
    }

    /// Into `target/tmp/console`, for people to look at.
    pub fn photograph(&self, name: &str) {
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("console");
        let (_, picture) = answer(client().get(format!("{}/screenshot", self.session)));
        std::fs::create_dir_all(&folder).unwrap();
        let bytes = BASE64_STANDARD.decode(picture["value"].as_str().unwrap()).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), bytes).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        answer(client().delete(&self.session));
    }
}
