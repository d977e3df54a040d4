//! What the files have said so far and where, and the rules that hold whatever their format.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use bayplan_framework::model::Name;
use bayplan_framework::profile::Registry;
use bayplan_resources::ResourceName;
use bayplan_scheduler::{DeclaredShares, Settings};

use crate::batch::{GangDraft, ReservationDraft};
use crate::bookings::Bookings;
use crate::brakes::BrakeDraft;
use crate::client::ClientDraft;
use crate::election::ElectionDraft;
use crate::field::Field;
use crate::flavors::Flavors;
use crate::limits::{MOST_EXTENDERS, MOST_PROFILES};
use crate::partitions::Partitions;
use crate::profiles::{self, ProfileDraft};
use crate::slot::{Slot, pair};
use crate::{Config, ExtenderSettings, ManagedResource, Preset, Scoring, packing, print};

/// The scheduler name of kube-scheduler's own profile.
pub(crate) const DEFAULT_SCHEDULER: &str = "default-scheduler";

#[derive(Default)]
pub(crate) struct Draft<'a> {
    pub(crate) parallelism: Slot<'a, usize>,
    pub(crate) percentage_of_nodes_to_score: Slot<'a, u8>,
    pub(crate) initial_backoff: Slot<'a, Duration>,
    pub(crate) max_backoff: Slot<'a, Duration>,
    pub(crate) client: ClientDraft<'a>,
    pub(crate) election: ElectionDraft<'a>,
    pub(crate) partitions: Partitions<'a>,
    pub(crate) flavors: Flavors<'a>,
    pub(crate) bookings: Bookings<'a>,
    pub(crate) fairness_half_life: Slot<'a, Duration>,
    pub(crate) declared_shares: Slot<'a, DeclaredShares>,
    pub(crate) bare_labels: Slot<'a, bool>,
    /// What an imported file implies, unless a native one says otherwise.
    pub(crate) implies_bare_labels: bool,
    pub(crate) reservations: ReservationDraft<'a>,
    pub(crate) gangs: GangDraft<'a>,
    pub(crate) brakes: BrakeDraft<'a>,
    pub(crate) chargeback_label: Slot<'a, Name>,
    pub(crate) forecast_interval: Slot<'a, Duration>,
    /// A profile with nothing but Score plugins and their arguments.
    pub(crate) scoring: Slot<'a, ProfileDraft<'a>>,
    pub(crate) preset: Slot<'a, Preset>,
    pub(crate) pack_gpus: Slot<'a, bool>,
    /// Whether a file is another system's, whose scores then hold unless a native one says otherwise.
    pub(crate) is_imported: bool,
    /// The first imported kube-scheduler file, whose defaults apply where no file says otherwise.
    pub(crate) kube_scheduler: Option<Field<'a>>,
    profiles: Vec<ProfileDraft<'a>>,
    extenders: Vec<(Field<'a>, ExtenderSettings)>,
    managed: BTreeMap<&'a str, Field<'a>>,
}

impl<'a> Draft<'a> {
    pub(crate) fn add_profile(&mut self, profile: ProfileDraft<'a>) {
        if profile.field.is_within(self.profiles.len(), MOST_PROFILES, "profiles") {
            self.profiles.push(profile);
        }
    }

    pub(crate) fn add_extender(&mut self, field: Field<'a>, extender: ExtenderSettings) {
        if !field.is_within(self.extenders.len(), MOST_EXTENDERS, "extenders") {
            return;
        }
        if let Some((first, _)) = self.extenders.iter().find(|(_, earlier)| *earlier == extender) {
            field.error(format!("this extender is already given at {}; remove one", first.place()));
        } else if extender.bind.is_some()
            && let Some((first, _)) = self.extenders.iter().find(|(_, earlier)| earlier.bind.is_some())
        {
            field.error(format!("only one extender may bind, and the one at {} does", first.place()));
        }
        if extender.verbs().next().is_none() && extender.managed_resources.is_empty() {
            field.warn("this extender has no verb, so it is never called");
        }
        if extender.tls.cert.is_some() != extender.tls.key.is_some() {
            field.error("a client certificate and its key go together; give both or neither");
        }
        if extender.tls.insecure && extender.tls.ca.is_some() {
            field.error("a CA is given, but insecure says not to check against it; remove one");
        }
        self.extenders.push((field, extender));
    }

    pub(crate) fn managed_resource(&mut self, field: &Field<'a>, ignored: bool) -> Option<ManagedResource> {
        let text = field.text()?;
        let name = ResourceName::new(text);
        if !name.is_extended() {
            return field.expected("an extended resource, such as example.com/fpga");
        }
        if let Some(first) = self.managed.insert(text, field.clone()) {
            field.error(format!("{text} is already managed at {}; remove one", first.place()));
        }
        Some(ManagedResource { name, ignored_by_scheduler: ignored })
    }

    fn pack_gpus(&self, registry: &Registry) -> Option<bool> {
        let Some(scores) = self.scoring.field().or(self.preset.field()) else {
            if packing::is_supported_by(registry) {
                return self.pack_gpus.get().or(self.is_imported.then_some(false));
            }
            if let Some(field) = self.pack_gpus.field().filter(|_| self.pack_gpus.get() == Some(true)) {
                field.error(
                    "this needs the built-in plugins for resources, which this program lacks; remove it",
                );
            }
            return Some(false);
        };
        if let Some(field) = self.pack_gpus.field() {
            field.warn(format!(
                "this has no effect, since the scores are chosen at {}; remove one",
                scores.place()
            ));
        }
        self.pack_gpus.get()
    }

    pub(crate) fn finish(mut self, registry: &Registry) -> Config {
        if let Some(file) = self.kube_scheduler.as_ref().filter(|_| self.profiles.is_empty()) {
            self.profiles.push(ProfileDraft::new(file.clone(), DEFAULT_SCHEDULER));
        }
        let defaults = Settings::default();
        if let Some((field, initial, max)) =
            pair((&self.initial_backoff, defaults.initial_backoff), (&self.max_backoff, defaults.max_backoff))
            && initial > max
        {
            let [initial, max] = [initial, max].map(print::duration);
            field.error(format!("the initial back-off ({initial}) must not exceed the longest ({max})"));
        }

        let mut leader_election = self.election.finish();
        // Standing in for kube-scheduler means taking its lease, so that the two never schedule at once.
        if self.kube_scheduler.is_some()
            && self.profiles.iter().any(|profile| profile.spec.name == DEFAULT_SCHEDULER)
        {
            leader_election.lease_name.get_or_insert_with(|| "kube-scheduler".to_owned());
            leader_election.lease_namespace.get_or_insert_with(|| "kube-system".to_owned());
        }
        if let Some((field, plugin)) = self.preset.field().zip(self.preset.get().map(Preset::plugin))
            && registry.names().all(|name| name != plugin)
        {
            field.error(format!("this needs the plugin {plugin}, which this program lacks; remove it"));
        }
        let pack_gpus = self.pack_gpus(registry);
        self.profiles.iter_mut().for_each(|profile| profile.drop_stray_arguments(registry));
        let scoring = self.scoring.into_inner();
        let profiles = [self.profiles.as_slice(), scoring.as_slice()];
        let partitions = self.partitions.finish(&self.flavors);
        Config {
            absent_plugins: profiles
                .into_iter()
                .flat_map(|drafts| profiles::check(drafts, registry))
                .collect(),
            scoring: scoring.map(|scoring| Scoring::of(scoring.spec)),
            preset: self.preset.get(),
            pack_gpus,
            bookings: self.bookings.finish(&partitions),
            partitions,
            flavors: self.flavors.finish(),
            fairness_half_life: self.fairness_half_life.get(),
            declared_shares: self.declared_shares.get(),
            bare_labels: self.bare_labels.get().unwrap_or(self.implies_bare_labels),
            reservations: self.reservations.finish(),
            gangs: self.gangs.finish(),
            brakes: self.brakes.finish(),
            chargeback_label: self.chargeback_label.get(),
            forecast_interval: self.forecast_interval.get(),
            profiles: self.profiles.into_iter().map(|profile| profile.spec).collect(),
            parallelism: self.parallelism.get().and_then(NonZeroUsize::new),
            percentage_of_nodes_to_score: self.percentage_of_nodes_to_score.get(),
            initial_backoff: self.initial_backoff.get(),
            max_backoff: self.max_backoff.get(),
            extenders: self.extenders.into_iter().map(|(_, extender)| extender).collect(),
            client: self.client.finish(),
            leader_election,
        }
    }
}
