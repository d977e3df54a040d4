//! Random sequences of every call, against a plain model.

use std::collections::BTreeMap;

use bayplan_objects::{AllocationState, Node, NodeRef, NodeTotals, Principal, Totals};
use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

use super::*;

pub(super) const NODES: &[&str] = &["n1", "n2", "n3"];
pub(super) const QUEUES: &[&str] = &["a", "a.b", "a.c", "a.c.d", "e"];
const USERS: &[&str] = &["ada:staff", "bob:ops,staff", "eve"];
const GROUPS: &[&str] = &["@staff", "@ops", "@*"];
const SIZES: &[&str] = &["", "cpu=1", "cpu=250m, memory=1Gi", "nvidia.com/gpu=8, memory=7Ei"];

type Text = &'static str;

/// A node, by its name or by the last handle seen for it, which may be stale.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    name: Text,
    by_handle: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Call {
    Add {
        queue: Text,
        id: Text,
        owner: Text,
        size: Text,
        node: Option<Target>,
    },
    AddForeign(Text, Target),
    Assume(Index, Target),
    Unassume(Index),
    Bind(Index, Target),
    Resize(Index, Text),
    Release(Index),
    UpsertNode(Text, Text, bool),
    RemoveNode(Text),
    /// Configures a queue with a limit for a group or, without one, leaves it over.
    Define(Text, Option<Text>),
    Fail(Index),
    Reject(Text),
    Wait(u64),
}

pub(super) fn call() -> impl Strategy<Value = Call> {
    let target = || (select(NODES), any::<bool>()).prop_map(|(name, by_handle)| Target { name, by_handle });
    let pod = any::<Index>;
    prop_oneof![
        3 => (select(QUEUES), select(&["x", "y"][..]), select(USERS), select(SIZES), prop::option::of(target()))
            .prop_map(|(queue, id, owner, size, node)| Call::Add { queue, id, owner, size, node }),
        1 => (select(SIZES), target()).prop_map(|(size, node)| Call::AddForeign(size, node)),
        2 => (pod(), target()).prop_map(|(pod, node)| Call::Assume(pod, node)),
        1 => pod().prop_map(Call::Unassume),
        1 => (pod(), target()).prop_map(|(pod, node)| Call::Bind(pod, node)),
        1 => (pod(), select(SIZES)).prop_map(|(pod, size)| Call::Resize(pod, size)),
        4 => pod().prop_map(Call::Release),
        1 => (select(NODES), select(SIZES), any::<bool>()).prop_map(|(n, size, on)| Call::UpsertNode(n, size, on)),
        1 => select(NODES).prop_map(Call::RemoveNode),
        2 => (select(QUEUES), prop::option::of(select(GROUPS))).prop_map(|(queue, group)| Call::Define(queue, group)),
        1 => pod().prop_map(Call::Fail),
        1 => select(USERS).prop_map(Call::Reject),
        2 => (0..40_u64).prop_map(Call::Wait),
    ]
}

pub(super) fn config() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}

/// A handle, and what the model expects of it.
struct Tracked {
    handle: Arc<Allocation>,
    state: AllocationState,
    node: Option<Text>,
    size: Text,
}

pub(super) struct Driver {
    partition: Arc<Partition>,
    now: u64,
    pods: Vec<Tracked>,
    nodes: BTreeMap<Text, Arc<Node>>,
}

impl Driver {
    pub(super) fn new(partition: Arc<Partition>) -> Self {
        Self { partition, now: 0, pods: Vec::new(), nodes: BTreeMap::new() }
    }

    fn on<R>(&self, target: Target, call: impl FnOnce(NodeRef<'_>) -> R) -> R {
        match self.nodes.get(target.name).filter(|_| target.by_handle) {
            Some(handle) => call(handle.into()),
            None => call((&NodeName::from(target.name)).into()),
        }
    }

    fn track(&mut self, handle: Arc<Allocation>, size: Text, node: Option<Target>) {
        let state = node.map_or(AllocationState::Pending, |_| AllocationState::Bound);
        self.pods.push(Tracked { handle, state, node: node.map(|node| node.name), size });
    }

    /// Sends a pod toward `state`, which it must reach just when the model allows.
    fn send(&mut self, pod: Index, state: AllocationState, node: Option<Target>) {
        use AllocationState::{Assumed, Bound, Pending, Released};
        let index = pod.index(self.pods.len());
        let (partition, handle, now) = (&self.partition, &self.pods[index].handle, at(self.now));
        let result = match (state, node) {
            (Assumed, Some(node)) => self.on(node, |node| partition.assume(handle, node, now)),
            (Bound, Some(node)) => self.on(node, |node| partition.bind(handle, node, now)),
            (Pending, _) => partition.unassume(handle, now),
            _ => {
                partition.release(handle, at(self.now));
                Ok(())
            }
        };
        let pod = &mut self.pods[index];
        let allowed = state == Released || state == pod.state || matches!(pod.state, Pending | Assumed);
        assert_eq!(result.is_ok(), allowed, "{} to {state}", pod.state);
        if allowed {
            (pod.state, pod.node) = (state, node.map(|node| node.name));
        }
    }

    pub(super) fn apply(&mut self, call: &Call) {
        let (partition, now) = (Arc::clone(&self.partition), at(self.now));
        match *call {
            Call::Add { queue, id, owner, size, node } => {
                let app = partition.application(&path(queue), &id.into(), &user(owner), now);
                let added = match node {
                    Some(node) => self.on(node, |node| partition.add_bound(&app, pod("p", size), node, now)),
                    None => partition.add_pending(&app, pod("p", size), now),
                };
                self.track(added.unwrap(), size, node);
            }
            Call::AddForeign(size, node) => {
                let handle = self.on(node, |node| partition.add_foreign(pod("f", size), node, now));
                self.track(handle, size, Some(node));
            }
            Call::UpsertNode(name, size, schedulable) => {
                self.nodes.insert(name, partition.upsert_node(&name.into(), amount(size), schedulable));
            }
            Call::RemoveNode(name) => partition.remove_node(&name.into()),
            Call::Define(queue, group) => {
                match group {
                    Some(group) => configure(&partition, queue, vec![limit(group, "cpu=1")]),
                    None => partition.retire_queue(&define(&partition, queue, QueueOrigin::Leftover, |_| {})),
                }
                partition.update_groups();
            }
            Call::Reject(owner) => {
                _ = partition.reject_application(&owner.into(), &user(owner), "no queue", now);
            }
            Call::Wait(seconds) => {
                self.now += seconds;
                let due = partition.next_clean_up().is_some_and(|next| next <= at(self.now));
                assert!(partition.clean_up(at(self.now)).is_empty() || due);
                assert!(partition.next_clean_up().is_none_or(|next| next > at(self.now)));
            }
            _ if self.pods.is_empty() => {}
            Call::Assume(pod, node) => self.send(pod, AllocationState::Assumed, Some(node)),
            Call::Unassume(pod) => self.send(pod, AllocationState::Pending, None),
            Call::Bind(pod, node) => self.send(pod, AllocationState::Bound, Some(node)),
            Call::Release(pod) => self.send(pod, AllocationState::Released, None),
            Call::Fail(pod) => {
                if let Some(application) = pod.get(&self.pods).handle.application() {
                    application.fail("it timed out".into(), now);
                }
            }
            Call::Resize(pod, size) => {
                let pod = pod.get_mut(&mut self.pods);
                partition.resize(&pod.handle, amount(size), now);
                pod.size = size;
            }
        }
    }

    pub(super) fn check(&self) {
        assert_eq!(self.partition.recount(), []);
        for pod in &self.pods {
            assert_eq!((pod.handle.state(), pod.handle.size()), (pod.state, amount(pod.size)));
            assert_eq!(pod.handle.node().map(|node| node.name().clone()), pod.node.map(NodeName::from));
        }
        for tracker in self.partition.trackers() {
            let is_charged = |application: &Arc<Application>| {
                let is_theirs = match &tracker.principal {
                    Principal::User(name) => application.user().name == *name,
                    Principal::Group(name) => application.group().as_ref() == Some(name),
                };
                is_theirs && application.queue().path().as_str().starts_with(tracker.queue.as_str())
            };
            let placed = self.pods.iter().filter(|pod| pod.node.is_some());
            let charged = placed.filter(|pod| pod.handle.application().is_some_and(is_charged));
            let sum: Amount = charged.map(|pod| Amount::clone(&amount(pod.size))).sum();
            assert_eq!(tracker.allocated.amount, sum, "{tracker:?}");
        }
    }

    pub(super) fn wind_down_to_zero(&self) {
        let partition = &self.partition;
        for &name in NODES {
            partition.remove_node(&name.into());
        }
        for pod in &self.pods {
            partition.release(&pod.handle, at(self.now));
        }
        for queue in QUEUES {
            partition.retire_queue(&define(partition, queue, QueueOrigin::Leftover, |_| {}));
        }
        partition.clean_up(at(self.now + 30));
        assert_eq!(queue_paths(partition), ["root"]);
        assert_eq!(partition.root().totals(), Totals::default());
        assert_eq!(partition.node_totals(), NodeTotals::default());
        assert!(partition.nodes().is_empty() && partition.applications().is_empty());
        partition.clean_up(at(self.now + 30 + 72 * 3600));
        assert!(partition.trackers().is_empty() && partition.finished_applications().is_empty());
        assert_eq!((partition.next_clean_up(), partition.recount()), (None, vec![]));
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_sequence_keeps_the_recount_clean_and_ends_at_zero(calls in prop::collection::vec(call(), 0..80)) {
        let mut driver = Driver::new(partition());
        for call in &calls {
            driver.apply(call);
            driver.check();
        }
        driver.wind_down_to_zero();
    }
}
