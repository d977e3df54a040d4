//! Does a kubelet's part for one pod of a release's Deployment.
//!
//! The daemon gets the pod's arguments, volumes and service account. Only what must differ outside a pod does: it is
//! given a kubeconfig, listens on a free port, and finds its volumes below a directory of its own.

#![expect(clippy::print_stderr, reason = "the harness shows it when a test fails")]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::{Cluster, trusting_agent};
use crate::helm::NAMESPACE;
use crate::{eventually, items, run, text, texts};

/// Dropping it kills the daemon.
pub(crate) struct Replica {
    child: Child,
    root: TempDir,
    spec: Value,
    agent: ureq::Agent,
    pub(crate) port: u16,
}

impl Replica {
    /// Returns once its probes pass.
    pub(crate) fn start(cluster: &Cluster, deployment: &str) -> Self {
        let spec = template(cluster, deployment)["spec"].take();
        let (container, root) = (&spec["containers"][0], tempfile::tempdir().unwrap());
        mount_volumes(cluster, &spec, root.path());

        let listen = format!("--listen=0.0.0.0:{}", container["ports"][0]["containerPort"]);
        let mut arguments: Vec<_> =
            texts(&container["args"]).map(|argument| below(root.path(), argument)).collect();
        *arguments.iter_mut().find(|argument| **argument == listen).unwrap() = "--listen=0.0.0.0:0".into();
        let has_certificate = arguments.iter().any(|argument| argument.starts_with("--tls-cert-file"));
        let agent = if has_certificate { cluster.agent() } else { trusting_agent() };
        let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan"));
        command.env_clear().args(arguments);
        command.arg("--kubeconfig").arg(cluster.kubeconfig(text(&spec["serviceAccountName"])));
        let child = command.stderr(fs::File::create(root.path().join("log")).unwrap()).spawn().unwrap();

        let mut replica = Self { child, root, spec, agent, port: 0 };
        let address = regex_lite::Regex::new(r"are on https?://0\.0\.0\.0:(\d+)\D").unwrap();
        replica.port = eventually("the daemon's port", || {
            assert_eq!(replica.child.try_wait().unwrap(), None);
            address.captures(&replica.log())?[1].parse().ok()
        });
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let path = text(&replica.spec["containers"][0][probe]["httpGet"]["path"]);
            eventually(probe, || (replica.get(path, None).0 == 200).then_some(()));
        }
        replica
    }

    /// Brings its volumes up to date.
    pub(crate) fn refresh(&self, cluster: &Cluster) {
        mount_volumes(cluster, &self.spec, self.root.path());
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.root.path().join("log")).unwrap()
    }

    /// The status and the body of the answer, by the scheme that its probes use.
    pub(crate) fn get(&self, path: &str, token: Option<&str>) -> (u16, String) {
        let scheme = text(&self.spec["containers"][0]["readinessProbe"]["httpGet"]["scheme"]).to_lowercase();
        let mut request = self.agent.get(format!("{scheme}://127.0.0.1:{}{path}", self.port));
        if let Some(token) = token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let mut response = request.call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    pub(crate) fn metric(&self, token: &str, series: &str) -> Option<f64> {
        let (_, metrics) = self.get("/metrics", Some(token));
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Ends it as the deletion of its pod would.
    pub(crate) fn terminate(mut self) {
        run(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())])).unwrap();
        assert!(eventually("the daemon's exit", || self.child.try_wait().unwrap()).success());
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// The pod template of a Deployment, as the server has it.
pub(crate) fn template(cluster: &Cluster, deployment: &str) -> Value {
    let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{deployment}");
    cluster.admin().get(&path).unwrap()["spec"]["template"].take()
}

/// A flag whose value is a path in the pod, with that path moved below `root`.
pub(crate) fn below(root: &Path, flag: &str) -> String {
    flag.replacen("=/", &format!("={}/", root.display()), 1)
}

fn mount_volumes(cluster: &Cluster, spec: &Value, root: &Path) {
    for mount in items(&spec["containers"][0]["volumeMounts"]) {
        let volume = items(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let dir = root.join(text(&mount["mountPath"]).trim_start_matches('/'));
        write_volume(&dir, content(cluster, volume));
    }
}

fn content(cluster: &Cluster, volume: &Value) -> Vec<(String, Vec<u8>)> {
    let data = |resource: &str, name: &Value| {
        let object =
            cluster.admin().get(&format!("/api/v1/namespaces/{NAMESPACE}/{resource}/{}", text(name)));
        object.unwrap()["data"].as_object().unwrap().clone().into_iter()
    };
    match volume.get("configMap") {
        Some(source) => {
            data("configmaps", &source["name"]).map(|(key, value)| (key, text(&value).into())).collect()
        }
        None => data("secrets", &volume["secret"]["secretName"])
            .map(|(key, value)| (key, BASE64_STANDARD.decode(text(&value)).unwrap()))
            .collect(),
    }
}

/// Each file is a link through `..data`, and turning that link replaces them all at once.
fn write_volume(dir: &Path, files: Vec<(String, Vec<u8>)>) {
    fs::create_dir_all(dir).unwrap();
    let version = tempfile::tempdir_in(dir).unwrap().keep();
    for (name, bytes) in files {
        fs::write(version.join(&name), bytes).unwrap();
        if !dir.join(&name).is_symlink() {
            symlink(Path::new("..data").join(&name), dir.join(&name)).unwrap();
        }
    }
    symlink(version, dir.join("..data_tmp")).unwrap();
    fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
}
