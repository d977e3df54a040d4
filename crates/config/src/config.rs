use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_framework::profile::{ProfileSpec, Registry};
use bayplan_scheduler::{
    Booking, Brakes, DeclaredShares, Flavor, GangSettings, PartitionSettings, ReservationSettings, Settings,
};
use serde_json::Value;

use crate::LeaderElection;
use crate::diagnostic::Log;
use crate::draft::{DEFAULT_SCHEDULER, Draft};
use crate::{
    ClientSettings, ConfigError, Diagnostic, ExtenderSettings, Place, Preset, Scoring, Source, formats,
    packing, print, profiles,
};

/// What the configuration files say. `None` stands for a setting that they leave to its default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The profiles as they are written, in order. [`Config::settings`] has them as they run.
    pub profiles: Vec<ProfileSpec>,
    /// The Score plugins of every profile, in place of the default ones.
    pub scoring: Option<Scoring>,
    /// Ready-made changes to every profile.
    pub preset: Option<Preset>,
    /// Whether pods that take GPUs are packed. By default they are, except in the profile `default-scheduler`. This
    /// has no effect beside `scoring` or `preset`.
    pub pack_gpus: Option<bool>,
    /// The partitions: `default` first, if anything is said of it, then the others in the order written.
    pub partitions: Vec<PartitionSettings>,
    /// The flavors, in the order written.
    pub flavors: Vec<Flavor>,
    /// The bookings, in the order written.
    pub bookings: Vec<Booking>,
    /// See [`Settings::fairness_half_life`].
    pub fairness_half_life: Option<Duration>,
    /// See [`Settings::declared_shares`].
    pub declared_shares: Option<DeclaredShares>,
    /// See [`Settings::bare_labels`].
    pub bare_labels: bool,
    /// How work that has waited holds room. An imported file's system sets the defaults.
    pub reservations: ReservationSettings,
    /// How gangs are kept whole.
    pub gangs: GangSettings,
    /// What the operator has turned off or down.
    pub brakes: Brakes,
    /// See [`Settings::chargeback_label`].
    pub chargeback_label: Option<Name>,
    /// [`Settings::forecast_interval`], with zero for never.
    pub forecast_interval: Option<Duration>,
    /// The most threads on which a per-node plugin runs.
    pub parallelism: Option<NonZeroUsize>,
    /// [`ProfileSpec::percentage_of_nodes_to_score`] for the profiles that give none.
    pub percentage_of_nodes_to_score: Option<u8>,
    /// How long a pod backs off after its first error.
    pub initial_backoff: Option<Duration>,
    /// The longest back-off.
    pub max_backoff: Option<Duration>,
    /// The HTTP extenders, in order.
    pub extenders: Vec<ExtenderSettings>,
    /// How the daemon reaches the API server.
    pub client: ClientSettings,
    /// How replicas of the daemon choose the one that schedules.
    pub leader_election: LeaderElection,
    /// The plugins of kube-scheduler that the profiles name and the registry lacks. They stay in
    /// `profiles`, so that a converted file means the same to a program that has them.
    pub(crate) absent_plugins: BTreeSet<Name>,
}

/// A valid configuration, and what its author should still hear about.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loaded {
    /// The configuration.
    pub config: Config,
    /// The settings that have no effect here, or a surprising one.
    pub warnings: Vec<Diagnostic>,
    /// The files that say something, and the entries of their ConfigMaps that do, as `FILE/CONFIGMAP/KEY`.
    pub files_with_settings: Vec<PathBuf>,
    /// The others. YuniKorn's ConfigMap is one of them if it has no queue file.
    pub empty_files: Vec<PathBuf>,
    /// Where each of the bookings is written.
    booking_places: Vec<Place>,
}

impl Loaded {
    /// Adds a warning for each booking that has ended by `now`. Loading does not, since it reads no clock, and a
    /// replay of the past has a use for such a booking.
    pub fn warn_of_ended_bookings(&mut self, now: SystemTime) {
        let bookings = self.config.bookings.iter().zip(&self.booking_places);
        self.warnings.extend(bookings.filter(|(booking, _)| booking.until <= now).map(|(booking, place)| {
            let until = print::time(booking.until);
            let message = format!(
                "this booking ended at {until}, so it has no effect; remove it, or correct its dates"
            );
            Diagnostic { place: place.clone(), message }
        }));
    }

    /// Refuses each empty file that is among those that `had_settings`. A file is far more often emptied by a failed
    /// write or a lost value than on purpose, and all of its limits would go at once.
    pub fn refuse_emptied(&self, had_settings: &[PathBuf]) -> Result<(), ConfigError> {
        let log = Log::default();
        for file in self.empty_files.iter().filter(|file| had_settings.contains(file)) {
            log.error(
                Place::new(&file.as_path().into(), None),
                "the file had settings, and is empty now; put them back or, to say that there are no queues, write \
                 [queues.root] in it",
            );
        }
        log.finish().map(drop)
    }
}

impl Config {
    /// Reads the files at `paths` as one configuration, and checks its profiles against `registry`.
    pub fn load(paths: &[impl AsRef<Path>], registry: &Registry) -> Result<Loaded, ConfigError> {
        let log = Log::default();
        let sources: Vec<_> = paths.iter().filter_map(|path| Source::read(path.as_ref(), &log)).collect();
        Self::assemble(&sources, registry, log)
    }

    /// As [`load`](Self::load), for files that have been read already.
    pub fn from_sources(sources: &[Source], registry: &Registry) -> Result<Loaded, ConfigError> {
        Self::assemble(sources, registry, Log::default())
    }

    fn assemble(sources: &[Source], registry: &Registry, log: Log) -> Result<Loaded, ConfigError> {
        let formats::Contents { documents, files_with_settings, entries } = formats::contents(sources, &log);
        let mut draft = Draft::default();
        for document in &documents {
            document.read(&mut draft, &log);
        }
        let booking_places = draft.bookings.places();
        let config = draft.finish(registry);
        let files = sources.iter().map(|source| source.file.to_path_buf());
        let (mut files_with_settings, mut empty_files): (Vec<_>, Vec<_>) =
            files.partition(|file| files_with_settings.contains(file.as_path()));
        for entry in entries {
            if entry.has_settings {
                files_with_settings.push(entry.path);
            } else if !empty_files.iter().any(|file| **file == *entry.file) {
                empty_files.push(entry.path);
            }
        }
        log.finish().map(|warnings| Loaded {
            config,
            warnings,
            files_with_settings,
            empty_files,
            booking_places,
        })
    }

    /// The loop's settings. They name no extender: making those from [`Config::extenders`] takes I/O.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        if !self.profiles.is_empty() {
            settings.profiles.clone_from(&self.profiles);
        }
        settings.profiles = settings.profiles.into_iter().map(|spec| self.complete(spec)).collect();
        settings.partitions.clone_from(&self.partitions);
        settings.flavors.clone_from(&self.flavors);
        settings.bookings.clone_from(&self.bookings);
        settings.fairness_half_life = self.fairness_half_life;
        settings.declared_shares = self.declared_shares.unwrap_or(settings.declared_shares);
        settings.bare_labels = self.bare_labels;
        settings.reservations = self.reservations;
        settings.gangs.clone_from(&self.gangs);
        settings.brakes.clone_from(&self.brakes);
        settings.chargeback_label.clone_from(&self.chargeback_label);
        settings.forecast_interval =
            self.forecast_interval.or(settings.forecast_interval).filter(|interval| !interval.is_zero());
        settings.engine.parallelism = self.parallelism.unwrap_or(settings.engine.parallelism);
        settings.initial_backoff = self.initial_backoff.unwrap_or(settings.initial_backoff);
        settings.max_backoff = self.max_backoff.unwrap_or(settings.max_backoff);
        settings.max_binds_in_flight =
            self.client.max_binds_in_flight.unwrap_or(settings.max_binds_in_flight);
        settings
    }

    /// The profile for the scheduler name `name` as it runs: the configured one, else the default plugins.
    pub fn profile(&self, name: &str) -> ProfileSpec {
        let configured = self.profiles.iter().find(|spec| spec.name == name);
        self.complete(configured.cloned().unwrap_or_else(|| ProfileSpec::new(name)))
    }

    /// Native TOML that loads to an equal configuration.
    pub fn to_toml(&self) -> String {
        print::native(self)
    }

    /// The limits of queues that `earlier` has and this lacks, each in words such as `root.a: max of 2 cpu`.
    pub fn limits_removed_since(&self, earlier: &Self) -> Vec<String> {
        crate::quotas::removed(&earlier.partitions, &self.partitions)
    }

    /// Applies the settings that hold for every profile.
    fn complete(&self, mut spec: ProfileSpec) -> ProfileSpec {
        let mut scoring = self.scoring.clone();
        if let Some(preset) = self.preset {
            preset.apply_to(&mut spec, scoring.as_mut());
        }
        if let Some(scoring) = &scoring {
            scoring.apply_to(&mut spec);
        }
        if scoring.is_none()
            && self.preset.is_none()
            && self.pack_gpus.unwrap_or(spec.name != DEFAULT_SCHEDULER)
        {
            packing::apply_to(&mut spec);
        }
        profiles::remove_plugins(&mut spec, &self.absent_plugins);
        let percentage = spec.percentage_of_nodes_to_score.or(self.percentage_of_nodes_to_score);
        spec.percentage_of_nodes_to_score = percentage.filter(|percentage| *percentage < 100);

        let managed = self.extenders.iter().flat_map(|extender| &extender.managed_resources);
        let ignored: Vec<Value> = managed
            .filter(|resource| resource.ignored_by_scheduler)
            .map(|resource| resource.name.as_str().into())
            .collect();
        if !ignored.is_empty() {
            let arguments = spec.arguments.entry("NodeResourcesFit".into()).or_default();
            let mut fields = arguments.as_object().cloned().unwrap_or_default();
            fields.insert("ignoredResources".to_owned(), ignored.into());
            *arguments = fields.into();
        }
        spec
    }
}
