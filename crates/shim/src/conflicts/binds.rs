//! Tells this process's binds from others', and says when there are too many of those to go on deciding.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_scheduler::Submission;
use foldhash::HashMap;

use crate::clock::Now;

/// So many foreign binds within [`WINDOW`] are a scheduler's work. Fewer may be an operator's.
const LIMIT: usize = 3;
const WINDOW: Duration = Duration::from_mins(2);
/// Deciding resumes after this long without one, and up to half as long again. That part is random, so that of two
/// processes which stand by for each other, one resumes first and keeps the other standing by.
const QUIET: Duration = Duration::from_secs(30);

/// Who chose a pod's node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    ThisProcess,
    Foreign,
}

#[derive(Debug, Default)]
struct WaitingPod {
    /// Whether it waited before this process led, so that the last leader may have sent a bind.
    is_inherited: bool,
    /// The nodes that this process has sent binds for. Any of them may land late.
    sent_to: Vec<Name>,
    last_bind: LastBind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum LastBind {
    #[default]
    Settled,
    InFlight,
    InDoubt,
}

#[derive(Debug, Default)]
pub(super) struct ForeignBinds {
    names: Vec<Name>,
    waiting: HashMap<Uid, WaitingPod>,
    /// Bound to the node of a bind in flight, without the annotations of that bind. Its answer tells who did it.
    disputed: HashMap<Uid, Arc<Pod>>,
    /// The times of the last few.
    recent: VecDeque<Instant>,
    total: u64,
    stands_by_until: Option<Instant>,
}

impl ForeignBinds {
    pub(super) fn answer_to(&mut self, names: Vec<Name>) {
        self.names = names;
    }

    pub(super) fn waits(&mut self, pod: &Uid, is_inherited: bool) {
        self.waiting
            .entry(pod.clone())
            .or_insert_with(|| WaitingPod { is_inherited, ..WaitingPod::default() });
    }

    pub(super) fn forget(&mut self, pod: &Uid) {
        self.waiting.remove(pod);
    }

    pub(super) fn sent(&mut self, pod: &Uid, node: &Name) {
        let Some(waiting) = self.waiting.get_mut(pod) else { return };
        waiting.last_bind = LastBind::InFlight;
        if !waiting.sent_to.contains(node) {
            waiting.sent_to.push(node.clone());
        }
    }

    pub(super) fn answered(&mut self, now: Now, pod: &Uid, is_in_doubt: bool) {
        if let Some(waiting) = self.waiting.get_mut(pod) {
            waiting.last_bind = if is_in_doubt { LastBind::InDoubt } else { LastBind::Settled };
        }
        if let Some(pod) = self.disputed.remove(pod).filter(|_| is_in_doubt) {
            self.count(now, &pod);
        }
    }

    /// The watch shows the pod on a node for the first time.
    pub(super) fn bound(&mut self, now: Now, submission: &Submission, is_handover: bool) -> Origin {
        let pod = &submission.pod;
        // It was created on its node, or bound while a watch was broken.
        let Some(waiting) = self.waiting.remove(&pod.uid) else { return Origin::Foreign };
        // Every bind of Bayplan's records the pod's queue, unless a Bind plugin drops that.
        let is_by_bayplan = submission.charge.is_some();
        if pod.node.as_ref().is_some_and(|node| waiting.sent_to.contains(node)) {
            match waiting.last_bind {
                LastBind::InFlight if !is_by_bayplan => {
                    _ = self.disputed.insert(pod.uid.clone(), Arc::clone(pod));
                }
                LastBind::InDoubt if !is_by_bayplan => self.count(now, pod),
                _ => {}
            }
            return Origin::ThisProcess;
        }
        let is_last_leaders = is_handover && waiting.is_inherited && is_by_bayplan;
        if !is_last_leaders && self.names.contains(&pod.shape.scheduler_name) {
            self.count(now, pod);
        }
        Origin::Foreign
    }

    pub(super) fn stands_by_until(&self) -> Option<Instant> {
        self.stands_by_until
    }

    pub(super) fn resume_if_quiet(&mut self, now: Instant) {
        if self.stands_by_until.take_if(|until| *until <= now).is_some() {
            tracing::info!("deciding again: nothing else has bound a pod of this scheduler for {QUIET:?}");
        }
    }

    pub(super) fn total(&self) -> u64 {
        self.total
    }

    fn count(&mut self, now: Now, pod: &Pod) {
        self.total += 1;
        self.recent.retain(|time| now.instant < *time + WINDOW);
        self.recent.push_front(now.instant);
        self.recent.truncate(LIMIT);
        if self.stands_by_until.is_none() {
            let (name, node) = (&pod.shape.scheduler_name, pod.node.as_deref().unwrap_or_default());
            tracing::info!("something else has bound {pod}, which waited for {name}, to {node}");
            if self.recent.len() < LIMIT {
                return;
            }
            tracing::warn!(
                "standing by: another scheduler keeps binding the pods that wait for {name}, and two would give the \
                 same room away; stop that one, or give one of them another name"
            );
        }
        // Seeded from the clock, so that it differs between processes and a simulation can still be replayed.
        let seed = now.wall.duration_since(UNIX_EPOCH).unwrap_or_default().subsec_nanos();
        let pause = QUIET.mul_f64(1.0 + fastrand::Rng::with_seed(seed.into()).f64() / 2.0);
        self.stands_by_until = Some(now.instant + pause);
    }
}
