//! One resource's list and watch. As in Kubernetes, events keep their order within it and no further.

use std::collections::VecDeque;
use std::time::Duration;

use bayplan_kubernetes::writes::{Group, Serving};
use bayplan_kubernetes::{Convert, Converter};
use bayplan_shim::steps::{Published, Status, WatchEvent};

use crate::cluster::{Change, Object, Resource};
use crate::environment::Environment;
use crate::timeline::Time;

enum Item {
    Listing,
    /// The server reads its store.
    Snapshot,
    Change(Change),
    Listed,
}

pub(crate) struct Watch {
    resource: Resource,
    /// What is on its way, and from when each may arrive.
    items: VecDeque<(Time, Item)>,
    is_following: bool,
    stalled_until: Time,
}

impl Watch {
    pub(super) fn start(resource: Resource, environment: &mut Environment, stalled_until: Time) -> Self {
        let mut watch = Self { resource, items: VecDeque::new(), is_following: false, stalled_until };
        watch.relist(environment, Duration::ZERO);
        watch
    }

    /// Loses what is on its way, and all that happens until it lists again after `gap`.
    pub(crate) fn relist(&mut self, environment: &mut Environment, gap: Duration) {
        let start = environment.now() + gap;
        self.items = [(start, Item::Listing), (start + environment.lag(), Item::Snapshot)].into();
        self.is_following = false;
    }

    pub(crate) fn stall(&mut self, until: Time) {
        self.stalled_until = self.stalled_until.max(until);
    }

    pub(super) fn send(&mut self, environment: &mut Environment, change: &Change) {
        if self.is_following {
            let due = environment.now() + environment.lag();
            let copies = 1 + usize::from(environment.rng.f64() < environment.fault_rates.repeats);
            self.items.extend((0..copies).map(|_| (due, Item::Change(change.clone()))));
        }
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.items.front().map(|(due, _)| self.stalled_until.max(*due))
    }

    /// The next thing that has arrived, as the shim's watch would present it.
    pub(super) fn take(
        &mut self,
        environment: &mut Environment,
        converter: &Converter,
    ) -> Option<(WatchEvent, Option<Status>)> {
        self.due().filter(|due| *due <= environment.now())?;
        Some(match self.items.pop_front()?.1 {
            Item::Listing => (WatchEvent::Listing, None),
            Item::Snapshot => {
                self.list(environment);
                return self.take(environment, converter);
            }
            Item::Change(change) => present(converter, &change),
            Item::Listed => (WatchEvent::Listed, None),
        })
    }

    fn list(&mut self, environment: &mut Environment) {
        let mut due = environment.now() + environment.lag();
        for object in environment.cluster.list(self.resource) {
            self.items.push_back((due, Item::Change(Change { object, is_removal: false })));
            due += environment.fault_rates.page_time;
        }
        self.items.push_back((due, Item::Listed));
        self.is_following = true;
    }
}

fn present(converter: &Converter, change: &Change) -> (WatchEvent, Option<Status>) {
    let is_removal = change.is_removal;
    let (watch_event, status) = match &change.object {
        Object::Pod(pod) => {
            let pod = pod.to_wire();
            (watch_event_of(converter, &pod, is_removal), Published::of(&pod).map(Status::WaitingPod))
        }
        Object::Node(node) => (watch_event_of(converter, &**node, is_removal), None),
        Object::Group(group) => {
            let status = Group::volcano(group, Serving { version: "v1beta1", has_status: true });
            (watch_event_of(converter, &**group, is_removal), Some(Status::Group(status.into())))
        }
    };
    (watch_event, status.filter(|_| !is_removal))
}

fn watch_event_of<T: Convert>(converter: &Converter, object: &T, is_removal: bool) -> WatchEvent {
    WatchEvent::Object(if is_removal {
        Converter::removal::<T>(object.meta())
    } else {
        converter.convert(object, None).event
    })
}
