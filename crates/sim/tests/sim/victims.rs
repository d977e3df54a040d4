//! Who is evicted, natively and under the files of Volcano and YuniKorn.

use bayplan_sim::{Report, Trimmer};
use serde_json::{Value, json};

use crate::{configured, finish, places, why};

const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
const YUNIKORN: &str = "partitions: [{name: default, placementrules: [{name: tag, value: namespace, create: true}], \
                        queues: [{name: root, submitacl: '*'}]}]";
const GUARANTEES: &str = "[queues.a]\nguaranteed = { cpu = 1 }\n[queues.b]\nguaranteed = { cpu = 4 }\n";

/// Volcano's file, with one tier.
fn volcano(action: &str) -> String {
    format!(
        "actions: allocate, {action}\ntiers: [{{plugins: [{{name: priority}}, {{name: gang}}, {{name: capacity}}]}}]"
    )
}

/// An object that is being written.
#[derive(Clone)]
struct Object(Value);

impl Object {
    fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
    }

    /// Sets the field at a path such as `spec.priority`.
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.0, |object, key| &mut object[key]) = value.into();
        self
    }

    fn on(self, node: &str) -> Self {
        self.with("spec.nodeName", node)
    }

    fn labelled(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    fn annotated(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    fn in_queue(self, queue: &str) -> Self {
        self.labelled("bayplan.io/queue", queue)
    }

    fn in_group(self, group: &str) -> Self {
        self.annotated("scheduling.k8s.io/group-name", group)
    }

    fn controlled_by(self, kind: &str, name: &str) -> Self {
        self.with("metadata.ownerReferences", json!([{"kind": kind, "name": name, "controller": true}]))
    }
}

fn node(name: &str, cpu: u32) -> Object {
    Object::new("v1", "Node", name).with("status.capacity.cpu", cpu)
}

fn pod(name: &str, cpu: u32) -> Object {
    Object::new("v1", "Pod", name).with("spec.containers", json!([{"resources": {"requests": {"cpu": cpu}}}]))
}

/// Pods of one CPU.
fn pods(stem: &str, count: usize) -> impl Iterator<Item = Object> {
    (0..count).map(move |number| pod(&format!("{stem}{number}"), 1))
}

fn group(name: &str, min_member: u32) -> Object {
    Object::new(VOLCANO, "PodGroup", name).with("spec.minMember", min_member)
}

fn queue(name: &str, deserved: u32) -> Object {
    Object::new(VOLCANO, "Queue", name).with("spec.deserved.cpu", deserved)
}

fn class(name: &str, value: i32) -> Object {
    Object::new("scheduling.k8s.io/v1", "PriorityClass", name).with("value", value)
}

fn run(config: &str, objects: impl IntoIterator<Item = Object>) -> Report {
    let documents: Vec<_> = objects.into_iter().map(|object| object.0.to_string()).collect();
    finish(configured(config), documents.join("\n---\n")).unwrap()
}

/// The names of the victims, in alphabetical order and without their numbers.
fn victims(config: &str, objects: impl IntoIterator<Item = Object>) -> String {
    let report = run(config, objects);
    let mut names: Vec<_> =
        report.evicted.iter().map(|pod| pod.name.trim_end_matches(char::is_numeric)).collect();
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn volcanos_preempt_spares_kube_system() {
    let objects = |namespace| {
        [
            node("n", 4),
            pod("dns", 4).on("n").with("metadata.namespace", namespace),
            pod("p", 4).with("spec.priority", 9),
        ]
    };
    assert_eq!(victims(&volcano("preempt"), objects("kube-system")), "");
    assert_eq!(victims(&volcano("preempt"), objects("team")), "dns");
    assert_eq!(victims("", objects("kube-system")), "dns");
}

#[test]
fn a_spared_namespace_is_safe_from_reclaim_too() {
    let objects = || [node("n", 4), pod("guest", 4).on("n").in_queue("a"), pod("owner", 4).in_queue("b")];
    assert_eq!(victims(GUARANTEES, objects()), "guest");
    assert_eq!(victims(&format!("{GUARANTEES}[preemption]\nspared-namespaces = ['default']"), objects()), "");
}

#[test]
fn volcanos_preempt_takes_spare_members_and_only_gangpreempt_a_whole_gang() {
    let objects = |min_member| {
        let members = pods("train", 4).map(|pod| pod.on("n").in_group("train"));
        members.chain([node("n", 4), group("train", min_member), pod("p", 1).with("spec.priority", 9)])
    };
    assert_eq!(victims(&volcano("preempt"), objects(4)), "");
    assert_eq!(victims(&volcano("preempt"), objects(3)), "train");
    assert_eq!(victims(&volcano("gangpreempt"), objects(4)), "train train train train");
}

#[test]
fn reclaim_ends_only_the_gangs_that_it_is_let_to() {
    for (ended, expected) in [("any", ["one", "two two"]), ("single-pods", ["one", ""]), ("none", ["", ""])] {
        let config = format!("{GUARANTEES}[preemption]\nreclaim-ends-gangs = '{ended}'");
        let one = vec![group("g", 1), pod("one", 2).on("n").in_group("g").in_queue("a")];
        let two = pods("two", 2)
            .map(|pod| pod.on("n").in_group("g").in_queue("a"))
            .chain([group("g", 2)])
            .collect();
        let taken = [one, two].map(|gang| {
            victims(&config, gang.into_iter().chain([node("n", 2), pod("owner", 2).in_queue("b")]))
        });
        assert_eq!(taken, expected, "{ended}");
    }
}

#[test]
fn a_groups_class_counts_in_manifests_and_in_a_snapshot() {
    let objects = || {
        [
            node("n", 4),
            class("high", 1000),
            group("spark", 1).with("spec.priorityClassName", "high"),
            pod("driver", 4).on("n").in_group("spark"),
            pod("minor", 4).with("spec.priority", 10),
        ]
    };
    assert_eq!(victims(&volcano("gangpreempt"), objects()), "");
    assert_eq!(victims("[gangs]\npriority-classes = false", objects()), "driver");

    let trimmer = Trimmer::new(&bayplan_framework::plugin::Needs::default());
    let saved = objects().map(|Object(object)| {
        let kind = trimmer.kinds().iter().find(|saved| object["kind"] == saved.kind).unwrap();
        Object(kind.trim(object["apiVersion"].as_str().unwrap(), &object).unwrap())
    });
    assert_eq!(victims("", saved), "");

    let report = run("", objects().into_iter().filter(|object| object.0["kind"] != "PriorityClass"));
    assert_eq!(report.evicted.len(), 1);
    assert!(
        report.warnings.iter().any(|text| text.starts_with("PriorityClass \"high\" is not in the input"))
    );
}

#[test]
fn a_group_that_names_a_system_class_is_not_system_critical() {
    let objects = |consent| {
        [
            node("n", 4),
            pod("other", 4).on("n").annotated("bayplan.io/preemptable", consent),
            group("g", 1).with("spec.priorityClassName", "system-node-critical"),
            pod("p", 4).in_group("g"),
        ]
    };
    assert_eq!([victims("", objects("true")), victims("", objects("false"))], ["other", ""]);
}

/// To evict the driver would take one victim, and to evict executors two.
fn spark(driver: Object, executor: impl Fn(Object) -> Object) -> Vec<Object> {
    let executors = pods("executor", 4).map(|pod| executor(pod.on("large").in_queue("a")));
    let driver = [node("small", 2), node("large", 4), driver.on("small").in_queue("a")];
    driver.into_iter().chain(executors).chain([pod("owner", 2).in_queue("b")]).collect()
}

#[test]
fn a_pod_that_owns_others_goes_after_them() {
    assert_eq!(victims(GUARANTEES, spark(pod("driver", 2), |pod| pod)), "driver");
    for (uid, reference) in [("", ""), ("u", "u"), ("u", ""), ("", "u")] {
        let owners = json!([{"apiVersion": "v1", "kind": "Pod", "name": "driver", "uid": reference}]);
        let objects = spark(pod("driver", 2).with("metadata.uid", uid), |pod| {
            pod.with("metadata.ownerReferences", owners.clone())
        });
        assert_eq!(victims(GUARANTEES, objects), "executor executor", "{uid:?} {reference:?}");
    }
}

#[test]
fn so_does_the_first_pod_of_an_application() {
    let of_application = |pod: Object| pod.labelled("yunikorn.apache.org/app-id", "spark");
    let mut objects = spark(of_application(pod("driver", 2)), of_application);
    assert_eq!(victims(GUARANTEES, objects.clone()), "executor executor");

    // It is the first by its age, wherever a list has it.
    let driver = objects.remove(2).with("metadata.creationTimestamp", "2026-01-01T00:00:00Z");
    assert_eq!(victims(GUARANTEES, objects.into_iter().chain([driver])), "executor executor");
}

#[test]
fn reclaim_takes_from_the_volcano_queue_of_lower_priority_whatever_its_pods_have() {
    for (low, high) in [("a", "b"), ("b", "a")] {
        let queues = [
            queue(low, 1).with("spec.priority", 1),
            queue(high, 1).with("spec.priority", 100),
            queue("c", 1),
        ];
        let running = [(low, 50), (high, 0)].into_iter().flat_map(|(queue, priority)| {
            pods(queue, 2).map(move |pod| pod.on("n").in_queue(queue).with("spec.priority", priority))
        });
        let objects = running.chain(queues).chain([node("n", 4), pod("owner", 1).in_queue("c")]);
        assert_eq!(victims(&volcano("reclaim"), objects), low);
    }
}

#[test]
fn a_budget_with_an_empty_selector_covers_its_namespace_and_one_with_none_covers_nothing() {
    let taken = |spec: Value, wanted| {
        let budget = Object::new("policy/v1", "PodDisruptionBudget", "pdb").with("spec", spec);
        let guests = pods("guest", 4).map(|pod| pod.on("n").in_queue("a"));
        let owners = pods("owner", wanted).map(|pod| pod.in_queue("b").with("metadata.namespace", "other"));
        run(GUARANTEES, guests.chain(owners).chain([node("n", 4), budget])).evicted.len()
    };
    assert_eq!(taken(json!({"selector": {}, "minAvailable": 4}), 3), 0);
    assert_eq!(taken(json!({"selector": {}, "minAvailable": 3}), 3), 1);
    assert_eq!(taken(json!({"selector": {}, "maxUnavailable": "50%"}), 3), 2);
    assert_eq!(taken(json!({"minAvailable": 4}), 3), 3);
}

#[test]
fn a_volcano_group_counts_the_successes_of_every_job() {
    let objects = |phase| {
        let done = pods("train", 2).map(move |pod| {
            pod.on("n").in_group("flow").controlled_by("Job", "train").with("status.phase", phase)
        });
        done.chain([
            node("n", 4),
            group("flow", 2),
            pod("export", 1).in_group("flow").controlled_by("Job", "export"),
        ])
    };
    assert_eq!(places(&run("", objects("Succeeded"))), "export@n");
    assert!(why(&run("", objects("Failed")), "export").contains("has 1 of the 2 members"));
}

#[test]
fn a_role_with_no_name_counts_the_pods_that_name_none() {
    let objects = |nameless, named| {
        let group = group("g", 3).with("spec.minTaskMember", json!({"": 2, "ps": 1}));
        let named = pods("ps", named).map(|pod| pod.annotated("volcano.sh/task-spec", "ps"));
        pods("plain", nameless).chain(named).map(|pod| pod.in_group("g")).chain([node("n", 4), group])
    };
    assert_eq!(places(&run("", objects(2, 1))), "plain0@n plain1@n ps0@n");
    let short = run("", objects(1, 2));
    assert!(why(&short, "ps0").contains("has 1 of the 2 members with no role"), "{short}");
}

#[test]
fn so_does_a_task_group_with_an_empty_name() {
    let groups = json!([{"name": "", "minMember": 2, "minResource": {"cpu": 1}}]).to_string();
    let objects = |cpu| {
        let members = pods("p", 2).map(|pod| pod.annotated("yunikorn.apache.org/task-groups", &groups));
        members.chain([node("n", cpu)])
    };
    assert_eq!(places(&run(YUNIKORN, objects(2))), "p0@n p1@n");
    assert_eq!(places(&run(YUNIKORN, objects(1))), "p0@- p1@-");
}

#[test]
fn a_volcano_job_of_one_pod_is_a_single_pod_though_it_has_a_role() {
    let job = group("g", 1).with("spec.minTaskMember.main", 1);
    let member = pod("one", 2).on("n").in_group("g").annotated("volcano.sh/task-spec", "main").in_queue("a");
    let config = format!("{GUARANTEES}[preemption]\nreclaim-ends-gangs = 'single-pods'");
    assert_eq!(victims(&config, [node("n", 2), job, member, pod("owner", 2).in_queue("b")]), "one");
}
