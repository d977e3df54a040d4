//! kube-scheduler's search for victims, in parts that another policy can use.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Candidate, Impasse, start_order};
use crate::model::{DisruptionBudget, Name, Pod};
use crate::plugin::{Code, Reasons, Status};
use crate::snapshot::{NodeId, PlacedId, Snapshot};

const NO_VICTIMS: &str = "No preemption victims found for incoming pod";
const NOT_HELPFUL: &str = "Preemption is not helpful for scheduling";

/// What is left of the disruption budgets as pods are counted against them.
#[derive(Debug)]
pub struct Budgets<'a> {
    snapshot: &'a Snapshot,
    spent: HashMap<(Name, Name), i32>,
}

impl<'a> Budgets<'a> {
    /// The budgets in `snapshot`, with nothing spent.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, spent: HashMap::default() }
    }

    /// Counts the eviction of `pod`, and returns whether that breaks a budget.
    pub fn spend(&mut self, pod: &Pod) -> bool {
        let mut breaks = false;
        for (name, budget) in self.snapshot.objects_in::<DisruptionBudget>(&pod.namespace) {
            if budget.counts(pod) {
                let spent = self.spent.entry((pod.namespace.clone(), name.clone())).or_default();
                *spent += 1;
                breaks |= *spent > budget.disruptions_allowed;
            }
        }
        breaks
    }
}

/// The fewest and least important pods on `node` whose eviction lets the pod fit, among those that
/// `is_expendable` and the loop allow. A status says why there are none.
///
/// All such pods are removed and then put back one by one, those that a budget protects first, then by
/// priority and age. Each stays if the filters still pass.
pub fn select_victims(
    impasse: &mut Impasse<'_>,
    node: NodeId,
    is_expendable: impl Fn(&Pod) -> bool,
) -> Result<Candidate, Status> {
    let Some(host) = impasse.snapshot().node(node) else { return Err(Status::unresolvable(NO_VICTIMS)) };
    let mut expendable: Vec<_> =
        host.pods().filter(|pod| is_expendable(pod) && impasse.may_evict(pod)).collect();
    if expendable.is_empty() {
        return Err(Status::unresolvable(NO_VICTIMS));
    }
    expendable.sort_unstable_by_key(|pod| (Reverse(pod.shape.priority), start_order(pod), &pod.pod().uid));
    let mut budgets = Budgets::new(impasse.snapshot());
    let mut suspects: Vec<(bool, PlacedId, Arc<Pod>)> =
        expendable.into_iter().map(|pod| (budgets.spend(&pod), pod.id(), Arc::clone(pod.pod()))).collect();
    suspects.sort_by_key(|(breaks_budget, ..)| !breaks_budget);

    let mut candidate = Candidate::new(host.name.clone(), Vec::new(), 0);
    let mut dry_run = impasse.dry_run();
    suspects.iter().try_for_each(|(_, id, _)| dry_run.remove(*id))?;
    dry_run.filter(node)?;
    for (breaks_budget, id, pod) in suspects {
        dry_run.restore(id)?;
        match dry_run.filter(node) {
            Ok(()) => {}
            Err(status) if status.code() == Code::Error => return Err(status),
            Err(_) => {
                dry_run.remove(id)?;
                candidate.violations += usize::from(breaks_budget);
                candidate.victims.push(pod);
            }
        }
    }
    // What stopped the pod here was not a filter, then, and no eviction changes it.
    if candidate.victims.is_empty() { Err(Status::unresolvable(NO_VICTIMS)) } else { Ok(candidate) }
}

/// How many nodes to try before settling for the candidates found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Search {
    /// At least this share of the nodes on which eviction might help.
    pub percentage: u8,
    /// And at least this many.
    pub absolute: usize,
}

impl Search {
    /// Asks `try_node` about the nodes on which eviction might help, until there are enough candidates
    /// and one of them breaks no budget. If there is none, the status says why in kube-scheduler's words.
    pub fn run(
        self,
        impasse: &mut Impasse<'_>,
        mut try_node: impl FnMut(&mut Impasse<'_>, NodeId) -> Result<Candidate, Status>,
    ) -> Result<Vec<Candidate>, Status> {
        let mut nodes: Vec<_> = impasse.rejection().resolvable().iter().collect();
        let enough = (nodes.len() * usize::from(self.percentage) / 100).max(self.absolute);
        // Pods start at different nodes, so that the same few do not bear every eviction.
        let hash = foldhash::quality::FixedState::default().hash_one(&impasse.pod().name);
        let offset = usize::try_from(hash >> 32).unwrap_or(0).checked_rem(nodes.len()).unwrap_or(0);
        nodes.rotate_left(offset);

        let (mut candidates, mut reasons, mut spares_budgets) = (Vec::new(), Reasons::default(), false);
        for node in nodes {
            match try_node(impasse, node) {
                Ok(candidate) => {
                    spares_budgets |= candidate.violations == 0;
                    candidates.push(candidate);
                }
                Err(status) if status.code() == Code::Error => return Err(status),
                Err(status) => reasons.add_status(&status),
            }
            if spares_budgets && candidates.len() >= enough {
                break;
            }
        }
        if candidates.is_empty() { Err(fruitless(impasse, reasons)) } else { Ok(candidates) }
    }

    /// The result of a search that is known in advance to find no expendable pod.
    pub fn no_victims(impasse: &mut Impasse<'_>) -> Status {
        let mut reasons = Reasons::default();
        reasons.add(NO_VICTIMS, impasse.rejection().resolvable().len());
        fruitless(impasse, reasons)
    }
}

fn fruitless(impasse: &mut Impasse<'_>, mut reasons: Reasons) -> Status {
    impasse.withdraw_nomination();
    let nodes = impasse.snapshot().pool_size(impasse.cycle.pool);
    reasons.add(NOT_HELPFUL, nodes - impasse.rejection().resolvable().len());
    Status::unschedulable(format!("0/{nodes} nodes are available: {reasons}."))
}
