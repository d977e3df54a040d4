//! What the shapes of waiting pods have taken from the resolved specs of their claims.
//!
//! A node that joins with devices like the others' changes none of that, and so need not have those pods completed
//! again.

use std::sync::Arc;

use bayplan_resources::Amount;
use foldhash::HashMap;

use super::MOST_RESOLVED_SPECS;
use crate::devices::model::ClaimSpec;
use crate::devices::resolved::ResolvedSpec;

#[derive(Debug, Default)]
pub(super) struct ReliedOn {
    by_spec: HashMap<Arc<ClaimSpec>, Facts>,
    /// Whether pods rely on something that `by_spec` does not show.
    is_incomplete: bool,
}

/// All that completing a pod reads of a [`ResolvedSpec`].
#[derive(Debug)]
pub(super) struct Facts {
    certain: Amount,
    at_most: Amount,
    obstacle: Option<String>,
}

impl Facts {
    pub(super) fn hold_for(&self, resolved: &ResolvedSpec) -> bool {
        (&self.certain, &self.at_most, &self.obstacle)
            == (&resolved.certain, &resolved.at_most, &resolved.obstacle)
    }
}

impl ReliedOn {
    pub(super) fn note(&mut self, resolved: &ResolvedSpec) {
        let ResolvedSpec { spec, certain, at_most, obstacle, .. } = resolved;
        match self.by_spec.get(spec) {
            Some(facts) => self.is_incomplete |= !facts.hold_for(resolved),
            None if self.by_spec.len() >= MOST_RESOLVED_SPECS => self.is_incomplete = true,
            None => {
                let facts =
                    Facts { certain: certain.clone(), at_most: at_most.clone(), obstacle: obstacle.clone() };
                self.by_spec.insert(Arc::clone(spec), facts);
            }
        }
    }

    /// Whether all of it `holds`. It says no without a look if that would cost more than completing the `waiting` pods.
    pub(super) fn all(&self, waiting: usize, mut holds: impl FnMut(&Arc<ClaimSpec>, &Facts) -> bool) -> bool {
        !self.is_incomplete
            && self.by_spec.len() <= waiting
            && self.by_spec.iter().all(|(spec, facts)| holds(spec, facts))
    }
}
