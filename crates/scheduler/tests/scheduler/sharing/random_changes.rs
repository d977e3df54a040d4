//! Random settings, and random things that happen to a cluster.

use std::num::{NonZeroU32, NonZeroUsize};

use bayplan_framework::model::{Lifecycle, Pod};
use bayplan_framework::profile::{Disabled, ProfileSpec};
use bayplan_framework::testing::Generator;
use bayplan_scheduler::{PartitionSettings, Settings};

use super::*;

const NAMESPACES: [&str; 3] = ["blue", "green", "b"];
const USERS: [&str; 3] = ["ada:staff", "bob:ops,staff", "eve"];
const PATHS: [&str; 6] = ["a", "a.x", "a.y", "b", "c", "v1"];
const DECLARED: [&str; 3] = ["v1", "v2", "v3"];
const SIZES: [&str; 4] = ["cpu=1", "cpu=1", "cpu=2", "cpu=1, nvidia.com/gpu=1"];
const RULES: [&str; 6] = [
    "provided",
    "provided+",
    "user+ under fixed=a+",
    "tag=namespace+",
    "fixed=b",
    "tag=namespace+ under tag=team+",
];

pub(super) struct RandomChanges {
    pub(super) random: Generator,
    /// Whether the cluster records enough for a fresh start to rebuild the same state. If not, pods of one
    /// application disagree, are relabelled as they run, and are bound with no charge on record.
    pub(super) is_reproducible: bool,
    pub(super) pods: usize,
}

impl RandomChanges {
    fn clauses(&mut self) -> String {
        let random = &mut self.random;
        let choices = [
            (2, format!("weight {}", random.below(4))),
            (4, format!("guaranteed cpu={}", random.below(5))),
            (3, format!("max cpu={}", 1 + random.below(8))),
            (8, format!("applications {}", 1 + random.below(3))),
            (6, format!("user {} cpu={}", random.pick(&["ada", "*"]), 1 + random.below(4))),
            (6, format!("group {} {}", random.pick(&["staff", "ops", "*"]), random.pick(&["cpu=3", "1"]))),
            (6, format!("offset {}", random.below(3))),
            (9, random.pick(&["priority-fence", "priority-last"]).to_owned()),
            (3, random.pick(&["fair", "fair", "fifo", "strict"]).to_owned()),
            (12, random.pick(&["namespaces blue b", "submit @staff", "closed"]).to_owned()),
        ];
        let chosen = choices.into_iter().filter(|(odds, _)| random.one_in(*odds));
        chosen.map(|(_, clause)| clause).collect::<Vec<_>>().join("; ")
    }

    fn partition(&mut self, name: &str) -> PartitionSettings {
        let mut tree = Vec::new();
        if !self.random.one_in(6) {
            for path in PATHS {
                let clauses = self.clauses();
                tree.extend((!self.random.one_in(4)).then(|| format!("{path}: {clauses}")));
            }
        }
        if self.random.one_in(2) {
            let template = self.clauses().replace("; ", "; template ");
            let clauses = self.random.pick(&["", "max cpu=12", "user * cpu=5", "group staff cpu=6", "fair"]);
            tree.push(format!(
                "root: {clauses}; {}{template}",
                if template.is_empty() { "" } else { "template " }
            ));
        }
        let mut made = partition(name, &tree);
        if self.random.one_in(3) {
            made.placement = (0..=self.random.below(3)).map(|_| rule(self.random.pick(&RULES))).collect();
        }
        made
    }

    pub(super) fn settings(&mut self) -> Settings {
        let mut settings = queues(&[]);
        // A reservation would keep waiting pods from room that they fit, which the checks take for a fault.
        settings.reservations.enabled = false;
        settings.partitions = vec![self.partition("default")];
        if self.random.one_in(2) {
            settings.partitions.push(self.partition("edge"));
        }
        if self.random.one_in(4) {
            settings.node_selector = ["pool:main", "pool:edge"].map(|label| label.parse().unwrap()).into();
        }
        if self.random.one_in(4) {
            settings.profiles.push(ProfileSpec::new("other"));
        }
        if self.random.one_in(4) {
            settings.profiles[0].multi_point.disabled = Disabled::Named(vec!["ImageLocality".into()]);
        }
        if self.random.one_in(3) {
            settings.max_binds_in_flight = NonZeroUsize::MIN;
        }
        if !self.is_reproducible && self.random.one_in(3) {
            settings.fairness_half_life = Some(std::time::Duration::from_mins(1));
        }
        settings
    }

    /// Gives a pod a queue, a partition and an application to ask for.
    fn label(&mut self, mut job: TestPod) -> TestPod {
        let (random, submission) = (&mut self.random, &mut job.submission);
        let names = if random.one_in(4) { &DECLARED[..] } else { &PATHS };
        submission.queue = (!random.one_in(3)).then(|| random.pick(names).into());
        submission.partition = random.one_in(5).then(|| "edge".into());
        let Pod { namespace, shape, name, node, .. } = &*submission.pod;
        let alone = node.as_ref().map(|_| name);
        let asks = format!(
            "{:?}",
            (
                &submission.queue,
                &submission.partition,
                &submission.user,
                namespace,
                &shape.scheduler_name,
                alone
            )
        );
        let id = format!("{}{}", random.below(2), if self.is_reproducible { &asks } else { "" });
        submission.application = random.one_in(2).then(|| id.into());
        job
    }

    fn job(&mut self) -> TestPod {
        self.pods += 1;
        let random = &mut self.random;
        let mut made = job(&format!("p{}", self.pods), random.pick(&SIZES));
        made = made
            .namespace(random.pick(&NAMESPACES))
            .user(random.pick(&USERS))
            .priority(random.pick(&[0, 0, 0, 1]));
        if random.one_in(8) {
            made = made.foreign();
        }
        if random.one_in(10) {
            made = made.on(&random.node_name(6));
            if self.is_reproducible || random.one_in(2) {
                made = made.charged(random.pick(&["default", "default", "edge"]), random.pick(&PATHS));
            }
        }
        self.label(made)
    }

    pub(super) fn node(&mut self, cluster: &mut TestCluster) {
        let random = &mut self.random;
        let made = node(&random.node_name(6), random.pick(&["cpu=2", "cpu=4", "cpu=4, nvidia.com/gpu=2"]));
        let made = made.label("pool", random.pick(&["main", "main", "edge", "spare"]));
        cluster
            .node(made.edit(|node| (node.unschedulable, node.ready) = (random.one_in(6), !random.one_in(8))));
    }

    pub(super) fn change_something(&mut self, cluster: &mut TestCluster) {
        let random = &mut self.random;
        let some_pod = cluster
            .server
            .pods
            .values()
            .nth(random.below(cluster.server.pods.len()))
            .map(|stored| stored.pod.clone());
        let is_in_flight = |name: &str| cluster.bindings.iter().any(|binding| binding.pod().name == name);
        match (random.below(30), &some_pod) {
            (0..=2, _) => self.node(cluster),
            (3, _) => _ = cluster.remove_node(&random.node_name(6)),
            (4, _) => _ = cluster.reload(self.settings()),
            (5 | 6, _) => {
                cluster.tenant(random.pick(&NAMESPACES), |tenant| {
                    tenant.queue = random.one_in(4).then(|| random.pick(&PATHS).into());
                    tenant.partition = random.one_in(8).then(|| "edge".into());
                    tenant.tags = random.one_in(2).then_some(("team", "teams")).into_iter().collect();
                    tenant.max =
                        random.one_in(2).then(|| format!("cpu={}", random.below(5)).parse().unwrap());
                    tenant.guaranteed = random.one_in(4).then(|| "cpu=1".parse().unwrap());
                    tenant.max_applications = random.one_in(4).then_some(NonZeroU32::MIN);
                });
            }
            (7 | 8, _) => {
                let (name, parent) =
                    (random.pick(&DECLARED), random.one_in(3).then(|| random.pick(&DECLARED)));
                if random.one_in(4) {
                    cluster.set_queue(name, None);
                } else {
                    cluster.declare_queue(name, parent, &self.clauses());
                }
            }
            (9..=15, Some(pod)) => _ = cluster.delete(&pod.name),
            (16 | 17, Some(pod))
                if !self.is_reproducible || (pod.node.is_none() && !is_in_flight(&pod.name)) =>
            {
                cluster.edit_pod(&pod.name, |job| self.label(job));
            }
            (18, Some(pod)) if pod.node.is_some() => {
                cluster.edit_pod(&pod.name, |job| job.edit(|pod| pod.lifecycle = Lifecycle::Terminating));
            }
            (19, Some(pod)) => {
                let requests = job("", random.pick(&SIZES)).submission.pod.shape.requests.clone();
                cluster.edit_pod(&pod.name, |job| job.spec(|spec| spec.requests = requests));
            }
            _ => _ = cluster.submit(self.job()),
        }
    }
}
