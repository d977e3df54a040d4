//! One plan in the making.

use super::shielded::SmallestVictims;
use std::ops::Deref;
use std::rc::Rc;

use bayplan_framework::model::ObjectKey;
use bayplan_framework::snapshot::{NodeId, PlacedId};

use foldhash::HashMap;

use super::victim_sets::VictimSet;
use super::{Aim, Plan};
use crate::decide::decision::Findings;
use crate::decide::victims::VictimReason;
use crate::state::{Claimant, Freed, GangId, PartId, PodId, State, Txn, Work};

/// To look at so many possible victims costs about as much as one pod's decision.
const PODS_PER_EFFORT: usize = 100;

/// To run the filters on one node costs about as much as a look at so many of them.
pub(super) const PODS_PER_FILTER_RUN: usize = 25;

/// The pods of its `sets` are off their nodes in its transaction.
pub(super) struct Planner<'a> {
    pub(super) txn: Txn<'a>,
    /// `None` if it is to [trim](Aim::Trim) a queue.
    pub(super) work: Option<&'a Work>,
    pub(super) aim: Aim,
    pub(super) findings: &'a mut Findings,
    pub(super) claimant: Rc<Claimant>,
    pub(super) totals: VictimTotals,
    /// In the order in which they were chosen.
    pub(super) sets: Vec<Rc<VictimSet>>,
    /// Each member's node, and its place there.
    pub(super) spots: Vec<(PodId, NodeId, PlacedId)>,
    /// The gangs that have been looked at as a whole.
    pub(super) whole_gangs: HashMap<GangId, Vec<WholeGang>>,
    pub(super) smallest_victims: SmallestVictims,
    /// How many pods have been looked at.
    pub(super) looked_at: usize,
    /// Whether any victim has been allowed, and whether any has been refused.
    pub(super) verdicts: (bool, bool),
}

/// The victim set that a gang or a part of it makes for one reason, or `None` if that does not apply to all its members.
pub(super) type WholeGang = ((PartId, VictimReason), Option<Rc<VictimSet>>);

/// What the victim sets of a plan add up to.
#[derive(Clone, Debug, Default)]
pub(super) struct VictimTotals {
    /// By queue, at every level: in all, and in each flavor.
    pub(super) loads: Freed,
    pub(super) budgets: HashMap<ObjectKey, i32>,
    /// The parts of the spare members that are taken from each gang.
    pub(super) spares: HashMap<GangId, Vec<PartId>>,
}

impl VictimTotals {
    /// Adds a victim set, or takes it off.
    pub(super) fn count(&mut self, state: &State, set: &VictimSet, is_added: bool) {
        for load in &set.loads {
            let sizes =
                load.by_flavor.iter().map(|(flavor, size)| (Some(*flavor), size)).chain([(None, &load.size)]);
            for (flavor, size) in sizes {
                for level in state.ledger().queues.lineage(load.queue) {
                    let total = self.loads.entry((level, flavor)).or_default();
                    if is_added { *total += size } else { total.saturating_sub_assign(size) }
                }
            }
        }
        for (budget, count) in &set.budgets {
            *self.budgets.entry(budget.clone()).or_default() += if is_added { *count } else { -count };
        }
        if let Some(gang) = set.gang.filter(|_| !set.is_whole_gang()) {
            let spares = self.spares.entry(gang).or_default();
            for part in set.parts() {
                if is_added {
                    spares.push(part);
                } else if let Some(position) = spares.iter().rposition(|spare| *spare == part) {
                    spares.swap_remove(position);
                }
            }
        }
    }
}

impl<'a> Planner<'a> {
    pub(super) fn new(txn: Txn<'a>, work: Option<&'a Work>, aim: Aim, findings: &'a mut Findings) -> Self {
        let reclaims = matches!(aim, Aim::Evict(allowed) if allowed.reclaim);
        let claimant = Rc::new(work.filter(|_| reclaims).map(|work| txn.claimant(work)).unwrap_or_default());
        let (totals, sets, spots, whole_gangs, smallest_victims, looked_at, verdicts) = Default::default();
        Self {
            txn,
            work,
            aim,
            findings,
            claimant,
            totals,
            sets,
            spots,
            whole_gangs,
            smallest_victims,
            looked_at,
            verdicts,
        }
    }

    /// A planner that goes on from here, and leaves this one as it is.
    pub(super) fn fork(&mut self) -> Planner<'_> {
        Planner {
            txn: self.txn.checkpoint(),
            findings: self.findings,
            claimant: Rc::clone(&self.claimant),
            totals: self.totals.clone(),
            sets: self.sets.clone(),
            spots: self.spots.clone(),
            whole_gangs: HashMap::default(),
            smallest_victims: SmallestVictims::default(),
            looked_at: 0,
            ..*self
        }
    }

    /// Adds a victim set to the totals, or takes it off them.
    pub(super) fn count(&mut self, set: &VictimSet, is_added: bool) {
        self.totals.count(&self.txn, set, is_added);
    }

    /// Makes a victim set part of the plan.
    pub(super) fn take(&mut self, set: Rc<VictimSet>) {
        self.count(&set, true);
        set.remove_from(&mut self.txn);
        set.gang.iter().for_each(|gang| _ = self.whole_gangs.remove(gang));
        self.smallest_victims = SmallestVictims::default();
        self.sets.push(set);
    }

    /// Whether a victim was refused that might have been allowed, had others not been chosen.
    pub(super) fn had_choices(&self) -> bool {
        self.verdicts == (true, true)
    }

    pub(super) fn plan(&self) -> Plan {
        let named = |(id, node, _): &(PodId, NodeId, PlacedId)| {
            Some((*id, self.txn.snapshot().node(*node)?.name.clone()))
        };
        Plan { spots: self.spots.iter().filter_map(named).collect(), sets: self.sets.clone() }
    }
}

impl Deref for Planner<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.txn
    }
}

impl Drop for Planner<'_> {
    fn drop(&mut self) {
        self.findings.effort += self.looked_at / PODS_PER_EFFORT;
    }
}
