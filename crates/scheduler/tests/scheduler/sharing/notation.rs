//! Short ways to write settings and pods.

use std::sync::Arc;

use bayplan_framework::model::{Pod, PodSpec, PreemptionPolicy};
use bayplan_framework::testing::pod;
use bayplan_objects::{Acl, ApplicationOrder, QueueSettings, User, UserLimit};
use bayplan_scheduler::{Charge, PartitionSettings, PlacementRule, QueueSource, Settings, Submission};

use crate::stage::{profile, settings};

/// Reads clauses such as `weight 2; max cpu=4; user ada 2; template max cpu=1`.
pub(super) fn queue(clauses: &str) -> QueueSettings {
    let mut own = QueueSettings::default();
    for clause in clauses.split(';').map(str::trim).filter(|clause| !clause.is_empty()) {
        apply(&mut own, clause);
    }
    own
}

fn apply(own: &mut QueueSettings, clause: &str) {
    let (key, value) = clause.split_once(' ').unwrap_or((clause, ""));
    match key {
        "guaranteed" => own.guaranteed = value.parse().unwrap(),
        "max" => own.max = value.parse().unwrap(),
        "weight" => own.weight = Some(value.parse().unwrap()),
        "applications" => own.max_applications = Some(value.parse().unwrap()),
        "user" | "group" => own.limits.push(limit(key, value)),
        "offset" => own.priority_offset = value.parse().unwrap(),
        "fence" => own.priority_fence = true,
        "priority-last" => own.priority_first = Some(false),
        "fifo" => own.order = Some(ApplicationOrder::Fifo),
        "strict" => own.order = Some(ApplicationOrder::StrictFifo),
        "fair" => own.order = Some(ApplicationOrder::Fair),
        "namespaces" => own.namespaces = Some(value.split(' ').map(Into::into).collect()),
        "submit" => own.submit = Some(acl(value)),
        "parent" => own.is_parent = true,
        "closed" => own.is_closed = true,
        "template" => apply(own.template.get_or_insert_default(), value),
        _ => panic!("{clause:?} is not a clause"),
    }
}

/// A name, and then resources or a number of applications.
fn limit(kind: &str, text: &str) -> UserLimit {
    let ((name, most), mut limit) = (text.split_once(' ').unwrap(), UserLimit::default());
    match kind {
        "user" => limit.users.push(name.into()),
        _ => limit.groups.push(name.into()),
    }
    match most.parse() {
        Ok(applications) => limit.max_applications = Some(applications),
        Err(_) => limit.max = most.parse().unwrap(),
    }
    limit
}

/// Users, and groups after `@`.
fn acl(names: &str) -> Acl {
    let mut acl = Acl::default();
    for name in names.split_whitespace() {
        _ = match name.strip_prefix('@') {
            Some(group) => acl.groups.insert(group.into()),
            None => acl.users.insert(name.into()),
        };
    }
    acl
}

/// A partition that takes the nodes labelled `pool=NAME`. Each queue is written `path: clauses`.
pub(super) fn partition(name: &str, queues: &[impl AsRef<str>]) -> PartitionSettings {
    let mut partition = PartitionSettings::new(name);
    partition.node_selector = vec![format!("pool={name}").parse().unwrap()];
    for text in queues.iter().map(AsRef::as_ref) {
        let (path, clauses) = text.split_once(':').unwrap_or((text, ""));
        partition.queues.insert(path.parse().unwrap(), queue(clauses));
    }
    partition
}

/// Settings with these queues in the partition `default`.
pub(super) fn queues(queues: &[&str]) -> Settings {
    let mut settings = settings(profile().enable("Notary", 1));
    settings.partitions = vec![partition("default", queues)];
    // Whatever runs must have been woken by an event.
    settings.sweep_after = std::time::Duration::MAX;
    settings
}

/// Reads `user+ under fixed=root.teams`, where `+` lets a rule make its queue.
pub(super) fn rule(text: &str) -> PlacementRule {
    let (own, parent) = text.split_once(" under ").unzip();
    let own = own.unwrap_or(text);
    let name = own.trim_end_matches('+');
    let mut made = PlacementRule::new(match name.split_once('=') {
        Some(("tag", key)) => QueueSource::Tag(key.into()),
        Some(("fixed", value)) => QueueSource::Fixed(value.into()),
        None if name == "user" => QueueSource::User,
        None if name == "provided" => QueueSource::Provided,
        _ => panic!("{text:?} is not a rule"),
    });
    (made.create, made.parent) = (name != own, parent.map(|parent| Box::new(rule(parent))));
    made
}

/// A pod that evicts nobody.
pub(super) fn job(name: &str, size: &str) -> Job {
    Job(Submission::new(
        pod(name, size).spec(|spec| spec.preemption_policy = PreemptionPolicy::Never).build(),
    ))
}

#[derive(Clone, Debug)]
pub(super) struct Job(pub(super) Submission);

impl Job {
    pub(super) fn queue(mut self, name: &str) -> Self {
        self.0.queue = Some(name.into());
        self
    }

    pub(super) fn partition(mut self, name: &str) -> Self {
        self.0.partition = Some(name.into());
        self
    }

    pub(super) fn app(mut self, id: &str) -> Self {
        self.0.application = Some(id.into());
        self
    }

    /// `ada:staff,ops` is `ada`, in two groups.
    pub(super) fn user(mut self, text: &str) -> Self {
        let mut names = text.split([':', ',']);
        self.0.user =
            Some(Arc::new(User::new(names.next().unwrap().into(), names.map(Into::into).collect())));
        self
    }

    pub(super) fn charged(mut self, partition: &str, queue: &str) -> Self {
        self.0.charge = Some(Charge::new(partition.into(), queue.parse().unwrap()));
        self
    }

    pub(super) fn namespace(self, name: &str) -> Self {
        self.edit(|pod| pod.namespace = name.into())
    }

    pub(super) fn on(self, node: &str) -> Self {
        self.edit(|pod| pod.node = Some(node.into()))
    }

    pub(super) fn priority(self, priority: i32) -> Self {
        self.spec(|spec| spec.priority = priority)
    }

    /// Gives it to the scheduler `other`.
    pub(super) fn foreign(self) -> Self {
        self.spec(|spec| spec.scheduler_name = "other".into())
    }

    pub(super) fn spec(self, edit: impl FnOnce(&mut PodSpec)) -> Self {
        let mut spec = PodSpec::clone(&self.0.pod.shape);
        edit(&mut spec);
        self.edit(|pod| pod.shape = spec.into())
    }

    pub(super) fn edit(mut self, edit: impl FnOnce(&mut Pod)) -> Self {
        edit(Arc::make_mut(&mut self.0.pod));
        self
    }
}
