//! May it run: the limits of queues, users and groups.

use std::collections::hash_map::Entry;
use std::fmt;

use bayplan_objects::{Quota, QuotaId};
use bayplan_resources::{Amount, Excess};
use foldhash::{HashMap, HashSet};

use super::{Account, AppId, Ledger, Stance};
use crate::queues::QueueId;

/// A limit that holds a pod.
#[derive(Debug)]
pub(crate) struct Breach<'a> {
    pub(crate) quota: &'a Quota,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    /// Of what is in use, `ahead` is only counted for waiting pods.
    Resource {
        excess: Excess,
        ahead: u128,
    },
    Applications {
        cap: usize,
        running: usize,
        ahead: usize,
    },
}

/// Waiting pods that are counted against the limits in turn, as if they ran.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    ahead: HashMap<QuotaId, (Amount, usize)>,
    started: HashSet<AppId>,
}

impl Ledger {
    /// The first limit that has no room for a waiting pod.
    pub(crate) fn breach(&self, account: &Account) -> Option<Breach<'_>> {
        self.breach_after(account, None)
    }

    /// The same with the pods in `tally` ahead of it. If there is room, the pod joins them.
    pub(crate) fn count(&self, account: &Account, tally: &mut Tally) -> Result<(), Breach<'_>> {
        if account.stance == Stance::Promised {
            return self.breach(account).map_or(Ok(()), Err);
        }
        self.breach_after(account, Some(tally)).map_or(Ok(()), Err)?;
        let application = &self[account.application];
        let starts = application.placed == 0 && tally.started.insert(account.application);
        for quota in &application.quotas {
            let (amount, applications) = tally.ahead.entry(quota.id()).or_default();
            *amount += &*account.size;
            *applications += usize::from(starts);
        }
        Ok(())
    }

    fn breach_after(&self, account: &Account, tally: Option<&Tally>) -> Option<Breach<'_>> {
        let application = &self[account.application];
        let starts =
            application.placed == 0 && tally.is_none_or(|own| !own.started.contains(&account.application));
        application.quotas.iter().find_map(|quota| {
            let (mut used, running) = quota.used();
            if let Some(promised) = self.promised.get(&quota.id()) {
                used += promised;
                if account.stance == Stance::Promised {
                    used.saturating_sub_assign(&account.size);
                }
            }
            let ahead = tally.and_then(|tally| tally.ahead.get(&quota.id()));
            if let Some((amount, _)) = ahead {
                used += amount;
            }
            if let Some(excess) = quota.max().first_excess(&used, &account.size) {
                let ahead = ahead.map_or(0, |(amount, _)| amount.get(&excess.resource));
                return Some(Breach { quota, cause: Cause::Resource { excess, ahead } });
            }
            let (cap, ahead) =
                (usize::try_from(quota.max_applications()?.get()).ok()?, ahead.map_or(0, |own| own.1));
            (starts && running + ahead >= cap)
                .then_some(Breach { quota, cause: Cause::Applications { cap, running, ahead } })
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
    /// include all that are [promised](Stance::Promised) room.
    pub(crate) fn reread_quotas<'a>(
        &mut self,
        is_affected: impl Fn(QueueId) -> bool,
        accounts: impl Iterator<Item = &'a Account>,
    ) {
        for (_, application) in self.applications.iter_mut().filter(|(_, own)| is_affected(own.queue)) {
            application.quotas = application.shared.quotas();
        }
        self.promised.clear();
        for account in accounts.filter(|account| account.stance == Stance::Promised) {
            self.promise(account.application, &account.size);
        }
        self.has_quota_news = true;
    }
}

impl fmt::Display for Breach<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is limited to ", self.quota)?;
        match &self.cause {
            Cause::Resource { excess: Excess { resource, requested, used, limit, .. }, ahead } => {
                let show = |units| resource.display(units);
                write!(f, "{resource}={}: {} in use, ", show(*limit), show(used - ahead))?;
                if *ahead > 0 {
                    write!(f, "{} counted for pods that wait ahead, ", show(*ahead))?;
                }
                write!(f, "and this pod asks for {}", show(*requested))
            }
            Cause::Applications { cap, running, ahead } => {
                write!(f, "{cap} running application(s): {running} running, ")?;
                if *ahead > 0 {
                    write!(f, "{ahead} waiting ahead, ")?;
                }
                f.write_str("and this pod would start another")
            }
        }
    }
}
