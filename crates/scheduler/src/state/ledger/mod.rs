//! The accounts: which application and queue each pod is charged to, and what each partition has.
//!
//! Every change goes to the shared objects, which other threads read, and to the [queues' shares](super::queues).

mod applications;
mod entry;
mod nodes;
mod on_nodes;
mod overrides;
mod progress;
mod quota;

use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_objects::{QuotaId, User};
use bayplan_resources::Amount;
use foldhash::{HashMap, HashSet};
use slab::Slab;

use self::applications::Identity;
pub(crate) use self::applications::{AppId, Application};
pub(crate) use self::entry::{Account, Counting, Entry};
use self::nodes::NodeInfo;
use self::on_nodes::OnNodes;
pub(crate) use self::overrides::{LimitOverrides, Waiver};
pub(crate) use self::quota::{AmountsByApplication, CountedAhead, LimitRequest};
use super::queues::{Capacity, CapacityChange, Load, QueueId, Queues, Sums};
use super::room_limits::Taken;
use crate::api::Start;

/// The applications, their queues, and what is charged to them.
#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) queues: Queues,
    applications: Slab<Application>,
    ids: HashMap<(QueueId, Identity), AppId>,
    /// The application that a pod with an explicit id or a gang joins, whatever queue it names.
    pinned: HashMap<Identity, AppId>,
    /// The pinned ids whose application has refused a pod. Those pods are admitted again when it is unpinned.
    contested: HashSet<Identity>,
    /// The user of the pods that name none.
    nobody: Arc<User>,
    /// The nodes in use.
    nodes: HashMap<Name, NodeInfo>,
    /// What is kept, under each limit, for pods that are not on a node yet.
    promised: HashMap<QuotaId, Amount>,
    on_nodes: OnNodes,
    /// Set only within a transaction.
    pub(super) overrides: Option<Box<LimitOverrides>>,
    /// The key of the node label that pods are billed by.
    pub(super) chargeback_key: Option<Name>,
    /// The pods that have been bound, until the loop's driver takes them.
    pub(super) starts: Vec<Start>,
    /// Counts the changes to what is used under any limit.
    limit_revision: u64,
    /// How many accounts are of movable pods.
    movable_pods: usize,
}

impl Ledger {
    pub(crate) fn new() -> Self {
        Self {
            queues: Queues::new(),
            applications: Slab::new(),
            ids: HashMap::default(),
            pinned: HashMap::default(),
            contested: HashSet::default(),
            nobody: Arc::new(User::nobody()),
            nodes: HashMap::default(),
            promised: HashMap::default(),
            on_nodes: OnNodes::default(),
            overrides: None,
            chargeback_key: None,
            starts: Vec::new(),
            limit_revision: 0,
            movable_pods: 0,
        }
    }

    pub(crate) fn movable_pods(&self) -> usize {
        self.movable_pods
    }

    pub(crate) fn limit_revision(&self) -> u64 {
        self.limit_revision
    }

    /// Recounts the objects that other threads read, and returns each way in which their running totals differ.
    pub(crate) fn audit_shared(&self) -> Vec<String> {
        self.queues
            .cluster
            .recount()
            .into_iter()
            .map(|(name, found)| format!("partition {name}: {found}"))
            .collect()
    }

    /// The same for the loop's own totals, from the entry of every pod.
    pub(super) fn audit<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Vec<String> {
        let mut problems = Vec::new();
        let mut loads: HashMap<QueueId, (Sums<Load>, Sums<Taken>)> = HashMap::default();
        let mut promised: HashMap<QuotaId, Amount> = HashMap::default();
        let mut capacities: HashMap<_, Capacity> = HashMap::default();
        for entry in entries {
            if let Some(account) = &entry.account {
                let application = &self[account.application];
                if let Some(load) = account.load() {
                    loads.entry(application.queue).or_default().0.count(load, &account.size, true);
                    let partition_id = self.queues[application.queue].partition_id;
                    capacities.entry(partition_id).or_default().count_load(load, &account.size, true);
                }
                for (level, taken) in
                    self.queues.lineage(application.queue).map_while(|level| Some((level, account.taken()?)))
                {
                    loads.entry(level).or_default().1.count(taken, &account.size, true);
                }
                for quota in application.quotas.iter().filter(|_| account.counting.has_promise()) {
                    *promised.entry(quota.id()).or_default() += &*account.size;
                }
            }
            if let Some((partition_id, class, size)) = entry.occupies() {
                capacities.entry(partition_id).or_default().count(
                    CapacityChange::ForeignPod,
                    class,
                    size,
                    true,
                );
            }
        }
        for (id, queue_info) in self.queues.iter() {
            let (loads, taken) = loads.remove(&id).unwrap_or_default();
            problems.extend(self.queues.audit(id, &loads));
            let is_off = taken != queue_info.taken;
            problems.extend(
                is_off.then(|| format!("what queue {} takes by node class is off", queue_info.path())),
            );
        }
        for NodeInfo { partition_id, class, capacity, .. } in self.nodes.values() {
            capacities.entry(*partition_id).or_default().count(CapacityChange::Node, *class, capacity, true);
        }
        for (partition_id, tree) in self.queues.partitions() {
            let counted = capacities.remove(&partition_id).unwrap_or_default();
            problems.extend((tree.capacity != counted).then(|| {
                let (name, recorded, counted) =
                    (tree.partition.name(), tree.capacity.usable(), counted.usable());
                format!(
                    "the usable capacity of partition {name}: {recorded} on record, but {counted} counted"
                )
            }));
        }
        problems
            .extend((promised != self.promised).then(|| "the quota that is kept for pods is off".to_owned()));
        problems
    }
}
