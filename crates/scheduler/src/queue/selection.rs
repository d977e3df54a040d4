//! What keeps a pod off a node however empty that is: its selectors, and the taints that it does not tolerate.

use std::hash::{Hash, Hasher};

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::RejectingPluginsExt;
use bayplan_framework::model::{Node, Pod, Shape, Taint};
use bayplan_framework::plugin::Events;
use bayplan_framework::profile::Point;

use super::ROOM_EVENTS;
use crate::state::Pending;

/// The filters that a [`Selection`] stands for.
const FILTERS: [&str; 3] = ["NodeAffinity", "TaintToleration", "NodeUnschedulable"];

/// Equal for pods that are kept off the same nodes.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    shape: Shape,
    /// Which of the [`FILTERS`] the pod's profile runs.
    is_run: [bool; 3],
}

impl Selection {
    pub(super) fn of(pending: &Pending) -> Self {
        let mut is_run = [false; 3];
        for (name, _) in pending.profile.plugins_at(Point::Filter) {
            FILTERS.iter().zip(&mut is_run).for_each(|(filter, is_run)| *is_run |= *filter == name);
        }
        Self { shape: pending.pod().shape.clone(), is_run }
    }

    pub(super) fn admits(&self, node: &Node) -> bool {
        let [by_affinity, by_taints, by_cordon] = self.is_run;
        let repels = |taint: &Taint| taint.is_hard() && !taint.is_tolerated_by(&self.shape.tolerations);
        !((by_affinity && !self.shape.node_affinity.admits(node))
            || (by_taints && node.taints.iter().any(repels))
            || (by_cordon && node.unschedulable && repels(&Taint::cordon())))
    }

    fn key(&self) -> impl Eq + Hash {
        let affinity = &self.shape.node_affinity;
        (&affinity.selector, &affinity.required, &self.shape.tolerations, self.is_run)
    }
}

impl PartialEq for Selection {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Selection {}

impl Hash for Selection {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// The changes about which the plugins' hints still have to be asked, for a pod whose wait for room is followed by size.
pub(crate) fn events_beside_room(rejection: &Rejection, pod: &Pod) -> Events {
    let plugins = rejection.rejecting_plugins();
    // Work that no node could ever take has to learn of one that could, however full, so that it can hold room there.
    let followed = if rejection.resolvable().is_empty() {
        Events::empty()
    } else {
        ROOM_EVENTS - plugins.wakes_on_apart_from(&FILTERS, pod)
    };
    plugins.wakes_on() - followed - Events::POD_REMOVED
}
