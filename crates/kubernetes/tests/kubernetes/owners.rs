//! Gangs that are inferred from an owner, as pods and owners come and go in any order.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_kubernetes::wire::operators::{JobSet, LeaderWorkerSet, PyTorchJob};
use bayplan_kubernetes::{Convert, Converter, wire};
use bayplan_scheduler::{Action, Channel, Event, Reconfiguration, Scheduler, Settings};
use serde_json::{Value, json};

use crate::convert::convert;

/// Nodes that take one pod each.
struct Cluster {
    scheduler: Scheduler,
    now: SystemTime,
    pods: BTreeMap<String, Value>,
    events: Vec<Event>,
    message: String,
}

impl Cluster {
    fn new(nodes: usize) -> Self {
        let node = |number| {
            let status = json!({"allocatable": {"cpu": 1, "pods": 9}, "conditions": [{"type": "Ready", "status": "True"}]});
            convert::<wire::Node>(&json!({"metadata": {"name": format!("n{number}")}, "status": status}))
                .event
        };
        let kinds =
            ["JobSet", "LeaderWorkerSet", "PyTorchJob"].map(|kind| Event::OwnerKind(kind.into(), true));
        Self {
            scheduler: Scheduler::new(&bayplan_plugins::registry(), Settings::default()).unwrap(),
            now: SystemTime::UNIX_EPOCH,
            pods: BTreeMap::new(),
            events: (0..nodes).map(node).chain(kinds).chain(Channel::ALL.map(Event::Synced)).collect(),
            message: String::new(),
        }
    }

    fn send(&mut self, event: Event) -> &mut Self {
        self.events.push(event);
        self
    }

    /// Sets the object `team/train`, whose UID is `1`.
    fn own<T: Convert>(&mut self, mut object: Value) -> &mut Self {
        object["metadata"] = json!({"namespace": "team", "name": "train", "uid": "1"});
        self.send(convert::<T>(&object).event)
    }

    fn disown<T: Convert>(&mut self) -> &mut Self {
        let meta = serde_json::from_value(json!({"namespace": "team", "name": "train"})).unwrap();
        self.send(Converter::removal::<T>(&meta))
    }

    fn configure(&mut self, change: impl FnOnce(&mut Settings)) -> &mut Self {
        let mut settings = Settings::default();
        change(&mut settings);
        self.send(Event::Reconfigure(Reconfiguration::new(&bayplan_plugins::registry(), settings).unwrap()))
    }

    fn create(&mut self, metadata: &Value, names: &str) -> &mut Self {
        for name in names.split(' ') {
            let containers = json!([{"resources": {"requests": {"cpu": 1}}}]);
            let mut pod =
                json!({"metadata": metadata, "spec": {"schedulerName": "bayplan", "containers": containers}});
            for (key, value) in [("namespace", "team"), ("name", name), ("uid", name)] {
                pod["metadata"][key] = value.into();
            }
            self.pods.insert(name.to_owned(), pod);
            self.edit(name, |_| {});
        }
        self
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Value)) -> &mut Self {
        let pod = self.pods.get_mut(name).unwrap();
        edit(pod);
        let event = convert::<wire::Pod>(pod).event;
        self.send(event)
    }

    fn end(&mut self, name: &str, phase: &str) -> &mut Self {
        self.edit(name, |pod| pod["status"] = json!({"phase": phase}))
    }

    fn after(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        self
    }

    /// The pods that start, sorted. None may be evicted.
    fn settle(&mut self) -> String {
        let mut started = Vec::new();
        loop {
            let mut actions = Vec::new();
            self.scheduler.step(self.now, std::mem::take(&mut self.events), &mut actions);
            for action in actions {
                match action {
                    Action::Bind(binding) => {
                        let (name, node) = (binding.pod().name.to_string(), binding.node().to_string());
                        self.send(binding.finish(Ok(())))
                            .edit(&name, |pod| pod["spec"]["nodeName"] = node.into());
                        started.push(name);
                    }
                    Action::Report(report) => self.message = report.message.to_string(),
                    Action::Evict(eviction) => panic!("{eviction:?}"),
                    _ => {}
                }
            }
            if self.events.is_empty() {
                break;
            }
        }
        assert_eq!(self.scheduler.audit(), Vec::<String>::new());
        started.sort();
        started.join(" ")
    }
}

fn controller(api_version: &str, kind: &str, name: &str, uid: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
}

fn torch(workers: u32) -> Value {
    json!({"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": workers}}}})
}

fn torch_worker(owner_uid: &str) -> Value {
    json!({
        "labels": {"training.kubeflow.org/replica-type": "worker"},
        "ownerReferences": controller("kubeflow.org/v1", "PyTorchJob", "train", owner_uid),
    })
}

fn job_pod(job: &str, attempt: &str) -> Value {
    let labels = json!({
        "jobset.sigs.k8s.io/jobset-name": "train",
        "jobset.sigs.k8s.io/replicatedjob-name": job,
        "jobset.sigs.k8s.io/restart-attempt": attempt,
    });
    json!({"labels": labels, "ownerReferences": controller("batch/v1", "Job", job, &[job, attempt].concat())})
}

/// One pod called `a`, and one called `b`.
fn two_jobs() -> Value {
    json!({"spec": {"replicatedJobs": [{"name": "a"}, {"name": "b"}]}})
}

#[test]
fn pods_that_come_before_their_owner_wait_for_it() {
    let mut cluster = Cluster::new(3);
    assert_eq!(cluster.create(&torch_worker("1"), "a b").settle(), "");
    assert!(cluster.message.starts_with("waits for PyTorchJob team/train"), "{}", cluster.message);
    assert_eq!(cluster.own::<PyTorchJob>(torch(3)).after(3600).settle(), "");
    assert_eq!(cluster.create(&torch_worker("1"), "c").settle(), "a b c");
}

#[test]
fn an_owner_that_implies_no_gang_ends_the_wait_too() {
    let mut cluster = Cluster::new(1);
    assert_eq!(cluster.create(&torch_worker("1"), "a").settle(), "");
    assert_eq!(cluster.own::<PyTorchJob>(torch(1)).settle(), "a");
}

#[test]
fn no_pod_waits_for_ever_for_an_owner_that_is_absent_deleted_or_a_namesake() {
    let mut cluster = Cluster::new(4);
    assert_eq!(cluster.create(&torch_worker("1"), "a").settle(), "");
    assert_eq!(cluster.after(61).settle(), "a");

    assert_eq!(cluster.own::<PyTorchJob>(torch(9)).create(&torch_worker("0"), "old").settle(), "");
    assert_eq!(cluster.create(&torch_worker("1"), "b").settle(), "");
    assert_eq!(cluster.after(61).settle(), "old");

    // The pods of a deleted owner are about to be deleted too.
    assert_eq!(cluster.disown::<PyTorchJob>().settle(), "");
    assert_eq!(cluster.after(61).settle(), "b");
}

#[test]
fn a_kind_that_cannot_be_read_keeps_no_pod_waiting() {
    let mut cluster = Cluster::new(2);
    assert_eq!(cluster.create(&torch_worker("1"), "a").settle(), "");
    assert_eq!(cluster.send(Event::OwnerKind("PyTorchJob".into(), false)).settle(), "a");
    assert_eq!(cluster.create(&torch_worker("1"), "b").settle(), "b");
}

#[test]
fn the_minimum_follows_the_owner_and_the_setting() {
    let mut cluster = Cluster::new(3);
    assert_eq!(cluster.own::<PyTorchJob>(torch(3)).create(&torch_worker("1"), "a b").settle(), "");
    assert_eq!(cluster.own::<PyTorchJob>(torch(2)).settle(), "a b");
    assert_eq!(cluster.own::<PyTorchJob>(torch(4)).create(&torch_worker("1"), "c").settle(), "");
    assert_eq!(cluster.configure(|settings| settings.gangs.from_owners = false).settle(), "c");
}

#[test]
fn pods_that_started_singly_run_on_below_the_minimum_and_count_toward_it() {
    let mut cluster = Cluster::new(4);
    cluster.configure(|settings| settings.gangs.from_owners = false).own::<PyTorchJob>(torch(4));
    assert_eq!(cluster.create(&torch_worker("1"), "a b").settle(), "a b");
    cluster.configure(|settings| settings.gangs.below_minimum_timeout = Some(Duration::from_secs(1)));
    assert_eq!(cluster.settle(), "");
    assert_eq!(cluster.after(3600).create(&torch_worker("1"), "c").settle(), "");
    assert_eq!(cluster.create(&torch_worker("1"), "d").settle(), "c d");
}

#[test]
fn each_restart_of_a_job_set_is_a_gang() {
    let mut cluster = Cluster::new(4);
    assert_eq!(cluster.own::<JobSet>(two_jobs()).create(&job_pod("a", "0"), "a0").settle(), "");
    assert_eq!(cluster.create(&job_pod("b", "0"), "b0").settle(), "a0 b0");
    assert_eq!(cluster.end("b0", "Failed").create(&job_pod("b", "1"), "b1").settle(), "");
    assert_eq!(cluster.create(&job_pod("a", "1"), "a1").settle(), "a1 b1");
}

#[test]
fn a_job_that_has_succeeded_is_not_waited_for_with_its_pods_or_without() {
    let mut cluster = Cluster::new(2);
    cluster.create(&job_pod("a", "0"), "a").end("a", "Succeeded").create(&job_pod("b", "0"), "b");
    assert_eq!(cluster.settle(), "");
    assert_eq!(cluster.own::<JobSet>(two_jobs()).settle(), "b");

    let mut set = two_jobs();
    set["status"] = json!({"replicatedJobsStatus": [{"name": "a", "succeeded": 1}]});
    cluster.own::<JobSet>(set).send(Event::PodGone("a".into())).end("b", "Failed");
    assert_eq!(cluster.create(&job_pod("b", "0"), "again").settle(), "again");
}

#[test]
fn a_group_has_the_size_of_its_own_revision() {
    let member = |revision, size, index| {
        json!({
            "labels": {
                "leaderworkerset.sigs.k8s.io/name": "train",
                "leaderworkerset.sigs.k8s.io/group-index": "0",
                "leaderworkerset.sigs.k8s.io/worker-index": index,
                "leaderworkerset.sigs.k8s.io/template-revision-hash": revision,
            },
            "annotations": {"leaderworkerset.sigs.k8s.io/size": size},
            "ownerReferences": controller("apps/v1", "StatefulSet", "train", index),
        })
    };
    let mut cluster = Cluster::new(5);
    cluster.own::<LeaderWorkerSet>(json!({"spec": {"leaderWorkerTemplate": {"size": 3}}}));
    assert_eq!(cluster.create(&member("old", "2", "0"), "a0").settle(), "");
    assert_eq!(cluster.create(&member("old", "2", "1"), "a1").settle(), "a0 a1");
    assert_eq!(
        cluster.create(&member("new", "3", "0"), "b0").create(&member("new", "3", "1"), "b1").settle(),
        ""
    );
    assert_eq!(cluster.create(&member("new", "3", "2"), "b2").settle(), "b0 b1 b2");
}
