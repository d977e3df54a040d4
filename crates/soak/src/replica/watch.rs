//! One resource's list and watch. As in Kubernetes, events keep their order within it and no further.

use std::collections::VecDeque;
use std::time::Duration;

use bayplan_kubernetes::writes::{Group, Serving};
use bayplan_kubernetes::{Convert, Converter};
use bayplan_shim::steps::{CatchUp, CatchUpStep, Published, Status, WatchEvent};

use super::{Clocks, Machine};
use crate::cluster::{Change, Object, Resource};
use crate::environment::Environment;
use crate::timeline::Time;

/// The longest that a server takes to send a bookmark, if it does.
const BOOKMARK_TIME: Duration = Duration::from_millis(2250);

enum Item {
    Listing,
    /// The server reads its store.
    Snapshot,
    Change(Change),
    Listed(u64),
    Bookmark(u64),
}

/// What a takeover has under way beside the watch. It does not stall with the watch, since another server may answer.
enum SideRequest {
    /// The server reads the store's revision.
    Question,
    Answer(Option<u64>),
    /// The server puts a bookmark on the watch.
    Bookmark,
}

pub(crate) struct Watch {
    resource: Resource,
    clocks: Clocks,
    /// What is on its way, and from when each may arrive.
    items: VecDeque<(Time, Item)>,
    is_following: bool,
    stalled_until: Time,
    /// The revision that has been passed on; `None` amid a list.
    reached: Option<u64>,
    catch_up: CatchUp,
    /// Whether that is yet to be reported.
    is_proved_by_list: bool,
    /// The model's resources are all small, so this is drawn at the takeover.
    is_large: bool,
    side_request: Option<(Time, SideRequest)>,
}

impl Watch {
    pub(super) fn start(resource: Resource, machine: &Machine, environment: &mut Environment) -> Self {
        let mut watch = Self {
            resource,
            clocks: machine.clocks,
            items: VecDeque::new(),
            is_following: false,
            stalled_until: machine.connection.cut_until,
            reached: None,
            catch_up: CatchUp::default(),
            is_proved_by_list: false,
            is_large: false,
            side_request: None,
        };
        watch.relist(environment, Duration::ZERO);
        watch
    }

    pub(super) fn won(&mut self, environment: &mut Environment) {
        self.is_large = environment.rng.u8(..8) > 0;
        self.catch_up.won();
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
        let item = self.items.front().map(|(due, _)| self.stalled_until.max(*due));
        let deadline = self.catch_up.deadline().map(|due| self.clocks.time_of(due));
        [item, deadline, self.side_request.as_ref().map(|(due, _)| *due)].into_iter().flatten().min()
    }

    /// The next thing that has arrived, as the shim's watch would present it.
    pub(super) fn take(
        &mut self,
        environment: &mut Environment,
        converter: &Converter,
    ) -> Option<(WatchEvent, Option<Status>)> {
        let now = environment.now();
        loop {
            self.advance_side_request(environment);
            if let Some(watch_event) = self.advance_catch_up(environment) {
                return Some((watch_event, None));
            }
            match self.items.pop_front_if(|(due, _)| self.stalled_until.max(*due) <= now)?.1 {
                Item::Listing => {
                    self.reached = None;
                    self.catch_up.list_begins();
                    return Some((WatchEvent::Listing, None));
                }
                Item::Snapshot => self.list(environment),
                Item::Change(change) => {
                    self.reached = self.reached.and(Some(change.revision));
                    return Some(present(converter, &change));
                }
                Item::Listed(revision) => {
                    (self.reached, self.is_proved_by_list) = (Some(revision), self.catch_up.list_ended());
                    return Some((WatchEvent::Listed, None));
                }
                Item::Bookmark(revision) => self.reached = self.reached.and(Some(revision)),
            }
        }
    }

    /// Does as the shim's own rule says.
    fn advance_catch_up(&mut self, environment: &mut Environment) -> Option<WatchEvent> {
        if std::mem::take(&mut self.is_proved_by_list) {
            environment.count("watches listed at a takeover");
            return Some(WatchEvent::Current);
        }
        let (now, reached) = (environment.now(), self.reached?.to_string());
        match self.catch_up.poll(self.clocks.at(now).instant, &reached, self.is_large)? {
            CatchUpStep::List => {
                self.relist(environment, Duration::ZERO);
                None
            }
            CatchUpStep::AskVersion => {
                self.side_request = Some((now + environment.lag(), SideRequest::Question));
                None
            }
            CatchUpStep::Prompt => {
                // A server whose cache is not told of the store's progress has no bookmark that would do.
                let due = now + BOOKMARK_TIME.mul_f64(environment.rng.f64());
                self.side_request = (environment.rng.u8(..4) > 0).then_some((due, SideRequest::Bookmark));
                Some(WatchEvent::Behind)
            }
            CatchUpStep::Current => {
                environment.count("watches proved current");
                Some(WatchEvent::Current)
            }
        }
    }

    fn advance_side_request(&mut self, environment: &mut Environment) {
        let (now, revision) = (environment.now(), environment.cluster.revision());
        while let Some((_, request)) = self.side_request.take_if(|(due, _)| *due <= now) {
            match request {
                SideRequest::Question => {
                    let answer =
                        (environment.rng.f64() >= environment.fault_rates.failures).then_some(revision);
                    self.side_request = Some((now + environment.lag(), SideRequest::Answer(answer)));
                }
                SideRequest::Answer(answer) => {
                    self.catch_up.answered(answer.map(|read| read.to_string()).as_deref());
                }
                SideRequest::Bookmark if self.is_following => {
                    self.items.push_back((now + environment.lag(), Item::Bookmark(revision)));
                }
                SideRequest::Bookmark => {}
            }
        }
    }

    fn list(&mut self, environment: &mut Environment) {
        let (mut due, revision) = (environment.now() + environment.lag(), environment.cluster.revision());
        for object in environment.cluster.list(self.resource) {
            self.items.push_back((due, Item::Change(Change { object, is_removal: false, revision })));
            due += environment.fault_rates.page_time;
        }
        self.items.push_back((due, Item::Listed(revision)));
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
