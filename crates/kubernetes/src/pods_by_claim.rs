//! Which pods name which claims of one kind, whether they wait or run.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use bayplan_framework::model::{Claim, Name, Object, ObjectKey, ObjectKind, Pod, Uid};
use foldhash::HashMap;
use smallvec::SmallVec;

pub(crate) type Keys = SmallVec<[ObjectKey; 1]>;

/// The pod's claims of the kind `T`.
pub(crate) fn claims_of<T: Object>(pod: &Pod) -> impl Iterator<Item = &Claim> {
    pod.claims.iter().filter(|claim| claim.kind == ObjectKind::of::<T>())
}

/// The key of each of the pod's claims of the kind `T`, where it has one, followed by endless `None`s. A pod that the
/// loop has made up has the needs of a pod with claims in its shape, but no claims to zip them with.
pub(crate) fn keys_of<T: Object>(pod: &Pod) -> impl Iterator<Item = Option<ObjectKey>> {
    let key = |claim: &Claim| Some(ObjectKey::new(pod.namespace.clone(), claim.name.clone()?));
    claims_of::<T>(pod).map(key).chain(std::iter::repeat(None))
}

/// The pod that controls a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub(crate) name: Name,
    /// An API server always gives one. A simulation does not, so that a pod which it creates again keeps its claims.
    pub(crate) uid: Option<Uid>,
}

impl Owner {
    pub(crate) fn is(&self, pod: &Pod) -> bool {
        self.name == pod.name && self.uid.as_ref().is_none_or(|uid| *uid == pod.uid)
    }
}

/// Tells one attempt's reservation from another's for the same pod, whose Unreserve may come late.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AttemptId(u64);

impl AttemptId {
    pub(crate) fn next(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    WaitsForUs,
    WaitsForAnother,
    Bound,
}

/// The pods that name one claim. The flags stay set while any does, since clearing one would change a pod's shape, and
/// so lose the room that is held for it.
#[derive(Debug, Default)]
struct Users {
    pods: BTreeSet<Uid>,
    was_shared: bool,
    was_pinned: bool,
    /// The one that was last found to be charged for the claim.
    charged: Option<Uid>,
}

#[derive(Debug, Default)]
pub(crate) struct PodsByClaim {
    by_pod: HashMap<Uid, (Stage, Keys)>,
    by_claim: HashMap<ObjectKey, Users>,
    waiting: BTreeSet<Uid>,
    /// The pods whose shapes are to be completed again.
    pub(crate) outdated: BTreeSet<Uid>,
}

impl PodsByClaim {
    /// Records the pod's stage and claims. Returns the claims that this affects.
    pub(crate) fn update_pod<T: Object>(&mut self, pod: &Pod, is_ours: bool) -> Keys {
        self.update_pod_with::<T>(pod, is_ours, Keys::new())
    }

    /// The same for a pod that has `more` claims than it names.
    pub(crate) fn update_pod_with<T: Object>(&mut self, pod: &Pod, is_ours: bool, more: Keys) -> Keys {
        let stage = match (&pod.node, is_ours) {
            (Some(_), _) => Stage::Bound,
            // A pod never leaves its node, so this is an update from before the bind.
            (None, _) if self.stage(&pod.uid) == Some(Stage::Bound) => return Keys::new(),
            (None, true) => Stage::WaitsForUs,
            (None, false) => Stage::WaitsForAnother,
        };
        let keys: Keys = keys_of::<T>(pod).take(pod.claims.len()).flatten().chain(more).collect();
        if self
            .by_pod
            .get(&pod.uid)
            .map_or(keys.is_empty(), |(known_stage, known)| (*known_stage, known) == (stage, &keys))
        {
            return Keys::new();
        }
        for key in &keys {
            let Users { pods, was_shared, .. } = self.by_claim.entry(key.clone()).or_default();
            if !*was_shared && pods.iter().any(|other| *other != pod.uid) {
                *was_shared = true;
                self.outdated.extend(pods.iter().cloned());
            }
            pods.insert(pod.uid.clone());
        }
        _ = if stage == Stage::Bound {
            self.waiting.remove(&pod.uid)
        } else {
            self.waiting.insert(pod.uid.clone())
        };
        let former = self.by_pod.insert(pod.uid.clone(), (stage, keys.clone())).map(|(_, keys)| keys);
        let dropped: Keys = former.into_iter().flatten().filter(|key| !keys.contains(key)).collect();
        self.unlink(&pod.uid, &dropped);
        keys.into_iter().chain(dropped).collect()
    }

    /// Forgets the pod, and returns its claims.
    pub(crate) fn end(&mut self, pod: &Uid) -> Keys {
        let Some((_, keys)) = self.by_pod.remove(pod) else { return Keys::new() };
        self.waiting.remove(pod);
        self.unlink(pod, &keys);
        keys
    }

    pub(crate) fn stage(&self, pod: &Uid) -> Option<Stage> {
        self.by_pod.get(pod).map(|(stage, _)| *stage)
    }

    pub(crate) fn of(&self, claim: &ObjectKey) -> impl Iterator<Item = &Uid> {
        self.by_claim.get(claim).into_iter().flat_map(|users| &users.pods)
    }

    pub(crate) fn is_shared(&self, claim: &ObjectKey) -> bool {
        self.by_claim.get(claim).is_some_and(|users| users.was_shared)
    }

    /// Records whether a volume is chosen for the claim now, and returns whether one ever was.
    pub(crate) fn note_pin(&mut self, claim: &ObjectKey, is_pinned: bool) -> bool {
        self.by_claim.get_mut(claim).map_or(is_pinned, |users| {
            users.was_pinned |= is_pinned;
            users.was_pinned
        })
    }

    pub(crate) fn outdate(&mut self, claim: &ObjectKey) {
        self.outdated.extend(self.by_claim.get(claim).into_iter().flat_map(|users| &users.pods).cloned());
    }

    /// Records which pod is charged for the claim, and outdates those for which that changes something: two if the
    /// charge passes on, and all if it begins or ends.
    pub(crate) fn note_charged(&mut self, claim: &ObjectKey, charged: Option<&Uid>) {
        let Some(users) = self.by_claim.get_mut(claim).filter(|users| users.charged.as_ref() != charged)
        else {
            return;
        };
        match std::mem::replace(&mut users.charged, charged.cloned()).zip(charged.cloned()) {
            _ if !users.was_shared => {}
            Some((old, new)) => {
                self.outdated.extend([old, new].into_iter().filter(|pod| users.pods.contains(pod)));
            }
            None => self.outdate(claim),
        }
    }

    /// Outdates the pods of a claim that has lost one. If it is charged, one will do to [note](Self::note_charged) to whom.
    pub(crate) fn outdate_remaining(&mut self, claim: &ObjectKey) {
        match self.by_claim.get(claim) {
            Some(Users { pods, charged: Some(_), .. }) => self.outdated.extend(pods.first().cloned()),
            _ => self.outdate(claim),
        }
    }

    pub(crate) fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn outdate_waiting(&mut self) {
        self.outdated.extend(self.waiting.iter().cloned());
    }

    fn unlink(&mut self, pod: &Uid, keys: &[ObjectKey]) {
        for key in keys {
            let Entry::Occupied(mut users) = self.by_claim.entry(key.clone()) else { continue };
            users.get_mut().pods.remove(pod);
            if users.get().pods.is_empty() {
                users.remove();
            }
        }
    }
}
