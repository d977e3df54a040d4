//! What must hold once the faults have stopped and nothing moves.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use bayplan_kubernetes::wire::Phase;
use bayplan_scheduler::Scheduler;

use super::pairs::has_room_in_zones;
use super::room::{Room, Taken, is_on};
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Cluster, Gang, Owner, Pod, Size, Workload};
use crate::policy::{Policy, Queue};
use crate::replica::ReplicaId;

/// The first thing that the scheduler has left undone.
pub(crate) fn first_unfinished(
    cluster: &Cluster,
    policy: &Policy,
    schedulers: &[(ReplicaId, &Scheduler)],
) -> CheckResult {
    let loops: Vec<_> = schedulers.iter().map(|(id, scheduler)| (id, scheduler.stats())).collect();
    let leaders: Vec<_> = schedulers
        .iter()
        .map(|(_, scheduler)| *scheduler)
        .filter(|scheduler| scheduler.stats().is_synced)
        .collect();
    let deciders = leaders.len();
    ensure!(deciders == 1, Invariant::ViewsConverge, "{deciders} replicas decide");
    let stored = (cluster.nodes().count(), cluster.pods().filter(|pod| pod.takes_room()).count(), 0);
    for (id, stats) in &loops {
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
    let (room, shares) = (Room::new(cluster, policy, leaders[0]), published_shares(leaders[0]));
    let subgroups =
        |owner: &Owner| if owner.workload.has_subgroups() { vec![Some(0), Some(1)] } else { vec![None] };
    for (owner, subgroup) in
        cluster.owners().flat_map(|owner| subgroups(owner).into_iter().map(move |pair| (owner, pair)))
    {
        let case = Case::new(cluster, policy, owner, subgroup, &room);
        if case.waiting.len() >= case.needed && policy.admits(owner.workload.queue) {
            case.check_placement()?;
            case.check_guarantee()?;
            // With fairness over time, reclaim needs a difference by the plain weights too, and those are not published.
            if policy.half_life.is_none() {
                case.check_reclaim(|queue| shares[queue.path])?;
            }
        }
        case.check_status()?;
    }
    Ok(())
}

/// A queue's entitlement to thousandths of a CPU, and to GPUs.
type Entitlement = [Option<u128>; 2];

fn units(size: Size) -> [u128; 2] {
    [u128::from(size.cpu) * 1000, size.gpu.into()]
}

/// The entitlements that a loop publishes. The scheduler's own tests hold these to a plain division.
fn published_shares(leader: &Scheduler) -> BTreeMap<String, Entitlement> {
    let queues =
        leader.cluster().partition("default").into_iter().flat_map(|partition| partition.queue_tree());
    queues
        .map(|queue| {
            (queue.path.to_string(), ["cpu", Size::GPU].map(|name| queue.entitled.get(&name.into())))
        })
        .collect()
}

/// One workload or subgroup, and its pods that wait.
struct Case<'a> {
    cluster: &'a Cluster,
    policy: &'a Policy,
    owner: &'a Owner,
    /// What is held for it counts as free.
    room: Room<'a>,
    waiting: Vec<&'a Pod>,

    /// How many of them would have to start together.
    needed: usize,
}

impl<'a> Case<'a> {
    fn new(
        cluster: &'a Cluster,
        policy: &'a Policy,
        owner: &'a Owner,
        subgroup: Option<u64>,
        room: &Room<'a>,
    ) -> Self {
        let is_own = |pod: &Pod| pod.owner.uid == owner.uid && (subgroup.is_none() || pod.pair() == subgroup);
        let its_pods = cluster.pods().filter(|pod| is_own(pod));
        let running = its_pods.clone().filter(|pod| pod.takes_room()).count();
        let succeeded = its_pods.clone().filter(|pod| pod.phase == Phase::Succeeded).count();
        let minimum = owner.workload.gang.map_or(1, Gang::minimum) as usize;
        let needed = minimum.saturating_sub(running + succeeded).max(1);
        Self {
            cluster,
            policy,
            owner,
            room: room.without(|taken| taken.is_held && is_own(taken.pod)),
            waiting: its_pods.filter(|pod| pod.is_waiting()).collect(),
            needed,
        }
    }

    fn check_placement(&self) -> CheckResult {
        let workload = &self.owner.workload;
        self.ensure_no_room(&self.room, Invariant::WhatFitsIsPlaced, "there is")?;
        let is_outranked = |taken: Taken<'_>| {
            let other = taken.pod.workload();
            let is_own = other.queue == workload.queue && !self.policy.protects(other.queue);
            !taken.is_held && other.priority < workload.priority && (is_own || other.foreign_node.is_some())
        };
        self.ensure_no_room(
            &self.room.without(is_outranked),
            Invariant::WhatFitsIsPlaced,
            "preemption would make",
        )
    }

    /// A guarantee takes no notice of weighted shares.
    fn check_guarantee(&self) -> CheckResult {
        let workload = &self.owner.workload;
        // Waiting work of higher priority in its queue may be what the room would go to.
        let is_above = |other: &Workload| other.queue == workload.queue && other.priority > workload.priority;
        if workload.size.gpu > 0
            || self.cluster.pods().any(|pod| pod.is_waiting() && is_above(pod.workload()))
        {
            return Ok(());
        }
        self.check_reclaim(|queue| [Some(u128::from(self.policy.guarantee(queue)) * 1000), None])
    }

    /// Takes pods and whole gangs while their queues stay at their entitlements, starting from each node in turn.
    fn check_reclaim(&self, entitled: impl Fn(&Queue) -> Entitlement) -> CheckResult {
        let workload = &self.owner.workload;
        let size: Size = std::iter::repeat_n(workload.size, self.needed).sum();
        let compare = |queue: &Queue, used: Size, to: Size| {
            let each = units(used).into_iter().zip(entitled(queue)).zip(units(to));
            each.filter_map(|((used, entitled), asked)| Some(used.cmp(&entitled.filter(|_| asked > 0)?)))
                .collect::<Vec<_>>()
        };
        let is_owed_by = |other: Option<&str>| {
            let levels = self.policy.side(workload.queue, other);
            let after = |queue: &Queue| compare(queue, self.room.used_by(queue) + size, size);
            levels.first().is_some_and(|top| !after(top).is_empty())
                && levels.into_iter().flat_map(after).all(Ordering::is_le)
        };
        for first in self.cluster.nodes() {
            let (mut room, mut pods) =
                (self.room.clone(), self.room.taken().filter(|taken| !taken.is_held).collect::<Vec<_>>());
            pods.sort_by_key(|taken| !is_on(*taken, first));
            for Taken { pod, .. } in pods {
                let (other, rest) = (
                    pod.workload(),
                    room.without(|taken| {
                        !taken.is_held
                            && (taken.pod.uid == pod.uid || taken.pod.owner.shares_gang_with(&pod.owner))
                    }),
                );
                let keeps_entitlement = |queue: &&Queue| {
                    let has_flavor_guarantee =
                        self.policy.queues.iter().any(|below| {
                            queue.covers(Some(below.path)) && below.guaranteed_in_flavor.is_some()
                        });
                    !has_flavor_guarantee
                        && compare(queue, rest.used_by(queue), other.size).into_iter().all(Ordering::is_ge)
                };
                let is_reclaimable = other.queue.is_some_and(|queue| self.policy.queue(queue).is_some())
                    && !self.policy.protects(other.queue);
                if is_reclaimable
                    && is_owed_by(other.queue)
                    && self.policy.side(other.queue, workload.queue).iter().all(keeps_entitlement)
                {
                    room = rest;
                }
            }
            self.ensure_no_room(&room, Invariant::WhatIsOwedIsReclaimed, "reclaim would make")?;
        }
        Ok(())
    }

    fn ensure_no_room(&self, room: &Room<'_>, invariant: Invariant, how: &str) -> CheckResult {
        let has_zones = has_room_in_zones(self.cluster, room, &self.waiting);
        let (room, needed) = (room.for_pods_of(&self.owner.workload) as usize, self.needed);
        ensure!(
            room < needed || !has_zones,
            invariant,
            "{how} room for {room}, of {needed} needed: {:#}",
            self.waiting[0]
        );
        Ok(())
    }

    fn check_status(&self) -> CheckResult {
        let workload = &self.owner.workload;
        let is_limited = self
            .policy
            .levels(workload.queue)
            .any(|queue| queue.max.is_some() || queue.max_in_flavor.is_some() || queue.is_protected);
        let (is_admitted, is_short) = (self.policy.admits(workload.queue), self.waiting.len() < self.needed);
        let its_running =
            || self.cluster.pods().filter(|pod| pod.owner.uid == self.owner.uid && pod.takes_room());
        let has_whole_pair = [Some(0), Some(1)]
            .into_iter()
            .any(|pair| its_running().filter(|pod| pod.pair() == pair).count() == 2);
        // Until a gang has one subgroup, all its members wait for whichever that will be.
        let awaited = if workload.has_subgroups() && !has_whole_pair { 1 } else { self.needed };
        let has_quota = self.room.without(|taken| taken.is_held).under_maxima(workload) as usize >= awaited;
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
        let running = its_running().count();
        if let Some(group) = self.cluster.group(&workload.name).filter(|_| running > 0) {
            let said = group.status.running;
            ensure!(
                said == running,
                Invariant::StatusIsTrue,
                "{} says that {said} run, not {running}",
                workload.name
            );
        }
        Ok(())
    }
}
