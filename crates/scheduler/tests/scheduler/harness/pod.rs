//! Pods for tests, built with methods or from clauses such as `cpu=1; queue a; priority 5`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{
    ControllerKind, ControllerRef, Pod, PodAffinityTerm, PodSpec, PreemptionPolicy, Requirement, Toleration,
};
use bayplan_framework::testing::{HOSTNAME, PodBuilder, pod};
use bayplan_objects::User;
use bayplan_scheduler::{Charge, Consent, GangKey, GangKind, GangSpec, Membership, Submission};

use super::settings::{clauses, seconds};

#[derive(Clone, Debug)]
pub(crate) struct TestPod {
    pub(crate) submission: Submission,
    pub(super) behaviour: Behaviour,
}

/// What the cluster will do with a pod. The scheduler is not told.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Behaviour {
    /// Without this, it runs for ever.
    pub(super) run_time: Option<Duration>,
    /// It stays after its grace period.
    pub(super) gets_stuck: bool,
    /// How many attempts to evict it fail.
    pub(super) failing_evictions: usize,
}

impl From<Submission> for TestPod {
    fn from(submission: Submission) -> Self {
        Self { submission, behaviour: Behaviour::default() }
    }
}

impl From<Arc<Pod>> for TestPod {
    fn from(pod: Arc<Pod>) -> Self {
        Submission::new(pod).into()
    }
}

impl From<PodBuilder> for TestPod {
    fn from(pod: PodBuilder) -> Self {
        pod.build().into()
    }
}

impl TestPod {
    /// The first clause is what it requests. A time is in seconds.
    pub(super) fn parse(name: &str, text: &str, now: SystemTime) -> Self {
        let (requests, text) = text.split_once(';').unwrap_or((text, ""));
        let mut pod = pod(name, requests).edit(|pod| pod.created = now);
        let Self { mut submission, mut behaviour } = pod.clone().into();
        for (key, value) in clauses(text) {
            match key {
                "on" => pod = pod.on(value).edit(|pod| pod.started = Some(now)),
                "priority" => pod = pod.priority(value.parse().unwrap()),
                "critical" => pod = pod.priority(2_000_000_000),
                "never-preempts" => pod = pod.spec(|spec| spec.preemption_policy = PreemptionPolicy::Never),
                "gated" => pod = pod.spec(|spec| spec.gates.push(value.into())),
                "selects" => pod = pod.selects("model", value),
                "tolerates" => {
                    pod = pod.spec(|spec| spec.tolerations.push(Toleration::new(None, None, None)));
                }
                "only" => pod = pod.selects(HOSTNAME, value),
                "app" => pod = pod.label("app", value),
                "joins" => pod = pod.spec(|spec| spec.pod_affinity.required.push(on_node_with(value))),
                "avoids" => pod = pod.spec(|spec| spec.pod_anti_affinity.required.push(on_node_with(value))),
                "queue" => submission.queue = Some(value.into()),
                "gang" => submission.gang = Some(Arc::new(membership(value))),
                "prefers" => {
                    Arc::make_mut(submission.gang.as_mut().unwrap()).topology.preferred.push(value.into());
                }
                "agent" => submission.is_node_agent = true,
                "job" => submission.workload = Some(value.into()),
                "service" => {
                    let (name, revision) = value.split_once(' ').unwrap_or((value, ""));
                    let controller =
                        ControllerRef::new(ControllerKind::ReplicaSet, &format!("{name}-{revision}"));
                    (submission.workload, submission.is_service) = (Some(name.into()), true);
                    pod = pod.edit(|pod| pod.controller = Some(controller));
                }
                "movable" => submission.movable = Some(value != "false"),
                "eager" => submission.consent = Consent::Eager,
                "reluctant" => submission.consent = Consent::Reluctant,
                "refuses" => submission.consent = Consent::Refused,
                "declares" => submission.max_runtime = Some(seconds(value)),
                "runs" => behaviour.run_time = Some(seconds(value)),
                "lasts" => {
                    (submission.max_runtime, behaviour.run_time) =
                        (Some(seconds(value)), Some(seconds(value)));
                }
                "stuck" => behaviour.gets_stuck = true,
                "failing-evictions" => behaviour.failing_evictions = value.parse().unwrap(),
                _ => panic!("{key:?} is not a clause for a pod"),
            }
        }
        submission.pod = pod.build();
        Self { submission, behaviour }
    }

    pub(crate) fn queue(mut self, name: &str) -> Self {
        self.submission.queue = Some(name.into());
        self
    }

    pub(crate) fn partition(mut self, name: &str) -> Self {
        self.submission.partition = Some(name.into());
        self
    }

    pub(crate) fn application(mut self, id: &str) -> Self {
        self.submission.application = Some(id.into());
        self
    }

    /// `ada:staff,ops` is `ada`, in two groups.
    pub(crate) fn user(mut self, text: &str) -> Self {
        let mut names = text.split([':', ',']);
        let user = User::new(names.next().unwrap().into(), names.map(Into::into).collect());
        self.submission.user = Some(Arc::new(user));
        self
    }

    pub(crate) fn charged(mut self, partition: &str, queue: &str) -> Self {
        self.submission.charge = Some(Charge::new(partition.into(), queue.parse().unwrap()));
        self
    }

    pub(super) fn member(mut self, membership: Membership) -> Self {
        self.submission.gang = Some(Arc::new(membership));
        self
    }

    pub(crate) fn named(self, name: &str) -> Self {
        self.edit(|pod| (pod.uid, pod.name) = (name.into(), name.into()))
    }

    pub(crate) fn namespace(self, name: &str) -> Self {
        self.edit(|pod| pod.namespace = name.into())
    }

    pub(crate) fn on(self, node: &str) -> Self {
        self.edit(|pod| pod.node = Some(node.into()))
    }

    pub(super) fn started(self, time: SystemTime) -> Self {
        self.edit(|pod| pod.started = Some(time))
    }

    pub(crate) fn priority(self, priority: i32) -> Self {
        self.spec(|spec| spec.priority = priority)
    }

    /// Gives it to the scheduler `other`.
    pub(crate) fn foreign(self) -> Self {
        self.spec(|spec| spec.scheduler_name = "other".into())
    }

    pub(crate) fn spec(self, edit: impl FnOnce(&mut PodSpec)) -> Self {
        let mut spec = PodSpec::clone(&self.submission.pod.shape);
        edit(&mut spec);
        self.edit(|pod| pod.shape = spec.into())
    }

    pub(crate) fn edit(mut self, edit: impl FnOnce(&mut Pod)) -> Self {
        edit(Arc::make_mut(&mut self.submission.pod));
        self
    }
}

fn on_node_with(app: &str) -> PodAffinityTerm {
    let selector = [Requirement::equals("app", app)].into_iter().collect();
    PodAffinityTerm::new(selector, vec!["default".into()], HOSTNAME)
}

/// Reads a gang's name, its minimum, and perhaps the key of a required domain.
fn membership(text: &str) -> Membership {
    let (mut words, mut spec) = (text.split(' '), GangSpec::default());
    let mut membership = Membership::new(GangKey::new("default", GangKind::Labels, words.next().unwrap()));
    spec.root.min_members = words.next().unwrap().parse().unwrap();
    (membership.spec, membership.topology.required) = (Some(Arc::new(spec)), words.next().map(Into::into));
    membership
}
