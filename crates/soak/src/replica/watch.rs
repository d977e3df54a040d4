//! One resource's list and watch. As in Kubernetes, events keep their order within it and no further.

use std::collections::VecDeque;
use std::time::Duration;

use bayplan_kubernetes::writes::{Group, Serving};
use bayplan_kubernetes::{Convert, Converter};
use bayplan_shim::steps::{Published, Sighting, Status};

use crate::agenda::Time;
use crate::cluster::{Change, Object, Resource};
use crate::stage::Stage;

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
    pub(super) fn start(resource: Resource, stage: &mut Stage, stalled_until: Time) -> Self {
        let mut watch = Self { resource, items: VecDeque::new(), is_following: false, stalled_until };
        watch.relist(stage, Duration::ZERO);
        watch
    }

    /// Loses what is on its way, and all that happens until it lists again after `gap`.
    pub(crate) fn relist(&mut self, stage: &mut Stage, gap: Duration) {
        let start = stage.now() + gap;
        self.items = [(start, Item::Listing), (start + stage.lag(), Item::Snapshot)].into();
        self.is_following = false;
    }

    pub(crate) fn stall(&mut self, until: Time) {
        self.stalled_until = self.stalled_until.max(until);
    }

    pub(super) fn send(&mut self, stage: &mut Stage, change: &Change) {
        if self.is_following {
            let due = stage.now() + stage.lag();
            let copies = 1 + usize::from(stage.rng.f64() < stage.weather.repeats);
            self.items.extend((0..copies).map(|_| (due, Item::Change(change.clone()))));
        }
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.items.front().map(|(due, _)| self.stalled_until.max(*due))
    }

    /// The next thing that has arrived, as the shim's watch would present it.
    pub(super) fn take(
        &mut self,
        stage: &mut Stage,
        converter: &Converter,
    ) -> Option<(Sighting, Option<Status>)> {
        self.due().filter(|due| *due <= stage.now())?;
        Some(match self.items.pop_front()?.1 {
            Item::Listing => (Sighting::Listing, None),
            Item::Snapshot => {
                self.list(stage);
                return self.take(stage, converter);
            }
            Item::Change(change) => present(converter, &change),
            Item::Listed => (Sighting::Listed, None),
        })
    }

    fn list(&mut self, stage: &mut Stage) {
        let mut due = stage.now() + stage.lag();
        for object in stage.cluster.list(self.resource) {
            self.items.push_back((due, Item::Change(Change { object, is_removal: false })));
            due += stage.weather.page_time;
        }
        self.items.push_back((due, Item::Listed));
        self.is_following = true;
    }
}

fn present(converter: &Converter, change: &Change) -> (Sighting, Option<Status>) {
    let is_removal = change.is_removal;
    let (sighting, status) = match &change.object {
        Object::Pod(pod) => {
            let pod = pod.to_wire();
            (sight(converter, &pod, is_removal), Published::of(&pod).map(Status::WaitingPod))
        }
        Object::Node(node) => (sight(converter, &**node, is_removal), None),
        Object::Group(group) => {
            let status = Group::volcano(group, Serving { version: "v1beta1", has_status: true });
            (sight(converter, &**group, is_removal), Some(Status::Group(status.into())))
        }
    };
    (sighting, status.filter(|_| !is_removal))
}

fn sight<T: Convert>(converter: &Converter, object: &T, is_removal: bool) -> Sighting {
    Sighting::Object(if is_removal {
        Converter::removal::<T>(object.meta())
    } else {
        converter.convert(object, None).event
    })
}
