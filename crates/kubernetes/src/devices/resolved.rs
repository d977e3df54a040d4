//! A claim's spec, with the devices that could serve each of its requests worked out for every model of pool.

use std::sync::Arc;

use bayplan_framework::model::{Name, ObjectKey};
use bayplan_framework::snapshot::Snapshot;
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::WHOLE;
use super::cel::Budget;
use super::inventory::{Inventory, Model, Pool, Portion};
use super::model::{Choice, ClaimSpec, Count, Device, DeviceClass, MOST_DEVICES};
use super::selector::all_match;

/// A device that a request could have if it were free.
#[derive(Clone, Debug)]
pub(super) struct Offer {
    pub(super) device: usize,
    /// `None` if it is taken whole.
    pub(super) portion: Option<Portion>,
    pub(super) share: Share,
}

/// A part of a device, in thousandths.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    /// By the capacity of which it takes the least. These shares of one device never add up to more than the whole.
    pub(super) least: u16,
    /// By the capacity of which it takes the most.
    pub(super) most: u16,
}

impl Share {
    pub(super) fn of(device: &Device, portion: Option<&Portion>) -> Self {
        let Some(portion) = portion else { return Self { least: WHOLE, most: WHOLE } };
        let parts = portion.iter().zip(&device.capacities).filter(|(_, capacity)| capacity.nanos() > 0);
        let parts = parts.map(|(taken, capacity)| (taken * u128::from(WHOLE), capacity.nanos()));
        let narrow = |share: u128| u16::try_from(share).unwrap_or(WHOLE).min(WHOLE);
        Self {
            least: parts.clone().map(|(taken, all)| taken / all).min().map_or(0, narrow),
            most: parts.map(|(taken, all)| taken.div_ceil(all)).max().map_or(WHOLE, narrow),
        }
    }
}

/// The devices of one model of pool that match one choice.
#[derive(Debug, Default)]
struct ModelOffers {
    offers: Vec<Offer>,
    /// The devices that would be offered but for a taint.
    tainted: Vec<usize>,
    /// Why a selector could not judge one of its devices.
    error: Option<Name>,
    /// Why a device that matches is never given.
    unsupported_field: Option<&'static str>,
}

#[derive(Debug, Default)]
pub(super) struct ChoiceOffers {
    pub(super) class: DeviceClass,
    /// By the model's serial number.
    by_model: HashMap<u64, Arc<ModelOffers>>,
}

impl ChoiceOffers {
    pub(super) fn offers(&self, pool: &Pool) -> &[Offer] {
        self.by_model.get(&pool.model.serial).map_or(&[], |model_offers| &model_offers.offers)
    }

    pub(super) fn tainted(&self, pool: &Pool) -> &[usize] {
        self.by_model.get(&pool.model.serial).map_or(&[], |model_offers| &model_offers.tainted)
    }
}

#[derive(Debug, Default)]
pub(crate) struct ResolvedSpec {
    pub(super) spec: Arc<ClaimSpec>,
    /// For each request, one for each of its choices.
    pub(super) offers_by_choice: Vec<Vec<ChoiceOffers>>,
    /// The inventory's revision at which it was resolved.
    pub(super) revision: u64,
    /// Why no node can satisfy it.
    pub(super) flaw: Option<String>,
    /// Why Bayplan cannot honour it, however many nodes there are.
    pub(super) obstacle: Option<String>,
    /// Why some devices were passed over.
    pub(super) error: Option<String>,
    /// Whether it could have a device that is not one node's own.
    pub(super) is_wide: bool,
    /// What it takes of its node's devices whichever are picked, and the most that it can be given.
    pub(super) certain: Amount,
    pub(super) at_most: Amount,
}

impl ResolvedSpec {
    /// `former` is an earlier result for the same spec and classes. What it has for a model is used again.
    pub(super) fn new(
        snapshot: &Snapshot,
        inventory: &Inventory,
        spec: &Arc<ClaimSpec>,
        former: Option<&Self>,
    ) -> Self {
        let mut resolved = Self {
            spec: Arc::clone(spec),
            revision: inventory.revision,
            obstacle: spec.flaw.clone(),
            ..Self::default()
        };
        let mut models: Vec<_> = inventory.models().collect();
        models.sort_unstable_by_key(|model| model.serial);
        let mut budget = Budget::default();
        for (r, request) in spec.requests.iter().enumerate() {
            let mut offers_by_choice = Vec::new();
            for (c, choice) in request.choices.iter().enumerate() {
                let mut choice_offers = ChoiceOffers::default();
                if let Some(class) = resolved.class_for(snapshot, choice) {
                    choice_offers.class = class.clone();
                    for model in &models {
                        let known = former
                            .and_then(|former| former.offers_by_choice[r][c].by_model.get(&model.serial))
                            .cloned();
                        let model_offers = known
                            .unwrap_or_else(|| Arc::new(model_offers(model, class, choice, &mut budget)));
                        if let (None, Some(error)) = (&resolved.error, &model_offers.error) {
                            resolved.error = Some(format!(
                                "request {}: a selector fails on some devices: {error}",
                                choice.name
                            ));
                        }
                        choice_offers.by_model.insert(model.serial, model_offers);
                    }
                }
                offers_by_choice.push(choice_offers);
            }
            if resolved.obstacle.is_none() {
                resolved.obstacle = obstacle(&request.choices, &offers_by_choice, &models);
            }
            resolved.add_bounds(inventory, &request.choices, &offers_by_choice);
            resolved.offers_by_choice.push(offers_by_choice);
        }
        resolved
    }

    /// How many entries its tables have.
    pub(super) fn entry_count(&self) -> usize {
        1 + self
            .offers_by_choice
            .iter()
            .flatten()
            .map(|choice_offers| choice_offers.by_model.len())
            .sum::<usize>()
    }

    fn class_for<'a>(&mut self, snapshot: &'a Snapshot, choice: &Choice) -> Option<&'a DeviceClass> {
        let (request, name) = (&choice.name, &choice.class);
        let Some(class) = snapshot.object::<DeviceClass>(&ObjectKey::global(name.clone())) else {
            self.flaw.get_or_insert_with(|| format!("request {request}: device class {name} does not exist"));
            return None;
        };
        if let Some(flaw) = class.selectors.iter().find_map(|selector| selector.flaw()) {
            self.obstacle.get_or_insert_with(|| {
                format!("request {request}: a selector of device class {name} is not valid: {flaw}")
            });
        }
        Some(class)
    }

    fn add_bounds(&mut self, inventory: &Inventory, choices: &[Choice], offers_by_choice: &[ChoiceOffers]) {
        let mut at_most = Amount::new();
        for (choice, choice_offers) in choices.iter().zip(offers_by_choice) {
            let wide: usize = inventory.wide_pools().map(|pool| choice_offers.offers(pool).len()).sum();
            self.is_wide |= wide > 0;
            if choice.is_admin {
                continue;
            }
            let (fewest, most) = match choice.count {
                Count::Exactly(count) => (count, count),
                Count::All => {
                    let on = |node: &Name| {
                        inventory
                            .local_pools(node)
                            .map(|pool| choice_offers.offers(pool).len())
                            .sum::<usize>()
                    };
                    (1, (inventory.hosts().map(on).max().unwrap_or(0) + wide).clamp(1, MOST_DEVICES))
                }
            };
            let shares = choice_offers
                .by_model
                .values()
                .flat_map(|model_offers| &model_offers.offers)
                .map(|offer| offer.share);
            let times = |count: usize, share: u16| {
                Amount::from_iter([(choice.resource.clone(), count as u128 * u128::from(share))])
            };
            at_most =
                at_most.max_each(&times(most, shares.clone().map(|share| share.most).max().unwrap_or(WHOLE)));
            if choices.len() == 1 && wide == 0 {
                self.certain += &times(fewest, shares.map(|share| share.least).min().unwrap_or(0));
            }
        }
        self.at_most += &at_most;
    }
}

/// Why a request has no device anywhere, if that is for more than a lack of them.
fn obstacle(choices: &[Choice], offers_by_choice: &[ChoiceOffers], models: &[&Model]) -> Option<String> {
    let mut all = choices.iter().zip(offers_by_choice).flat_map(|(choice, choice_offers)| {
        models
            .iter()
            .filter_map(move |model| Some((&choice.name, choice_offers.by_model.get(&model.serial)?)))
    });
    if all.clone().any(|(_, found)| !found.offers.is_empty() || !found.tainted.is_empty()) {
        return None;
    }
    all.find_map(|(request, found)| match (&found.error, found.unsupported_field) {
        (Some(error), _) => {
            Some(format!("request {request}: a selector cannot be run, and no device matches: {error}"))
        }
        (None, Some(field)) => Some(format!(
            "request {request}: the devices that match have {field}, which Bayplan does not support yet; \
             leave the pod to kube-scheduler"
        )),
        (None, None) => None,
    })
}

fn model_offers(model: &Model, class: &DeviceClass, choice: &Choice, budget: &mut Budget) -> ModelOffers {
    let mut model_offers = ModelOffers::default();
    for (position, device) in model.layout.devices.iter().enumerate() {
        match all_match(class.selectors.iter().chain(&choice.selectors), &model.layout.driver, device, budget)
        {
            Ok(true) if device.unsupported_field.is_some() => {
                model_offers.unsupported_field = device.unsupported_field;
            }
            Ok(true) if is_tolerated(device, choice) => {
                model_offers.offers.extend(offer(position, device, choice));
            }
            Ok(true) => {
                model_offers.tainted.extend(offer(position, device, choice).map(|offer| offer.device));
            }
            Ok(false) => {}
            Err(error) => _ = model_offers.error.get_or_insert(error),
        }
    }
    model_offers
}

fn is_tolerated(device: &Device, choice: &Choice) -> bool {
    device
        .taints
        .iter()
        .all(|taint| choice.tolerations.iter().any(|(toleration, _)| toleration.tolerates(taint)))
}

/// `None` if the device's capacities rule it out.
fn offer(position: usize, device: &Device, choice: &Choice) -> Option<Offer> {
    let has = |(key, wanted): &(Name, u128)| {
        device.capacities.iter().any(|capacity| capacity.is_called(key) && capacity.nanos() >= *wanted)
    };
    if !choice.capacity.iter().all(has) {
        return None;
    }
    let taken = device.capacities.iter().map(|capacity| {
        capacity.taken_by(
            choice.capacity.iter().find(|(key, _)| capacity.is_called(key)).map(|(_, wanted)| *wanted),
        )
    });
    let portion = if device.is_shareable { Some(taken.collect::<Option<_>>()?) } else { None };
    Some(Offer { device: position, share: Share::of(device, portion.as_ref()), portion })
}
