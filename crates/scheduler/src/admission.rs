//! Gives pods their queues.
//!
//! That waits until a batch of events is in, and at the start until all namespaces, queues and pods are known.
//! Pods that run go first, then the others by age, so the result does not depend on the order of a list.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::model::{Name, Namespace, ObjectKey, ObjectKind, ObjectUpdate, Uid};
use foldhash::HashSet;

use crate::agents::WaitingAgents;
use crate::line::{Rung, Sleeper};
use crate::record::{Pending, Phase, PodId};
use crate::{Channel, DeclaredQueue, Scheduler, Tenant};

/// What is to be looked at before the next decision.
#[derive(Debug, Default)]
pub(crate) struct Intake {
    /// The pods that are new, or whose queue is in doubt.
    pub(crate) pods: HashSet<Uid>,
    /// The waiting pods that no queue takes.
    pub(crate) refused: BTreeSet<PodId>,
    /// The namespaces that have changed what they say about queues.
    tenants: BTreeSet<Name>,
    pub(crate) has_new_rules: bool,
    pub(crate) agents: WaitingAgents,
    has_begun: bool,
}

impl Scheduler {
    pub(crate) fn update_tenant(&mut self, name: Name, tenant: Option<Arc<Tenant>>) {
        let key = ObjectKey::global(name.clone());
        let update = tenant.as_ref().map_or(
            ObjectUpdate::remove(ObjectKind::of::<Namespace>(), key.clone()),
            |tenant| {
                let mut namespace = Namespace::default();
                namespace.labels = tenant.labels.clone();
                ObjectUpdate::set(key, namespace)
            },
        );
        self.update_object(update);

        let tenant =
            tenant.map(|own| own.without_labels()).filter(|own| *own != Tenant::default()).map(Arc::new);
        let tenants = &mut self.ledger.queues.tenants;
        if tenants.get(&name) != tenant.as_ref() {
            _ = match tenant {
                Some(tenant) => tenants.insert(name.clone(), tenant),
                None => tenants.remove(&name),
            };
            self.intake.tenants.insert(name);
        }
    }

    pub(crate) fn declare_queue(&mut self, name: Name, queue: Option<Arc<DeclaredQueue>>) {
        let declared = &mut self.ledger.queues.declared;
        if declared.get(&name) != queue.as_ref() {
            self.intake.has_new_rules = true;
            self.services.forget_usage(&name);
            _ = match queue {
                Some(queue) => declared.insert(name, queue),
                None => declared.remove(&name),
            };
        }
    }

    /// Does all that the events so far have left to do, so that the next decision sees their whole effect.
    pub(crate) fn settle(&mut self) {
        if self.has_synced(Channel::Objects) && self.has_synced(Channel::Pods) {
            self.follow_claims();
            self.follow_gang_priorities();
            if std::mem::take(&mut self.intake.has_new_rules) {
                self.restructure();
            }
            self.follow_tenants();
            let is_first =
                !self.intake.pods.is_empty() && !std::mem::replace(&mut self.intake.has_begun, true);
            self.enrol_touched();
            while self.admit_pods() | self.follow_queues() | self.follow_gangs() || self.check_entrance() {}
            if is_first {
                self.ledger.queues.refresh_fully();
            }
        }
        if !self.ledger.eased.is_empty() {
            self.ease_limits();
        }
        self.ledger.started.drain(..).for_each(|application| self.line.uncap(application));
        self.call_aspirants();
        if self.ledger.queues.next_refresh().is_some_and(|due| due <= self.now) {
            self.line.note_progress();
        }
        self.ledger.queues.refresh();
        if !self.ledger.queues.news.moved.is_empty() {
            self.doubt_hopefuls();
        }
        let news = &mut self.ledger.queues.news;
        let moved =
            news.moved.drain(..).map(Rung::Queue).chain(self.ledger.moved.drain(..).map(Rung::Application));
        self.line.reorder(moved, std::mem::take(&mut news.has_all_moved));
    }

    /// Wakes the groups that the limits under which room has come free have room for.
    fn ease_limits(&mut self) {
        self.doubt_entrance();
        let mut eased = std::mem::take(&mut self.ledger.eased);
        let mut seen = HashSet::default();
        eased.retain(|quota| seen.insert(*quota));
        for quota in eased {
            let holder = |sleeper, head| {
                let mut work = self.single(head)?;
                let passable = self.passable(&work);
                work.passed = passable.yielding.into_iter().chain(passable.lending).collect();
                if matches!(sleeper, Sleeper::Herd(_)) {
                    // Others in the herd may pass a reservation that its spokesman may not.
                    work.passed.retain(|id| !self.holds.reservations.contains(id));
                    work.passed.extend(&self.holds.reservations);
                }
                Some(self.ledger.breach(&self.ask_of(&work)?)?.quota.id())
            };
            let eased = self.line.held_by(quota).filter(|(own, head)| holder(*own, *head) != Some(quota));
            for sleeper in eased.map(|(sleeper, _)| sleeper).collect::<Vec<_>>() {
                self.line.wake_sleeper(sleeper, self.now);
            }
        }
    }

    /// Goes on as if the loop had been started with the present settings and declared queues.
    fn restructure(&mut self) {
        let problems = self.ledger.queues.configure(&self.settings);
        self.services.note_queue_problems(problems, self.now);
        self.reroute_nodes();
        self.intake.tenants.clear();
        self.reconsider(|_| true);
        self.ledger.regroup();
        self.ledger.queues.news.redefined.clear();
        self.ledger.reread_quotas(|_| true, self.pending.accounts());
        self.enrol_touched();
        self.admit_pods();
        self.review_reservations();
        self.gangs.start_over();
        self.ledger.queues.prune_all();
        self.ledger.queues.refresh_fully();
        self.ledger.clean_up();
    }

    fn follow_tenants(&mut self) {
        let tenants = std::mem::take(&mut self.intake.tenants);
        if !tenants.is_empty() {
            for name in &tenants {
                self.ledger.queues.follow_tenant(name);
            }
            self.reconsider(|namespace| tenants.contains(namespace));
        }
    }

    /// Puts the queues of the pods of some namespaces in doubt. A pod that runs keeps a proper one.
    fn reconsider(&mut self, is_affected: impl Fn(&Name) -> bool) {
        self.ledger.reconsider_applications(&is_affected);
        let assumed = self.pending.iter().filter(|(_, own)| matches!(own.phase, Phase::Assumed(_)));
        let mut claimants: Vec<_> = (self.bound.values().map(|own| (&own.entry, &own.submission)))
            .chain(assumed.map(|(_, own)| (&own.entry, &own.submission)))
            .filter_map(|(entry, submission)| Some((entry.application()?, submission)))
            .filter(|(id, own)| is_affected(&own.pod.namespace) && self.ledger.is_left_over(*id))
            .filter(|(_, own)| self.profile_for(&own.pod.shape.scheduler_name).is_some())
            .collect();
        claimants.sort_unstable_by_key(|(_, own)| (own.pod.created, &own.pod.uid));
        for (id, submission) in claimants {
            self.ledger.renew_claim(id, &submission.under(&self.settings));
        }
        let provisional = self
            .bound
            .values()
            .filter(|own| own.entry.account.as_ref().is_some_and(|own| own.is_provisional));
        let pods =
            self.pending.iter().map(|(_, own)| own.pod()).chain(provisional.map(|own| &own.submission.pod));
        self.intake.pods.extend(pods.filter(|pod| is_affected(&pod.namespace)).map(|pod| pod.uid.clone()));
    }

    /// Acts on what admitting pods has done to the queues. Returns whether more pods are to be admitted.
    fn follow_queues(&mut self) -> bool {
        let news = &mut self.ledger.queues.news;
        if std::mem::take(&mut news.has_new_outline) {
            self.intake.pods.extend(self.intake.refused.iter().map(|id| self.pending[*id].pod().uid.clone()));
        }
        if !news.redefined.is_empty() {
            let changed: HashSet<_> = news.redefined.drain(..).collect();
            // A leaf may have queues that drain below it, whose pods count toward its limits.
            let queues = &self.ledger.queues;
            let is_below = |id: &_| queues.lineage(*id).any(|own| changed.contains(&own));
            let redefined: HashSet<_> = queues.iter().map(|(id, _)| id).filter(is_below).collect();
            self.ledger.regroup();
            self.ledger.reread_quotas(|queue| redefined.contains(&queue), self.pending.accounts());
            let is_affected = |own: &Pending| {
                own.entry.application().is_some_and(|id| redefined.contains(&self.ledger[id].queue))
            };
            let seated = self
                .pending
                .iter()
                .filter(|(_, own)| matches!(own.phase, Phase::InLine(_)) && is_affected(own));
            let seated: Vec<_> = seated.map(|(id, _)| id).collect();
            for id in &seated {
                self.withdraw(*id);
            }
            for id in seated {
                self.enqueue(id);
            }
        }
        !self.intake.pods.is_empty()
    }

    /// Returns whether there were any.
    fn admit_pods(&mut self) -> bool {
        if self.intake.pods.is_empty() {
            return false;
        }
        let (mut bound, mut waiting) = (Vec::new(), Vec::new());
        for uid in std::mem::take(&mut self.intake.pods) {
            if let Some(id) = self.pending.id(&uid) {
                waiting.push(id);
            } else if let Some(own) = self.bound.get(&uid) {
                // One whose charge is on record fixes its application's queue, if any does.
                bound.push((own.submission.charge.is_none(), own.submission.pod.created, uid));
            }
        }
        bound.sort_unstable();
        for (.., uid) in bound {
            let is_ours = self.profile_for(&self.bound[&uid].submission.pod.shape.scheduler_name).is_some();
            if let Some(own) = self.bound.get_mut(&uid) {
                if own.entry.is_empty() {
                    self.snapshot.note_pod(&own.submission.pod);
                }
                let submission = own.submission.under(&self.settings);
                let submission =
                    self.ledger.with_partition(self.gangs.with_queue(&submission, &self.ledger.queues));
                self.ledger.admit_bound(&mut own.entry, &submission, &own.node, is_ours);
            }
        }
        waiting.sort_unstable_by_key(|id| {
            let pod = self.pending[*id].pod();
            (pod.created, &pod.name, &pod.namespace, *id)
        });
        waiting.retain(|id| {
            let assumed = self.pending.assumed(*id);
            assumed.map(|assumed| assumed.is_queue_in_doubt = true).is_none()
        });
        // All leave before any returns, so that none finds its twins still parked under the old rules.
        for id in &waiting {
            self.withdraw(*id);
        }
        for id in waiting {
            self.admit(id);
        }
        true
    }

    pub(crate) fn admit(&mut self, id: PodId) {
        if self.profile_for(&self.pending[id].pod().shape.scheduler_name).is_none() {
            // Its profile was dropped while its bind was out.
            let submission = self.pending[id].submission.clone();
            self.remove_pod(&submission.pod.uid);
            return self.update_pod(submission);
        }
        let pending = &mut self.pending[id];
        let former = pending.entry.application();
        let submission = pending.submission.under(&self.settings);
        let submission = self.ledger.with_partition(self.gangs.with_queue(&submission, &self.ledger.queues));
        pending.refusal =
            self.ledger.admit(&mut pending.entry, &submission).err().map(|own| own.to_string().into());
        _ = if pending.refusal.is_some() {
            self.intake.refused.insert(id)
        } else {
            self.intake.refused.remove(&id)
        };
        if former.is_some() && former != pending.entry.application() {
            self.release_holding_of(id);
            self.set_nomination(id, None);
        }
        self.enqueue(id);
    }
}
