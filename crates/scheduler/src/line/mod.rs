//! The waiting pods, in groups of twins, in four bands: active, back-off, unschedulable and gated.

mod group;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bayplan_framework::engine::Blame;
use bayplan_framework::extender::Audience;
use bayplan_framework::model::{Likeness, Name};
use bayplan_framework::plugin::Events;
use foldhash::HashMap;
use slab::Slab;

use group::Group;
pub(crate) use group::{Backoff, Band, Parked, Ticket};

use crate::Stats;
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

#[derive(Debug, Default)]
pub(crate) struct Line {
    groups: Slab<Group>,
    twins: HashMap<Likeness, GroupId>,
    lanes: BTreeMap<Lane, BTreeMap<Ticket, GroupId>>,
    /// The parked and gated groups, by the events that concern them.
    listeners: BTreeMap<Events, BTreeSet<GroupId>>,
    timers: BTreeSet<(SystemTime, GroupId)>,
    counts: Stats,
    /// How many events and placements there have been.
    progress: u64,
}

impl Line {
    /// Seats a pod with its twins, in whatever band they are, or else in a new active group.
    pub(crate) fn join_twins(&mut self, ticket: Ticket, likeness: Likeness, audience: Audience) -> Seat {
        let group = *self.twins.entry(likeness).or_insert_with_key(|likeness| {
            GroupId(self.groups.insert(Group::new(Some(likeness.clone()), audience, Band::Active)))
        });
        self.seat(group, ticket)
    }

    pub(crate) fn join_alone(&mut self, ticket: Ticket, audience: Audience, band: Band) -> Seat {
        let group = GroupId(self.groups.insert(Group::new(None, audience, band)));
        self.seat(group, ticket)
    }

    pub(crate) fn leave(&mut self, seat: &Seat) {
        self.edit(seat.group, |group| {
            group.remove(&seat.ticket);
            group.false_alarms = 0;
        });
        if self.groups[seat.group.0].len() == 0
            && let Some(likeness) = self.groups.remove(seat.group.0).likeness
        {
            self.twins.remove(&likeness);
        }
    }

    /// The pod to try next, among those whose extenders `is_free` accepts. It stays in its seat.
    pub(crate) fn next(&self, is_free: impl Fn(Audience) -> bool) -> Option<PodId> {
        let open = self.lanes.iter().filter(|(lane, _)| is_free(lane.audience));
        let heads =
            open.filter_map(|(lane, groups)| Some((lane.is_backing_off, groups.first_key_value()?.0)));
        heads.min().map(|(_, ticket)| ticket.id)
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

    /// A parked group's message, and the members that are to hear it now.
    pub(crate) fn take_listeners(&mut self, group: GroupId, now: SystemTime) -> (Name, Vec<PodId>) {
        self.edit(group, |group| (group.message.clone(), group.take_listeners(now)))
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
                Band::Active => return,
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
        let resting = |group: &Group| matches!(group.band, Band::Unschedulable(_) | Band::Gated { .. });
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
            Band::Gated { .. } => (&mut self.counts.gated, None),
        };
        *count = if is_entry { *count + group.len() } else { *count - group.len() };
        if let Some(is_backing_off) = is_backing_off {
            let lane = self.lanes.entry(Lane { is_backing_off, audience: group.audience }).or_default();
            _ = if is_entry { lane.insert(head.clone(), id) } else { lane.remove(head) };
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
