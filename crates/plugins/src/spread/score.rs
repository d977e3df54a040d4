//! The constraints that say `ScheduleAnyway`.

use bayplan_framework::model::{Enforcement, Name};
use bayplan_framework::plugin::{
    Context, ContextMut, Dependency, MAX_SCORE, PreScore, Scale, Score, ScoreRange, Scoring, Sheet, Status,
    UNSCORED, Verdict,
};
use bayplan_framework::snapshot::{LANES, NodeSet, NodeView, Snapshot};
use smallvec::SmallVec;

use super::{HOSTNAME, PodTopologySpread, State, scope, track};
use crate::pod_counts::{CounterRef, Grouping, NodeScope, PodCounts};

#[derive(Clone)]
pub(super) struct SoftConstraint {
    key: Name,
    counter: CounterRef,
    /// What each pod in the domain costs: more where there are more domains to choose from.
    cost_per_pod: f64,
    /// Added to every node's cost, so that a larger `maxSkew` makes differences count for less.
    tolerance: f64,
}

impl SoftConstraint {
    #[inline]
    fn cost(&self, pods: u32) -> f64 {
        f64::from(pods) * self.cost_per_pod + self.tolerance
    }
}

/// Rounds half up. A cost is never negative, and `round` is a library call on older processors.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "it saturates, far above any real cost")]
fn rounded(cost: f64) -> i32 {
    let whole = cost as i32;
    whole.saturating_add((cost - f64::from(whole) >= 0.5).into())
}

/// Whether some of `nodes` lack the label `key` and none has it empty: they then form one more domain.
fn has_unlabelled_domain(nodes: &NodeSet, key: &str, snapshot: &Snapshot) -> bool {
    let labelled = snapshot.labels().with_key(key);
    nodes.blocks().any(|(block, mask)| !(mask & !labelled.mask(block)).is_empty())
        && !snapshot.labels().with_value(key, "").intersects(nodes)
}

impl PreScore for PodTopologySpread {
    #[expect(clippy::cast_precision_loss, reason = "a number of nodes is exact in a float")]
    fn pre_score(
        &self,
        cx: &mut ContextMut<'_>,
        state: &mut State,
        feasible: &NodeSet,
    ) -> Result<Scoring, Status> {
        let constraints = self.defaults.constraints(cx.pod, cx.snapshot(), Enforcement::ScheduleAnyway);
        if constraints.is_empty() {
            return Ok(Scoring::Skip);
        }
        state.needs_every_label = !(self.defaults.is_system && cx.pod.shape.spread.is_empty());
        let keys: Vec<_> = constraints
            .iter()
            .filter(|_| state.needs_every_label)
            .map(|constraint| constraint.topology_key.clone())
            .collect();
        let mut scored = feasible.clone();
        for key in &keys {
            scored.intersect_with(cx.snapshot().labels().with_key(key));
        }
        for constraint in &constraints {
            let key = constraint.topology_key.clone();
            let (counter, domains) = if key == HOSTNAME {
                (track(cx, constraint, Grouping::Node, NodeScope::default()), scored.len())
            } else {
                let counter = track(
                    cx,
                    constraint,
                    Grouping::Label(key.clone()),
                    scope(cx.pod, constraint, keys.clone()),
                );
                let named = cx.snapshot().index::<PodCounts>().read(&counter).count_domains(&scored);
                (counter, named + usize::from(has_unlabelled_domain(&scored, &key, cx.snapshot())))
            };
            let (cost_per_pod, tolerance) =
                (((domains + 2) as f64).ln(), constraint.max_skew.saturating_sub(1).into());
            state.soft_constraints.push(SoftConstraint { key, counter, cost_per_pod, tolerance });
        }
        Ok(Scoring::PerNode)
    }

    fn reads_feasible(&self, cx: &Context<'_>) -> bool {
        !self.defaults.constraints(cx.pod, cx.snapshot, Enforcement::ScheduleAnyway).is_empty()
    }
}

impl Score for PodTopologySpread {
    const SCALE: Scale = Scale::Relative(|cost, ScoreRange { min, max }| {
        let [cost, min, max, most] = [cost, min, max, MAX_SCORE].map(i64::from);
        (most * (max + min - cost))
            .checked_div(max)
            .and_then(|points| points.try_into().ok())
            .unwrap_or(MAX_SCORE)
    });

    fn score(&self, cx: &Context<'_>, state: &State, node: NodeView<'_>) -> Result<i32, Status> {
        let is_labelled = |soft: &&SoftConstraint| node.labels.get(&soft.key).is_some();
        if state.needs_every_label && !state.soft_constraints.iter().all(|soft| is_labelled(&soft)) {
            return Ok(UNSCORED);
        }
        let pods = |soft: &SoftConstraint| {
            cx.snapshot.index::<PodCounts>().read(&soft.counter).in_domain_of(node.id())
        };
        Ok(rounded(state.soft_constraints.iter().filter(is_labelled).map(|soft| soft.cost(pods(soft))).sum()))
    }

    fn score_column(&self, cx: &Context<'_>, state: &State, sheet: &mut Sheet<'_>) -> Verdict {
        let (pod_counts, labels) = (cx.snapshot.index::<PodCounts>(), cx.snapshot.labels());
        let soft_constraints: SmallVec<[_; 2]> = state
            .soft_constraints
            .iter()
            .map(|soft| (soft, pod_counts.read(&soft.counter), labels.with_key(&soft.key)))
            .collect();
        for (block, mask, scores) in sheet.blocks() {
            let (mut costs, mut complete) = ([0.0; LANES], mask);
            for (soft, view, labelled) in &soft_constraints {
                complete &= labelled.mask(block);
                view.for_each(block, mask & labelled.mask(block), |lane, pods| {
                    costs[lane] += soft.cost(pods);
                });
            }
            mask.lanes().for_each(|lane| scores[lane] = rounded(costs[lane]));
            if state.needs_every_label {
                (mask & !complete).lanes().for_each(|lane| scores[lane] = UNSCORED);
            }
        }
        Ok(())
    }

    fn score_depends_on(&self, _: &Context<'_>, state: &State) -> Dependency {
        let given = |soft: &SoftConstraint| [soft.counter.serial(), soft.cost_per_pod.to_bits()];
        Dependency::domains(state.soft_constraints.iter().map(|soft| soft.key.clone()))
            .given(state.soft_constraints.iter().flat_map(given))
    }
}
