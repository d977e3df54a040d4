//! Rules out the nodes on which the shares let too few pods go, at a fraction of the cost of judging each pod.
//!
//! Mostly only a queue or two have anything to give, and so most nodes are of no use to a reclaim.

use crate::state::Shield;
use std::rc::Rc;

use bayplan_framework::snapshot::{NodeId, NodeView, PlacedPod};
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Aim;
use super::clearing::lacks_without;
use super::hopeless::ALWAYS_SEARCHED;
use super::planner::Planner;
use super::victim_sets::{Lack, QueueLoad, VictimSet};
use crate::api::EvictionCause;
use crate::decide::victims::{AllowedCauses, VictimReason};
use crate::state::{Account, Load, QueueId, Work};

/// For which resources a victim may be taken.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scarce {
    /// Those that its own node lacks for one member.
    OnNode,
    /// Any that the work asks for, and whatever other victims free in the work's own queues.
    Anywhere,
}

type Verdict = Result<(), Option<Shield>>;
type VerdictsByResource = SmallVec<[(ResourceName, Verdict); 2]>;

/// Whether the smallest possible pod of each queue could be reclaimed for each resource, on top of the plan's victims.
#[derive(Default)]
pub(super) struct SmallestVictims(HashMap<(QueueId, Scarce), VerdictsByResource>);

/// What the shares keep a node from giving, if they are the reason.
pub(super) struct NodeShield(Option<Shield>);

impl Planner<'_> {
    /// Whether a node is of no use to a member of this size. If so, notes what is in the way.
    pub(super) fn skips_shielded(&mut self, node: NodeId, size: &Amount) -> bool {
        let found = self.is_on_many_nodes().then(|| self.shield_of_node(node, size, Scarce::OnNode));
        let Some(NodeShield(shield)) = found.flatten() else { return false };
        self.looked_at += 1;
        self.verdicts.1 |= shield.is_some();
        self.note_shield(shield);
        true
    }

    pub(super) fn is_on_many_nodes(&self) -> bool {
        self.work.is_some_and(|work| self.txn.snapshot().partition_size(work.partition_id) > ALWAYS_SEARCHED)
    }

    /// `Some` if a pod of this size would not fit on the node, were all the pods gone that might.
    pub(super) fn shield_of_node(
        &mut self,
        node: NodeId,
        size: &Amount,
        scarce: Scarce,
    ) -> Option<NodeShield> {
        let (Aim::Evict(allowed), Some(work)) = (self.aim, self.work) else { return None };
        (allowed.reclaim && !allowed.recall && !allowed.required_node).then_some(())?;
        let mut known = std::mem::take(&mut self.smallest_victims);
        let view = self.txn.snapshot().node(node);
        let shield = view.and_then(|view| self.shield_of(view, size, (work, allowed, scarce), &mut known));
        self.smallest_victims = known;
        shield
    }

    fn shield_of(
        &self,
        node: NodeView<'_>,
        size: &Amount,
        (work, allowed, scarce): (&Work, AllowedCauses, Scarce),
        SmallestVictims(known): &mut SmallestVictims,
    ) -> Option<NodeShield> {
        let mut lacks: SmallVec<[_; 4]> =
            lacks_without(size, node, &[]).filter(|(_, units)| *units > 0).collect();
        let names: SmallVec<[_; 4]> = match scarce {
            Scarce::OnNode => lacks.iter().map(|(name, _)| *name).collect(),
            Scarce::Anywhere => self.claimant.size.iter().map(|(name, _)| name).collect(),
        };
        let mut shield = None;
        for pod in node.pods() {
            let may_go = self.queue_that_decides(pod, work, allowed).is_none_or(|queue| {
                let verdicts = known.entry((queue, scarce)).or_default();
                names.iter().any(|name| {
                    let place = verdicts.iter().position(|(other, _)| other == *name).unwrap_or_else(|| {
                        verdicts.push(((*name).clone(), self.judge_smallest(work, queue, name, scarce)));
                        verdicts.len() - 1
                    });
                    if let (Err(found), None) = (&verdicts[place].1, &shield) {
                        shield.clone_from(found);
                    }
                    verdicts[place].1.is_ok()
                })
            });
            for (name, units) in lacks.iter_mut().filter(|_| may_go) {
                *units = units.saturating_sub(pod.shape.requests.actual().get(name));
            }
        }
        lacks.iter().any(|(_, units)| *units > 0).then_some(NodeShield(shield))
    }

    /// The queue of a running pod that can go by reclaim alone.
    fn queue_that_decides(&self, pod: PlacedPod<'_>, work: &Work, allowed: AllowedCauses) -> Option<QueueId> {
        let account = self.txn.bound().at(pod.id())?.entry.account.as_ref();
        let account = account.filter(|account: &&Account| matches!(account.load(), Some(Load::Use(_))))?;
        let may_be_outranked =
            allowed.priority && (pod.shape.priority < work.priority || !self.findings.expendable.is_empty());
        (!may_be_outranked && !pod.is_terminating()).then(|| self.txn.ledger()[account.application].queue)
    }

    /// No rule lets a larger victim go where it refuses a smaller one.
    fn judge_smallest(&self, work: &Work, queue: QueueId, name: &ResourceName, scarce: Scarce) -> Verdict {
        let queues = &self.txn.ledger().queues;
        if queue == work.queue || !queues[queue].is_reclaimable() {
            return Err(None);
        }
        let amount: Amount = [(name.clone(), 1)].into_iter().collect();
        let set = VictimSet {
            loads: vec![QueueLoad { queue, size: amount.clone(), by_flavor: Vec::new() }],
            ..VictimSet::new(Rc::new([]), VictimReason::Evicted(EvictionCause::Reclaim))
        };
        // Victims under a parent of the work's queue may make room in that one's entitlement.
        let may_free_own_side = scarce == Scarce::Anywhere || queues.lineage(work.queue).count() > 2;
        let freed = (!may_free_own_side).then_some(&self.totals.loads);
        let judge = |flavor| {
            self.judge(&set, &Lack { amount: amount.clone(), flavor }, &self.totals.loads, freed).map(drop)
        };
        queues.flavors().fold(judge(None), |verdict, (flavor, _)| {
            verdict.or_else(|shield| judge(Some(flavor)).map_err(|_| shield))
        })
    }
}
