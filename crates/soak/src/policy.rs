//! The scheduler's configuration, in a form that the checks can read and that prints as a real file.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_scheduler::Settings;

use crate::cluster::{Size, ZONE};

/// The zone whose nodes are the one flavor.
pub(crate) const FLAVOR_ZONE: u8 = 1;

/// A configuration. The default has no queues and no reservations.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The queues, parents included.
    pub queues: Vec<Queue>,
    /// After how many seconds waiting work holds room.
    pub reserves_after: Option<u32>,
    /// After how many seconds a gang that runs below its minimum is ended.
    pub ends_gangs_after: Option<u32>,
    /// The half-life of fairness over time, in seconds.
    pub half_life: Option<u32>,
    /// Whether the profile differs from the default. A change replaces the plugins and the watches.
    pub has_other_plugins: bool,
    /// How many binds may be unanswered.
    pub max_binds_in_flight: Option<NonZeroUsize>,
}

/// One queue's settings.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// Its path, from `root.` on.
    pub path: &'static str,
    /// Its weight.
    pub weight: Option<u32>,
    /// The CPUs that it is guaranteed.
    pub guaranteed: Option<u32>,
    /// Its maximum.
    pub max: Option<Size>,
    /// The CPUs that it does not lend.
    pub reserved: Option<u32>,
    /// The CPUs that it is guaranteed in zone 1, which is a flavor.
    pub guaranteed_in_flavor: Option<u32>,
    /// The most CPUs that it may have there.
    pub max_in_flavor: Option<u32>,
    /// Whether its pods are not preemptable.
    pub is_protected: bool,
    /// After how many seconds above its maximum it loses pods.
    pub trims_after: Option<u32>,
    /// Whether its applications go by share, and not by age.
    pub is_fair: bool,
    /// Whether it starts nothing.
    pub is_closed: bool,
}

impl Queue {
    /// Whether `leaf` is this queue or below it.
    pub(crate) fn covers(&self, leaf: Option<&str>) -> bool {
        let rest = leaf.and_then(|leaf| leaf.strip_prefix(self.path));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl Policy {
    pub(crate) fn queue(&self, path: &str) -> Option<&Queue> {
        self.queues.iter().find(|queue| queue.path == path)
    }

    /// The queues that are `leaf` or above it, from the top.
    pub(crate) fn levels(&self, leaf: Option<&str>) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(move |queue| queue.covers(leaf))
    }

    /// Those of them that `other` is not in.
    pub(crate) fn side(&self, leaf: Option<&str>, other: Option<&str>) -> Vec<&Queue> {
        self.levels(leaf).filter(|queue| !queue.covers(other)).collect()
    }

    /// The CPUs that a queue is guaranteed, however that is written. A parent has the sum of its children's.
    pub(crate) fn guarantee(&self, queue: &Queue) -> u32 {
        let of = |queue: &Queue| queue.guaranteed.max(queue.reserved).max(queue.guaranteed_in_flavor);
        let below = self.queues.iter().filter(|other| queue.covers(Some(other.path)));
        of(queue).unwrap_or_else(|| below.filter_map(of).sum())
    }

    /// The same in the flavor.
    pub(crate) fn guarantee_in_flavor(&self, queue: &Queue) -> u32 {
        let below = self.queues.iter().filter(|other| queue.covers(Some(other.path)));
        queue
            .guaranteed_in_flavor
            .unwrap_or_else(|| below.filter_map(|other| other.guaranteed_in_flavor).sum())
    }

    pub(crate) fn protects(&self, leaf: Option<&str>) -> bool {
        self.levels(leaf).any(|queue| queue.is_protected)
    }

    /// Whether pods that name `leaf` may start.
    pub(crate) fn admits(&self, leaf: Option<&str>) -> bool {
        leaf.is_none_or(|leaf| self.queue(leaf).is_some())
            && !self.queues.iter().any(|queue| queue.is_closed && queue.covers(leaf))
    }

    pub(crate) fn settings(&self, registry: &Registry) -> Settings {
        let loaded = Config::from_sources(&[Source::new("soak.toml", self.to_string())], registry);
        let mut settings = loaded.unwrap_or_else(|error| panic!("{error}\nin\n{self}")).config.settings();
        settings.max_binds_in_flight = self.max_binds_in_flight.unwrap_or(settings.max_binds_in_flight);
        // The periodic retry would hide a wake-up that was lost.
        settings.sweep_after = Duration::from_hours(24);
        settings
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reserves_after {
            Some(seconds) => write!(f, "reservations.after = '{seconds}s'")?,
            None => f.write_str("reservations.enabled = false")?,
        }
        if let Some(seconds) = self.ends_gangs_after {
            write!(f, "\ngangs.below-minimum-timeout = '{seconds}s'")?;
        }
        if let Some(seconds) = self.half_life {
            write!(f, "\nfairness.half-life = '{seconds}s'")?;
        }
        if self.has_other_plugins {
            f.write_str("\nprofiles.bayplan.disable = ['ImageLocality']")?;
        }
        if self.queues.iter().any(|queue| queue.guaranteed_in_flavor.or(queue.max_in_flavor).is_some()) {
            write!(f, "\nflavors.f.node-selector = ['{ZONE}={FLAVOR_ZONE}']")?;
        }
        self.queues.iter().try_for_each(|queue| write!(f, "\n{queue}"))
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = [
            self.weight.map(|weight| format!("weight = {weight}")),
            self.guaranteed.map(|cpu| format!("guaranteed.cpu = {cpu}")),
            self.max.map(|Size { cpu, gpu }| format!("max = {{ cpu = {cpu}, '{}' = {gpu} }}", Size::GPU)),
            self.reserved.map(|cpu| format!("reserved.cpu = {cpu}")),
            self.guaranteed_in_flavor.map(|cpu| format!("flavors.f.guaranteed.cpu = {cpu}")),
            self.max_in_flavor.map(|cpu| format!("flavors.f.max.cpu = {cpu}")),
            self.is_protected.then(|| "preemptable = false".to_owned()),
            self.trims_after.map(|seconds| format!("quota-preemption-delay = '{seconds}s'")),
            self.is_fair.then(|| "order = 'fair'".to_owned()),
            self.is_closed.then(|| "closed = true".to_owned()),
        ];
        write!(
            f,
            "queues.'{}' = {{ {} }}",
            self.path,
            keys.into_iter().flatten().collect::<Vec<_>>().join(", ")
        )
    }
}
