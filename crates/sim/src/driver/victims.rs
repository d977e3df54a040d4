//! What becomes of evicted pods.

use bayplan_scheduler::{Event, Eviction};
use foldhash::HashMap;

use super::Driver;
use super::tracked::{State, Tracked, offset};
use crate::report::EvictedPod;

/// A victim that comes back may evict in its turn. This ends a cycle of that.
const MAX_RETURNS: usize = 10;

impl Driver {
    pub(super) fn evict(&mut self, pod: usize, eviction: Eviction) -> Event {
        if self.timeline.is_some() || self.pods[pod].is_bound_before {
            self.evicted.push(self.describe(pod, eviction));
        } else if let Some(journal) = self.scheduler.journal() {
            // With no replay no time passes, so a pod that was placed here has never run. It only goes on waiting.
            journal.forget_eviction(&eviction.victim.uid);
        }
        self.leave(pod, State::Evicted)
    }

    pub(super) fn describe(&self, pod: usize, eviction: Eviction) -> EvictedPod {
        let Eviction { victim, node, cause, message, .. } = eviction;
        EvictedPod {
            namespace: victim.namespace.clone(),
            name: victim.name.clone(),
            node,
            cause,
            message,
            to: None,
            lost: !self.pods[pod].has_controller(),
            time: offset(self.timeline.as_ref().map(|timeline| timeline.start), Some(self.now)),
            ran: offset(victim.started.filter(|_| self.timeline.is_some()), Some(self.now)),
        }
    }

    /// With no replay, creates the victims again once their preemptors have started, and notes where each ends up.
    pub(super) fn bring_victims_back(&mut self) {
        for round in 1.. {
            let mut victims: Vec<_> = (0..self.pods.len()).collect();
            victims.retain(|pod| {
                let tracked = &self.pods[*pod];
                matches!(tracked.state, State::Evicted)
                    && (tracked.has_controller() || !tracked.is_bound_before)
            });
            let arrivals: Vec<_> = victims.into_iter().map(|pod| self.bring_back(pod)).collect();
            if arrivals.is_empty() {
                break;
            }
            if round > MAX_RETURNS {
                self.warnings.push(format!("pods that go on evicting one another: {}", arrivals.len()));
                break;
            }
            self.send(arrivals);
            self.settle();
        }
        let replacements = self.pods.iter().filter(|tracked| tracked.restarts > 0).map(Tracked::pod);
        let nodes: HashMap<_, _> = replacements.map(|pod| ((&pod.namespace, &pod.name), &pod.node)).collect();
        for victim in &mut self.evicted {
            victim.to = nodes.get(&(&victim.namespace, &victim.name)).and_then(|node| (*node).clone());
        }
    }

    /// A replacement joins the end of the line. A pod that never ran keeps its place.
    fn bring_back(&mut self, pod: usize) -> Event {
        let tracked = &mut self.pods[pod];
        if tracked.is_bound_before {
            tracked.restarts += 1;
            tracked.pod_mut().created = self.now;
        }
        tracked.renew(pod);
        self.arrive(pod)
    }
}
