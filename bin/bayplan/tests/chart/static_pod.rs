//! Bayplan as the cluster's only scheduler, from `static-pod.yaml` and under kube-scheduler's identity.
//!
//! The test does a kubelet's part: it runs the pod's command, with the host's files below a directory of its own and
//! on a free port, and it reports bound pods as ready.

#![expect(clippy::print_stderr, reason = "the harness shows it when a test fails")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};
use xtask::{Process, Tool, free_ports, ready_node};

use crate::cluster::{Cluster, PODS, TEAM, pod, trusting_agent};
use crate::{eventually, items, read, run, text, texts};

const USER: &str = "system:kube-scheduler";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler";
const NODES: [&str; 3] = ["a", "b", "control-plane"];

#[test]
fn bayplan_takes_kube_schedulers_place_and_gives_it_back() {
    let Some(controllers) = Tool::ControllerManager.find_or_skip() else { return };
    let Some(kube_scheduler) = Tool::Scheduler.find_or_skip() else { return };
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, USER);
    let (certificate, authority) =
        (params.self_signed(&key).unwrap().pem(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&authority, &certificate).unwrap();
    let flag = format!("--client-ca-file={}", authority.path().display());
    let Some(cluster) = Cluster::start_or_skip(&[&flag]) else { return };
    let host = Host::new(&cluster, &certificate, &key.serialize_pem());
    add_nodes(&cluster);
    let _controllers =
        cluster.plane.start_controllers(&controllers, "daemonset,deployment,replicaset,job").unwrap();

    // But for the name, the flags that Bayplan gets are ones that kube-scheduler takes too.
    let original = host.start(&kube_scheduler, &[]);
    schedules(&cluster, "before", false);
    for object in
        serde_saphyr::from_multiple::<Value>(&read("bin/bayplan/deploy/kube-scheduler-extra-role.yaml"))
            .unwrap()
    {
        cluster.admin().create(&object).unwrap();
    }
    has_the_rights_that_the_chart_gives(&cluster);
    // Its admission policy must let the static pod bind.
    cluster.install("policies", &json!({"replicas": 0}));

    let bayplan = host.start(Path::new(env!("CARGO_BIN_EXE_bayplan")), &["run"]);
    bayplan.logs("holds the lease kube-system/kube-scheduler");
    original.terminate();
    schedules(&cluster, "after", true);
    assert_eq!(bayplan.status_of("/metrics"), Some(401));
    runs_a_daemon_set(&cluster);
    rolls_a_deployment_out(&cluster);
    starts_a_gang_whole(&cluster);
    bayplan.logs("checked its rights missing=0");
    let log = bayplan.process.log();
    assert!(!log.contains("forbidden") && !log.contains("no effect") && !log.contains("is not read"));

    bayplan.terminate();
    assert_eq!(cluster.admin().get(LEASE).unwrap()["spec"].get("holderIdentity"), None);
    let _original = host.start(&kube_scheduler, &[]);
    schedules(&cluster, "back", false);
    takes_its_kubeconfig_from_a_file(host);
}

/// That is where kube-scheduler takes it from, once it has `--config`.
fn takes_its_kubeconfig_from_a_file(mut host: Host) {
    let kubeconfig = host.root.join("etc/kubernetes/scheduler.conf");
    let config = format!("[client]\nkubeconfig = {}", json!(kubeconfig));
    fs::write(kubeconfig.with_file_name("main.toml"), config).unwrap();
    let command = host.container["command"].as_array_mut().unwrap();
    command.retain(|word| !text(word).starts_with("--kubeconfig"));
    command.push("--config=/etc/kubernetes/main.toml".into());
    let bayplan = host.start(Path::new(env!("CARGO_BIN_EXE_bayplan")), &["run"]);
    assert!(!bayplan.process.log().contains("is not read"));
}

/// A control-plane node.
struct Host {
    root: PathBuf,
    container: Value,
}

impl Host {
    fn new(cluster: &Cluster, certificate: &str, key: &str) -> Self {
        let mut manifest: Value =
            serde_saphyr::from_str(&read("bin/bayplan/deploy/static-pod.yaml")).unwrap();
        cluster
            .admin()
            .post("/api/v1/namespaces/kube-system/pods?dryRun=All&fieldValidation=Strict", &manifest)
            .unwrap();
        let container = manifest["spec"]["containers"][0].take();
        assert_eq!(container["image"], format!("REPOSITORY:{}", env!("CARGO_PKG_VERSION")));

        let mut kubeconfig: Value =
            serde_json::from_slice(&fs::read(cluster.plane.kubeconfig()).unwrap()).unwrap();
        let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        kubeconfig["users"][0]["user"] =
            json!({"client-certificate-data": certificate, "client-key-data": key});
        let root = cluster.plane.dir().join("host");
        let path = root.join(text(&container["volumeMounts"][0]["mountPath"]).trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, kubeconfig.to_string()).unwrap();
        Self { root, container }
    }

    /// Runs `program` with the manifest's flags, until the manifest's probes pass.
    fn start(&self, program: &Path, first_arguments: &[&str]) -> Scheduler {
        let ([port], mut command) = (free_ports().unwrap(), Command::new(program));
        let is_bayplan = !first_arguments.is_empty();
        let flags = texts(&self.container["command"])
            .filter(|word| word.starts_with("--") && (is_bayplan || !word.starts_with("--scheduler-name")));
        command.env_clear().args(first_arguments).arg(format!("--secure-port={port}"));
        command.args(flags.map(|flag| crate::replica::below(&self.root, flag)));
        let process = Process::spawn(&mut command, &self.root.join(format!("{port}.log"))).unwrap();
        let mut scheduler = Scheduler { process, port };
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let request = &self.container[probe]["httpGet"];
            assert_eq!([&request["host"], &request["scheme"]], ["127.0.0.1", "HTTPS"]);
            // Before 1.31, kube-scheduler has only this path.
            let path = if is_bayplan { text(&request["path"]) } else { "/healthz" };
            eventually(probe, || {
                scheduler.process.check_running().unwrap();
                scheduler.status_of(path).filter(|status| *status == 200)
            });
        }
        scheduler
    }
}

struct Scheduler {
    process: Process,
    port: u16,
}

impl Scheduler {
    fn status_of(&self, path: &str) -> Option<u16> {
        let response = trusting_agent().get(format!("https://127.0.0.1:{}{path}", self.port)).call().ok()?;
        Some(response.status().as_u16())
    }

    #[track_caller]
    fn logs(&self, line: &str) {
        eventually(line, || self.process.log().contains(line).then_some(()));
    }

    fn terminate(mut self) {
        run(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.process.id())])).unwrap();
        eventually("the scheduler's exit", || self.process.check_running().err());
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.process.log());
        }
    }
}

/// Each has two cores, and the last is tainted as kubeadm taints it.
fn add_nodes(cluster: &Cluster) {
    for name in NODES {
        let mut node = ready_node(name, &json!({"cpu": "2", "pods": "110"}));
        if name == "control-plane" {
            node["spec"] =
                json!({"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]});
        }
        cluster.admin().create(&node).unwrap();
    }
}

/// The chart's roles are held to what the daemon uses, so this holds the extra role to that too.
fn has_the_rights_that_the_chart_gives(cluster: &Cluster) {
    let values = json!({
        "scheduler": {"names": ["default-scheduler"], "lease": "kube-scheduler"}, "pod": {"schedulerName": "other"},
    });
    let manifest = cluster.helm.template("bayplan", &values).unwrap();
    let mut wanted = Vec::new();
    for (kind, namespace) in [("ClusterRole", ""), ("Role", "kube-system")] {
        let role = manifest.all(kind).find(|role| role["metadata"]["name"] == "bayplan").unwrap();
        for rule in items(&role["rules"]) {
            let names: Vec<_> = rule.get("resourceNames").map_or(vec![""], |names| texts(names).collect());
            for group in texts(&rule["apiGroups"]) {
                for path in texts(&rule["resources"]) {
                    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
                    // The chart names this Lease cluster-wide only because it cannot count on the namespace.
                    let namespace = if resource == "leases" { "kube-system" } else { namespace };
                    wanted.extend(texts(&rule["verbs"]).flat_map(|verb| {
                        names.iter().map(move |name| json!({
                        "verb": verb, "group": group, "resource": resource, "subresource": subresource,
                        "namespace": namespace, "name": name,
                    }))
                    }));
                }
            }
        }
    }
    let may = |right: &Value| {
        let review = json!({"spec": {"user": USER, "resourceAttributes": right}});
        let answer = cluster.admin().post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
        answer.unwrap()["status"]["allowed"] == true
    };
    let last_of_each_role = [
        json!({"verb": "record", "group": "bayplan.io", "resource": "charges"}),
        json!({"verb": "create", "resource": "configmaps", "namespace": "kube-system"}),
    ];
    eventually("the extra roles", || last_of_each_role.iter().all(may).then_some(()));
    let missing: Vec<_> = wanted.iter().filter(|right| !may(right)).map(Value::to_string).collect();
    assert!(missing.is_empty(), "add to kube-scheduler-extra-role.yaml: {missing:#?}");
}

fn is_bound_by_bayplan(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["bayplan.io/charged-queue"].is_string()
}

/// A pod that names no scheduler is bound.
fn schedules(cluster: &Cluster, name: &str, is_by_bayplan: bool) {
    let mut pod = pod(name, &json!({}));
    pod["spec"] = template(name, "0")["spec"].take();
    let path = cluster.admin().path_of(&cluster.admin().create(&pod).unwrap()).unwrap();
    let pod = eventually(name, || {
        cluster.admin().get(&path).ok().filter(|pod| pod["spec"]["nodeName"].is_string())
    });
    assert_eq!(is_bound_by_bayplan(&pod), is_by_bayplan, "{name}");
}

fn template(app: &str, cpu: &str) -> Value {
    let container = json!({"name": "main", "image": "first", "resources": {"requests": {"cpu": cpu}}});
    json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}})
}

/// Returns its path.
fn create(cluster: &Cluster, (api_version, kind): (&str, &str), name: &str, mut spec: Value) -> String {
    if kind != "Job" {
        spec["selector"] = json!({"matchLabels": {"app": name}});
    }
    let metadata = json!({"name": name, "namespace": TEAM});
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    cluster.admin().path_of(&cluster.admin().create(&object).unwrap()).unwrap()
}

/// Starts and stops pods as kubelets would, until those of `app` are as wanted. Returns them.
#[track_caller]
fn until(cluster: &Cluster, app: &str, are_wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    eventually(&format!("the pods of {app}"), || {
        cluster.admin().reap().unwrap();
        let pods = cluster.admin().list(&format!("{PODS}?labelSelector=app%3D{app}")).unwrap();
        for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string() && !is_running(pod)) {
            // Its controller may have deleted it since.
            _ = cluster.admin().patch(&format!("{PODS}/{}/status", text(&pod["metadata"]["name"])), &ready);
        }
        are_wanted(&pods).then_some(pods)
    })
}

fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

fn are_running(pods: &[Value], count: usize) -> bool {
    pods.len() == count && pods.iter().all(|pod| is_running(pod) && is_bound_by_bayplan(pod))
}

fn runs_a_daemon_set(cluster: &Cluster) {
    let mut template = template("agent", "0");
    template["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    create(cluster, ("apps/v1", "DaemonSet"), "agent", json!({"template": template}));
    until(cluster, "agent", |pods| are_running(pods, NODES.len()));

    // A new node becomes ready only once its network's DaemonSet runs there.
    let mut node = ready_node("new", &json!({"cpu": "2", "pods": "110"}));
    node["status"]["conditions"][0]["status"] = "False".into();
    node["spec"] = json!({"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]});
    cluster.admin().create(&node).unwrap();
    let pods = until(cluster, "agent", |pods| are_running(pods, NODES.len() + 1));
    let nodes: BTreeSet<_> = pods.iter().map(|pod| text(&pod["spec"]["nodeName"])).collect();
    assert_eq!(nodes, NODES.into_iter().chain(["new"]).collect());
}

/// It takes three of the four cores, so each step needs the room that the last one freed.
fn rolls_a_deployment_out(cluster: &Cluster) {
    let mut template = template("web", "1");
    let path =
        create(cluster, ("apps/v1", "Deployment"), "web", json!({"replicas": 3, "template": template}));
    until(cluster, "web", |pods| are_running(pods, 3));
    template["spec"]["containers"][0]["image"] = "second".into();
    cluster.admin().patch(&path, &json!({"spec": {"template": template}})).unwrap();
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "second";
    until(cluster, "web", |pods| are_running(pods, 3) && pods.iter().all(is_new));
}

fn starts_a_gang_whole(cluster: &Cluster) {
    let mut template = template("training", "1");
    template["metadata"]["labels"]["bayplan.io/gang"] = "training".into();
    template["metadata"]["annotations"] = json!({"bayplan.io/min-members": "3"});
    template["spec"]["restartPolicy"] = "Never".into();
    create(cluster, ("batch/v1", "Job"), "training", json!({"parallelism": 3, "template": template}));
    let waits = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    until(cluster, "training", |pods| pods.len() == 3 && pods.iter().all(waits));

    let web = format!("/apis/apps/v1/namespaces/{TEAM}/deployments/web");
    cluster.admin().patch(&web, &json!({"spec": {"replicas": 1}})).unwrap();
    until(cluster, "training", |pods| are_running(pods, 3));
}
