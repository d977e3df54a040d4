//! How the API server answers evictions.

use bayplan_framework::model::Lifecycle;
use bayplan_scheduler::{Event, Eviction};

use super::TestCluster;

const DEFAULT_GRACE_SECONDS: u64 = 5;
/// A pod that is recreated and evicted more often than this is taken to be in an endless loop.
const MAX_RECREATIONS: usize = 20;

impl TestCluster {
    pub(super) fn evict(&mut self, eviction: Eviction) {
        if self.server.holds_evictions {
            return self.server.evictions.push(eviction);
        }
        let name = eviction.victim.name.clone();
        assert!(name.matches('\'').count() < MAX_RECREATIONS, "{name} is evicted again and again");
        let failures = &mut self.server.behaviours.get_mut(&name).unwrap().failing_evictions;
        if *failures > 0 {
            *failures -= 1;
            self.send(Event::eviction_failed(eviction.victim.uid.clone(), "no"));
            return;
        }
        self.server.evictions.push(eviction);
        let (victim, graces) = (self.stored_pod(&name), &mut self.server.grace_periods);
        let grace = if graces.is_empty() { DEFAULT_GRACE_SECONDS } else { graces.remove(0) };
        self.start_grace_period(&name, Lifecycle::Preempted, grace);
        if self.server.recreates_victims {
            let (mut replacement, now) = (victim.named(&format!("{name}'")), self.now);
            (replacement.submission.charge, replacement.submission.bookings) = (None, None);
            replacement.submission.earlier_hold = None;
            self.pod(replacement.edit(|pod| (pod.node, pod.started, pod.created) = (None, None, now)));
        }
    }
}
