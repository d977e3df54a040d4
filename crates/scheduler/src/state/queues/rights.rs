//! How work in one queue ranks against work in another, for preemption and reclaim.

use std::cmp::Ordering;
use std::sync::Arc;

use bayplan_objects::QueueOrigin;
use bayplan_resources::{Amount, ResourceName, Share};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{QueueId, QueueInfo, Queues};
use crate::state::node_classes::FlavorId;

/// A queue and its ancestors, up to but not including one that it shares with another.
pub(crate) type Side = SmallVec<[QueueId; 4]>;

/// Work that asks what its queue is owed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claimant {
    pub(crate) size: Amount,
    /// The part of `size` that its queue is not counted as having yet.
    pub(crate) extra: Amount,
    /// The parts of `size` that its queue is counted as having in flavors, since room is kept for it there.
    pub(crate) kept: Vec<(FlavorId, Arc<Amount>)>,
    /// The resources in `size` that are short where it can run.
    pub(crate) short: SmallVec<[ResourceName; 4]>,
}

/// What a plan's victims free in each queue: in all, and in each flavor.
pub(crate) type Freed = HashMap<(QueueId, Option<FlavorId>), Amount>;

/// By what right a claimant asks for one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Guarantee,
    WeightedShare,
    /// It has no entitlement to it, and needs it beside something that it is guaranteed.
    Unentitled,
}

/// Why a claimant is owed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unowed {
    /// Its queues are entitled to nothing that it asks for.
    NoEntitlement,
    /// It would take this queue beyond its entitlement to this resource.
    Beyond(QueueId, ResourceName),
}

impl Claimant {
    /// Its claims against the queues that are not below the last of `levels`, with nothing freed.
    pub(crate) fn against<'a>(&'a self, levels: &'a [QueueId]) -> Claims<'a> {
        Claims { claimant: self, levels, freed: None }
    }

    /// Work that its queue does not count yet, for which every resource is taken to be short.
    pub(crate) fn judged_in_all(size: Amount) -> Self {
        let short = size.iter().map(|(name, _)| name.clone()).collect();
        Self { extra: size.clone(), size, kept: Vec::new(), short }
    }

    /// What it would add to its queue's use in a flavor, if all of it ran there.
    fn extra_in(&self, flavor: FlavorId, name: &ResourceName) -> u128 {
        let kept = self.kept.iter().filter(|(other, _)| *other == flavor);
        kept.fold(self.size.get(name), |extra, (_, size)| extra.saturating_sub(size.get(name)))
    }
}

/// A claimant against the queues outside one subtree.
#[derive(Clone, Copy)]
pub(crate) struct Claims<'a> {
    pub(crate) claimant: &'a Claimant,
    /// Its queue, and the ancestors within that subtree.
    pub(crate) levels: &'a [QueueId],
    pub(crate) freed: Option<&'a Freed>,
}

impl Claims<'_> {
    fn freed_in(&self, level: QueueId, flavor: Option<FlavorId>, name: &ResourceName) -> u128 {
        self.freed.and_then(|freed| freed.get(&(level, flavor))).map_or(0, |freed| freed.get(name))
    }
}

impl QueueInfo {
    pub(crate) fn is_preemptable(&self) -> bool {
        self.settings.preemptable != Some(false)
    }

    /// Whether its pods may be evicted while it is above its entitlement.
    pub(crate) fn is_reclaimable(&self) -> bool {
        self.settings.reclaimable.unwrap_or(self.origin == QueueOrigin::Configured)
    }

    /// Whether reclaim could take any of its pods.
    pub(crate) fn can_lose_pods(&self) -> bool {
        self.is_reclaimable() && self.is_preemptable()
    }
}

impl Queues {
    /// Whether `queue` is `top`, or below it.
    pub(crate) fn is_within(&self, queue: QueueId, top: QueueId) -> bool {
        self.lineage(queue).any(|level| level == top)
    }

    /// `queue` and its ancestors, without those that it shares with `other`.
    pub(crate) fn side(&self, queue: QueueId, other: QueueId) -> Side {
        self.lineage(queue).take_while(|id| !self.is_within(other, *id)).collect()
    }

    /// Compares two priorities as they are seen from their queues' nearest common ancestor.
    pub(crate) fn compare(&self, one: (QueueId, i32), other: (QueueId, i32)) -> Ordering {
        self.priority_seen_from(other.0, one).cmp(&self.priority_seen_from(one.0, other))
    }

    /// A priority in `queue`, after the offsets and fences up to its nearest common ancestor with `viewer`.
    pub(crate) fn priority_seen_from(&self, viewer: QueueId, (queue, priority): (QueueId, i32)) -> i32 {
        self.side(queue, viewer).into_iter().fold(priority, |priority, id| {
            let settings = &self[id].settings;
            settings.priority_offset.saturating_add(if settings.priority_fence { 0 } else { priority })
        })
    }

    /// Whether the preemption fences let work in `preemptor` evict in `other` at all.
    pub(crate) fn is_within_fence(&self, preemptor: QueueId, other: Option<QueueId>) -> bool {
        let fence = self.lineage(preemptor).find(|id| self[*id].settings.preemption_fence);
        fence.is_none_or(|fence| other.is_some_and(|other| self.is_within(other, fence)))
    }

    /// Those of `levels` that are entitled to something in `size`.
    pub(crate) fn entitled_to<'a>(
        &'a self,
        size: &'a Amount,
        levels: impl IntoIterator<Item = QueueId> + 'a,
    ) -> impl Iterator<Item = &'a QueueInfo> {
        let queues = levels.into_iter().map(|id| &self[id]);
        queues.filter(|queue_info| queue_info.parent.is_some() && queue_info.shares.entitled.applies_to(size))
    }

    /// What a queue would use of a resource once the claimant had started, and a plan's victims were gone.
    pub(crate) fn used_with(&self, claims: Claims<'_>, level: QueueId, name: &ResourceName) -> u128 {
        let used = self[level].shares.used.get(name).saturating_sub(claims.freed_in(level, None, name));
        used.saturating_add(claims.claimant.extra.get(name))
    }

    /// Whether the claimant is owed room. Each of `levels` that is entitled to something that it asks for must stay
    /// within one such entitlement, and within each to a resource that is short or that `is_lacking`.
    pub(crate) fn check_owed(
        &self,
        claims: Claims<'_>,
        is_lacking: impl Fn(&ResourceName) -> bool,
    ) -> Result<(), Unowed> {
        let Claims { claimant, levels, .. } = claims;
        let mut verdict = Err(Unowed::NoEntitlement);
        for (level, has_share) in self.entitled_levels(&claimant.size, levels) {
            let (mut is_within_any, mut first_beyond) = (false, None);
            for (name, _) in claimant.size.iter() {
                match self.owed_at(level, has_share, name) {
                    None => {}
                    Some(owed) if self.used_with(claims, level, name) <= owed => is_within_any = true,
                    Some(_) if is_lacking(name) || claimant.short.contains(name) => {
                        return Err(Unowed::Beyond(level, name.clone()));
                    }
                    Some(_) => first_beyond = first_beyond.or(Some(name)),
                }
            }
            if let Some(name) = first_beyond.filter(|_| !is_within_any) {
                return Err(Unowed::Beyond(level, name.clone()));
            }
            verdict = Ok(());
        }
        verdict
    }

    /// The right by which a claimant that [is owed room](Self::check_owed) asks for one resource.
    pub(crate) fn claim_to(&self, claims: Claims<'_>, name: &ResourceName) -> Claim {
        let mut entitled = self.entitled_levels(&claims.claimant.size, claims.levels);
        match entitled.find(|(level, has_share)| self.owed_at(*level, *has_share, name).is_some()) {
            None => Claim::Unentitled,
            Some((level, _))
                if self.used_with(claims, level, name) <= self[level].settings.guaranteed.get(name) =>
            {
                Claim::Guarantee
            }
            Some(_) => Claim::WeightedShare,
        }
    }

    /// Whether any of `levels` is guaranteed something in `flavor` that the claimant asks for, and all stay within such
    /// guarantees if all of it runs there.
    pub(crate) fn is_within_flavor_guarantee(&self, claims: Claims<'_>, flavor: FlavorId) -> bool {
        let Claims { claimant, levels, .. } = claims;
        let guarantees =
            levels.iter().filter_map(|level| Some((*level, self.flavor_guarantee(*level, flavor)?)));
        let each =
            guarantees.flat_map(|(level, guarantee)| guarantee.iter().map(move |entry| (level, entry)));
        let mut asked = each.filter(|(_, (name, _))| claimant.size.get(name) > 0).peekable();
        asked.peek().is_some()
            && asked.all(|(level, (name, guaranteed))| {
                let used = self.used_in(level, flavor, name).saturating_sub(claims.freed_in(
                    level,
                    Some(flavor),
                    name,
                ));
                used.saturating_add(claimant.extra_in(flavor, name)) <= guaranteed
            })
    }

    /// Those of `levels` that are entitled to something in `size`, from the top, each with whether its weighted share
    /// counts. Below a queue that is entitled to nothing, weights divide only what that one has borrowed.
    fn entitled_levels<'a>(
        &'a self,
        size: &'a Amount,
        levels: &'a [QueueId],
    ) -> impl Iterator<Item = (QueueId, bool)> {
        let mut has_share = true;
        levels.iter().rev().copied().filter(|level| self[*level].parent.is_some()).filter_map(move |level| {
            let applies = size.iter().any(|(name, _)| self.owed_at(level, has_share, name).is_some());
            has_share &= applies;
            applies.then_some((level, has_share))
        })
    }

    fn owed_at(&self, level: QueueId, has_share: bool, name: &ResourceName) -> Option<u128> {
        let guaranteed = || Some(self[level].settings.guaranteed.get(name)).filter(|units| *units > 0);
        if has_share { self[level].shares.owed(name) } else { guaranteed() }
    }

    /// Whether a level that is `left` with so much of a resource has as much, for its weight, as the side of the claimant in
    /// `queue` will have.
    pub(crate) fn is_better_off(
        &self,
        (level, left): (QueueId, u128),
        queue: QueueId,
        claims: Claims<'_>,
        name: &ResourceName,
    ) -> bool {
        let Some((top, weight)) = claims.levels.last().and_then(|top| Some((*top, self[*top].weight()?)))
        else {
            return false;
        };
        let ratio = Share::new(left, self.used_with(claims, top, name)).to_f64();
        // A share below a queue with no weight is only borrowed, and so holds nothing against outsiders.
        self.weight_at_top(&self.side(level, queue))
            .is_none_or(|of_level| ratio * f64::from(weight) >= of_level)
    }

    /// The resources in `size` of which work in `queue` that is at least so large can reclaim none, each with the other
    /// queue that has the most. It names none if the work has any stronger claim than a weighted share.
    pub(crate) fn unreclaimable(
        &self,
        queue: QueueId,
        size: &Amount,
    ) -> Vec<(ResourceName, Option<QueueId>)> {
        let has_only_share = |level: QueueId| {
            let QueueInfo { shares, settings, parent, .. } = &self[level];
            let is_by_share = |(name, _)| {
                shares.owed(name).is_some() && shares.used.get(name) >= settings.guaranteed.get(name)
            };
            parent.is_none()
                || (self[level].weight().is_some()
                    && size.iter().all(is_by_share)
                    && self.flavors().all(|(flavor, _)| self.flavor_guarantee(level, flavor).is_none()))
        };
        if !self.lineage(queue).all(has_only_share) {
            return Vec::new();
        }
        let claimant = Claimant { extra: size.clone(), ..Claimant::default() };
        let is_above = |level: QueueId, name: &ResourceName| {
            self[level].shares.used.get(name) > self[level].shares.shielded(name).unwrap_or(0)
        };
        let could_give = |other: QueueId, name: &ResourceName| {
            let (taking, giving) = (self.side(queue, other), self.side(other, queue));
            let is_better_off = |level: QueueId| {
                let left = self[level].shares.used.get(name).saturating_sub(1);
                self.is_better_off((level, left), queue, claimant.against(&taking), name)
            };
            // A pod that is surplus in one thing that the work lacks goes with all that it holds.
            giving.iter().all(|level| is_above(*level, name) || is_better_off(*level))
                || size.iter().any(|(name, _)| giving.iter().all(|level| is_above(*level, name)))
        };
        let unreclaimable = size.iter().filter_map(|(name, _)| {
            let mut largest = None;
            for (other, info) in self.iter() {
                let used = info.shares.used.get(name);
                let is_rival = other != queue && info.partition_id == self[queue].partition_id;
                if is_rival && used > 0 && info.has_applications() && info.is_reclaimable() {
                    (!could_give(other, name)).then_some(())?;
                    largest = largest.max(Some((used, other)));
                }
            }
            Some((name.clone(), largest.map(|(_, other)| other)))
        });
        unreclaimable.collect()
    }

    /// A queue's weight as the siblings of the last of `levels` see it. `None` unless all of `levels` have a weight.
    pub(crate) fn weight_at_top(&self, levels: &[QueueId]) -> Option<f64> {
        let (top, below) = levels.split_last()?;
        below.iter().try_fold(f64::from(self[*top].weight()?), |weight, level| {
            let of_siblings = self[self[*level].parent?].shares.busy_weight;
            let of_level = f64::from(self[*level].weight()?);
            Some(weight * of_level / of_siblings.max(of_level))
        })
    }
}
