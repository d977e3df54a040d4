//! What an application has had over its life.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bayplan_locking::Token;
use bayplan_resources::Amount;

use super::Application;

/// What an application's pods had, as far as they have been [recorded](Application::record_run).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Consumption {
    /// The most that it had at once before one of them left, in each resource.
    pub peak: Amount,
    /// Their sizes times their seconds, by the kind of their node.
    pub used: BTreeMap<Option<Arc<str>>, Amount>,
    /// The part of that which belongs to pods that were evicted.
    pub preempted: BTreeMap<Option<Arc<str>>, Amount>,
}

impl Application {
    /// Records the run of a pod that is about to be released.
    pub fn record_run(&self, size: &Amount, time: Duration, node_kind: Option<Arc<str>>, was_evicted: bool) {
        let (mut token, seconds) = (Token::root(), size.times(time.as_secs()));
        let data = &mut *self.data.write(&mut token);
        let consumption = data.consumption.get_or_insert_default();
        consumption.peak = consumption.peak.max_each(&data.totals.allocated.amount);
        if was_evicted {
            *consumption.preempted.entry(node_kind.clone()).or_default() += &seconds;
        }
        *consumption.used.entry(node_kind).or_default() += &seconds;
    }

    /// What its recorded pods had.
    pub fn consumption(&self) -> Consumption {
        self.data.read(&mut Token::root()).consumption.as_deref().cloned().unwrap_or_default()
    }
}
