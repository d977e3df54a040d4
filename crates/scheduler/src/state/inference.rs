//! Gives the pods that state no gang the one that their owner implies.
//!
//! Pods and owners come on separate channels. The loop's copy of each pod carries the result, and is replaced when the
//! owner comes, changes or goes, so gangs need know nothing of owners.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::model::{Labels, Name, Uid};
use foldhash::HashMap;

use super::State;
use super::gangs::EndedMember;
use super::pods::Phase;
use crate::api::{Membership, Owner, OwnerKey, OwnerLink, Submission};

/// The owners, and what their pods have said.
#[derive(Debug, Default)]
pub(super) struct Inference {
    /// The kinds whose objects the loop is told of.
    kinds: BTreeSet<Name>,
    owners: HashMap<OwnerKey, Arc<Owner>>,
    stated: HashMap<Uid, Stated>,
    pods_by_owner: BTreeMap<OwnerKey, BTreeSet<Uid>>,
    /// The owners whose pods may belong in another gang by now.
    outdated: BTreeSet<OwnerKey>,
}

/// What a pod with an owner came with.
#[derive(Debug)]
struct Stated {
    membership: Arc<Membership>,
    scheduler_name: Name,
    /// Once it has finished, its labels and whether it succeeded.
    end: Option<(Labels, bool)>,
    /// Whether it was last found to lack an owner that may yet come.
    lacks_owner: bool,
}

impl Stated {
    fn link(&self) -> Option<&OwnerLink> {
        self.membership.owner.as_deref()
    }
}

impl Inference {
    pub(super) fn forget(&mut self, pod: &Uid) {
        if self.stated.is_empty() {
            return;
        }
        if let Some(link) = self.stated.remove(pod).as_ref().and_then(Stated::link)
            && let Some(pods) = self.pods_by_owner.get_mut(&link.owner)
            && pods.remove(pod)
            && pods.is_empty()
        {
            self.pods_by_owner.remove(&link.owner);
        }
    }

    pub(super) fn outdate_all(&mut self) {
        self.outdated.extend(self.pods_by_owner.keys().cloned());
    }

    /// The owner that a pod lacks, if that may yet come.
    pub(super) fn missing_owner(&self, pod: &Uid) -> Option<&OwnerKey> {
        Some(&self.stated.get(pod).filter(|stated| stated.lacks_owner)?.link()?.owner)
    }
}

impl State {
    /// Sets an owner or, with `None`, removes it.
    pub(crate) fn set_owner(&mut self, key: OwnerKey, owner: Option<&Arc<Owner>>) {
        let owners = &mut self.inference.owners;
        let former = match owner {
            Some(owner) => owners.insert(key.clone(), Arc::clone(owner)),
            None => owners.remove(&key),
        };
        if former.as_ref() != owner && self.inference.pods_by_owner.contains_key(&key) {
            self.inference.outdated.insert(key);
        }
    }

    /// Sets whether the loop is told of the owners of a kind.
    pub(crate) fn set_owner_kind(&mut self, kind: Name, is_followed: bool) {
        let kinds = &mut self.inference.kinds;
        if if is_followed { kinds.insert(kind) } else { kinds.remove(&kind) } {
            self.inference.outdate_all();
        }
    }

    /// The gang of a pod that has come from the cluster with `membership`. One that has finished has an `end`: its
    /// labels, and whether it succeeded.
    pub(crate) fn infer_gang(
        &mut self,
        pod: &Uid,
        membership: Option<Arc<Membership>>,
        scheduler_name: &Name,
        end: Option<(Labels, bool)>,
    ) -> Option<Arc<Membership>> {
        let was_lacking = self.inference.missing_owner(pod).is_some();
        self.inference.forget(pod);
        let membership = membership?;
        let Some(link) = &membership.owner else { return Some(membership) };
        self.inference.pods_by_owner.entry(link.owner.clone()).or_default().insert(pod.clone());
        let scheduler_name = scheduler_name.clone();
        let stated = Stated { membership, scheduler_name, end, lacks_owner: was_lacking };
        self.inference.stated.insert(pod.clone(), stated);
        self.follow_owner(pod)
    }

    /// Copies of the live pods whose gang has changed with their owner or the settings.
    pub(crate) fn take_reinferred(&mut self) -> Vec<Submission> {
        let mut changed = Vec::new();
        while let Some(key) = self.inference.outdated.pop_first() {
            for pod in self.inference.pods_by_owner.get(&key).cloned().unwrap_or_default() {
                let gang = self.follow_owner(&pod);
                if let Some(Stated { scheduler_name, end: Some((labels, has_succeeded)), .. }) =
                    self.inference.stated.get(&pod)
                {
                    let end = gang.map(|membership| EndedMember {
                        membership,
                        scheduler_name: scheduler_name.clone(),
                        labels: labels.clone(),
                        has_succeeded: *has_succeeded,
                    });
                    self.note_member_end(pod, end);
                } else if let Some(known) = self.submission_of(&pod).or_else(|| self.pods.foreign.get(&pod))
                    && known.gang != gang
                {
                    changed.push(Submission { gang, ..known.clone() });
                }
            }
        }
        changed
    }

    /// Works out the gang of a pod with an owner. A waiting pod that begins or ceases to lack that is admitted again.
    fn follow_owner(&mut self, pod: &Uid) -> Option<Arc<Membership>> {
        let stated = self.inference.stated.get(pod)?;
        let link = stated.link()?;
        // A controller that puts pods in gangs has the last word on its own.
        let is_inferred = self.settings.infers_gangs() && !self.has_gang_controller(&stated.scheduler_name);
        let owner = self.inference.owners.get(&link.owner).filter(|owner| is_inferred && link.is_to(owner));
        let lacks_owner = is_inferred && owner.is_none() && self.inference.kinds.contains(&link.owner.kind);
        let gang = stated.membership.under(owner.map(Arc::as_ref)).map(Arc::new);
        let stated = self.inference.stated.get_mut(pod)?;
        if std::mem::replace(&mut stated.lacks_owner, lacks_owner) != lacks_owner
            && let Some(id) = self.pods.pending.id(pod)
            && !matches!(self.pods.pending[id].phase, Phase::Assumed(_))
        {
            self.pods.unadmitted.insert(pod.clone());
        }
        gang
    }
}
