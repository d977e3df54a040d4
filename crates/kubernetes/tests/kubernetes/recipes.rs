//! Gangs that are declared by annotations, on pods that are labelled as their controllers label them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bayplan_kubernetes::wire;
use bayplan_scheduler::{Action, Channel, Event, Scheduler, Settings};
use serde_json::{Value, json};

use crate::convert::convert;

const GANG: &str = "bayplan.io/gang";
const MIN: &str = "bayplan.io/min-members";
const BY: &str = "bayplan.io/gang-by";

/// Nodes that take one pod each.
struct Cluster {
    scheduler: Scheduler,
    pods: BTreeMap<String, Value>,
    events: Vec<Event>,
}

/// The `metadata` of a pod template.
#[derive(Clone)]
struct Template(Value);

impl Template {
    fn new(labels: Value, annotations: Value) -> Self {
        Self(Value::from_iter([("labels", labels), ("annotations", annotations)]))
    }

    fn label(mut self, key: &str, value: &str) -> Self {
        self.0["labels"][key] = value.into();
        self
    }

    fn owner(mut self, kind: &str, name: &str, uid: &str) -> Self {
        self.0["ownerReferences"] = json!([{"kind": kind, "name": name, "uid": uid, "controller": true}]);
        self
    }

    fn job(&self, name: &str, uid: &str) -> Self {
        let labelled = self.clone().label("batch.kubernetes.io/job-name", name);
        labelled.label("batch.kubernetes.io/controller-uid", uid).owner("Job", name, uid)
    }
}

impl Cluster {
    fn new(nodes: usize) -> Self {
        let node = |number| {
            let status = json!({"allocatable": {"cpu": 1, "pods": 9}, "conditions": [{"type": "Ready", "status": "True"}]});
            convert::<wire::Node>(&json!({"metadata": {"name": format!("n{number}")}, "status": status}))
                .event
        };
        Self {
            scheduler: Scheduler::new(&bayplan_plugins::registry(), Settings::default()).unwrap(),
            pods: BTreeMap::new(),
            events: (0..nodes).map(node).chain(Channel::ALL.map(Event::Synced)).collect(),
        }
    }

    fn create(&mut self, template: &Template, names: &str) -> &mut Self {
        for name in names.split(' ') {
            let containers = json!([{"resources": {"requests": {"cpu": 1}}}]);
            let pod = json!({"metadata": template.0, "spec": {"schedulerName": "bayplan", "containers": containers}});
            self.pods.insert(name.to_owned(), pod);
            self.edit(name, |pod| {
                for (key, value) in [("namespace", "team"), ("name", name), ("uid", name)] {
                    pod["metadata"][key] = value.into();
                }
            });
        }
        self
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Value)) {
        let pod = self.pods.get_mut(name).unwrap();
        edit(pod);
        self.events.push(convert::<wire::Pod>(pod).event);
    }

    fn end(&mut self, names: &str, phase: &str) -> &mut Self {
        names.split(' ').for_each(|name| self.edit(name, |pod| pod["status"] = json!({"phase": phase})));
        self
    }

    fn delete(&mut self, names: &str) -> &mut Self {
        self.events.extend(names.split(' ').map(|name| Event::PodGone(name.into())));
        self
    }

    /// The pods that start, sorted.
    fn settle(&mut self) -> String {
        let mut started = Vec::new();
        while !self.events.is_empty() {
            let mut actions = Vec::new();
            self.scheduler.step(SystemTime::UNIX_EPOCH, std::mem::take(&mut self.events), &mut actions);
            for action in actions {
                let Action::Bind(binding) = action else { continue };
                let (name, node) = (binding.pod().name.to_string(), binding.node().to_string());
                self.events.push(binding.finish(Ok(())));
                self.edit(&name, |pod| pod["spec"]["nodeName"] = node.into());
                started.push(name);
            }
        }
        started.sort();
        started.join(" ")
    }
}

#[test]
fn a_job_starts_whole_ends_with_a_short_wave_and_owes_nothing_to_its_namesake() {
    let (mut cluster, template) = (Cluster::new(3), Template::new(json!({}), json!({MIN: "3"})));
    let (job, namesake) = (template.job("train", "1"), template.job("train", "2"));
    assert_eq!(cluster.create(&job, "a0 a1").settle(), "");
    assert_eq!(cluster.create(&job, "a2").settle(), "a0 a1 a2");
    assert_eq!(cluster.end("a0 a1 a2", "Succeeded").create(&job, "a3").settle(), "a3");
    assert_eq!(cluster.end("a3", "Succeeded").create(&namesake, "b0 b1").settle(), "");
    assert_eq!(cluster.create(&namesake, "b2").settle(), "b0 b1 b2");
}

#[test]
fn each_run_of_a_cron_job_is_a_gang() {
    let named = json!({MIN: "2", BY: "batch.kubernetes.io/controller-uid"});
    for template in
        [Template::new(json!({}), json!({MIN: "2"})), Template::new(json!({GANG: "nightly"}), named)]
    {
        let mut cluster = Cluster::new(3);
        assert_eq!(cluster.create(&template.job("nightly-1", "1"), "a0 a1").settle(), "a0 a1");
        assert_eq!(cluster.create(&template.job("nightly-2", "2"), "b0 b1").settle(), "");
        assert_eq!(cluster.end("a0", "Succeeded").settle(), "b0 b1");
    }
}

#[test]
fn the_jobs_of_a_job_set_start_together_at_each_restart() {
    const NAME: &str = "jobset.sigs.k8s.io/jobset-name";
    const ATTEMPT: &str = "jobset.sigs.k8s.io/restart-attempt";
    let job = |role: &str, attempt: &str| {
        let annotations =
            json!({"bayplan.io/min-role-members": "launcher=1,worker=2", BY: format!("{NAME},{ATTEMPT}")});
        let template = Template::new(json!({GANG: "train", "bayplan.io/role": role}), annotations);
        template
            .label(NAME, "train")
            .label(ATTEMPT, attempt)
            .job(&format!("train-{role}-0"), &[role, attempt].concat())
    };
    let mut cluster = Cluster::new(6);
    assert_eq!(cluster.create(&job("worker", "0"), "w0 w1").settle(), "");
    assert_eq!(cluster.create(&job("launcher", "0"), "l").settle(), "l w0 w1");
    // The first attempt's launcher has not gone yet, and is no launcher of the second.
    assert_eq!(cluster.end("w0", "Failed").create(&job("worker", "1"), "x0 x1").settle(), "");
    assert_eq!(cluster.create(&job("launcher", "1"), "m").settle(), "m x0 x1");
}

#[test]
fn each_group_of_a_leader_worker_set_is_a_gang() {
    const INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
    const REVISION: &str = "leaderworkerset.sigs.k8s.io/template-revision-hash";
    let template =
        Template::new(json!({GANG: "serve"}), json!({MIN: "3", BY: format!("{INDEX},{REVISION}")}));
    // One StatefulSet has all the leaders, and each group has another for its workers.
    let pods = |group, set| {
        template.clone().label(INDEX, group).label(REVISION, "r1").owner("StatefulSet", set, set)
    };
    let mut cluster = Cluster::new(5);
    assert_eq!(cluster.create(&pods("0", "serve"), "a").create(&pods("1", "serve"), "b").settle(), "");
    assert_eq!(cluster.create(&pods("0", "serve-0"), "a1").settle(), "");
    assert_eq!(cluster.create(&pods("1", "serve-1"), "b1 b2").settle(), "b b1 b2");
    assert_eq!(cluster.create(&pods("0", "serve-0"), "a2").settle(), "");
    assert_eq!(cluster.delete("b b1 b2").settle(), "a a1 a2");
}

#[test]
fn each_revision_of_a_deployment_is_a_gang() {
    let template = Template::new(json!({"app": "web"}), json!({MIN: "2"}));
    let revision = |hash| template.clone().label("pod-template-hash", hash).owner("ReplicaSet", hash, hash);
    let mut cluster = Cluster::new(4);
    assert_eq!(cluster.create(&revision("old"), "a0 a1").settle(), "a0 a1");
    // With a surge below the minimum, the roll-out would stop here.
    assert_eq!(cluster.create(&revision("new"), "b0").settle(), "");
    assert_eq!(cluster.create(&revision("new"), "b1").settle(), "b0 b1");
    assert_eq!(cluster.delete("a0").settle(), "");
    assert_eq!(cluster.delete("a1").create(&revision("new"), "b2 b3").settle(), "b2 b3");
}
