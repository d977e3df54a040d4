//! May it run: the limits of queues, users and groups.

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
use crate::state::queues::QueueId;

/// Amounts by application.
#[derive(Clone, Debug, Default)]
pub(crate) struct AmountsByApplication(SmallVec<[(AppId, Arc<Amount>); 1]>);

impl AmountsByApplication {
    pub(crate) fn add(&mut self, application: AppId, size: &Arc<Amount>) {
        match self.0.iter_mut().find(|(own, _)| *own == application) {
            Some((_, sum)) => *Arc::make_mut(sum) += &**size,
            None => self.0.push((application, Arc::clone(size))),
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
    pub(crate) is_gang: bool,
}

/// A limit that holds some pods.
#[derive(Debug)]
pub(crate) struct Breach<'a> {
    pub(crate) quota: &'a Quota,
    cause: Cause,
    is_gang: bool,
}

#[derive(Debug)]
pub(crate) enum Cause {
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
        let Cause::Resource { excess, .. } = &self.cause else { return None };
        Some((&excess.resource, excess.used.saturating_add(excess.requested) - excess.limit))
    }

    pub(crate) fn standing(&self) -> LimitStanding {
        let (resource, limit, used, held, ahead, requested) = match &self.cause {
            Cause::Resource { excess: Excess { resource, requested, used, limit, .. }, kept, ahead } => {
                (Some(resource.clone()), *limit, used - kept - ahead, *kept, *ahead, *requested)
            }
            Cause::Applications { cap, running, ahead } => {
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
    ahead: HashMap<QuotaId, (Amount, usize)>,
    started: HashSet<AppId>,
}

impl Ledger {
    /// The first limit that has no room for `ask`.
    pub(crate) fn breach(&self, ask: &LimitRequest) -> Option<Breach<'_>> {
        match &self.overrides {
            None => self.breach_after(ask, None, |_, _| true),
            Some(overrides) => overrides.breach(self, ask),
        }
    }

    /// The same with the pods in `tally` ahead of it. If there is room, it joins them.
    pub(crate) fn count(&self, ask: &LimitRequest, tally: &mut CountedAhead) -> Result<(), Breach<'_>> {
        self.breach_after(ask, Some(tally), |_, _| true).map_or(Ok(()), Err)?;
        self.enter(ask, tally);
        Ok(())
    }

    pub(super) fn enter(&self, ask: &LimitRequest, tally: &mut CountedAhead) {
        for (id, size) in ask.wants.iter() {
            let starts = self[id].placed == 0 && tally.started.insert(id);
            for quota in &self[id].quotas {
                let (amount, applications) = tally.ahead.entry(quota.id()).or_default();
                *amount += &size.saturating_sub(&self.sum_under(quota.id(), &ask.credit));
                *applications += usize::from(starts);
            }
        }
    }

    pub(crate) fn is_under(&self, application: AppId, quota: QuotaId) -> bool {
        self[application].quotas.iter().any(|own| own.id() == quota)
    }

    /// The applications that a limit covers.
    pub(crate) fn applications_under(&self, quota: QuotaId) -> impl Iterator<Item = AppId> {
        self.applications.iter().map(|(id, _)| AppId(id)).filter(move |id| self.is_under(*id, quota))
    }

    fn sum_under(&self, quota: QuotaId, amounts: &AmountsByApplication) -> Amount {
        amounts.iter().filter(|(id, _)| self.is_under(*id, quota)).map(|(_, size)| size).sum()
    }

    /// `counts` says whether to look at a limit on a resource or, with `None`, on applications.
    pub(super) fn breach_after(
        &self,
        ask: &LimitRequest,
        tally: Option<&CountedAhead>,
        counts: impl Fn(QuotaId, Option<&ResourceName>) -> bool,
    ) -> Option<Breach<'_>> {
        let starts = |id: &AppId| self[*id].placed == 0 && tally.is_none_or(|own| !own.started.contains(id));
        ask.wants.iter().flat_map(|(id, _)| &self[id].quotas).find_map(|quota| {
            let (on_nodes, running) = quota.used();
            let promised = self.promised.get(&quota.id());
            let used = promised.map_or_else(|| on_nodes.clone(), |promised| &on_nodes + promised);
            let used = used.saturating_sub(&self.sum_under(quota.id(), &ask.credit));
            let ahead = tally.and_then(|tally| tally.ahead.get(&quota.id()));
            let all = ahead.map_or_else(|| used.clone(), |(amount, _)| &used + amount);
            let wants = self.sum_under(quota.id(), &ask.wants);
            let excess =
                quota.max().excesses(&all, &wants).find(|own| counts(quota.id(), Some(&own.resource)));
            let cause = if let Some(excess) = excess {
                let used = used.get(&excess.resource);
                Cause::Resource {
                    kept: used.saturating_sub(on_nodes.get(&excess.resource)),
                    ahead: excess.used - used,
                    excess,
                }
            } else {
                let cap =
                    usize::try_from(quota.max_applications().filter(|_| counts(quota.id(), None))?.get())
                        .ok()?;
                let ahead = ahead.map_or(0, |(_, applications)| *applications);
                let new = ask
                    .wants
                    .iter()
                    .map(|(id, _)| id)
                    .filter(|id| starts(id) && self.is_under(*id, quota.id()))
                    .count();
                (new > 0 && running + ahead + new > cap).then_some(Cause::Applications {
                    cap,
                    running,
                    ahead,
                })?
            };
            Some(Breach { quota, cause, is_gang: ask.is_gang })
        })
    }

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
    pub(crate) fn regroup(&self) {
        self.queues.pools().for_each(|(_, tree)| tree.partition.regroup());
    }

    /// Reads the limits of the applications in the queues that `is_affected` accepts again. `accounts` must
    /// include all that [have a promise](super::Counting::has_promise).
    pub(crate) fn reread_quotas<'a>(
        &mut self,
        is_affected: impl Fn(QueueId) -> bool,
        accounts: impl Iterator<Item = &'a Account>,
    ) {
        for (_, application) in self.applications.iter_mut().filter(|(_, own)| is_affected(own.queue)) {
            application.quotas = application.shared.quotas();
        }
        self.promised.clear();
        for account in accounts.filter(|account| account.stance.has_promise()) {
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
            Cause::Resource { excess: Excess { resource, requested, used, limit, .. }, kept, ahead } => {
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
            Cause::Applications { cap, running, ahead } => {
                write!(f, "{cap} running application(s): {running} running, ")?;
                if *ahead > 0 {
                    write!(f, "{ahead} waiting ahead, ")?;
                }
                write!(f, "and {asker} would start another")
            }
        }
    }
}
