//! Which nodes a pod's volumes allow.

use crate::{finish, node, places, pod, run, simulation, why};

const DELAYED: &str = "{kind: StorageClass, metadata: {name: disk}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}";

fn labelled(name: &str, labels: &str) -> String {
    node(name, "")
        .replace(&format!("name: {name}"), &format!("name: {name}, labels: {{host: {name}, {labels}}}"))
}

/// A volume of the class `disk` on one node.
fn local(name: &str, host: &str, size: &str, rest: &str) -> String {
    let term = format!("{{matchExpressions: [{{key: host, operator: In, values: [{host}]}}]}}");
    format!(
        "{{kind: PersistentVolume, metadata: {{name: {name}, labels: {{id: {name}}}}}, spec: {{storageClassName: disk, \
         capacity: {{storage: {size}}}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}, {rest}}}}}"
    )
}

fn claim(name: &str, size: &str, rest: &str) -> String {
    format!(
        "{{kind: PersistentVolumeClaim, metadata: {{name: {name}}}, spec: {{storageClassName: disk, resources: {{requests: {{storage: {size}}}}}, {rest}}}}}"
    )
}

fn mounting(name: &str, claims: &[&str], rest: &str) -> String {
    let volumes: Vec<_> = claims
        .iter()
        .map(|claim| format!("{{name: {claim}, persistentVolumeClaim: {{claimName: {claim}}}}}"))
        .collect();
    pod(name, "100m", &format!("volumes: [{}], {rest}", volumes.join(", ")))
}

#[test]
fn a_claim_takes_the_smallest_volume_that_will_do() {
    let report = run(&[
        DELAYED,
        &labelled("n1", ""),
        &local("large", "n1", "100Gi", ""),
        &local("small", "n1", "10Gi", ""),
        &local("tiny", "n1", "1Gi", ""),
        &claim("a", "5Gi", ""),
        &claim("b", "50Gi", ""),
        &claim("c", "5Gi", ""),
        &mounting("a", &["a"], ""),
        &mounting("b", &["b"], ""),
        &mounting("c", &["c"], ""),
    ]);
    assert_eq!(places(&report), "a@n1 b@n1 c@-");
    assert!(
        why(&report, "c").starts_with(
            "0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind."
        )
    );
}

#[test]
fn a_volume_must_agree_with_its_claim() {
    let place = |volume: &str, request: &str| {
        places(&run(&[
            DELAYED,
            &labelled("n1", ""),
            &local("v", "n1", "1Gi", volume),
            &claim("c", "1Gi", request),
            &mounting("p", &["c"], ""),
        ]))
    };
    for (volume, request, is_met) in [
        ("accessModes: [ReadWriteOnce]", "accessModes: [ReadWriteMany]", false),
        ("accessModes: [ReadWriteOnce, ReadWriteMany]", "accessModes: [ReadWriteMany]", true),
        ("volumeMode: Block", "", false),
        ("volumeMode: Filesystem", "", true),
        ("volumeAttributesClassName: gold", "", false),
        ("", "selector: {matchLabels: {id: other}}", false),
        ("", "selector: {matchLabels: {id: v}}", true),
        ("claimRef: {namespace: default, name: other}", "", false),
        ("claimRef: {namespace: default, name: c}", "selector: {matchLabels: {id: other}}", true),
    ] {
        assert_eq!(place(volume, request) == "p@n1", is_met, "{volume} for {request}");
    }
}

#[test]
fn two_claims_of_a_pod_need_two_volumes_on_one_node() {
    let report = run(&[
        DELAYED,
        &labelled("one", ""),
        &labelled("two", ""),
        &local("x", "one", "9Gi", ""),
        &local("w", "two", "1Gi", ""),
        &local("z", "two", "9Gi", ""),
        &claim("large", "9Gi", ""),
        &claim("small", "1Gi", ""),
        &mounting("p", &["large", "small"], ""),
    ]);
    assert_eq!(places(&report), "p@two");
}

#[test]
fn pods_that_share_a_claim_follow_the_first() {
    let report = run(&[
        DELAYED,
        &labelled("one", ""),
        &labelled("two", ""),
        &local("x", "one", "1Gi", ""),
        &local("z", "two", "1Gi", ""),
        &claim("c", "1Gi", ""),
        &mounting("a", &["c"], ""),
        &mounting("b", &["c"], ""),
    ]);
    assert_eq!(places(&report), "a@one b@one");
}

#[test]
fn a_volume_is_provisioned_where_its_class_allows_and_there_is_room() {
    let class = "{kind: StorageClass, metadata: {name: disk}, provisioner: csi, volumeBindingMode: WaitForFirstConsumer, \
                 allowedTopologies: [{matchLabelExpressions: [{key: host, values: [full, roomy]}]}]}";
    let room = |host, sizes| {
        format!(
            "{{kind: CSIStorageCapacity, metadata: {{name: {host}}}, storageClassName: disk, nodeTopology: {{matchLabels: {{host: {host}}}}}, {sizes}}}"
        )
    };
    let report = run(&[
        class,
        "{kind: CSIDriver, metadata: {name: csi}, spec: {storageCapacity: true}}",
        &labelled("barred", ""),
        &labelled("full", ""),
        &labelled("roomy", ""),
        &room("barred", "capacity: 1Ti"),
        &room("full", "capacity: 1Ti, maximumVolumeSize: 1Gi"),
        &room("roomy", "capacity: 10Gi"),
        &claim("a", "10Gi", ""),
        &claim("b", "11Gi", ""),
        &mounting("a", &["a"], ""),
        &mounting("b", &["b"], ""),
    ]);
    assert_eq!(places(&report), "a@roomy b@-");
    assert!(why(&report, "b").contains("1 node(s) didn't find available persistent volumes to bind, 2 node(s) did not have enough free storage."));
}

#[test]
fn a_bound_volume_keeps_its_pod_to_its_nodes_and_its_zone() {
    let zonal = "{kind: PersistentVolume, metadata: {name: z, labels: {failure-domain.beta.kubernetes.io/zone: b__c}}, spec: {capacity: {storage: 1Gi}}}";
    let pinned = |host| format!("nodeSelector: {{host: {host}}}");
    let report = run(&[
        &labelled("a", "topology.kubernetes.io/zone: a"),
        &labelled("c", "topology.kubernetes.io/zone: c"),
        &labelled("none", ""),
        zonal,
        &claim("z", "1Gi", "volumeName: z"),
        &local("l", "c", "1Gi", ""),
        &claim("l", "1Gi", "volumeName: l"),
        &mounting("p1", &["z"], &pinned("a")),
        &mounting("p2", &["z"], &pinned("c")),
        &mounting("p3", &["z"], &pinned("none")),
        &mounting("p4", &["l"], ""),
        &mounting("p5", &["l"], &pinned("a")),
    ]);
    assert_eq!(places(&report), "p1@- p2@c p3@none p4@c p5@-");
    assert!(why(&report, "p1").contains("1 node(s) had no available volume zone"));
    assert!(why(&report, "p5").contains("1 node(s) didn't match PersistentVolume's node affinity"));
}

#[test]
fn a_claim_that_cannot_be_used_is_named() {
    let stored = |metadata: &str, rest: &str| {
        format!(
            "{{kind: PersistentVolumeClaim, metadata: {{name: c, resourceVersion: '1', {metadata}}}, {rest}}}"
        )
    };
    let bound = "annotations: {pv.kubernetes.io/bind-completed: 'yes'}";
    for (claim, expected) in [
        (String::new(), r#"persistentvolumeclaim "c" not found"#),
        (stored("", ""), "pod has unbound immediate PersistentVolumeClaims"),
        (
            stored("deletionTimestamp: '2026-01-01T00:00:00Z'", ""),
            r#"persistentvolumeclaim "c" is being deleted"#,
        ),
        (
            stored(bound, "spec: {volumeName: v}, status: {phase: Lost}"),
            r#"persistentvolumeclaim "c" bound to non-existent persistentvolume "v""#,
        ),
        (
            stored(bound, "spec: {volumeName: v}"),
            "1 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
        ),
    ] {
        let report = run(&[&node("n1", ""), &claim, &mounting("p", &["c"], "")]);
        assert!(
            why(&report, "p").starts_with(&format!("0/1 nodes are available: {expected}.")),
            "{}",
            why(&report, "p")
        );
    }
}

#[test]
fn an_ephemeral_volumes_claim_must_be_the_pods_own() {
    let ephemeral = |name| {
        pod(
            name,
            "1",
            "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disk}}}}]",
        )
    };
    let report = run(&[
        DELAYED,
        &labelled("n1", ""),
        &local("v", "n1", "1Gi", ""),
        &claim("a-tmp", "1Gi", ""),
        &ephemeral("a"),
        &ephemeral("b"),
    ]);
    assert_eq!(places(&report), "a@- b@n1");
    assert!(
        why(&report, "a").contains("PVC default/a-tmp was not created for pod default/a (pod is not owner)")
    );
}

#[test]
fn a_claim_for_one_pod_goes_to_one_and_can_be_preempted_for() {
    let objects = [
        node("one", ""),
        node("two", ""),
        claim("c", "1Gi", "accessModes: [ReadWriteOncePod]"),
        mounting("a", &["c"], "nodeName: two"),
    ];
    let with = |pod: &str| run(&objects.iter().map(String::as_str).chain([pod]).collect::<Vec<_>>());
    let report = with(&mounting("b", &["c"], ""));
    assert!(why(&report, "b").contains(
        "2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use"
    ));
    assert_eq!(places(&with(&mounting("b", &["c"], "priority: 5"))), "b@two");
}

#[test]
fn inline_disks_clash_unless_they_can_be_shared() {
    for (first, second, do_clash) in [
        (
            "awsElasticBlockStore: {volumeID: x, readOnly: true}",
            "awsElasticBlockStore: {volumeID: x, readOnly: true}",
            true,
        ),
        (
            "gcePersistentDisk: {pdName: x, readOnly: true}",
            "gcePersistentDisk: {pdName: x, readOnly: true}",
            false,
        ),
        ("gcePersistentDisk: {pdName: x, readOnly: true}", "gcePersistentDisk: {pdName: x}", true),
        ("iscsi: {iqn: x, lun: 0}", "iscsi: {iqn: z, lun: 0}", false),
        ("rbd: {image: x, monitors: [a, b]}", "rbd: {image: x, pool: rbd, monitors: [b]}", true),
        ("rbd: {image: x, monitors: [a]}", "rbd: {image: x, monitors: [b]}", false),
    ] {
        let with = |name, disk| pod(name, "1", &format!("volumes: [{{name: d, {disk}}}]"));
        let report = run(&[&node("n1", ""), &with("a", first), &with("b", second)]);
        assert_eq!(
            why(&report, "b").contains("1 node(s) had no available disk"),
            do_clash,
            "{first} and {second}"
        );
    }
}

#[test]
fn a_node_takes_so_many_distinct_volumes_of_a_driver() {
    let class = "{kind: StorageClass, metadata: {name: disk}, provisioner: kubernetes.io/aws-ebs, volumeBindingMode: WaitForFirstConsumer}";
    let limit = "{kind: CSINode, metadata: {name: n1}, spec: {drivers: [{name: ebs.csi.aws.com, allocatable: {count: 2}}]}}";
    let inline = pod("a", "1", "volumes: [{name: d, awsElasticBlockStore: {volumeID: 'aws://zone/vol-1'}}]");
    let report = run(&[
        class,
        limit,
        &node("n1", ""),
        &inline,
        &claim("shared", "1Gi", ""),
        &claim("third", "1Gi", ""),
        &mounting("b", &["shared"], ""),
        &mounting("c", &["third"], ""),
        &mounting("d", &["shared"], ""),
    ]);
    assert_eq!(places(&report), "a@n1 b@n1 c@- d@n1");
    assert!(why(&report, "c").contains("1 node(s) exceed max volume count"));
}

#[test]
fn a_stateful_set_gets_claims_of_the_default_class() {
    let set = "{kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, template: {metadata: {labels: {app: db}}, spec: {containers: [{}]}}, \
               volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]}}";
    let default = DELAYED.replace(
        "name: disk",
        "name: disk, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}",
    );
    assert_eq!(
        places(&run(&[&default, &labelled("a", ""), &labelled("b", ""), &local("v", "b", "1Gi", ""), set])),
        "db-0@b db-1@-"
    );

    let report = run(&[&node("n1", ""), set]);
    assert_eq!(places(&report), "db-0@n1 db-1@n1");
    assert_eq!(
        report.warnings,
        ["the default StorageClass is not in the input, so its volumes are taken to suit every node"]
    );
}

#[test]
fn a_mistake_in_a_volume_or_a_claim_is_refused_with_its_field() {
    for (manifest, expected) in [
        (claim("c", "1GB", ""), "PersistentVolumeClaim default/c: spec.resources.requests.storage:"),
        (
            claim("c", "1Gi", "accessModes: [RWO]"),
            r#"spec.accessModes[0]: "RWO" is not one of ReadWriteOnce"#,
        ),
        (local("v", "n1", "-1", ""), "PersistentVolume v: spec.capacity.storage: is -1"),
        (DELAYED.replace("WaitForFirstConsumer", "Later"), r#"volumeBindingMode: "Later" is not one of"#),
    ] {
        let error = finish(simulation(), manifest).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_volume_that_a_bound_claim_names_goes_to_no_other() {
    let bound = claim("old", "1Gi", "volumeName: x")
        .replace("name: old", "name: old, annotations: {pv.kubernetes.io/bind-completed: 'yes'}");
    let documents = [
        labelled("n1", ""),
        local("x", "n1", "1Gi", ""),
        bound,
        claim("c", "1Gi", ""),
        mounting("a", &["c"], ""),
    ];
    assert_eq!(places(&run(&[DELAYED, &documents.join("\n---\n")])), "a@-");
}

#[test]
fn a_victims_volume_is_detached_for_the_pod_that_needs_its_slot() {
    let volume =
        |name: &str| local(name, "n1", "1Gi", &format!("csi: {{driver: csi, volumeHandle: {name}}}"));
    let report = run(&[
        &labelled("n1", ""),
        "{kind: CSINode, metadata: {name: n1}, spec: {drivers: [{name: csi, allocatable: {count: 1}}]}}",
        "{kind: VolumeAttachment, metadata: {name: x}, spec: {attacher: csi, nodeName: n1, source: {persistentVolumeName: a}}}",
        &volume("a"),
        &volume("b"),
        &claim("a", "1Gi", "volumeName: a"),
        &claim("b", "1Gi", "volumeName: b"),
        &mounting("low", &["a"], "nodeName: n1"),
        &mounting("high", &["b"], "priority: 9"),
    ]);
    assert_eq!((places(&report).as_str(), report.evicted.len()), ("high@n1", 1));
}
