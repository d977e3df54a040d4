//! A queue's order among its siblings, as far as the shares decide it.

use bayplan_resources::{Amount, ResourceName, Share};

use super::{QueueId, QueueInfo, Queues};
use crate::state::node_classes::ClassSet;

/// Where a queue would stand once its next work had started.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    /// Lower goes first. The second figure breaks ties.
    pub(crate) rank: [f64; 2],
    /// Whether it would be within its entitlement.
    pub(crate) is_owed: bool,
}

impl Queues {
    /// The standing of a queue whose next work has this `size`, would add `extra` to its use, and could use `classes`.
    pub(crate) fn standing(&self, id: QueueId, size: &Amount, extra: &Amount, classes: ClassSet) -> Standing {
        let QueueInfo { shares, recent, partition_id, .. } = &self[id];
        let after = |name: &ResourceName| shares.used.get(name).saturating_add(extra.get(name));
        let (mut dominant, mut lowest_now) = (None, 1.0_f64);
        for (name, entitled) in shares.entitled.iter().filter(|(name, _)| size.get(name) > 0) {
            dominant = Some(Share::new(after(name), entitled).to_f64().max(dominant.unwrap_or(0.0)));
            lowest_now = lowest_now.min(Share::new(shares.used.get(name), entitled).to_f64());
        }
        let in_flavors = self.flavor_settings(id).filter_map(|(flavor, settings)| {
            let ratio = |(name, guaranteed): (&ResourceName, u128)| {
                Share::new(self.used_in(id, flavor, name).saturating_add(extra.get(name)), guaranteed)
                    .to_f64()
            };
            let ratio = settings
                .guaranteed
                .iter()
                .filter(|(name, _)| size.get(name) > 0)
                .map(ratio)
                .reduce(f64::max)?;
            (ratio <= 1.0 && self[*partition_id].capacity.classes_of(flavor).intersects(classes))
                .then_some(ratio)
        });
        let ratio = dominant.into_iter().chain(in_flavors).reduce(f64::min);
        let is_owed = ratio.is_some_and(|ratio| ratio <= 1.0);
        // A queue with no entitlement counts as above it, by its share of the most that it could have.
        let ratio = ratio.unwrap_or_else(|| {
            let max = |name| self.lineage(id).find_map(|id| self[id].settings.max.get(name));
            let most = |name| max(name).unwrap_or_else(|| self[*partition_id].reference_capacity.get(name));
            let shares =
                shares.used.iter().map(|(name, units)| Share::new(units, most(name)).to_f64().min(1.0));
            1.0_f64.next_up() + shares.fold(0.0, f64::max)
        });
        Standing {
            rank: [if is_owed { ratio } else { ratio + recent.excess }, lowest_now + recent.excess],
            is_owed,
        }
    }
}
