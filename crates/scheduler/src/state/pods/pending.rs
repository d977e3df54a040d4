//! The pods that wait for a node, or for their bind.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::{Cycle, PermitWait};
use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_framework::profile::Profile;
use bayplan_framework::snapshot::{PlacedId, Revision};
use foldhash::HashMap;
use slab::Slab;

use crate::api::{Reply, Submission, TaskId, WaitReason};
use crate::state::State;
use crate::state::change_log::ChangeCursor;
use crate::state::gangs::StandIn;
use crate::state::holds::HoldId;
use crate::state::ledger::{Account, Entry};
use crate::state::moves::EarlierMoves;
use crate::state::run_times::Estimate;

/// An index into [`PendingPods`]. It is reused once the pod is bound or gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PodId(usize);

impl PodId {
    /// No id sorts before this one.
    pub(crate) const FIRST: Self = Self(0);

    /// Ids are dense, so that a table can be indexed by them.
    pub(crate) fn index(self) -> usize {
        self.0
    }
}

/// A pod that is not bound yet, and that one of the profiles is to place.
#[derive(Debug)]
pub(crate) struct Pending {
    /// Its pod carries the loop's own nomination, which the API server learns of only later.
    pub(crate) submission: Submission,
    pub(crate) profile: Arc<Profile>,
    pub(crate) entry: Entry,
    /// Why no queue takes it.
    pub(super) refusal: Option<Name>,
    pub(crate) phase: Phase,
    pub(crate) first_seen: SystemTime,
    /// The hold that keeps room for it, and its index among that hold's pods.
    pub(crate) hold: Option<(HoldId, usize)>,
    /// Set for a pod that the loop has made up.
    pub(crate) stand_in: Option<StandIn>,
    pub(crate) attempts: AttemptHistory,
    /// Whether the plugins' indexes have been told of it.
    is_indexed: bool,
    timer: Option<SystemTime>,
}

impl Pending {
    pub(super) fn new(submission: Submission, profile: Arc<Profile>, now: SystemTime) -> Self {
        let earlier_node = submission.pod.nominated_node.clone();
        Self {
            submission,
            profile,
            entry: Entry::default(),
            refusal: None,
            phase: Phase::Waiting,
            first_seen: now,
            hold: None,
            stand_in: None,
            attempts: AttemptHistory { earlier_node, ..AttemptHistory::default() },
            is_indexed: false,
            timer: None,
        }
    }

    pub(crate) fn pod(&self) -> &Arc<Pod> {
        &self.submission.pod
    }
}

/// What a pod's attempts have left behind, and what its owner has been told. No other state depends on it.
#[derive(Debug, Default)]
pub(crate) struct AttemptHistory {
    /// Errors, and rejections after a node was chosen. Each doubles its back-off.
    pub(crate) failures: u32,
    pub(crate) last_report: Option<LastReport>,
    /// The node that it was last told that it is nominated to.
    pub(crate) reported_node: Option<Name>,
    /// The node that an earlier run nominated it to. If that stood for a plan's hold, the pod has lost both.
    pub(crate) earlier_node: Option<Name>,
    /// Whether the other pods of its equivalence class have yet to be told a new estimated start, or a new node.
    pub(crate) has_new_estimate: bool,
    /// When it should start, if nothing is held for it.
    pub(crate) forecast: Option<Estimate>,
    pub(crate) reservation_backoff: ReservationBackoff,
    /// The moves that have been made for it.
    pub(crate) moves: Option<Arc<EarlierMoves>>,
    /// Whether it has been ordered to fail.
    pub(crate) is_failed: bool,
    /// What the extenders said, for its next attempt.
    pub(crate) reply: Option<Box<(Reply, ChangeCursor)>>,
    /// Whether a plugin asked for it to be tried again while an attempt was under way.
    pub(crate) was_activated: bool,
}

/// When work may next try to reserve room. It is kept with the first pod of the equivalence class.
#[derive(Debug, Default)]
pub(crate) struct ReservationBackoff {
    /// Its last search was costly, so the next waits until then.
    pub(crate) paused_until: Option<SystemTime>,
    /// It gets no reservation until then, because its last one lapsed.
    pub(crate) rests_until: Option<SystemTime>,
    /// How many of its reservations have lapsed. Each doubles the wait for the next.
    pub(crate) lapses: u32,
    /// Set if it would not fit even an empty cluster: the nodes' revision at that check, and when to check again.
    pub(crate) never_fits_at: Option<(Revision, SystemTime)>,
    /// In shadow mode: since when it could have started.
    pub(crate) fits_since: Option<SystemTime>,
    /// In shadow mode: whether it has been reported that it could have started.
    pub(crate) has_reported_difference: bool,
}

/// Where a pending pod is on its way to a node.
#[derive(Debug, Default)]
pub(crate) enum Phase {
    /// It has no node. Once it has been admitted, it is in the scheduling queue.
    #[default]
    Waiting,
    /// The extenders are being asked about it.
    Consulting(TaskId, ChangeCursor),
    /// It has a node, and is in its binding cycle.
    Assumed(Box<Assumed>),
}

/// What a pod's owner was told: a reason, a message and an estimated start.
pub(crate) type LastReport = (WaitReason, Name, Option<Estimate>);

/// A pod that is counted on the node chosen for it, but is not known to be bound.
#[derive(Debug)]
pub(crate) struct Assumed {
    pub(crate) node: Name,
    pub(crate) placed: PlacedId,
    pub(crate) stage: Stage,
    /// The changes since its node was chosen. Kept for as long as a plugin may still reject the pod.
    pub(crate) cursor: Option<ChangeCursor>,
    /// Until then, a bind whose result was uncertain may yet be stored.
    pub(crate) in_doubt_until: Option<SystemTime>,
    /// Whether its labels or the rules have changed. It is admitted again only if the bind fails.
    pub(crate) needs_readmission: bool,
}

/// Where an assumed pod is in its binding cycle.
#[derive(Debug)]
pub(crate) enum Stage {
    /// Each of these Permit plugins has until its deadline to allow the pod.
    Permit(Cycle, Vec<(PermitWait, SystemTime)>),
    /// Its cycle has been taken out, to be sent on.
    Dispatching,
    /// These PreBind plugins run.
    PreBinding(TaskId, Vec<&'static str>),
    /// The bind has been sent.
    Binding(TaskId),
    /// The bind is repeated when the pod's timer is due.
    Retrying(Cycle),
    /// The bind succeeded. The pod stays assumed, however late the watch confirms it.
    Confirming,
}

/// The pending pods, and their timers.
#[derive(Debug, Default)]
pub(crate) struct PendingPods {
    pods: Slab<Box<Pending>>,
    ids: HashMap<Uid, PodId>,
    timers: BTreeSet<(SystemTime, PodId)>,
}

impl PendingPods {
    pub(crate) fn id(&self, uid: &Uid) -> Option<PodId> {
        self.ids.get(uid).copied()
    }

    pub(crate) fn get(&self, id: PodId) -> Option<&Pending> {
        self.pods.get(id.0).map(Box::as_ref)
    }

    pub(crate) fn len(&self) -> usize {
        self.pods.len()
    }

    /// Those in a range of the table. `None` beyond its end.
    pub(crate) fn slice(&self, range: Range<usize>) -> Option<impl Iterator<Item = (PodId, &Pending)>> {
        (range.start < self.pods.capacity())
            .then(|| range.filter_map(|index| Some((PodId(index), &**self.pods.get(index)?))))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (PodId, &Pending)> {
        self.pods.iter().map(|(id, pod)| (PodId(id), &**pod))
    }

    pub(in crate::state) fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.pods.iter().filter_map(|(_, pod)| pod.entry.account.as_ref())
    }

    pub(crate) fn insert(&mut self, pod: Pending) -> PodId {
        let id = PodId(self.pods.vacant_key());
        self.ids.insert(pod.pod().uid.clone(), id);
        self.pods.insert(Box::new(pod));
        id
    }

    pub(crate) fn remove(&mut self, id: PodId) -> Pending {
        self.set_timer(id, None);
        let pod = *self.pods.remove(id.0);
        self.ids.remove(&pod.pod().uid);
        pod
    }

    pub(in crate::state) fn set_timer(&mut self, id: PodId, due: Option<SystemTime>) {
        if let Some(earlier) = std::mem::replace(&mut self[id].timer, due) {
            self.timers.remove(&(earlier, id));
        }
        self.timers.extend(due.map(|due| (due, id)));
    }

    /// The timer that is due first.
    pub(crate) fn next_timer(&self) -> Option<(SystemTime, PodId)> {
        self.timers.first().copied()
    }

    pub(crate) fn assumed(&mut self, id: PodId) -> Option<&mut Assumed> {
        match &mut self[id].phase {
            Phase::Assumed(assumed) => Some(assumed),
            _ => None,
        }
    }
}

impl Index<PodId> for PendingPods {
    type Output = Pending;

    fn index(&self, id: PodId) -> &Pending {
        &self.pods[id.0]
    }
}

impl IndexMut<PodId> for PendingPods {
    fn index_mut(&mut self, id: PodId) -> &mut Pending {
        &mut self.pods[id.0]
    }
}

impl State {
    pub(crate) fn attempts_mut(&mut self, id: PodId) -> &mut AttemptHistory {
        &mut self.pods.pending[id].attempts
    }

    pub(crate) fn assumed_mut(&mut self, id: PodId) -> Option<&mut Assumed> {
        self.pods.pending.assumed(id)
    }

    pub(crate) fn set_pod_timer(&mut self, id: PodId, due: Option<SystemTime>) {
        self.pods.pending.set_timer(id, due);
    }

    pub(crate) fn replace_phase(&mut self, id: PodId, phase: Phase) -> Phase {
        std::mem::replace(&mut self.pods.pending[id].phase, phase)
    }

    /// Tells the plugins' indexes of a real pod, once.
    pub(crate) fn index_pod(&mut self, id: PodId) {
        let pending = &mut self.pods.pending[id];
        if !std::mem::replace(&mut pending.is_indexed, true) && pending.stand_in.is_none() {
            self.snapshot.pod_seen(pending.pod());
        }
    }

    /// When a pod that waits for this reason should start. A reservation's estimate is surer than a forecast.
    pub(crate) fn estimated_start(&self, pending: &Pending, reason: WaitReason) -> Option<Estimate> {
        let forecast = pending.attempts.forecast.filter(|_| pending.hold.is_none() && waits_for_room(reason));
        self.holds.estimate_for(pending).or(forecast)
    }
}

/// Whether a pod that waits for this reason could start once other pods end.
pub(crate) fn waits_for_room(reason: WaitReason) -> bool {
    matches!(reason, WaitReason::Unschedulable | WaitReason::QuotaExceeded | WaitReason::WaitingInLine)
}
