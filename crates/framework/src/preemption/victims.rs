//! The victims on one node, as kube-scheduler picks them.

use std::cmp::Reverse;
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Candidate, Impasse, ReasonPrecision, start_order};
use crate::model::{ObjectKey, Pod};
use crate::plugin::{Code, Status};
use crate::snapshot::{NodeId, NodeView, PlacedId, Snapshot};

pub(super) const NO_VICTIMS: &str = "No preemption victims found for incoming pod";

/// What is left of the disruption budgets as pods are counted against them.
#[derive(Debug)]
pub struct Budgets<'a> {
    snapshot: &'a Snapshot,
    spent: HashMap<ObjectKey, i32>,
}

impl<'a> Budgets<'a> {
    /// The budgets in `snapshot`, with nothing spent.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, spent: HashMap::default() }
    }

    /// The keys of the budgets that evicting `pod` would count against, and how many disruptions each allows.
    pub fn covering(snapshot: &Snapshot, pod: &Pod) -> Vec<(ObjectKey, i32)> {
        let budgets = snapshot.budgets_of(pod);
        let mut covering: Vec<_> =
            budgets.map(|(key, budget)| (key.clone(), budget.disruptions_allowed)).collect();
        covering.sort_unstable();
        covering
    }

    /// Counts the eviction of `pod`, and returns whether that breaks a budget.
    pub fn spend(&mut self, pod: &Pod) -> bool {
        let mut breaks = false;
        for (key, budget) in self.snapshot.budgets_of(pod) {
            let spent = self.spent.entry(key.clone()).or_default();
            *spent += 1;
            breaks |= *spent > budget.disruptions_allowed;
        }
        breaks
    }
}

/// The fewest and least important pods on `node` whose eviction lets the pod fit, among those that
/// `is_expendable` and the loop allow. A status says why there are none.
///
/// All such pods are removed and then put back one by one, those that a budget protects first, then by
/// priority and age. Each stays if the filters still pass. Among those of one priority, the loop has a pod put back
/// first if others depend on it, or if it can run on no other node.
#[doc(alias = "SelectVictimsOnNode")]
pub fn select_victims(
    impasse: &mut Impasse<'_>,
    node: NodeId,
    is_expendable: impl Fn(&Pod) -> bool,
) -> Result<Candidate, Status> {
    let no_victims = || Status::unresolvable(NO_VICTIMS);
    let snapshot = &*impasse.snapshot;
    let host = snapshot.node(node).ok_or_else(no_victims)?;
    if impasse.is_survey {
        let expendable = host.pods().filter(|pod| is_expendable(pod)).map(|pod| pod.uid.clone());
        impasse.expendable.get_or_insert_default().extend(expendable);
        return Err(no_victims());
    }
    let mut remaining = impasse.room.as_ref().map(|(room, _)| Remaining::of(room, host));
    let mut potential_victims = SmallVec::<[(bool, &Arc<Pod>, PlacedId); 8]>::new();
    for pod in host.pods().filter(|pod| is_expendable(pod)) {
        potential_victims.push((false, pod.pod(), pod.id()));
    }
    if let Some(remaining) = &mut remaining {
        impasse.cycle.nominees_ahead(snapshot, node).for_each(|pod| remaining.count(pod, -1));
        potential_victims.iter().for_each(|(_, pod, _)| remaining.count(pod, 1));
        if impasse.reason_precision != ReasonPrecision::Exact && !remaining.is_enough() {
            impasse.reason_precision = ReasonPrecision::WasApproximate;
            return Err(no_victims());
        }
    }
    let expendable = potential_victims.len();
    potential_victims.retain(|(_, pod, placed)| {
        let may_evict = (impasse.rules.may_evict)(pod, Some(*placed));
        remaining.iter_mut().filter(|_| !may_evict).for_each(|remaining| remaining.count(pod, -1));
        may_evict
    });
    if potential_victims.is_empty() {
        impasse.withheld_on += usize::from(expendable > 0);
        return Err(no_victims());
    }
    let goes_last = impasse.rules.goes_last;
    potential_victims.sort_unstable_by_key(|(_, pod, _)| {
        (Reverse(pod.shape.priority), !goes_last(pod), start_order(pod), &pod.uid)
    });
    let mut budgets = Budgets::new(snapshot);
    potential_victims.iter_mut().for_each(|(breaks_budget, pod, _)| *breaks_budget = budgets.spend(pod));
    potential_victims.sort_by_key(|(breaks_budget, ..)| !breaks_budget);

    let mut candidate = Candidate::new(host.name.clone(), Vec::new(), 0);
    let mut add_victim = |breaks_budget: bool, pod: &Arc<Pod>| {
        candidate.violations += usize::from(breaks_budget);
        candidate.victims.push(Arc::clone(pod));
    };
    if let Some((remaining, (_, slot))) =
        remaining.as_mut().filter(|remaining| remaining.is_enough()).zip(impasse.room.as_ref())
        && impasse.cycle.filter_without(snapshot, host, *slot).is_ok()
    {
        for (breaks_budget, pod, _) in &potential_victims {
            remaining.count(pod, -1);
            if !remaining.is_enough() {
                remaining.count(pod, 1);
                add_victim(*breaks_budget, pod);
            }
        }
    } else {
        drop(remaining);
        let potential_victims: Vec<_> =
            potential_victims.into_iter().map(|(breaks, pod, id)| (breaks, id, Arc::clone(pod))).collect();
        let mut dry_run = impasse.dry_run();
        potential_victims.iter().try_for_each(|(_, id, _)| dry_run.remove(*id))?;
        dry_run.filter(node)?;
        for (breaks_budget, id, pod) in potential_victims {
            dry_run.restore(id)?;
            match dry_run.filter(node) {
                Ok(()) => {}
                Err(status) if status.code() == Code::Error => return Err(status),
                Err(_) => {
                    dry_run.remove(id)?;
                    add_victim(breaks_budget, &pod);
                }
            }
        }
    }
    // If the pod passes with no victim, it was not a filter that rejected it here, and evicting would not help.
    if candidate.victims.is_empty() { Err(no_victims()) } else { Ok(candidate) }
}

/// What a node would have left of each resource that the pod needs, with the pod on it.
struct Remaining<'a>(SmallVec<[(&'a ResourceName, i128); 4]>);

impl<'a> Remaining<'a> {
    fn of(room: &'a Amount, node: NodeView<'_>) -> Self {
        let mut remaining = Self(SmallVec::new());
        for (name, needed) in room.iter() {
            remaining.0.push((
                name,
                signed(node.allocatable.get(name)) - signed(node.requested().get(name) + needed),
            ));
        }
        remaining
    }

    /// Adds the requests of `pod` to what remains if `sign` is 1 (it leaves), and subtracts them if it is -1 (it
    /// stays).
    #[inline]
    fn count(&mut self, pod: &Pod, sign: i128) {
        let size = pod.shape.requests.actual();
        self.0.iter_mut().for_each(|(name, units)| *units += sign * signed(size.get(name)));
    }

    fn is_enough(&self) -> bool {
        self.0.iter().all(|(_, units)| *units >= 0)
    }
}

/// The bound is far above any quantity, and leaves room to add up all the pods that there can be.
#[inline]
fn signed(units: u128) -> i128 {
    units.min(1 << 96).cast_signed()
}
