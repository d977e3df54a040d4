//! One case's corner of a control plane, and the daemons that it starts.

#![expect(clippy::print_stderr, reason = "the harness shows it when a case fails")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};
use xtask::{Client, ControlPlane, ready_node, wait_until};

#[track_caller]
pub(super) fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = wait_until(xtask::WAIT_TIMEOUT, probe) else { panic!("timed out waiting for {what}") };
    found
}

/// Sends a signal, such as `STOP`, to a process that the test has started.
pub(super) fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// The command, with no way to a cluster but those that a test gives it.
pub(super) fn bayplan_run(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan"));
    command.env_clear().envs(std::env::vars().filter(|(name, _)| name.starts_with("DEADLOCK_")));
    command.env("HOME", home).arg("run");
    command
}

/// A running `bayplan run`. Dropping it kills it.
pub(super) struct Daemon {
    child: Child,
    log: PathBuf,
    port: u16,
}

impl Daemon {
    pub(super) fn spawn(mut command: Command, dir: &Path) -> Self {
        let (file, log) = tempfile::NamedTempFile::new_in(dir).unwrap().keep().unwrap();
        let child = command.arg("--listen=127.0.0.1:0").stderr(file).spawn().unwrap();
        let mut daemon = Self { child, log, port: 0 };
        daemon.port = eventually("the daemon's port", || {
            daemon.log().split_once("are on http://127.0.0.1:")?.1.split_once(['\n', '"'])?.0.parse().ok()
        });
        daemon
    }

    pub(super) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub(super) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(super) fn ready(mut self) -> Self {
        eventually("readiness", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the daemon exited before it was ready");
            self.get("/readyz")
        });
        self
    }

    /// The body of a 200 answer.
    pub(super) fn get(&self, path: &str) -> Option<String> {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        agent.get(self.url() + path).call().ok()?.body_mut().read_to_string().ok()
    }

    pub(super) fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics")?
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    pub(super) fn shows(&self, series: &str, value: f64) {
        eventually(&format!("{series} to be {value}"), || (self.metric(series) == Some(value)).then_some(()));
    }

    #[track_caller]
    pub(super) fn logs(&self, text: &str) {
        eventually(text, || self.log().contains(text).then_some(()));
    }

    pub(super) fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub(super) fn stop(mut self) {
        self.signal("TERM");
        assert_eq!(self.exit_code(), Some(0));
    }

    pub(super) fn exit_code(&mut self) -> Option<i32> {
        eventually("the daemon's exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// A namespace, a scheduler name and a node, all called `name`.
pub(super) struct Fixture {
    pub(super) name: &'static str,
    pub(super) api: Client,
    pub(super) dir: PathBuf,
    pub(super) kubeconfig: PathBuf,
}

impl Fixture {
    /// The node has two cores.
    pub(super) fn new(plane: &ControlPlane, name: &'static str) -> Self {
        eprintln!("case {name}");
        let api = plane.client().clone();
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).unwrap();
        api.create(&ready_node(name, &json!({"cpu": "2", "pods": "110"}))).unwrap();
        Self { name, api, dir: plane.dir().to_owned(), kubeconfig: plane.kubeconfig().to_owned() }
    }

    /// A command that keeps to this fixture, and names no kubeconfig yet.
    pub(super) fn command(&self) -> Command {
        let mut command = bayplan_run(&self.dir);
        command.args(["--scheduler-name", self.name, "--lease-namespace", self.name]);
        command.arg(format!("--node-selector=kubernetes.io/hostname:{}", self.name));
        command
    }

    pub(super) fn start(&self, flags: &[&str]) -> Daemon {
        let mut command = self.command();
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(flags);
        Daemon::spawn(command, &self.dir).ready()
    }

    /// Writes this fixture's configuration file, and returns the flag that names it.
    pub(super) fn configure(&self, text: &str) -> String {
        let path = self.dir.join(format!("{}.toml", self.name));
        fs::write(&path, text).unwrap();
        format!("--config={}", path.display())
    }

    /// Installs a custom resource with no schema, whose status is a subresource.
    pub(super) fn define(&self, api_version: &str, kind: &str, scope: &str) {
        self.define_with(api_version, kind, scope, &json!({"status": {}}));
    }

    pub(super) fn define_with(&self, api_version: &str, kind: &str, scope: &str, subresources: &Value) {
        let ((group, version), plural) = (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({
            "name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources,
        });
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
        });
        self.api.create(&definition).unwrap();
    }

    /// Creates a pod that requests `cpu`, with the fields of `spec` besides.
    pub(super) fn submit(&self, name: &str, cpu: &str, spec: Value) -> Value {
        self.submit_with(name, cpu, json!({}), spec)
    }

    /// Creates a pod that requests `cpu` in `queue`.
    pub(super) fn enqueue(&self, name: &str, cpu: &str, queue: &str) {
        self.submit_with(name, cpu, json!({"labels": {"bayplan.io/queue": queue}}), json!({}));
    }

    pub(super) fn submit_with(&self, name: &str, cpu: &str, mut metadata: Value, mut spec: Value) -> Value {
        spec["schedulerName"] = self.name.into();
        spec["containers"] =
            json!([{"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}]);
        (metadata["name"], metadata["namespace"]) = (name.into(), self.name.into());
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        // Admission learns of a new priority class a moment after it is stored.
        eventually("admission", || match self.api.create(&pod) {
            Err(error) if error.status() == Some(403) => None,
            created => Some(created.unwrap()),
        })
    }

    /// The part of a pod's spec that puts it above all others.
    pub(super) fn high_priority(&self) -> Value {
        let class = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": self.name}, "value": 100,
        });
        self.api.create(&class).unwrap();
        json!({"priorityClassName": self.name})
    }

    /// Binds a pod as another scheduler would.
    pub(super) fn bind_by_hand(&self, pod: &str) {
        let binding = json!({"metadata": {"name": pod}, "target": {"kind": "Node", "name": self.name}});
        self.api.post(&(self.path(pod) + "/binding"), &binding).unwrap();
    }

    pub(super) fn path(&self, pod: &str) -> String {
        format!("/api/v1/namespaces/{}/pods/{pod}", self.name)
    }

    pub(super) fn pod(&self, name: &str) -> Value {
        self.api.get(&self.path(name)).unwrap()
    }

    pub(super) fn pods_labelled(&self, key: &str) -> Vec<Value> {
        self.api.list(&format!("/api/v1/namespaces/{}/pods?labelSelector={key}", self.name)).unwrap()
    }

    #[track_caller]
    pub(super) fn binds(&self, pod: &str) {
        let node =
            eventually(&format!("{pod} to be bound"), || self.pod(pod)["spec"].get("nodeName").cloned());
        assert_eq!(node, self.name);
    }

    pub(super) fn condition(&self, pod: &str, kind: &str) -> Option<Value> {
        self.pod(pod)["status"]["conditions"]
            .as_array()?
            .iter()
            .find(|condition| condition["type"] == kind)
            .cloned()
    }

    /// Waits for `PodScheduled=False` with a message that has `text`, and returns its reason.
    #[track_caller]
    pub(super) fn waits(&self, pod: &str, text: &str) -> Value {
        let condition = eventually(&format!("{pod} to say {text:?}"), || {
            let condition = self.condition(pod, "PodScheduled")?;
            condition["message"].as_str()?.contains(text).then_some(condition)
        });
        assert_eq!(condition["status"], "False");
        condition["reason"].clone()
    }

    pub(super) fn events(&self) -> Vec<Value> {
        self.api.list(&format!("/apis/events.k8s.io/v1/namespaces/{}/events", self.name)).unwrap()
    }

    #[track_caller]
    pub(super) fn event(&self, pod: &str, reason: &str) -> Value {
        eventually(&format!("a {reason} event on {pod}"), || {
            self.events()
                .into_iter()
                .find(|event| event["reason"] == reason && event["regarding"]["name"] == pod)
        })
    }

    pub(super) fn lease_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{0}/leases/{0}", self.name)
    }
}
