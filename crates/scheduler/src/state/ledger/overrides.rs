//! The limits as a transaction has changed them: some waived, some pods ended, and others started.

use std::sync::Arc;

use bayplan_objects::QuotaId;
use bayplan_resources::{Amount, ResourceName};

use super::Ledger;
use super::applications::AppId;
use super::quota::{AmountsByApplication, Breach, CountedAhead, LimitRequest};
use crate::api::LimitStanding;

/// A limit on one resource or, with `None`, on applications.
pub(crate) type Waiver = (QuotaId, Option<ResourceName>);

#[derive(Clone, Debug, Default)]
pub(crate) struct LimitOverrides {
    waived: Vec<Waiver>,
    ended: AmountsByApplication,
    started: CountedAhead,
}

impl LimitOverrides {
    pub(crate) fn waive(&mut self, limits: &[Waiver]) {
        self.waived.extend_from_slice(limits);
    }
    pub(crate) fn count_as_ended(&mut self, application: AppId, size: &Arc<Amount>) {
        self.ended.add(application, size);
    }
    pub(crate) fn count_as_started(&mut self, ledger: &Ledger, ask: &LimitRequest) {
        ledger.enter(ask, &mut self.started);
    }

    pub(super) fn breach<'a>(&self, ledger: &'a Ledger, ask: &LimitRequest) -> Option<Breach<'a>> {
        self.breach_of(ledger, ask, |quota, resource| !self.waived.iter().any(|own| is(own, quota, resource)))
    }

    fn breach_of<'a>(
        &self,
        ledger: &'a Ledger,
        ask: &LimitRequest,
        counts: impl Fn(QuotaId, Option<&ResourceName>) -> bool,
    ) -> Option<Breach<'a>> {
        let mut ask = ask.clone();
        ask.credit.merge(&self.ended);
        ledger.breach_after(&ask, Some(&self.started), counts)
    }
}

impl Ledger {
    /// The waived limits that have no room for `ask`.
    pub(crate) fn overrun(&self, ask: &LimitRequest) -> Vec<LimitStanding> {
        let Some(overrides) = &self.overrides else { return Vec::new() };
        let breach = |waiver| overrides.breach_of(self, ask, |quota, resource| is(waiver, quota, resource));
        overrides.waived.iter().filter_map(breach).map(|breach| breach.standing()).collect()
    }
}

impl Breach<'_> {
    pub(crate) fn waiver(&self) -> Waiver {
        (self.quota.id(), self.shortfall().map(|(resource, _)| resource.clone()))
    }
}

fn is(waiver: &Waiver, quota: QuotaId, resource: Option<&ResourceName>) -> bool {
    waiver.0 == quota && waiver.1.as_ref() == resource
}
