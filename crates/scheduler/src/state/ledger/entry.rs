//! One pod's entry in the accounts, through its life.

use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Pod};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::{Allocation, Partition};
use bayplan_resources::Amount;

use super::Ledger;
use super::applications::AppId;
use super::nodes::node_name;
use super::progress::Progress;
use crate::api::Submission;
use crate::state::changes::AccountChange;
use crate::state::queues::{Load, Refusal};

/// Why a change to a shared allocation cannot fail.
const VALID_TRANSITION: &str =
    "the loop moves only the allocations that it holds, along the pod's own phases";

/// What one pod is charged. It must be [released](Ledger::release) before it is dropped.
#[derive(Debug, Default)]
pub(crate) struct Entry {
    /// `None` for another scheduler's pod, and for one that no queue takes.
    pub(crate) account: Option<Account>,
    /// Set while the pod is on a node of a partition that it is not charged to.
    foreign_use: Option<Box<ForeignUse>>,
}

/// A pod's charge to its application, and through that to its queue and limits.
#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) application: AppId,
    pub(crate) size: Arc<Amount>,
    pub(crate) counting: Counting,
    /// Whether it was charged here only because it was on a node, and no proper queue would take it.
    pub(in crate::state) is_provisional: bool,
    pub(super) progress: Progress,
    /// Whether it is being evicted, for the journal.
    is_preempted: bool,
    allocation: Arc<Allocation>,
}

/// What a pod takes of a partition that it is not charged to.
#[derive(Debug)]
struct ForeignUse {
    partition_id: PartitionId,
    is_node_usable: bool,
    size: Arc<Amount>,
    allocation: Arc<Allocation>,
}

/// How a pod counts toward its queue's share and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counting {
    /// It may not be tried yet, and counts toward nothing.
    Gated,
    /// It waits, and is part of its queue's demand.
    Asking,
    /// It waits as part of the demand, and its part of its limits is kept for it.
    Reserved,
    /// It waits for room that is kept for it, and counts as if it had it.
    Promised,
    /// It is on a usable node of its partition.
    Running,
    /// It is terminating, or on an unusable node or one of another partition. It counts toward limits alone.
    LimitsOnly,
}

impl Counting {
    pub(in crate::state) fn is_waiting(self) -> bool {
        matches!(self, Self::Asking | Self::Reserved | Self::Promised)
    }

    /// Whether it waits, and counts toward its limits as if it ran.
    pub(in crate::state) fn has_promise(self) -> bool {
        matches!(self, Self::Reserved | Self::Promised)
    }

    fn load(self) -> Load {
        match self {
            Self::Gated | Self::LimitsOnly => Load::None,
            Self::Asking | Self::Reserved => Load::Demand,
            Self::Promised | Self::Running => Load::Use,
        }
    }

    /// Adds a pod that counts this way to a recount of its queue's use and demand.
    pub(super) fn add_to(self, size: &Amount, used: &mut Amount, demand: &mut Amount) {
        if self.load() != Load::None {
            *demand += size;
        }
        if self.load() == Load::Use {
            *used += size;
        }
    }

    fn is_on_node(self) -> bool {
        matches!(self, Self::Running | Self::LimitsOnly)
    }

    fn takes_quota(self) -> bool {
        self.is_on_node() || self.has_promise()
    }
}

impl Entry {
    pub(crate) fn application(&self) -> Option<AppId> {
        self.account.as_ref().map(|account| account.application)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.account.is_none() && self.foreign_use.is_none()
    }

    /// What it takes of the usable capacity of a partition that it is not charged to.
    pub(super) fn occupies(&self) -> Option<(PartitionId, &Amount)> {
        self.foreign_use
            .as_ref()
            .filter(|foreign_use| foreign_use.is_node_usable)
            .map(|foreign_use| (foreign_use.partition_id, &*foreign_use.size))
    }
}

impl Ledger {
    /// Charges a waiting pod to the queue that it belongs in now, or to none.
    pub(crate) fn admit(&mut self, entry: &mut Entry, submission: &Submission) -> Result<(), Refusal> {
        let application = self.application_for_waiting(submission).inspect_err(|_| self.release(entry))?;
        if entry.application() != Some(application) {
            let account = self.open_account(application, &submission.pod, false);
            self.release(&mut std::mem::replace(entry, Entry { account: Some(account), foreign_use: None }));
        }
        Ok(())
    }

    /// Charges a pod that is bound already. It takes its room whatever is wrong with its queue.
    pub(in crate::state) fn admit_bound(
        &mut self,
        entry: &mut Entry,
        submission: &Submission,
        node: &Name,
        is_ours: bool,
    ) {
        let account = is_ours.then(|| {
            let (application, is_provisional) = self.application_for_bound(submission);
            self.open_account(application, &submission.pod, is_provisional)
        });
        self.release(&mut std::mem::replace(entry, Entry { account, foreign_use: None }));
        self.bind(entry, &submission.pod, node);
        self.locate(entry, &submission.pod, node);
    }

    fn open_account(&mut self, application: AppId, pod: &Pod, is_provisional: bool) -> Account {
        self.record_state(application);
        let allocation = self.partition(application).add_pending(
            &self[application].shared,
            shared_pod(pod),
            self.queues.now,
        );
        self.applications[application.0].pods += 1;
        let (size, allocation) =
            (Arc::clone(pod.shape.requests.charged()), allocation.expect(VALID_TRANSITION));
        self.record_state(application);
        self.queues.recorder.asked(self.queues.now, &allocation);
        Account {
            application,
            size,
            counting: Counting::Gated,
            is_provisional,
            progress: Progress::New,
            is_preempted: false,
            allocation,
        }
    }

    /// Counts a pod on the node that was chosen for it.
    pub(crate) fn assume(&mut self, entry: &mut Entry, pod: &Pod, node: &Name) {
        if let Some(Account { application, allocation, progress, .. }) = &mut entry.account {
            progress.assume(self.queues.now);
            self.partition(*application)
                .assume(allocation, &node_name(node), self.queues.now)
                .expect(VALID_TRANSITION);
        }
        self.locate(entry, pod, node);
    }

    pub(crate) fn unassume(&mut self, entry: &mut Entry) {
        if let Some(Account { application, allocation, .. }) = &entry.account {
            self.partition(*application).unassume(allocation, self.queues.now).expect(VALID_TRANSITION);
        }
        self.release_foreign_use(entry);
        self.set_counting(entry, Counting::Asking);
    }

    /// Notes that the API server has the pod on `node`, and starts to bill for it.
    pub(crate) fn bind(&mut self, entry: &mut Entry, pod: &Pod, node: &Name) {
        if let Some(account) = &mut entry.account {
            let partition = self.partition(account.application);
            partition.bind(&account.allocation, &node_name(node), self.queues.now).expect(VALID_TRANSITION);
            if !matches!(account.progress, Progress::Bound(_)) {
                self.queues.recorder.bound(self.queues.now, &account.allocation);
                self.record_state(account.application);
            }
            self.bill(account, pod, node);
        }
    }

    /// Recomputes how a pod on `node` counts, after a change to the pod or the node.
    pub(in crate::state) fn locate(&mut self, entry: &mut Entry, pod: &Pod, node: &Name) {
        self.resize(entry, pod);
        if let Some(account @ Account { progress: Progress::Bound(_), .. }) = &mut entry.account {
            account.is_preempted = pod.lifecycle == Lifecycle::Preempted;
            self.bill(account, pod, node);
        }
        let node_status = self.nodes.get(node).map(|node_info| (node_info.partition_id, node_info.is_usable));
        let home = entry.application().map(|application| self.queues[self[application].queue].partition_id);
        let is_at_home = node_status.zip(home).is_some_and(|(status, home)| status == (home, true));
        self.set_counting(
            entry,
            if is_at_home && !pod.is_terminating() { Counting::Running } else { Counting::LimitsOnly },
        );

        let foreign_node = node_status.filter(|(partition_id, _)| Some(*partition_id) != home);
        let new_use = foreign_node.map(|status| (status, pod.shape.requests.charged()));
        let old_use =
            entry.foreign_use.as_ref().map(|old| ((old.partition_id, old.is_node_usable), &old.size));
        if new_use == old_use {
            return;
        }
        self.release_foreign_use(entry);
        if let Some(((partition_id, is_node_usable), size)) = new_use {
            let allocation = self.queues[partition_id].partition.add_foreign(
                shared_pod(pod),
                &node_name(node),
                self.queues.now,
            );
            if is_node_usable {
                self.queues.change_capacity(partition_id, |_, occupied| *occupied += &**size);
            }
            entry.foreign_use = Some(Box::new(ForeignUse {
                partition_id,
                is_node_usable,
                size: Arc::clone(size),
                allocation,
            }));
        }
    }

    pub(in crate::state) fn resize(&mut self, entry: &mut Entry, pod: &Pod) {
        let size = pod.shape.requests.charged();
        if let Some(account) = entry.account.as_mut().filter(|account| account.size != *size) {
            self.partition(account.application).resize(
                &account.allocation,
                Arc::clone(size),
                self.queues.now,
            );
            self.update_counting(account, account.counting, Arc::clone(size));
        }
    }

    pub(crate) fn set_counting(&mut self, entry: &mut Entry, counting: Counting) {
        if let Some(account) = entry.account.as_mut().filter(|account| account.counting != counting) {
            self.update_counting(account, counting, Arc::clone(&account.size));
        }
    }

    /// Takes a pod out of the accounts.
    pub(crate) fn release(&mut self, entry: &mut Entry) {
        self.release_foreign_use(entry);
        self.set_counting(entry, Counting::Gated);
        if let Some(Account { application, allocation, progress, is_preempted, .. }) = entry.account.take() {
            progress.end(self.queues.now);
            self.queues.recorder.released(self.queues.now, &allocation, is_preempted);
            self.partition(application).release(&allocation, self.queues.now);
            self.record_state(application);
            self.applications[application.0].pods -= 1;
            self.close_if_empty(application);
        }
    }

    fn release_foreign_use(&mut self, entry: &mut Entry) {
        if let Some(foreign_use) = entry.foreign_use.take() {
            self.queues[foreign_use.partition_id].partition.release(&foreign_use.allocation, self.queues.now);
            if foreign_use.is_node_usable {
                self.queues.change_capacity(foreign_use.partition_id, |_, occupied| {
                    occupied.saturating_sub_assign(&foreign_use.size);
                });
            }
        }
    }

    /// Moves an account to a new way of counting and a new size, and notes what that may wake or reorder.
    fn update_counting(&mut self, account: &mut Account, counting: Counting, size: Arc<Amount>) {
        let (id, former) = (account.application, std::mem::replace(&mut account.counting, counting));
        if counting != Counting::Gated {
            account.progress.begin_waiting(self.queues.now);
        }
        let former_size = std::mem::replace(&mut account.size, size);
        let is_resized = former_size != account.size;
        self.queues.replace_load(
            self[id].queue,
            (former.load(), &former_size),
            (counting.load(), &account.size),
        );

        let application = &mut self.applications[id.0];
        application.placed =
            application.placed + usize::from(counting.is_on_node()) - usize::from(former.is_on_node());
        let has_started = application.placed == 1 && counting.is_on_node() && !former.is_on_node();
        let changes = &mut self.queues.account_changes;
        changes.extend(
            (has_started && !application.quotas.is_empty()).then_some(AccountChange::ApplicationStarted(id)),
        );
        if !(former.takes_quota() || counting.takes_quota()) {
            return;
        }
        changes.push(AccountChange::ApplicationMoved(id));
        self.limit_revision += u64::from(!application.quotas.is_empty());
        if former.takes_quota() && (is_resized || !counting.takes_quota()) {
            changes.extend(application.quotas.iter().map(|quota| AccountChange::LimitEased(quota.id())));
        }
        if former.has_promise() {
            self.withdraw_promise(id, &former_size);
        }
        if counting.has_promise() {
            self.promise(id, &account.size);
        }
    }

    pub(super) fn partition(&self, application: AppId) -> &Partition {
        &self.queues[self.queues[self[application].queue].partition_id].partition
    }
}

/// The pod as the shared objects know it.
fn shared_pod(pod: &Pod) -> bayplan_objects::Pod {
    bayplan_objects::Pod::new(
        Arc::<str>::from(pod.uid.clone()).into(),
        Arc::clone(pod.shape.requests.charged()),
        pod.shape.priority,
        pod.created,
    )
}
