//! What the controller of disruption budgets does: it works out how many disruptions each allows.

use bayplan_framework::model::{LabelSelector, SelectorIndex};

use super::{Admission, Arrival};
use crate::error::ManifestError;
use crate::manifests::{Body, BudgetRule};

/// The pods that one budget covers. Those that are bound at the start count as healthy.
#[derive(Default)]
struct Covered {
    selector: LabelSelector,
    expected: usize,
    healthy: usize,
}

impl Covered {
    fn disruptions_allowed(&self, rule: BudgetRule) -> i32 {
        let needed = match rule {
            BudgetRule::MinAvailable(count) => count.of(self.expected),
            BudgetRule::MaxUnavailable(count) => self.expected.saturating_sub(count.of(self.expected)),
        };
        self.healthy.saturating_sub(needed).try_into().unwrap_or(i32::MAX)
    }
}

impl Admission<'_> {
    /// Passes on the budgets, once all pods are known. One that has a rule gets its status from that.
    pub(super) fn budgets(&mut self) -> Result<(), ManifestError> {
        let budgets = self.manifests.entries.iter().filter_map(|entry| {
            if let Body::Budget(budget, rule) = &entry.body { Some((entry, budget, *rule)) } else { None }
        });
        let (mut all, mut index) = (Vec::new(), SelectorIndex::default());
        for (entry, budget, rule) in budgets.clone() {
            let mut covered = Covered::default();
            if rule.is_some() {
                let selector = self.manifests.converter.selector(budget.spec.selector.as_ref());
                covered.selector = selector.map_err(|invalid| entry.error(invalid.into()))?;
                let namespace = budget.metadata.namespace.as_str().into();
                index.insert(&all.len(), Some(&namespace), covered.selector.requirements());
            }
            all.push(covered);
        }
        let pods = self.admitted.pods.iter();
        let existing = pods.filter(|pod| pod.timing.arrival != Arrival::InTurn && !pod.timing.past.is_over());
        for pod in existing.map(|admitted| &admitted.submission.pod) {
            for position in index.candidates(&pod.namespace, &pod.labels) {
                let covered = &mut all[*position];
                if covered.selector.matches(&pod.labels) {
                    covered.expected += 1;
                    covered.healthy += usize::from(pod.node.is_some());
                }
            }
        }
        for ((entry, budget, rule), covered) in budgets.zip(all) {
            let mut budget = (**budget).clone();
            if let Some(rule) = rule {
                budget.status.disruptions_allowed = covered.disruptions_allowed(rule);
            }
            self.admitted
                .objects
                .push(self.manifests.event(&budget, None).map_err(|refusal| entry.error(refusal))?);
        }
        Ok(())
    }
}
