//! Headless Chromium, driven through the WebDriver protocol of the `chromedriver` on `PATH`.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::served::plain_agent;
use crate::support::{eventually, free_address, tethered, text, wait_until};

/// WebDriver's codes for these keys.
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const RIGHT: &str = "\u{e014}";

pub struct Browser {
    driver: Child,
    session: String,
    _profile: TempDir,
}

fn post(url: &str, body: &Value) -> Result<Value, Value> {
    let mut response =
        plain_agent().post(url).content_type("application/json").send(body.to_string()).unwrap();
    let mut answer: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
    if response.status().is_success() { Ok(answer["value"].take()) } else { Err(answer) }
}

impl Browser {
    pub fn start() -> Self {
        let [chromium, driver] = ["chromium", "chromedriver"]
            .map(|name| which::which(name).expect("chromium and chromedriver are on PATH"));
        let address = free_address();
        let profile = TempDir::new().unwrap();
        let port = format!("--port={}", address.rsplit(':').next().unwrap());
        let driver = tethered(driver.to_str().unwrap()).arg(port).stderr(Stdio::null()).spawn().unwrap();
        eventually("chromedriver", || TcpStream::connect(&address));

        let profile_flag = format!("--user-data-dir={}", profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // With a pipe, the browser ends when its driver does.
            "--remote-debugging-pipe",
            "--window-size=400,600",
            &profile_flag,
        ];
        // Chromium's sandbox does not work for root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"binary": chromium, "args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let sessions = format!("http://{address}/session");
        let created = post(&sessions, &json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        Self { driver, session: format!("{sessions}/{}", text(&created["sessionId"])), _profile: profile }
    }

    #[track_caller]
    pub fn call(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), &body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn value_of(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the element's text has all these parts, and returns it.
    #[track_caller]
    pub fn shows(&self, selector: &str, parts: &[&str]) -> String {
        let read =
            || text(&self.value_of(&format!("document.querySelector({selector:?})?.innerText"))).to_owned();
        wait_until(&format!("{selector} to show {parts:?}"), read, |shown| {
            parts.iter().all(|part| shown.contains(part))
        })
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let query = json!({"using": "css selector", "value": selector});
        let found = eventually(selector, || post(&format!("{}/element", self.session), &query));
        let id = found.as_object().and_then(|reference| reference.values().next()).unwrap();
        self.call(&format!("element/{}/click", text(id)), json!({}));
    }

    /// Types into whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key})));
        self.call(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Value::from_iter(strokes)}]}),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = plain_agent().delete(&self.session).call();
        let _ = self.driver.wait();
    }
}
