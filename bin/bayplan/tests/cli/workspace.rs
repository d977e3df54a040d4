//! A folder with a small cluster in it, and commands that run there.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const QUEUES: &str = "
[queues.research]
guaranteed = { cpu = 4 }
max = { cpu = 4 }

[queues.shop]
guaranteed = { cpu = 4 }
";

const FLAVORS: &str = "
flavors.fast.node-selector = ['topology.kubernetes.io/zone=zone-a']
flavors.slow.node-selector = ['topology.kubernetes.io/zone=zone-b']

[queues.research]
flavors.fast = { guaranteed.cpu = 4, max.cpu = 6 }

[queues.shop]
reserved.cpu = 2
flavors.fast.max.cpu = 0
";

/// `cluster.json` has two nodes of four cores. `research` is full with one pod waiting, and `shop` uses one core.
pub(crate) struct Workspace(pub(crate) TempDir);

pub(crate) fn node(name: &str, cores: u32) -> Value {
    let labels =
        json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("zone-{name}")});
    json!({"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": {"capacity": {"cpu": cores}}})
}

/// Its namespace is its queue.
pub(crate) fn pod(namespace: &str, name: &str, cores: u32, node: Option<&str>) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": format!("{name}-job"), "uid": name, "controller": true});
    json!({
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, "labels": {"bayplan.io/queue": namespace}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cores}}}]},
    })
}

impl Workspace {
    pub(crate) fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        workspace.write("queues.toml", QUEUES);
        workspace.save(
            "cluster.json",
            &[
                node("a", 4),
                node("b", 4),
                pod("research", "first", 4, Some("a")),
                pod("research", "second", 2, None),
                pod("shop", "web", 1, Some("b")),
            ],
        );
        workspace
    }

    /// `a` is the flavor `fast` and `b` is `slow`, with eight cores each. `research` uses 3 fast cores and 4 slow
    /// ones, and has a pod waiting that its limit keeps from `a` and that is too large for `b`. `shop` uses 1 slow core.
    pub(crate) fn with_flavors() -> Self {
        let workspace = Self::new();
        workspace.write("queues.toml", FLAVORS);
        workspace.save(
            "cluster.json",
            &[
                node("a", 8),
                node("b", 8),
                pod("research", "first", 3, Some("a")),
                pod("research", "other", 4, Some("b")),
                pod("research", "second", 5, None),
                pod("shop", "web", 1, Some("b")),
            ],
        );
        workspace
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub(crate) fn save(&self, name: &str, objects: &[Value]) {
        self.write(name, &json!({"kind": "List", "items": objects}).to_string());
    }

    /// It has no way to a cluster.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan"));
        command.env_clear().env("HOME", self.0.path()).current_dir(&self.0).args(line.split(' '));
        command
    }

    fn output(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    pub(crate) fn text(&self, line: &str) -> String {
        let output = self.output(line);
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --output=json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn prints(&self, line: &str, parts: &[&str]) {
        let text = self.text(line);
        for part in parts {
            assert!(text.contains(part), "{part:?} is not in\n{text}");
        }
    }

    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, words: &str) {
        let output = self.output(line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{line}: {output:?}");
    }
}
