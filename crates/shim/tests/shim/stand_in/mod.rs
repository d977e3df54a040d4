//! The whole shim and a real loop, against a stand-in that does what a real API server cannot be made to.

mod encodings;
mod leader;
mod objects;
mod requests;
mod server;
mod takeover;
mod watches;

use std::time::Duration;

use serde_json::{Value, json};

use self::server::{Request, StandIn};

fn pod(name: &str, cpu: u32, mut spec: Value) -> Value {
    spec["schedulerName"] = "bayplan".into();
    spec["containers"] = json!([{"resources": {"requests": {"cpu": cpu}}}]);
    json!({"metadata": {"namespace": "n", "name": name, "uid": name}, "spec": spec})
}

async fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let wait = async {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(xtask::WAIT_TIMEOUT, wait).await.is_ok(), "timed out waiting for {what}");
}

impl StandIn {
    /// Creates pods that ask for nothing.
    fn submit(&self, names: impl IntoIterator<Item = impl ToString>) {
        names.into_iter().for_each(|name| self.create("pods", pod(&name.to_string(), 0, json!({}))));
    }

    /// Waits for at least `count` writes to `target`, and returns them.
    async fn receives(&self, count: usize, target: &str) -> Vec<Request> {
        eventually(&format!("{count} writes to {target}"), || self.writes(target).len() >= count).await;
        self.writes(target)
    }
}
