//! Finds the pods that have to go, or to end, for some work to start.
//!
//! A plan is made in a transaction, member by member: `limits` frees what the work's limits lack, `search` finds each
//! member the node where it does the least harm, and `clearing` chooses the victims on that node. Nothing is evicted
//! unless the whole plan has passed every filter and limit.

mod candidates;
mod clearing;
mod limits;
mod search;
mod trim;
mod victim_sets;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Lifecycle, Name, ObjectKey, Pod, Shape};
use bayplan_framework::snapshot::{NodeId, PlacedId};
use bayplan_resources::Amount;
use foldhash::HashMap;

pub(crate) use self::trim::plan_trim;
use super::decision::{Findings, PlannedEviction};
use super::domains::{domains_to_clear, large_domains, preferred_levels};
use super::members::{Misfit, search_members, search_orders};
use super::victims::{AllowedCauses, VictimReason};
use crate::api::EvictionCause;
use crate::state::{AppId, Domain, GangId, PodId, QueueId, State, Txn, Work};

/// So many domains in which there is a plan are compared.
const PLANS_COMPARED: usize = 16;

/// A plan for a reservation compares more, since it is made seldom and its choice lasts.
const WAITING_PLANS_COMPARED: usize = 256;

/// To look at so many possible victims costs about as much as one pod's decision.
const PODS_PER_EFFORT: usize = 100;

/// To run the filters on one node costs about as much as a look at so many of them.
const PODS_PER_FILTER_RUN: usize = 25;

/// What a plan is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Aim {
    /// To wait where room comes soonest.
    Wait,
    Evict(AllowedCauses),
    /// To bring a queue back under its maximum.
    Trim {
        respects_budgets: bool,
        /// If set, the queues below this one keep their entitlements.
        keeps_entitlements_below: Option<QueueId>,
    },
}

/// Where each member goes once some pods are gone.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) spots: Vec<(PodId, Name)>,
    sets: Vec<Rc<VictimSet>>,
}

/// Why there is no plan: the shape of a member that found no node or, with `None`, a limit or the lack of a domain.
struct NoPlan(Option<Shape>);

/// One plan in the making. The pods of its `sets` are off their nodes in its transaction.
struct Planner<'a> {
    txn: Txn<'a>,
    /// `None` if it is to [trim](Aim::Trim) a queue.
    work: Option<&'a Work>,
    aim: Aim,
    findings: &'a mut Findings,
    /// What the work takes, and how much of that its queue is not counted as having.
    size: (Amount, Amount),
    totals: VictimTotals,
    sets: Vec<Rc<VictimSet>>,
    /// Each member's node, and its place there.
    spots: Vec<(PodId, NodeId, PlacedId)>,
    /// The gangs that have been looked at as a whole.
    whole_gangs: HashMap<GangId, Vec<WholeGang>>,
    /// How many pods have been looked at.
    looked_at: usize,
}

/// Pods that go together: one, or a whole gang.
#[derive(Debug)]
struct VictimSet {
    victims: Vec<Victim>,
    reason: VictimReason,
    gang: Option<GangId>,
    is_whole_gang: bool,
    /// What it takes from the shares of queues, and from disruption budgets.
    loads: Vec<(QueueId, Amount)>,
    budgets: Vec<(ObjectKey, i32)>,
    harm: Harm,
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

/// The victim set that a gang makes for one reason, or `None` if that does not apply to all its members.
type WholeGang = (VictimReason, Option<Rc<VictimSet>>);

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

/// What the victim sets of a plan add up to.
#[derive(Debug, Default)]
struct VictimTotals {
    /// By queue, at every level.
    loads: HashMap<QueueId, Amount>,
    budgets: HashMap<ObjectKey, i32>,
    /// The roles of the spare members that are taken from each gang.
    spares: HashMap<GangId, Vec<Name>>,
}

/// The least harmful plan, in one domain if the work requires one. It may be for other members of the gang than
/// those of the work.
pub(crate) fn plan(txn: &mut Txn<'_>, work: &Work, aim: Aim, findings: &mut Findings) -> Option<Plan> {
    let is_allowed = |state: &State, others: &Work| matches!(aim, Aim::Wait) || state.may_preempt(others);
    search_members(txn, work, is_allowed, |txn, work| plan_closely(txn, work, aim, findings)).ok()
}

/// Evicts in a domain that the work prefers, if it can. Those are many, so they are looked at only once it is
/// known that there is a plan, and that it has to evict.
fn plan_closely(txn: &mut Txn<'_>, work: &Work, aim: Aim, findings: &mut Findings) -> Result<Plan, NoPlan> {
    let domains = domains_to_clear(txn, work, findings);
    let plan = best_plan(txn, work, aim, &domains, findings)?;
    if !plan.sets.iter().any(|set| matches!(set.reason, VictimReason::Evicted(_))) {
        return Ok(plan);
    }
    let closer = preferred_levels(txn, work).into_iter().find_map(|keys| {
        let domains = large_domains(txn, work, &keys, findings);
        best_plan(txn, work, aim, &domains, findings).ok()
    });
    Ok(closer.unwrap_or(plan))
}

fn best_plan(
    txn: &mut Txn<'_>,
    work: &Work,
    aim: Aim,
    domains: &[Domain],
    findings: &mut Findings,
) -> Result<Plan, NoPlan> {
    let mut misfit = None;
    let plans = domains.iter().filter_map(|domain| {
        plan_in(txn, work, aim, domain, findings)
            .map_err(|NoPlan(shape)| misfit = shape.or(misfit.take()))
            .ok()
    });
    let compared = if matches!(aim, Aim::Wait) { WAITING_PLANS_COMPARED } else { PLANS_COMPARED };
    plans.take(compared).min_by_key(|plan| Harm::of(&plan.sets)).ok_or(NoPlan(misfit))
}

fn plan_in(
    txn: &mut Txn<'_>,
    work: &Work,
    aim: Aim,
    domain: &Domain,
    findings: &mut Findings,
) -> Result<Plan, NoPlan> {
    search_orders(txn, work, |txn, order| {
        let mut planner = Planner::new(txn.checkpoint(), Some(work), aim, findings);
        let outcome = if planner.clear_limits(work) {
            planner.clear_nodes(order, domain).map_err(Some)
        } else {
            Err(None)
        };
        if outcome.is_ok() {
            planner.reprieve_needless(work, domain);
        }
        let plan = planner.finish();
        outcome
            .map(|()| plan)
            .map_err(|misfit| NoPlan(misfit.map(|id| txn.pending()[id].pod().shape.clone())))
    })
}

impl<'a> Planner<'a> {
    fn new(txn: Txn<'a>, work: Option<&'a Work>, aim: Aim, findings: &'a mut Findings) -> Self {
        let size = work.map(|work| txn.size_of(work)).unwrap_or_default();
        let (totals, whole_gangs) = (VictimTotals::default(), HashMap::default());
        Self {
            txn,
            work,
            aim,
            findings,
            size,
            totals,
            sets: Vec::new(),
            spots: Vec::new(),
            whole_gangs,
            looked_at: 0,
        }
    }

    /// Adds a victim set to the totals, or takes it off them.
    fn count(&mut self, set: &VictimSet, is_added: bool) {
        for (queue, size) in &set.loads {
            for level in self.txn.ledger().queues.lineage(*queue) {
                let load = self.totals.loads.entry(level).or_default();
                if is_added { *load += size } else { load.saturating_sub_assign(size) }
            }
        }
        for (budget, count) in &set.budgets {
            *self.totals.budgets.entry(budget.clone()).or_default() += if is_added { *count } else { -count };
        }
        if let Some(gang) = set.gang.filter(|_| !set.is_whole_gang) {
            let (spares, role) = (self.totals.spares.entry(gang).or_default(), &set.victims[0].role);
            match spares.iter().rposition(|spare| spare == role) {
                Some(position) if !is_added => _ = spares.swap_remove(position),
                _ => spares.push(role.clone()),
            }
        }
    }

    /// Makes a victim set part of the plan.
    fn take(&mut self, set: Rc<VictimSet>) {
        self.count(&set, true);
        set.remove_from(&mut self.txn);
        set.gang.iter().for_each(|gang| _ = self.whole_gangs.remove(gang));
        self.sets.push(set);
    }

    fn finish(self) -> Plan {
        self.findings.effort += self.looked_at / PODS_PER_EFFORT;
        let named = |(id, node, _): &(PodId, NodeId, PlacedId)| {
            Some((*id, self.txn.snapshot().node(*node)?.name.clone()))
        };
        Plan { spots: self.spots.iter().filter_map(named).collect(), sets: self.sets }
    }
}

impl Plan {
    pub(crate) fn victim_count(&self) -> usize {
        self.sets.iter().map(|set| set.victims.len()).sum()
    }

    pub(crate) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.sets.iter().flat_map(|set| &set.victims).map(|victim| &victim.pod)
    }

    /// One pod of each set that goes together.
    pub(crate) fn first_victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.sets.iter().map(|set| &set.victims[0].pod)
    }
    /// Whether all that is in the way is leaving already, and was not evicted.
    pub(crate) fn awaits_only_deleted_pods(&self) -> bool {
        self.sets.iter().all(|set| {
            set.reason == VictimReason::Leaving && set.victims[0].pod.lifecycle != Lifecycle::Preempted
        })
    }
    pub(crate) fn evictions(&self, state: &State, work: &Work) -> Vec<PlannedEviction> {
        self.sets
            .iter()
            .filter_map(|set| set.eviction(|cause| eviction_message(state, work, set, cause)))
            .collect()
    }
    /// When the pods in the way will have ended, if all have said.
    pub(crate) fn ready_by(&self, now: SystemTime) -> Option<SystemTime> {
        let end =
            |set: &Rc<VictimSet>| if let VictimReason::Ends(end) = set.reason { end } else { Some(now) };
        self.sets.iter().try_fold(now, |latest, set| Some(latest.max(end(set)?))).filter(|ready| *ready > now)
    }
}

impl Misfit for NoPlan {
    // A plan puts such a member off by itself.
    const MAY_NEED_OTHERS_FIRST: bool = false;

    fn shape(&self) -> Option<&Shape> {
        self.0.as_ref()
    }

    fn is_worse_than(&self, _: &Self) -> bool {
        false
    }
}

impl VictimSet {
    fn remove_from(&self, txn: &mut Txn<'_>) {
        for victim in &self.victims {
            txn.remove(victim.placed);
        }
    }

    /// `None` if its pods go by themselves.
    fn eviction(&self, message: impl FnOnce(EvictionCause) -> Name) -> Option<PlannedEviction> {
        let VictimReason::Evicted(cause) = self.reason else { return None };
        let victims = self.victims.iter().map(|victim| victim.pod.uid.clone()).collect();
        Some(PlannedEviction {
            victims,
            whole_gang: self.gang.filter(|_| self.is_whole_gang),
            cause,
            message: message(cause),
        })
    }
}

impl Harm {
    fn of<'a>(sets: impl IntoIterator<Item = &'a Rc<VictimSet>>) -> Self {
        sets.into_iter().fold(Self::default(), |sum, set| sum.and(set.harm))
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

fn seconds(from: SystemTime, to: SystemTime) -> u64 {
    to.duration_since(from).unwrap_or(Duration::ZERO).as_secs()
}

fn eviction_message(state: &State, work: &Work, set: &VictimSet, cause: EvictionCause) -> Name {
    let queues = &state.ledger().queues;
    let preemptor = match work.gang.filter(|_| work.is_minimum) {
        Some(gang) => format!("gang {}", state.gangs()[gang].key),
        None => format!("pod {}", state.pending()[work.head].pod()),
    };
    let why = match cause {
        EvictionCause::Recall => "for which the room that it borrowed was held".to_owned(),
        EvictionCause::RequiredNode => "which can run on no other node".to_owned(),
        EvictionCause::Reclaim => {
            let giving = set.loads.first().map_or(work.queue, |(queue, _)| *queue);
            let (taking, giving) = (queues[work.queue].path(), queues[giving].path());
            format!("because queue {taking} is within its entitlement and queue {giving} is above its own")
        }
        _ => "which has a higher priority".to_owned(),
    };
    let with_gang = if set.is_whole_gang { " with the rest of its gang" } else { "" };
    format!("Preempted{with_gang} by {preemptor}, {why}").into()
}
