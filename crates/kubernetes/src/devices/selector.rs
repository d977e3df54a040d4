//! Conditions on devices. Each is compiled once, and run once for devices that it cannot tell apart.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use bayplan_framework::model::Name;
use dashmap::DashMap;
use foldhash::quality::RandomState;

use super::cel::{Budget, Program};
use super::model::Device;

/// Bounds a selector's cache of results, which is emptied when it is full.
const MOST_VERDICTS: usize = 4096;
/// Beyond so many selectors, those that nothing uses are dropped.
const MOST_SELECTORS: usize = 4096;

#[derive(Debug)]
pub(crate) struct Selector {
    text: Name,
    program: Result<Program, String>,
    /// By a hash of all that it reads of a device.
    verdicts: DashMap<u64, Result<bool, Name>, RandomState>,
}

impl Selector {
    /// Why it does not compile.
    pub(crate) fn flaw(&self) -> Option<&str> {
        self.program.as_ref().err().map(String::as_str)
    }

    pub(super) fn matches(&self, driver: &Name, device: &Device, budget: &mut Budget) -> Result<bool, Name> {
        let program = self.program.as_ref().map_err(|flaw| Name::from(flaw.as_str()))?;
        let mut hasher = self.verdicts.hasher().build_hasher();
        (driver, device.is_shareable).hash(&mut hasher);
        device
            .attributes
            .iter()
            .filter(|attribute| program.reads(&attribute.name))
            .for_each(|attribute| attribute.hash(&mut hasher));
        (device.capacities.iter().filter(|capacity| program.reads(&capacity.name)))
            .for_each(|capacity| (&capacity.name, capacity.value).hash(&mut hasher));
        let known = self.verdicts.get(&hasher.finish()).map(|verdict| verdict.clone());
        known.unwrap_or_else(|| {
            let verdict = program.run(driver, device, budget).map_err(Name::from);
            if self.verdicts.len() >= MOST_VERDICTS {
                self.verdicts.clear();
            }
            // It may be another selector that has spent the budget.
            if !budget.is_spent() {
                self.verdicts.insert(hasher.finish(), verdict.clone());
            }
            verdict
        })
    }
}

/// Whether all of `selectors` match. The first that does not ends the list, so it can guard the others.
pub(super) fn all_match<'a>(
    selectors: impl IntoIterator<Item = &'a Arc<Selector>>,
    driver: &Name,
    device: &Device,
    budget: &mut Budget,
) -> Result<bool, Name> {
    let mut verdicts = selectors.into_iter().map(|selector| selector.matches(driver, device, budget));
    verdicts.find(|verdict| *verdict != Ok(true)).unwrap_or(Ok(true))
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Selector {}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// The selectors that have been compiled, by their text.
#[derive(Debug, Default)]
pub(crate) struct Selectors(DashMap<Name, Arc<Selector>>);

impl Selectors {
    pub(crate) fn get(&self, text: &str) -> Arc<Selector> {
        let known = self.0.get(text).map(|known| Arc::clone(&known));
        known.unwrap_or_else(|| {
            if self.0.len().is_multiple_of(MOST_SELECTORS) {
                self.0.retain(|_, selector| Arc::strong_count(selector) > 1);
            }
            let verdicts = DashMap::with_hasher_and_shard_amount(RandomState::default(), 2);
            let selector =
                Arc::new(Selector { text: text.into(), program: Program::compile(text), verdicts });
            self.0.insert(selector.text.clone(), Arc::clone(&selector));
            selector
        })
    }
}
