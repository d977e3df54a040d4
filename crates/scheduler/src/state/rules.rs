//! Changes of the settings, and of the namespaces and objects that shape the queue tree.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::Name;
use foldhash::HashSet;

use super::State;
use super::brakes::EvictionRateLimiter;
use super::changes::TreeChange;
use super::pods::{Bound, Pending, PodId};
use super::queues::QueueId;
use crate::api::{DeclaredQueue, Reconfiguration, Settings, Tenant};

/// What new settings do to the profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProfileChange {
    None,
    /// They have the same names, and new plugins.
    Plugins,
    /// Other pods may be the loop's to schedule.
    Names,
}

impl State {
    /// Stores what a namespace says about queues. Returns whether that has changed.
    pub(crate) fn set_tenant(&mut self, name: &Name, tenant: Option<&Tenant>) -> bool {
        let tenant =
            tenant.map(Tenant::without_labels).filter(|tenant| *tenant != Tenant::default()).map(Arc::new);
        let tenants = &mut self.ledger.queues.tenants;
        let former = match tenant.clone() {
            Some(tenant) => tenants.insert(name.clone(), tenant),
            None => tenants.remove(name),
        };
        former != tenant
    }

    /// Stores a declared queue or, with `None`, removes it. Returns whether that is a change.
    pub(crate) fn set_declared_queue(&mut self, name: &Name, queue: Option<&Arc<DeclaredQueue>>) -> bool {
        let declared = &mut self.ledger.queues.declared;
        let former = match queue {
            Some(queue) => declared.insert(name.clone(), Arc::clone(queue)),
            None => declared.remove(name),
        };
        former.as_ref() != queue
    }

    /// Takes new settings, and returns what they do to the profiles.
    pub(crate) fn set_settings(&mut self, reconfiguration: Reconfiguration) -> ProfileChange {
        let (settings, engine, fresh) = reconfiguration.into_parts();
        let former = std::mem::replace(&mut self.settings, settings.within_bounds());
        self.gangs.placeholders.request_release(self.now);
        self.bookings.outdate();
        let eviction_brakes =
            |settings: &Settings| (settings.brakes.evictions, settings.brakes.evictions_per_minute);
        if eviction_brakes(&former) != eviction_brakes(&self.settings) {
            self.evictions.rate_limiter = EvictionRateLimiter::default();
        }
        self.outdate_gang_priorities(|_| true);
        self.inference.outdate_all();
        let names = |settings: &Settings| {
            (
                settings.profiles.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>(),
                settings.adopts_all_pods,
            )
        };
        let has_new_names = names(&former) != names(&self.settings);
        let has_new_plugins = !has_same_plugins(&former, &self.settings);
        if has_new_plugins {
            self.snapshot.add_missing_indexes(fresh);
            self.engine = engine;
        } else if has_new_names {
            self.snapshot.mark_all_outdated();
        }
        match (has_new_names, has_new_plugins) {
            (true, _) => ProfileChange::Names,
            (_, true) => ProfileChange::Plugins,
            _ => ProfileChange::None,
        }
    }

    pub(crate) fn stop_forecasts(&mut self) {
        self.settings.forecast_interval = None;
    }

    /// After the scheduler names have changed: readmits the bound pods that have become ours, or another
    /// scheduler's.
    pub(crate) fn readmit_reassigned(&mut self) {
        let has_changed_hands = |bound: &&Bound| {
            self.profile_for(&bound.submission.pod.shape.scheduler_name).is_some()
                != bound.entry.account.is_some()
        };
        let uids: Vec<_> = self
            .pods
            .bound
            .iter()
            .filter(has_changed_hands)
            .map(|bound| bound.submission.pod.uid.clone())
            .collect();
        self.pods.unadmitted.extend(uids);
        self.gangs.touch_all();
    }

    /// Rebuilds the queue trees from the settings, and returns what is wrong with the declared queues.
    pub(crate) fn configure_queues(&mut self) -> Vec<String> {
        self.ledger.queues.configure(&self.settings)
    }

    /// After [`configure_queues`](Self::configure_queues): has every pod's queue checked, and all limits read,
    /// again.
    pub(crate) fn readmit_all(&mut self) {
        self.classify_all();
        self.note_declared_run_time();
        self.readmit_namespaces(|_| true);
        self.ledger.regroup();
        self.ledger.queues.tree_changes.retain(|change| *change == TreeChange::QueuesAddedOrRemoved);
        self.ledger.reread_quotas(|_| true, self.pods.pending.accounts());
        self.update_members();
    }

    /// Once the pods have moved: drops the unused queues, and recomputes the shares.
    pub(crate) fn finish_restructuring(&mut self) {
        self.gangs.review_all();
        self.ledger.queues.prune_all();
        self.ledger.queues.refresh_fully();
        self.ledger.clean_up();
    }

    /// Applies what these namespaces now say to their queues, and has their pods' queues checked again.
    pub(crate) fn follow_tenants(&mut self, namespaces: &BTreeSet<Name>) {
        for name in namespaces {
            self.ledger.queues.follow_tenant(name);
        }
        self.readmit_namespaces(|namespace| namespaces.contains(namespace));
    }

    /// Reads the limits in and below the `changed` queues again, and returns the pending pods that are under them.
    pub(crate) fn reread_limits(&mut self, changed: &HashSet<QueueId>) -> Vec<PodId> {
        // A leaf may have draining queues below it, whose pods count toward its limits.
        let queues = &self.ledger.queues;
        let is_below = |id: &_| queues.lineage(*id).any(|level| changed.contains(&level));
        let affected: HashSet<_> = queues.iter().map(|(id, _)| id).filter(is_below).collect();
        self.ledger.regroup();
        self.ledger.reread_quotas(|queue| affected.contains(&queue), self.pods.pending.accounts());
        let is_affected = |pending: &Pending| {
            pending.entry.application().is_some_and(|id| affected.contains(&self.ledger[id].queue))
        };
        self.pods.pending.iter().filter(|(_, pending)| is_affected(pending)).map(|(id, _)| id).collect()
    }
}

fn has_same_plugins(former: &Settings, present: &Settings) -> bool {
    let (old, new) = (&former.engine, &present.engine);
    (&former.profiles, old.parallelism, old.path, old.extenders.len())
        == (&present.profiles, new.parallelism, new.path, new.extenders.len())
        && old.extenders.iter().zip(&new.extenders).all(|(old, new)| Arc::ptr_eq(old, new))
}
