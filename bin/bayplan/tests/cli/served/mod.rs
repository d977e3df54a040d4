//! What `bayplan simulate --serve` serves, which is what the daemon does.

mod bookings;
mod flavors;
mod jobs;
mod page;
mod rest;
mod yunikorn;

use serde_json::Value;
use xtask::{Process, wait_until};

use crate::workspace::Workspace;

struct Site {
    url: String,
    agent: ureq::Agent,
    _process: Process,
}

impl Site {
    /// The workspace's cluster, and what `more` says.
    fn start(workspace: &Workspace, more: &str) -> Self {
        let line = format!("simulate --serve --listen 127.0.0.1:0 --config queues.toml cluster.json {more}");
        let mut process =
            Process::spawn(&mut workspace.command(line.trim_end()), &workspace.0.path().join("log")).unwrap();
        let url = wait_until(xtask::WAIT_TIMEOUT, || {
            process.check_running().unwrap();
            Some(process.log().split_once("the page is at ")?.1.split_once("/ ")?.0.to_owned())
        });
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        Self { url: url.unwrap(), agent, _process: process }
    }

    fn fetch(&self, path: &str) -> (u16, String) {
        let mut response = self.agent.get(format!("{}{path}", self.url)).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// The answer of a route below `/ws/v1/`.
    #[track_caller]
    fn get(&self, route: &str) -> Value {
        let (status, body) = self.fetch(&format!("/ws/v1/{route}"));
        assert_eq!(status, 200, "{route}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    fn refuses(&self, route: &str, expected: u16, words: &str) {
        let (status, body) = self.fetch(&format!("/ws/v1/{route}"));
        let problem: Value = serde_json::from_str(&body).unwrap();
        assert!(status == expected && problem["status_code"] == expected, "{route}: {status} {body}");
        assert!(problem["message"].as_str().unwrap().contains(words), "{route}: {body}");
    }
}

/// Whether `whole` has all that `part` has. Each item of a list in `part` may be anywhere in that of `whole`.
fn has(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, field)| has(&whole[key], field)),
        (Value::Array(all), Value::Array(items)) => {
            items.iter().all(|item| all.iter().any(|other| has(other, item)))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => whole == part,
    }
}

#[track_caller]
fn assert_has(whole: &Value, part: &Value) {
    assert!(has(whole, part), "{part}\nis not in\n{whole}");
}
