//! The disruption budgets by what they select, since preemption looks for those of every pod that it considers.

use super::{ObjectChange, Snapshot};
use crate::model::{DisruptionBudget, ObjectKey, Pod, SelectorIndex};

#[derive(Debug, Default)]
pub(super) struct BudgetIndex(SelectorIndex<ObjectKey>);

impl BudgetIndex {
    pub(super) fn follow(&mut self, change: &ObjectChange) {
        let [old, new] =
            [change.before::<DisruptionBudget>(), change.after()].map(|budget| Some(&budget?.selector));
        if old == new {
            return;
        }
        let key = change.key();
        let namespace = Some(&key.namespace).filter(|namespace| !namespace.is_empty());
        if let Some(old) = old {
            self.0.remove(key, namespace, old.requirements());
        }
        if let Some(new) = new {
            self.0.insert(key, namespace, new.requirements());
        }
    }
}

impl Snapshot {
    /// The budgets that evicting `pod` would count against, in no particular order.
    pub(crate) fn budgets_of<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a DisruptionBudget)> {
        let keys = self.budgets.0.candidates(&pod.namespace, &pod.labels);
        keys.filter_map(|key| Some((key, self.object::<DisruptionBudget>(key)?)))
            .filter(|(_, budget)| budget.counts(pod))
    }
}
