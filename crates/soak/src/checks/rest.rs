//! What must hold once the faults have stopped and nothing moves.

use bayplan_kubernetes::wire::Phase;
use bayplan_scheduler::Stats;

use super::writes::total;
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Cluster, Gang, NodeState, Owner, Pod};
use crate::policy::Policy;
use crate::replica::ReplicaId;

/// The first thing that the scheduler has left undone.
pub(crate) fn first_unfinished(
    cluster: &Cluster,
    policy: &Policy,
    loops: &[(ReplicaId, Stats)],
) -> CheckResult {
    let deciders = loops.iter().filter(|(_, stats)| stats.is_synced).count();
    ensure!(deciders == 1, Invariant::ViewsConverge, "{deciders} replicas decide");
    let stored = (cluster.nodes().count(), cluster.pods().filter(|pod| pod.takes_room()).count(), 0);
    for (id, stats) in loops {
        let known = (stats.nodes, stats.placed, stats.assumed);
        ensure!(
            known == stored,
            Invariant::ViewsConverge,
            "{id} counts {known:?} nodes, placed and assumed pods, and the server {stored:?}"
        );
    }
    let holders: usize = loops.iter().map(|(_, stats)| stats.reservations).sum();
    let waiting = cluster.pods().filter(|pod| pod.is_waiting()).count();
    ensure!(holders <= waiting, Invariant::ViewsConverge, "{holders} hold room, and {waiting} pods wait");
    for owner in cluster.owners() {
        let case = Case::new(cluster, policy, owner);
        // Held room is meant to stand idle. The soak turns reservations off, and then looks again.
        if holders == 0 {
            case.check_placement()?;
        }
        case.check_status()?;
    }
    Ok(())
}

/// One workload, and its pods that wait.
struct Case<'a> {
    cluster: &'a Cluster,
    policy: &'a Policy,
    owner: &'a Owner,
    waiting: Vec<&'a Pod>,
    running: usize,
    /// How many of them would have to start together.
    needed: usize,
}

impl<'a> Case<'a> {
    fn new(cluster: &'a Cluster, policy: &'a Policy, owner: &'a Owner) -> Self {
        let its_pods = cluster.pods().filter(|pod| pod.owner.uid == owner.uid);
        let running = its_pods.clone().filter(|pod| pod.takes_room()).count();
        let succeeded = its_pods.clone().filter(|pod| pod.phase == Phase::Succeeded).count();
        let minimum = owner.workload.gang.map_or(1, Gang::minimum) as usize;
        let needed = minimum.saturating_sub(running + succeeded).max(1);
        Self {
            cluster,
            policy,
            owner,
            waiting: its_pods.filter(|pod| pod.is_waiting()).collect(),
            running,
            needed,
        }
    }

    fn check_placement(&self) -> CheckResult {
        let (workload, needed) = (&self.owner.workload, self.needed);
        let Some(pod) = self.waiting.get(needed - 1) else { return Ok(()) };
        if !self.policy.admits(workload.queue) || self.quota() < needed {
            return Ok(());
        }
        let room = self.room(|_| false);
        ensure!(
            room < needed,
            Invariant::WhatFitsIsPlaced,
            "there is room for {room}, of {needed} needed: {pod:#}"
        );
        let room = self.room(|other| {
            let other = other.workload();
            let is_plain = other.gang.is_none() && other.foreign_node.is_none();
            is_plain && other.queue == workload.queue && other.priority < workload.priority
        });
        ensure!(
            room < needed,
            Invariant::WhatFitsIsPlaced,
            "preemption would make room for {room}, of {needed} needed: {pod:#}"
        );
        Ok(())
    }

    fn check_status(&self) -> CheckResult {
        let workload = &self.owner.workload;
        let is_limited =
            self.policy.queues.iter().any(|queue| queue.max.is_some() && queue.covers(workload.queue));
        let (is_admitted, is_short) = (self.policy.admits(workload.queue), self.waiting.len() < self.needed);
        let has_quota = self.quota() >= self.needed;
        for pod in &self.waiting {
            let refusal = pod.refusal.as_ref().filter(|refusal| !refusal.message.is_empty());
            let is_true = refusal.is_some_and(|refusal| match refusal.reason.as_str() {
                "QueueUnavailable" => !is_admitted,
                "WaitingForGang" => is_short,
                "QuotaExceeded" => is_admitted && is_limited,
                "Unschedulable" => is_admitted && has_quota,
                _ => false,
            });
            ensure!(is_true, Invariant::StatusIsTrue, "{pod:#}");
        }
        if let Some(group) = self.cluster.group(&workload.name).filter(|_| self.running > 0) {
            let (said, running) = (group.status.running, self.running);
            ensure!(
                said == running,
                Invariant::StatusIsTrue,
                "{} says that {said} run, not {running}",
                workload.name
            );
        }
        Ok(())
    }

    /// How many more of its pods its queue and those above have room for.
    fn quota(&self) -> usize {
        let workload = &self.owner.workload;
        let limited = self.policy.queues.iter().filter(|queue| queue.covers(workload.queue));
        let room = limited.filter_map(|queue| {
            let used = total(
                self.cluster.pods().filter(|pod| pod.takes_room() && queue.covers(pod.workload().queue)),
            );
            Some(workload.size.times_within(queue.max?, used) as usize)
        });
        room.min().unwrap_or(usize::MAX)
    }

    /// How many more of its pods the nodes have room for, without the pods that `could_go`.
    fn room(&self, could_go: impl Fn(&Pod) -> bool) -> usize {
        let workload = &self.owner.workload;
        let open = self.cluster.nodes().filter(|node| node.state == NodeState::Open);
        let room = open.filter(|node| workload.zone.is_none_or(|zone| zone == node.zone)).map(|node| {
            let mut residents =
                self.cluster.pods().filter(|pod| pod.takes_room() && pod.is_on(&node.name) && !could_go(pod));
            let fitting = workload.size.times_within(node.size, total(residents.clone())) as usize;
            let is_alone = !residents.any(|pod| pod.workload().name == workload.name);
            if workload.is_spread { fitting.min(is_alone.into()) } else { fitting }
        });
        room.sum()
    }
}
