//! The daemons of three releases on one cluster, with no rights but the chart's.

use std::collections::BTreeSet;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use xtask::{Tool, ready_node};

use crate::audit::right;
use crate::cluster::{Cluster, PODS, TEAM, assert_refused, claim, pod, user_of};
use crate::helm::NAMESPACE;
use crate::replica::{self, Replica};
use crate::{eventually, items, monitoring, texts};

const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
const CONFIG: &str = r#"
[fairness]
half-life = "1m"

[flavors.first]
node-selector = ["kubernetes.io/hostname=first"]

[queues.research]
weight = 1
submit = { groups = ["staff"] }
"#;

fn values() -> Value {
    json!({
        "config": {"main": CONFIG},
        "scheduler": {"nodeSelector": ["kubernetes.io/hostname=first"]},
        "http": {"readers": [{"kind": "ServiceAccount", "name": "reader", "namespace": NAMESPACE}], "pluginUsers": [{"kind": "ServiceAccount", "name": "reader", "namespace": NAMESPACE}],
            "namespaceUsers": [{"kind": "ServiceAccount", "name": "member", "namespace": NAMESPACE}]},
        "monitoring": {"serviceMonitor": {"enabled": true}, "alerts": {"enabled": true}, "dashboard": {"enabled": true}},
    })
}

#[test]
fn releases_schedule_side_by_side_with_no_request_denied() {
    let Some(promtool) = Tool::Promtool.find_or_skip() else { return };
    let Some(cluster) = Cluster::start_or_skip(&[]) else { return };
    furnish(&cluster);
    assert!(cluster.install("bayplan", &values()).contains("whose spec.schedulerName is bayplan."));
    let token = cluster.token("bayplan-scraper");
    let leader = Replica::start(&cluster, "bayplan");
    eventually("a leader", || (leader.metric(&token, "bayplan_deciding")? > 0.0).then_some(()));
    let standby = Replica::start(&cluster, "bayplan");
    let shadow = start_shadow(&cluster);

    guards_its_routes(&cluster, &leader);
    starts_a_gang_for_its_true_owner(&cluster);
    crate::plugin::reaches_the_leader(&cluster, &leader, &standby);
    an_upgrade_reloads_the_brakes(&cluster, [&leader, &standby], &token);
    an_upgrade_cannot_make_two_leaders(&cluster);
    preempts(&cluster);
    writes_claims(&cluster);
    assert_eq!(standby.metric(&token, "bayplan_deciding"), Some(0.0));
    leader.terminate();
    submit(&cluster, "later", &json!({}), &json!({}));
    binds(&cluster, "later", "first");
    serves_volcanos_users_from_another_release(&cluster);

    monitoring::check_served(
        &promtool,
        &[standby.get("/metrics", Some(&token)).1, shadow.get("/metrics", None).1],
    );
    for line in standby.log().lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
    }
    standby.terminate();
    shadow.terminate();
    for account in ["bayplan", "bayplan-trial", "bayplan-volcano"] {
        assert!(cluster.audit.rights_used(account).contains("watch pods"));
        assert!(cluster.audit.denied(account).is_empty(), "{account}: {:?}", cluster.audit.denied(account));
    }
    has_no_right_to_spare(&cluster);
    renews_its_lease_apart_from_its_binds(&cluster);
    a_shadow_cannot_write(&cluster);
}

fn renews_its_lease_apart_from_its_binds(cluster: &Cluster) {
    let series = concat!(
        "apiserver_flowcontrol_dispatched_requests_total",
        r#"{flow_schema="bayplan-leader-election",priority_level="leader-election"} "#
    );
    let metrics = cluster.admin().get("/metrics").unwrap();
    assert!(crate::text(&metrics).lines().any(|line| line.starts_with(series)));
}

fn furnish(cluster: &Cluster) {
    cluster.admin().define("monitoring.coreos.com/v1", "ServiceMonitor", "Namespaced").unwrap();
    cluster.admin().define("monitoring.coreos.com/v1", "PrometheusRule", "Namespaced").unwrap();
    cluster.admin().define("scheduling.x-k8s.io/v1alpha1", "PodGroup", "Namespaced").unwrap();
    cluster.admin().define(VOLCANO, "PodGroup", "Namespaced").unwrap();
    cluster.admin().define(VOLCANO, "Queue", "Cluster").unwrap();
    cluster.admin().define("topology.volcano.sh/v1alpha1", "HyperNode", "Cluster").unwrap();
    for (api_version, kind) in [
        ("scheduling.run.ai/v2alpha2", "PodGroup"),
        ("jobset.x-k8s.io/v1alpha2", "JobSet"),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
        ("ray.io/v1", "RayCluster"),
        ("kubeflow.org/v1", "PyTorchJob"),
        ("kubeflow.org/v2beta1", "MPIJob"),
    ] {
        cluster.admin().define(api_version, kind, "Namespaced").unwrap();
    }
    let api = cluster.admin();
    for name in ["first", "second"] {
        api.create(&ready_node(name, &json!({"cpu": "3", "pods": "110"}))).unwrap();
    }
    let class = json!({"metadata": {"name": "urgent"}, "value": 1000});
    api.post("/apis/scheduling.k8s.io/v1/priorityclasses", &class).unwrap();
}

/// Ada submits a pod to the queue `research`, with more `annotations` and `spec`.
fn submit(cluster: &Cluster, name: &str, annotations: &Value, spec: &Value) {
    let mut pod = pod(name, &claim("ada", &["staff"]));
    pod["metadata"]["labels"] = json!({"bayplan.io/queue": "research"});
    pod["spec"]["schedulerName"] = "bayplan".into();
    for (pointer, more) in [("/metadata/annotations", annotations), ("/spec", spec)] {
        pod.pointer_mut(pointer).unwrap().as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    if annotations.get("bayplan.io/min-members").is_some() {
        pod["metadata"]["labels"]["bayplan.io/gang"] = "training".into();
    }
    cluster.member("ada", &["staff"]).create(&pod).unwrap();
}

fn fetch(cluster: &Cluster, pod: &str) -> Value {
    cluster.admin().get(&format!("{PODS}/{pod}")).unwrap()
}

#[track_caller]
fn binds(cluster: &Cluster, pod: &str, node: &str) {
    assert_eq!(
        eventually(&format!("{pod} to be bound"), || fetch(cluster, pod)["spec"].get("nodeName").cloned()),
        node
    );
}

/// The reason that a waiting pod gives.
#[track_caller]
fn waits(cluster: &Cluster, pod: &str) -> Value {
    eventually(&format!("{pod} to wait"), || {
        fetch(cluster, pod).pointer("/status/conditions/0/reason").cloned()
    })
}

fn guards_its_routes(cluster: &Cluster, replica: &Replica) {
    for name in ["reader", "member", "stranger"] {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts");
        cluster.admin().post(&path, &json!({"metadata": {"name": name}})).unwrap();
    }
    let status = |token: Option<&str>| replica.get("/metrics", token).0;
    assert_eq!(status(None), 401);
    assert_eq!(status(Some("not-a-token")), 401);
    assert_eq!(status(Some(&cluster.token("stranger"))), 403);
    assert_eq!(status(Some(&cluster.token("reader"))), 200);
    assert_eq!(status(Some(&cluster.token("bayplan-scraper"))), 200);
    for account in ["reader", "bayplan-reader", "bayplan-scraper"] {
        for path in ["/metrics", "/metrics/slis", "/debug/pprof/"] {
            let request = cluster.agent().get(format!("{}{path}", cluster.admin().url()));
            let answer = request.header("Authorization", format!("Bearer {}", cluster.token(account))).call();
            assert_eq!(answer.unwrap().status(), 403, "{account} reads the API server's {path}");
        }
    }
    assert!(may(
        cluster,
        "reader",
        &json!({"nonResourceAttributes": {"verb": "get", "path": "/ws/v1/partitions"}})
    ));
    assert!(!may(
        cluster,
        "bayplan-scraper",
        &json!({"nonResourceAttributes": {"verb": "get", "path": "/ws/v1/partitions"}})
    ));
}

pub(crate) fn may(cluster: &Cluster, account: &str, attributes: &Value) -> bool {
    let mut review = json!({"spec": attributes});
    review["spec"]["user"] = user_of(account).into();
    let answer = cluster.admin().post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
    answer.unwrap()["status"]["allowed"] == true
}

fn starts_a_gang_for_its_true_owner(cluster: &Cluster) {
    let bob = cluster.member("bob", &[]);
    let forge = || bob.post(&format!("{PODS}?dryRun=All"), &pod("forged", &claim("ada", &["staff"])));
    eventually("the policy", || forge().err());
    assert_refused(forge(), r#"another user than "bob""#);

    let gang = json!({"bayplan.io/min-members": "2"});
    submit(cluster, "worker-0", &gang, &json!({}));
    assert_eq!(waits(cluster, "worker-0"), "WaitingForGang");
    submit(cluster, "worker-1", &gang, &json!({}));
    for member in ["worker-0", "worker-1"] {
        binds(cluster, member, "first");
        assert_eq!(
            fetch(cluster, member)["metadata"]["annotations"]["bayplan.io/charged-queue"],
            "root.research"
        );
    }
}

fn an_upgrade_reloads_the_brakes(cluster: &Cluster, replicas: [&Replica; 2], token: &str) {
    let template = replica::template(cluster, "bayplan");
    let mut values = values();
    values["brakes"] = json!({"holds": false});
    values["config"]["main"] = format!("{CONFIG}max = {{ cpu = 100 }}").into();
    cluster.install("bayplan", &values);
    assert_eq!(replica::template(cluster, "bayplan"), template, "the pods would be replaced");
    for replica in replicas {
        replica.refresh(cluster);
    }
    let holds_off = || replicas[0].metric(token, r#"bayplan_brake_engaged{brake="holds_off"}"#);
    eventually("the brake", || (holds_off()? > 0.0).then_some(()));
}

fn an_upgrade_cannot_make_two_leaders(cluster: &Cluster) {
    let upgrade = |values: &Value| {
        let mut command = cluster.helm.command(&["upgrade", "--dry-run=server", "bayplan"], values);
        crate::run(command.env("KUBECONFIG", cluster.plane.kubeconfig()))
    };
    let refusal = upgrade(&json!({"scheduler": {"names": ["batch", "bayplan"]}})).unwrap_err();
    assert!(refusal.contains("would both lead"), "{refusal}");
    upgrade(&json!({"scheduler": {"names": ["batch", "bayplan"], "lease": "bayplan"}})).unwrap();
    upgrade(&json!({"scheduler": {"names": ["batch"]}, "replicas": 0})).unwrap();
}

fn preempts(cluster: &Cluster) {
    let large = json!([{"name": "main", "image": "none", "resources": {"requests": {"cpu": "2"}}}]);
    submit(cluster, "urgent", &json!({}), &json!({"priorityClassName": "urgent", "containers": large}));
    let mut victims = BTreeSet::new();
    eventually("the gang's eviction", || {
        victims.extend(cluster.admin().reap().unwrap());
        (victims.len() == 2).then_some(())
    });
    assert_eq!(Vec::from_iter(victims), ["team/worker-0", "team/worker-1"]);
    binds(cluster, "urgent", "first");
}

/// It records a pod's queue under the first release's policy, which does not know its name.
fn serves_volcanos_users_from_another_release(cluster: &Cluster) {
    let values = json!({
        "scheduler": {"names": ["volcano"], "nodeSelector": ["kubernetes.io/hostname=second"]},
        "config": {"main": "actions: enqueue, allocate\ntiers:\n- plugins:\n  - name: gang\n  - name: proportion\n"},
        "admission": {"identity": {"enabled": false}},
    });
    assert!(cluster.install("volcano", &values).contains("does not enforce identities"));
    let api = cluster.admin();
    let queue =
        json!({"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": "etl"}, "spec": {"weight": 1}});
    let group = json!({
        "apiVersion": VOLCANO, "kind": "PodGroup", "metadata": {"name": "job", "namespace": TEAM},
        "spec": {"minMember": 1, "queue": "etl"},
    });
    let mut member = pod("member", &json!({"scheduling.k8s.io/group-name": "job"}));
    member["spec"]["schedulerName"] = "volcano".into();
    for object in [&queue, &group, &member] {
        api.create(object).unwrap();
    }
    cluster.namespace("volcano-system", &json!({}));
    let replica = Replica::start(cluster, "bayplan-volcano");
    binds(cluster, "member", "second");
    for (object, status) in [(&queue, "/status/allocated/cpu"), (&group, "/status/phase")] {
        eventually(status, || api.get(&api.path_of(object).unwrap()).unwrap().pointer(status).cloned());
    }
    let lease = api.get("/apis/coordination.k8s.io/v1/namespaces/volcano-system/leases/volcano").unwrap();
    assert!(lease["spec"]["holderIdentity"].is_string(), "{lease}");
    eventually("the default queue", || api.get(&format!("/apis/{VOLCANO}/queues/default")).ok());
    replica.terminate();
}

/// It also serves TLS, with its metrics open.
fn start_shadow(cluster: &Cluster) -> Replica {
    let encoded = |name: &str| BASE64_STANDARD.encode(fs::read(cluster.plane.dir().join(name)).unwrap());
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": "tls", "namespace": NAMESPACE},
        "data": {"tls.crt": encoded("serving.crt"), "tls.key": encoded("serving.key")},
    });
    cluster.admin().create(&secret).unwrap();
    let mut values = values();
    values["shadow"] = true.into();
    values["http"] = json!({"tlsSecret": "tls", "openMetrics": true});
    values["rbac"] =
        json!({"extraRules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "patch", "*"]}]});
    assert!(cluster.install("trial", &values).contains("changes nothing"));
    Replica::start(cluster, "bayplan-trial")
}

/// What a release's roles allow its daemon.
fn rights(cluster: &Cluster, name: &str) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for role in [format!("clusterroles/{name}"), format!("namespaces/{NAMESPACE}/roles/{name}")] {
        let role = cluster.admin().get(&format!("/apis/rbac.authorization.k8s.io/v1/{role}")).unwrap();
        for rule in items(&role["rules"]) {
            for (group, resource) in texts(&rule["apiGroups"])
                .flat_map(|group| texts(&rule["resources"]).map(move |resource| (group, resource)))
            {
                rights.extend(texts(&rule["verbs"]).map(|verb| right(verb, group, resource)));
            }
        }
    }
    rights
}

const DRA: &str = "/apis/resource.k8s.io/v1";

/// The pod with volumes is left to wait, since no controller binds them.
fn writes_claims(cluster: &Cluster) {
    let (api, claims) = (cluster.admin(), PODS.replace("pods", "persistentvolumeclaims"));
    let class = json!({"metadata": {"name": "disk"}, "provisioner": "example.com/csi", "volumeBindingMode": "WaitForFirstConsumer"});
    api.post("/apis/storage.k8s.io/v1/storageclasses", &class).unwrap();
    let spec = json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": 1}, "hostPath": {"path": "/data"}});
    api.post("/api/v1/persistentvolumes", &json!({"metadata": {"name": "v"}, "spec": spec})).unwrap();
    api.patch("/api/v1/persistentvolumes/v/status", &json!({"status": {"phase": "Available"}})).unwrap();
    let volumes = [("kept", 1), ("made", 2)].map(|(name, size)| {
let spec = json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
api.post(&claims, &json!({"metadata": {"name": name}, "spec": spec})).unwrap();
json!({"name": name, "persistentVolumeClaim": {"claimName": name}}) });
    let containers = json!([{"name": "main", "image": "none"}]);
    submit(cluster, "stateful", &json!({}), &json!({"volumes": volumes, "containers": containers}));
    eventually("a node for the claim", || {
        api.get(&format!("{claims}/made")).unwrap()["metadata"].get("annotations").cloned()
    });

    if api.get(DRA).is_ok() {
        api.post(&format!("{DRA}/deviceclasses"), &json!({"metadata": {"name": "gpu"}})).unwrap();
        let spec = json!({"driver": "gpu.example.com", "nodeName": "first", "pool": {"name": "p", "resourceSliceCount": 1}, "devices": [{"name": "x"}]});
        api.post(&format!("{DRA}/resourceslices"), &json!({"metadata": {"name": "s"}, "spec": spec}))
            .unwrap();
        let spec = json!({"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}});
        api.post(
            &PODS.replace("/api/v1", DRA).replace("pods", "resourceclaims"),
            &json!({"metadata": {"name": "c"}, "spec": spec}),
        )
        .unwrap();
        submit(
            cluster,
            "device",
            &json!({}),
            &json!({"resourceClaims": [{"name": "c", "resourceClaimName": "c"}], "containers": containers}),
        );
        binds(cluster, "device", "first");
    }
}

fn has_no_right_to_spare(cluster: &Cluster) {
    let used = &cluster.audit.rights_used("bayplan") | &cluster.audit.rights_used("bayplan-volcano");
    let granted = &rights(cluster, "bayplan") | &rights(cluster, "bayplan-volcano");
    let for_other_clusters = [
        // For extenders.
        "get nodes",
        "get pods",
        // Where Volcano's definition has no status subresource.
        "patch podgroups in scheduling.volcano.sh",
        // Where Kubernetes serves groups of its own.
        "list podgroups in scheduling.k8s.io",
        "watch podgroups in scheduling.k8s.io",
        "patch podgroups/status in scheduling.k8s.io",
        "list compositepodgroups in scheduling.k8s.io",
        "watch compositepodgroups in scheduling.k8s.io",
        // Where Kubernetes serves taint rules, or asks for this right too.
        "list devicetaintrules in resource.k8s.io",
        "watch devicetaintrules in resource.k8s.io",
        "patch resourceclaims/binding in resource.k8s.io",
        // Where a class serves extended resources.
        "create resourceclaims in resource.k8s.io",
        "delete resourceclaims in resource.k8s.io",
        // After a conflict, and for a claim that has its devices already.
        "get resourceclaims in resource.k8s.io",
        // For pods with Volcano's scheduling gate.
        "patch pods",
        // A Lease is created by an update, which asks for this right too.
        "create leases in coordination.k8s.io",
        // The policy asks for it, so it is no request.
        "record charges in bayplan.io",
    ];
    let spare: Vec<_> = granted
        .difference(&used)
        .filter(|right| !for_other_clusters.contains(&right.as_str()))
        .filter(|right| !right.ends_with("resource.k8s.io") || cluster.admin().get(DRA).is_ok())
        .collect();
    assert_eq!(spare, [""; 0]);

    for (group, resource, verb) in [("", "configmaps", "patch"), ("coordination.k8s.io", "leases", "update")]
    {
        let object_name = if resource == "leases" { "bayplan" } else { "bayplan-config" };
        for (name, is_allowed) in [(object_name, true), ("volcano", false), ("bayplan-files", false)] {
            let object = json!({"namespace": NAMESPACE, "group": group, "resource": resource, "name": name, "verb": verb});
            assert_eq!(
                may(cluster, "bayplan", &json!({"resourceAttributes": object})),
                is_allowed,
                "{object}"
            );
        }
    }
}

fn a_shadow_cannot_write(cluster: &Cluster) {
    let is_reading = |right: &String| {
        ["get ", "list ", "watch ", "create tokenreviews ", "create subjectaccessreviews "]
            .iter()
            .any(|start| right.starts_with(start))
    };
    let granted = rights(cluster, "bayplan-trial");
    assert!(granted.iter().all(is_reading), "{granted:?}");

    // This also shows that the audit log would have told of a denial.
    let eviction = cluster.agent().delete(format!("{}{PODS}/urgent", cluster.admin().url()));
    let answer =
        eviction.header("Authorization", format!("Bearer {}", cluster.token("bayplan-trial"))).call();
    assert_eq!(answer.unwrap().status(), 403);
    let denied = eventually("the denial to be logged", || cluster.audit.denied("bayplan-trial").pop());
    assert_eq!(denied.right.unwrap(), "delete pods");
}
