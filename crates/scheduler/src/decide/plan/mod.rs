//! Finds the pods that have to go, or to end, for some work to start.
//!
//! A plan is made in a transaction, member by member: `limits` frees what the work's limits lack, `search` finds each
//! member the node where it does the least harm, and `clearing` chooses the victims on that node. For small work, `exact`
//! then looks at every choice. `reprieve` spares the victims that have turned out needless, and `entitlements` says
//! whom the shares let go. `reversal` and `undoing` refuse a plan that would be undone. Before all that, `parts` gives
//! each part of a gang its domain. Nothing is evicted unless the whole plan has passed every filter and limit.

mod by_sums;
mod candidates;
mod clearing;
mod entitlements;
mod exact;
mod hopeless;
mod limits;
mod next_places;
mod parts;
mod planner;
mod reprieve;
mod reversal;
mod search;
mod shielded;
mod trim;
mod undoing;
mod victim_sets;

use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Pod, Shape};

use self::entitlements::Grounds;
pub(super) use self::exact::MOST_MEMBERS;
use self::exact::search_exactly;
use self::hopeless::{ALWAYS_SEARCHED, Hopeless, hopeless};
use self::limits::FirstToGo;
use self::parts::layouts_to_clear;
use self::planner::Planner;
use self::reversal::would_be_reversed;
pub(crate) use self::trim::plan_trim;
use self::victim_sets::{Harm, VictimSet};
use super::decision::{Findings, PlannedEviction};
use super::domains::{Layout, domains_to_clear, preferred_domains, preferred_levels, sort_by_lack};
use super::members::{Misfit, search_members, search_orders};
use super::victims::{AllowedCauses, ReclaimDepth, VictimReason};
use crate::api::EvictionCause;
use crate::state::{Domain, PodId, QueueId, RoomLimit, RoomLimitKind, State, Txn, Work};

/// So many domains in which there is a plan are compared, those that lack the least first.
const PLANS_COMPARED: usize = 16;

/// A plan for a reservation compares more, since it is made seldom and its choice lasts.
const WAITING_PLANS_COMPARED: usize = 256;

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

impl Aim {
    fn plans_compared(self) -> usize {
        if matches!(self, Self::Wait) { WAITING_PLANS_COMPARED } else { PLANS_COMPARED }
    }
}

/// Where each member goes once some pods are gone.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) spots: Vec<(PodId, Name)>,
    sets: Vec<Rc<VictimSet>>,
}

/// Why there is no plan: the shape of a member that found no node or, with `None`, a limit or the lack of a domain.
struct NoPlan(Option<Shape>);

/// The nodes that one plan keeps to, and all those that it could have been made for.
#[derive(Clone, Copy)]
struct Area<'a> {
    layout: &'a Layout,
    all_layouts: &'a [Layout],
    /// Whether one of those has a plan already.
    has_plan_elsewhere: bool,
}

/// The least harmful plan, in one domain if the work requires one. It may be for other members of the gang than
/// those of the work.
pub(crate) fn plan(txn: &mut Txn<'_>, work: &Work, aim: Aim, findings: &mut Findings) -> Option<Plan> {
    let Aim::Evict(allowed) = aim else { return plan_for_any_members(txn, work, aim, findings) };
    if txn.snapshot().partition_size(work.partition_id) > ALWAYS_SEARCHED
        && let Some(Hopeless(shield)) = hopeless(txn, work, allowed)
    {
        findings.shield = shield.or(findings.shield.take());
        return None;
    }
    let plan = plan_to_evict(txn, work, allowed, findings);
    debug_assert!(
        plan.as_ref().is_none_or(|plan| plan.sets.is_empty()) || hopeless(txn, work, allowed).is_none(),
        "a plan where the totals allow none"
    );
    plan
}

/// Cuts no deeper into the victims' shares than it must.
fn plan_to_evict(
    txn: &mut Txn<'_>,
    work: &Work,
    allowed: AllowedCauses,
    findings: &mut Findings,
) -> Option<Plan> {
    for depth in [ReclaimDepth::Surplus, ReclaimDepth::WeightedShare, ReclaimDepth::LastVictim] {
        let (allowed, shielded) = (AllowedCauses { depth, ..allowed }, findings.shielded);
        if let Some(plan) = plan_for_any_members(txn, work, Aim::Evict(allowed), findings) {
            // Spare members go before a gang is ended, whatever their priority.
            let harm = plan.harm();
            let sparing = Aim::Evict(AllowedCauses { spares_above: harm.worst, ..allowed });
            let may_spare = harm.ended_gangs > 0 && findings.has_seen_spares;
            let spared = may_spare.then(|| plan_for_any_members(txn, work, sparing, findings)).flatten();
            let mut plans = spared.into_iter().chain([plan]);
            return plans.find(|plan| {
                depth == ReclaimDepth::Surplus || !would_be_reversed(txn, work, plan, findings)
            });
        }
        if !allowed.reclaim || findings.shielded == shielded {
            break;
        }
    }
    None
}

fn plan_for_any_members(txn: &mut Txn<'_>, work: &Work, aim: Aim, findings: &mut Findings) -> Option<Plan> {
    let is_allowed = |state: &State, others: &Work| matches!(aim, Aim::Wait) || state.may_preempt(others);
    search_members(txn, work, findings, is_allowed, |txn, work, findings| {
        plan_closely(txn, work, aim, findings)
    })
    .ok()
}

/// Evicts in a domain that the work prefers, if it can. Those are many, so they are looked at only once it is
/// known that there is a plan, and that it has to evict.
fn plan_closely(txn: &mut Txn<'_>, work: &Work, aim: Aim, findings: &mut Findings) -> Result<Plan, NoPlan> {
    let domains = domains_to_clear(txn, work, findings);
    let plan = best_plan(txn, work, aim, &domains, findings)?;
    if !plan.sets.iter().any(|set| matches!(set.reason, VictimReason::Evicted(_))) {
        return Ok(plan);
    }
    let closer = preferred_levels(txn, work).into_iter().find_map(|level| {
        let domains = preferred_domains(txn, work, &level, &domains, findings);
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
    let (mut misfit, limits) = (None, txn.room_limits(work));
    let choices = room_limits_to_clear(&limits, aim);
    let mut domains = domains.to_vec();
    if domains.len() > aim.plans_compared() {
        sort_by_lack(txn, work, &mut domains);
    }
    let layouts = layouts_to_clear(txn, work, aim, &domains, findings);
    let mut has_plan = false;
    let plans = layouts.iter().filter_map(|layout| {
        let area = Area { layout, all_layouts: &layouts, has_plan_elsewhere: has_plan };
        let mut outcomes = choices.iter().map(|choice| plan_in(txn, work, aim, area, choice, findings));
        let plan = outcomes
            .find_map(|outcome| outcome.map_err(|NoPlan(shape)| misfit = shape.or(misfit.take())).ok());
        has_plan |= plan.is_some();
        plan
    });
    plans.take(aim.plans_compared()).min_by_key(Plan::harm).ok_or(NoPlan(misfit))
}

/// The sets of room limits to make room under, in turn: first with every full flavor left closed, and then with one of
/// them opened. Each comes with the victims to take first.
fn room_limits_to_clear(limits: &[RoomLimit], aim: Aim) -> Vec<(Vec<&RoomLimit>, FirstToGo)> {
    let is_flavor = |limit: &&RoomLimit| matches!(limit.kind(), RoomLimitKind::Flavor(_));
    let mut flavors: Vec<_> = limits.iter().filter(is_flavor).map(|limit| Some(limit.kind())).collect();
    flavors.dedup();
    let with =
        |flavor| limits.iter().filter(|limit| !is_flavor(limit) || Some(limit.kind()) == flavor).collect();
    let in_each_order = |limits: Vec<_>| {
        let is_worth_it = !limits.is_empty() && matches!(aim, Aim::Evict(_));
        let again = is_worth_it.then(|| (limits.clone(), FirstToGo::InTheWay));
        [(limits, FirstToGo::LeastHarmful)].into_iter().chain(again)
    };
    [None].into_iter().chain(flavors).map(with).flat_map(in_each_order).collect()
}

fn plan_in(
    txn: &mut Txn<'_>,
    work: &Work,
    aim: Aim,
    area: Area<'_>,
    choice: &(Vec<&RoomLimit>, FirstToGo),
    findings: &mut Findings,
) -> Result<Plan, NoPlan> {
    let is_to_wait = matches!(aim, Aim::Wait);
    let expected = (is_to_wait && cfg!(debug_assertions)).then(|| {
        let mut findings = if findings.is_for_advice { Findings::for_advice() } else { Findings::default() };
        plan_by_filters(&mut txn.what_if(), work, aim, area, choice, &mut findings).ok()
    });
    let by_sums = is_to_wait
        .then(|| Planner::new(txn.checkpoint(), Some(work), aim, findings).plan_by_sums(work, area.layout));
    let Some(outcome) = by_sums.flatten() else {
        return plan_by_filters(txn, work, aim, area, choice, findings);
    };
    debug_assert_eq!(
        outcome.as_ref().ok().map(|plan| &plan.spots),
        expected.flatten().as_ref().map(|plan| &plan.spots)
    );
    outcome
}

fn plan_by_filters(
    txn: &mut Txn<'_>,
    work: &Work,
    aim: Aim,
    area: Area<'_>,
    (room_limits, first): &(Vec<&RoomLimit>, FirstToGo),
    findings: &mut Findings,
) -> Result<Plan, NoPlan> {
    let mut planner = Planner::new(txn.checkpoint(), Some(work), aim, findings);
    for limit in room_limits {
        planner.clear_room_limit(limit, *first);
    }
    let mut had_choices = planner.txn.has_mixed_shapes(&work.members) || area.layout.has_parts();
    let greedy = search_orders(&mut planner, &work.members, |planner, order| {
        let mut trial = planner.fork();
        let outcome = trial.clear_limits(work).then(|| trial.clear_nodes(order, area.layout));
        let misfit = outcome.and_then(Result::err).map(|id| trial.txn.pending()[id].pod().shape.clone());
        had_choices |= trial.had_choices();
        match outcome {
            Some(Ok(())) => {
                trial.conclude(work, area).ok_or(NoPlan(None)).inspect_err(|_| had_choices = true)
            }
            _ => Err(NoPlan(misfit)),
        }
    });
    let is_settled = match (&greedy, aim) {
        (Ok(plan), Aim::Evict(_)) => {
            work.members.len() == 1 && !planner.moves() && plan.sets.iter().all(|set| set.gang.is_none())
        }
        (Ok(_), _) => true,
        (Err(_), _) => !had_choices,
    };
    if is_settled || work.members.len() > MOST_MEMBERS {
        planner.findings.is_cut_short |= !is_settled && greedy.is_err();
        return greedy;
    }
    search_exactly(&mut planner, work, area, greedy.as_ref().ok().map(Plan::harm)).map_or(greedy, Ok)
}

impl Plan {
    pub(crate) fn victim_count(&self) -> usize {
        self.sets.iter().map(|set| set.victims.len()).sum()
    }

    pub(crate) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.sets.iter().flat_map(|set| &*set.victims).map(|victim| &victim.pod)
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

    /// Whether it may take any queue below its weighted share.
    pub(crate) fn cuts_a_share(&self) -> bool {
        self.sets
            .iter()
            .any(|set| matches!(set.grounds, Grounds::Guarantee | Grounds::BetterOff | Grounds::Flavor(_)))
    }

    pub(crate) fn remove_victims(&self, txn: &mut Txn<'_>) {
        for set in &self.sets {
            set.remove_from(txn);
        }
    }

    pub(crate) fn evictions(&self, state: &State, work: &Work) -> Vec<PlannedEviction> {
        self.sets
            .iter()
            .filter_map(|set| set.eviction(|cause| eviction_message(state, work, set, cause)))
            .collect()
    }

    fn harm(&self) -> Harm {
        Harm::of(&self.sets)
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

    fn depends_on_members(&self) -> bool {
        true
    }
}

fn eviction_message(state: &State, work: &Work, set: &VictimSet, cause: EvictionCause) -> Name {
    let queues = &state.ledger().queues;
    let preemptor = match work.gang.filter(|_| work.is_minimum) {
        Some(gang) => format!("gang {}", state.gangs()[gang].key),
        None => format!("pod {}", state.pending()[work.head].pod()),
    };
    if let Some(node) = &set.next_place {
        return format!(
            "Moved to make room for {preemptor}; room on node {node} is held for its replacement"
        )
        .into();
    }
    let why = match cause {
        EvictionCause::Recall => "for which the room that it borrowed was held".to_owned(),
        EvictionCause::RequiredNode => "which can run on no other node".to_owned(),
        EvictionCause::Reclaim => {
            let giving = set.loads.first().map_or(work.queue, |load| load.queue);
            let (taking, giving) = (queues[work.queue].path(), queues[giving].path());
            match set.grounds {
                Grounds::Above(_) => format!(
                    "because queue {taking} is within its entitlement and queue {giving} is above its own"
                ),
                Grounds::Guarantee => format!(
                    "because queue {taking} is within its guarantee, which goes before the weighted share of queue {giving}"
                ),
                Grounds::BetterOff => {
                    format!(
                        "because queue {taking} is within its entitlement and queue {giving} keeps more for its weight"
                    )
                }
                Grounds::Flavor(flavor) => format!(
                    "because queue {} is within its guarantee in flavor {}, and queue {giving} has more there than it is guaranteed",
                    queues
                        .lineage(work.queue)
                        .find(|level| queues.flavor_guarantee(*level, flavor).is_some())
                        .map_or(taking, |level| queues[level].path()),
                    queues.flavor(flavor).name
                ),
            }
        }
        _ => "which has a higher priority".to_owned(),
    };
    let with_gang = set.unit().company();
    format!("Preempted{with_gang} by {preemptor}, {why}").into()
}
