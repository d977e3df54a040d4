//! What a leader must know before it decides: all that happened before its lease, to objects of every kind.

use std::collections::BTreeMap;

use bayplan_kubernetes::wire::Text;

use super::view::View;
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Change, NodeState, Object};
use crate::environment::Environment;
use crate::replica::ReplicaId;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Pod(u64),
    Node(Text),
    Group(Text),
}

/// The last change of each object that there has been.
#[derive(Default)]
pub(super) struct LastChanges {
    changes: BTreeMap<Key, Change>,
    /// The store's revision when the lease was last taken.
    pub(super) revision: u64,
}

impl Environment {
    pub(crate) fn observe_change(&mut self, change: &Change) {
        let key = match &change.object {
            Object::Pod(pod) => Key::Pod(pod.uid),
            Object::Node(node) => Key::Node(node.metadata.name.clone()),
            Object::Group(group) => Key::Group(group.metadata.name.clone()),
        };
        self.checker.last_changes.changes.insert(key, change.clone());
    }

    pub(super) fn check_view_is_current(&self, replica: ReplicaId) -> CheckResult {
        let (view, last) = (&self.checker.views[&replica], &self.checker.last_changes);
        if !(view.choices.is_empty() && view.victims.is_empty() && self.holds_lease(replica)) {
            return Ok(());
        }
        for pod in self.checker.inherited.iter().map(|uid| self.cluster.last_of(*uid)) {
            let is_there = self.cluster.pods().any(|stored| stored.uid == pod.uid && stored.takes_room());
            let is_known = !is_there || view.bound_since(pod.uid).is_some();
            ensure!(is_known, Invariant::ViewIsCurrent, "{replica} decides without knowing of {pod:#}");
        }
        // Of an object that has changed since, the leader may know any version.
        for change in last.changes.values().filter(|change| change.revision <= last.revision) {
            ensure!(
                self.knows(view, change),
                Invariant::ViewIsCurrent,
                "{replica} decides without knowing of {change}"
            );
        }
        Ok(())
    }

    fn knows(&self, view: &View, Change { object, is_removal, .. }: &Change) -> bool {
        match object {
            Object::Pod(pod) => {
                let is_live = view.pods.get(&pod.uid).is_some_and(|seen| !seen.has_succeeded);
                is_live != (*is_removal || pod.is_finished())
            }
            Object::Node(node) => {
                let name = node.metadata.name.as_str();
                let is_open = (!is_removal).then(|| self.cluster.last_node(name).state == NodeState::Open);
                view.nodes.get(name).map(|seen| seen.is_open) == is_open
            }
            Object::Group(group) => view.groups.contains(group.metadata.name.as_str()) != *is_removal,
        }
    }
}
