//! Checks the gangs in which each two ranks keep to one zone.

use super::room::Room;
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Cluster, Pod, Workload};
use crate::environment::Environment;
use crate::replica::ReplicaId;

impl Environment {
    /// A loop has `started` these pods in one step.
    pub(super) fn check_pairs(&mut self, replica: ReplicaId, started: &[u64]) -> CheckResult {
        for uid in started {
            let (view, pod) = (&self.checker.views[&replica], self.cluster.last_of(*uid));
            let is_in_pair = |other: &Pod| other.owner.uid == pod.owner.uid && other.pair() == pod.pair();
            // Somebody else may have split the pair.
            if pod.pair().is_none()
                || self.checker.unfenced.iter().any(|uid| is_in_pair(self.cluster.last_of(*uid)))
            {
                continue;
            }
            let zone_of = |other: &Pod| {
                let node = if started.contains(&other.uid) {
                    view.choices[&other.uid].last()?.node.as_str()
                } else {
                    view.bound_since(other.uid).and(other.node.as_deref())?
                };
                view.nodes.contains_key(node).then(|| self.cluster.last_node(node).zone)
            };
            let staying =
                view.pods.iter().filter(|(uid, seen)| !seen.is_terminating && !view.victims.contains(uid));
            for other in staying.map(|(uid, _)| self.cluster.last_of(*uid)).filter(|other| is_in_pair(other))
            {
                let is_beside = zone_of(other).is_none_or(|zone| Some(zone) == zone_of(pod));
                ensure!(
                    is_beside,
                    Invariant::SegmentsKeepToDomains,
                    "{replica} puts {pod} in another zone than {other:#}"
                );
            }
            self.count("starts in pairs");
        }
        Ok(())
    }
}

/// Whether the `waiting` pods of one workload have room in the zones of their pairs.
pub(super) fn has_room_in_zones(cluster: &Cluster, room: &Room<'_>, waiting: &[&Pod]) -> bool {
    let Some(first) = waiting.first().filter(|pod| pod.workload().is_in_pairs) else { return true };
    let workload = first.workload();
    let room_in = |zone: u8| {
        let there = Workload { zone: Some(zone), ..workload.clone() };
        if workload.zone.is_none_or(|own| own == zone) { room.for_pods_of(&there) as usize } else { 0 }
    };
    [[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().any(|zones: [u8; 2]| {
        let zone_for = |pod: &Pod| zones[usize::from(pod.pair() != Some(0))];
        let mut running = cluster.pods().filter(|pod| pod.owner.uid == first.owner.uid && pod.takes_room());
        let is_in_its_zone =
            |pod: &Pod| pod.node.as_deref().is_some_and(|node| cluster.last_node(node).zone == zone_for(pod));
        running.all(|pod| is_in_its_zone(pod) || waiting.iter().all(|other| other.pair() != pod.pair()))
            && [0, 1]
                .into_iter()
                .all(|zone| waiting.iter().filter(|pod| zone_for(pod) == zone).count() <= room_in(zone))
    })
}
