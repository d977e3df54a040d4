//! The settings for reservations and gangs as read so far, from any format, with where each was given.

use std::num::NonZeroUsize;
use std::time::Duration;

use bayplan_framework::model::Name;
use bayplan_scheduler::{GangSettings, ReservationSettings};

use crate::slot::Slot;

#[derive(Default)]
pub(crate) struct ReservationDraft<'a> {
    /// What applies where no file says otherwise. An imported file sets these to the defaults of its system.
    pub(crate) defaults: ReservationSettings,
    pub(crate) enabled: Slot<'a, bool>,
    pub(crate) after: Slot<'a, Duration>,
    pub(crate) backfill: Slot<'a, bool>,
    pub(crate) lapse_after: Slot<'a, Duration>,
    pub(crate) max_percent: Slot<'a, u8>,
    pub(crate) max_holders: Slot<'a, NonZeroUsize>,
}

impl ReservationDraft<'_> {
    pub(crate) fn finish(&self) -> ReservationSettings {
        let mut settings = self.defaults;
        self.enabled.apply_to(&mut settings.enabled);
        settings.after = self.after.get().or(settings.after);
        self.backfill.apply_to(&mut settings.backfill);
        self.lapse_after.apply_to(&mut settings.lapse_after);
        self.max_percent.apply_to(&mut settings.max_percent);
        self.max_holders.apply_to(&mut settings.max_holders);
        settings
    }
}

#[derive(Default)]
pub(crate) struct GangDraft<'a> {
    pub(crate) bind_timeout: Slot<'a, Duration>,
    pub(crate) below_minimum_timeout: Slot<'a, Duration>,
    pub(crate) replacement_grace: Slot<'a, Duration>,
    pub(crate) topology_levels: Slot<'a, Vec<Name>>,
    pub(crate) controller_wait: Slot<'a, Duration>,
    pub(crate) priority_classes: Slot<'a, bool>,
    pub(crate) from_owners: Slot<'a, bool>,
    /// Whether a file has been imported. None of their systems infers a gang from its pods' owner.
    pub(crate) is_imported: bool,
}

impl GangDraft<'_> {
    pub(crate) fn finish(&self) -> GangSettings {
        let mut settings = GangSettings::default();
        self.bind_timeout.apply_to(&mut settings.bind_timeout);
        settings.below_minimum_timeout = self.below_minimum_timeout.get();
        self.replacement_grace.apply_to(&mut settings.replacement_grace);
        self.topology_levels.apply_to(&mut settings.topology_levels);
        self.controller_wait.apply_to(&mut settings.controller_wait);
        self.priority_classes.apply_to(&mut settings.priority_classes);
        settings.from_owners = self.from_owners.get().unwrap_or(!self.is_imported);
        settings
    }
}
