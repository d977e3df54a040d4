//! The constraints that say `DoNotSchedule`.

use bayplan_framework::model::{Enforcement, Name};
use bayplan_framework::plugin::{
    Candidates, Code, Context, ContextMut, Dependency, Filter, PreFilter, Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::{Mask, NodeView};

use super::{PodTopologySpread, State, scope, track};
use crate::pod_counts::{CounterRef, Grouping, PodCounts};

const SKEWED: &str = "node(s) didn't match pod topology spread constraints";
const UNLABELLED: &str = "node(s) didn't match pod topology spread constraints (missing required label)";

#[derive(Clone)]
pub(super) struct HardConstraint {
    key: Name,
    counter: CounterRef,
    max_skew: u32,
    selects_itself: bool,
    /// How many domains there are; `None` if too few, so that the emptiest counts as empty.
    domains: Option<usize>,
}

impl HardConstraint {
    /// The most pods that a domain may have before this one joins it; `None` if no domain may take it. It is read
    /// from the counter each time, so it is right in a trial too.
    fn max_pods(&self, pod_counts: &PodCounts) -> Option<u32> {
        let lowest = self.domains.map_or(0, |domains| pod_counts.read(&self.counter).lowest(domains));
        lowest.saturating_add(self.max_skew).checked_sub(self.selects_itself.into())
    }
}

impl PreFilter for PodTopologySpread {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut State) -> Result<Candidates, Status> {
        let constraints = self.defaults.constraints(cx.pod, cx.snapshot(), Enforcement::DoNotSchedule);
        for constraint in &constraints {
            let key = constraint.topology_key.clone();
            let keys = constraints.iter().map(|other| other.topology_key.clone()).collect();
            let counter =
                track(cx, constraint, Grouping::Label(key.clone()), scope(cx.pod, constraint, keys));
            let domains = cx.update_index(|pod_counts: &mut PodCounts, snapshot| {
                pod_counts.domains_in_scope(&counter, snapshot)
            });
            state.hard_constraints.push(HardConstraint {
                key,
                counter,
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
        let pod_counts = cx.snapshot.index::<PodCounts>();
        for hard in &state.hard_constraints {
            if node.labels.get(&hard.key).is_none() {
                return Err(Status::unresolvable(UNLABELLED));
            }
            if Some(pod_counts.read(&hard.counter).in_domain_of(node.id())) > hard.max_pods(pod_counts) {
                return Err(Status::unschedulable(SKEWED));
            }
        }
        Ok(())
    }

    fn filter_column(&self, cx: &Context<'_>, state: &State, sieve: &mut Sieve<'_>) -> Verdict {
        let pod_counts = cx.snapshot.index::<PodCounts>();
        for hard in &state.hard_constraints {
            let labelled = cx.snapshot.labels().with_key(&hard.key);
            sieve.reject(Code::Unresolvable, UNLABELLED, |block, _| !labelled.mask(block));
            match hard.max_pods(pod_counts) {
                Some(max_pods) => {
                    sieve.reject(Code::Unschedulable, SKEWED, pod_counts.read(&hard.counter).above(max_pods));
                }
                None => sieve.reject(Code::Unschedulable, SKEWED, |_, _| Mask::ALL),
            }
        }
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        let pod_counts = cx.snapshot.index::<PodCounts>();
        let given = |hard: &HardConstraint| {
            [hard.counter.serial(), hard.max_pods(pod_counts).map_or(u64::MAX, u64::from)]
        };
        let dependency = Dependency::domains(state.hard_constraints.iter().map(|hard| hard.key.clone()))
            .given(state.hard_constraints.iter().flat_map(given));
        // Default constraints come from the pod's Services and controller.
        if cx.pod.shape.spread.is_empty() { dependency.personal() } else { dependency }
    }
}
