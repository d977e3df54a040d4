//! From the configuration to a loop and a shim that have yet to start: from the files or, if those are refused,
//! from the last good configuration in the cluster.

use anyhow::anyhow;
use bayplan_config::{Config, Loaded, Source};
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{Scheduler, Settings};
use bayplan_shim::extender::Extenders;
use bayplan_shim::{LastGood, LoadError, Outlet, Shim};

use super::args::{Args, Connection};
use super::emptied;
use crate::Failure;

pub(super) struct Setup {
    pub(super) in_force: Loaded,
    pub(super) settings: Settings,
    pub(super) connection: Connection,
    pub(super) shim: Shim,
    pub(super) outlet: Outlet,
    pub(super) extenders: Extenders,
    pub(super) scheduler: Scheduler,
    /// `None` if a restart would not look for it.
    pub(super) last_good: Option<LastGood>,
    /// Whether the files were refused.
    pub(super) is_fallback: bool,
}

impl Setup {
    pub(super) async fn new(args: &Args, registry: &mut Registry) -> Result<Self, Failure> {
        let refusal = match Self::from_files(args, registry).await {
            Err(refusal) if keeps_last_good(args) => refusal,
            outcome => return outcome,
        };
        let Some(last_good) = find_last_good(args).await else { return Err(refusal) };
        let stored = match last_good.load().await {
            Err(LoadError::Absent) => return Err(refusal),
            stored => stored,
        };
        let setup = async {
            let mut loaded = Config::from_sources(&[Source::new(last_good.to_string(), stored?)], registry)?;
            loaded.files_with_settings = emptied::files_behind(&last_good, &args.engine.config).await;
            Self::from_config(args, loaded, registry).await
        };
        match setup.await {
            Ok(setup) => {
                tracing::error!(
                    "refused the files, and started on the last good configuration, from {last_good}: {refusal}"
                );
                Ok(Self { is_fallback: true, ..setup })
            }
            Err(cause) => Err(Failure::input(anyhow!(
                "{refusal}\nthe last good configuration cannot be taken from {last_good}: {cause}"
            ))),
        }
    }

    async fn from_files(args: &Args, registry: &mut Registry) -> Result<Self, Failure> {
        let loaded = args.engine.loaded(registry)?;
        if keeps_last_good(args)
            && !loaded.empty_files.is_empty()
            && let Some(last_good) = find_last_good(args).await
        {
            emptied::refuse(&loaded, &last_good, registry).await?;
        }
        Self::from_config(args, loaded, registry).await
    }

    async fn from_config(args: &Args, in_force: Loaded, registry: &mut Registry) -> Result<Self, Failure> {
        let config = &in_force.config;
        let (mut settings, connection) = args.apply_to(config).map_err(Failure::input)?;
        let (mut shim, outlet) = connect(&connection).await?;
        shim.keep_history_beside(&connection.lease);
        if let Some(queue) = &args.volcano.default_queue {
            shim.name_default_queue(queue.clone());
        }
        shim.throttle().set(args.limits(config, &settings));

        bayplan_kubernetes::register(registry, shim.api());
        let extenders = Extenders::new(&config.extenders, shim.api()).map_err(Failure::input)?;
        settings.engine.extenders = extenders.to_vec();
        let scheduler = Scheduler::new(registry, settings.clone()).map_err(Failure::input)?;

        let last_good = (keeps_last_good(args) && would_be_found(args, &connection))
            .then(|| shim.last_good(&connection.lease, args.installation()))
            .inspect(|last_good| last_good.offer(&in_force));
        Ok(Self {
            in_force,
            settings,
            connection,
            shim,
            outlet,
            extenders,
            scheduler,
            last_good,
            is_fallback: false,
        })
    }
}

fn keeps_last_good(args: &Args) -> bool {
    !args.shadow && !args.engine.config.is_empty()
}

/// Broken files give no settings, so the flags alone must locate the stored configuration.
fn by_flags(args: &Args) -> Option<Connection> {
    args.apply_to(&Config::default()).ok().map(|(_, connection)| connection)
}

async fn find_last_good(args: &Args) -> Option<LastGood> {
    let connection = by_flags(args)?;
    let (shim, _) = connect(&connection).await.ok()?;
    Some(shim.last_good(&connection.lease, args.installation()))
}

fn would_be_found(args: &Args, connection: &Connection) -> bool {
    let is_same = by_flags(args).is_some_and(|flagged| flagged.meets(connection));
    if !is_same {
        tracing::warn!(
            "a restart with broken files could not find the last good configuration, since only the files name the \
             cluster or the Lease; give those by --kubeconfig, --lease-name and --lease-namespace too"
        );
    }
    is_same
}

async fn connect(connection: &Connection) -> Result<(Shim, Outlet), Failure> {
    let Connection { url, kubeconfig, mode, .. } = connection;
    Shim::with_url(url.as_deref(), kubeconfig.as_deref(), mode.clone()).await.map_err(Failure::input)
}
