//! Whom the shares let a plan evict. The manual's page on evictions gives the same rules in words.

use crate::state::Shield;
use std::time::Duration;

use bayplan_resources::{Amount, ResourceName};

use super::Aim;
use super::planner::Planner;
use super::victim_sets::{Lack, QueueLoad, VictimSet};
use crate::api::EvictionCause;
use crate::decide::victims::{ReclaimDepth, VictimReason};
use crate::state::{Claim, Claims, FlavorId, Freed, QueueId, State, Unowed, Work, is_device};

/// A gang of up to so many members is ended for any share that is owed.
const SMALL_GANG: usize = 4;

/// A larger one is ended at once only if the owed work could use at least one part in so many of it.
const SMALLEST_PART: u128 = 4;

/// Or else once the work has waited this long.
const WAIT_FOR_SMALL_SHARE: Duration = Duration::from_hours(4);

/// Why reclaim may take a victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grounds {
    /// Its queue is above its entitlement, and the work has this claim.
    Above(Claim),
    /// The work is within its guarantee, and the victim's queue is above its own.
    Guarantee,
    /// The victim's queue stays at least as well off, for its weight, as the work's will be.
    BetterOff,
    /// The work is within its guarantee in this flavor.
    Flavor(FlavorId),
}

impl Grounds {
    /// Whether the work has nothing stronger than a weighted share.
    fn is_for_share(self) -> bool {
        matches!(self, Self::Above(Claim::WeightedShare) | Self::BetterOff)
    }
}

/// What giving up some of a resource does to a victim's queue. Later ones cut deeper.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cut {
    Surplus,
    /// It has no entitlement to it.
    Unentitled,
    /// It falls below its weighted share.
    BelowShare,
}

/// A victim set against the shares, as the victims before it have left them.
#[derive(Clone, Copy)]
struct Case<'a> {
    state: &'a State,
    /// The queue that the victims go for.
    other: QueueId,
    load: &'a QueueLoad,
    lack: &'a Lack,
    taken: &'a Freed,
    depth: ReclaimDepth,
    /// Whether they are of an elastic gang, and so could come back one by one.
    is_divisible: bool,
}

impl Planner<'_> {
    /// Whether the shares let a set go for its `lack`, after victims that have `taken` so much. `freed` is what counts
    /// in favour of the work's own queues. Without it their entitlements are not judged.
    pub(super) fn judge(
        &self,
        set: &VictimSet,
        lack: &Lack,
        taken: &Freed,
        freed: Option<&Freed>,
    ) -> Result<Grounds, Option<Shield>> {
        let state = &*self.txn;
        let is_in_flavor = set.loads.iter().any(|load| !load.by_flavor.is_empty());
        let is_divisible = set.gang.filter(|_| is_in_flavor).is_some_and(|gang| {
            set.victims.iter().any(|victim| state.gangs()[gang].can_spare([victim.part]))
        });
        let case = |load, other, depth| Case { state, other, load, lack, taken, depth, is_divisible };
        let keeps = |other| {
            set.loads.iter().try_for_each(|load| case(load, other, ReclaimDepth::Surplus).keeps_entitlement())
        };
        match (self.aim, self.work, set.reason) {
            (Aim::Evict(allowed), Some(work), VictimReason::Evicted(EvictionCause::Reclaim)) => {
                let mut grounds = Err(None);
                for load in &set.loads {
                    let levels = state.ledger().queues.side(work.queue, load.queue);
                    let claims = freed.map(|freed| Claims {
                        claimant: &self.claimant,
                        levels: &levels,
                        freed: Some(freed),
                    });
                    let case = case(load, work.queue, allowed.depth);
                    let mut found = case.grounds_for_reclaim(claims)?;
                    // A gang's minimum goes before the extra members of another, so it is not their last victim.
                    if found.is_for_share() && set.victims.len() > 1 && state.is_extra_member(work.head) {
                        found =
                            case.no_deeper_than(ReclaimDepth::WeightedShare).grounds_for_reclaim(claims)?;
                    }
                    if self.is_out_of_proportion(work, set, load, lack, found) {
                        return Err(set.gang.map(Shield::Proportion));
                    }
                    grounds = Ok(found);
                }
                return grounds;
            }
            (_, Some(work), VictimReason::Evicted(EvictionCause::Priority)) if !work.is_critical() => {
                keeps(work.queue)?;
            }
            (Aim::Trim { keeps_entitlements_below: Some(parent), .. }, ..) => keeps(parent)?,
            _ => {}
        }
        Ok(set.grounds)
    }

    /// Notes what has kept the plan from a victim.
    pub(super) fn note_shield(&mut self, shield: Option<Shield>) {
        if let (Some(Shield::Proportion(_)), Some(work)) = (&shield, self.work) {
            self.findings.retry_by(Some(self.txn.pending()[work.head].first_seen + WAIT_FOR_SMALL_SHARE));
        }
        self.findings.shielded += usize::from(matches!(shield, Some(Shield::Entitlement(..))));
        // A gang that may go in time is the most that there is to say.
        if !matches!(self.findings.shield, Some(Shield::Proportion(_))) {
            self.findings.shield = shield.or(self.findings.shield.take());
        }
    }

    /// Whether a large gang would be ended for a weighted share that is only a small part of it.
    fn is_out_of_proportion(
        &self,
        work: &Work,
        set: &VictimSet,
        load: &QueueLoad,
        lack: &Lack,
        grounds: Grounds,
    ) -> bool {
        let (state, queues) = (&*self.txn, &self.txn.ledger().queues);
        if !grounds.is_for_share() || set.victims.len() <= SMALL_GANG {
            return false;
        }
        let top = queues.side(work.queue, load.queue).last().and_then(|top| queues[*top].parent);
        let is_worth_it = |(name, _): (&ResourceName, u128)| {
            let owed = top.map_or(0, |shared| queues.owed_and_waiting(shared, state.classes_for(work), name));
            let units = load.size.get(name);
            units > 0 && owed.max(self.claimant.size.get(name)).saturating_mul(SMALLEST_PART) >= units
        };
        state.now() < state.pending()[work.head].first_seen + WAIT_FOR_SMALL_SHARE
            && !lack.amount.iter().any(is_worth_it)
    }
}

impl Case<'_> {
    /// Without `claims`, the work is taken to be within its guarantee.
    fn grounds_for_reclaim(&self, claims: Option<Claims<'_>>) -> Result<Grounds, Option<Shield>> {
        let queues = &self.state.ledger().queues;
        let by_flavor = claims
            .zip(self.lack.flavor)
            .filter(|(claims, flavor)| queues.is_within_flavor_guarantee(*claims, *flavor));
        self.keeps_flavor_guarantees(by_flavor.is_some() || claims.is_none())?;
        if let Some((claims, flavor)) = by_flavor.filter(|_| self.depth >= ReclaimDepth::WeightedShare) {
            let mut guarantees =
                claims.levels.iter().filter_map(|level| queues.flavor_guarantee(*level, flavor));
            if !guarantees.any(|guarantee| self.helpful().any(|name| guarantee.get(name) > 0)) {
                self.may_go_for_unentitled(self.helpful())?;
            }
            return Ok(Grounds::Flavor(flavor));
        }
        if let Some(claims) = claims {
            queues.check_owed(claims, |name| self.lack.amount.get(name) > 0).or_else(|unowed| {
                match unowed {
                    // A guarantee in the flavor takes surplus first, like any other.
                    _ if by_flavor.is_some() => Ok(()),
                    Unowed::Beyond(queue, name) => Err(Some(Shield::Unowed(queue, name))),
                    Unowed::NoEntitlement => Err(None),
                }
            })?;
        }
        let claim_to = |name| claims.map_or(Claim::Guarantee, |claims| queues.claim_to(claims, name));
        self.may_go_for_unentitled(self.helpful().filter(|name| claim_to(name) == Claim::Unentitled))?;
        let may_give_all =
            || self.helpful().try_for_each(|name| self.cut(name, claim_to(name), claims).map(drop));
        let mut verdict = Err(None);
        for name in self.helpful() {
            let claim = claim_to(name);
            let grounds = self.cut(name, claim, claims).and_then(|cut| match (claim, cut) {
                (_, Cut::Surplus) | (Claim::Guarantee | Claim::Unentitled, Cut::Unentitled) => {
                    Ok(Grounds::Above(claim))
                }
                // The victim would otherwise come back for the other resource that it is guaranteed.
                (Claim::Guarantee | Claim::Unentitled, Cut::BelowShare) => {
                    may_give_all()?;
                    if !is_device(name) {
                        self.keeps_guarantees()?;
                    }
                    Ok(Grounds::Guarantee)
                }
                // A weighted share is the weakest claim, and takes nothing that the victim could then reclaim.
                (Claim::WeightedShare, _) => {
                    may_give_all()?;
                    // No guarantee of something else wins a device back from a weighted share.
                    if cut != Cut::Unentitled || !is_device(name) {
                        self.keeps_guarantees()?;
                    }
                    Ok(if cut == Cut::BelowShare { Grounds::BetterOff } else { Grounds::Above(claim) })
                }
            });
            match grounds {
                // Only a weighted share may have to wait for a large gang, so any other claim is the better one.
                Ok(_) if claim != Claim::WeightedShare => return grounds.map_err(Some),
                Ok(_) if verdict.is_err() => verdict = grounds.map_err(Some),
                Err(shield) if matches!(verdict, Err(None)) => verdict = Err(Some(shield)),
                _ => {}
            }
        }
        verdict
    }

    /// Whether the victim's queues stay at their entitlements in something that is lacking, or else in all that the
    /// victim takes. If not they would reclaim it.
    fn keeps_entitlement(&self) -> Result<(), Shield> {
        self.keeps_flavor_guarantees(false)?;
        self.levels().try_for_each(|level| {
            let shares = &self.state.ledger().queues[level].shares;
            let is_kept =
                |name| Some(self.left(level, name) >= shares.shielded(name)? + self.load.size.get(name));
            let lost = self.held().find(|name| is_kept(name) == Some(false));
            let lacking = self.helpful().find(|name| is_kept(name) == Some(false));
            match lost {
                Some(name) if !self.helpful().any(|name| is_kept(name) == Some(true)) => {
                    Err(Shield::Entitlement(level, lacking.unwrap_or(name).clone(), None))
                }
                _ => Ok(()),
            }
        })
    }

    /// The deepest cut that giving up a resource makes at any level on the victim's side.
    fn cut(&self, name: &ResourceName, claim: Claim, claims: Option<Claims<'_>>) -> Result<Cut, Shield> {
        let (queues, units) = (&self.state.ledger().queues, self.load.size.get(name));
        self.levels().try_fold(Cut::Surplus, |deepest, level| {
            let Some(shielded) = queues[level].shares.shielded(name) else {
                return Ok(deepest.max(Cut::Unentitled));
            };
            let (left, guaranteed) = (self.left(level, name), queues[level].settings.guaranteed.get(name));
            let may_cut_share = self.depth >= ReclaimDepth::WeightedShare
                && if claim == Claim::WeightedShare {
                    left >= guaranteed + units
                        && claims.is_some_and(|claims| self.is_better_off(level, name, claims))
                } else {
                    self.stays_at(left, guaranteed, units)
                };
            match (self.stays_at(left, shielded, units), may_cut_share) {
                (true, _) => Ok(deepest),
                (false, true) => Ok(Cut::BelowShare),
                (false, false) => Err(Shield::Entitlement(level, name.clone(), None)),
            }
        })
    }

    fn is_better_off(&self, level: QueueId, name: &ResourceName, claims: Claims<'_>) -> bool {
        let after = self.left(level, name).saturating_sub(self.load.size.get(name));
        self.state.ledger().queues.is_better_off((level, after), self.other, claims, name)
    }

    /// For the `lacking` resources, to which the work has no entitlement, it takes no pod that holds something within one.
    /// Otherwise two queues that are entitled to different resources would evict each other in turns.
    fn may_go_for_unentitled<'a>(
        &self,
        lacking: impl Iterator<Item = &'a ResourceName>,
    ) -> Result<(), Shield> {
        let (count, has_device) =
            lacking.fold((0, false), |(count, has_device), name| (count + 1, has_device || is_device(name)));
        let case = match count {
            0 => return Ok(()),
            // A guarantee of GPUs goes before others' weighted shares of CPU, but not the other way round.
            _ if has_device => self.no_deeper_than(ReclaimDepth::Surplus),
            _ if count == self.helpful().count() => self.no_deeper_than(ReclaimDepth::WeightedShare),
            _ => *self,
        };
        self.held().try_for_each(|name| case.cut(name, Claim::Unentitled, None).map(drop))
    }

    fn no_deeper_than(&self, depth: ReclaimDepth) -> Self {
        Self { depth: depth.min(self.depth), ..*self }
    }

    fn keeps_guarantees(&self) -> Result<(), Shield> {
        self.levels().try_for_each(|level| {
            let guarantee = &self.state.ledger().queues[level].settings.guaranteed;
            self.keeps(level, None, guarantee, &self.load.size, |name| self.left(level, name))
        })
    }

    /// A victim that came back within its guarantee in a flavor would evict work that is not `guaranteed_there`. So for
    /// such work a queue falls below that only by losing one set, which cannot come back in parts.
    fn keeps_flavor_guarantees(&self, guaranteed_there: bool) -> Result<(), Shield> {
        let queues = &self.state.ledger().queues;
        for (flavor, size) in &self.load.by_flavor {
            for level in self.levels() {
                let Some(guarantee) = queues.flavor_guarantee(level, *flavor) else { continue };
                let taken = self.taken.get(&(level, Some(*flavor)));
                let left = |name: &ResourceName| {
                    queues
                        .used_in(level, *flavor, name)
                        .saturating_sub(taken.map_or(0, |taken| taken.get(name)))
                };
                let may_cut = guaranteed_there || (!self.is_divisible && taken.is_none_or(Amount::is_zero));
                let case = if may_cut { *self } else { self.no_deeper_than(ReclaimDepth::Surplus) };
                case.keeps(level, Some(*flavor), guarantee, size, left)?;
            }
        }
        Ok(())
    }

    fn keeps(
        &self,
        level: QueueId,
        flavor: Option<FlavorId>,
        guarantee: &Amount,
        size: &Amount,
        left: impl Fn(&ResourceName) -> u128,
    ) -> Result<(), Shield> {
        let mut held = guarantee.iter().filter(|(name, _)| size.get(name) > 0);
        let broken = held.find(|(name, guaranteed)| !self.stays_at(left(name), *guaranteed, size.get(name)));
        broken.map_or(Ok(()), |(name, _)| Err(Shield::Entitlement(level, name.clone(), flavor)))
    }

    /// Whether `units` may be taken from `left`, given what is to stay.
    fn stays_at(&self, left: u128, floor: u128, units: u128) -> bool {
        left >= floor + if self.depth == ReclaimDepth::LastVictim { 1 } else { units }
    }

    /// What a queue uses of a resource once the earlier victims are gone.
    fn left(&self, level: QueueId, name: &ResourceName) -> u128 {
        let taken = self.taken.get(&(level, None)).map_or(0, |taken| taken.get(name));
        self.state.ledger().queues[level].shares.used.get(name).saturating_sub(taken)
    }

    /// The victim's queue, and those of its ancestors that the other queue does not share.
    fn levels(&self) -> impl Iterator<Item = QueueId> {
        self.state.ledger().queues.side(self.load.queue, self.other).into_iter()
    }

    fn held(&self) -> impl Iterator<Item = &ResourceName> {
        self.load.size.iter().map(|(name, _)| name)
    }

    /// The resources that the victim holds, and that are lacking.
    fn helpful(&self) -> impl Iterator<Item = &ResourceName> {
        self.held().filter(|name| self.lack.amount.get(name) > 0)
    }
}
