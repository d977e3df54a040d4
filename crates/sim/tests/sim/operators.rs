//! The pods of operators' objects, and the gangs that they are.

use std::time::Duration;

use bayplan_sim::Report;
use serde_json::{Value, json};

use crate::{configured, finish, simulation};

const RACK: &str = "example.com/rack";

/// A pod that takes a whole node.
fn template() -> Value {
    json!({"spec": {"containers": [{"name": "node", "resources": {"limits": {"cpu": 4}}}]}})
}

fn annotated(key: &str, value: &str) -> Value {
    let mut template = template();
    template["metadata"] = json!({"annotations": {key: value}});
    template
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    Value::from_iter([
        ("apiVersion", api_version.into()),
        ("kind", kind.into()),
        ("metadata", json!({"name": "j"})),
        ("spec", spec),
    ])
}

fn with(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[key] = value;
    object
}

fn job(name: &str, replicas: u32, pods: u32) -> Value {
    json!({"name": name, "replicas": replicas, "template": {"spec": {"parallelism": pods, "completions": pods, "template": template()}}})
}

fn job_set(jobs: &[Value]) -> Value {
    object("jobset.x-k8s.io/v1alpha2", "JobSet", json!({"replicatedJobs": jobs}))
}

fn torch(master: &Value, worker: &Value) -> Value {
    let specs = json!({"Master": {"template": master}, "Worker": {"replicas": 2, "template": worker}});
    object("kubeflow.org/v1", "PyTorchJob", json!({"pytorchReplicaSpecs": specs}))
}

fn mpi() -> Value {
    let specs =
        json!({"Launcher": {"template": template()}, "Worker": {"replicas": 2, "template": template()}});
    object("kubeflow.org/v2beta1", "MPIJob", json!({"mpiReplicaSpecs": specs}))
}

fn groups(replicas: u32) -> Value {
    let spec =
        json!({"replicas": replicas, "leaderWorkerTemplate": {"size": 3, "workerTemplate": template()}});
    object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)
}

fn ray(mut group: Value) -> Value {
    (group["groupName"], group["template"]) = ("w".into(), template());
    object(
        "ray.io/v1",
        "RayCluster",
        json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]}),
    )
}

fn train_job(nodes: u32) -> Value {
    let trainer = json!({"numNodes": nodes, "resourcesPerNode": {"limits": {"cpu": 4}}});
    object(
        "trainer.kubeflow.org/v1alpha1",
        "TrainJob",
        json!({"runtimeRef": {"name": "j"}, "trainer": trainer}),
    )
}

fn volcano_job() -> Value {
    let tasks = json!([{"replicas": 1, "template": template()}, {"name": "w", "replicas": 2, "template": template()}]);
    object("batch.volcano.sh/v1alpha1", "Job", json!({"tasks": tasks}))
}

/// Two nodes to a rack, and then the objects.
fn input(nodes: usize, objects: &[Value]) -> String {
    let node = |number: usize| {
        let metadata = json!({"name": format!("n{number}"), "labels": {RACK: format!("r{}", number / 2)}});
        json!({"kind": "Node", "metadata": metadata, "status": {"capacity": {"cpu": 4, "memory": "64Gi"}}})
    };
    json!({"kind": "List", "items": (0..nodes).map(node).chain(objects.iter().cloned()).collect::<Vec<_>>()})
        .to_string()
}

fn run(nodes: usize, objects: &[Value]) -> Report {
    finish(simulation(), input(nodes, objects)).unwrap()
}

/// How many pods there are, and how many have started.
fn counts(report: &Report) -> (usize, usize) {
    (report.pods.len(), report.pods.iter().filter(|pod| pod.node.is_some()).count())
}

fn started(report: &Report) -> String {
    let names = report.pods.iter().filter(|pod| pod.node.is_some()).map(|pod| pod.name.as_str());
    names.collect::<Vec<_>>().join(" ")
}

fn racks(report: &Report) -> Vec<u32> {
    report.pods.iter().map(|pod| pod.node.as_ref().unwrap()[1..].parse::<u32>().unwrap() / 2).collect()
}

#[test]
fn each_kind_starts_whole_or_not_at_all() {
    for (object, names) in [
        (job_set(&[job("a", 1, 1), job("b", 2, 1)]), "j-a-0-0 j-b-0-0 j-b-1-0"),
        (torch(&template(), &template()), "j-master-0 j-worker-0 j-worker-1"),
        (mpi(), "j-launcher-0 j-worker-0 j-worker-1"),
        (groups(1), "j-0 j-0-1 j-0-2"),
        (ray(json!({"replicas": 2})), "j-head j-w-worker-0 j-w-worker-1"),
        (ray(json!({"minReplicas": 1, "numOfHosts": 2})), "j-head j-w-worker-0 j-w-worker-1"),
        (train_job(3), "j-node-0-0 j-node-0-1 j-node-0-2"),
        (volcano_job(), "j-default0-0 j-w-0 j-w-1"),
    ] {
        let objects = [object];
        assert_eq!(started(&run(3, &objects)), names);
        assert_eq!(counts(&run(2, &objects)), (3, 0), "{names}");
    }
}

#[test]
fn elastic_kinds_start_with_their_minimum() {
    let policy = json!({"schedulingPolicy": {"minAvailable": 2}});
    for object in [
        with(
            torch(&template(), &template()),
            "/spec",
            "elasticPolicy",
            json!({"minReplicas": 1, "maxReplicas": 4}),
        ),
        with(torch(&template(), &template()), "/spec", "runPolicy", policy.clone()),
        with(mpi(), "/spec", "runPolicy", policy),
        ray(json!({"replicas": 9, "minReplicas": 1, "maxReplicas": 2})),
        with(volcano_job(), "/spec", "minAvailable", 2.into()),
    ] {
        let objects = [object];
        assert_eq!([1, 2].map(|nodes| counts(&run(nodes, &objects))), [(3, 0), (3, 2)], "{}", objects[0]);
    }
}

#[test]
fn each_group_is_a_gang() {
    assert_eq!(counts(&run(5, &[groups(2)])), (6, 3));
}

#[test]
fn parts_that_start_in_order_are_gangs_of_their_own() {
    let in_order = json!({"startupPolicyOrder": "InOrder"});
    let later = with(job("b", 1, 2), "", "dependsOn", json!([{"name": "a", "status": "Ready"}]));
    for object in [
        with(job_set(&[job("a", 1, 1), job("b", 1, 2)]), "/spec", "startupPolicy", in_order),
        job_set(&[job("a", 1, 1), later]),
        with(groups(1), "/spec", "startupPolicy", "LeaderReady".into()),
    ] {
        let objects = [object];
        assert_eq!(
            [0, 2, 3].map(|nodes| counts(&run(nodes, &objects))),
            [(1, 0), (3, 1), (3, 3)],
            "{}",
            objects[0]
        );
    }
    let objects = [with(mpi(), "/spec", "launcherCreationPolicy", "WaitForWorkersReady".into())];
    assert_eq!([1, 2, 3].map(|nodes| counts(&run(nodes, &objects))), [(2, 0), (3, 2), (3, 3)]);
    assert!(run(1, &objects).warnings[0].ends_with("since earlier ones wait: 1"));
}

#[test]
fn exclusive_placement_starts_leaders_first_and_gives_each_a_domain() {
    let set = with(
        job_set(&[job("a", 2, 2)]),
        "/metadata",
        "annotations",
        json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}),
    );
    let pairs = with(groups(2), "/spec/leaderWorkerTemplate", "size", 2.into());
    let pairs = with(
        pairs,
        "/metadata",
        "annotations",
        json!({"leaderworkerset.sigs.k8s.io/exclusive-topology": RACK}),
    );
    for object in [set, pairs] {
        let racks = racks(&run(4, &[object]));
        assert!(racks[0] == racks[1] && racks[2] == racks[3] && racks[0] != racks[2], "{racks:?}");
    }
}

#[test]
fn a_ray_jobs_submitter_follows_its_cluster() {
    let objects =
        [object("ray.io/v1", "RayJob", json!({"rayClusterSpec": ray(json!({"replicas": 1}))["spec"]}))];
    assert_eq!([1, 2, 3].map(|nodes| counts(&run(nodes, &objects))), [(2, 0), (3, 2), (3, 3)]);
}

#[test]
fn a_train_job_runs_its_runtimes_initializer_first() {
    let mut initializer = job("dataset-initializer", 1, 1);
    initializer["template"]["spec"]["template"] = annotated("bayplan.io/runtime", "10m");
    let node = with(
        job("node", 1, 1),
        "",
        "dependsOn",
        json!([{"name": "dataset-initializer", "status": "Complete"}]),
    );
    let spec =
        json!({"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": [initializer, node]}}});
    let runtime = object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", spec);
    let mut simulation = simulation();
    simulation.read("in.json", input(2, &[train_job(2), runtime]).as_bytes()).unwrap();
    let starts: Vec<_> = simulation.replay().unwrap().pods.iter().map(|pod| pod.start.unwrap()).collect();
    assert_eq!(starts, [0, 10, 10].map(Duration::from_mins));
}

#[test]
fn an_mpi_runtimes_launcher_may_be_one_of_the_nodes() {
    let jobs = [job("launcher", 1, 1), job("node", 1, 1)];
    let spec = json!({"mlPolicy": {"mpi": {"runLauncherAsNode": true}}, "template": {"spec": {"replicatedJobs": jobs}}});
    let runtime = object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", spec);
    assert_eq!(started(&run(3, &[runtime, train_job(3)])), "j-launcher-0-0 j-node-0-0 j-node-0-1");
}

#[test]
fn spark_adds_its_overhead_and_a_cron_job_runs_once() {
    let spec = json!({
        "type": "Python", "driver": {"memory": "512m"}, "executor": {"instances": 1, "cores": 2, "memory": "10g"},
        "dynamicAllocation": {"enabled": true, "initialExecutors": 2, "maxExecutors": 5},
    });
    let report = run(2, &[object("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec)]);
    assert_eq!(started(&report), "j-driver j-exec-1 j-exec-2");
    let requested =
        |name| report.resources.iter().find(|usage| usage.name.as_str() == name).unwrap().requested;
    assert_eq!((requested("cpu"), requested("memory") >> 20), (5000, 896 + 2 * 14336));

    let nightly = object(
        "batch/v1",
        "CronJob",
        json!({"schedule": "0 0 * * *", "jobTemplate": job("", 1, 2)["template"]}),
    );
    assert_eq!(counts(&run(1, &[nightly])), (2, 1));
}

#[test]
fn a_declaration_or_the_setting_wins_and_no_pod_awaits_one_that_is_elsewhere() {
    let singly = annotated("bayplan.io/min-members", "1");
    assert_eq!(counts(&run(2, &[torch(&singly, &singly)])), (3, 2));
    assert_eq!(counts(&run(3, &[torch(&template(), &singly)])), (3, 3));
    let elsewhere = with(template(), "/spec", "schedulerName", "other".into());
    assert_eq!(started(&run(1, &[torch(&elsewhere, &template())])), "j-master-0");
    assert_eq!(counts(&finish(configured("gangs.from-owners = false"), input(2, &[mpi()])).unwrap()), (3, 2));
}

#[test]
fn a_topology_adds_to_the_gang() {
    let in_rack = annotated("bayplan.io/topology-required", RACK);
    assert_eq!(counts(&run(4, &[torch(&in_rack, &in_rack)])), (3, 0));
    assert_eq!(counts(&run(2, &[torch(&template(), &in_rack)])), (3, 0));
    assert_eq!(counts(&run(3, &[torch(&template(), &in_rack)])), (3, 3));
}

#[test]
fn the_only_leader_under_exclusive_placement_starts_by_itself() {
    let exclusive = json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK});
    let set = with(job_set(&[job("a", 1, 3)]), "/metadata", "annotations", exclusive);
    assert_eq!(counts(&run(2, &[set])), (3, 1));
}

#[test]
fn a_job_sets_topology_holds_for_each_job_and_kueues_for_each_template() {
    let asking = |key: &str, name, replicas| {
        with(job(name, replicas, 2), "/template/spec", "template", annotated(key, RACK))
    };
    let (own, kueues) = ("bayplan.io/topology-required", "kueue.x-k8s.io/podset-required-topology");
    for jobs in [
        vec![asking(own, "a", 2)],
        vec![asking(own, "a", 1), asking(own, "b", 1)],
        vec![asking(kueues, "a", 1), asking(kueues, "b", 1)],
    ] {
        let racks = racks(&run(5, &[job_set(&jobs)]));
        assert!(racks[0] == racks[1] && racks[2] == racks[3], "{racks:?}");
    }
    assert_eq!(counts(&run(4, &[job_set(&[asking(kueues, "a", 2)])])), (4, 0));
}

#[test]
fn a_leader_is_in_the_first_segment_of_its_group() {
    let mut in_pairs = annotated("bayplan.io/segment-size", "2");
    in_pairs["metadata"]["annotations"]["bayplan.io/segment-topology"] = RACK.into();
    let set = with(groups(1), "/spec/leaderWorkerTemplate", "workerTemplate", in_pairs);
    assert_eq!(racks(&run(3, &[set])), [0, 0, 1]);
}

#[test]
fn templates_that_name_different_queues_are_different_gangs() {
    let in_queue = |name| annotated("scheduling.volcano.sh/queue-name", name);
    assert_eq!(counts(&run(1, &[torch(&in_queue("a"), &in_queue("b"))])), (3, 1));
}

#[test]
fn segments_follow_the_ranks_that_the_operator_gives() {
    let mut in_pairs = annotated("bayplan.io/segment-size", "2");
    in_pairs["metadata"]["annotations"]["bayplan.io/segment-topology"] = RACK.into();
    let objects = [torch(&template(), &in_pairs)];
    assert_eq!(counts(&run(2, &objects)), (3, 0));
    assert_eq!(racks(&run(3, &objects)), [1, 0, 0]);
}

#[test]
fn a_volcano_jobs_partitions_start_whole() {
    let partitions = json!({"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1});
    let task = json!({"replicas": 4, "partitionPolicy": partitions, "template": template()});
    let objects = [object("batch.volcano.sh/v1alpha1", "Job", json!({"tasks": [task]}))];
    assert_eq!([3, 4].map(|nodes| counts(&run(nodes, &objects))), [(4, 2), (4, 4)]);
}

#[test]
fn a_ray_replica_starts_with_all_its_hosts() {
    let objects = [ray(json!({"replicas": 2, "minReplicas": 1, "numOfHosts": 2}))];
    assert_eq!([4, 5].map(|nodes| counts(&run(nodes, &objects))), [(5, 3), (5, 5)]);
}

fn dump() -> Vec<Value> {
    let worker = |index: u32| {
        let labels = json!({
            "training.kubeflow.org/job-name": "j",
            "training.kubeflow.org/replica-type": "worker",
            "training.kubeflow.org/replica-index": index.to_string(),
        });
        let owner = json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "j", "uid": "1", "controller": true});
        let name = format!("j-worker-{index}");
        let metadata =
            json!({"name": name, "resourceVersion": "1", "labels": labels, "ownerReferences": [owner]});
        json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"resources": {"requests": {"cpu": 4}}}]}})
    };
    let owner = with(
        torch(&template(), &template()),
        "",
        "metadata",
        json!({"name": "j", "uid": "1", "resourceVersion": "1"}),
    );
    vec![worker(0), worker(1), owner]
}

#[test]
fn a_dump_is_not_doubled_and_applying_adds_what_it_lacks() {
    assert_eq!(counts(&run(3, &dump())), (2, 0));
    let mut simulation = simulation();
    simulation.read("dump.json", input(3, &dump()).as_bytes()).unwrap();
    simulation.allow_replacements();
    let report = finish(simulation, torch(&template(), &template()).to_string()).unwrap();
    assert_eq!(started(&report), "j-worker-0 j-worker-1 j-master-0");
}

#[test]
fn what_brings_no_pod_is_listed_and_what_is_wrong_is_named() {
    let report = run(1, &[with(job_set(&[job("a", 1, 1)]), "/spec", "suspend", true.into())]);
    assert_eq!(report.passed_over[0].reason, "it is suspended; remove spec.suspend");

    let spark =
        object("sparkoperator.k8s.io/v1beta2", "SparkApplication", json!({"driver": {"memory": "1Gi"}}));
    for (object, field) in [
        (job_set(&[job("a", u32::MAX, 0)]), "spec.replicatedJobs[0]: "),
        (job_set(&[job("a", u32::MAX, u32::MAX)]), "spec: is too large for a gang"),
        (
            job_set(&[with(job("a", 1, 1), "", "dependsOn", json!([{"name": "a"}]))]),
            "dependsOn[0].name: no replicated",
        ),
        (groups(u32::MAX), "spec.replicas: "),
        (ray(json!({"replica": 2})), "spec.workerGroupSpecs[0].replica: is not a field"),
        (
            torch(&template(), &json!({})),
            "spec.pytorchReplicaSpecs.Worker.template.spec.containers: is missing",
        ),
        (spark, "spec.driver.memory: \"1Gi\" is not a size"),
    ] {
        let error = finish(simulation(), input(1, &[object])).unwrap_err().to_string();
        assert!(error.contains(field), "{error}");
    }

    let odd = with(ray(json!({"replicas": "many"})), "/metadata", "resourceVersion", "1".into());
    assert!(run(1, &[odd]).warnings[0].ends_with("it is skipped"));
}
