//! The caps on reservations, and who has the next turn under them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::Pool;
use bayplan_resources::{Amount, Share};

use super::{HoldingId, Purpose};
use crate::Scheduler;
use crate::record::PodId;
use crate::work::Work;

/// Lower goes first.
pub(super) type Seniority = (Reverse<i32>, SystemTime, SystemTime, Name, PodId);

/// The work that has waited long enough to hold room, and waits its turn to.
#[derive(Debug, Default)]
pub(crate) struct Aspirants {
    /// Plans to wait have used up their share of the time until then.
    pub(super) busy_until: Option<SystemTime>,
    waiting: BTreeMap<Pool, BTreeSet<Seniority>>,
    vacancies: BTreeSet<Pool>,
}

impl Aspirants {
    pub(super) fn note_vacancy(&mut self, pool: Pool) {
        self.vacancies.insert(pool);
    }
}

impl Scheduler {
    /// Whether the caps leave the work a place, counting only the holders that it does not outrank. If not, it
    /// waits for one.
    pub(super) fn has_place(&mut self, work: &Work) -> bool {
        let (size, _) = self.size_of(work);
        if !self.is_within_caps(work.pool, &[], Some(&size)) {
            return false;
        }
        let mut holders = self.reservations_in(work.pool);
        holders.retain(|(_, id)| {
            let other = &self.holds.holdings[id];
            self.ledger.queues.compare((work.queue, work.priority), (other.queue, other.priority)).is_le()
                || work.priority <= other.priority
        });
        let first = self.aspirants.waiting.get(&work.pool).and_then(BTreeSet::first);
        let is_next = first.is_none_or(|first| *first >= self.seniority(work));
        let has_place = is_next && self.is_within_caps(work.pool, &holders, Some(&size));
        if !has_place {
            self.aspire(work, is_next);
        }
        has_place
    }

    fn is_within_caps(
        &self,
        pool: Pool,
        holders: &[(Seniority, HoldingId)],
        newcomer: Option<&Amount>,
    ) -> bool {
        let settings = &self.settings.reservations;
        let held =
            holders.iter().map(|(_, id)| self.holds.holdings[id].promises.total()).chain(newcomer.cloned());
        let share = held.sum::<Amount>().dominant_share(&self.ledger.queues.usable(pool));
        holders.len() + usize::from(newcomer.is_some()) <= settings.max_holders.get()
            && (settings.max_percent >= 100 || share <= Share::new(settings.max_percent.into(), 100))
    }

    /// Junior holders have made way for the work's plan on `nodes`, and one may have lost its place to it.
    pub(super) fn displace_juniors(&mut self, work: &Work, nodes: &[Name]) {
        let (mine, mut others) =
            (self.pending[work.head].holding.map(|own| own.0), self.reservations_in(work.pool));
        others.retain(|(seniority, id)| Some(*id) != mine && *seniority > self.seniority(work));
        for (_, id) in others.into_iter().rev() {
            let is_hit =
                self.holds.get(id).is_some_and(|other| nodes.iter().any(|node| other.watched.contains(node)));
            if !self.is_within_caps(work.pool, &self.reservations_in(work.pool), None) {
                self.revoke(id);
            } else if is_hit {
                self.nudge(id);
            }
        }
    }

    /// Ends the reservations that new settings leave no place for.
    pub(crate) fn review_reservations(&mut self) {
        for pool in self.ledger.queues.pools().map(|(pool, _)| pool).collect::<Vec<_>>() {
            while let Some((_, junior)) = self.reservations_in(pool).pop()
                && !(self.settings.reservations.enabled
                    && self.is_within_caps(pool, &self.reservations_in(pool), None))
            {
                self.revoke(junior);
            }
        }
    }

    pub(super) fn seniority(&self, work: &Work) -> Seniority {
        let (head, pod) = (&self.pending[work.head], self.pending[work.head].pod());
        (Reverse(work.priority), head.first_seen, pod.created, pod.name.clone(), work.head)
    }

    /// The most senior first.
    fn reservations_in(&self, pool: Pool) -> Vec<(Seniority, HoldingId)> {
        let holdings = self.holds.reservations.iter().map(|id| (*id, &self.holds.holdings[id]));
        let mut all: Vec<_> = holdings
            .filter_map(|(id, holding)| match &holding.purpose {
                Purpose::Reservation(own) if holding.pool == pool => Some((own.seniority.clone(), id)),
                _ => None,
            })
            .collect();
        all.sort_unstable();
        all
    }

    /// `was_next` if there is no place for anyone, so that no other need be asked.
    pub(super) fn aspire(&mut self, work: &Work, was_next: bool) {
        let seniority = self.seniority(work);
        self.aspirants.waiting.entry(work.pool).or_default().insert(seniority.clone());
        self.pending[work.head].patience.aspires = Some((work.pool, seniority));
        if was_next {
            self.aspirants.vacancies.remove(&work.pool);
        }
    }

    /// Returns whether the pod was an aspirant.
    pub(crate) fn stop_aspiring(&mut self, id: PodId) -> bool {
        let Some((pool, seniority)) = self.pending[id].patience.aspires.take() else { return false };
        let waiting = self.aspirants.waiting.entry(pool).or_default();
        if waiting.first() == Some(&seniority) {
            self.aspirants.vacancies.insert(pool);
        }
        waiting.remove(&seniority)
    }

    /// Has the first aspirant tried again wherever there may be a place for it.
    pub(crate) fn call_aspirants(&mut self) {
        while let Some(pool) = self.aspirants.vacancies.pop_first() {
            if self.reservations_in(pool).len() < self.settings.reservations.max_holders.get()
                && let Some((.., id)) = self.aspirants.waiting.get(&pool).and_then(BTreeSet::first)
            {
                self.rouse(*id);
            }
        }
    }
}
