//! The answers of a [`Search`](super::search::Search) where nothing has to be searched: for a count of devices, with no
//! constraint, on a node that has one pool and no counters. Most pods on most nodes are that case.
//!
//! Only the whole-column methods take it, so the plain path checks it.

use bayplan_framework::snapshot::{NodeId, Snapshot};
use smallvec::SmallVec;

use super::inventory::Pool;
use super::model::{Count, MOST_DEVICES};
use super::needs::Want;
use super::resolved::{ChoiceOffers, Offer};
use super::search::DeviceRanker;

/// Claims that ask for no more than a count.
#[derive(Clone, Copy)]
pub(crate) struct CountRequest<'a>(Option<(&'a Want, &'a ChoiceOffers, usize)>);

impl<'a> CountRequest<'a> {
    pub(crate) fn of(wants: &'a [Want]) -> Option<Self> {
        let resolved = match wants {
            [] => return Some(Self(None)),
            [Want { existing: None, resolved: Some(resolved), .. }]
                if resolved.spec.constraints.is_empty() =>
            {
                resolved
            }
            _ => return None,
        };
        let [request] = &resolved.spec.requests[..] else { return None };
        let [choice] = &request.choices[..] else { return None };
        let Count::Exactly(count) = choice.count else { return None };
        (!choice.is_admin && !resolved.is_wide && count <= MOST_DEVICES)
            .then(|| Self(Some((&wants[0], &resolved.offers_by_choice[0][0], count))))
    }

    /// What it asks of `node`, which is nothing if a device plugin serves it there.
    pub(super) fn on(self, snapshot: &Snapshot, node: NodeId) -> Self {
        let applies = |want: &Want| {
            want.resource.is_none() || snapshot.node(node).is_some_and(|node| want.applies_to(&node))
        };
        Self(self.0.filter(|(want, ..)| applies(want)))
    }
}

/// A [`CountRequest`] on a node that has at most one pool, and no counters.
pub(crate) struct Shortcut<'a> {
    pool: Option<&'a Pool>,
    offers: &'a [Offer],
    count: usize,
}

impl<'a> Shortcut<'a> {
    pub(super) fn new(pool: Option<&'a Pool>, CountRequest(request): CountRequest<'a>) -> Self {
        let offers =
            pool.zip(request).map_or(&[][..], |(pool, (_, choice_offers, _))| choice_offers.offers(pool));
        Self { pool, offers, count: request.map_or(0, |(.., count)| count) }
    }

    pub(super) fn fits(&self) -> bool {
        self.free_offers().take(self.count).count() == self.count
    }

    pub(super) fn would_fit_if_vacant(&self) -> bool {
        self.offers.len() >= self.count
    }

    /// The thousandths that are free of each device, if its driver `is_wanted`: now, and once the claims are served.
    pub(crate) fn free_shares(
        &self,
        node: NodeId,
        ranker: &dyn DeviceRanker,
        is_wanted: impl Fn(&str) -> bool,
    ) -> (&'a [u16], SmallVec<[u16; 16]>) {
        let Some(pool) = self.pool.filter(|pool| is_wanted(&pool.key.driver)) else {
            return (&[], SmallVec::new());
        };
        let mut by_cost: SmallVec<[_; 8]> = SmallVec::new();
        for offer in self.free_offers() {
            let before = pool.free[offer.device];
            by_cost.push((ranker.cost(node, before, before.saturating_sub(offer.share.most)), before, offer));
        }
        by_cost.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        by_cost
            .sort_by_key(|(.., offer)| pool.model.layout.devices[offer.device].conditions.must_be_awaited());
        let mut after = SmallVec::from_slice(&pool.free);
        for (.., offer) in by_cost.get(..self.count).unwrap_or_default() {
            let mut usage = pool.usage[offer.device].clone();
            usage.add(offer.portion.as_ref());
            after[offer.device] = usage.free_share(&pool.model.layout.devices[offer.device]);
        }
        (&pool.free, after)
    }

    fn free_offers(&self) -> impl Iterator<Item = &'a Offer> {
        let has_room = |offer: &&Offer| {
            self.pool.is_some_and(|pool| {
                pool.usage[offer.device]
                    .has_room(&pool.model.layout.devices[offer.device], offer.portion.as_ref())
            })
        };
        self.offers.iter().filter(has_room)
    }
}
