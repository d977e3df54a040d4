//! Finds the devices for some claims on one node. It changes nothing.

use std::borrow::Cow;
use std::fmt::Debug;
use std::ptr;

use bayplan_framework::snapshot::{NodeId, NodeView};
use smallvec::SmallVec;

use super::inventory::{Inventory, Pool, Usage};
use super::model::{Allocation, Choice, Count, Device, MOST_DEVICES};
use super::needs::Want;
use super::resolved::{ChoiceOffers, Offer, ResolvedSpec, Share};

/// A search that tries more devices than this gives up on the node. It is counted and not timed, so that decisions can
/// be repeated.
const MOST_STEPS: u32 = 4096;
/// For all the claims of one pod. The search recurses once for each.
const MOST_PICKS: usize = 4 * MOST_DEVICES;
/// The steps that are left, divided by this, are kept for a request's later alternatives.
const FALLBACK_DIVISOR: u32 = 3;

/// Ranks the devices that a request could have.
pub(crate) trait DeviceRanker: Debug + Send + Sync {
    /// The cost, in any unit, of leaving a device of `node` with `after` thousandths free where it had `before`.
    fn cost(&self, node: NodeId, before: u16, after: u16) -> f32;
}

#[derive(Clone, Debug)]
pub(super) struct DeviceOption<'a> {
    pub(super) pool: &'a Pool,
    pub(super) offer: Offer,
}

impl<'a> DeviceOption<'a> {
    pub(super) fn device(&self) -> &'a Device {
        &self.pool.model.layout.devices[self.offer.device]
    }

    fn is(&self, pool: &Pool, device: usize) -> bool {
        ptr::eq(self.pool, pool) && self.offer.device == device
    }
}

/// What a device is picked for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Purpose {
    /// The claim's number within the search.
    pub(super) claim: usize,
    pub(super) request: usize,
    pub(super) choice: usize,
    is_admin: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Pick<'a> {
    pub(super) option: DeviceOption<'a>,
    pub(super) purpose: Purpose,
    /// Whether it is the device's first user, and so draws on its counters.
    draws: bool,
}

/// One request to be met.
#[derive(Clone, Copy)]
struct Goal<'o> {
    resolved: &'o ResolvedSpec,
    claim: usize,
    request: usize,
    /// How many of its alternatives are passed over.
    skipped: usize,
}

impl<'o> Goal<'o> {
    fn choices(self) -> impl Iterator<Item = (Purpose, &'o Choice, &'o ChoiceOffers)> {
        let Self { resolved, claim, request, skipped } = self;
        let choices = resolved.spec.requests[request]
            .choices
            .iter()
            .zip(&resolved.offers_by_choice[request])
            .enumerate()
            .skip(skipped);
        choices.map(move |(choice, (wanted, choice_offers))| {
            (Purpose { claim, request, choice, is_admin: wanted.is_admin }, wanted, choice_offers)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SearchFailure {
    /// A claim has devices already, which the node cannot use.
    OutOfReach,
    NoDevices,
}

/// For each of some claims, its number in the search if it gets new devices.
pub(super) type Numbers = SmallVec<[Option<usize>; 2]>;
type DeviceOptions<'a> = SmallVec<[DeviceOption<'a>; 8]>;

#[derive(Clone)]
pub(crate) struct Search<'a> {
    pub(super) node: NodeView<'a>,
    pools: SmallVec<[&'a Pool; 2]>,
    pub(super) picks: SmallVec<[Pick<'a>; 8]>,
    /// The devices that are awaited by a pod for which there are not enough yet.
    barred: Vec<DeviceOption<'a>>,
    /// Whether it takes every device to be free.
    is_vacant: bool,
    ranker: Option<&'a dyn DeviceRanker>,
    claims: usize,
    steps_left: u32,
    most_picks: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(inventory: &'a Inventory, node: NodeView<'a>, is_vacant: bool) -> Self {
        let (pools, picks, barred) = (inventory.pools_of(node).collect(), SmallVec::new(), Vec::new());
        Self { node, pools, picks, barred, is_vacant, ranker: None, claims: 0, steps_left: 0, most_picks: 0 }
    }

    /// Picks the devices for one pod's claims, or none.
    pub(crate) fn serve(
        &mut self,
        wants: &[Want],
        ranker: Option<&'a dyn DeviceRanker>,
    ) -> Result<Numbers, SearchFailure> {
        if wants.iter().map(|want| want.extended_count(&self.node)).sum::<usize>() > MOST_DEVICES {
            return Err(SearchFailure::NoDevices);
        }
        let mark = self.picks.len();
        let (mut numbers, mut goals) = (Numbers::new(), SmallVec::<[Goal<'_>; 2]>::new());
        for want @ Want { existing, resolved, fallback, .. } in wants {
            if !want.applies_to(&self.node) {
                numbers.push(None);
                continue;
            }
            self.claims += 1;
            let usable = existing.as_ref().filter(|existing| existing.allocation.reach.admits(&self.node));
            match resolved {
                _ if usable.is_some_and(|existing| {
                    existing.is_counted || self.pick_allocated(&existing.allocation)
                }) =>
                {
                    numbers.push(None);
                }
                Some(resolved) => {
                    numbers.push(Some(self.claims));
                    let mut digits = *fallback;
                    for (request, choices) in resolved.offers_by_choice.iter().enumerate() {
                        let base = choices.len().max(1);
                        goals.push(Goal { resolved, claim: self.claims, request, skipped: digits % base });
                        digits /= base;
                    }
                }
                None => {
                    self.picks.truncate(mark);
                    return Err(SearchFailure::OutOfReach);
                }
            }
        }
        self.most_picks = self.picks.len() + MOST_PICKS;
        // Without this, each way to meet the first requests would be tried before a later one is found hopeless.
        let is_possible = |goal: &Goal<'_>| {
            goal.choices().any(|(purpose, choice, choice_offers)| {
                self.options(purpose, choice, choice_offers).is_some()
            })
        };
        let are_all_possible = goals.iter().skip(1).all(is_possible);
        // A ranker changes the order of the search, which may then run out of steps where the filter's did not. So a
        // search that fails with one is repeated without.
        for ranker in ranker.into_iter().map(Some).chain([None]).filter(|_| are_all_possible) {
            (self.ranker, self.steps_left) = (ranker, MOST_STEPS);
            if self.meet(&goals) {
                return Ok(numbers);
            }
        }
        self.picks.truncate(mark);
        Err(SearchFailure::NoDevices)
    }

    /// Sets devices aside for a pod that is placed on the node and has none yet. If there are too few, all that would
    /// do are barred to others.
    pub(super) fn set_aside(&mut self, wants: &[Want]) {
        if self.serve(wants, None) == Err(SearchFailure::NoDevices) {
            let node = self.node;
            for choice_offers in wants
                .iter()
                .filter(|want| want.applies_to(&node))
                .filter_map(|want| want.resolved.as_ref())
                .flat_map(|resolved| resolved.offers_by_choice.iter().flatten())
            {
                let awaited: Vec<_> = self.offers(choice_offers).collect();
                self.barred.extend(awaited);
            }
        }
    }

    /// The thousandths that are free of each device of the node's own pools whose driver `is_wanted`.
    pub(crate) fn free_shares(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = u16> {
        let pools = self
            .pools
            .iter()
            .filter(move |pool| pool.reach.only_node().is_some() && is_wanted(&pool.key.driver));
        pools.flat_map(|pool| (0..pool.usage.len()).map(|device| self.free_share(pool, device)))
    }

    /// Which choice each request of the given claims has got.
    pub(super) fn choices(&self, numbers: &Numbers) -> impl Iterator<Item = usize> {
        let requests = self
            .picks
            .chunk_by(|a, b| (a.purpose.claim, a.purpose.request) == (b.purpose.claim, b.purpose.request));
        requests
            .map(|picks| picks[0].purpose)
            .filter(|purpose| numbers.contains(&Some(purpose.claim)))
            .map(|purpose| purpose.choice)
    }

    /// Picks the very devices of an allocation that does not count as in use, if they are all free.
    fn pick_allocated(&mut self, allocation: &Allocation) -> bool {
        let mark = self.picks.len();
        for allocated in allocation.devices.iter().filter(|allocated| !allocated.is_admin) {
            let pool = self.pools.iter().copied().find(|pool| pool.key == allocated.pool);
            let option = pool.and_then(|pool| {
                let (device, portion) = pool.model.locate(allocated)?;
                let share = Share::of(&pool.model.layout.devices[device], portion.as_ref());
                Some(DeviceOption { pool, offer: Offer { device, portion, share } })
            });
            let purpose = Purpose { claim: self.claims, ..Purpose::default() };
            let Some(option) = option.filter(|option| self.is_free(option, purpose)) else {
                self.picks.truncate(mark);
                return false;
            };
            self.pick(option, purpose);
        }
        true
    }

    fn meet(&mut self, goals: &[Goal<'_>]) -> bool {
        let Some(goal) = goals.first() else { return true };
        goal.choices().any(|(purpose, choice, choice_offers)| {
            let Some((mut options, count)) = self.options(purpose, choice, choice_offers) else {
                return false;
            };
            let has = self.picks.iter().filter(|pick| pick.purpose.claim == goal.claim).count();
            if let Some(ranker) = self.ranker.filter(|_| options.len() > count) {
                self.sort(&mut options, ranker);
            }
            // Devices that are ready at once go first.
            options.sort_by_key(|option| option.device().conditions.must_be_awaited());
            // An alternative that is hard to rule out must leave some steps for those after it.
            let has_fallback = purpose.choice + 1 < goal.resolved.offers_by_choice[goal.request].len();
            let kept = if has_fallback { self.steps_left / FALLBACK_DIVISOR } else { 0 };
            self.steps_left -= kept;
            let is_met = has + count <= MOST_DEVICES
                && self.picks.len() + count <= self.most_picks
                && self.choose(goals, purpose, &options, count);
            self.steps_left += kept;
            is_met
        })
    }

    /// Picks `count` of `options` for the first goal, in such a way that the others can be met too.
    fn choose(
        &mut self,
        goals: &[Goal<'_>],
        purpose: Purpose,
        options: &[DeviceOption<'a>],
        count: usize,
    ) -> bool {
        if count == 0 {
            return self.meet(&goals[1..]);
        }
        let (resolved, mut rest) = (goals[0].resolved, options);
        while let [option, others @ ..] = rest
            && rest.len() >= count
            && self.steps_left > 0
        {
            rest = others;
            if !self.is_free(option, purpose) || !self.suits(resolved, option, purpose) {
                continue;
            }
            self.steps_left -= 1;
            self.pick(option.clone(), purpose);
            let suitable =
                || others.iter().filter(|other| self.suits(resolved, other, purpose)).take(count - 1).count();
            if (resolved.spec.constraints.is_empty() || suitable() == count - 1)
                && self.choose(goals, purpose, others, count - 1)
            {
                return true;
            }
            self.picks.pop();
        }
        false
    }

    /// The free devices for a choice, and how many it takes. `None` if they are too few.
    fn options(
        &self,
        purpose: Purpose,
        choice: &Choice,
        choice_offers: &ChoiceOffers,
    ) -> Option<(DeviceOptions<'a>, usize)> {
        let free: DeviceOptions<'a> =
            self.offers(choice_offers).filter(|option| self.is_free(option, purpose)).collect();
        let count = match choice.count {
            Count::Exactly(count) => count,
            Count::All => {
                // While a driver is updating a pool, the set of all its devices is not known.
                let is_in_doubt = |pool: &&Pool| {
                    !pool.is_usable() && free.iter().any(|option| option.pool.key.driver == pool.key.driver)
                };
                let has_tainted = |pool: &&Pool| {
                    choice_offers
                        .tainted(pool)
                        .iter()
                        .any(|device| pool.model.layout.devices[*device].reach.admits(&self.node))
                };
                if self.pools.iter().any(|pool| is_in_doubt(pool) || has_tainted(pool)) {
                    return None;
                }
                self.offers(choice_offers).count().max(1)
            }
        };
        (free.len() >= count).then_some((free, count))
    }

    fn offers(&self, choice_offers: &ChoiceOffers) -> impl Iterator<Item = DeviceOption<'a>> {
        let offers = self.pools.iter().flat_map(|&pool| {
            choice_offers.offers(pool).iter().map(move |offer| DeviceOption { pool, offer: offer.clone() })
        });
        offers.filter(|option| option.device().reach.admits(&self.node))
    }

    fn sort(&self, options: &mut DeviceOptions<'a>, ranker: &dyn DeviceRanker) {
        let costs = options.drain(..).map(|option| {
            let before = self.free_share(option.pool, option.offer.device);
            (
                ranker.cost(self.node.id(), before, before.saturating_sub(option.offer.share.most)),
                before,
                option,
            )
        });
        let mut costs: SmallVec<[_; 8]> = costs.collect();
        costs.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        options.extend(costs.into_iter().map(|(.., option)| option));
    }

    fn pick(&mut self, option: DeviceOption<'a>, purpose: Purpose) {
        let draws = !purpose.is_admin && self.usage(option.pool, option.offer.device).users == 0;
        self.picks.push(Pick { option, purpose, draws });
    }

    /// The use of a device, with the picks so far.
    fn usage<'p>(&self, pool: &'p Pool, device: usize) -> Cow<'p, Usage> {
        let mut usage = Cow::Borrowed(&pool.usage[device]);
        if self.is_vacant && usage.users > 0 {
            usage = Cow::Owned(Usage { taken: usage.taken.iter().map(|_| 0).collect(), ..Usage::default() });
        }
        for pick in self.picks.iter().filter(|pick| pick.option.is(pool, device) && !pick.purpose.is_admin) {
            usage.to_mut().add(pick.option.offer.portion.as_ref());
        }
        usage
    }

    fn is_free(&self, option: &DeviceOption<'_>, purpose: Purpose) -> bool {
        let (pool, device) = (option.pool, option.offer.device);
        if purpose.is_admin {
            return !self
                .picks
                .iter()
                .any(|pick| pick.purpose.claim == purpose.claim && pick.option.is(pool, device));
        }
        let usage = self.usage(pool, device);
        usage.has_room(option.device(), option.offer.portion.as_ref())
            && (usage.users > 0 || self.has_counters(pool, device))
            && !self.barred.iter().any(|awaited| awaited.is(pool, device))
    }

    fn has_counters(&self, pool: &Pool, device: usize) -> bool {
        pool.model.draws[device].iter().all(|(counter, amount)| {
            let picks = self.picks.iter().filter(|pick| pick.draws && ptr::eq(pick.option.pool, pool));
            let picked = picks
                .flat_map(|pick| &pool.model.draws[pick.option.offer.device])
                .filter(|(drawn_on, _)| drawn_on == counter);
            let drawn = if self.is_vacant { 0 } else { pool.drawn[*counter] };
            drawn + picked.map(|(_, taken)| taken).sum::<u128>() + amount
                <= pool.model.layout.counters[*counter].nanos
        })
    }

    fn free_share(&self, pool: &Pool, device: usize) -> u16 {
        let usage = self.usage(pool, device);
        if usage.users > 0 || self.has_counters(pool, device) {
            usage.free_share(&pool.model.layout.devices[device])
        } else {
            0
        }
    }

    /// Whether a device keeps the claim's constraints, beside those picked for it so far.
    fn suits(&self, resolved: &ResolvedSpec, option: &DeviceOption<'_>, purpose: Purpose) -> bool {
        let choice = |purpose: Purpose| &resolved.spec.requests[purpose.request].choices[purpose.choice];
        resolved
            .spec
            .constraints
            .iter()
            .filter(|constraint| choice(purpose).is_among(&constraint.requests))
            .all(|constraint| {
                let Some(values) = option.device().attribute(&constraint.attribute) else { return false };
                let picks = self.picks.iter().filter(|pick| {
                    pick.purpose.claim == purpose.claim && choice(pick.purpose).is_among(&constraint.requests)
                });
                let others = picks.filter_map(|pick| pick.option.device().attribute(&constraint.attribute));
                if constraint.is_distinct {
                    !values.iter().any(|value| others.clone().any(|theirs| theirs.contains(value)))
                } else {
                    values.iter().any(|value| others.clone().all(|theirs| theirs.contains(value)))
                }
            })
    }
}
