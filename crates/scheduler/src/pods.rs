//! What the cluster says about pods. It always wins over what the loop had planned.

use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Pod, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::profile::Profile;
use bayplan_framework::snapshot::PlacedId;

use crate::holds::Patience;
use crate::ledger::Entry;
use crate::line::Band;
use crate::record::{Bound, Pending, Phase, PodId, Stage};
use crate::{Action, Consent, Event, Scheduler, Submission};

impl Scheduler {
    pub(crate) fn update_pod(&mut self, mut submission: Submission) {
        let is_deleted = submission.pod.is_terminating();
        // The watch shows an eviction only some time after it was ordered.
        if let Some(order) = self.evicting.get_mut(&submission.pod.uid) {
            order.is_seen |= is_deleted;
            if !is_deleted {
                Arc::make_mut(&mut submission.pod).lifecycle = Lifecycle::Preempted;
            }
        }
        if is_deleted {
            self.time_grace(&mut submission);
        }
        let (uid, node) = (&submission.pod.uid, submission.pod.node.clone());
        if let Some(node) = node.as_ref().filter(|_| self.settings.is_shadow && self.is_synced())
            && self.pending.id(uid).is_some()
        {
            self.compare_bind(uid, node);
        }
        self.gangs.touch(&submission);
        self.forecast.has_run_times |= submission.max_runtime.is_some();
        let is_guarded =
            submission.gang.is_some() || matches!(submission.consent, Consent::Reluctant | Consent::Refused);
        let key = (is_guarded || self.guarded.contains(uid)).then(|| uid.clone());
        match (self.pending.id(uid), node) {
            (Some(id), Some(node)) => self.confirm(id, submission, node),
            (None, Some(node)) => self.update_bound(submission, node),
            // A pod never leaves its node, so this is an update from before the bind.
            (None, None) if self.bound.contains_key(uid) => return,
            // It can never be bound now, so not even a bind in flight needs its room.
            (_, None) if is_deleted => self.remove_pod(uid),
            (Some(id), None) => self.update_pending(id, submission),
            (None, None) => _ = self.add_pending(submission),
        }
        if let Some(uid) = key {
            _ = if is_guarded { self.guarded.insert(uid) } else { self.guarded.remove(&uid) };
        }
    }

    /// Whether the event only shows a waiting pod's new status, as the watch does for each that the loop reports.
    pub(crate) fn is_echo(&self, event: &Event) -> bool {
        let Event::Pod(new) = event else { return false };
        let old = self.pending.id(&new.pod.uid).map(|id| &self.pending[id].submission);
        new.pod.node.is_none()
            && !new.pod.is_terminating()
            && old.is_some_and(|old| new.belongs_as(old) && new.asks_as(old))
    }

    pub(crate) fn remove_pod(&mut self, uid: &Uid) {
        let was_evicted = self.evicting.remove(uid).is_some();
        self.guarded.remove(uid);
        self.restraint.forget(uid);
        self.placeholders.forget(uid);
        self.borrowers.remove(uid);
        self.strangers.remove(uid);
        self.intake.pods.remove(uid);
        if let Some(id) = self.pending.id(uid) {
            let companion = self.companion_of(id);
            self.withdraw(id);
            self.release_holding_of(id);
            if let Some(other) = companion {
                self.rouse(other);
            }
            self.set_nomination(id, None);
            self.gangs.touch(&self.pending[id].submission);
            self.intake.refused.remove(&id);
            self.intake.agents.remove(&self.pending[id].submission);
            self.ledger.release(&mut self.pending.remove(id).entry);
        } else if let Some(Bound { submission, node, placed, mut entry, since, .. }) =
            self.bound.remove(uid).map(|own| *own)
        {
            self.ledger.record_run(&entry, &node, submission.pod.started.unwrap_or(since), was_evicted);
            self.gangs.touch(&submission);
            if !was_evicted && entry.account.is_some() {
                self.gangs.note_loss(&submission, &node);
            }
            self.snapshot.unplace(placed);
            self.ledger.release(&mut entry);
            self.announce(Change::Pod { node, old: Some(submission.pod), new: None });
        }
    }

    /// Takes a pending pod out of whatever phase it is in.
    pub(crate) fn withdraw(&mut self, id: PodId) {
        match std::mem::take(&mut self.pending[id].phase) {
            Phase::InLine(seat) => {
                // Another member has to hope in its place.
                if self.drop_hopes(id) & self.line.leave(&seat) {
                    self.line.move_to(seat.group, Band::Active);
                }
            }
            Phase::Assumed(assumed) => self.give_up_node(id, *assumed),
            Phase::Moving | Phase::Consulting(..) => {}
        }
    }

    pub(crate) fn profile_for(&self, scheduler_name: &Name) -> Option<&Arc<Profile>> {
        let profiles = self.engine.profiles();
        let own = profiles.iter().find(|profile| profile.name() == scheduler_name);
        own.or(profiles.first().filter(|_| self.settings.adopts_all_pods))
    }

    /// `None` if it is another scheduler's.
    pub(crate) fn add_pending(&mut self, submission: Submission) -> Option<PodId> {
        let pod = Arc::clone(&submission.pod);
        let Some(profile) = self.profile_for(&pod.shape.scheduler_name).cloned() else {
            self.strangers.insert(pod.uid.clone(), submission);
            return None;
        };
        self.strangers.remove(&pod.uid);
        self.gangs.touch(&submission);
        self.intake.agents.insert(&submission);
        let id = self.pending.insert(Pending {
            submission,
            profile,
            entry: Entry::default(),
            refusal: None,
            phase: Phase::Moving,
            first_seen: self.now,
            is_noted: false,
            setbacks: 0,
            last_report: None,
            has_new_estimate: false,
            forecast: None,
            holding: None,
            patience: Patience::default(),
            stand_in: None,
            is_failed: false,
            reply: None,
            was_activated: false,
            timer: None,
        });
        // The nomination was made before a restart, and its victims may still be on their way out.
        if let Some(node) = &pod.nominated_node {
            self.snapshot.nominate(Arc::clone(&pod), node);
        }
        self.intake.pods.insert(pod.uid.clone());
        Some(id)
    }

    pub(crate) fn update_pending(&mut self, id: PodId, mut new: Submission) {
        let old = self.pending[id].submission.clone();
        if new.pod.nominated_node != old.pod.nominated_node {
            Arc::make_mut(&mut new.pod).nominated_node.clone_from(&old.pod.nominated_node);
        }
        let pod = Arc::clone(&new.pod);
        let is_moved = !new.belongs_as(&old);
        self.intake.agents.remove(&old);
        self.intake.agents.insert(&new);
        if let Some(assumed) = self.pending.assumed(id) {
            assumed.is_queue_in_doubt |= is_moved;
            let (placed, node) = (assumed.placed, assumed.node.clone());
            self.pending[id].submission = new;
            return self.replace_placed(placed, node, old.pod, pod);
        }
        if is_moved || pod.shape.scheduler_name != old.pod.shape.scheduler_name {
            let has_new_queue = new.under(&self.settings).queue != old.under(&self.settings).queue;
            if let Some(application) = self.pending[id].entry.application().filter(|_| has_new_queue) {
                self.ledger.unpin_if_waiting(application);
            }
            self.intake.agents.remove(&new);
            self.remove_pod(&pod.uid);
            self.add_pending(new);
            return;
        }
        if new.asks_as(&old) {
            self.pending[id].submission = new;
            return;
        }
        self.withdraw(id);
        self.release_holding_of(id);
        self.set_nomination(id, None);
        let pending = &mut self.pending[id];
        (pending.submission, pending.reply) = (new, None);
        self.ledger.resize(&mut pending.entry, &pod);
        if let Some(node) = &pod.nominated_node {
            self.snapshot.nominate(Arc::clone(&pod), node);
        }
        if !self.intake.pods.contains(&pod.uid) {
            self.enqueue(id);
        }
    }

    /// A pending pod is bound: by the loop, as a rule, but possibly elsewhere by someone else.
    fn confirm(&mut self, id: PodId, submission: Submission, node: Name) {
        let pod = Arc::clone(&submission.pod);
        let held = self.pending.assumed(id).filter(|assumed| assumed.node == node).and_then(|assumed| {
            let is_announced = matches!(assumed.stage, Stage::Confirming);
            (!matches!(assumed.stage, Stage::Permit(..))).then_some((assumed.placed, is_announced))
        });
        let Some((placed, is_announced)) = held else {
            self.remove_pod(&pod.uid);
            return self.update_bound(submission, node);
        };
        let Pending { submission: old, mut entry, .. } = self.pending.remove(id);
        self.intake.pods.remove(&pod.uid);
        self.intake.agents.remove(&old);
        // Its profile may have been dropped while its bind was out.
        self.intake
            .pods
            .extend(self.profile_for(&pod.shape.scheduler_name).is_none().then(|| pod.uid.clone()));
        self.totals.assumed -= 1;
        if !is_announced {
            self.ledger.bind(&mut entry, &pod, &node);
            self.actions.push(Action::Scheduled { pod: Arc::clone(&pod), node: node.clone() });
        }
        self.bound.insert(
            pod.uid.clone(),
            Box::new(Bound {
                submission: old,
                node: node.clone(),
                placed,
                entry,
                since: self.now,
                is_own_choice: true,
            }),
        );
        self.update_bound(submission, node);
    }

    pub(crate) fn update_bound(&mut self, submission: Submission, node: Name) {
        let pod = Arc::clone(&submission.pod);
        match self.bound.get_mut(&pod.uid) {
            Some(bound) if bound.node == node => {
                let (old, placed) = (std::mem::replace(&mut bound.submission, submission), bound.placed);
                return self.replace_placed(placed, node, old.pod, pod);
            }
            Some(_) => self.remove_pod(&pod.uid),
            None => _ = self.strangers.remove(&pod.uid),
        }
        self.placeholders.note(&submission, self.now);
        let (placed, entry) = (self.snapshot.place(Arc::clone(&pod), &node), Entry::default());
        self.bound.insert(
            pod.uid.clone(),
            Box::new(Bound {
                submission,
                node: node.clone(),
                placed,
                entry,
                since: self.now,
                is_own_choice: false,
            }),
        );
        self.intake.pods.insert(pod.uid.clone());
        self.announce(Change::Pod { node, old: None, new: Some(pod) });
    }

    /// Brings the books up to date with a pod that is on `node`, after a change to either.
    pub(crate) fn locate(&mut self, uid: &Uid, node: &Name) {
        if let Some(Bound { entry, submission, .. }) = self.bound.get_mut(uid).map(Box::as_mut) {
            // One that is yet to be admitted would pass for another scheduler's.
            if !entry.is_empty() || !self.intake.pods.contains(uid) {
                self.ledger.locate(entry, &submission.pod, node);
            }
        } else if let Some(id) = self.pending.id(uid)
            && let Pending { entry, submission, phase: Phase::Assumed(_), .. } = &mut self.pending[id]
        {
            self.ledger.locate(entry, &submission.pod, node);
        }
    }

    /// Changes the loop's own copy of a pod that is on a node.
    pub(crate) fn set_lifecycle(&mut self, uid: &Uid, lifecycle: Lifecycle) {
        let (pod, placed, node) = if let Some(bound) = self.bound.get_mut(uid) {
            (&mut bound.submission.pod, bound.placed, bound.node.clone())
        } else if let Some(id) = self.pending.id(uid)
            && let Pending { submission, phase: Phase::Assumed(assumed), .. } = &mut self.pending[id]
        {
            (&mut submission.pod, assumed.placed, assumed.node.clone())
        } else {
            return;
        };
        let old = Arc::clone(pod);
        Arc::make_mut(pod).lifecycle = lifecycle;
        let new = Arc::clone(pod);
        self.replace_placed(placed, node, old, new);
        self.touch_member(uid);
    }

    pub(crate) fn touch_member(&mut self, uid: &Uid) {
        let pending = self.pending.id(uid).map(|id| &self.pending[id].submission);
        if let Some(submission) = pending.or_else(|| Some(&self.bound.get(uid)?.submission)) {
            self.gangs.touch(submission);
        }
    }

    fn replace_placed(&mut self, placed: PlacedId, node: Name, old: Arc<Pod>, new: Arc<Pod>) {
        if self.snapshot.replace(placed, Arc::clone(&new)) {
            self.locate(&new.uid, &node);
            self.announce(Change::Pod { node, old: Some(old), new: Some(new) });
        }
    }
}
