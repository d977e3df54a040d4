//! kube-scheduler's search over the nodes, which another policy can use.

use std::hash::BuildHasher;

use super::victims::NO_VICTIMS;
use super::{Candidate, Impasse, ReasonPrecision};
use crate::plugin::{Code, Reasons, Status};
use crate::snapshot::NodeId;

const NOT_HELPFUL: &str = "Preemption is not helpful for scheduling";
/// However many nodes have no victim that may go, a search finds a candidate for each so many that it was to.
const WITHHELD_PER_CANDIDATE: usize = 10;

/// How many nodes to try before settling for the candidates found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "DryRunPreemption")]
pub struct Search {
    /// At least this share of the nodes on which eviction might help.
    pub percentage: u8,
    /// And at least this many.
    pub absolute: usize,
}

impl Search {
    /// One that tries at least `percentage` of the nodes, and at least `absolute`.
    pub fn new(percentage: u8, absolute: usize) -> Self {
        Self { percentage, absolute }
    }

    /// Asks `try_node` about the nodes on which eviction might help, until there are enough candidates
    /// and one of them breaks no budget. If there is none, the status says why in kube-scheduler's words, for
    /// which a node may be asked about again.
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

        let (mut candidates, mut reasons, mut has_one_within_budgets) =
            (Vec::new(), Reasons::default(), false);
        let (mut unexplained, withheld_before) = (Vec::new(), impasse.withheld_on);
        for node in nodes {
            impasse.reason_precision = ReasonPrecision::MayBeApproximate;
            let outcome = try_node(impasse, node);
            let is_approximate = std::mem::replace(&mut impasse.reason_precision, ReasonPrecision::Exact)
                == ReasonPrecision::WasApproximate;
            match outcome {
                Ok(candidate) => {
                    has_one_within_budgets |= candidate.violations == 0;
                    candidates.push(candidate);
                }
                Err(status) if status.code() == Code::Error => return Err(status),
                Err(_) if is_approximate => unexplained.push(node),
                Err(status) => reasons.add_status(&status),
            }
            // Where queues keep most victims from the pod, the share is one of the nodes that are left.
            let withheld = impasse.withheld_on - withheld_before;
            let is_enough = candidates.len() + withheld >= enough
                && candidates.len() >= self.absolute.min(enough.div_ceil(WITHHELD_PER_CANDIDATE));
            if has_one_within_budgets && is_enough {
                break;
            }
        }
        if !candidates.is_empty() {
            return Ok(candidates);
        }
        for status in unexplained.into_iter().filter_map(|node| try_node(impasse, node).err()) {
            reasons.add_status(&status);
        }
        Err(no_candidates(impasse, reasons))
    }

    /// The result of a search that is known in advance to find no expendable pod.
    pub fn no_victims(impasse: &mut Impasse<'_>) -> Status {
        let mut reasons = Reasons::default();
        reasons.add(NO_VICTIMS, impasse.rejection().resolvable().len());
        no_candidates(impasse, reasons)
    }
}

fn no_candidates(impasse: &mut Impasse<'_>, mut reasons: Reasons) -> Status {
    impasse.withdraw_nomination();
    let nodes = impasse.snapshot().partition_size(impasse.cycle.partition);
    reasons.add(NOT_HELPFUL, nodes - impasse.rejection().resolvable().len());
    Status::unschedulable(format!("0/{nodes} nodes are available: {reasons}."))
}
