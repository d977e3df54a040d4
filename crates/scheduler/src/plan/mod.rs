//! Finds the pods that have to go, or to end, for some work to start.
//!
//! A plan is made in the snapshot, member by member, and undone. Nothing is evicted unless the whole of it has
//! passed every filter and limit.

mod carry_out;
mod clearing;
mod grounds;
mod limits;
mod powers;
mod prospects;
mod search;
mod shields;
mod trim;
mod units;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, ObjectKey, Pod};
use bayplan_framework::snapshot::{NodeId, PlacedId};
use bayplan_resources::Amount;
use foldhash::HashMap;

pub(crate) use trim::Overfull;

use crate::gangs::GangId;
use crate::ledger::AppId;
use crate::queues::QueueId;
use crate::record::PodId;
use crate::work::{Domain, Retry, Work};
use crate::{EvictionCause, Scheduler};

/// So many domains in which there is a plan are compared.
const PLANS_COMPARED: usize = 16;
/// How often a plan is made again with its members in another order.
const REORDERINGS: usize = 3;

/// The member for which a plan found no node, if that is why it failed.
type Misfit = Option<PodId>;

/// What a plan is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Aim {
    /// To wait where room comes soonest.
    Wait,
    Evict(Powers),
    /// To bring a queue back under its maximum.
    Trim {
        heeds_budgets: bool,
        /// If set, the queues below this one keep their entitlements.
        keeps_entitlements_below: Option<QueueId>,
    },
}

/// The grounds on which a plan may evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them may go with any other")]
pub(crate) struct Powers {
    recall: bool,
    reclaim: bool,
    /// Whether the last victim of reclaim may take its queue below its entitlement.
    may_overshoot: bool,
    priority: bool,
    /// Whether preemption by priority may break a disruption budget.
    may_break_budgets: bool,
    required_node: bool,
}

/// Why a pod is in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grounds {
    /// It is on its way out already.
    Leaving,
    /// It will end by itself, by this time if it has said.
    Ends(Option<SystemTime>),
    Evicted(EvictionCause),
}

#[derive(Clone, Debug)]
struct Victim {
    pod: Arc<Pod>,
    placed: PlacedId,
    /// `None` if that is not in use.
    node: Option<NodeId>,
    application: Option<AppId>,
    role: Name,
}

/// Pods that go together: one, or a whole gang.
#[derive(Debug)]
struct Unit {
    victims: Vec<Victim>,
    grounds: Grounds,
    gang: Option<GangId>,
    is_whole_gang: bool,
    /// What it takes from the shares of queues, and from disruption budgets.
    loads: Vec<(QueueId, Amount)>,
    budgets: Vec<(ObjectKey, i32)>,
    harm: Harm,
}

/// The unit that a gang makes on some grounds, if they hold for all of it.
type Whole = (Grounds, Option<Rc<Unit>>);

/// Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    reluctant: usize,
    /// The highest priority that is evicted, as the work's queue sees it and then as the pod states it. In a plan to
    /// wait, it is the last end in seconds.
    worst: Option<(i64, i32)>,
    /// The victims that other pods depend on.
    owners: usize,
    victims: usize,
    /// The seconds that the victims have run.
    lost_work: u64,
}

impl Harm {
    fn of<'a>(units: impl IntoIterator<Item = &'a Rc<Unit>>) -> Self {
        units.into_iter().fold(Self::default(), |sum, unit| sum.and(unit.harm))
    }

    fn and(self, other: Self) -> Self {
        Self {
            reluctant: self.reluctant + other.reluctant,
            worst: self.worst.max(other.worst),
            owners: self.owners + other.owners,
            victims: self.victims + other.victims,
            lost_work: self.lost_work.saturating_add(other.lost_work),
        }
    }
}

/// What the units of a plan add up to.
#[derive(Debug, Default)]
struct Toll {
    /// By queue, at every level.
    loads: HashMap<QueueId, Amount>,
    budgets: HashMap<ObjectKey, i32>,
    /// The roles of the spare members that are taken from each gang.
    spares: HashMap<GangId, Vec<Name>>,
}

/// Where each member goes once some pods are gone.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) spots: Vec<(PodId, Name)>,
    units: Vec<Rc<Unit>>,
}

impl Plan {
    pub(crate) fn victim_count(&self) -> usize {
        self.units.iter().map(|unit| unit.victims.len()).sum()
    }

    pub(crate) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.units.iter().flat_map(|unit| &unit.victims).map(|victim| &victim.pod)
    }

    /// When the pods in the way will have ended, if all have said.
    pub(crate) fn ready_by(&self, now: SystemTime) -> Option<SystemTime> {
        let end = |unit: &Rc<Unit>| if let Grounds::Ends(end) = unit.grounds { end } else { Some(now) };
        self.units
            .iter()
            .try_fold(now, |latest, unit| Some(latest.max(end(unit)?)))
            .filter(|ready| *ready > now)
    }
}

/// One plan in the making. The pods of its `units` are off their nodes until it is [undone](Self::undo).
struct Planner<'a> {
    own: &'a mut Scheduler,
    /// `None` if it is to [trim](Aim::Trim) a queue.
    work: Option<&'a Work>,
    aim: Aim,
    retry: &'a mut Retry,
    /// What the work takes, and how much of that its queue is not counted as having.
    size: (Amount, Amount),
    toll: Toll,
    units: Vec<Rc<Unit>>,
    /// Each member's node, and its place there.
    spots: Vec<(PodId, NodeId, PlacedId)>,
    /// The gangs that have been looked at as a whole.
    wholes: HashMap<GangId, Vec<Whole>>,
    /// How many pods have been looked at.
    looked_at: usize,
}

impl<'a> Planner<'a> {
    fn new(own: &'a mut Scheduler, work: Option<&'a Work>, aim: Aim, retry: &'a mut Retry) -> Self {
        let size = work.map(|work| own.size_of(work)).unwrap_or_default();
        let (toll, wholes) = (Toll::default(), HashMap::default());
        Self { own, work, aim, retry, size, toll, units: Vec::new(), spots: Vec::new(), wholes, looked_at: 0 }
    }

    /// Counts a unit in the toll, or strikes it out.
    fn count(&mut self, unit: &Unit, is_entry: bool) {
        for (queue, size) in &unit.loads {
            for level in self.own.ledger.queues.lineage(*queue) {
                let load = self.toll.loads.entry(level).or_default();
                if is_entry { *load += size } else { load.saturating_sub_assign(size) }
            }
        }
        for (budget, count) in &unit.budgets {
            *self.toll.budgets.entry(budget.clone()).or_default() += if is_entry { *count } else { -count };
        }
        if let Some(gang) = unit.gang.filter(|_| !unit.is_whole_gang) {
            let (spares, role) = (self.toll.spares.entry(gang).or_default(), &unit.victims[0].role);
            match spares.iter().rposition(|own| own == role) {
                Some(position) if !is_entry => _ = spares.swap_remove(position),
                _ => spares.push(role.clone()),
            }
        }
    }

    /// Takes a unit's pods off their nodes, or puts them back.
    fn shift(&mut self, unit: &Unit, is_off: bool) {
        let snapshot = &mut self.own.snapshot;
        for victim in &unit.victims {
            _ = if is_off { snapshot.lift(victim.placed) } else { snapshot.lower(victim.placed) };
        }
    }

    /// Makes a unit part of the plan.
    fn take(&mut self, unit: Rc<Unit>) {
        self.count(&unit, true);
        self.shift(&unit, true);
        unit.gang.iter().for_each(|gang| _ = self.wholes.remove(gang));
        self.units.push(unit);
    }

    /// Leaves the snapshot as it was found.
    fn undo(mut self) -> Plan {
        self.retry.effort += self.looked_at / 100;
        let mut spots = Vec::with_capacity(self.spots.len());
        for (id, node, placed) in std::mem::take(&mut self.spots) {
            self.own.snapshot.unplace(placed);
            spots.extend(self.own.snapshot.node(node).map(|node| (id, node.name.clone())));
        }
        let units = std::mem::take(&mut self.units);
        for unit in &units {
            self.shift(unit, false);
        }
        Plan { spots, units }
    }
}

impl Scheduler {
    /// The least harmful plan, in one domain if the work requires one. It may be for other members of the gang
    /// than those of the work.
    pub(crate) fn plan(&mut self, work: &Work, aim: Aim, retry: &mut Retry) -> Option<Plan> {
        let misfit = match self.plan_closely(work, aim, retry) {
            Ok(plan) => return Some(plan),
            Err(misfit) => self.pending[misfit?].pod().shape.clone(),
        };
        let others =
            self.recast(work, &misfit).filter(|own| matches!(aim, Aim::Wait) || self.may_preempt(own))?;
        self.plan_closely(&others, aim, retry).ok()
    }

    /// Evicts in a domain that the work prefers, if it can. Those are many, so they are looked at only once it is
    /// known that there is a plan, and that it has to evict.
    fn plan_closely(&mut self, work: &Work, aim: Aim, retry: &mut Retry) -> Result<Plan, Misfit> {
        let domains = self.domains_to_clear(work, retry);
        let plan = self.best_plan(work, aim, &domains, retry)?;
        if !plan.units.iter().any(|unit| matches!(unit.grounds, Grounds::Evicted(_))) {
            return Ok(plan);
        }
        let closer = self.preferred_levels(work).into_iter().find_map(|keys| {
            let domains = self.large_domains(work, &keys, retry);
            self.best_plan(work, aim, &domains, retry).ok()
        });
        Ok(closer.unwrap_or(plan))
    }

    fn best_plan(
        &mut self,
        work: &Work,
        aim: Aim,
        domains: &[Domain],
        retry: &mut Retry,
    ) -> Result<Plan, Misfit> {
        let mut misfit = None;
        let plans = domains.iter().filter_map(|domain| {
            self.plan_in(work, aim, domain, retry).map_err(|own| misfit = own.or(misfit)).ok()
        });
        let compared = if matches!(aim, Aim::Wait) { PLANS_COMPARED * 16 } else { PLANS_COMPARED };
        plans.take(compared).min_by_key(|plan| Harm::of(&plan.units)).ok_or(misfit)
    }

    /// A member may fail for want of room that a less particular one has taken, so those of its shape then go first.
    fn plan_in(&mut self, work: &Work, aim: Aim, domain: &Domain, retry: &mut Retry) -> Result<Plan, Misfit> {
        let (mut order, mut misfit) = (work.members.clone(), None);
        for _ in 0..=REORDERINGS {
            let mut planner = Planner::new(self, Some(work), aim, retry);
            let outcome = if planner.clear_limits(work) {
                planner.clear_nodes(&order, domain).map_err(Some)
            } else {
                Err(None)
            };
            if outcome.is_ok() {
                planner.spare_the_needless(work, domain);
            }
            let plan = planner.undo();
            let Err(Some(failed)) = outcome else { return outcome.map(|()| plan) };
            misfit = Some(failed);
            let is_other = |id: &PodId| self.pending[*id].pod().shape != self.pending[failed].pod().shape;
            if !is_other(&order[0]) {
                break;
            }
            order.sort_by_key(is_other);
        }
        Err(misfit)
    }
}

fn seconds(from: SystemTime, to: SystemTime) -> u64 {
    to.duration_since(from).unwrap_or(Duration::ZERO).as_secs()
}
