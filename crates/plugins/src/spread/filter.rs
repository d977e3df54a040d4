//! The constraints that say `DoNotSchedule`.

use bayplan_framework::model::{Enforcement, Name};
use bayplan_framework::plugin::{
    Candidates, Code, Context, ContextMut, Dependency, Filter, PreFilter, Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::{Mask, NodeView};

use super::{PodTopologySpread, State, scope, track};
use crate::census::{Census, Grouping, TallyRef};

const SKEWED: &str = "node(s) didn't match pod topology spread constraints";
const UNLABELLED: &str = "node(s) didn't match pod topology spread constraints (missing required label)";

#[derive(Clone)]
pub(super) struct Limit {
    key: Name,
    tally: TallyRef,
    max_skew: u32,
    selects_itself: bool,
    /// How many domains there are; `None` if too few, so that the emptiest counts as empty.
    domains: Option<usize>,
}

impl Limit {
    /// The most pods that a domain may hold before this one joins it. It is read from the tally each
    /// time, and so follows a trial.
    fn ceiling(&self, census: &Census) -> Option<u32> {
        let lowest = self.domains.map_or(0, |domains| census.read(&self.tally).lowest(domains));
        lowest.saturating_add(self.max_skew).checked_sub(self.selects_itself.into())
    }
}

impl PreFilter for PodTopologySpread {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut State) -> Result<Candidates, Status> {
        let constraints = self.defaults.constraints(cx.pod, cx.snapshot(), Enforcement::DoNotSchedule);
        for constraint in &constraints {
            let key = constraint.topology_key.clone();
            let keys = constraints.iter().map(|other| other.topology_key.clone()).collect();
            let tally = track(cx, constraint, Grouping::Label(key.clone()), scope(cx.pod, constraint, keys));
            let domains =
                cx.update_index(|census: &mut Census, snapshot| census.domains_in_scope(&tally, snapshot));
            state.limits.push(Limit {
                key,
                tally,
                max_skew: constraint.max_skew,
                selects_itself: constraint.selector.matches(&cx.pod.labels),
                domains: Some(domains).filter(|domains| *domains >= constraint.min_domains as usize),
            });
        }
        Ok(if constraints.is_empty() { Candidates::Skip } else { Candidates::All })
    }
}

impl Filter for PodTopologySpread {
    fn filter(&self, cx: &Context<'_>, state: &State, node: NodeView<'_>) -> Verdict {
        let census = cx.snapshot.index::<Census>();
        for limit in &state.limits {
            if node.labels.get(&limit.key).is_none() {
                return Err(Status::unresolvable(UNLABELLED));
            }
            if Some(census.read(&limit.tally).around(node.id())) > limit.ceiling(census) {
                return Err(Status::unschedulable(SKEWED));
            }
        }
        Ok(())
    }

    fn filter_column(&self, cx: &Context<'_>, state: &State, sieve: &mut Sieve<'_>) -> Verdict {
        let census = cx.snapshot.index::<Census>();
        for limit in &state.limits {
            let labelled = cx.snapshot.labels().with_key(&limit.key);
            sieve.reject(Code::Unresolvable, UNLABELLED, |block, _| !labelled.mask(block));
            match limit.ceiling(census) {
                Some(ceiling) => {
                    sieve.reject(Code::Unschedulable, SKEWED, census.read(&limit.tally).above(ceiling));
                }
                None => sieve.reject(Code::Unschedulable, SKEWED, |_, _| Mask::ALL),
            }
        }
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        let census = cx.snapshot.index::<Census>();
        let given = |limit: &Limit| [limit.tally.serial(), limit.ceiling(census).map_or(u64::MAX, u64::from)];
        let dependency = Dependency::domains(state.limits.iter().map(|limit| limit.key.clone()))
            .given(state.limits.iter().flat_map(given));
        // Default constraints come from the pod's Services and controller.
        if cx.pod.shape.spread.is_empty() { dependency.personal() } else { dependency }
    }
}
