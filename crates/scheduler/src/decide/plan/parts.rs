//! Chooses the domain in which each part of a gang makes its room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::exact::MOST_MEMBERS;
use super::planner::Planner;
use super::victim_sets::Harm;
use super::{Aim, room_limits_to_clear};
use crate::decide::decision::Findings;
use crate::decide::domains::{Group, Layout, LayoutWalk, Room, Wishes};
use crate::state::{Domain, Txn, Work};

/// So many layouts of small work are listed.
const MOST_LAYOUTS: usize = 256;

/// The layouts to make plans for, each within one of `domains`. The first are those in which each part in turn does the
/// least harm. For small work all the others follow.
pub(super) fn layouts_to_clear(
    txn: &mut Txn<'_>,
    work: &Work,
    aim: Aim,
    domains: &[Domain],
    findings: &mut Findings,
) -> Vec<Layout> {
    let has_parts = work.gang.is_some_and(|gang| txn.gangs()[gang].has_parts_in_domains());
    let Some(root) =
        has_parts.then(|| Group::of(txn, work, Wishes::Required)).filter(|root| !root.groups().is_empty())
    else {
        return domains.iter().cloned().map(Layout::within).collect();
    };
    let limits = txn.room_limits(work);
    let choices = room_limits_to_clear(&limits, aim);
    let least_harmful = |domain: &Domain| {
        choices.iter().find_map(|(limits, first)| {
            let (mut planner, mut layout) =
                (Planner::new(txn.checkpoint(), Some(work), aim, findings), Layout::within(domain.clone()));
            for limit in limits {
                planner.clear_room_limit(limit, *first);
            }
            (planner.clear_limits(work) && planner.lay_out(&root, domain, &mut layout)).then_some(layout)
        })
    };
    let mut layouts: Vec<_> = domains.iter().filter_map(least_harmful).take(aim.plans_compared()).collect();
    if work.members.len() > MOST_MEMBERS || (matches!(aim, Aim::Wait) && !layouts.is_empty()) {
        return layouts;
    }
    for domain in domains {
        let mut walk = LayoutWalk::new(&root, work.partition_id, domain.clone());
        while layouts.len() < MOST_LAYOUTS && findings.spend(1) && walk.advance(txn, true, findings) {
            layouts.extend(walk.is_complete().then(|| walk.layout().clone()));
        }
    }
    findings.is_cut_short |= layouts.len() >= MOST_LAYOUTS;
    layouts
}

impl Planner<'_> {
    /// Places a group's members within `domain`, taking what it must, and notes the domain of each part.
    fn lay_out(&mut self, group: &Group, domain: &Domain, layout: &mut Layout) -> bool {
        let runs: Vec<_> = group.like_groups(&self.txn).collect();
        runs.into_iter().all(|run| self.lay_out_like(run, domain, layout))
            && self.clear_nodes(group.own_members(), &Layout::within(domain.clone())).is_ok()
    }

    /// What one of some like groups would cost in a domain holds for the next, unless others have gone there since. So
    /// only the domain that looks best is checked again.
    fn lay_out_like(&mut self, groups: &[Group], within: &Domain, layout: &mut Layout) -> bool {
        let Some(work) = self.work else { return false };
        let room = Room::for_member(&mut self.txn, groups[0].lead(), within);
        let nodes = within.as_ref().unwrap_or(self.txn.snapshot().partition_nodes(work.partition_id));
        let mut domains = groups[0].large_domains(&self.txn, nodes, self.findings);
        domains
            .sort_by_cached_key(|domain| Reverse(domain.as_ref().map(|nodes| room.slots(&self.txn, nodes))));
        let (mut unseen, mut best) = (0..domains.len(), BinaryHeap::new());
        let breadth = self.aim.plans_compared() + groups.len();
        groups.iter().enumerate().all(|(number, group)| {
            loop {
                while best.len() < breadth
                    && let Some(index) = unseen.next()
                {
                    best.extend(
                        self.harm_in(group, &domains[index]).map(|harm| Reverse((harm, index, Some(number)))),
                    );
                }
                let Some(Reverse((_, index, exact_for))) = best.pop() else { return false };
                if exact_for != Some(number) {
                    best.extend(
                        self.harm_in(group, &domains[index]).map(|harm| Reverse((harm, index, Some(number)))),
                    );
                    continue;
                }
                // The next group may do as well there.
                best.push(Reverse((Harm::default(), index, None)));
                layout.add_part(group.own_members(), domains[index].clone());
                return self.lay_out(group, &domains[index], layout);
            }
        })
    }

    fn harm_in(&mut self, group: &Group, domain: &Domain) -> Option<Harm> {
        let (before, mut trial) = (self.sets.len(), self.fork());
        trial.lay_out(group, domain, &mut Layout::default()).then(|| Harm::of(&trial.sets[before..]))
    }
}
