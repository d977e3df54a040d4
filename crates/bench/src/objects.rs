//! The Kubernetes objects of the workloads. The sizes are those of kube-scheduler's own `scheduler_perf`.

use serde_json::{Value, json};

pub(crate) const HOST: &str = "kubernetes.io/hostname";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

/// Edits, for chaining.
pub(crate) trait Object: Sized {
    /// Sets the field at a path such as `spec.priority`.
    fn with(self, path: &str, value: impl Into<Value>) -> Self;

    fn label(self, key: &str, value: &str) -> Self;

    fn app(self, name: &str) -> Self {
        self.label("app", name)
    }

    fn on(self, node: usize) -> Self {
        self.with("spec.nodeName", format!("n{node}"))
    }
}

impl Object for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self, |parent, key| &mut parent[key]) = value.into();
        self
    }

    fn label(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["labels"][key] = value.into();
        self
    }
}

pub(crate) fn zone(number: usize) -> String {
    format!("z{}", number % 3)
}

pub(crate) const NODE_CPUS: u32 = 4;

/// Four CPUs and 32 GiB, in one of three zones.
pub(crate) fn node(number: usize) -> Value {
    node_of(number, NODE_CPUS)
}

/// With 8 GiB for each CPU.
pub(crate) fn node_of(number: usize, cpus: u32) -> Value {
    let size = json!({"cpu": cpus.to_string(), "memory": format!("{}Gi", 8 * cpus), "pods": "110"});
    let name = format!("n{number}");
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, ZONE: zone(number)}},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub(crate) fn sized(number: usize, millicores: usize, kibibytes: usize) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{kibibytes}Ki")});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": "default", "name": format!("p{number}")},
        "spec": {"containers": [{"name": "pause", "image": "pause:3", "resources": {"requests": requests}}]},
    })
}

/// 100m of CPU and 500 MiB.
pub(crate) fn pod(number: usize) -> Value {
    sized(number, 100, 500 << 10)
}

/// One of 100 sizes, in turn.
pub(crate) fn one_of_100(number: usize) -> Value {
    sized(number, 100 + number % 100, 500 << 10)
}

/// No two of the `count` are alike. Memory rises with `step`, to 5 GiB, and every fourth pod selects a zone.
pub(crate) fn unique(number: usize, step: usize, count: usize) -> Value {
    let kibibytes = (64 << 10) + step * (5000 << 10) / count;
    let pod = sized(number, 50 + number * 37 % 900, kibibytes).app(&format!("a{}", number % 200));
    if number.is_multiple_of(4) { pod.with("spec.nodeSelector", json!({ZONE: zone(number)})) } else { pod }
}

/// Makes a pod about 8 KB as the server lists it, with its managed fields. Nothing that is added bears on its placement.
pub(crate) fn large(mut pod: Value) -> Value {
    let secret = |i| json!({"secretKeyRef": {"name": "credentials", "key": format!("key-{i}")}});
    let variable = |i: usize| match i % 4 {
        0 => json!({"name": format!("SECRET_{i:02}"), "valueFrom": secret(i)}),
        _ => {
            json!({"name": format!("SETTING_{i:02}"), "value": format!("https://service-{i}.example.com:8443/api/v2")})
        }
    };
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 5});
    let volumes = ["settings", "certificates", "templates"];
    let mounts =
        volumes.map(|name| json!({"name": name, "mountPath": format!("/etc/{name}"), "readOnly": true}));
    let container = pod["spec"]["containers"][0]
        .take()
        .with("args", json!(["--config=/etc/settings/server.yaml", "--log-format=json", "--listen=:8080"]))
        .with("env", (0..24).map(variable).collect::<Value>())
        .with(
            "ports",
            json!([{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}]),
        )
        .with("livenessProbe", probe("/healthz"))
        .with("readinessProbe", probe("/readyz"))
        .with("securityContext", json!({"runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}}))
        .with("volumeMounts", mounts.to_vec());
    let annotations = json!({
        "prometheus.io/scrape": "true", "prometheus.io/port": "9090", "checksum/settings": "0123456789abcdef".repeat(4),
    });
    pod.with("spec.containers", vec![container])
        .with("spec.volumes", volumes.map(|name| json!({"name": name, "configMap": {"name": name}})).to_vec())
        .with("metadata.annotations", annotations)
        .label("app.kubernetes.io/part-of", "shop")
        .label("app.kubernetes.io/version", "1.42.0")
}

/// A constraint on the pods of the application `web`.
pub(crate) fn spread(key: &str, skew: u32, otherwise: &str) -> Value {
    let selector = json!({"matchLabels": {"app": "web"}});
    json!({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": otherwise, "labelSelector": selector})
}

pub(crate) fn spread_pod(number: usize, constraint: Value) -> Value {
    pod(number).app("web").with("spec.topologySpreadConstraints", vec![constraint])
}

pub(crate) fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

/// A pod's `affinity`, where `side` is `podAffinity` or `podAntiAffinity`.
pub(crate) fn required(side: &str, term: &Value) -> Value {
    json!({side: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
}

pub(crate) fn preferred(side: &str, term: &Value) -> Value {
    json!({side: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}})
}

pub(crate) fn node_terms(field: &str, key: &str, values: &[&str]) -> Value {
    json!({"nodeSelectorTerms": [{field: [{"key": key, "operator": "In", "values": values}]}]})
}
