//! The evictions that are yet to be carried out, and their order.
//!
//! A Job's pod is first *untracked*, so that its Job does not count it, and then deleted. A gang's members often fail
//! as soon as one of them has gone, so none is deleted until all that go with it have been untracked.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_kubernetes::writes::{JobPod, Preemption};
use bayplan_scheduler::{GangKey, Membership};
use foldhash::{HashMap, HashSet};

use super::Write;

#[derive(Debug)]
pub(crate) struct Eviction {
    pub(crate) victim: Arc<Pod>,
    pub(crate) node: Name,
    pub(crate) preemption: Preemption,
    /// The victim as last seen, if its Job is not to count the eviction.
    pub(crate) job_pod: Option<Arc<JobPod>>,
    membership: Option<Arc<Membership>>,
}

impl Eviction {
    fn gang(&self) -> Option<&GangKey> {
        self.membership.as_ref().map(|membership| &membership.gang)
    }
}

/// What an eviction needs to know of a pod.
#[derive(Clone, Debug, Default)]
struct Known {
    job_pod: Option<Arc<JobPod>>,
    membership: Option<Arc<Membership>>,
}

/// A gang that has victims yet to be untracked.
#[derive(Debug, Default)]
struct Gang {
    /// How many, whether queued or in flight.
    untracking: usize,
    /// Its other victims, which wait for those.
    held: Vec<Eviction>,
}

#[derive(Debug, Default)]
pub(crate) struct Evictions {
    /// The pods that are a Job's or in a gang.
    pods: HashMap<Uid, Known>,
    to_untrack: VecDeque<Eviction>,
    to_delete: VecDeque<Eviction>,
    gangs: BTreeMap<GangKey, Gang>,
    in_flight: usize,
    victims: HashSet<Uid>,
}

impl Evictions {
    /// The watch shows a pod that has not finished.
    pub(crate) fn saw_pod(
        &mut self,
        pod: &Uid,
        job_pod: Option<Arc<JobPod>>,
        membership: Option<Arc<Membership>>,
    ) {
        let job_pod = job_pod.filter(|pod| pod.is_active() && !pod.do_evictions_count());
        if job_pod.is_some() || membership.is_some() {
            self.pods.insert(pod.clone(), Known { job_pod, membership });
        } else {
            self.pod_gone(pod);
        }
    }

    pub(crate) fn pod_gone(&mut self, pod: &Uid) {
        self.pods.remove(pod);
    }

    /// With `is_failure`, the victim's Job is left to count the eviction against its limit.
    pub(crate) fn push(&mut self, victim: Arc<Pod>, node: Name, preemption: Preemption, is_failure: bool) {
        let Known { job_pod, membership } = self.pods.get(&victim.uid).cloned().unwrap_or_default();
        self.victims.insert(victim.uid.clone());
        let eviction =
            Eviction { victim, node, preemption, job_pod: job_pod.filter(|_| !is_failure), membership };
        if eviction.job_pod.is_none() {
            return self.to_delete.push_back(eviction);
        }
        if let Some(gang) = eviction.gang() {
            self.gangs.entry(gang.clone()).or_default().untracking += 1;
        }
        self.to_untrack.push_back(eviction);
    }

    /// Deletions go first, so that a pod runs untracked for as short a time as can be.
    pub(super) fn poll(&mut self) -> Option<Write> {
        let write = self.next_deletion().or_else(|| self.next_untracking())?;
        self.in_flight += 1;
        Some(write)
    }

    /// An eviction's first step has succeeded.
    pub(super) fn untracked(&mut self, eviction: Eviction) {
        self.in_flight -= 1;
        self.stop_waiting_for(&eviction);
        self.to_delete.push_back(eviction);
    }

    /// An eviction's first step has failed, which ends it.
    pub(super) fn untracking_failed(&mut self, eviction: &Eviction) {
        self.stop_waiting_for(eviction);
        self.ended(eviction);
    }

    /// An eviction's last write has been answered.
    pub(super) fn ended(&mut self, eviction: &Eviction) {
        self.in_flight -= 1;
        self.victims.remove(&eviction.victim.uid);
    }

    /// Takes back those that have no write in flight.
    pub(super) fn take_back(&mut self) -> Vec<Eviction> {
        let mut taken: Vec<_> = self.to_untrack.drain(..).collect();
        for eviction in &taken {
            self.stop_waiting_for(eviction);
        }
        taken.extend(self.to_delete.drain(..));
        taken.extend(self.gangs.values_mut().flat_map(|gang| gang.held.drain(..)));
        for eviction in &taken {
            self.victims.remove(&eviction.victim.uid);
        }
        taken
    }

    pub(super) fn is_under_way(&self, victim: &Uid) -> bool {
        self.victims.contains(victim)
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Those that are queued or in flight.
    pub(super) fn len(&self) -> usize {
        let held: usize = self.gangs.values().map(|gang| gang.held.len()).sum();
        self.to_untrack.len() + self.to_delete.len() + held + self.in_flight
    }

    fn next_deletion(&mut self) -> Option<Write> {
        loop {
            let eviction = self.to_delete.pop_front()?;
            match eviction.gang().and_then(|gang| self.gangs.get_mut(gang)) {
                Some(gang) => gang.held.push(eviction),
                None => return Some(Write::Eviction(eviction)),
            }
        }
    }

    fn next_untracking(&mut self) -> Option<Write> {
        let eviction = self.to_untrack.pop_front()?;
        let gang = eviction.gang().and_then(|gang| self.gangs.get(gang));
        let is_with_gang = gang.is_some_and(|gang| gang.untracking + gang.held.len() > 1);
        Some(Write::Untracking { eviction, is_with_gang })
    }

    fn stop_waiting_for(&mut self, eviction: &Eviction) {
        let Some(key) = eviction.gang() else { return };
        let Some(gang) = self.gangs.get_mut(key) else { return };
        gang.untracking -= 1;
        if gang.untracking == 0 {
            self.to_delete.extend(self.gangs.remove(key).into_iter().flat_map(|gang| gang.held));
        }
    }
}
