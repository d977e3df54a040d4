//! The waiting pods, in groups of twins, in five bands: active, back-off, unschedulable, held and gated.

mod group;
mod held;
mod order;
mod ticket;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bayplan_framework::engine::Blame;
use bayplan_framework::extender::Audience;
use bayplan_framework::model::{Likeness, Name};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;
use foldhash::HashMap;
use slab::Slab;

use group::Group;
pub(crate) use group::{Backoff, Band, Hold, Parked, RETELL_PACE};
use order::Order;
pub(crate) use order::Rung;
use ticket::Turn;
pub(crate) use ticket::{Berth, Ticket};

use crate::Stats;
use crate::ledger::Ledger;
use crate::queues::QueueId;
use crate::record::PodId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupId(usize);

/// Where a pod is in the line.
#[derive(Debug)]
pub(crate) struct Seat {
    pub(crate) group: GroupId,
    ticket: Ticket,
}

/// Groups that may be tried. Those that need the same extenders share a lane, which closes while these
/// are busy; those that back off are tried only when no others can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    is_backing_off: bool,
    audience: Audience,
}

/// The groups of a strict queue, by their first members.
#[derive(Debug, Default)]
struct Front {
    heads: BTreeMap<Ticket, GroupId>,
    /// The turn that was last found to be first.
    turn: Option<Turn>,
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    groups: Slab<Group>,
    twins: HashMap<(Likeness, Option<Berth>), GroupId>,
    lanes: BTreeMap<Lane, Order>,
    held: HashMap<QuotaId, BTreeSet<GroupId>>,
    /// The groups that rest under a limit, and whether anything about them has changed.
    counted: BTreeSet<GroupId>,
    pub(crate) has_quota_news: bool,
    fronts: HashMap<QueueId, Front>,
    /// The strict queues whose groups have changed.
    shifted: BTreeSet<QueueId>,
    /// The parked and gated groups, by the events that concern them.
    listeners: BTreeMap<Events, BTreeSet<GroupId>>,
    timers: BTreeSet<(SystemTime, GroupId)>,
    counts: Stats,
    /// How many events and placements there have been.
    progress: u64,
}

impl Line {
    /// Seats a pod with its twins, in whatever band they are, or else in a new active group.
    pub(crate) fn join_twins(
        &mut self,
        (ticket, berth): (Ticket, Option<Berth>),
        likeness: Likeness,
        audience: Audience,
    ) -> Seat {
        let group = *self.twins.entry((likeness, berth)).or_insert_with_key(|(likeness, berth)| {
            GroupId(self.groups.insert(Group::new(
                Some(likeness.clone()),
                berth.clone(),
                audience,
                Band::Active,
            )))
        });
        self.seat(group, ticket)
    }

    pub(crate) fn join_alone(
        &mut self,
        (ticket, berth): (Ticket, Option<Berth>),
        audience: Audience,
        band: Band,
    ) -> Seat {
        let group = GroupId(self.groups.insert(Group::new(None, berth, audience, band)));
        self.seat(group, ticket)
    }

    pub(crate) fn leave(&mut self, seat: &Seat) {
        self.edit(seat.group, |group| {
            group.remove(&seat.ticket);
            group.false_alarms = 0;
        });
        if self.groups[seat.group.0].len() == 0
            && let Group { likeness: Some(likeness), berth, .. } = self.groups.remove(seat.group.0)
        {
            self.twins.remove(&(likeness, berth));
        }
    }

    /// The pod to try next, among those whose extenders `is_free` accepts. It stays in its seat.
    pub(crate) fn next(&mut self, ledger: &Ledger, is_free: impl Fn(Audience) -> bool) -> Option<PodId> {
        self.advance_fronts();
        self.lanes.values_mut().for_each(|order| order.settle(&|rung| ledger.standing(rung)));
        let open = self.lanes.iter().filter(|(lane, _)| is_free(lane.audience));
        let heads = open.filter_map(|(lane, order)| Some((lane.is_backing_off, order.first()?)));
        heads
            .min_by_key(|(is_backing_off, ticket)| (*is_backing_off, &ticket.plain))
            .map(|(_, ticket)| ticket.id)
    }

    /// Notes that the standings of some rungs, or of all, may have changed.
    pub(crate) fn reorder(&mut self, moved: impl Iterator<Item = Rung>, has_all_moved: bool) {
        for rung in moved {
            self.lanes.values_mut().for_each(|order| order.touch(rung));
        }
        if has_all_moved {
            self.lanes.values_mut().for_each(Order::touch_all);
        }
    }

    pub(crate) fn band(&self, group: GroupId) -> &Band {
        &self.groups[group.0].band
    }

    pub(crate) fn is_alone(&self, group: GroupId) -> bool {
        self.groups[group.0].likeness.is_none()
    }

    pub(crate) fn false_alarms(&self, group: GroupId) -> u32 {
        self.groups[group.0].false_alarms
    }

    pub(crate) fn move_to(&mut self, group: GroupId, band: Band) {
        self.edit(group, |group| group.band = band);
    }

    pub(crate) fn park(
        &mut self,
        group: GroupId,
        parked: Parked,
        audience: Audience,
        message: Name,
        now: SystemTime,
    ) {
        let progress = self.progress;
        self.edit(group, |group| {
            (group.band, group.audience, group.parked_at) = (Band::Unschedulable(parked), audience, progress);
            group.set_message(message, now);
        });
    }

    pub(crate) fn hold(&mut self, group: GroupId, hold: Hold, message: Name, now: SystemTime) {
        self.edit(group, |group| {
            group.band = Band::Held(hold);
            group.set_message(message, now);
        });
    }

    /// A resting group's message, and the members that are to hear it from the group now.
    pub(crate) fn take_listeners(&mut self, group: GroupId, now: SystemTime) -> (Name, Vec<PodId>) {
        self.edit(group, |group| {
            let listeners = group.take_listeners(now);
            (group.message.clone(), if group.is_counted() { Vec::new() } else { listeners })
        })
    }

    pub(crate) fn is_counted(&self, group: GroupId) -> bool {
        self.groups[group.0].is_counted()
    }

    /// Wakes the groups that listen for any of `events` and for whose first member `helps` holds.
    pub(crate) fn wake_where(
        &mut self,
        events: Events,
        now: SystemTime,
        helps: impl Fn(&Blame, PodId) -> bool,
    ) {
        let concerned =
            self.listeners.iter().filter(|(own, _)| own.intersects(events)).flat_map(|(_, ids)| ids);
        let is_helped = |id: &GroupId| {
            let group = &self.groups[id.0];
            group.blame().zip(group.head()).is_some_and(|(blame, head)| helps(blame, head.id))
        };
        for group in concerned.copied().filter(is_helped).collect::<Vec<_>>() {
            self.wake(group, now);
        }
    }

    /// Has a parked or gated group tried again, once its back-off allows.
    pub(crate) fn wake(&mut self, group: GroupId, now: SystemTime) {
        let progress = self.progress;
        self.edit(group, |group| {
            // Waiting pods that do nothing but wake one another must not keep a step from ending.
            let is_echo = group.parked_at == progress;
            let backoff = match &group.band {
                Band::Active | Band::Held(_) => return,
                Band::Backoff(backoff) => Some(*backoff),
                Band::Unschedulable(parked) => {
                    parked.backoff.filter(|_| is_echo || !parked.blame.is_pending())
                }
                Band::Gated { .. } => None,
            };
            group.false_alarms = group.false_alarms.saturating_add(group.blame().is_some().into());

            group.band = backoff.filter(|backoff| backoff.until > now).map_or(Band::Active, |backoff| {
                Band::Backoff(Backoff { is_strict: backoff.is_strict || is_echo, ..backoff })
            });
        });
    }

    pub(crate) fn note_progress(&mut self) {
        self.progress += 1;
    }

    /// Makes every parked and gated group active, and lets it hear the result at once.
    pub(crate) fn recheck(&mut self) {
        let resting =
            |group: &Group| matches!(group.band, Band::Unschedulable(_) | Band::Held(_) | Band::Gated { .. });
        let groups: Vec<_> =
            self.groups.iter().filter(|(_, own)| resting(own)).map(|(id, _)| GroupId(id)).collect();
        for group in groups {
            self.edit(group, |group| {
                group.band = Band::Active;
                group.lift_pace();
            });
        }
    }

    pub(crate) fn next_timer(&self) -> Option<(SystemTime, GroupId)> {
        self.timers.first().copied()
    }

    /// The number of pods in each band.
    pub(crate) fn counts(&self) -> Stats {
        self.counts
    }

    fn seat(&mut self, group: GroupId, ticket: Ticket) -> Seat {
        self.edit(group, |group| group.insert(ticket.clone()));
        Seat { group, ticket }
    }

    /// Changes a group, keeping every table that lists it in step.
    fn edit<T>(&mut self, id: GroupId, edit: impl FnOnce(&mut Group) -> T) -> T {
        self.list(id, false);
        let result = edit(&mut self.groups[id.0]);
        self.list(id, true);
        result
    }

    /// Enters a group in the tables, or strikes it from them.
    fn list(&mut self, id: GroupId, is_entry: bool) {
        let group = &self.groups[id.0];
        let Some(head) = group.head() else { return };
        let (count, is_backing_off) = match &group.band {
            Band::Active => (&mut self.counts.active, Some(false)),
            Band::Backoff(backoff) => (&mut self.counts.backoff, (!backoff.is_strict).then_some(true)),
            Band::Unschedulable(_) => (&mut self.counts.unschedulable, None),
            Band::Held(_) => (&mut self.counts.held, None),
            Band::Gated { .. } => (&mut self.counts.gated, None),
        };
        *count = if is_entry { *count + group.len() } else { *count - group.len() };
        if let Some((is_backing_off, berth)) = is_backing_off.zip(group.berth.as_ref()) {
            let order = self.lanes.entry(Lane { is_backing_off, audience: group.audience }).or_default();
            if is_entry { order.insert(berth.rung, head) } else { order.remove(berth.rung, head) }
        }
        if let Band::Held(Hold::Quota(quota)) = group.band {
            let groups = self.held.entry(quota).or_default();
            _ = if is_entry { groups.insert(id) } else { groups.remove(&id) };
            if groups.is_empty() {
                self.held.remove(&quota);
            }
        }
        if group.is_counted() {
            _ = if is_entry { self.counted.insert(id) } else { self.counted.remove(&id) };
            self.has_quota_news = true;
        }
        if let Some(queue) = group.strict_queue() {
            let heads = &mut self.fronts.entry(queue).or_default().heads;
            _ = if is_entry { heads.insert(head.clone(), id) } else { heads.remove(head) };
            self.shifted.insert(queue);
        }
        if let Some(blame) = group.blame() {
            let listeners = self.listeners.entry(blame.wakes_on()).or_default();
            _ = if is_entry { listeners.insert(id) } else { listeners.remove(&id) };
        }
        if let Some(due) = group.deadline() {
            _ = if is_entry { self.timers.insert((due, id)) } else { self.timers.remove(&(due, id)) };
        }
    }
}
