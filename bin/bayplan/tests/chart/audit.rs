//! The API server's own record of what the releases' service accounts asked for.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::user_of;
use crate::helm::NAMESPACE;
use crate::text;

pub(crate) struct Audit(TempDir);

/// A request that has been answered.
#[derive(Debug)]
pub(crate) struct Request {
    /// The right that it needs, as [`right`] writes it. `None` for discovery, which is open to all.
    pub(crate) right: Option<String>,
    status: u64,
}

impl Audit {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "userGroups": [format!("system:serviceaccounts:{NAMESPACE}")]}],
        });
        fs::write(dir.path().join("policy"), policy.to_string()).unwrap();
        Self(dir)
    }

    pub(crate) fn flags(&self) -> [String; 2] {
        let dir = self.0.path().display();
        [format!("--audit-policy-file={dir}/policy"), format!("--audit-log-path={dir}/log")]
    }

    pub(crate) fn requests(&self, account: &str) -> Vec<Request> {
        let (log, user) = (fs::read_to_string(self.0.path().join("log")).unwrap(), user_of(account));
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["user"]["username"] == user).map(|event| Request::read(&event)).collect()
    }

    pub(crate) fn rights_used(&self, account: &str) -> BTreeSet<String> {
        self.requests(account).into_iter().filter_map(|request| request.right).collect()
    }

    /// The requests that RBAC or an admission policy turned down.
    pub(crate) fn denied(&self, account: &str) -> Vec<Request> {
        self.requests(account).into_iter().filter(|request| matches!(request.status, 403 | 422)).collect()
    }
}

impl Request {
    fn read(event: &Value) -> Self {
        let right = event.get("objectRef").map(|object| {
            let path: Vec<_> =
                ["resource", "subresource"].iter().filter_map(|part| object[part].as_str()).collect();
            right(text(&event["verb"]), object["apiGroup"].as_str().unwrap_or_default(), &path.join("/"))
        });
        Self { right, status: event["responseStatus"]["code"].as_u64().unwrap() }
    }
}

/// Such as `create pods/binding` or `list replicasets in apps`.
pub(crate) fn right(verb: &str, group: &str, resource: &str) -> String {
    if group.is_empty() { format!("{verb} {resource}") } else { format!("{verb} {resource} in {group}") }
}
