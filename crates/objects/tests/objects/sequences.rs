//! Random sequences of every call, against a plain model, alone and beside readers.

use std::{
    collections::BTreeMap,
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use bayplan_objects::{Allocation, AllocationState, Node, NodeName, NodeRef, NodeTotals, Totals};
use proptest::{
    prelude::*,
    sample::{Index, select},
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::*;

const NODES: &[&str] = &["n1", "n2", "n3"];
const QUEUES: &[&str] = &["a", "a.b", "a.c", "a.c.d", "e"];
const SIZES: &[&str] = &["", "cpu=1", "cpu=250m, memory=1Gi", "nvidia.com/gpu=8, memory=7Ei"];

type Text = &'static str;

/// A node, by its name or by the last handle seen for it, which may be stale.
#[derive(Clone, Copy, Debug)]
struct Target {
    name: Text,
    by_handle: bool,
}

#[derive(Clone, Debug)]
enum Call {
    Add { queue: Text, id: Text, size: Text, node: Option<Target> },
    AddForeign(Text, Target),
    Assume(Index, Target),
    Unassume(Index),
    Bind(Index, Target),
    Resize(Index, Text),
    Release(Index),
    UpsertNode(Text, Text, bool),
    RemoveNode(Text),
    Wait(u64),
}

fn call() -> impl Strategy<Value = Call> {
    let target = || (select(NODES), any::<bool>()).prop_map(|(name, by_handle)| Target { name, by_handle });
    let pod = any::<Index>;
    prop_oneof![
        3 => (select(QUEUES), select(&["x", "y"][..]), select(SIZES), prop::option::of(target()))
            .prop_map(|(queue, id, size, node)| Call::Add { queue, id, size, node }),
        1 => (select(SIZES), target()).prop_map(|(size, node)| Call::AddForeign(size, node)),
        2 => (pod(), target()).prop_map(|(pod, node)| Call::Assume(pod, node)),
        1 => pod().prop_map(Call::Unassume),
        1 => (pod(), target()).prop_map(|(pod, node)| Call::Bind(pod, node)),
        1 => (pod(), select(SIZES)).prop_map(|(pod, size)| Call::Resize(pod, size)),
        4 => pod().prop_map(Call::Release),
        1 => (select(NODES), select(SIZES), any::<bool>()).prop_map(|(n, size, on)| Call::UpsertNode(n, size, on)),
        1 => select(NODES).prop_map(Call::RemoveNode),
        2 => (0..40_u64).prop_map(Call::Wait),
    ]
}

fn config() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}

/// A handle, and what the model expects of it.
struct Tracked {
    handle: Arc<Allocation>,
    state: AllocationState,
    node: Option<Text>,
    size: Text,
}

struct Driver {
    partition: Arc<Partition>,
    now: u64,
    pods: Vec<Tracked>,
    nodes: BTreeMap<Text, Arc<Node>>,
}

impl Driver {
    fn new(partition: Arc<Partition>) -> Self {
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

    fn apply(&mut self, call: &Call) {
        let (partition, now) = (Arc::clone(&self.partition), at(self.now));
        match *call {
            Call::Add { queue, id, size, node } => {
                let app = partition.application(&path(queue), &id.into(), &Arc::new(User::nobody()), now);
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
            Call::Resize(pod, size) => {
                let pod = pod.get_mut(&mut self.pods);
                partition.resize(&pod.handle, amount(size), now);
                pod.size = size;
            }
        }
    }

    fn check(&self) {
        assert_eq!(self.partition.recount(), []);
        for pod in &self.pods {
            assert_eq!((pod.handle.state(), pod.handle.size()), (pod.state, amount(pod.size)));
            assert_eq!(pod.handle.node().map(|node| node.name().clone()), pod.node.map(NodeName::from));
        }
    }

    fn wind_down_to_zero(&self) {
        let partition = &self.partition;
        for &name in NODES {
            partition.remove_node(&name.into());
        }
        for pod in &self.pods {
            partition.release(&pod.handle, at(self.now));
        }
        partition.clean_up(at(self.now + 30));
        assert_eq!(queue_paths(partition), ["root"]);
        assert_eq!(partition.root().totals(), Totals::default());
        assert_eq!(partition.node_totals(), NodeTotals::default());
        assert!(partition.nodes().is_empty() && partition.applications().is_empty());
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

fn read_everything(cluster: &Cluster) {
    let partition = cluster.partition("default").unwrap();
    let usage_is_whole = |usage: &Usage| assert!(usage.pods > 0 || usage.amount.is_zero());

    let tree = partition.queue_tree();
    for queue in &tree {
        usage_is_whole(&queue.totals.allocated);
        assert!(queue.path.parent().is_none_or(|parent| tree.iter().any(|queue| queue.path == parent)));
    }
    for node in partition.nodes() {
        usage_is_whole(&node.report().allocated);
    }
    for app in partition.applications() {
        usage_is_whole(&app.totals().pending);
        assert!(app.allocations().iter().all(|pod| Arc::ptr_eq(pod.application().unwrap(), &app)));
    }
    let totals = partition.node_totals();
    assert!(totals.schedulable <= totals.present && totals.present + totals.absent <= NODES.len());
    assert!(partition.applications().len() <= 2 * QUEUES.len());
    assert!(cluster.next_clean_up().is_none_or(|next| next >= at(30)));
}

#[test]
fn readers_beside_the_writer_see_whole_values_and_break_no_lock_rule() {
    assert!(bayplan_locking::detector::settings().enabled);
    let calls =
        prop::collection::vec(call(), 5000).new_tree(&mut TestRunner::new(config())).unwrap().current();
    let cluster = Cluster::new();
    let mut driver = Driver::new(cluster.default_partition());
    let (started, done) = (Barrier::new(3), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                started.wait();
                while !done.load(Ordering::Relaxed) {
                    read_everything(&cluster);
                }
            });
        }
        let writer = scope.spawn(|| {
            started.wait();
            for call in &calls {
                driver.apply(call);
            }
        });
        let result = writer.join();
        done.store(true, Ordering::Relaxed);
        result.unwrap();
    });
    driver.check();
    driver.wind_down_to_zero();
}
