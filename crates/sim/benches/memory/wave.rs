//! One tenant's objects. No name, label, taint, image, resource or shape of one wave recurs in another.

use bayplan_kubernetes::{Convert, Converter, wire};
use serde_json::{Value, json};

use crate::live::{Live, UNBINDABLE};

pub(super) struct Wave(pub(super) u32);

impl Wave {
    /// Its nodes and other objects, and the pods that come first.
    pub(super) fn arrive(&self, live: &mut Live) {
        self.objects(live, true);
        self.first_pods().into_iter().for_each(|pod| live.put_pod(pod));
    }

    /// The pods that find the nodes full.
    pub(super) fn add_late_pods(&self, live: &mut Live) {
        live.put_pod(self.pod("urgent", 4, json!({"spec": {"priority": 1000 + self.0}})));
        live.put_pod(self.pod("large", 7, json!({})));
    }

    /// Some pods end, and are kept.
    pub(super) fn end_some_pods(&self, live: &mut Live) {
        for (role, phase) in [("gang-0", wire::Phase::Succeeded), ("volcano-0", wire::Phase::Failed)] {
            live.edit_pod(&self.name(role), |pod| pod.status.phase = phase);
        }
        let now = live.now;
        live.edit_pod(&self.name("web-0"), |pod| {
            pod.metadata.deletion_timestamp = Some(wire::Time::Valid(now));
        });
    }

    /// Every other wave loses its nodes before its pods.
    pub(super) fn leave(&self, live: &mut Live) {
        if self.0.is_multiple_of(2) {
            self.objects(live, false);
        }
        let of_wave = live.pods.keys().filter(|uid| uid.starts_with(&self.name(""))).cloned();
        of_wave.collect::<Vec<_>>().iter().for_each(|uid| live.delete_pod(uid));
        self.objects(live, false);
    }

    fn name(&self, what: &str) -> String {
        format!("w{:06}-{what}", self.0)
    }

    fn key(&self, what: &str) -> String {
        format!("example.com/{}", self.name(what))
    }

    fn selector(&self, role: &str) -> Value {
        json!({"matchLabels": {self.key("role"): self.name(role)}})
    }

    fn objects(&self, live: &mut Live, exist: bool) {
        fn set<T: Convert>(live: &mut Live, exists: bool, object: &Value) {
            if exists {
                live.put::<T>(object);
            } else {
                live.unsent.push(Converter::removal::<T>(T::deserialize(object).unwrap().meta()));
            }
        }
        for node in ["a", "b"] {
            set::<wire::Node>(live, exist, &self.node(node));
        }
        let quota =
            json!({"yunikorn.apache.org/namespace.quota": json!({self.key("device"): 100}).to_string()});
        let labels = json!({self.key("team"): self.name("team")});
        let namespace =
            json!({"metadata": {"name": self.name("ns"), "labels": labels, "annotations": quota}});
        set::<wire::Namespace>(live, exist, &namespace);
        let queue = json!({"metadata": {"name": self.name("queue")}, "spec": {"capability": {"cpu": 3}}});
        set::<wire::Queue>(live, exist, &queue);

        let object = |name, spec| json!({"metadata": {"name": self.name(name), "namespace": self.name("ns")}, "spec": spec});
        let web = self.selector("web");
        set::<wire::Service>(live, exist, &object("service", json!({"selector": web["matchLabels"]})));
        set::<wire::ReplicaSet>(live, exist, &object("set", json!({"selector": web})));
        set::<wire::PodDisruptionBudget>(live, exist, &object("budget", json!({"selector": web})));
        let group = json!({"minMember": 2, "queue": self.name("queue"), "minResources": {"cpu": 2}});
        set::<wire::VolcanoPodGroup>(live, exist, &object("group", group));
    }

    fn node(&self, which: &str) -> Value {
        let name = self.name(which);
        let labels = json!({
            "kubernetes.io/hostname": name, "pool": self.name("pool"),
            self.key("rack"): self.name("rack"), self.key("slot"): name,
        });
        json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": [
                {"key": self.key("taint"), "value": name, "effect": "NoSchedule"},
                {"key": self.key(which), "effect": "PreferNoSchedule"},
            ]},
            "status": {
                "allocatable": {"cpu": 8, "memory": "64Gi", "pods": 110, self.key("device"): 64},
                "conditions": [{"type": "Ready", "status": "True"}],
                "images": [{"names": [format!("{}:1", self.key("image"))], "sizeBytes": 1 << 29}],
            },
        })
    }

    fn first_pods(&self) -> Vec<Value> {
        let term = |key, role| json!({"topologyKey": self.key(key), "labelSelector": self.selector(role)});
        let web = json!({
            "metadata": {"ownerReferences": [
                {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name("set"), "controller": true},
            ]},
            "spec": {"affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("slot", "web")]},
                "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 1, "podAffinityTerm": term("rack", "gang")},
                ]},
            }},
        });
        let spread = json!({"spec": {"topologySpreadConstraints": [{
            "maxSkew": 1, "topologyKey": self.key("slot"), "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": self.selector("filler"),
        }]}});
        let labelled = |key: &str, value: &str| json!({"metadata": {"labels": {key: self.name(value)}}});
        let gang = |name| {
            let annotations =
                json!({"bayplan.io/min-members": "2", "bayplan.io/topology-required": self.key("rack")});
            json!({"metadata": {"labels": {"bayplan.io/gang": self.name(name)}, "annotations": annotations}})
        };
        let volcano =
            json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": self.name("group")}}});
        let groups = json!([{
            "name": self.name("tasks"), "minMember": 2, "minResource": {"cpu": 1},
            "tolerations": [{"key": self.key("taint"), "operator": "Exists"}],
        }]);
        let driver = json!({"metadata": {"labels": {"applicationId": self.name("app")}, "annotations": {
            "yunikorn.apache.org/task-groups": groups.to_string(),
            "yunikorn.apache.org/task-group-name": self.name("tasks"),
        }}});
        let mut ported = self.pod("ported", 0, labelled("bayplan.io/application", "ported"));
        ported["spec"]["containers"][0]["ports"] = json!([{"hostPort": 1 + self.0 % 65_535}]);

        let mut pods = vec![
            ported,
            self.pod("driver", 1, driver),
            self.pod("lonely", 1, gang("incomplete")),
            self.pod("excess", 4, labelled("bayplan.io/queue", "queue")),
            self.pod("lost", 1, labelled("bayplan.io/queue", "missing")),
            self.pod("astray", 1, labelled("bayplan.io/partition", "missing")),
            self.pod("refused", 0, labelled(UNBINDABLE, "yes")),
            self.pod("giant", 99, json!({})),
            self.pod("gated", 1, json!({"spec": {"schedulingGates": [{"name": self.key("gate")}]}})),
            self.pod("malformed", 1, json!({"metadata": {"annotations": {"bayplan.io/max-runtime": self.name("x")}}})),
            self.pod("stranger", 1, json!({"spec": {"schedulerName": self.name("scheduler")}})),
            self.pod("foreign", 0, json!({"spec": {"schedulerName": self.name("scheduler"), "nodeName": self.name("a")}})),
            self.pod("orphan", 1, json!({
                "metadata": {"annotations": {
                    "bayplan.io/charged-partition": self.name("partition"), "bayplan.io/charged-queue": self.name("old"),
                }},
                "spec": {"nodeName": self.name("gone")},
            })),
        ];
        for (role, cpu, more) in
            [("web", 1, web), ("gang", 1, gang("whole")), ("volcano", 1, volcano), ("filler", 3, spread)]
        {
            pods.extend((0..2).map(|index| self.pod(&format!("{role}-{index}"), cpu, more.clone())));
        }
        pods
    }

    fn pod(&self, name: &str, cpu: u32, more: Value) -> Value {
        let role = name.split('-').next().unwrap();
        let user = json!({"user": self.name("user"), "groups": [self.name("group")]});
        let mut pod = json!({
            "metadata": {
                "name": self.name(name), "namespace": self.name("ns"),
                "labels": {self.key("role"): self.name(role)},
                "annotations": {"yunikorn.apache.org/user.info": user.to_string()},
            },
            "spec": {
                "nodeSelector": {self.key("rack"): self.name("rack")},
                "tolerations": [{"key": self.key("taint"), "operator": "Exists"}],
                "containers": [{
                    "image": format!("{}:1", self.key("image")),
                    "resources": {"requests": {"cpu": cpu, "memory": 1000 + self.0, self.key("device"): 1}},
                }],
            },
        });
        merge(&mut pod, more);
        pod
    }
}

fn merge(into: &mut Value, more: Value) {
    match more {
        Value::Object(fields) => fields.into_iter().for_each(|(key, value)| merge(&mut into[key], value)),
        other => *into = other,
    }
}
