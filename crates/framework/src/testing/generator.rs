use super::{HOSTNAME, NodeBuilder, PodBuilder, node, pod};
use crate::model::{
    Enforcement, HostPort, Image, LabelSelector, Name, NameRequirement, Namespace, NodeSelectorTerm,
    ObjectKey, ObjectKind, ObjectUpdate, Operator, PodAffinityTerm, PodSpec, Protocol, Requirement, Service,
    SpreadConstraint, Taint, TaintEffect, Toleration, Weighted,
};

const ZONE: &str = "topology.kubernetes.io/zone";
const NAMESPACES: [&str; 3] = ["default", "blue", "green"];
const APPS: [&str; 4] = ["web", "db", "cache", "etl"];
const DISKS: [&str; 3] = ["ssd", "hdd", "nvme"];
const IMAGES: [(&str, u64); 3] = [("big:1", 900 << 20), ("medium:1", 300 << 20), ("small:1", 30 << 20)];

/// Random nodes, pods and objects that between them use every feature. Within one release, a seed repeats them.
#[derive(Clone, Debug)]
pub struct Generator(fastrand::Rng);

impl Generator {
    /// A generator at the start of the sequence of `seed`.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A number below `limit`, or zero if there is none.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit.max(1))
    }

    /// True once in `odds` times.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    /// One of `choices`, which must not be empty.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Usually nothing, else one or two.
    fn few<T>(&mut self, odds: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let count = if self.one_in(odds) { self.pick(&[1, 1, 2]) } else { 0 };
        (0..count).map(|_| make(self)).collect()
    }

    /// A node.
    pub fn node(&mut self, name: &str) -> NodeBuilder {
        let cpu = self.pick(&["3500m", "4", "8", "16"]);
        let memory = if self.one_in(25) { "900Ti" } else { self.pick(&["7500Mi", "16Gi", "33G", "0"]) };
        let (gpus, pods) = (self.pick(&[0, 0, 2, 8]), self.pick(&[3, 110, 110]));
        let mut made = node(name, &format!("cpu={cpu}, memory={memory}, nvidia.com/gpu={gpus}, pods={pods}"));
        let (rack, generation) = (self.0.u8(..40).to_string(), self.0.u8(1..6).to_string());
        let labels = [
            (ZONE, self.pick(&["a", "b", "c"])),
            ("disk", self.pick(&DISKS)),
            ("rack", &rack),
            ("gen", &generation),
        ];
        for (key, value) in labels {
            made = if self.one_in(10) { made } else { made.label(key, value) };
        }
        let effects = [TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule, TaintEffect::NoExecute];
        made.edit(|node| {
            node.taints = self.few(4, |random| {
                Taint::new(random.pick(&["team", "spot"]), random.pick(&["x", "y"]), random.pick(&effects))
            });
            node.images = self
                .few(2, |random| random.pick(&IMAGES))
                .into_iter()
                .map(|(name, bytes)| Image { name: name.into(), bytes })
                .collect();
            node.unschedulable = self.one_in(20);
        })
    }

    /// A pod with no name or labels yet, which may name the nodes of [`node_name`](Self::node_name).
    pub fn shape(&mut self, nodes: usize) -> PodBuilder {
        let cpu = self.pick(&["0", "50m", "250m", "700m", "1", "2500m", "6"]);
        let memory =
            if self.one_in(25) { "100Ti" } else { self.pick(&["0", "64Mi", "500M", "1536Mi", "12Gi"]) };
        let gpus = self.pick(&[0, 0, 0, 0, 1, 4]);
        let made = pod("", &format!("cpu={cpu}, memory={memory}, nvidia.com/gpu={gpus}"))
            .namespace(self.pick(&NAMESPACES));
        made.priority(self.pick(&[0, 0, 5, 9])).spec(|spec| {
            self.add_node_constraints(spec, nodes);
            self.add_pod_constraints(spec);
        })
    }

    /// A pod of this shape, with labels that selectors look for and one that is its own.
    pub fn labelled(&mut self, shape: PodBuilder, name: &str) -> PodBuilder {
        let named = shape.edit(|pod| (pod.uid, pod.name) = (name.into(), name.into()));
        named.label("app", self.pick(&APPS)).label("index", name)
    }

    /// A change to a namespace or a Service.
    pub fn object(&mut self) -> ObjectUpdate {
        let (name, app) = (self.pick(&NAMESPACES), self.pick(&APPS));
        let (mut namespace, mut service) = (Namespace::default(), Service::default());
        namespace.labels = [("app", app)].into_iter().collect();
        service.selector = namespace.labels.clone();
        match self.0.u8(..4) {
            0 => ObjectUpdate::set(ObjectKey::global(name), namespace),
            1 => ObjectUpdate::remove(ObjectKind::of::<Service>(), ObjectKey::new(name, "service")),
            _ => ObjectUpdate::set(ObjectKey::new(name, "service"), service),
        }
    }

    fn add_node_constraints(&mut self, spec: &mut PodSpec, nodes: usize) {
        spec.node_affinity.selector =
            self.few(8, |random| Requirement::equals("disk", random.pick(&DISKS))).into_iter().collect();
        spec.node_affinity.required =
            Some(self.few(4, |random| random.node_term(nodes))).filter(|terms| !terms.is_empty());
        spec.node_affinity.preferred =
            self.few(4, |random| Weighted { weight: random.0.u8(1..=100), term: random.node_term(nodes) });
        spec.required_node = self.one_in(40).then(|| self.node_name(nodes));
        spec.tolerations = self.few(3, |random| {
            let [key, value] =
                [random.pick(&[Some("team"), Some("spot"), None]), random.pick(&[Some("x"), None])];
            Toleration::new(
                key.map(Into::into),
                value.map(Into::into),
                random.pick(&[None, Some(TaintEffect::NoSchedule)]),
            )
        });
        spec.host_ports = self.few(8, |random| HostPort {
            protocol: random.pick(&[Protocol::Tcp, Protocol::Udp]),
            port: random.pick(&[80, 81]),
            address: random.pick(&[None, Some("127.0.0.1"), Some("127.0.0.2")]).map(Into::into),
        });
        spec.images = self.few(1, |random| random.pick(&IMAGES).0.into());
    }

    fn add_pod_constraints(&mut self, spec: &mut PodSpec) {
        for side in [&mut spec.pod_affinity, &mut spec.pod_anti_affinity] {
            side.required = self.few(7, Self::pod_term);
            side.preferred =
                self.few(5, |random| Weighted { weight: random.0.u8(1..=100), term: random.pod_term() });
        }
        spec.spread = self.few(3, |random| {
            let enforcement = random.pick(&[Enforcement::DoNotSchedule, Enforcement::ScheduleAnyway]);
            let mut constraint =
                SpreadConstraint::new(random.key(), random.pick(&[1, 1, 2]), enforcement, random.selector());
            constraint.min_domains = random.pick(&[1, 1, 2, 4]);
            (constraint.honors_node_affinity, constraint.honors_taints) = (random.0.bool(), random.0.bool());
            constraint
        });
    }

    /// One of `n0`, `n1` and so on, in a cluster of `nodes` nodes.
    pub fn node_name(&mut self, nodes: usize) -> Name {
        format!("n{}", self.below(nodes)).into()
    }

    fn node_term(&mut self, nodes: usize) -> NodeSelectorTerm {
        let disks = vec![self.pick(&DISKS).into(), self.pick(&DISKS).into()];
        let requirements = [
            Requirement::new("disk", Operator::In(disks.clone())),
            Requirement::new("disk", Operator::NotIn(disks)),
            Requirement::new(ZONE, Operator::Exists),
            Requirement::new("disk", Operator::DoesNotExist),
            Requirement::new("gen", Operator::GreaterThan(2)),
            Requirement::new("gen", Operator::LessThan(4)),
        ];
        let names = self.few(6, |random| {
            random.pick(&[NameRequirement::Is, NameRequirement::IsNot])(random.node_name(nodes))
        });
        NodeSelectorTerm {
            labels: self.few(1, |random| random.pick(&requirements)).into_iter().collect(),
            names,
        }
    }

    fn key(&mut self) -> &'static str {
        self.pick(&[ZONE, HOSTNAME, HOSTNAME, "rack"])
    }

    fn selector(&mut self) -> LabelSelector {
        let apps = vec![self.pick(&APPS).into(), self.pick(&APPS).into()];
        match self.0.u8(..12) {
            0 => LabelSelector::default(),
            1 => LabelSelector::nothing(),
            2 => [Requirement::new("app", Operator::NotIn(apps))].into_iter().collect(),
            3 | 4 => [Requirement::new("app", Operator::In(apps))].into_iter().collect(),
            _ => [Requirement::equals("app", self.pick(&APPS))].into_iter().collect(),
        }
    }

    fn pod_term(&mut self) -> PodAffinityTerm {
        let mut term = PodAffinityTerm::new(
            self.selector(),
            self.few(1, |random| random.pick(&NAMESPACES).into()),
            self.key(),
        );
        term.namespace_selector = self.one_in(3).then(|| self.selector());
        term
    }
}
