//! The trace as Kubernetes objects.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::trace::{Node, Pod, WHOLE};

const DRA: &str = "resource.k8s.io/v1";
const DRIVER: &str = "gpu.example.com";

/// The pods are created a second apart, in their order.
pub(crate) fn of(nodes: &[Node], pods: &[&Pod]) -> String {
    let selector = json!({"cel": {"expression": format!("device.driver == '{DRIVER}'")}});
    let mut items = vec![
        json!({"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"selectors": [selector]}}),
    ];
    items.extend(nodes.iter().flat_map(|traced| [node(traced), slice(traced)]));
    let mut templates = HashMap::new();
    for (second, traced) in (0..).zip(pods) {
        let mut pod = pod(traced, second);
        if traced.demand() > 0 {
            let next = format!("t{}", templates.len());
            let name =
                templates.entry((traced.num_gpu, traced.gpu_milli, &traced.gpu_spec)).or_insert_with(|| {
                    items.push(template(traced, &next));
                    next
                });
            pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": name}]);
        }
        items.push(pod);
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn node(node: &Node) -> Value {
    let size = json!({"cpu": format!("{}m", node.cpu_milli), "memory": format!("{}Mi", node.memory_mib), "pods": 1000});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name}, "status": {"capacity": size}})
}

fn slice(node: &Node) -> Value {
    let device = |number| {
        json!({
            "name": format!("gpu{number}"), "allowMultipleAllocations": true,
            "attributes": {"model": {"string": node.model}}, "capacity": {"share": {"value": WHOLE}},
        })
    };
    let spec = json!({
        "driver": DRIVER, "nodeName": node.name, "pool": {"name": node.name, "resourceSliceCount": 1},
        "devices": (0..node.gpu).map(device).collect::<Vec<_>>(),
    });
    json!({"apiVersion": DRA, "kind": "ResourceSlice", "metadata": {"name": node.name}, "spec": spec})
}

fn template(pod: &Pod, name: &str) -> Value {
    let mut request = json!({"deviceClassName": "gpu", "count": pod.num_gpu, "capacity": {"requests": {"share": pod.gpu_milli}}});
    if !pod.gpu_spec.is_empty() {
        let models: Value = pod.gpu_spec.split('|').collect();
        request["selectors"] =
            json!([{"cel": {"expression": format!("device.attributes['{DRIVER}'].model in {models}")}}]);
    }
    let spec = json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}});
    json!({"apiVersion": DRA, "kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": spec})
}

fn pod(pod: &Pod, second: i64) -> Value {
    let requests = json!({"cpu": format!("{}m", pod.cpu_milli), "memory": format!("{}Mi", pod.memory_mib)});
    let created = jiff::Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_secs(1_700_000_000 + second);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("p{second}"), "creationTimestamp": created.to_string()},
        "spec": {"containers": [{"name": "main", "image": "main", "resources": {"requests": requests}}]},
    })
}
