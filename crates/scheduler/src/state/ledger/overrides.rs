//! The limits as a transaction has changed them: some waived, some reserved room given up, some pods ended, and others started.

use std::sync::Arc;

use bayplan_objects::QuotaId;
use bayplan_resources::{Amount, ResourceName};

use super::Ledger;
use super::applications::AppId;
use super::quota::{AmountsByApplication, Breach, CountedAhead, LimitRequest};
use crate::api::LimitStanding;
use crate::state::queues::QueueId;

/// A limit on one resource or, with `None`, on applications.
pub(crate) type Waiver = (QuotaId, Option<ResourceName>);

/// What a transaction has changed about the limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct LimitOverrides {
    waived: Vec<Waiver>,
    reserved: Vec<(QueueId, ResourceName, u128)>,
    ended: AmountsByApplication,
    started: CountedAhead,
}

impl LimitOverrides {
    pub(crate) fn waive(&mut self, limits: &[Waiver]) {
        self.waived.extend_from_slice(limits);
    }

    pub(in crate::state) fn set_reserved(&mut self, queue: QueueId, name: &ResourceName, units: u128) {
        self.reserved.push((queue, name.clone(), units));
    }

    pub(in crate::state) fn count_as_ended(&mut self, application: AppId, size: &Arc<Amount>) {
        self.ended.add(application, size);
    }

    pub(crate) fn count_as_started(&mut self, ledger: &Ledger, request: &LimitRequest) {
        ledger.count_ahead(request, &mut self.started);
    }

    /// The first limit that is not waived and has no room for `request`.
    pub(super) fn breach<'a>(&self, ledger: &'a Ledger, request: &LimitRequest) -> Option<Breach<'a>> {
        self.breach_of(ledger, request, |quota, resource| {
            !self.waived.iter().any(|waiver| is_waiver_of(waiver, quota, resource))
        })
    }

    fn breach_of<'a>(
        &self,
        ledger: &'a Ledger,
        request: &LimitRequest,
        counts: impl Fn(QuotaId, Option<&ResourceName>) -> bool,
    ) -> Option<Breach<'a>> {
        let mut request = request.clone();
        request.credit.merge(&self.ended);
        ledger.breach_after(&request, Some(&self.started), counts)
    }
}

impl Ledger {
    /// What a queue has reserved of a resource, as the transaction has it.
    pub(in crate::state) fn reserved(&self, queue: QueueId, name: &ResourceName) -> u128 {
        let mut changed = self.overrides.iter().flat_map(|overrides| &overrides.reserved);
        let changed = changed.rfind(|(id, resource, _)| (*id, resource) == (queue, name));
        changed.map_or_else(|| self.queues[queue].settings.reserved.get(name), |(.., units)| *units)
    }

    /// The waived limits that have no room for `request`.
    pub(crate) fn overrun(&self, request: &LimitRequest) -> Vec<LimitStanding> {
        let Some(overrides) = &self.overrides else { return Vec::new() };
        let breach = |waiver| {
            overrides.breach_of(self, request, |quota, resource| is_waiver_of(waiver, quota, resource))
        };
        overrides.waived.iter().filter_map(breach).map(|breach| breach.standing()).collect()
    }
}

impl Breach<'_> {
    /// The waiver that would lift this limit.
    pub(crate) fn waiver(&self) -> Waiver {
        (self.quota.id(), self.shortfall().map(|(resource, _)| resource.clone()))
    }
}

fn is_waiver_of(waiver: &Waiver, quota: QuotaId, resource: Option<&ResourceName>) -> bool {
    waiver.0 == quota && waiver.1.as_ref() == resource
}
