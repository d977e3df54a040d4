//! How the loop behaves.

mod batch;
mod booking;
mod brakes;
mod error;
mod flavor;
mod node_label;
mod outline;
mod partition;
mod placement;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::model::Name;
use bayplan_framework::profile::{ProfileSpec, Registry};
use bayplan_framework::snapshot::Snapshot;
use bayplan_objects::{QueuePath, QueueSettings};

pub use self::batch::{GangSettings, ReservationSettings};
pub use self::booking::Booking;
pub use self::brakes::{Brakes, EvictionMode};
pub use self::error::SettingsError;
pub use self::flavor::Flavor;
pub use self::node_label::{NodeLabel, NodeLabelError};
pub use self::outline::{QueueOutline, TooManyQueues};
pub use self::partition::{EndedGangs, PartitionSettings, PreemptionSettings};
pub use self::placement::{NameList, Pattern, PatternError, PlacementRule, QueueSource, UserFilter};

/// Far beyond any sensible setting, and safe to add to any time.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_hours(24 * 365);

/// How the loop behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// One profile for each scheduler name. Pods that give another name are counted, never placed.
    pub profiles: Vec<ProfileSpec>,
    /// Whether the first profile also takes the pods whose scheduler name has no profile.
    pub adopts_all_pods: bool,
    /// If there are any, only the nodes that match one of these are used.
    pub node_selector: Vec<NodeLabel>,
    /// The partitions. A node belongs to the first whose selector matches, else to `default`, which exists whether
    /// it is listed or not.
    pub partitions: Vec<PartitionSettings>,
    /// The flavors, in every partition. A node has the first whose selector matches, or none.
    pub flavors: Vec<Flavor>,
    /// The nodes that are kept empty from one time to another.
    pub bookings: Vec<Booking>,
    /// If set, a queue that used more than its share lately yields to one that used less. Use that is
    /// this long ago counts half.
    pub fairness_half_life: Option<Duration>,
    /// What entitles a [declared queue](crate::DeclaredQueue).
    pub declared_shares: DeclaredShares,
    /// Whether every pod's [bare labels](crate::BareLabels) name its queue and application, as in YuniKorn.
    pub bare_labels: bool,
    /// How work that has waited holds room.
    pub reservations: ReservationSettings,
    /// How gangs are kept whole.
    pub gangs: GangSettings,
    /// What the operator has turned off or down.
    pub brakes: Brakes,
    /// Whether another scheduler places the profiles' pods. The loop then starts and evicts nothing, holds no room,
    /// and [compares](crate::Action::Compared) what the other does with what it would have done. Its other actions
    /// say what it would write, and are not to be carried out.
    pub is_shadow: bool,
    /// The node label by whose values the use of resources is metered, beside queue and namespace.
    pub chargeback_label: Option<Name>,
    /// How plugins are run.
    pub engine: Options,
    /// How long a pod backs off after its first error. It doubles with each further one.
    pub initial_backoff: Duration,
    /// The longest back-off.
    pub max_backoff: Duration,
    /// A parked pod is tried again after this long even if no event woke it, in case a plugin's hint
    /// was wrong. One that lacks only room waits three times as long as it has so far, if that is longer, up to a day.
    /// Lowering it costs one attempt for each other parked shape that often.
    pub sweep_after: Duration,
    /// How often the running totals are [checked](crate::Scheduler::audit) while anything changes; `None` for never.
    /// A check stops the loop for about a microsecond a pod, so the pause is at least a millisecond for each.
    pub health_check_interval: Option<Duration>,
    /// How often the starts of the work that holds no room are estimated, while anything changes; `None` for never.
    /// The pause is at least a millisecond for each pod, as for the health check.
    pub forecast_interval: Option<Duration>,
    /// No pod is decided while this many binds are unanswered, so a slow API server slows placement
    /// rather than growing a backlog. Raising it makes decisions staler by the time that they land.
    pub max_binds_in_flight: NonZeroUsize,
}

impl Settings {
    /// The default name of the scheduler.
    pub const DEFAULT_NAME: &str = "bayplan";

    /// The settings of a queue of the default partition, which is added if it is not configured yet.
    pub fn queue_mut(&mut self, path: QueuePath) -> &mut QueueSettings {
        let name = PartitionSettings::DEFAULT_NAME;
        let position =
            self.partitions.iter().position(|partition| partition.name == name).unwrap_or_else(|| {
                self.partitions.push(PartitionSettings::new(name));
                self.partitions.len() - 1
            });
        self.partitions[position].queues.entry(path).or_default()
    }

    /// Checks the settings, and creates the plugins that the profiles enable.
    pub(crate) fn start_engine(&self, registry: &Registry) -> Result<(Engine, Snapshot), SettingsError> {
        let mut names = BTreeSet::new();
        if let Some(second) = self.partitions.iter().find(|partition| !names.insert(&partition.name)) {
            return Err(SettingsError::DuplicatePartition(second.name.clone()));
        }
        if self.flavors.len() > Flavor::MOST {
            return Err(SettingsError::TooManyFlavors(self.flavors.len()));
        }
        let is_known = |name: &String| self.flavors.iter().any(|flavor| flavor.name == name.as_str());
        for (path, queue) in self.partitions.iter().flat_map(|partition| &partition.queues) {
            let mut used = queue
                .flavors
                .keys()
                .chain(queue.template.iter().flat_map(|template| template.flavors.keys()));
            if let Some(flavor) = used.find(|name| !is_known(name)) {
                return Err(SettingsError::UnknownFlavor(path.clone(), flavor.as_str().into()));
            }
        }
        booking::check(&self.bookings)?;
        Ok(Engine::new(registry, &self.profiles, self.engine.clone())?)
    }

    /// The settings as the loop uses them: delays are clamped, and shadow mode and the brakes turn off what they
    /// must.
    pub(crate) fn within_bounds(mut self) -> Self {
        for delay in [&mut self.initial_backoff, &mut self.max_backoff, &mut self.sweep_after] {
            // A delay of zero would have a failing pod tried for ever within one step.
            *delay = (*delay).clamp(Duration::from_millis(1), LONGEST_DELAY);
        }
        if self.is_shadow {
            (self.brakes.evictions, self.brakes.holds) = (EvictionMode::DryRun, false);
        }
        if !self.brakes.holds {
            (self.reservations.enabled, self.gangs.replacement_grace) = (false, Duration::ZERO);
        }
        self
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            profiles: vec![ProfileSpec::new(Self::DEFAULT_NAME)],
            adopts_all_pods: false,
            node_selector: Vec::new(),
            partitions: Vec::new(),
            flavors: Vec::new(),
            bookings: Vec::new(),
            fairness_half_life: None,
            declared_shares: DeclaredShares::default(),
            bare_labels: false,
            reservations: ReservationSettings::default(),
            gangs: GangSettings::default(),
            brakes: Brakes::default(),
            is_shadow: false,
            chargeback_label: None,
            engine: Options::default(),
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(10),
            sweep_after: Duration::from_mins(5),
            health_check_interval: Some(Duration::from_secs(30)),
            forecast_interval: Some(Duration::from_mins(1)),
            max_binds_in_flight: NonZeroUsize::MIN.saturating_add(127),
        }
    }
}

/// Which counts toward a [declared queue](crate::DeclaredQueue)'s share: its weight, or what it deserves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeclaredShares {
    /// What it deserves if it says so, else its weight.
    #[default]
    Either,
    /// Its weight, as under Volcano's `proportion`.
    Weight,
    /// What it deserves, as under Volcano's `capacity`.
    Deserved,
}
