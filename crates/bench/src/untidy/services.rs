//! Many small services, each with a selector of its own.

use fastrand::Rng;
use serde_json::json;

use super::objects::{cpu_node, cpu_pod};
use super::{Input, Terms};
use crate::objects::{Object, ZONE, required, term};

const SERVICES_PER_NODE: usize = 4;

/// Each service wants four replicas and three zones take three: by anti-affinity or, for every other, by a spread over
/// four zones. Tenants have five services each, and name them alike.
pub(super) fn stuck_replicas(nodes: usize, random: &mut Rng) -> Input {
    let services = SERVICES_PER_NODE * nodes;
    let mut objects: Vec<_> = (0..nodes).map(cpu_node).collect();
    for service in 0..services {
        let (app, millicores) = (format!("app{}", service % 5), 100 * random.usize(1..=5));
        let spread = json!({"maxSkew": 1, "minDomains": 4, "whenUnsatisfiable": "DoNotSchedule"});
        let spread = spread.with("topologyKey", ZONE).with("labelSelector.matchLabels.app", app.as_str());
        objects.extend((0..4).map(|replica| {
            let pod = cpu_pod(4 * service + replica, millicores)
                .app(&app)
                .with("metadata.namespace", format!("tenant{}", service / 5));
            if service % 2 == 0 {
                pod.with("spec.affinity", required("podAntiAffinity", &term(&app, ZONE)))
            } else {
                pod.with("spec.topologySpreadConstraints", vec![spread.clone()])
            }
        }));
    }
    Input { objects, terms: Terms { starts: 3 * services, ..Terms::default() } }
}

/// Services of four replicas fill the nodes, each with a disruption budget in one namespace. Ten urgent pods preempt.
/// They are ten at any size, since each looks at a tenth of the nodes, as kube-scheduler's do.
pub(super) fn many_budgets(nodes: usize, random: &mut Rng) -> Input {
    const URGENT: usize = 10;
    let services = SERVICES_PER_NODE * nodes;
    let mut hosts: Vec<_> = (0..4 * services).map(|number| number % nodes).collect();
    random.shuffle(&mut hosts);
    let budget = |service: usize| {
        let (name, budget) =
            (format!("app{service}"), json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}));
        budget
            .with("metadata.name", name.as_str())
            .with("spec.maxUnavailable", 1)
            .with("spec.selector.matchLabels.app", name)
    };
    let replicas =
        hosts.iter().enumerate().map(|(i, host)| cpu_pod(i, 2000).app(&format!("app{}", i / 4)).on(*host));
    let urgent = (0..URGENT).map(|i| cpu_pod(hosts.len() + i, 2000).with("spec.priority", 1000));
    let objects = (0..nodes).map(cpu_node).chain((0..services).map(budget)).chain(replicas).chain(urgent);
    Input {
        objects: objects.collect(),
        terms: Terms { starts: URGENT, evictions: URGENT, ..Terms::default() },
    }
}
