//! Checks that only pods which have agreed are moved, and that none is moved twice for one start.

use std::collections::BTreeMap;

use bayplan_scheduler::{Action, Eviction, EvictionCause};

use super::view::number;
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Controller, Pod};
use crate::environment::Environment;
use crate::replica::ReplicaId;

/// The moves that each loop has ordered.
#[derive(Default)]
pub(super) struct Moves(BTreeMap<ReplicaId, Vec<Move>>);

struct Move {
    victim: u64,
    /// The pod that it was moved for.
    waiter: u64,
    /// The youngest pod at the time. The victim's replacement is younger.
    youngest: u64,
}

impl Environment {
    pub(super) fn check_moves(&mut self, replica: ReplicaId, actions: &[Action]) -> CheckResult {
        for action in actions {
            let Action::Evict(Eviction { victim, preemptor, cause: EvictionCause::Move, message, .. }) =
                action
            else {
                continue;
            };
            let victim = self.cluster.last_of(number(&victim.uid));
            let waiter = preemptor.as_ref().map(|pod| self.cluster.last_of(number(&pod.uid)));
            let may_move = victim.workload().is_movable && victim.workload().controller != Controller::None;
            ensure!(may_move, Invariant::MovesAreAgreed, "{replica} moves {victim}: {message}");
            let Some(waiter) = waiter else { continue };

            let is_repeated = |earlier: &Move| {
                let first = self.cluster.last_of(earlier.victim);
                first.owner.uid == victim.owner.uid
                    && victim.uid > earlier.youngest
                    && self.is_same_start(self.cluster.last_of(earlier.waiter), waiter)
            };
            let is_first =
                !self.checker.moves.0.get(&replica).is_some_and(|moves| moves.iter().any(is_repeated));
            ensure!(is_first, Invariant::MovedOnce, "{replica} moves {victim} again for {waiter}");
            let youngest = self.cluster.pods().map(|pod| pod.uid).max().unwrap_or_default();
            let ordered = Move { victim: victim.uid, waiter: waiter.uid, youngest };
            self.checker.moves.0.entry(replica).or_default().push(ordered);
        }
        Ok(())
    }

    /// Whether two pods wait for one start. A pod whose bind was tried may have had its start, and lost it.
    fn is_same_start(&self, earlier: &Pod, later: &Pod) -> bool {
        let is_of_gang = |pod: &&Pod| pod.uid == later.uid || pod.owner.shares_gang_with(&later.owner);
        let is_untried =
            |pod: &Pod| self.checker.views.values().all(|view| !view.choices.contains_key(&pod.uid));
        let mut members = self.cluster.pods().filter(is_of_gang);
        members.clone().any(|pod| pod.uid == earlier.uid) && members.all(is_untried)
    }
}
