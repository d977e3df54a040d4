//! Queues: where they come from, and their part of the report.

use bayplan_scheduler::Settings;
use bayplan_sim::{Report, Simulation};
use serde_json::json;

use crate::{configured, finish, node, pod, registry, run, simulation};

fn under(config: &str, documents: &[&str]) -> Report {
    finish(configured(config), documents.join("\n---\n")).unwrap()
}

fn volcano(name: &str, rest: &str) -> String {
    format!("{{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {{name: {name}}}, {rest}}}")
}

/// Pods of one CPU each, with `metadata` in their template.
fn job(namespace: &str, pods: usize, metadata: &str) -> String {
    format!(
        "{{kind: Job, metadata: {{name: job, namespace: {namespace}}}, spec: {{parallelism: {pods}, template: \
         {{metadata: {{{metadata}}}, spec: {{containers: [{{resources: {{limits: {{cpu: 1}}}}}}]}}}}}}}}"
    )
}

/// The tables of queues in the text report.
fn tables(report: &Report) -> String {
    let text = report.to_string();
    text.split("\n\n").filter(|part| part.starts_with("Queues")).collect::<Vec<_>>().join("\n")
}

#[test]
fn volcano_queues_share_the_nodes_by_weight() {
    let member =
        |queue: &str| job(queue, 4, &format!("annotations: {{scheduling.volcano.sh/queue-name: {queue}}}"));
    let report = run(&[
        &node("a", ""),
        &member("small"),
        &member("vision"),
        &volcano("small", "spec: {capability: {cpu: 2500m}}"),
        &volcano("research", "spec: {weight: 3}"),
        &volcano("vision", "spec: {parent: research, type: kube, extendClusters: []}, status: {running: 1}"),
        &volcano("spare", "spec: {}"),
    ]);
    let expected = "Queues
  queue       resource  weight  entitled  used  waiting  max
  root        cpu                      4     4        4
    research  cpu            3         3     3        1
      vision  cpu            1         3     3        1
    small     cpu            1         1     1        3  2.5
  and 1 idle queue; --output=json has them all";
    assert_eq!(tables(&report), expected);
    assert_eq!(report.pods[4].queue.as_deref(), Some("root.research.vision"));
    assert_eq!(
        json!(report)["partitions"][0]["queues"][3],
        json!({
            "path": "root.small", "configured": true, "state": "open", "weight": 1, "runningApplications": 1,
            "guaranteed": {}, "reserved": {}, "flavors": [], "max": {"cpu": 2500},
            "entitled": {"cpu": 1000, "pods": 4},
            "used": {"cpu": 1000, "pods": 1}, "waiting": {"cpu": 3000, "pods": 3},
        })
    );
}

#[test]
fn a_mistake_in_a_volcano_queue_is_refused() {
    for (rest, expected) in [
        ("spec: {wieght: 2}", r#"spec.wieght: is not a field; did you mean "weight"?"#),
        ("weight: 2", "weight: is not a field here; move it to spec"),
        (
            "spec: {guarantee: {cpu: 1}}",
            "spec.guarantee.cpu: is not a field here; move it to spec.guarantee.resource",
        ),
        ("spec: {guarantee: {resources: {}}}", r#"did you mean "resource"?"#),
        ("spec: {weight: -1}", "spec.weight: is -1, but must be from 1 to 65535"),
    ] {
        let error = finish(simulation(), volcano("q", rest)).unwrap_err().to_string();
        assert!(error.starts_with("in.yaml:1: Queue q: ") && error.ends_with(expected), "{error}");
    }
    let foreign = run(&["{apiVersion: rabbitmq.com/v1beta1, kind: Queue, metadata: {name: q}, weight: 2}"]);
    assert_eq!(json!(foreign.skipped), json!({"Queue.rabbitmq.com": 1}));
}

#[test]
fn a_namespace_gives_its_pods_a_queue_and_a_quota() {
    let report = run(&[
        &node("a", ""),
        &job("x", 1, ""),
        &job("z", 2, ""),
        "{kind: Namespace, metadata: {name: x, labels: {bayplan.io/queue: shared}}}",
        r#"{kind: Namespace, metadata: {name: z, annotations:
           {yunikorn.apache.org/namespace.quota: '{"cpu": "1"}', yunikorn.apache.org/namespace.maxApps: many}}}"#,
    ]);
    let pods: Vec<_> =
        report.pods.iter().map(|pod| (pod.queue.as_deref().unwrap(), pod.node.is_some())).collect();
    assert_eq!(pods, [("root.shared", true), ("root.z", true), ("root.z", false)]);
    assert!(tables(&report).contains("  max\n"), "{report}");
    let [warning] = &report.warnings[..] else { panic!("{:?}", report.warnings) };
    assert!(
        warning.starts_with("in.yaml:9: Namespace z: ") && warning.contains("maxApps: \"many\""),
        "{warning}"
    );
}

#[test]
fn a_recorded_charge_counts_only_on_a_pod_that_runs() {
    let metadata = "labels: {bayplan.io/queue: new}, annotations: {bayplan.io/charged-queue: root.old}";
    let running = pod("p", "1", "nodeName: a").replace("labels: {app: p}", metadata);
    let report = under("[queues.new]", &[&node("a", ""), &running, &job("x", 1, metadata)]);
    let queues: Vec<_> = report.pods.iter().map(|pod| pod.queue.as_deref().unwrap()).collect();
    assert_eq!(queues, ["root.old", "root.new"]);
    assert!(tables(&report).contains("old (draining)"), "{report}");
}

#[test]
fn each_partition_with_pods_has_a_table() {
    let config = "partitions.edge.node-selector = ['kubernetes.io/hostname:b']
        partitions.unused.node-selector = ['pool:none']";
    let edge = job("z", 5, "labels: {bayplan.io/partition: edge}");
    let report = under(config, &[&node("a", ""), &node("b", ""), &job("x", 1, ""), &edge]);
    let expected = "Queues of partition default (1 node)
  queue  resource  entitled  used  waiting
  root   cpu              4     1        0
    x    cpu              -     1        0
Queues of partition edge (1 node)
  queue  resource  entitled  used  waiting
  root   cpu              4     4        1
    z    cpu              -     4        1";
    assert_eq!(tables(&report), expected);
    assert_eq!(report.pods[1].partition.as_deref(), Some("edge"));
    assert!(matches!(&report.warnings[..], [only] if only.starts_with("partition unused has no node")));
}

#[test]
fn queues_that_nobody_set_up_are_in_the_json_alone() {
    let report = run(&[&node("a", ""), &job("x", 5, "")]);
    assert_eq!((tables(&report).as_str(), report.partitions[0].queues.len()), ("", 2));
}

#[test]
fn a_thousand_queues_fit_a_screen_with_exact_entitlements() {
    let paths = (0..10).map(|n| format!("g{n}")).chain((0..1000).map(|n| format!("g{}.q{n}", n % 10)));
    let config: Vec<_> = paths.map(|path| format!("queues.'{path}'.weight = 1")).collect();
    let member = |n| {
        job(
            &format!("n{n}"),
            if n == 77 { 9 } else { 1 },
            &format!("labels: {{bayplan.io/queue: g{}.q{n}}}", n % 10),
        )
    };
    let jobs: Vec<_> = (0..100).map(member).collect();
    let nodes = node("a", "").replace("cpu: 4", "cpu: 102");
    let report = under(&config.join("\n"), &[&nodes, &jobs.join("\n---\n")]);
    let table = tables(&report);
    let rows: Vec<_> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!((rows.len(), report.partitions[0].queues.len()), (23, 1011), "{table}");
    assert!(
        rows.iter().skip_while(|row| !row.starts_with("g7 ")).any(|row| row == "q77 cpu 1 3 3 6"),
        "{table}"
    );
    assert_eq!(rows[22], "and 91 less busy queues and 900 idle queues; --output=json has them all");
}

#[test]
fn each_cause_of_an_empty_cluster_or_a_stray_queue_is_told_once() {
    let mut settings = Settings::default();
    settings.node_selector = vec!["pool:none".parse().unwrap()];
    let unselected = finish(Simulation::new(&registry(), settings).unwrap(), node("a", "")).unwrap();
    for (report, expected) in [
        (unselected, "matches no node"),
        (run(&[&pod("p", "1", "")]), "there is no node"),
        (run(&[&node("a", ""), &volcano("q", "spec: {parent: lost}")]), "the queue \"q\" takes no pods"),
    ] {
        assert!(matches!(&report.warnings[..], [only] if only.contains(expected)), "{:?}", report.warnings);
    }
}

#[test]
fn an_idle_queue_that_keeps_room_is_shown_with_its_parent() {
    let config = "queues.'lab.notebooks'.reserved.cpu = 1\nqueues.idle = {}";
    let expected = "Queues
  queue          resource  reserved  entitled  used  waiting
  root           cpu                        4     2        0
    batch        cpu                        -     2        0
    lab          cpu                        1     0        0
      notebooks  cpu              1         1     0        0
  and 1 idle queue; --output=json has them all";
    assert_eq!(tables(&under(config, &[&node("a", ""), &job("batch", 2, "")])), expected);
}
