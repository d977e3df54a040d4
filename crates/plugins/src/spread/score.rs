//! The constraints that say `ScheduleAnyway`.

use bayplan_framework::model::{Enforcement, Name};
use bayplan_framework::plugin::{
    Context, ContextMut, Dependency, MAX_SCORE, PreScore, Scale, Score, ScoreRange, Scoring, Sheet, Status,
    UNSCORED, Verdict,
};
use bayplan_framework::snapshot::{LANES, NodeSet, NodeView, Snapshot};
use smallvec::SmallVec;

use super::{HOSTNAME, PodTopologySpread, State, scope, track};
use crate::census::{Census, Grouping, NodeScope, TallyRef};

#[derive(Clone)]
pub(super) struct Wish {
    key: Name,
    tally: TallyRef,
    /// What each pod in the domain costs: more where there are more domains to choose from.
    cost_per_pod: f64,
    /// Added to every node's cost, so that a larger `maxSkew` makes differences count for less.
    tolerance: f64,
}

impl Wish {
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
fn form_a_nameless_domain(nodes: &NodeSet, key: &str, snapshot: &Snapshot) -> bool {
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
            let (tally, domains) = if key == HOSTNAME {
                (track(cx, constraint, Grouping::Node, NodeScope::default()), scored.len())
            } else {
                let tally = track(
                    cx,
                    constraint,
                    Grouping::Label(key.clone()),
                    scope(cx.pod, constraint, keys.clone()),
                );
                let named = cx.snapshot().index::<Census>().read(&tally).count_domains(&scored);
                (tally, named + usize::from(form_a_nameless_domain(&scored, &key, cx.snapshot())))
            };
            let (cost_per_pod, tolerance) =
                (((domains + 2) as f64).ln(), constraint.max_skew.saturating_sub(1).into());
            state.wishes.push(Wish { key, tally, cost_per_pod, tolerance });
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
        let is_labelled = |wish: &&Wish| node.labels.get(&wish.key).is_some();
        if state.needs_every_label && !state.wishes.iter().all(|wish| is_labelled(&wish)) {
            return Ok(UNSCORED);
        }
        let pods = |wish: &Wish| cx.snapshot.index::<Census>().read(&wish.tally).around(node.id());
        Ok(rounded(state.wishes.iter().filter(is_labelled).map(|wish| wish.cost(pods(wish))).sum()))
    }

    fn score_column(&self, cx: &Context<'_>, state: &State, sheet: &mut Sheet<'_>) -> Verdict {
        let (census, labels) = (cx.snapshot.index::<Census>(), cx.snapshot.labels());
        let wishes: SmallVec<[_; 2]> = state
            .wishes
            .iter()
            .map(|wish| (wish, census.read(&wish.tally), labels.with_key(&wish.key)))
            .collect();
        for (block, mask, scores) in sheet.blocks() {
            let (mut costs, mut complete) = ([0.0; LANES], mask);
            for (wish, reading, labelled) in &wishes {
                complete &= labelled.mask(block);
                reading.for_each(block, mask & labelled.mask(block), |lane, pods| {
                    costs[lane] += wish.cost(pods);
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
        let given = |wish: &Wish| [wish.tally.serial(), wish.cost_per_pod.to_bits()];
        Dependency::domains(state.wishes.iter().map(|wish| wish.key.clone()))
            .given(state.wishes.iter().flat_map(given))
    }
}
