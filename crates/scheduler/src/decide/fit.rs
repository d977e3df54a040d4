//! Finds free room for all of some work, or for none of it.

use std::borrow::Cow;
use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure, PluginError, Rejection};
use bayplan_framework::model::{Shape, Uid};
use bayplan_framework::snapshot::NodeId;
use bayplan_objects::QuotaId;

use super::arrange::arrange;
use super::choices::search_choices;
use super::decision::Findings;
use super::domains::{Layout, copies_on, start_in_domains};
use super::members::{Misfit, search_members, search_orders};
use crate::queue::{Passable, SchedulingQueue};
use crate::state::{Domain, PodId, State, Txn, Work, depends_on_other_pods};

/// So many members of one shape are worth counting the room for before any is placed.
const WORTH_COUNTING: usize = 8;

/// To count the room for a run of members costs so much effort, and one more unit for each so many that have room.
const COUNTING_EFFORT: usize = 5;

const SLOTS_PER_EFFORT: usize = 20;

/// Why work did not start.
#[derive(Debug)]
pub(crate) enum FitError {
    Limit(QuotaId),
    /// No node passed for the pod of this cycle, after so many others had been placed.
    Nodes(Box<(Cycle, Rejection)>, usize),
    /// A Reserve or Permit plugin objected.
    Refused(Box<Rejection>),
    PluginError(PluginError),
}

impl FitError {
    fn of_search(failure: Failure, cycle: Cycle, placed: usize) -> Self {
        match failure {
            Failure::Rejected(rejection) => Self::Nodes(Box::new((cycle, *rejection)), placed),
            Failure::Error(error) => Self::PluginError(error),
        }
    }

    /// The same, with so many other members placed before.
    pub(super) fn after(self, others: usize) -> Self {
        if let Self::Nodes(failed, placed) = self { Self::Nodes(failed, placed + others) } else { self }
    }

    fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::Limit(_) | Self::Nodes(..))
    }

    /// A Reserve or Permit plugin has failed the pod.
    pub(super) fn of_assignment(failure: Failure) -> Self {
        match failure {
            Failure::Rejected(rejection) => Self::Refused(rejection),
            Failure::Error(error) => Self::PluginError(error),
        }
    }
}

impl Misfit for FitError {
    const MAY_NEED_OTHERS_FIRST: bool = true;

    fn shape(&self) -> Option<&Shape> {
        if let Self::Nodes(failed, _) = self { Some(&failed.0.pod().shape) } else { None }
    }

    fn is_worse_than(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Nodes(_, placed), Self::Nodes(_, best)) if placed < best)
    }

    fn depends_on_members(&self) -> bool {
        self.is_lack_of_room()
    }
}

/// Lifts the work's own holds and assigns its members, on the nodes that bookings prefer for it if it can. Returns the
/// first pods of the work that it borrows from.
pub(crate) fn find_room(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &mut Work,
    findings: &mut Findings,
) -> Result<Vec<Uid>, FitError> {
    // A plan may have been made for other members than these.
    for id in txn.gang_with_spares(work).into_iter().flat_map(|gang| txn.planned_holds_of(gang)) {
        if !work.holds.contains(&id) {
            work.holds.push(id);
        }
    }
    txn.lift_holds_of(work);
    if let Some(nodes) = txn.nodes_preferred_by_bookings(work) {
        let (mut trial, mut confined) = (txn.checkpoint(), work.clone());
        trial.confine_to(nodes);
        if let Ok(lenders) = start_passing_holds(&mut trial, scheduling_queue, &mut confined, findings) {
            trial.keep();
            *work = confined;
            return Ok(lenders);
        }
    }
    start_passing_holds(txn, scheduling_queue, work, findings)
}

/// Assigns the members. If they have no room it lifts the holds that yield to the work, then those that only steer it,
/// and then those that lend.
fn start_passing_holds(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &mut Work,
    findings: &mut Findings,
) -> Result<Vec<Uid>, FitError> {
    let Err(mut error) = try_start(txn, work, findings) else { return Ok(Vec::new()) };
    let passable =
        if error.is_lack_of_room() { scheduling_queue.passable(txn, work) } else { Passable::default() };
    if !passable.yielding.is_empty() {
        txn.lift_holds(&passable.yielding);
        work.passed = passable.yielding;
        let Err(again) = try_start(txn, work, findings) else { return Ok(Vec::new()) };
        error = again;
    }
    let mut idle = Vec::new();
    for more in [passable.steering, passable.lending].into_iter().filter(|more| !more.is_empty()) {
        idle.extend(&more);
        let (mut trial, mut borrower) = (txn.checkpoint(), work.clone());
        let has_more_room = trial.lift_holds_where(&idle, |state, node| state.has_idle_room_for(work, node));
        borrower.passed.extend(&idle);
        if (has_more_room || matches!(error, FitError::Limit(_)))
            && try_start(&mut trial, &borrower, findings).is_ok()
        {
            trial.keep();
            return Ok(txn.lenders(&more, work));
        }
    }
    Err(error)
}

/// Assigns every member, or none.
pub(crate) fn try_start(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Result<(), FitError> {
    let check_limits = |state: &State, work: &Work| {
        state.breached_limit(work).map_or(Ok(()), |quota| Err(FitError::Limit(quota)))
    };
    if !txn.is_composite(work) {
        check_limits(txn, work)?;
        return match txn.preferred_nodes(work).map(|nodes| place_member(txn, work.head, &Some(nodes), 0)) {
            None | Some(Err(FitError::Nodes(..))) => place_member(txn, work.head, &None, 0),
            Some(outcome) => outcome,
        };
    }
    search_members(
        txn,
        work,
        findings,
        |_, _| true,
        |txn, work, findings| {
            check_limits(txn, work)?;
            search_choices(txn, work, findings, start_in_domains)
        },
    )
}

/// Assigns some members within one domain, or none. Those of one shape have to be together.
pub(super) fn try_orders(
    txn: &mut Txn<'_>,
    members: &[PodId],
    domain: &Domain,
    findings: &mut Findings,
) -> Result<(), FitError> {
    rule_out(txn, members, domain, findings)?;
    let outcome = search_orders(txn, members, |txn, order| {
        place_all(txn, order.iter().inspect(|_| findings.effort += 1).map(|id| (*id, Cow::Borrowed(domain))))
    });
    // Members of one shape fit in any order or in none.
    if matches!(outcome, Err(FitError::Nodes(..)))
        && txn.has_mixed_shapes(members)
        && let Some(spots) = arrange(txn, members, &Layout::within(domain.clone()), findings)
    {
        return match place_on(txn, &spots) {
            Err(FitError::Nodes(..)) => outcome,
            arranged => arranged,
        };
    }
    outcome
}

/// Assigns each member to the node that is given for it, or none.
pub(super) fn place_on(txn: &mut Txn<'_>, spots: &[(PodId, NodeId)]) -> Result<(), FitError> {
    place_all(txn, spots.iter().map(|(id, node)| (*id, Cow::Owned(Some([*node].into_iter().collect())))))
}

/// Assigns each member within its domain, or none.
fn place_all<'a>(
    txn: &mut Txn<'_>,
    members: impl Iterator<Item = (PodId, Cow<'a, Domain>)>,
) -> Result<(), FitError> {
    let mut trial = txn.checkpoint();
    for (placed, (id, domain)) in members.enumerate() {
        place_member(&mut trial, id, &domain, placed)?;
    }
    trial.keep();
    Ok(())
}

/// Fails work that plainly has no room, at a fraction of the cost of choosing a node for each member.
pub(super) fn rule_out(
    txn: &mut Txn<'_>,
    members: &[PodId],
    domain: &Domain,
    findings: &mut Findings,
) -> Result<(), FitError> {
    let shape = |id: &PodId| &txn.pending()[*id].pod().shape;
    let runs = members.chunk_by(|a, b| shape(a) == shape(b));
    let runs = runs.filter(|run| run.len() >= WORTH_COUNTING && !depends_on_other_pods(shape(&run[0])));
    for (id, needed) in runs.map(|run| (run[0], run.len())).collect::<Vec<_>>() {
        let (mut cycle, pod) =
            (txn.cycle_in(id, domain).map_err(FitError::PluginError)?, Arc::clone(txn.pending()[id].pod()));
        let feasible = txn.feasible_ids(&mut cycle);
        let feasible = feasible.map_err(|failure| FitError::of_search(failure, cycle, 0))?;
        let slots = txn.snapshot().nodes_in(&feasible);
        let slots = slots
            .flat_map(|node| std::iter::repeat_n(node.id(), copies_on(node, pod.shape.requests.actual())));
        let slots: Vec<NodeId> = slots.take(needed).collect();
        if slots.len() == needed {
            continue;
        }
        // With those slots filled, the plugins say in their own words what the next member lacks.
        findings.effort += COUNTING_EFFORT + slots.len() / SLOTS_PER_EFFORT;
        let txn = &mut txn.checkpoint();
        for node in &slots {
            txn.place(Arc::clone(&pod), *node);
        }
        let mut cycle = txn.cycle_in(id, domain).map_err(FitError::PluginError)?;
        txn.choose(&mut cycle).map_err(|failure| FitError::of_search(failure, cycle, slots.len()))?;
    }
    Ok(())
}

fn place_member(txn: &mut Txn<'_>, id: PodId, domain: &Domain, placed: usize) -> Result<(), FitError> {
    let mut cycle = txn.cycle_in(id, domain).map_err(FitError::PluginError)?;
    match txn.choose(&mut cycle) {
        Ok(node) => txn.assign(id, cycle, node).map_err(FitError::of_assignment),
        Err(failure) => Err(FitError::of_search(failure, cycle, placed)),
    }
}
