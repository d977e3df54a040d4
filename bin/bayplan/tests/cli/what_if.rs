//! `bayplan simulate` with changes.

use serde_json::{Value, json};

use crate::workspace::{Workspace, node, pod};

const TODAY: &str = "simulate cluster.json --config queues.toml";

fn names(pods: &Value) -> Vec<&str> {
    pods.as_array().unwrap().iter().map(|pod| pod["name"].as_str().unwrap()).collect()
}

#[test]
fn another_configuration_starts_work_and_moves_shares() {
    let workspace = Workspace::new();
    workspace.write("wider.toml", "[queues.research]\nguaranteed = { cpu = 6 }\n[queues.shop]");
    workspace.prints(&format!("{TODAY} --try-config wider.toml"), &["research/second", "root.research"]);
    let difference = workspace.json(&format!("{TODAY} --try-config wider.toml"));
    assert_eq!(names(&difference["starts"]), ["second"]);
    let shares = difference["shares"].as_array().unwrap();
    let research =
        shares.iter().find(|share| share["queue"] == "root.research" && share["resource"] == "cpu").unwrap();
    assert_eq!((&research["entitled"], &research["used"]), (&json!([4000, 6000]), &json!([4000, 6000])));
}

#[test]
fn the_same_configuration_makes_no_difference() {
    let difference = Workspace::new().json(&format!("{TODAY} --try-config queues.toml"));
    assert_eq!(difference["today"], difference["changed"]);
    for list in ["starts", "waits", "evicted", "spared", "drained", "shares"] {
        assert_eq!(difference[list], json!([]), "{list}");
    }
}

#[test]
fn work_that_is_applied_and_not_simulated_is_named() {
    let workspace = Workspace::new();
    let template = json!({"spec": {"containers": [{}]}});
    let dumped = json!({"name": "held", "resourceVersion": "1"});
    workspace.save(
        "more.json",
        &[
            json!({"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "x"}, "spec": {"replicas": 8}}),
            json!({"apiVersion": "example.com/v1", "kind": "Sweep", "metadata": {"name": "y"}}),
            json!({"kind": "Job", "metadata": dumped, "spec": {"suspend": true, "template": template}}),
        ],
    );
    let command = format!("{TODAY} --apply more.json");
    workspace
        .prints(&command, &["Not simulated", "Run.example.com x", "it is suspended", "1 Sweep.example.com"]);
    let difference = workspace.json(&command);
    assert_eq!(difference["skipped"], json!({"Run.example.com": 1, "Sweep.example.com": 1}));
    assert_eq!(difference["passedOver"][1]["object"], "Job default/held");
}

#[test]
fn more_work_may_evict() {
    let (workspace, mut urgent) = (Workspace::new(), pod("shop", "urgent", 4, None));
    urgent["spec"]["priority"] = 100.into();
    workspace.save("more.json", &[urgent]);
    let difference = workspace.json(&format!("{TODAY} --apply more.json"));
    assert_eq!((names(&difference["starts"]), names(&difference["evicted"])), (vec!["urgent"], vec!["web"]));
}

#[test]
fn a_victim_with_a_controller_comes_back_and_a_bare_one_is_lost() {
    let (workspace, mut urgent) = (Workspace::new(), pod("shop", "urgent", 4, None));
    urgent["spec"]["priority"] = 100.into();
    workspace.save("more.json", &[urgent.clone()]);
    let difference = workspace.json(&format!("{TODAY} --apply more.json"));
    assert_eq!((names(&difference["waits"]), &difference["changed"]["waiting"]), (vec!["web"], &json!(2)));
    assert_eq!(difference["changed"]["nodesNeeded"]["helped"], 1);
    workspace.prints(&format!("{TODAY} --apply more.json"), &["from b, waits"]);
    let explain = "explain shop/web --config queues.toml --from cluster.json more.json";
    workspace.prints(explain, &["shop/web waits", "was evicted from b", "shop/urgent"]);

    workspace.save("more.json", &[urgent.clone(), node("c", 1)]);
    let moved = workspace.json(&format!("{TODAY} --apply more.json"));
    assert_eq!((&moved["evicted"][0]["to"], &moved["waits"]), (&json!("c"), &json!([])));

    let mut bare = pod("shop", "web", 1, Some("b"));
    bare["metadata"]["ownerReferences"] = json!([]);
    workspace.save("cluster.json", &[node("b", 4), bare]);
    workspace.save("more.json", &[urgent]);
    let lost = workspace.json(&format!("{TODAY} --apply more.json"));
    assert_eq!((&lost["evicted"][0]["lost"], &lost["waits"]), (&json!(true), &json!([])));
    workspace.prints(explain, &["shop/web has been evicted", "shop/urgent"]);
}

#[test]
fn a_pod_that_never_ran_is_not_evicted() {
    // `late` has to wait for `anchor`, and that for `early`, which by then has the room.
    let (workspace, mut pods) = (Workspace::new(), vec![node("a", 4)]);
    for (name, cpus, priority, beside) in
        [("early", 3, 0, None), ("anchor", 1, 100, Some("early")), ("late", 3, 100, Some("anchor"))]
    {
        let mut pod = pod("shop", name, cpus, None);
        (pod["metadata"]["labels"]["app"], pod["spec"]["priority"]) = (name.into(), priority.into());
        if let Some(other) = beside {
            let selector = json!({"matchLabels": {"app": other}});
            let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
            pod["spec"]["affinity"] =
                json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        pods.push(pod);
    }
    workspace.save("cluster.json", &pods);
    let report = workspace.json("simulate cluster.json");
    let nodes: Vec<_> = report["pods"].as_array().unwrap().iter().map(|pod| pod["node"].as_str()).collect();
    assert_eq!((nodes, &report["evicted"]), (vec![None, Some("a"), Some("a")], &json!([])));
    assert_eq!(workspace.json("explain shop/early --from cluster.json")["eviction"], Value::Null);
}

#[test]
fn today_is_as_the_snapshot_says_unless_a_flag_says_otherwise() {
    let workspace = Workspace::new();
    let record = |spec| json!({"apiVersion": "bayplan.io/v1", "kind": "Snapshot", "spec": spec});
    let save = |config: &str| {
        let settings = json!({"config": config, "schedulerNames": ["batch"], "leftOut": ["its extenders"], "nodeSelector": ["kubernetes.io/hostname:a"]});
        let record = record(json!({"time": "2030-01-01T00:00:00Z", "settings": settings}));
        let (foreign, waiting) = (pod("shop", "foreign", 1, Some("a")), pod("shop", "p", 2, None));
        workspace.save("saved.json", &[record, node("a", 4), node("b", 4), foreign, waiting]);
    };
    save("queues.shop.max.cpu = 1");
    let report = workspace.json("simulate saved.json");
    assert!(report["warnings"].to_string().contains("saved without its extenders"));
    assert_eq!((&report["nodes"], &report["skipped"]), (&json!(1), &json!({})));
    assert_eq!(
        (&report["pods"][0]["queue"], &report["pods"][1]["reason"]),
        (&Value::Null, &json!("QuotaExceeded"))
    );
    assert_eq!(names(&workspace.json("simulate saved.json --try-config queues.toml")["starts"]), ["p"]);

    save("no such = ");
    workspace.refuses("simulate saved.json", "give --config");
    assert_eq!(workspace.json("simulate saved.json --config queues.toml")["pods"][1]["node"], "a");

    workspace.save("saved.json", &[record(json!({"time": "2030-01-01T00:00:00Z", "missing": "no Lease"}))]);
    let warnings = |flags| workspace.json(&format!("simulate saved.json{flags}"))["warnings"].to_string();
    assert!(warnings("").contains("lacks the daemon's configuration") && warnings("").contains("no Lease"));
    assert!(!warnings(" --config queues.toml").contains("configuration"));
    workspace.save("saved.json", &[record(json!({"time": "soon"}))]);
    workspace.refuses("simulate saved.json", "spec.time");
}

#[test]
fn a_drained_nodes_pods_move_or_wait() {
    let workspace = Workspace::new();
    let stuck = workspace.json(&format!("{TODAY} --drain b"));
    assert_eq!((names(&stuck["waits"]), &stuck["drained"][0]["to"]), (vec!["web"], &Value::Null));
    assert_eq!(stuck["changed"]["nodesNeeded"]["nodes"][0]["count"], 1);
    workspace.save("more.json", &[node("c", 2)]);
    let moved =
        workspace.json(&format!("{TODAY} --drain topology.kubernetes.io/zone=zone-b --apply more.json"));
    assert_eq!((&moved["drained"][0]["from"], &moved["drained"][0]["to"]), (&json!("b"), &json!("c")));
}

#[test]
fn a_drained_pod_does_not_count_as_spared() {
    let (workspace, mut urgent) = (Workspace::new(), pod("shop", "urgent", 4, None));
    urgent["spec"]["priority"] = 100.into();
    workspace.save("more.json", &[urgent]);
    let difference = workspace.json("simulate cluster.json more.json --config queues.toml --drain b");
    assert_eq!((&difference["today"]["evicted"], &difference["spared"]), (&json!(1), &json!([])));
    assert_eq!(names(&difference["drained"]), ["web"]);
}

#[test]
fn as_many_nodes_as_are_said_to_be_needed_do_and_no_fewer() {
    let workspace = Workspace::new();
    let backlog: Vec<_> = (0..7).map(|number| pod("shop", &format!("p{number}"), 2, None)).collect();
    workspace.save("more.json", &backlog);
    let today = "simulate cluster.json more.json --config queues.toml";
    let needed = &workspace.json(&format!("{today} --nodes-needed"))["today"]["nodesNeeded"];
    assert_eq!([&needed["nodes"][0]["count"], &needed["helped"], &needed["unhelped"]], [3, 6, 1]);
    let waiting =
        |count| workspace.json(&format!("{today} --add-nodes a={count}"))["changed"]["waiting"].clone();
    assert_eq!([waiting(2), waiting(3)], [3, 1]);
}

#[test]
fn a_change_that_names_nothing_is_refused() {
    let workspace = Workspace::new();
    workspace.refuses(&format!("{TODAY} --drain z"), "\"z\"");
    workspace.refuses(&format!("{TODAY} --add-nodes z=1"), "\"z\"");
    workspace.refuses(&format!("{TODAY} --add-nodes a"), "such as gpu-7=4");
    workspace.refuses(&format!("{TODAY} --add-nodes a=99999999999"), "lower the count");
    workspace.refuses(&format!("{TODAY} --apply missing.yaml"), "missing.yaml");
}

#[test]
fn a_pipe_serves_both_sides() {
    let workspace = Workspace::new();
    let script = r#"cat cluster.json | "$0" simulate /dev/stdin --drain b --output=json"#;
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_bayplan")]).current_dir(&workspace.0).output().unwrap();
    let difference: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(difference, workspace.json("simulate cluster.json --drain b"));
}

#[test]
fn a_drained_pods_replacement_is_the_newest_and_has_new_ephemeral_volumes() {
    let (workspace, mut old, mut newer) =
        (Workspace::new(), pod("shop", "old", 4, Some("a")), pod("shop", "newer", 4, None));
    old["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
    newer["metadata"]["creationTimestamp"] = "2026-02-01T00:00:00Z".into();
    let size = json!({"storage": "1Gi"});
    let mut spec = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}});
    old["spec"]["volumes"] =
        json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]);
    spec["volumeName"] = "disk".into();
    let owners = json!([{"kind": "Pod", "name": "old", "controller": true}]);
    let metadata = json!({"namespace": "shop", "name": "old-scratch", "ownerReferences": owners});
    let term =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["a"]}]});
    let disk = json!({
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": size,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let class = json!({
        "kind": "StorageClass", "metadata": {"name": "local"},
        "provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer",
    });
    let claim = json!({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    let volume = json!({"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": disk});
    workspace.save("cluster.json", &[node("a", 4), old, newer, class, claim, volume]);
    let waits = |count| {
        workspace.json(&format!("simulate cluster.json --drain a --add-nodes a={count}"))["waits"].clone()
    };
    assert_eq!((names(&waits(1)), waits(2)), (vec!["old"], json!([])));
}

#[test]
fn the_nodes_that_are_needed_are_those_of_the_right_zone() {
    let (workspace, mut anchor, mut follower) =
        (Workspace::new(), pod("shop", "anchor", 4, Some("b")), pod("shop", "p", 4, None));
    anchor["metadata"]["labels"]["app"] = "db".into();
    let term = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "topology.kubernetes.io/zone"});
    follower["spec"]["affinity"] =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    workspace.save("cluster.json", &[node("a", 4), node("b", 4), anchor, follower]);
    let needed = &workspace.json("simulate cluster.json --nodes-needed")["today"]["nodesNeeded"];
    assert_eq!(needed["nodes"], json!([{"like": "b", "count": 1}]));
}

#[test]
fn what_is_not_simulated_and_what_a_cluster_has_let_in_are_warned_of() {
    let (workspace, mut odd) = (Workspace::new(), pod("shop", "odd", 1, None));
    odd["metadata"]["resourceVersion"] = "7".into();
    odd["spec"]["tolerations"] = json!([{"key": "k", "operator": "Sideways"}]);
    let template = json!({"spec": pod("shop", "", 2, None)["spec"]});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"namespace": "shop", "name": "web-job"}, "spec": {"template": template},
    });
    workspace.save("more.json", &[odd, job]);
    let warnings = workspace.json(&format!("{TODAY} --apply more.json"))["warnings"].to_string();
    assert!(warnings.contains("keeps its 1 pod(s)") && warnings.contains("Sideways"), "{warnings}");
}
