//! Headless Chromium, driven through its `chromedriver`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, Tool, wait_until};

/// The key under which the driver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
/// Names a folder for [`Browser::screenshot`].
const SCREENSHOTS: &str = "BAYPLAN_SCREENSHOTS";
const FLAGS: [&str; 8] = [
    "--headless=new",
    "--window-size=1400,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    // It reaches loopback and nothing else.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// One window. It is for tests, so a step that fails panics. Dropping it ends the browser.
#[derive(Debug)]
pub struct Browser {
    agent: ureq::Agent,
    session: String,
    _driver: Process,
    _profile: TempDir,
}

#[expect(clippy::missing_panics_doc, reason = "the type says when")]
impl Browser {
    /// The arrow key.
    pub const DOWN: &str = "\u{e015}";
    /// That key.
    pub const END: &str = "\u{e010}";
    /// That key.
    pub const ENTER: &str = "\u{e007}";
    /// That key.
    pub const ESCAPE: &str = "\u{e00c}";
    /// That key.
    pub const TAB: &str = "\u{e004}";

    /// `None` if there is no Chromium and the test may be skipped.
    pub fn start_or_skip() -> Option<Self> {
        let program = Tool::Chromedriver.find_or_skip()?;
        let profile = tempfile::tempdir().expect("a folder for the browser");
        let mut command = Command::new(program);
        command.arg("--port=0").env("HOME", profile.path()).env("TMPDIR", profile.path());
        let driver = Process::spawn(&mut command, &profile.path().join("log")).expect("chromedriver");
        let port = wait_until(crate::WAIT_TIMEOUT, || {
            driver.log().split_once("successfully on port ")?.1.split_once('.')?.0.parse::<u16>().ok()
        });
        let port = port.unwrap_or_else(|| panic!("chromedriver has not started: {}", driver.log()));
        // Chromium's sandbox refuses to run as root.
        let is_root = profile.path().metadata().is_ok_and(|metadata| metadata.uid() == 0);
        let flags: Vec<_> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { agent, session, _driver: driver, _profile: profile };
        let wishes =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let opened = browser.insist("", &json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session = format!("{}/{}", browser.session, opened["sessionId"].as_str().unwrap_or_default());
        Some(browser)
    }

    /// Loads a page afresh.
    pub fn open(&self, url: &str) {
        self.insist("/url", &json!({"url": "about:blank"}));
        self.insist("/url", &json!({"url": url}));
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.insist("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Gives the page so many CSS pixels, which may be fewer than a window can have.
    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.insist(
            "/goog/cdp/execute",
            &json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}),
        );
        self.waits_until(&format!("innerWidth === {width}"));
    }

    /// Saves a picture of the window as `NAME-WIDTH.png`, if `BAYPLAN_SCREENSHOTS` names a folder.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = env::var_os(SCREENSHOTS) else { return };
        let picture =
            self.insist("/goog/cdp/execute", &json!({"cmd": "Page.captureScreenshot", "params": {}}));
        let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or_default()).expect("Base64");
        let path = Path::new(&folder).join(format!("{name}-{}.png", self.evaluate("innerWidth")));
        fs::write(&path, bytes).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }

    /// Waits until a JavaScript expression is true. One that throws is not true yet.
    #[track_caller]
    pub fn waits_until(&self, expression: &str) {
        let script = json!({"script": format!("return Boolean({expression})"), "args": []});
        let done = wait_until(crate::WAIT_TIMEOUT, || {
            self.post("/execute/sync", &script).ok()?.as_bool()?.then_some(())
        });
        assert!(done.is_some(), "{expression} is not true of {}", self.evaluate("document.body.innerText"));
    }

    /// Moves the pointer to a point of the window.
    pub fn point_at(&self, x: i64, y: i64) {
        let step = json!({"type": "pointerMove", "duration": 0, "x": x, "y": y});
        self.insist("/actions", &json!({"actions": [{"type": "pointer", "id": "mouse", "actions": [step]}]}));
    }

    /// Waits until an element that matches `selector` shows `text`.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        self.with(selector, text, |_| Some(()));
    }

    /// Clicks on such an element.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.with(selector, text, |id| {
            let clicked = self.post(&format!("/element/{id}/click"), &json!({}));
            if clicked.is_err() {
                // The driver does not scroll an element out from under a fixed bar.
                let script = "arguments[0].scrollIntoView({block: 'center'})";
                _ = self.post("/execute/sync", &json!({"script": script, "args": [{ELEMENT: id}]}));
            }
            clicked.ok().map(drop)
        });
    }

    /// Presses a key for each character.
    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Value>()});
        self.insist("/actions", &json!({"actions": [keyboard]}));
    }

    /// What the console has warned of since the last call: errors of scripts, and loads that failed or were refused.
    pub fn console_errors(&self) -> Value {
        self.insist("/se/log", &json!({"type": "browser"}))
    }

    /// Tries again until `act` works, since the page may replace an element at any time.
    #[track_caller]
    fn with(&self, selector: &str, text: &str, act: impl Fn(&str) -> Option<()>) {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .find((element) => element.checkVisibility() && element.textContent.includes(arguments[1]))";
        let search = json!({"script": script, "args": [selector, text]});
        let done = wait_until(crate::WAIT_TIMEOUT, || {
            act(self.post("/execute/sync", &search).ok()?[ELEMENT].as_str()?)
        });
        assert!(
            done.is_some(),
            "no {selector} shows {text:?} in {}",
            self.evaluate("document.body.innerText")
        );
    }

    fn insist(&self, route: &str, body: &Value) -> Value {
        self.post(route, body).unwrap_or_else(|error| panic!("the browser refuses {route} {body}: {error}"))
    }

    fn post(&self, route: &str, body: &Value) -> anyhow::Result<Value> {
        let mut response = self.agent.post(format!("{}{route}", self.session)).send(body.to_string())?;
        let value = serde_json::from_str::<Value>(&response.body_mut().read_to_string()?)?["value"].take();
        anyhow::ensure!(response.status().is_success(), "{}", value["message"]);
        Ok(value)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.agent.delete(&self.session).call();
    }
}
