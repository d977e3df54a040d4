//! The parked classes by the topics that their plugins have subscribed them to, so that a change is put to the hints
//! of those that it concerns, and not of all that wait.

use std::collections::BTreeMap;

use bayplan_framework::internal::{Subscription, Topic, published};
use bayplan_framework::plugin::{Change, Events};

use super::wake_groups::WakeTarget;
use super::{ClassId, SchedulingQueue, WakeBy};
use crate::state::State;

/// Each with the kinds of change for which it is found here.
#[derive(Debug, Default)]
pub(super) struct Subscribers(BTreeMap<(Topic, WakeTarget), Events>);

impl SchedulingQueue {
    /// Lists a target for `events`, or removes it: by its topics for the events that they cover.
    pub(super) fn list_subscriber(
        &mut self,
        subscription: &Subscription,
        events: Events,
        target: WakeTarget,
        is_listed: bool,
    ) {
        let covered = events & subscription.events();
        self.list_listener((events - covered, WakeBy::Any), target, is_listed);
        if covered.is_empty() {
            return;
        }
        self.list_listener((covered, WakeBy::Topics), target, is_listed);
        for topic in subscription.topics() {
            let (all, key) = (&mut self.subscribers.0, (*topic, target));
            _ = if is_listed { all.insert(key, covered) } else { all.remove(&key) };
        }
    }

    /// Those of the targets listed under [`WakeBy::Topics`] that `change` concerns. `None` if that may be any.
    pub(super) fn subscribers_of(&self, state: &State, change: &Change) -> Option<Vec<WakeTarget>> {
        if self.subscribers.0.is_empty() {
            return Some(Vec::new());
        }
        let (events, mut targets) = (change.events(), Vec::new());
        for topic in published(state.engine(), state.snapshot(), change)? {
            let from_first = self.subscribers.0.range((topic, WakeTarget::Class(ClassId(0)))..);
            let listed = from_first.take_while(|((listed, _), _)| *listed == topic);
            targets.extend(
                listed.filter(|(_, covered)| covered.intersects(events)).map(|((_, target), _)| *target),
            );
        }
        targets.sort_unstable();
        targets.dedup();
        Some(targets)
    }
}
