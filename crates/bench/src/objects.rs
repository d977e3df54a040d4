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

/// Four CPUs and 32 GiB, in one of three zones.
pub(crate) fn node(number: usize) -> Value {
    let (name, size) = (format!("n{number}"), json!({"cpu": "4", "memory": "32Gi", "pods": "110"}));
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
