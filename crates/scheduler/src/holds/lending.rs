//! Who may have room that is held for another.

use bayplan_framework::model::{Lifecycle, Name, Uid};
use foldhash::HashMap;

use super::{Holding, HoldingId, Purpose};
use crate::line::Band;
use crate::record::Phase;
use crate::settings::LONGEST_DELAY;
use crate::work::Work;
use crate::{Consent, EvictionCause, EvictionMode, Scheduler};

/// The pods that run on lent room, each with the first pods of the work that it was held for.
pub(crate) type Borrowers = HashMap<Uid, Vec<Uid>>;

/// The holdings that some work may pass.
#[derive(Debug, Default)]
pub(crate) struct Passable {
    /// Those that give way to it for good.
    pub(crate) yielding: Vec<HoldingId>,
    /// Those whose room it may borrow.
    pub(crate) lending: Vec<HoldingId>,
}

impl Scheduler {
    pub(crate) fn passable(&self, work: &Work) -> Passable {
        let mut passable = Passable::default();
        for id in self.holds.reservations.iter().chain(&self.holds.claims) {
            let holding = &self.holds.holdings[id];
            if holding.pool != work.pool || work.holdings.contains(id) {
                continue;
            }
            if self.yields(holding, work) {
                passable.yielding.push(*id);
            } else if self.lends(holding, work) {
                passable.lending.push(*id);
            }
        }
        passable
    }

    pub(super) fn yields(&self, holding: &Holding, work: &Work) -> bool {
        let (queues, head) = (&self.ledger.queues, &self.pending[work.head]);
        let rank = queues.compare((work.queue, work.priority), (holding.queue, holding.priority));
        if work.is_critical() || head.submission.is_node_agent {
            return work.priority > holding.priority || matches!(holding.purpose, Purpose::Reservation(_));
        }
        match &holding.purpose {
            Purpose::Room | Purpose::Earmark => false,
            // What reclaim has freed must not go back to the victims' queue, whatever their priority.
            Purpose::Claim(_, cause) => {
                rank.is_gt() && (work.queue == holding.queue || *cause == EvictionCause::Priority)
            }
            Purpose::Reservation(_) if rank.is_gt() || work.is_urgent => true,
            Purpose::Reservation(other) => {
                // Two holders under one limit would otherwise wait for each other.
                let is_senior = self.holds.of(head).is_some_and(|own| match &own.purpose {
                    Purpose::Reservation(own) => rank.is_eq() && own.seniority < other.seniority,
                    _ => true,
                });
                is_senior
                    || self.is_ahead_and_as_large(work, holding)
                    || (work.queue != holding.queue && self.has_better_title(work, holding))
            }
        }
    }

    /// A reservation keeps smaller work from starving its holder; it gives no better place in the line. If the holder
    /// is about to be tried, work whose turn has come is ahead of it.
    fn is_ahead_and_as_large(&self, work: &Work, holding: &Holding) -> bool {
        let phase = &self.pending[holding.spots[0].pod].phase;
        matches!(phase, Phase::InLine(seat) if matches!(self.line.band(seat.group), Band::Active))
            && holding.promises.total().fits_in(&self.size_of(work).0)
    }

    /// Whether `work` is within its queue's entitlement, and the holder is not.
    fn has_better_title(&self, work: &Work, holding: &Holding) -> bool {
        let queues = &self.ledger.queues;
        let (size, extra) = self.size_of(work);
        queues.stays_within(queues.side(work.queue, holding.queue), &size, &extra) && {
            let size = holding.promises.total();
            !queues.stays_within(queues.side(holding.queue, work.queue), &size, &size)
        }
    }

    pub(super) fn lends(&self, holding: &Holding, work: &Work) -> bool {
        let Purpose::Reservation(reservation) = &holding.purpose else { return false };
        self.settings.reservations.backfill
            && work.members.iter().map(|id| &self.pending[*id].submission).all(|own| {
                let end = own.max_runtime.map(|runtime| self.now + runtime.min(LONGEST_DELAY));
                (own.consent == Consent::Eager && self.settings.brakes.evictions == EvictionMode::On)
                    || end.zip(reservation.start).is_some_and(|(end, start)| end <= start)
            })
    }

    /// Whether what is free on a node, reservations aside, has room for the smallest member of `work`.
    pub(crate) fn has_idle_room_for(&self, work: &Work, node: &str) -> bool {
        let Some((node, last)) = self.snapshot.node_named(node).zip(work.members.last()) else {
            return false;
        };
        let copies = node
            .pods()
            .filter(|pod| pod.lifecycle == Lifecycle::Expected)
            .map(|pod| &**pod.pod().shape.requests.actual());
        let free = node.allocatable.saturating_sub(&node.requested().saturating_sub(&copies.sum()));
        self.pending[*last].pod().shape.requests.actual().fits_in(&free)
    }

    /// Whether any reserved room could be lent to `work`, if that were short enough.
    pub(crate) fn has_room_to_lend(&self, work: &Work) -> bool {
        let holdings = self.holds.reservations.iter().map(|id| &self.holds.holdings[id]);
        let is_dated =
            |own: &&Holding| matches!(&own.purpose, Purpose::Reservation(own) if own.start.is_some());
        let mut nodes = holdings.filter(is_dated).flat_map(|own| &own.watched);
        self.settings.reservations.backfill && nodes.any(|node| self.has_idle_room_for(work, node))
    }

    /// The first pods of the work for which `lending` is held.
    pub(crate) fn lenders(&self, lending: &[HoldingId]) -> Vec<Uid> {
        let head = |id| match &self.holds.get(id)?.purpose {
            Purpose::Reservation(reservation) => Some(reservation.head.clone()),
            _ => None,
        };
        lending.iter().copied().filter_map(head).collect()
    }

    /// Ends the reservations that give way to work which cannot be tried without them, since extenders have to be
    /// asked. Returns whether there were any.
    pub(crate) fn clear_the_way(&mut self, work: &Work) -> bool {
        let mut yielding = self.passable(work).yielding;
        yielding.retain(|id| self.holds.reservations.contains(id));
        for id in &yielding {
            self.suspend_reservation(*id);
        }
        !yielding.is_empty()
    }

    /// Has the holders that gave way look again, where `work` has taken room on `nodes` or under their limits.
    pub(crate) fn displace(&mut self, yielding: &[HoldingId], nodes: &[Name]) {
        for id in yielding {
            let Some(holding) = self.holds.get(*id) else { continue };
            let is_hit = nodes.iter().any(|node| holding.watched.contains(node));
            match holding.purpose {
                Purpose::Claim(..) if is_hit => self.revoke(*id),
                _ => self.nudge(*id),
            }
        }
    }
}
