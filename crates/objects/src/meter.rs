//! Resource-seconds for chargeback: what bound pods request, times how long they keep it.
//!
//! The sums are whole numbers of unit-nanoseconds, brought up to date only when a pod starts or ends. They are
//! exact however seldom they are read.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bayplan_locking::{Mutex, Token, rank};
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;

use crate::{PartitionName, QueuePath};

/// How often idle totals are looked for. That visits every payer, and need not be prompt.
const SWEEP_INTERVAL: Duration = Duration::from_mins(1);
/// The most resources that one payer is metered in. Each is a series in the metrics, so there has to be a bound.
const MOST_RESOURCES: usize = 32;
/// A pod can request any resource name. Past this many, only resources that the pod's node offers are added for a
/// payer, so that made-up names cannot crowd out its GPUs.
const MOST_UNOFFERED_RESOURCES: usize = 16;

/// Who is billed for a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub struct Payer {
    /// The partition that it is charged to.
    pub partition: PartitionName,
    /// The queue that it is charged to.
    pub queue: QueuePath,
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its node's value of the label that tells one price from another, if it has one.
    pub node_label: Option<Arc<str>>,
}

/// What one payer has used.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PayerUsage {
    /// `None` for all those together that came when the meter was [full](Meter::MOST_PAYERS).
    pub payer: Option<Payer>,
    /// Cores, bytes or units, times seconds. The resource `pods` counts the pods.
    pub seconds: Vec<(ResourceName, f64)>,
}

/// One pod that is being billed. Its owner must [stop](Self::stop) it.
#[derive(Debug)]
#[must_use = "the pod is billed until this is stopped"]
#[doc(hidden)]
pub struct MeteredPod {
    payer_totals: Arc<PayerTotals>,
    size: Arc<Amount>,
}

/// Meters the use of resources, on the scheduling loop's clock. Only the loop may change it.
#[derive(Debug, Default)]
pub struct Meter(Mutex<rank::Leaf, MeterData>);

#[derive(Default)]
struct MeterData {
    is_running: bool,
    now: Option<SystemTime>,
    next_sweep: Option<SystemTime>,
    payers: HashMap<Option<Payer>, Arc<PayerTotals>>,
}

#[derive(Debug)]
struct PayerTotals {
    payer: Option<Payer>,
    resources: Mutex<rank::Leaf, Vec<ResourceTotal>>,
}

struct ResourceTotal {
    resource: ResourceName,
    /// What is in use since `since`.
    units: u128,
    since: SystemTime,
    /// The unit-nanoseconds until `since`.
    accrued: u128,
}

impl Meter {
    /// The most payers that are told apart.
    pub const MOST_PAYERS: usize = 5000;
    /// A total that has stopped growing stays this long, so that its last value is read, and then goes.
    pub const LINGER: Duration = Duration::from_mins(15);

    /// Bills `payer` for a pod of `size` from `now` on. `offered` is what the pod's node has, if that is known.
    #[doc(hidden)]
    pub fn start_pod(
        &self,
        payer: Payer,
        size: &Arc<Amount>,
        offered: Option<&Amount>,
        now: SystemTime,
    ) -> MeteredPod {
        let mut token = Token::root();
        let payer_totals = self.0.lock(&mut token).payer_totals(payer);
        let (mut totals, mut size) = (payer_totals.resources.lock(&mut token), Arc::clone(size));
        let mut unmetered = Vec::new();
        for (resource, units) in with_pod(&size) {
            let has_room = |totals: &[ResourceTotal]| {
                let is_offered = offered.is_some_and(|offered| offered.get(resource) > 0);
                totals.len() < if is_offered { MOST_RESOURCES } else { MOST_UNOFFERED_RESOURCES }
            };
            if let Some(total) = totals.iter_mut().find(|total| total.resource == *resource) {
                total.set(total.units.saturating_add(units), now);
            } else if has_room(&totals) {
                totals.push(ResourceTotal { resource: resource.clone(), units, since: now, accrued: 0 });
            } else {
                unmetered.push(resource.clone());
            }
        }
        drop(totals);
        if !unmetered.is_empty() {
            let metered = size.iter().filter(|(resource, _)| unmetered.binary_search(resource).is_err());
            size = Arc::new(metered.map(|(resource, units)| (resource.clone(), units)).collect());
        }
        MeteredPod { payer_totals, size }
    }

    /// Has the meter run from `now` on, unless it does already. No time before that is billed.
    #[doc(hidden)]
    pub fn start(&self, now: SystemTime) {
        let mut token = Token::root();
        if self.0.lock(&mut token).is_running {
            return;
        }
        let payers = self.0.lock(&mut token).payers();
        for payer_totals in payers {
            payer_totals
                .resources
                .lock(&mut token)
                .iter_mut()
                .for_each(|total| (total.since, total.accrued) = (now, 0));
        }
        self.0.lock(&mut token).is_running = true;
    }

    /// Moves the clock that readings are taken by, and now and then drops the totals that have stopped growing for
    /// [long enough](Self::LINGER).
    #[doc(hidden)]
    pub fn advance(&self, now: SystemTime) {
        let mut token = Token::root();
        let mut data = self.0.lock(&mut token);
        data.now = Some(now);
        if data.next_sweep.is_some_and(|due| now < due) {
            return;
        }
        data.next_sweep = now.checked_add(SWEEP_INTERVAL);
        let payers = data.payers();
        drop(data);

        for payer_totals in payers {
            let mut totals = payer_totals.resources.lock(&mut token);
            totals.retain(|total| {
                total.units > 0 || total.since.checked_add(Self::LINGER).is_none_or(|stop| now < stop)
            });
            if totals.is_empty() {
                drop(totals);
                self.0.lock(&mut token).payers.remove(&payer_totals.payer);
            }
        }
    }

    /// The time of the last [advance](Self::advance).
    pub fn now(&self) -> Option<SystemTime> {
        self.0.lock(&mut Token::root()).now
    }

    /// What has been used until [now](Self::now), by payer and then resource. No total ever falls, but one that has
    /// [gone](Self::LINGER) starts again from zero.
    pub fn read(&self) -> Vec<PayerUsage> {
        let mut token = Token::root();
        let data = self.0.lock(&mut token);
        let Some(now) = data.now.filter(|_| data.is_running) else { return Vec::new() };
        let mut payers = data.payers();
        drop(data);

        payers.sort_unstable_by(|a, b| a.payer.cmp(&b.payer));
        let read = |total: &ResourceTotal| {
            (total.resource.clone(), total.resource.to_base_units(total.at(now)) / 1e9)
        };
        let readings = payers.iter().map(|payer_totals| {
            let mut seconds: Vec<_> = payer_totals.resources.lock(&mut token).iter().map(read).collect();
            seconds.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            PayerUsage { payer: payer_totals.payer.clone(), seconds }
        });
        readings.collect()
    }
}

impl MeterData {
    /// A copy, since a payer's totals may not be locked under the meter's lock.
    fn payers(&self) -> Vec<Arc<PayerTotals>> {
        self.payers.values().cloned().collect()
    }

    fn payer_totals(&mut self, payer: Payer) -> Arc<PayerTotals> {
        let key = Some(payer);
        if let Some(payer_totals) = self.payers.get(&key) {
            return Arc::clone(payer_totals);
        }
        let named = self.payers.len() - usize::from(self.payers.contains_key(&None));
        let payer_totals = self.payers.entry(key.filter(|_| named < Meter::MOST_PAYERS));
        Arc::clone(payer_totals.or_insert_with_key(|payer| {
            Arc::new(PayerTotals { payer: payer.clone(), resources: Mutex::default() })
        }))
    }
}

impl MeteredPod {
    /// Stops billing for the pod.
    pub fn stop(self, now: SystemTime) {
        let mut token = Token::root();
        let mut totals = self.payer_totals.resources.lock(&mut token);
        for (resource, units) in with_pod(&self.size) {
            if let Some(total) = totals.iter_mut().find(|total| total.resource == *resource) {
                total.set(total.units.saturating_sub(units), now);
            }
        }
    }
}

impl ResourceTotal {
    fn at(&self, now: SystemTime) -> u128 {
        let elapsed = now.duration_since(self.since).unwrap_or_default();
        self.accrued.saturating_add(self.units.saturating_mul(elapsed.as_nanos()))
    }

    fn set(&mut self, units: u128, now: SystemTime) {
        (self.accrued, self.units, self.since) = (self.at(now), units, self.since.max(now));
    }
}

/// One of the resource `pods`, then the rest of `size`. `pods` comes first so that it always gets a total, which
/// keeps the payer listed while it has any pod.
fn with_pod(size: &Amount) -> impl Iterator<Item = (&ResourceName, u128)> {
    static PODS: ResourceName = ResourceName::PODS;
    std::iter::once((&PODS, 1)).chain(size.iter().filter(|(resource, _)| **resource != PODS))
}
