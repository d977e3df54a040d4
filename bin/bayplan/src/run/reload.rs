//! Takes changes in the configuration files to the running loop.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use bayplan_config::{Config, Loaded};
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{Brakes, Settings};
use bayplan_shim::extender::Extenders;
use bayplan_shim::{LastGood, Reloader, Throttle};
use bayplan_web::Monitor;
use tokio::runtime::Handle;

use super::args::{Args, Connection};
use super::brakes;
use super::files::Files;
use super::published::published;
use crate::{Failure, engine};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const REMINDER_INTERVAL: Duration = Duration::from_mins(5);

pub(super) struct Reload {
    pub(super) args: Args,
    pub(super) registry: Registry,
    /// As it was at start, and so still is.
    pub(super) connection: Connection,
    pub(super) extenders: Extenders,
    pub(super) reloader: Reloader,
    pub(super) throttle: Throttle,
    pub(super) monitor: Arc<Monitor>,
    pub(super) last_good: Option<LastGood>,
    pub(super) in_force: Loaded,
    /// Those of `in_force`, and any that have been set since the files were refused.
    pub(super) brakes: Brakes,
    /// Whether the files, as they were last loaded, are not what is in force.
    pub(super) is_refused: bool,
}

impl Reload {
    /// Polls on a thread of its own for as long as the process lives, so that neither a slow disk nor a
    /// large file holds up a bind.
    pub(super) fn spawn(mut self, mut files: Files) -> io::Result<()> {
        if self.is_refused {
            self.take_brakes();
        }
        let runtime = Handle::current();
        let work = move || {
            // A plugin's factory finds the runtime as it did at start.
            let _runtime = runtime.enter();
            let mut last_said = Instant::now();
            loop {
                thread::sleep(POLL_INTERVAL);
                if let Some(loaded) = files.poll(|paths| engine::load(paths, &self.registry)) {
                    self.take(loaded);
                    last_said = Instant::now();
                } else if self.is_refused && last_said.elapsed() >= REMINDER_INTERVAL {
                    tracing::error!(
                        "the configuration files are still refused; `bayplan validate` says what is wrong or empty"
                    );
                    last_said = Instant::now();
                }
            }
        };
        thread::Builder::new().name("reload".to_owned()).spawn(work).map(drop)
    }

    fn take(&mut self, loaded: Result<Loaded, Failure>) {
        let outcome = loaded.and_then(|loaded| self.apply(loaded));
        self.is_refused = outcome.is_err();
        self.monitor.reloaded(outcome.is_ok());
        match outcome {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(failure) => {
                tracing::error!("refused the new configuration, and kept the last good one: {failure}");
                self.take_brakes();
            }
        }
    }

    fn take_brakes(&mut self) {
        let mut config = self.in_force.config.clone();
        config.brakes = brakes::while_refused(&config.brakes, &self.args.engine.config, &self.registry);
        if config.brakes == self.brakes {
            return;
        }
        let reload = || self.put_in_force(&config, self.args.apply_to(&config)?.0, &self.extenders);
        match reload() {
            Ok(()) => {
                tracing::warn!("took the change to the brakes, although other settings are refused");
                self.brakes = config.brakes;
            }
            Err(failure) => tracing::error!("cannot take the change to the brakes: {failure}"),
        }
    }

    fn put_in_force(
        &self,
        config: &Config,
        mut settings: Settings,
        extenders: &Extenders,
    ) -> Result<(), Failure> {
        settings.engine.extenders = extenders.to_vec();
        let (limits, shown) = (self.args.limits(config, &settings), published(config, &settings));
        self.reloader.reload(&self.registry, settings)?;
        self.throttle.set(limits);
        self.monitor.set_settings(shown);
        Ok(())
    }

    /// Does all or nothing.
    fn apply(&mut self, loaded: Loaded) -> Result<(), Failure> {
        loaded.refuse_emptied(&self.in_force.files_with_settings)?;
        let Loaded { config, warnings, .. } = &loaded;
        let (settings, connection) = self.args.apply_to(config)?;
        self.connection.admits(&connection)?;
        let extenders = self.extenders.reconfigured(&config.extenders)?;
        self.put_in_force(config, settings, &extenders)?;
        self.extenders = extenders;
        // Changed connection settings are untried until a restart, so they may be wrong.
        if let Some(last_good) = self.last_good.as_ref().filter(|_| connection.meets(&self.connection)) {
            last_good.offer(&loaded);
        }

        for warning in warnings {
            tracing::warn!("{warning}");
        }
        for limit in config.limits_removed_since(&self.in_force.config) {
            tracing::warn!("the new configuration removes a limit from {limit}");
        }
        if connection.kubeconfig != self.connection.kubeconfig {
            tracing::warn!("the change of kubeconfig takes effect only after a restart");
        }
        if connection.mode != self.connection.mode {
            tracing::warn!("the change to leader election takes effect only after a restart");
        }
        self.brakes.clone_from(&config.brakes);
        self.in_force = loaded;
        Ok(())
    }
}
