//! Who has to leave the nodes of a booking that has begun.

use std::collections::BTreeMap;

use bayplan_framework::model::{DisruptionBudget, Name, ObjectKey};
use foldhash::HashMap;

use super::decision::{EvictionUnit, PlannedEviction};
use crate::api::{Consent, EvictionCause};
use crate::state::{GangId, MemberState, PartId, PodOnNode, SYSTEM_CRITICAL, State};

/// The evictions of the pods that were placed on booked nodes when the booking was known, and are there after its start.
/// A gang, or a part of one, that cannot spare them goes whole. No disruption budget is broken.
pub(crate) fn plan_clearing(state: &State) -> Vec<PlannedEviction> {
    // All bookings are planned together, since a gang or a budget may span several.
    let mut overstaying = BTreeMap::new();
    for booked in state.bookings().active() {
        for pod in state.pods_in_the_way(booked).filter(|pod| state.was_placed_under(booked, pod)) {
            overstaying.entry(&pod.submission.pod.uid).or_insert((pod, &booked.booking().name));
        }
    }
    let (mut sets, mut gangs) = (Vec::new(), BTreeMap::<GangId, Vec<_>>::new());
    for (pod, booking) in overstaying.into_values() {
        match state.gangs().of(pod.submission) {
            Some(gang) => gangs.entry(gang).or_default().push((pod, booking)),
            None => sets.push((vec![pod], EvictionUnit::Pod, booking)),
        }
    }
    for (id, members) in gangs {
        let (gang, booking) = (&state.gangs()[id], members[0].1);
        let part_of = |pod: &PodOnNode<'_>| gang.members.declared_part_of(&pod.submission.pod.uid);
        let ended = gang.parts_ended_by(members.iter().map(|(pod, _)| part_of(pod)));
        let spares = members
            .into_iter()
            .filter(|(pod, _)| !ended.iter().any(|part| gang.parts().is_within(part_of(pod), *part)));
        sets.extend(spares.map(|(pod, booking)| (vec![pod], EvictionUnit::Pod, booking)));
        for part in ended {
            let all = gang.parts()[part].uids(MemberState::PLACED).filter_map(|uid| state.on_node(uid));
            let unit = if part == PartId::ROOT { EvictionUnit::Gang(id) } else { EvictionUnit::Part(id) };
            sets.push((all.filter(|pod| !pod.submission.pod.is_terminating()).collect(), unit, booking));
        }
    }

    let mut spent = HashMap::default();
    sets.retain(|(pods, ..)| {
        pods.iter().all(|pod| may_go(state, pod)) && spend_budgets(state, pods, &mut spent)
    });
    let eviction = |(pods, unit, booking): (Vec<PodOnNode<'_>>, EvictionUnit, &Name)| {
        let with_gang = unit.company();
        let message =
            format!("Evicted{with_gang}, because booking {booking} has begun on nodes that it ran on").into();
        let victims = pods.iter().map(|pod| pod.submission.pod.uid.clone()).collect();
        PlannedEviction { victims, unit, cause: EvictionCause::Booking, message }
    };
    sets.into_iter().map(eviction).collect()
}

fn may_go(state: &State, pod: &PodOnNode<'_>) -> bool {
    let partition_id = state.queue_of_pod(pod).map(|queue| state.ledger().queues[queue].partition_id);
    pod.consent() != Consent::Refused
        && pod.submission.pod.shape.priority < SYSTEM_CRITICAL
        && partition_id.is_some_and(|partition_id| !state.spares_namespace(partition_id, pod.submission))
}

/// Counts `pods` against their disruption budgets, if those have room for them all beside what is `spent`.
fn spend_budgets(state: &State, pods: &[PodOnNode<'_>], spent: &mut HashMap<ObjectKey, i32>) -> bool {
    let mut after = spent.clone();
    let is_allowed = pods.iter().flat_map(|pod| state.budgets_of(&pod.submission.pod)).all(|key| {
        let allowed =
            state.snapshot().object::<DisruptionBudget>(&key).map_or(0, |budget| budget.disruptions_allowed);
        let count = after.entry(key).or_default();
        *count += 1;
        *count <= allowed
    });
    if is_allowed {
        *spent = after;
    }
    is_allowed
}
