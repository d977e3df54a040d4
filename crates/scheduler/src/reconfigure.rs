//! New settings for a loop that runs.

use std::sync::Arc;

use bayplan_framework::engine::Engine;
use bayplan_framework::plugin::Needs;
use bayplan_framework::profile::Registry;
use bayplan_framework::snapshot::Snapshot;

use crate::brakes::Restraint;
use crate::record::{Bound, Stage};
use crate::{Scheduler, Settings, SettingsError};

/// Settings that are known to be good, so that [applying](crate::Event::Reconfigure) them cannot fail.
///
/// The loop keeps its plugins, and so their state, if the profiles and the engine's options are as before.
/// An extender is as before if it is the same `Arc`.
#[derive(Debug)]
pub struct Reconfiguration(Box<(Settings, Engine, Snapshot)>);

impl Reconfiguration {
    /// Creates the plugins that the profiles enable. It needs nothing of the loop, so any thread may do it.
    pub fn new(registry: &Registry, settings: Settings) -> Result<Self, SettingsError> {
        let (engine, snapshot) = settings.start_engine(registry)?;
        Ok(Self(Box::new((settings, engine, snapshot))))
    }

    /// What those plugins need from the code that reads the cluster. If that is not what it reads now, it
    /// has to send everything again.
    pub fn needs(&self) -> &Needs {
        self.0.1.needs()
    }
}

impl Scheduler {
    pub(crate) fn reconfigure(&mut self, reconfiguration: Reconfiguration) {
        let (settings, engine, fresh) = *reconfiguration.0;
        let former = std::mem::replace(&mut self.settings, settings.within_bounds());
        self.intake.has_new_rules = true;
        self.placeholders.doubt(self.now);
        let eviction_brakes = |own: &Settings| (own.brakes.evictions, own.brakes.evictions_per_minute);
        if eviction_brakes(&former) != eviction_brakes(&self.settings) {
            self.restraint = Restraint::default();
        }
        self.outdate_gang_priorities(|_| true);
        let names = |settings: &Settings| {
            (
                settings.profiles.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>(),
                settings.adopts_all_pods,
            )
        };
        let has_new_names = names(&former) != names(&self.settings);
        let has_new_plugins = !has_same_plugins(&former, &self.settings);
        if has_new_plugins {
            self.snapshot.adopt_indexes_of(fresh);
            self.engine = engine;
        } else if has_new_names {
            self.snapshot.outdate_all();
        }
        if has_new_plugins || has_new_names {
            self.reassign_waiting_pods();
        }
        if has_new_names {
            let has_changed_hands = |own: &&Bound| {
                self.profile_for(&own.submission.pod.shape.scheduler_name).is_some()
                    != own.entry.account.is_some()
            };
            let uids: Vec<_> = self
                .bound
                .values()
                .map(Box::as_ref)
                .filter(has_changed_hands)
                .map(|own| own.submission.pod.uid.clone())
                .collect();
            self.intake.pods.extend(uids);
            self.gangs.touch_all();
        }
    }

    /// Gives each waiting pod the profile that now has its scheduler name, if any has.
    fn reassign_waiting_pods(&mut self) {
        let mut outcasts = Vec::new();
        for id in self.pending.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            // The plugin that would allow it is no longer heard.
            if self.pending.assumed(id).is_some_and(|assumed| matches!(assumed.stage, Stage::Permit(..))) {
                self.withdraw(id);
            }
            match self.profile_for(&self.pending[id].pod().shape.scheduler_name).cloned() {
                Some(profile) => (self.pending[id].profile, self.pending[id].reply) = (profile, None),
                None if self.pending.assumed(id).is_some() => {}
                None if self.pending[id].stand_in.is_some() => {
                    self.remove_pod(&self.pending[id].pod().uid.clone());
                }
                None => outcasts.push(self.pending[id].submission.clone()),
            }
        }
        for submission in &outcasts {
            self.remove_pod(&submission.pod.uid);
        }
        outcasts.extend(std::mem::take(&mut self.strangers).into_values());
        outcasts.sort_by(|a, b| a.pod.uid.cmp(&b.pod.uid));
        for submission in outcasts {
            self.update_pod(submission);
        }
    }
}

fn has_same_plugins(former: &Settings, present: &Settings) -> bool {
    let (old, new) = (&former.engine, &present.engine);
    (&former.profiles, old.parallelism, old.path, old.extenders.len())
        == (&present.profiles, new.parallelism, new.path, new.extenders.len())
        && old.extenders.iter().zip(&new.extenders).all(|(old, new)| Arc::ptr_eq(old, new))
}
