//! Gives the members of a gang the priority and the preemption policy that the gang declares.
//!
//! Some operators put them on the `PodGroup` alone. The loop's copy of each member carries them, so order,
//! preemption and the plugins need know nothing of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::internal::Interner;
use bayplan_framework::model::{Name, Pod, PodSpec, PreemptionPolicy, Uid};
use foldhash::HashMap;

use super::GangId;
use super::members::MemberState;
use crate::api::{DeclaredGang, GangKey, Submission};
use crate::state::State;

/// The highest priority below the system classes. No quota limits which class a gang names, so it raises no
/// member above this.
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

/// A gang's priority, if it has one, and its preemption policy.
type GangPriority = (Option<i32>, PreemptionPolicy);

/// The priority classes, and the pods whose priority a gang has replaced.
#[derive(Debug, Default)]
pub(crate) struct Priorities {
    classes: HashMap<Name, i32>,
    /// The original priority and policy of each pod that has its gang's instead.
    stated: HashMap<Uid, (i32, PreemptionPolicy)>,
    /// The gangs whose members may have another priority by now.
    outdated: BTreeSet<GangKey>,
}

impl Priorities {
    pub(in crate::state) fn forget(&mut self, pod: &Uid) {
        if !self.stated.is_empty() {
            self.stated.remove(pod);
        }
    }

    pub(super) fn outdate(&mut self, gang: &GangKey) {
        self.outdated.insert(gang.clone());
    }

    /// Gives a pod what its gang declares, and otherwise its own. Returns whether that is a change.
    fn set(&mut self, pod: &mut Arc<Pod>, (priority, policy): GangPriority, shapes: &Interner) -> bool {
        let current = (pod.shape.priority, pod.shape.preemption_policy);
        let stated @ (own_priority, own_policy) = self.stated.remove(&pod.uid).unwrap_or(current);
        let highest = own_priority.max(HIGHEST_USER_PRIORITY);
        let new = (
            priority.map_or(own_priority, |priority| priority.min(highest)),
            if policy == PreemptionPolicy::Never { policy } else { own_policy },
        );
        self.stated.extend((new != stated).then(|| (pod.uid.clone(), stated)));
        let is_change = new != current;
        if is_change {
            let mut spec = PodSpec::clone(&pod.shape);
            (spec.priority, spec.preemption_policy) = new;
            Arc::make_mut(pod).shape = shapes.shape(spec);
        }
        is_change
    }
}

impl State {
    pub(crate) fn set_priority_class(&mut self, name: &Name, value: Option<i32>) {
        let classes = &mut self.gangs.priorities.classes;
        let former = match value {
            Some(value) => classes.insert(name.clone(), value),
            None => classes.remove(name),
        };
        if former != value {
            self.outdate_gang_priorities(|declared| declared.priority_class.as_ref() == Some(name));
        }
    }

    /// Has the members' priorities recomputed in the gangs whose declaration `is_affected` accepts.
    pub(in crate::state) fn outdate_gang_priorities(&mut self, is_affected: impl Fn(&DeclaredGang) -> bool) {
        for (_, gang) in &self.gangs.all {
            if gang.declared.as_deref().is_some_and(&is_affected) {
                self.gangs.priorities.outdate(&gang.key);
            }
        }
    }

    /// Gives a pod that has just come from the cluster the priority of its gang.
    pub(in crate::state) fn apply_gang_priority(&mut self, submission: &mut Submission) {
        self.gangs.priorities.forget(&submission.pod.uid);
        let is_ours = |_: &GangId| self.profile_for(&submission.pod.shape.scheduler_name).is_some();
        if let Some(priority) = self.gangs.of(submission).filter(is_ours).map(|gang| self.priority_of(gang)) {
            self.gangs.priorities.set(&mut submission.pod, priority, &self.pods.with_claims.shapes);
        }
    }

    /// Copies of the members whose priority has changed, with the new priority.
    pub(crate) fn take_reprioritized(&mut self) -> Vec<Submission> {
        let mut changed = Vec::new();
        while let Some(key) = self.gangs.priorities.outdated.pop_first() {
            self.update_members();
            let Some(gang) = self.gangs.ids.get(&key).copied() else { continue };
            let priority = self.priority_of(gang);
            for uid in self.gangs[gang].members.uids(MemberState::LIVE).cloned().collect::<Vec<_>>() {
                let Some(mut submission) = self.submission_of(&uid).cloned() else { continue };
                if self.gangs.priorities.set(&mut submission.pod, priority, &self.pods.with_claims.shapes) {
                    changed.push(submission);
                }
            }
        }
        changed
    }

    fn priority_of(&self, gang: GangId) -> GangPriority {
        let Some(declared) = &self.gangs[gang].declared else { return GangPriority::default() };
        let of_class = || self.gangs.priorities.classes.get(declared.priority_class.as_ref()?).copied();
        let priority = declared.priority.or_else(of_class).filter(|_| self.settings.gangs.priority_classes);
        (priority, declared.preemption_policy)
    }
}
