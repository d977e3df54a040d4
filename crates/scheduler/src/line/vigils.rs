//! The groups that count the room that frees up, in place of asking the plugins.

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

    /// Each with its group, and that one's first member.
    pub(crate) fn vigils(&self) -> impl Iterator<Item = (GroupId, PodId, &Vigil)> {
        self.vigilant.iter().filter_map(|(id, head)| Some((*id, *head, self.groups[id.0].vigil()?)))
    }

    pub(crate) fn vigil_mut(&mut self, group: GroupId) -> Option<&mut Vigil> {
        let Band::Unschedulable(parked) = &mut self.groups[group.0].band else { return None };
        parked.vigil.as_deref_mut()
    }
}
