//! Which devices a claim gets, and how they count in a queue.

use bayplan_sim::Report;

use crate::{configured, finish, node, places, pod, simulation, why};

const GPUS: &str = "gpu.deviceclass.resource.k8s.io/devices";

/// A node, a slice of the driver `gpu.example.com` with `rest` in its spec.
pub(crate) fn host(name: &str, rest: &str) -> String {
    let slice = format!(
        "{{kind: ResourceSlice, metadata: {{name: {name}}}, \
         spec: {{driver: gpu.example.com, nodeName: {name}, pool: {{name: {name}}}, {rest}}}}}"
    );
    [node(name, ""), slice].join("\n---\n")
}

/// A pod, and the template of its claim, which has `devices`.
pub(crate) fn pod_with_claim(name: &str, devices: &str, spec: &str) -> String {
    let template = format!(
        "{{kind: ResourceClaimTemplate, metadata: {{name: {name}}}, spec: {{spec: {{devices: {{{devices}}}}}}}}}"
    );
    let pod = pod(
        name,
        "100m",
        &format!("resourceClaims: [{{name: c, resourceClaimTemplateName: {name}}}], {spec}"),
    );
    [template, pod].join("\n---\n")
}

/// A pod whose claim has one request for the class `gpu`, which has `rest` too.
pub(crate) fn wanting(name: &str, rest: &str) -> String {
    pod_with_claim(name, &format!("requests: [{{name: r, exactly: {{deviceClassName: gpu, {rest}}}}}]"), "")
}

pub(crate) fn run_under(config: &str, documents: &[String]) -> Report {
    let class = "{kind: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: device.driver == 'gpu.example.com'}}]}}";
    finish(configured(config), format!("{class}\n---\n{}", documents.join("\n---\n"))).unwrap()
}

/// Such as `a:x,y b:-`.
pub(crate) fn given(report: &Report) -> String {
    let given = |pod: &bayplan_sim::PodResult| {
        format!("{}:{}", pod.name, if pod.node.is_some() { pod.devices.join(",") } else { "-".into() })
    };
    report.pods.iter().map(given).collect::<Vec<_>>().join(" ")
}

fn devices(documents: &[String]) -> String {
    given(&run_under("", documents))
}

fn in_queue(manifest: &str, queue: &str) -> String {
    manifest.replace("labels: {", &format!("labels: {{bayplan.io/queue: {queue}, "))
}

const THREE: &str = "devices: [{name: x}, {name: 'y'}, {name: z}]";

#[test]
fn a_count_takes_so_many_and_all_takes_every_one_or_none() {
    let report = run_under(
        "",
        &[host("n1", THREE), wanting("a", "count: 2"), wanting("b", "allocationMode: All"), wanting("c", "")],
    );
    assert_eq!(given(&report), "a:x,y b:- c:z");
    assert!(why(&report, "b").starts_with("0/1 nodes are available: 1 cannot allocate all claims."));
    assert_eq!(devices(&[host("n1", THREE), wanting("a", "allocationMode: All")]), "a:x,y,z");
    assert_eq!(devices(&[host("n1", "devices: []"), wanting("a", "allocationMode: All")]), "a:-");
}

#[test]
fn the_search_goes_back_on_a_choice_that_a_later_request_needs() {
    let slice = host(
        "n1",
        "devices: [{name: x, attributes: {fast: {bool: true}}}, {name: 'y', attributes: {fast: {bool: false}}}]",
    );
    let fast = "selectors: [{cel: {expression: \"device.attributes['gpu.example.com'].fast\"}}]";
    let requests = format!(
        "requests: [{{name: any, exactly: {{deviceClassName: gpu}}}}, {{name: fast, exactly: {{deviceClassName: gpu, {fast}}}}}]"
    );
    assert_eq!(devices(&[slice, pod_with_claim("a", &requests, "")]), "a:y,x");
}

#[test]
fn constraints_keep_devices_together_or_apart() {
    let numa = |name, numa| format!("{{name: '{name}', attributes: {{numa: {{int: {numa}}}}}}}");
    let slice = host(
        "n1",
        &format!(
            "devices: [{{name: v}}, {}]",
            [numa("w", 0), numa("x", 1), numa("y", 1), numa("z", 2)].join(", ")
        ),
    );
    let two = |constraint| {
        format!(
            "requests: [{{name: r, exactly: {{deviceClassName: gpu, count: 2}}}}], constraints: [{{{constraint}: gpu.example.com/numa}}]"
        )
    };
    let pods = [("a", "matchAttribute"), ("b", "matchAttribute"), ("c", "distinctAttribute")]
        .map(|(name, constraint)| pod_with_claim(name, &two(constraint), ""));
    assert_eq!(devices(&[&[slice][..], &pods].concat()), "a:x,y b:- c:w,z");
}

#[test]
fn a_hopeless_constraint_on_many_devices_ends_soon_and_a_late_match_is_found() {
    let device = |number: usize| {
        format!("{{name: d{number}, attributes: {{group: {{int: {}}}}}}}", number.min(112) / 16)
    };
    let slice = host("n1", &format!("devices: [{}]", (0..129).map(device).collect::<Vec<_>>().join(", ")));
    let many = |count| {
        format!(
            "requests: [{{name: r, exactly: {{deviceClassName: gpu, count: {count}}}}}], constraints: [{{matchAttribute: gpu.example.com/group}}]"
        )
    };
    let report =
        run_under("", &[slice, pod_with_claim("a", &many(18), ""), pod_with_claim("b", &many(17), "")]);
    assert_eq!((places(&report), report.pods[1].devices[0].as_str()), ("a@- b@n1".into(), "d112"));
}

#[test]
fn the_first_alternative_that_can_be_had_is_taken_and_its_node_preferred() {
    let sized = |name, size| {
        host(name, &format!("devices: [{{name: {name}1, capacity: {{memory: {{value: {size}}}}}}}]"))
    };
    let choice = |name, size| {
        format!("{{name: {name}, deviceClassName: gpu, capacity: {{requests: {{memory: {size}}}}}}}")
    };
    let requests = format!(
        "requests: [{{name: r, firstAvailable: [{}, {}]}}]",
        choice("large", "80Gi"),
        choice("small", "16Gi")
    );
    let pods = ["a", "b", "c"].map(|name| pod_with_claim(name, &requests, ""));
    assert_eq!(
        devices(&[&[sized("small", "16Gi"), sized("vast", "80Gi")][..], &pods].concat()),
        "a:vast1 b:small1 c:-"
    );
}

#[test]
fn an_administrator_gets_devices_that_are_in_use_and_keeps_none_from_others() {
    let pods = [
        wanting("a", ""),
        wanting("monitor", "allocationMode: All, adminAccess: true"),
        wanting("z", "count: 2"),
    ];
    assert_eq!(devices(&[&[host("n1", THREE)][..], &pods].concat()), "a:x monitor:x,y,z z:y,z");
}

#[test]
fn a_taint_keeps_away_the_claims_that_do_not_tolerate_it() {
    let slice = host(
        "n1",
        "devices: [{name: x, taints: [{key: hot, value: very, effect: NoSchedule}]}, {name: 'y', taints: [{key: old, effect: None}]}]",
    );
    let pods = [
        wanting("a", ""),
        wanting("b", "tolerations: [{key: hot, value: slightly}]"),
        wanting("c", "tolerations: [{key: hot, operator: Exists}]"),
    ];
    assert_eq!(devices(&[&[slice][..], &pods].concat()), "a:y b:- c:x");
}

#[test]
fn partitions_draw_on_the_counters_of_their_device() {
    let part = |name, size| {
        format!(
            "{{name: {name}, capacity: {{memory: {{value: {size}}}}}, consumesCounters: [{{counterSet: card, counters: {{memory: {{value: {size}}}}}}}]}}"
        )
    };
    let parts = [part("half1", "40Gi"), part("half2", "40Gi"), part("whole", "80Gi")].join(", ");
    let slice = host(
        "n1",
        &format!(
            "sharedCounters: [{{name: card, counters: {{memory: {{value: 80Gi}}}}}}], devices: [{parts}]"
        ),
    );
    let whole = |name| wanting(name, "capacity: {requests: {memory: 80Gi}}");
    assert_eq!(
        devices(&[slice.clone(), wanting("a", ""), whole("b"), wanting("c", "")]),
        "a:half1 b:- c:half2"
    );
    assert_eq!(devices(&[slice.clone(), whole("a"), wanting("b", "")]), "a:whole b:-");
    assert_eq!(devices(&[slice, wanting("a", "count: 3")]), "a:-");
}

#[test]
fn a_share_is_rounded_up_by_the_devices_policy() {
    let run = |policy: &str, sizes: &[&str]| {
        let slice = host(
            "n1",
            &format!(
                "devices: [{{name: x, allowMultipleAllocations: true, capacity: {{memory: {{value: 10Gi, {policy}}}}}}}]"
            ),
        );
        let ask = |size: &str| {
            if size.is_empty() {
                String::new()
            } else {
                format!("capacity: {{requests: {{memory: {size}}}}}")
            }
        };
        let pods = sizes.iter().zip(["a", "b", "c", "d"]).map(|(size, name)| wanting(name, &ask(size)));
        devices(&[slice].into_iter().chain(pods).collect::<Vec<_>>())
    };
    assert_eq!(run("", &["6Gi", "5Gi", "4Gi", ""]), "a:x b:- c:x d:-");
    assert_eq!(run("", &["", "1"]), "a:x b:-");
    assert_eq!(
        run("requestPolicy: {default: 2Gi, validValues: [2Gi, 8Gi]}", &["9Gi", "3Gi", "", "1"]),
        "a:- b:x c:x d:-"
    );
    assert_eq!(
        run(
            "requestPolicy: {default: 1Gi, validRange: {min: 1Gi, step: 2Gi, max: 7Gi}}",
            &["8Gi", "6Gi", "2Gi", "1"]
        ),
        "a:- b:x c:x d:-"
    );
}

#[test]
fn a_device_for_some_nodes_is_given_once_and_only_there() {
    let term = "{nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [r1]}]}]}";
    let slice = format!(
        "{{kind: ResourceSlice, metadata: {{name: s}}, spec: {{driver: gpu.example.com, pool: {{name: p}}, perDeviceNodeSelection: true, devices: [{{name: x, nodeSelector: {term}}}]}}}}"
    );
    let racked = |name| {
        node(name, "").replace(&format!("name: {name}"), &format!("name: {name}, labels: {{rack: r1}}"))
    };
    let report = run_under(
        "",
        &[node("elsewhere", ""), racked("one"), racked("two"), slice, wanting("a", ""), wanting("b", "")],
    );
    assert_eq!(places(&report), "a@one b@-");
}

#[test]
fn a_device_that_needs_what_is_not_supported_is_never_given() {
    assert_eq!(
        devices(&[
            host("n1", "devices: [{name: x, nodeAllocatableResourceMappings: {cpu: {}}}]"),
            wanting("a", "")
        ]),
        "a:-"
    );
}

#[test]
fn a_queues_limit_counts_devices_by_class_and_shares_of_them() {
    let shared = |name| {
        format!("{{name: '{name}', allowMultipleAllocations: true, capacity: {{memory: {{value: 80Gi}}}}}}")
    };
    let half = |name| wanting(name, "capacity: {requests: {memory: 40Gi}}");
    let documents = [
        host("n1", &format!("devices: [{}, {}]", shared("x"), shared("y"))),
        wanting("a", ""),
        half("b"),
        half("c"),
    ];
    let report = run_under(&format!("[queues.default]\nmax = {{ '{GPUS}' = 1.5 }}"), &documents);
    assert_eq!(given(&report), "a:x b:y c:-");
    assert_eq!(
        why(&report, "c"),
        format!("queue root.default is limited to {GPUS}=1500m: 1500m in use, and this pod asks for 500m")
    );
    let usage = report.resources.iter().find(|resource| resource.name.as_str() == GPUS).unwrap();
    assert_eq!((usage.requested, usage.allocatable), (1500, 2000));
}

#[test]
fn neither_all_nor_an_alternative_gets_past_a_limit() {
    let either = "requests: [{name: r, firstAvailable: [{name: many, deviceClassName: gpu, count: 3}, {name: one, deviceClassName: gpu}]}]";
    let report = run_under(
        &format!("[queues.default]\nmax = {{ '{GPUS}' = 2 }}"),
        &[host("n1", THREE), wanting("a", "allocationMode: All"), pod_with_claim("b", either, "")],
    );
    assert_eq!(given(&report), "a:- b:-");
}

#[test]
fn queues_share_devices_by_weight_and_reclaim_them() {
    let config = "[queues.first]\nweight = 1\n[queues.second]\nweight = 2";
    let mut documents = vec![host("n1", THREE)];
    for (queue, second) in [("first", 0), ("second", 30)] {
        for number in 0..3 {
            let created = format!("creationTimestamp: '2026-01-01T00:00:{second:02}Z', labels:");
            documents.push(
                in_queue(&wanting(&format!("{queue}{number}"), ""), queue).replace("labels:", &created),
            );
        }
    }
    let running = |report: &Report, queue| {
        report.pods.iter().filter(|pod| pod.name.starts_with(queue) && pod.node.is_some()).count()
    };
    let at_once = run_under(config, &documents);
    assert_eq!((running(&at_once, "first"), running(&at_once, "second"), at_once.evicted.len()), (1, 2, 0));

    let mut simulation = configured(config);
    simulation
        .read(
            "in",
            format!("{{kind: DeviceClass, metadata: {{name: gpu}}}}\n---\n{}", documents.join("\n---\n"))
                .as_bytes(),
        )
        .unwrap();
    let in_turn = simulation.replay().unwrap();
    assert_eq!((running(&in_turn, "first"), running(&in_turn, "second"), in_turn.evicted.len()), (1, 2, 2));
    let gpus = in_turn
        .replay
        .unwrap()
        .utilisation
        .into_iter()
        .find(|resource| resource.name.as_str() == GPUS)
        .unwrap();
    assert!(gpus.share > 0.99, "{gpus:?}");
}

#[test]
fn only_the_pod_that_has_the_wanted_device_is_preempted() {
    let slice = host("n1", "devices: [{name: x}, {name: 'y', capacity: {memory: {value: 80Gi}}}]");
    let holder = |name: &str, device| {
        let status = format!(
            "{{reservedFor: [{{resource: pods, name: {name}, uid: {name}}}], allocation: {{devices: {{results: [{{request: r, driver: gpu.example.com, pool: n1, device: '{device}'}}]}}}}}}"
        );
        let claim = format!(
            "{{kind: ResourceClaim, metadata: {{name: {name}}}, spec: {{devices: {{requests: [{{name: r, exactly: {{deviceClassName: gpu}}}}]}}}}, status: {status}}}"
        );
        let pod = pod(
            name,
            "1",
            &format!("nodeName: n1, resourceClaims: [{{name: c, resourceClaimName: {name}}}]"),
        );
        [claim, pod.replace("labels:", &format!("uid: {name}, labels:"))].join("\n---\n")
    };
    let urgent = pod_with_claim(
        "urgent",
        "requests: [{name: r, exactly: {deviceClassName: gpu, capacity: {requests: {memory: 80Gi}}}}]",
        "priority: 10",
    );
    assert_eq!(devices(&[slice, holder("a", "y"), holder("b", "x"), urgent]), "b:x urgent:y");
}

#[test]
fn each_pod_of_a_workload_gets_its_own_claim() {
    let template = wanting("t", "").split("\n---\n").next().unwrap().to_owned();
    let job = |template| {
        format!(
            "{{kind: Job, metadata: {{name: j}}, spec: {{parallelism: 2, template: {{spec: {{containers: [{{}}], resourceClaims: [{{name: c, resourceClaimTemplateName: {template}}}]}}}}}}}}"
        )
    };
    assert_eq!(devices(&[host("n1", THREE), template, job("t")]), "j-00001:x j-00002:y");
    let report = run_under("", &[host("n1", THREE), job("missing")]);
    assert_eq!(
        report.warnings,
        ["ResourceClaimTemplate default/missing is not in the input, so no claim is made from it"]
    );
}

#[test]
fn a_mistake_in_a_claim_or_a_slice_is_refused_with_its_field() {
    for (manifest, expected) in [
        (
            wanting("a", "count: -1"),
            "ResourceClaimTemplate default/a: spec.spec.devices.requests[0].exactly.count: is -1",
        ),
        (wanting("a", "allocationMode: Every"), r#"allocationMode: "Every" is not one of ExactCount, All"#),
        (wanting("a", "selector: []"), r#"did you mean "selectors"?"#),
        (
            pod_with_claim("a", "requests: [{name: r, deviceClassName: gpu}]", ""),
            "must have either exactly or firstAvailable",
        ),
        (
            host("n1", "devices: [{name: x, capacity: {memory: {value: lots}}}]"),
            "ResourceSlice n1: spec.devices[0].capacity.memory.value:",
        ),
        (
            "{kind: ResourceSlice, metadata: {name: s}, spec: {driver: d, pool: {name: p}}}".into(),
            "set nodeName, nodeSelector or allNodes",
        ),
        (
            "{apiVersion: resource.k8s.io/v1beta1, kind: ResourceSlice, metadata: {name: s}}".into(),
            "write the object for resource.k8s.io/v1",
        ),
    ] {
        let error = finish(simulation(), manifest).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn all_is_not_met_by_the_devices_that_have_no_taint() {
    let slice = host("n1", "devices: [{name: x, taints: [{key: hot, effect: NoSchedule}]}, {name: z}]");
    let tolerant = wanting("b", "allocationMode: All, tolerations: [{operator: Exists}]");
    assert_eq!(devices(&[slice, wanting("a", "allocationMode: All"), tolerant]), "a:- b:x,z");
}

#[test]
fn an_alternative_that_is_hard_to_rule_out_leaves_room_for_the_next() {
    let functions: Vec<_> = (0..64)
        .map(|number| format!("{{name: v{number}, attributes: {{pf: {{int: {}}}}}}}", number % 4))
        .collect();
    let request = "requests: [{name: r, firstAvailable: [{name: five, deviceClassName: gpu, count: 5}, {name: one, deviceClassName: gpu}]}], \
                   constraints: [{distinctAttribute: gpu.example.com/pf}]";
    assert_eq!(
        devices(&[
            host("n1", &format!("devices: [{}]", functions.join(", "))),
            pod_with_claim("a", request, "")
        ]),
        "a:v0"
    );
}

#[test]
fn two_queues_that_need_one_model_of_device_share_it() {
    let model = |model: &str| {
        let device = |number| format!("{{name: d{number}, attributes: {{model: {{string: {model}}}}}}}");
        host(model, &format!("devices: [{}]", (0..4).map(device).collect::<Vec<_>>().join(", ")))
    };
    let h100 = "selectors: [{cel: {expression: \"device.attributes['gpu.example.com'].model == 'h100'\"}}]";
    let pods = ["a", "b"]
        .map(|queue| (0..4).map(move |number| in_queue(&wanting(&format!("{queue}{number}"), h100), queue)));
    let documents: Vec<_> =
        [model("h100"), model("a100")].into_iter().chain(pods.into_iter().flatten()).collect();
    let report = run_under("queues.a.weight = 1\nqueues.b.weight = 1", &documents);
    let queues = report.partitions[0].queues.iter().skip(1);
    let entitled: Vec<_> = queues.map(|queue| queue.entitled.get(&GPUS.into())).collect();
    assert_eq!(
        (entitled, places(&report).as_str()),
        (vec![Some(2000); 2], "a0@h100 a1@h100 a2@- a3@- b0@h100 b1@h100 b2@- b3@-")
    );
}

#[test]
fn a_groups_claim_is_made_once_and_serves_more_pods_than_a_claim_can_list() {
    let entry = "resourceClaims: [{name: c, resourceClaimTemplateName: t}]";
    let mut documents = vec![
        host("n1", THREE).replace("cpu: 4", "cpu: 4, pods: 300"),
        "{kind: ResourceClaimTemplate, metadata: {name: t}, \
         spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}}"
            .to_owned(),
        format!(
            "{{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {{name: g}}, \
             spec: {{schedulingPolicy: {{gang: {{minCount: 260}}}}, {entry}}}}}"
        ),
    ];
    let spec = format!("schedulingGroup: {{podGroupName: g}}, {entry}");
    documents.extend((0..260).map(|number| pod(&format!("m{number}"), "1m", &spec)));
    assert_eq!(devices(&documents).matches(":x").count(), 260);
}
