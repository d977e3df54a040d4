//! Starts a pod's scheduling cycle, restricted to the nodes that it may use.

use std::sync::Arc;

use bayplan_framework::engine::{Cycle, PluginError};
use bayplan_framework::internal::CycleExt;
use bayplan_framework::model::{Pod, Uid};
use bayplan_framework::snapshot::NodeSet;

use super::State;
use super::pods::PodId;

const OUTSIDE_DOMAIN: &str = "node(s) were outside the gang's topology domain";

const AVOIDED: &str = "node(s) were avoided for rejecting pods";

const BOOKED: &str = "node(s) were booked";

const ROOM_LIMITED: &str = "node(s) were beyond the queue's limits or reserved for other queues";

const OUTSIDE_DOMAIN_OR_AVOIDED: &str =
    "node(s) were outside the gang's topology domain or avoided for rejecting pods";

const CLOSED: &str =
    "node(s) were outside the gang's topology domain, beyond the queue's limits, reserved, booked or avoided";

/// Where work may go; `None` is anywhere in its partition.
pub(crate) type Domain = Option<NodeSet>;

impl State {
    /// Starts a cycle over the pod's whole partition.
    pub(crate) fn start_cycle(&self, id: PodId) -> Result<Cycle, PluginError> {
        self.cycle_in(id, &None)
    }

    /// Starts a cycle within the pod's partition and `domain`. The node that is held for it is tried first.
    pub(crate) fn cycle_in(&self, id: PodId, domain: &Domain) -> Result<Cycle, PluginError> {
        let pending = &self.pods.pending[id];
        let mut pod = Arc::clone(pending.pod());
        if let Some((node, _)) = self.holds.spot_of(pending) {
            Arc::make_mut(&mut pod).nominated_node = Some(node.clone());
        }
        self.cycle_of(id, pod, domain)
    }

    /// Starts a cycle for `pod`, which is a changed copy of the pending pod `id`.
    pub(crate) fn cycle_of(&self, id: PodId, pod: Arc<Pod>, domain: &Domain) -> Result<Cycle, PluginError> {
        let pending = &self.pods.pending[id];
        let mut cycle = Cycle::new(Arc::clone(&pending.profile), pod)?;
        if let Some(application) = pending.entry.application() {
            let queue = &self.ledger.queues[self.ledger[application].queue];
            cycle.set_partition(queue.partition_id);
            cycle.annotate(queue.annotations.clone());
        }
        // A node agent has no other node to go to, and may be what repairs this one.
        let unavoided = self.unavoided_nodes(cycle.partition()).filter(|_| !pending.submission.is_node_agent);
        let within_limits = self.nodes_within_room_limits(id, cycle.pod());
        let not_booked = self.nodes_not_booked(id, cycle.partition());
        let confined = self.confined_within(id, domain);
        let domain = if confined.is_some() { &confined } else { domain };
        let reason = match (domain, &unavoided, &within_limits, &not_booked) {
            (None, None, None, None) => return Ok(cycle),
            (Some(_), None, None, None) => OUTSIDE_DOMAIN,
            (None, Some(_), None, None) => AVOIDED,
            (None, None, Some(_), None) => ROOM_LIMITED,
            (None, None, None, Some(_)) => BOOKED,
            (Some(_), Some(_), None, None) => OUTSIDE_DOMAIN_OR_AVOIDED,
            _ => CLOSED,
        };
        let restrictions = [domain.clone(), unavoided, within_limits, not_booked];
        let open = restrictions.into_iter().flatten().reduce(|mut open, other| {
            open.intersect_with(&other);
            open
        });
        cycle.restrict(open.unwrap_or_default(), reason);
        Ok(cycle)
    }

    /// Starts the cycle that the replacement of a pod on a node would have, over its whole partition.
    pub(crate) fn cycle_of_replacement(&self, uid: &Uid) -> Option<Cycle> {
        let placed_pod = self.on_node(uid)?;
        let queue = &self.ledger.queues[self.queue_of_pod(&placed_pod)?];
        let mut pod = Pod::clone(&placed_pod.submission.pod);
        (pod.node, pod.nominated_node, pod.started) = (None, None, None);
        let profile = Arc::clone(self.profile_for(&pod.shape.scheduler_name)?);
        let mut cycle = Cycle::new(profile, Arc::new(pod)).ok()?;
        cycle.set_partition(queue.partition_id);
        cycle.annotate(queue.annotations.clone());
        Some(cycle)
    }

    /// What is left of `domain` to a pod that the open transaction has confined.
    fn confined_within(&self, id: PodId, domain: &Domain) -> Option<NodeSet> {
        let mut nodes = self.confined.get(&id)?.clone();
        if let Some(domain) = domain {
            nodes.intersect_with(domain);
        }
        Some(nodes)
    }
}
