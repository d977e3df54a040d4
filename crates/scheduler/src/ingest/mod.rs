//! Takes in events, and does what they leave to do before the next decision.
//!
//! Pods get their queues only once a batch of events is in, and at the start once all namespaces, queues and pods are
//! known. Pods that run go first, then the others by age, so the result does not depend on the order of a list.

mod admission;
mod nodes;
mod objects;
mod settings;

use std::collections::BTreeSet;

use bayplan_framework::model::Name;

use self::admission::{admit_pods, follow_tree, restructure};
use self::nodes::{count_rejection, remove_node, update_node};
use self::objects::{follow_claims, namespace_labels, update_group_claims, update_object};
use self::settings::reconfigure;
use crate::api::{Channel, Done, Event};
use crate::apply::Applier;
use crate::state::{EndedMember, FollowUp};

/// The changes of rules that have arrived, and are yet to be applied.
#[derive(Debug, Default)]
pub(crate) struct Ingest {
    changes: Vec<RuleChange>,
    has_admitted_any: bool,
}

#[derive(Debug, PartialEq, Eq)]
enum RuleChange {
    /// The settings, or a declared queue. Any pod may belong elsewhere now.
    Tree,
    /// What this namespace says about queues.
    Namespace(Name),
}

impl Ingest {
    pub(crate) fn handle(&mut self, apply: &mut Applier<'_>, event: Event) {
        match event {
            Event::Pod(submission) => apply.update_pod(submission),
            Event::PodGone(uid) => {
                apply.state.learn_run_time(&uid);
                apply.end_pod(&uid);
                apply.state.note_member_end(uid, None);
            }
            Event::PodRejected(uid) => {
                count_rejection(apply, &uid);
                apply.end_pod(&uid);
            }
            Event::MemberEnded { pod, membership, scheduler_name, labels, has_succeeded } => {
                apply.state.learn_run_time(&pod);
                apply.end_pod(&pod);
                let end = Some((labels.clone(), has_succeeded));
                let gang = apply.state.infer_gang(&pod, Some(membership), &scheduler_name, end);
                apply.state.note_member_end(
                    pod,
                    gang.map(|membership| EndedMember { membership, scheduler_name, labels, has_succeeded }),
                );
            }
            Event::Done(outcome) => match *outcome.0 {
                Done::Bound(binding, result) => {
                    apply.end_task(binding.task_limit);
                    apply.settle_binding(binding, result);
                }
                Done::Consulted { pod, task_id, task_limit, reply } => {
                    apply.end_task(task_limit);
                    apply.settle_consultation(&pod, task_id, reply);
                }
            },
            Event::EvictionFailed { victim, cause } => apply.eviction_failed(&victim, &cause),
            Event::Node(node) => update_node(apply, node),
            Event::NodeGone(name) => remove_node(apply, &name),
            Event::Object(update) => update_object(apply, update),
            Event::Gang(key, declared) => {
                update_group_claims(apply, &key, declared.as_deref());
                apply.state.declare_gang(&key, declared);
            }
            Event::Domain(name, domain) => {
                if apply.state.declare_domain(name, domain) {
                    apply.scheduling_queue.wake_for_domains(apply.state);
                }
            }
            Event::Owner(key, owner) => apply.state.set_owner(key, owner.as_ref()),
            Event::OwnerKind(kind, is_followed) => apply.state.set_owner_kind(kind, is_followed),
            Event::PriorityClass(name, value) => apply.state.set_priority_class(&name, value),
            Event::GangController(name, is_expected) => {
                self.changes
                    .extend(apply.state.set_gang_controller(name, is_expected).then_some(RuleChange::Tree));
            }
            Event::Namespace(name, tenant) => {
                update_object(apply, namespace_labels(&name, tenant.as_deref()));
                self.changes.extend(
                    apply.state.set_tenant(&name, tenant.as_deref()).then_some(RuleChange::Namespace(name)),
                );
            }
            Event::Queue(name, queue) => {
                if apply.state.set_declared_queue(&name, queue.as_ref()) {
                    self.changes.push(RuleChange::Tree);
                    apply.forget_usage(&name);
                }
            }
            Event::Reconfigure(reconfiguration) => {
                self.changes.push(RuleChange::Tree);
                reconfigure(apply, reconfiguration);
            }
            Event::History(history) => apply.state.adopt_history(history),
            Event::Synced(channel) => {
                apply.state.set_synced(channel, true);
                if apply.state.is_synced() {
                    apply.forget_published();
                    apply.find_holds_again();
                }
            }
            Event::Unsynced(channel) => apply.state.set_synced(channel, false),
            Event::Recheck => {
                for id in apply.state.pending().iter().map(|(id, _)| id).collect::<Vec<_>>() {
                    apply.state.attempts_mut(id).reservation_backoff.paused_until = None;
                }
                apply.scheduling_queue.wake_all();
                apply.forget_published();
                apply.state.refresh_all_shares();
            }
        }
    }

    /// Does all that events and decisions have left to do, so that the next decision sees their whole effect.
    pub(crate) fn settle(&mut self, apply: &mut Applier<'_>) {
        if apply.state.has_synced(Channel::Objects) && apply.state.has_synced(Channel::Pods) {
            follow_claims(apply);
            for pod in apply.state.take_reinferred() {
                apply.change_gang(pod);
            }
            for member in apply.state.take_reprioritized() {
                apply.reshape(member);
            }
            self.follow_rules(apply);
            let is_first =
                apply.state.has_unadmitted() && !std::mem::replace(&mut self.has_admitted_any, true);
            apply.state.update_members();
            while let Some(follow_up) = apply.state.next_follow_up() {
                match follow_up {
                    FollowUp::AdmitPods => admit_pods(apply),
                    FollowUp::Tree(changes) => follow_tree(apply, &changes),
                    FollowUp::ReviewGangs => apply.review_gangs(),
                    FollowUp::ReviewBookings => apply.review_bookings(),
                    FollowUp::AdmitGangs => {
                        apply.state.admit_gangs();
                        apply.review_gangs();
                        // The reviews that a check causes are no reason for another.
                        apply.state.cancel_admission_check();
                    }
                }
            }
            if is_first {
                apply.state.refresh_all_shares();
            }
        }
        apply.settle_accounts();
    }

    fn follow_rules(&mut self, apply: &mut Applier<'_>) {
        let mut namespaces = BTreeSet::new();
        for change in std::mem::take(&mut self.changes) {
            match change {
                RuleChange::Tree => return restructure(apply),
                RuleChange::Namespace(name) => _ = namespaces.insert(name),
            }
        }
        if !namespaces.is_empty() {
            apply.state.follow_tenants(&namespaces);
        }
    }
}
