//! One pod's entry in the accounts, through its life.

use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Pod};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::{Allocation, Partition};
use bayplan_resources::Amount;

use super::Ledger;
use super::applications::AppId;
use super::nodes::node_name;
use super::on_nodes::Arrival;
use super::progress::Progress;
use crate::api::{Consent, Submission};
use crate::state::changes::AccountChange;
use crate::state::node_classes::{NeedsHandle, NodeClass};
use crate::state::queues::{CapacityChange, Load, Refusal};
use crate::state::room_limits::Taken;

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
#[expect(clippy::struct_excessive_bools, reason = "each is set by itself")]
pub(crate) struct Account {
    pub(crate) application: AppId,
    pub(crate) size: Arc<Amount>,
    pub(crate) counting: Counting,
    /// The class of the node that it is on, or that is kept for it, if that is in its partition.
    class: Option<NodeClass>,
    /// What it needs of a node, while it waits in a partition with node classes.
    needs: Option<NeedsHandle>,
    /// Whether it may not be evicted, by its own word or its queue's.
    is_protected: bool,
    /// Whether it is bound and has agreed to be moved, by its own word or its queue's.
    is_movable: bool,
    /// What it adds to its queue's figures now.
    load: Option<Load>,
    taken: Option<Taken>,
    /// Whether it was charged here only because it was on a node, and no proper queue would take it.
    pub(in crate::state) is_provisional: bool,
    pub(super) progress: Progress,
    /// Whether it is being evicted, for the journal.
    is_preempted: bool,
    /// Set while it is on a node.
    arrival: Option<Arrival>,
    allocation: Arc<Allocation>,
}

/// What a pod takes of a partition that it is not charged to.
#[derive(Debug)]
struct ForeignUse {
    partition_id: PartitionId,
    class: NodeClass,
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
    /// It is on a node of its partition.
    Running,
    /// It is terminating, or on a node that is not in its partition. It counts toward limits alone.
    LimitsOnly,
}

impl Counting {
    pub(crate) fn is_waiting(self) -> bool {
        matches!(self, Self::Asking | Self::Reserved | Self::Promised)
    }

    /// Whether it waits, and counts toward its limits as if it ran.
    pub(in crate::state) fn has_promise(self) -> bool {
        matches!(self, Self::Reserved | Self::Promised)
    }

    fn is_on_node(self) -> bool {
        matches!(self, Self::Running | Self::LimitsOnly)
    }

    fn takes_quota(self) -> bool {
        self.is_on_node() || self.has_promise()
    }
}

impl Account {
    pub(crate) fn load(&self) -> Option<Load> {
        self.load
    }

    pub(in crate::state) fn taken(&self) -> Option<Taken> {
        self.taken
    }

    pub(crate) fn is_protected(&self) -> bool {
        self.is_protected
    }

    /// Its load while it waits with nothing kept for it.
    pub(crate) fn demand(&self) -> Load {
        Load::Demand(self.needs.as_ref().map(NeedsHandle::id))
    }

    fn load_as(&self, counting: Counting) -> Option<Load> {
        match counting {
            Counting::Gated | Counting::LimitsOnly => None,
            Counting::Asking | Counting::Reserved => Some(self.demand()),
            Counting::Promised | Counting::Running => Some(Load::Use(self.class.unwrap_or_default())),
        }
    }
}

impl Entry {
    pub(crate) fn application(&self) -> Option<AppId> {
        self.account.as_ref().map(|account| account.application)
    }

    /// Whether it may not be evicted, by its own word or its queue's.
    pub(crate) fn is_protected(&self) -> bool {
        self.account.as_ref().is_some_and(Account::is_protected)
    }

    /// Whether it is bound and has agreed to be moved, by its own word or its queue's.
    pub(crate) fn is_movable(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.is_movable)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.account.is_none() && self.foreign_use.is_none()
    }

    /// What it takes of a partition that it is not charged to.
    pub(super) fn occupies(&self) -> Option<(PartitionId, NodeClass, &Amount)> {
        self.foreign_use
            .as_ref()
            .map(|foreign_use| (foreign_use.partition_id, foreign_use.class, &*foreign_use.size))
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

    /// Charges a waiting pod that has no account to this application, whatever the rules say.
    pub(in crate::state) fn admit_to(&mut self, application: AppId, entry: &mut Entry, pod: &Pod) {
        entry.account = Some(self.open_account(application, pod, false));
        self.set_counting(entry, Counting::Asking, None);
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
        self.set_consent(entry, submission);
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
            class: None,
            needs: None,
            is_protected: false,
            is_movable: false,
            load: None,
            taken: None,
            is_provisional,
            progress: Progress::New,
            is_preempted: false,
            arrival: None,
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
        self.set_counting(entry, Counting::Asking, None);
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
            account.needs = None;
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
        let node_status = self.nodes.get(node).map(|node_info| (node_info.partition_id, node_info.class));
        let home = entry.application().map(|application| self.queues[self[application].queue].partition_id);
        let is_at_home = node_status.is_some_and(|(partition_id, _)| Some(partition_id) == home);
        let counting =
            if is_at_home && !pod.is_terminating() { Counting::Running } else { Counting::LimitsOnly };
        self.set_counting(entry, counting, Some(node));

        let foreign_node = node_status.filter(|(partition_id, _)| Some(*partition_id) != home);
        let new_use = foreign_node.map(|status| (status, pod.shape.requests.charged()));
        let old_use = entry.foreign_use.as_ref().map(|old| ((old.partition_id, old.class), &old.size));
        if new_use == old_use {
            return;
        }
        self.release_foreign_use(entry);
        if let Some(((partition_id, class), size)) = new_use {
            let allocation = self.queues[partition_id].partition.add_foreign(
                shared_pod(pod),
                &node_name(node),
                self.queues.now,
            );
            self.queues.change_capacity(partition_id, CapacityChange::ForeignPod, (class, size), true);
            entry.foreign_use =
                Some(Box::new(ForeignUse { partition_id, class, size: Arc::clone(size), allocation }));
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

    /// Sets how a pod counts, and the node that it is on or that is kept for it.
    pub(crate) fn set_counting(&mut self, entry: &mut Entry, counting: Counting, node: Option<&Name>) {
        let Some(account) = &mut entry.account else { return };
        let partition_id = self.queues[self[account.application].queue].partition_id;
        account.class = node.and_then(|node| self.class_of(partition_id, node));
        self.recount(account, counting);
    }

    /// Notes what a pod says about being evicted and moved.
    pub(in crate::state) fn set_consent(&mut self, entry: &mut Entry, submission: &Submission) {
        let Some(account) = &mut entry.account else { return };
        let queue = &self.queues[self[account.application].queue];
        account.is_protected = submission.consent == Consent::Refused || !queue.is_preemptable();
        let is_movable = submission.movable.or(queue.settings.movable) == Some(true)
            && submission.pod.node.is_some()
            && !account.is_protected;
        if std::mem::replace(&mut account.is_movable, is_movable) != is_movable {
            self.movable_pods = if is_movable { self.movable_pods + 1 } else { self.movable_pods - 1 };
            self.queues.account_changes.extend(is_movable.then_some(AccountChange::PodMovable));
        }
        self.recount(account, account.counting);
    }

    pub(in crate::state) fn set_needs(&mut self, entry: &mut Entry, needs: Option<NeedsHandle>) {
        let Some(account) = &mut entry.account else { return };
        account.needs = needs;
        self.recount(account, account.counting);
    }

    fn recount(&mut self, account: &mut Account, counting: Counting) {
        if (counting, account.load_as(counting), self.taken_as(account, counting))
            != (account.counting, account.load, account.taken)
        {
            self.update_counting(account, counting, Arc::clone(&account.size));
        }
    }

    fn taken_as(&self, account: &Account, counting: Counting) -> Option<Taken> {
        let class = account.class.filter(|_| counting.takes_quota())?;
        let taken = Taken { class, is_protected: account.is_protected, is_held: !counting.is_on_node() };
        self.queues.counts_taken(self[account.application].queue, taken).then_some(taken)
    }

    /// Takes a pod out of the accounts.
    pub(crate) fn release(&mut self, entry: &mut Entry) {
        self.release_foreign_use(entry);
        self.set_counting(entry, Counting::Gated, None);
        self.movable_pods -= usize::from(entry.is_movable());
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
            let room = (foreign_use.class, &*foreign_use.size);
            self.queues.change_capacity(foreign_use.partition_id, CapacityChange::ForeignPod, room, false);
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
        let (queue, load, taken) =
            (self[id].queue, account.load_as(counting), self.taken_as(account, counting));
        if let Some(arrival) = account.arrival.take_if(|_| !counting.is_on_node()) {
            self.on_nodes.remove(queue, arrival);
        } else if counting.is_on_node() && account.arrival.is_none() {
            account.arrival = Some(self.on_nodes.add(queue, id, &account.allocation));
        }
        let (old, new) = (&*former_size, &*account.size);
        let former_load = std::mem::replace(&mut account.load, load);
        self.queues.replace_load(queue, former_load.map(|load| (load, old)), load.map(|load| (load, new)));
        let former_taken = std::mem::replace(&mut account.taken, taken);
        if former_taken.is_some() || taken.is_some() {
            self.queues.replace_taken(
                queue,
                former_taken.map(|taken| (taken, old)),
                taken.map(|taken| (taken, new)),
            );
            self.limit_revision += 1;
        }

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
