//! Checks each write against what the server stores, when it is sent and when it lands.

use std::time::Duration;

use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Effect, Pod, Size};
use crate::environment::Environment;
use crate::network::Call;
use crate::policy::FLAVOR_ZONE;
use crate::replica::ReplicaId;
use crate::timeline::Time;

/// The lease's duration less its renewal deadline. A bind in flight for longer may land under the next leader.
const FENCED_TRAVEL: Duration = Duration::from_secs(5);

impl Environment {
    pub(crate) fn holds_lease(&self, replica: ReplicaId) -> bool {
        let holder = self.cluster.lease.spec.holder_identity.as_deref();
        holder.and_then(|name| name.strip_prefix('r')?.parse().ok()) == Some(replica.0)
    }

    pub(crate) fn observe_sending(&self, replica: ReplicaId, call: &Call) -> CheckResult {
        let may_send = !call.needs_lease() || self.holds_lease(replica);
        ensure!(
            may_send,
            Invariant::OnlyTheLeaderWrites,
            "{replica} does not hold the lease, and sends {call}"
        );
        Ok(())
    }

    /// A call that `from` made at `sent`, during the lease's `term`, has had `effect`.
    pub(crate) fn observe_effect(
        &mut self,
        from: ReplicaId,
        sent: Time,
        term: u64,
        effect: Effect,
    ) -> CheckResult {
        match effect {
            Effect::Bound(pod, node) if term == self.cluster.term => {
                self.count("binds");
                self.check_bind(from, &pod, &node)?;
            }
            Effect::Bound(pod, _) => {
                let travel = self.now().saturating_sub(sent);
                ensure!(
                    travel > FENCED_TRAVEL,
                    Invariant::OnlyTheLeaderWrites,
                    "{from}'s bind of {pod} lands under the next leader, after only {travel:.3?}"
                );
                self.count("binds that landed unfenced");
                self.checker.unfenced.insert(pod.uid);
            }
            Effect::Refused(pod) => {
                self.count("status writes");
                ensure!(pod.is_waiting(), Invariant::RightTarget, "{from} has {pod:#} say that it waits");
            }
            Effect::Evicted(pod) => {
                let is_meant = self.checker.view(from).victims.contains(&pod.uid);
                ensure!(is_meant, Invariant::RightTarget, "{from} evicts {pod}, which it never chose");
            }
            Effect::Event { reason } => {
                self.count(if reason == "FailedScheduling" { "failure events" } else { "other events" });
            }
            Effect::LeaseTaken => {
                self.note("server", format_args!("the lease goes to {from}"));
                self.checker.last_changes.revision = self.cluster.revision();
                self.checker.inherited =
                    self.cluster.pods().filter(|pod| pod.takes_room()).map(|pod| pod.uid).collect();
            }
            Effect::Marked => self.count("pods marked at a takeover"),
            Effect::None => {}
        }
        Ok(())
    }

    fn check_bind(&self, from: ReplicaId, pod: &Pod, node: &str) -> CheckResult {
        let (view, workload) = (&self.checker.views[&from], pod.workload());
        let choice = view.choice(pod.uid, node);
        ensure!(
            choice.is_some(),
            Invariant::RightTarget,
            "{from} binds {pod}, for which it never chose {node}"
        );
        let (moment, policy) = choice.map_or((0, 0), |choice| (choice.moment, choice.policy));

        // What others bound counts only if the loop had heard of it. What Bayplan bound counts always.
        let was_foreseeable = |other: &Pod| {
            let is_others =
                other.workload().foreign_node.is_some() || self.checker.unfenced.contains(&other.uid);
            !is_others || view.bound_since(other.uid).is_some_and(|since| since <= moment)
        };
        let others = self
            .cluster
            .pods()
            .filter(|other| other.takes_room() && other.uid != pod.uid && was_foreseeable(other));

        let neighbours = others.clone().filter(|other| other.is_on(node));
        let (used, size) = (total(neighbours.clone()), self.cluster.last_node(node).size);
        ensure!(
            workload.size.times_within(size, used) > 0,
            Invariant::NodeHasRoom,
            "{from} binds {pod} ({}) to {node} ({size}), where {used} is in use",
            workload.size
        );
        let is_repelled =
            workload.is_spread && neighbours.clone().any(|other| other.workload().name == workload.name);
        ensure!(!is_repelled, Invariant::NodeHasRoom, "{from} binds {pod} to {node}, beside one of its own");

        // A bind that is under way outlives a reload, so the most generous maximum since then holds.
        let policies = &view.policies[policy..];
        for path in policies[0].queues.iter().filter(|queue| queue.covers(workload.queue)) {
            let used = total(others.clone().filter(|other| path.covers(other.workload().queue)));
            let maxima = policies.iter().map(|policy| policy.queue(path.path).and_then(|queue| queue.max));
            let most = maxima
                .reduce(|a, b| a.zip(b).map(|(a, b)| Size { cpu: a.cpu.max(b.cpu), gpu: a.gpu.max(b.gpu) }));
            if let Some(max) = most.flatten() {
                ensure!(
                    workload.size.times_within(max, used) > 0,
                    Invariant::QueueHasRoom,
                    "{from} binds {pod} ({}) in {} ({max}), where {used} is in use",
                    workload.size,
                    path.path
                );
            }

            let is_in_flavor = |node: &str| self.cluster.last_node(node).zone == FLAVOR_ZONE;
            let maxima =
                policies.iter().map(|policy| policy.queue(path.path).and_then(|queue| queue.max_in_flavor));
            if let Some(max) = maxima.reduce(|a, b| Some(a?.max(b?))).flatten().filter(|_| is_in_flavor(node))
            {
                // A pod on a node that the loop does not know is in no flavor.
                let is_counted = |node: &str| is_in_flavor(node) && view.has_known_node_since(node, moment);
                let there = others.clone().filter(|other| other.node.as_deref().is_some_and(is_counted));
                let used = total(there.filter(|other| path.covers(other.workload().queue))).cpu;
                ensure!(
                    used + workload.size.cpu <= max,
                    Invariant::QueueHasRoom,
                    "{from} binds {pod} ({}) in {} (cpu={max} in the flavor), where cpu={used} is in use",
                    workload.size,
                    path.path
                );
            }
        }
        Ok(())
    }
}

pub(super) fn total<'a>(pods: impl Iterator<Item = &'a Pod>) -> Size {
    pods.map(|pod| pod.workload().size).sum()
}
