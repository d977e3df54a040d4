//! The state of the fake API server, which outlives a scheduler.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::DisruptionBudget;
use bayplan_framework::model::{Name, Node, ObjectKey, ObjectUpdate};
use bayplan_scheduler::{
    DeclaredGang, DeclaredQueue, Event, Eviction, GangKey, Membership, Submission, Tenant,
};

use super::pod::Behaviour;

#[derive(Clone, Default)]
pub(crate) struct ApiServer {
    pub(crate) nodes: BTreeMap<Name, Arc<Node>>,
    pub(crate) pods: BTreeMap<Name, Submission>,
    /// The gang members that have finished, and whether they succeeded.
    pub(crate) finished: BTreeMap<Name, (Arc<Membership>, bool)>,
    pub(super) gangs: BTreeMap<GangKey, Arc<DeclaredGang>>,
    pub(super) queues: BTreeMap<Name, Arc<DeclaredQueue>>,
    pub(super) tenants: BTreeMap<Name, Arc<Tenant>>,
    pub(super) budgets: BTreeMap<Name, DisruptionBudget>,
    pub(super) behaviours: BTreeMap<Name, Behaviour>,
    /// The pods that will end by themselves, and when.
    pub(super) pod_ends: BTreeSet<(SystemTime, Name)>,
    /// How many pods have been given a creation time by `submit`.
    pub(super) submitted: u64,

    /// Whether the test answers the binds.
    pub(crate) holds_binds: bool,
    /// The pods whose binds are refused.
    pub(crate) unbindable: BTreeSet<Name>,
    pub(crate) refused_binds: usize,
    /// The second at which each pod was bound.
    pub(crate) starts: BTreeMap<Name, u64>,

    /// Whether the test deletes the victims.
    pub(super) holds_evictions: bool,
    /// Whether each victim is replaced at once, by a pod with a `'` after its name.
    pub(crate) recreates_victims: bool,
    /// How many seconds each of the next victims takes to go; after these, five.
    pub(crate) grace_periods: Vec<u64>,
    /// How far this clock is behind the scheduler's.
    pub(crate) clock_lag: Duration,
    /// The evictions that were accepted.
    pub(crate) evictions: Vec<Eviction>,
}

impl ApiServer {
    /// Every object, in an awkward order: pods before their nodes and queues, and the youngest first.
    pub(super) fn list(&self) -> impl Iterator<Item = Event> {
        let mut pods: Vec<_> = self.pods.values().cloned().collect();
        pods.sort_by_key(|submission| Reverse(submission.pod.created));
        (pods.into_iter().map(Event::Pod))
            .chain(self.finished.keys().map(|name| self.finished_event(name)))
            .chain(self.nodes.values().cloned().map(Event::Node))
            .chain(self.gangs.clone().into_iter().map(|(key, gang)| Event::Gang(key, Some(gang))))
            .chain(
                self.tenants.clone().into_iter().map(|(name, tenant)| Event::Namespace(name, Some(tenant))),
            )
            .chain(self.queues.clone().into_iter().map(|(name, queue)| Event::Queue(name, Some(queue))))
            .chain(self.budgets.keys().map(|app| self.budget_event(app)))
    }

    pub(super) fn finished_event(&self, name: &str) -> Event {
        let ((membership, has_succeeded), scheduler_name) = (self.finished[name].clone(), Name::default());
        Event::member_ended(name.into(), membership, scheduler_name, <_>::default(), has_succeeded)
    }

    pub(super) fn budget_event(&self, app: &str) -> Event {
        Event::Object(ObjectUpdate::set(ObjectKey::new("default", app), self.budgets[app].clone()))
    }
}
