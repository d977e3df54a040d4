//! Checks work against the limits of queues, users and groups.

use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use bayplan_objects::{Quota, QuotaId};
use bayplan_resources::{Amount, Excess, ResourceName};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::Ledger;
use super::applications::AppId;
use super::entry::Account;
use crate::api::LimitStanding;
use crate::state::node_classes::FlavorId;
use crate::state::queues::{QueueId, Sums};

/// A sum of sizes for each of a few applications.
#[derive(Clone, Debug, Default)]
pub(crate) struct AmountsByApplication(SmallVec<[(AppId, Arc<Amount>); 1]>);

impl AmountsByApplication {
    pub(crate) fn add(&mut self, application: AppId, size: &Arc<Amount>) {
        match self.0.iter_mut().find(|(known, _)| *known == application) {
            Some((_, sum)) => *Arc::make_mut(sum) += &**size,
            None => self.0.push((application, Arc::clone(size))),
        }
    }

    pub(crate) fn subtract(&mut self, application: AppId, size: &Amount) {
        if let Some((_, sum)) = self.0.iter_mut().find(|(known, _)| *known == application) {
            Arc::make_mut(sum).saturating_sub_assign(size);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(application, size)| self.add(*application, size));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (AppId, &Amount)> {
        self.0.iter().map(|(application, size)| (*application, &**size))
    }

    pub(crate) fn total(&self) -> Amount {
        self.iter().map(|(_, size)| size).sum()
    }
}

/// What some waiting pods need of their limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct LimitRequest {
    pub(crate) wants: AmountsByApplication,
    /// What counts as used, but is theirs to take: promised to them, lent to them, or about to be freed.
    pub(crate) credit: AmountsByApplication,
    pub(in crate::state) is_gang: bool,
}

/// A limit that has no room for a request.
#[derive(Debug)]
pub(crate) struct Breach<'a> {
    pub(crate) quota: &'a Quota,
    cause: QuotaExcess,
    is_gang: bool,
}

/// How a limit would be exceeded.
#[derive(Debug)]
enum QuotaExcess {
    /// Of what is in use, `kept` is promised to waiting pods, and `ahead` is only counted for them.
    Resource {
        excess: Excess,
        kept: u128,
        ahead: u128,
    },
    Applications {
        cap: usize,
        running: usize,
        ahead: usize,
    },
}

impl Breach<'_> {
    /// The resource that is short, and by how much; `None` if there are too many applications.
    pub(crate) fn shortfall(&self) -> Option<(&ResourceName, u128)> {
        let QuotaExcess::Resource { excess, .. } = &self.cause else { return None };
        Some((&excess.resource, excess.used.saturating_add(excess.requested) - excess.limit))
    }

    /// The limit and what counts against it, for an explanation.
    pub(crate) fn standing(&self) -> LimitStanding {
        let (resource, limit, used, held, ahead, requested) = match &self.cause {
            QuotaExcess::Resource {
                excess: Excess { resource, requested, used, limit, .. },
                kept,
                ahead,
            } => (Some(resource.clone()), *limit, used - kept - ahead, *kept, *ahead, *requested),
            QuotaExcess::Applications { cap, running, ahead } => {
                (None, *cap as u128, *running as u128, 0, *ahead as u128, 1)
            }
        };
        let (queue, principal) = (self.quota.queue().clone(), self.quota.principal().cloned());
        LimitStanding { queue, principal, resource, limit, used, held, ahead, requested }
    }
}

/// Waiting pods that are counted against the limits in turn, as if they ran.
#[derive(Clone, Debug, Default)]
pub(crate) struct CountedAhead {
    /// The size and the number of new applications that are counted under each limit.
    ahead: HashMap<QuotaId, (Amount, usize)>,
    started: HashSet<AppId>,
    /// The size that is counted under each queue's limit in a flavor.
    pub(in crate::state) in_flavors: Sums<(QueueId, FlavorId)>,
}

impl Ledger {
    /// The first limit that has no room for `request`.
    pub(crate) fn breach(&self, request: &LimitRequest) -> Option<Breach<'_>> {
        match &self.overrides {
            None => self.breach_after(request, None, |_, _| true),
            Some(overrides) => overrides.breach(self, request),
        }
    }

    /// Checks `request` with the `counted` pods ahead of it. If there is room, it is added to them.
    pub(crate) fn count(&self, request: &LimitRequest, counted: &mut CountedAhead) -> Result<(), Breach<'_>> {
        self.breach_after(request, Some(counted), |_, _| true).map_or(Ok(()), Err)?;
        self.count_ahead(request, counted);
        Ok(())
    }

    /// Adds `request` to the `counted` pods, with no check.
    pub(super) fn count_ahead(&self, request: &LimitRequest, counted: &mut CountedAhead) {
        for (id, size) in request.wants.iter() {
            let starts = self[id].placed == 0 && counted.started.insert(id);
            for quota in &self[id].quotas {
                let (amount, applications) = counted.ahead.entry(quota.id()).or_default();
                *amount += &size.saturating_sub(&self.sum_under(quota.id(), &request.credit));
                *applications += usize::from(starts);
            }
        }
    }

    /// What is kept under a limit for waiting pods.
    pub(crate) fn promised_under(&self, quota: QuotaId) -> Option<&Amount> {
        self.promised.get(&quota)
    }

    pub(crate) fn is_under(&self, application: AppId, quota: QuotaId) -> bool {
        self.quota(application, quota).is_some()
    }

    /// One of an application's limits.
    pub(crate) fn quota(&self, application: AppId, id: QuotaId) -> Option<&Quota> {
        self[application].quotas.iter().find(|quota| quota.id() == id)
    }

    fn sum_under(&self, quota: QuotaId, amounts: &AmountsByApplication) -> Amount {
        amounts.iter().filter(|(id, _)| self.is_under(*id, quota)).map(|(_, size)| size).sum()
    }

    /// The first limit that has no room for `request` behind the `counted` pods. `counts` says whether to check a
    /// limit on a resource or, with `None`, on applications.
    pub(super) fn breach_after(
        &self,
        request: &LimitRequest,
        counted: Option<&CountedAhead>,
        counts: impl Fn(QuotaId, Option<&ResourceName>) -> bool,
    ) -> Option<Breach<'_>> {
        let starts =
            |id: &AppId| self[*id].placed == 0 && counted.is_none_or(|ahead| !ahead.started.contains(id));
        request.wants.iter().flat_map(|(id, _)| &self[id].quotas).find_map(|quota| {
            let (on_nodes, running) = quota.used();
            let promised = self.promised.get(&quota.id());
            let used = promised.map_or_else(|| on_nodes.clone(), |promised| &on_nodes + promised);
            let used = used.saturating_sub(&self.sum_under(quota.id(), &request.credit));
            let ahead = counted.and_then(|counted| counted.ahead.get(&quota.id()));
            let all = ahead.map_or_else(|| used.clone(), |(amount, _)| &used + amount);
            let wants = self.sum_under(quota.id(), &request.wants);
            let excess =
                quota.max().excesses(&all, &wants).find(|excess| counts(quota.id(), Some(&excess.resource)));
            let cause = if let Some(excess) = excess {
                let used = used.get(&excess.resource);
                QuotaExcess::Resource {
                    kept: used.saturating_sub(on_nodes.get(&excess.resource)),
                    ahead: excess.used - used,
                    excess,
                }
            } else {
                let cap =
                    usize::try_from(quota.max_applications().filter(|_| counts(quota.id(), None))?.get())
                        .ok()?;
                let ahead = ahead.map_or(0, |(_, applications)| *applications);
                let new = request
                    .wants
                    .iter()
                    .map(|(id, _)| id)
                    .filter(|id| starts(id) && self.is_under(*id, quota.id()))
                    .count();
                (new > 0 && running + ahead + new > cap).then_some(QuotaExcess::Applications {
                    cap,
                    running,
                    ahead,
                })?
            };
            Some(Breach { quota, cause, is_gang: request.is_gang })
        })
    }

    /// Keeps `size` for a waiting pod under each of the application's limits.
    pub(super) fn promise(&mut self, id: AppId, size: &Amount) {
        for quota in &self.applications[id.0].quotas {
            *self.promised.entry(quota.id()).or_default() += size;
        }
    }

    pub(super) fn withdraw_promise(&mut self, id: AppId, size: &Amount) {
        for quota in &self.applications[id.0].quotas {
            if let Entry::Occupied(mut promised) = self.promised.entry(quota.id()) {
                promised.get_mut().saturating_sub_assign(size);
                if promised.get().is_zero() {
                    promised.remove();
                }
            }
        }
    }

    /// Charges every application to the group that the present limits call for.
    pub(in crate::state) fn regroup(&self) {
        self.queues.partitions().for_each(|(_, tree)| tree.partition.update_groups());
    }

    /// Reads the limits of the applications in the queues that `is_affected` accepts again. `accounts` must
    /// include all that [have a promise](super::Counting::has_promise).
    pub(in crate::state) fn reread_quotas<'a>(
        &mut self,
        is_affected: impl Fn(QueueId) -> bool,
        accounts: impl Iterator<Item = &'a Account>,
    ) {
        for (_, application) in
            self.applications.iter_mut().filter(|(_, application)| is_affected(application.queue))
        {
            application.quotas = application.shared.quotas();
        }
        self.promised.clear();
        for account in accounts.filter(|account| account.counting.has_promise()) {
            self.promise(account.application, &account.size);
        }
        self.limit_revision += 1;
    }
}

impl fmt::Display for Breach<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let asker = if self.is_gang { "this pod's gang" } else { "this pod" };
        write!(f, "{} is limited to ", self.quota)?;
        match &self.cause {
            QuotaExcess::Resource {
                excess: Excess { resource, requested, used, limit, .. },
                kept,
                ahead,
            } => {
                let show = |units| resource.display(units);
                write!(f, "{resource}={}: {} in use, ", show(*limit), show(used - kept - ahead))?;
                if *kept > 0 {
                    write!(f, "{} held for other work, ", show(*kept))?;
                }
                if *ahead > 0 {
                    write!(f, "{} counted for pods that wait ahead, ", show(*ahead))?;
                }
                write!(f, "and {asker} asks for {}", show(*requested))
            }
            QuotaExcess::Applications { cap, running, ahead } => {
                write!(f, "{cap} running application(s): {running} running, ")?;
                if *ahead > 0 {
                    write!(f, "{ahead} waiting ahead, ")?;
                }
                write!(f, "and {asker} would start another")
            }
        }
    }
}
