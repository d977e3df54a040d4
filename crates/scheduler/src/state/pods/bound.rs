//! The pods that the cluster says are on nodes.

use std::ops::{Index, Range};
use std::time::SystemTime;

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::PlacedId;
use foldhash::HashMap;

use crate::api::Submission;
use crate::state::ledger::Entry;

#[derive(Debug)]
pub(crate) struct Bound {
    pub(crate) submission: Submission,
    pub(crate) node: Name,
    pub(crate) placed: PlacedId,
    pub(crate) entry: Entry,
    /// When it was first known to be on the node.
    pub(crate) since: SystemTime,
    /// Whether this run of the loop chose the node.
    pub(in crate::state) is_placed_by_loop: bool,
}

impl Bound {
    /// Whether it has come to its node at `time` or later.
    pub(in crate::state) fn is_placed_since(&self, time: SystemTime) -> bool {
        self.since > time || (self.since == time && self.is_placed_by_loop)
    }
}

/// They are kept by their places in the snapshot, so that a look at a node's pods hashes no UID.
#[derive(Debug, Default)]
pub(crate) struct BoundPods {
    /// Boxed, as pending pods are, to keep a table of a million small and to reuse a pending pod's memory.
    by_place: Vec<Option<Box<Bound>>>,
    places: HashMap<Uid, PlacedId>,
}

impl BoundPods {
    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn contains(&self, uid: &Uid) -> bool {
        self.places.contains_key(uid)
    }

    pub(crate) fn get(&self, uid: &Uid) -> Option<&Bound> {
        self.at(*self.places.get(uid)?)
    }

    pub(crate) fn at(&self, placed: PlacedId) -> Option<&Bound> {
        self.by_place.get(placed.index())?.as_deref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Bound> {
        self.by_place.iter().flatten().map(Box::as_ref)
    }

    /// Those in a range of the table. `None` beyond its end.
    pub(crate) fn slice(&self, range: Range<usize>) -> Option<impl Iterator<Item = &Bound>> {
        let rest = self.by_place.get(range.start..).filter(|rest| !rest.is_empty())?;
        Some(rest.iter().take(range.len()).flatten().map(Box::as_ref))
    }

    pub(in crate::state) fn get_mut(&mut self, uid: &Uid) -> Option<&mut Bound> {
        self.by_place[self.places.get(uid)?.index()].as_deref_mut()
    }

    pub(in crate::state) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Bound> {
        self.by_place.iter_mut().flatten().map(Box::as_mut)
    }

    pub(super) fn insert(&mut self, bound: Bound) {
        let index = bound.placed.index();
        if self.by_place.len() <= index {
            self.by_place.resize_with(index + 1, || None);
        }
        self.places.insert(bound.submission.pod.uid.clone(), bound.placed);
        self.by_place[index] = Some(Box::new(bound));
    }

    pub(super) fn remove(&mut self, uid: &Uid) -> Option<Bound> {
        self.by_place[self.places.remove(uid)?.index()].take().map(|bound| *bound)
    }
}

impl Index<&Uid> for BoundPods {
    type Output = Bound;

    fn index(&self, uid: &Uid) -> &Bound {
        self.get(uid).expect("the pod is bound")
    }
}
