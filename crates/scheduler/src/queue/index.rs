//! Keeps the scheduling queue's indexes in step with its classes. Every change to a class goes through `edit`.

use std::sync::Arc;

use bayplan_framework::engine::RejectingPlugins;
use bayplan_framework::internal::{ExtenderSet, RejectingPluginsExt};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;

use super::class::{Blocker, ClassKind, EquivalenceClass, SubQueue};
use super::keys::OrderScope;
use super::order::OrderNode;
use super::wake_groups::WakeTarget;
use super::{ClassId, Lane, Precedence, SchedulingQueue, WakeBy};

impl SchedulingQueue {
    /// Changes a class, and keeps every index that lists it in step.
    pub(super) fn edit<T>(&mut self, id: ClassId, edit: impl FnOnce(&mut EquivalenceClass) -> T) -> T {
        let wake_group = self.classes[id.0].wake_group();
        self.list(id, false);
        let class = &mut self.classes[id.0];
        let result = edit(class);
        class.is_told_of_limit &=
            matches!(class.sub_queue, SubQueue::Active | SubQueue::Blocked(Blocker::Limit(..)));
        self.list(id, true);
        if let Some(wake_group) = wake_group {
            self.remove_group_if_empty(wake_group);
        }
        result
    }

    /// Adds a class to the indexes, or removes it from them.
    fn list(&mut self, id: ClassId, is_listed: bool) {
        let class = &self.classes[id.0];
        let Some(head) = class.head() else { return };
        let (count, is_backing_off) = match &class.sub_queue {
            SubQueue::Active => (&mut self.counts.active, Some(false)),
            SubQueue::Backoff(backoff) => (&mut self.counts.backoff, (!backoff.is_strict).then_some(true)),
            SubQueue::Unschedulable(_) => (&mut self.counts.unschedulable, None),
            SubQueue::Blocked(_) => (&mut self.counts.blocked, None),
            SubQueue::Gated { .. } => (&mut self.counts.gated, None),
        };
        *count = if is_listed { *count + class.len() } else { *count - class.len() };
        if let Some((is_backing_off, scope)) = is_backing_off.zip(class.scope.as_ref()) {
            let precedence = match scope.terms.precedence() {
                Precedence::Urgent | Precedence::Usual if is_backing_off => Precedence::BackingOff,
                precedence => precedence,
            };
            let order = self.lanes.entry(Lane { precedence, extenders: class.extenders }).or_default();
            let is_active_gang = matches!(class.kind, ClassKind::Gang(_))
                && !is_backing_off
                && class.extenders == ExtenderSet::NONE;
            for order in [order].into_iter().chain(is_active_gang.then_some(&mut self.active_gangs)) {
                if is_listed {
                    order.insert(scope.order_node, head);
                } else {
                    order.remove(scope.order_node, head);
                }
            }
        }
        if let (SubQueue::Blocked(Blocker::Limit(..)), Some(application)) =
            (&class.sub_queue, class.scope.as_ref().and_then(OrderScope::capped))
        {
            _ = if is_listed {
                self.capped.insert((application, id))
            } else {
                self.capped.remove(&(application, id))
            };
        }
        if let Some(order_node @ OrderNode::Cost(..)) = class.scope.as_ref().map(|scope| scope.order_node) {
            self.cost_nodes.list(order_node, is_listed);
        }
        if class.is_counted() {
            self.counted.list(id, class, is_listed);
        }
        if let Some(queue) = class.strict_queue() {
            let heads = &mut self.strict_queues.entry(queue).or_default().heads;
            _ = if is_listed { heads.insert(head.clone(), id) } else { heads.remove(head) };
            self.changed_strict_queues.insert(queue);
        }
        if let Some(due) = class.deadline() {
            _ = if is_listed { self.timers.insert((due, id)) } else { self.timers.remove(&(due, id)) };
        }
        match class.wake_group() {
            Some(wake_group) => self.list_in_wake_group(wake_group, id, is_listed),
            None => self.list_for_wake_ups(id, is_listed),
        }
    }

    /// Lists a class that is woken by itself under the changes that could help it.
    pub(super) fn list_for_wake_ups(&mut self, id: ClassId, is_listed: bool) {
        let (is_offered, target) = (self.list_by_size(id, is_listed).is_some(), WakeTarget::Class(id));
        let class = &self.classes[id.0];
        let watched = class.capacity_watch().map(|watch| Arc::clone(&watch.size));
        let events = match &class.sub_queue {
            SubQueue::Blocked(Blocker::Limit(quota, ..)) if !is_offered => {
                return self.list_under_limit(*quota, target, is_listed);
            }
            SubQueue::Unschedulable(parked) if is_offered || watched.is_some() => Some(parked.other_events),
            _ => class.rejecting_plugins().map(RejectingPlugins::wakes_on),
        };
        let subscription = class.rejecting_plugins().map(|plugins| plugins.subscription().clone());
        if let Some(size) = watched {
            self.list_capacity_watch(size, target, is_listed);
        }
        if let Some((events, subscription)) = events.zip(subscription) {
            self.list_subscriber(&subscription, events, target, is_listed);
        }
    }

    pub(super) fn list_listener(&mut self, key: (Events, WakeBy), target: WakeTarget, is_listed: bool) {
        let listeners = self.listeners.entry(key).or_default();
        _ = if is_listed { listeners.insert(target) } else { listeners.remove(&target) };
    }

    pub(super) fn list_under_limit(&mut self, quota: QuotaId, target: WakeTarget, is_listed: bool) {
        let targets = self.blocked_by_limit.entry(quota).or_default();
        _ = if is_listed { targets.insert(target) } else { targets.remove(&target) };
        if targets.is_empty() {
            self.blocked_by_limit.remove(&quota);
        }
    }
}
