//! Runs beside another scheduler, and says where the loop would have agreed with it.
//!
//! A shadow starts nothing, not even in memory. So each comparison is made on the cluster as it really is, and one
//! difference does not breed others.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::{Failure, Ranked};
use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_framework::snapshot::{NodeId, NodeView};

use crate::gangs::State;
use crate::line::{Backoff, Band};
use crate::record::PodId;
use crate::work::{Retry, Setback, Work};
use crate::{Action, Scheduler};

/// How long the other scheduler has to start work that could start.
const HEAD_START: Duration = Duration::from_secs(5);

/// What a [shadow](crate::Settings::is_shadow) makes of something that the other scheduler has done or left undone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The pod.
    pub pod: Arc<Pod>,
    /// How far the two agree.
    pub agreement: Agreement,
    /// The node that the other scheduler has given it.
    pub actual: Option<Name>,
    /// The node that the loop would have given it.
    pub preferred: Option<Name>,
    /// What differs and why, in words.
    pub message: Name,
}

/// How far a shadow agrees with the other scheduler about one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Agreement {
    /// It would have chosen the same node.
    SameNode,
    /// The node is as good as its own choice.
    EqualNode,
    /// The node scores lower than its own choice, or does not pass its filters.
    OtherNode,
    /// It would have left the pod waiting.
    WouldWait,
    /// It would have started a pod that the other leaves waiting.
    WouldStart,
}

impl Agreement {
    /// A word for metrics and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::SameNode => "same_node",
            Self::EqualNode => "equal_node",
            Self::OtherNode => "other_node",
            Self::WouldWait => "would_wait",
            Self::WouldStart => "would_start",
        }
    }

    /// Whether the loop would have done something that is not just as good.
    pub fn is_difference(self) -> bool {
        !matches!(self, Self::SameNode | Self::EqualNode)
    }
}

impl Scheduler {
    /// Judges the other scheduler's bind of a waiting pod, before the pod is counted on `node`.
    pub(crate) fn compare_bind(&mut self, uid: &Uid, node: &Name) {
        self.settle();
        let Some(id) = self.pending.id(uid).filter(|id| !self.pending[*id].submission.is_placeholder) else {
            return;
        };
        let (agreement, preferred, message) = match self.rehearse(id) {
            Err(cause) => {
                (Agreement::WouldWait, None, format!("would have left it waiting, not on {node}: {cause}"))
            }
            Ok((_, own)) if own == *node => {
                (Agreement::SameNode, Some(own), format!("would have chosen {node} too"))
            }
            Ok((work, own)) => match self.fault_with(&work, node) {
                None => (Agreement::EqualNode, Some(own.clone()), format!("{node} is as good as {own}")),
                Some(fault) => {
                    let message = format!("would have chosen {own}, because {node} {fault}");
                    (Agreement::OtherNode, Some(own), message)
                }
            },
        };
        let (pod, actual) = (Arc::clone(self.pending[id].pod()), Some(node.clone()));
        let comparison = Comparison { pod, agreement, actual, preferred, message: message.into() };
        self.actions.push(Action::Compared(comparison));
    }

    /// Has work that could start on these nodes wait instead. That is a difference only once it has lasted.
    pub(crate) fn leave_to_the_other(&mut self, work: &Work, spots: Vec<(PodId, Name)>) {
        let patience = &mut self.pending[work.head].patience;
        let due = *patience.fits_since.get_or_insert(self.now) + HEAD_START;
        if due <= self.now && !std::mem::replace(&mut patience.has_differed, true) {
            for (id, node) in spots.into_iter().filter(|(id, _)| self.pending[*id].stand_in.is_none()) {
                self.actions.push(Action::Compared(Comparison {
                    pod: Arc::clone(self.pending[id].pod()),
                    agreement: Agreement::WouldStart,
                    actual: None,
                    message: format!("would have started it on {node}, and it still waits").into(),
                    preferred: Some(node),
                }));
            }
        }
        let until = if due > self.now { due } else { self.now + self.settings.sweep_after };
        let group = self.rest_group(work.head, true);
        self.line.move_to(group, Band::Backoff(Backoff { until, is_strict: true }));
    }

    /// The work that a pod would start as and its node, or why it would wait.
    fn rehearse(&mut self, id: PodId) -> Result<(Work, Name), Name> {
        self.hindrance(id).map_or(Ok(()), |(_, message, _)| Err(message))?;
        let work = self.single(id).ok_or("no queue takes it")?;
        // A gang is judged at its first member, since the others have to follow.
        let unstarted = work.gang.filter(|gang| {
            self.gangs[*gang].is_forming && self.gangs[*gang].roster.count(None, State::PLACED) == 0
        });
        if let Some(gang) = unstarted.filter(|_| !self.has_placeholders(&work)) {
            let members = self.muster(gang, None).map_err(|(_, message)| message)?;
            if let Some(whole) = self.together(id, members).filter(|own| !own.members.is_empty()) {
                let spots = self.try_out(&whole)?;
                if let Some((_, node)) = spots.into_iter().find(|(member, _)| *member == id) {
                    return Ok((work, node));
                }
            }
        }
        let (_, node) = self.try_out(&work)?.pop().ok_or("no node was found")?;
        Ok((work, node))
    }

    fn try_out(&mut self, work: &Work) -> Result<Vec<(PodId, Name)>, Name> {
        let cause = match self.try_start(work, &mut Retry::default()) {
            Ok(placements) => return Ok(self.take_all_back(placements)),
            Err(Setback::Quota(_)) => {
                let ask = self.ask_of(work).unwrap_or_default();
                self.ledger.breach(&ask).map(|breach| breach.to_string()).unwrap_or_default()
            }
            Err(Setback::Nodes(failed, placed)) => {
                [failed.1.message(), &self.shortage_of_gang(work, placed).unwrap_or_default()].concat()
            }
            Err(Setback::Refused(rejection)) => rejection.message().to_owned(),
            Err(Setback::Fault(fault)) => fault.to_string(),
        };
        Err(cause.into())
    }

    /// What is wrong with `node` for one pod, as the rest of a sentence about the node.
    fn fault_with(&mut self, work: &Work, node: &Name) -> Option<String> {
        let actual = self.snapshot.node_named(node).map(NodeView::id);
        let Some(actual) = actual.filter(|_| self.is_in(work.pool, node)) else {
            return Some("is outside the pod's partition, or the node selector".to_owned());
        };
        let domains = self.domains_to_clear(work, &mut Retry::default());
        if !domains.iter().any(|domain| domain.as_ref().is_none_or(|nodes| nodes.contains(actual))) {
            return Some("is outside the gang's topology domain".to_owned());
        }
        let mut cycle = self.start_cycle(work.head).ok()?;
        let ranking = self.engine.rank(&mut cycle, &mut self.snapshot).unwrap_or_default();
        match ranking.first().zip(ranking.iter().find(|own| own.node == actual)) {
            Some((best, own)) => lost_points(own, best),
            None => self.objection_to(work.head, actual),
        }
    }

    fn objection_to(&mut self, id: PodId, node: NodeId) -> Option<String> {
        let mut cycle = self.cycle_in(id, &Some([node].into_iter().collect())).ok()?;
        Some(match self.engine.choose(&mut cycle, &mut self.snapshot) {
            Ok(_) => "was not among the nodes that the profile samples".to_owned(),
            Err(Failure::Rejected(rejection)) => {
                format!("does not pass {}", rejection.blame().plugins().collect::<Vec<_>>().join(" and "))
            }
            Err(fault) => format!("could not be judged: {fault}"),
        })
    }
}

fn lost_points(own: &Ranked, best: &Ranked) -> Option<String> {
    let pairs = own.points.iter().zip(&best.points).filter(|(own, best)| own.1 != best.1);
    let parts: Vec<_> =
        pairs.map(|((plugin, own), (_, best))| format!("{plugin} {own} against {best}")).collect();
    (own.total() < best.total())
        .then(|| format!("scores {} against {} ({})", own.total(), best.total(), parts.join(", ")))
}
