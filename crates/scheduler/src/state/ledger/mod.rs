//! The accounts: which application and queue each pod is charged to, and what each partition has.
//!
//! Every change goes to the shared objects, which other threads read, and to the [queues' shares](super::queues).

mod applications;
mod entry;
mod nodes;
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
pub(crate) use self::overrides::{LimitOverrides, Waiver};
pub(crate) use self::quota::{AmountsByApplication, CountedAhead, LimitRequest};
use super::queues::{QueueId, Queues};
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
    /// Set only within a transaction.
    pub(super) overrides: Option<Box<LimitOverrides>>,
    /// The key of the node label that pods are billed by.
    pub(super) chargeback_key: Option<Name>,
    /// The pods that have been bound, until the loop's driver takes them.
    pub(super) starts: Vec<Start>,
    /// Counts the changes to what is used under any limit.
    limit_revision: u64,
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
            overrides: None,
            chargeback_key: None,
            starts: Vec::new(),
            limit_revision: 0,
        }
    }

    pub(crate) fn limit_revision(&self) -> u64 {
        self.limit_revision
    }

    /// Recounts from the entry of every pod, and returns each way in which the running totals differ.
    pub(crate) fn audit<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Vec<String> {
        let recount = self.queues.cluster.recount().into_iter();
        let mut problems: Vec<_> =
            recount.map(|(name, found)| format!("partition {name}: {found}")).collect();
        let mut loads: HashMap<QueueId, (Amount, Amount)> = HashMap::default();
        let mut promised: HashMap<QuotaId, Amount> = HashMap::default();
        let mut usable: HashMap<_, (Amount, Amount)> = HashMap::default();
        for entry in entries {
            if let Some(account) = &entry.account {
                let application = &self[account.application];
                let (used, demand) = loads.entry(application.queue).or_default();
                account.counting.add_to(&account.size, used, demand);
                for quota in application.quotas.iter().filter(|_| account.counting.has_promise()) {
                    *promised.entry(quota.id()).or_default() += &*account.size;
                }
            }
            if let Some((partition_id, size)) = entry.occupies() {
                usable.entry(partition_id).or_default().1 += size;
            }
        }
        problems.extend(self.queues.iter().filter_map(|(id, _)| {
            let (used, demand) = loads.remove(&id).unwrap_or_default();
            self.queues.audit(id, used, demand)
        }));
        for node_info in self.nodes.values().filter(|node_info| node_info.is_usable) {
            usable.entry(node_info.partition_id).or_default().0 += &*node_info.capacity;
        }
        for (partition_id, tree) in self.queues.partitions() {
            let (offered, occupied) = usable.remove(&partition_id).unwrap_or_default();
            let (name, recorded) = (tree.partition.name(), self.queues.usable(partition_id));
            let counted = offered.saturating_sub(&occupied);
            problems.extend((recorded != counted).then(|| {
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
