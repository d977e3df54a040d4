//! The groups that count the room that frees up, in place of asking the plugins.

use std::sync::Arc;

use bayplan_resources::Amount;

use super::{Band, GroupId, Line};
use crate::record::PodId;
use crate::work::Vigil;

impl Line {
    /// It is dropped unless the group is parked.
    pub(crate) fn set_vigil(&mut self, group: GroupId, vigil: Option<Box<Vigil>>) {
        if vigil.is_some() {
            self.edit(group, |group| {
                if let Band::Unschedulable(parked) = &mut group.band {
                    parked.vigil = vigil;
                }
            });
        }
    }

    pub(crate) fn has_vigils(&self) -> bool {
        !self.vigilant.is_empty()
    }

    /// The vigils for each size, in no particular order. Each comes with its group, and that one's first member.
    pub(crate) fn vigils(
        &self,
    ) -> impl Iterator<Item = (&Amount, impl Iterator<Item = (GroupId, PodId, &Vigil)>)> {
        let describe = |id: &GroupId| Some((*id, self.groups[id.0].head()?.id, self.groups[id.0].vigil()?));
        self.vigilant.iter().map(move |(size, groups)| (&**size, groups.iter().filter_map(describe)))
    }

    pub(super) fn list_vigil(&mut self, size: Arc<Amount>, id: GroupId, is_entry: bool) {
        if is_entry {
            self.vigilant.entry(size).or_default().insert(id);
        } else if self.vigilant.get_mut(&size).is_some_and(|groups| groups.remove(&id) && groups.is_empty()) {
            self.vigilant.remove(&size);
        }
    }

    pub(crate) fn vigil_mut(&mut self, group: GroupId) -> Option<&mut Vigil> {
        let Band::Unschedulable(parked) = &mut self.groups[group.0].band else { return None };
        parked.vigil.as_deref_mut()
    }
}
