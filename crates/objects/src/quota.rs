//! The limits that an application is under.

use std::{fmt, num::NonZeroU32, sync::Arc};

use bayplan_resources::{Amount, Limit};

use crate::{GroupName, Principal, Queue, QueuePath, User, UserLimit, tracker::Tracker, user::ANYONE};

/// One limit: a queue's own, or a user's or a group's in a queue. It has the numbers that held when it was
/// [asked for](crate::Application::quotas), and reads the usage afresh.
#[derive(Clone, Debug)]
pub struct Quota {
    source: UsageSource,
    max: Limit,
    max_applications: Option<NonZeroU32>,
}

#[derive(Clone, Debug)]
enum UsageSource {
    Queue(Arc<Queue>),
    Tracker(Arc<Tracker>),
}

/// Equal for the quotas that read the same usage, for as long as any of them exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QuotaId(usize);

impl QuotaId {
    /// That of a queue's own limits.
    pub fn of(queue: &Arc<Queue>) -> Self {
        Self(Arc::as_ptr(queue).addr())
    }
}

impl Quota {
    /// The limits of `leaf` and of each ancestor, each followed by the user and group limits that apply to `trackers`
    /// in that queue.
    pub(crate) fn for_path(leaf: &Arc<Queue>, trackers: &[Arc<Tracker>]) -> Vec<Self> {
        let mut quotas = Vec::new();
        for queue in leaf.self_and_ancestors() {
            let settings = queue.settings();
            quotas.extend(Self::new(
                UsageSource::Queue(Arc::clone(queue)),
                &settings.max,
                settings.max_applications,
            ));
            for tracker in trackers.iter().filter(|tracker| tracker.queue == *queue.path()) {
                quotas.extend(limit_for(&tracker.principal, &settings.limits).and_then(|limit| {
                    Self::new(UsageSource::Tracker(Arc::clone(tracker)), &limit.max, limit.max_applications)
                }));
            }
        }
        quotas
    }

    fn new(source: UsageSource, max: &Limit, max_applications: Option<NonZeroU32>) -> Option<Self> {
        (!max.is_unlimited() || max_applications.is_some()).then(|| Self {
            source,
            max: max.clone(),
            max_applications,
        })
    }

    /// What tells it from the others.
    pub fn id(&self) -> QuotaId {
        match &self.source {
            UsageSource::Queue(queue) => QuotaId::of(queue),
            UsageSource::Tracker(tracker) => QuotaId(Arc::as_ptr(tracker).addr()),
        }
    }

    /// The queue that it covers, with all below it.
    pub fn queue(&self) -> &QueuePath {
        match &self.source {
            UsageSource::Queue(queue) => queue.path(),
            UsageSource::Tracker(tracker) => &tracker.queue,
        }
    }

    /// Whose it is; `None` if it is the queue's own.
    pub fn principal(&self) -> Option<&Principal> {
        match &self.source {
            UsageSource::Queue(_) => None,
            UsageSource::Tracker(tracker) => Some(&tracker.principal),
        }
    }

    /// The most that may be on nodes.
    pub fn max(&self) -> &Limit {
        &self.max
    }

    /// The most applications that may have a pod on a node.
    pub fn max_applications(&self) -> Option<NonZeroU32> {
        self.max_applications
    }

    /// What is on nodes now, and how many applications that belongs to.
    pub fn used(&self) -> (Amount, usize) {
        match &self.source {
            UsageSource::Queue(queue) => {
                queue.read_usage(|totals, running| (totals.allocated.amount.clone(), running))
            }
            UsageSource::Tracker(tracker) => {
                tracker.read_usage(|usage, running| (usage.amount.clone(), running))
            }
        }
    }
}

/// Shows `queue root.a` or `user ada in queue root.a`.
impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.principal().map_or(Ok(()), |principal| write!(f, "{principal} in "))?;
        write!(f, "queue {}", self.queue())
    }
}

fn limit_for<'a>(principal: &Principal, limits: &'a [UserLimit]) -> Option<&'a UserLimit> {
    match principal {
        Principal::Group(name) => limits.iter().find(|limit| limit.groups.contains(name)),
        Principal::User(name) => [name.as_str(), ANYONE].into_iter().find_map(|name| {
            limits.iter().find(|limit| limit.users.iter().any(|user| user.as_str() == name))
        }),
    }
}

/// The one group that `user` is charged to in `leaf`. The nearest queue with a matching group limit decides: the
/// first listed group that the user is in, else `*`.
pub(crate) fn charged_group(user: &User, leaf: &Arc<Queue>) -> Option<GroupName> {
    leaf.self_and_ancestors().find_map(|queue| {
        let settings = queue.settings();
        let mut limited = settings.limits.iter().flat_map(|limit| &limit.groups);
        let named = limited.clone().find(|group| group.as_str() != ANYONE && user.groups.contains(group));
        named.or_else(|| limited.find(|group| group.as_str() == ANYONE)).cloned()
    })
}
