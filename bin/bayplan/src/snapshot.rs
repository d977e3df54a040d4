//! `bayplan snapshot`: what scheduling needs of a live cluster, as one list that `simulate` reads.

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::Scheduler;
use bayplan_shim::UserClient;
use bayplan_sim::{SavedSettings, SnapshotRecord, Trimmer};
use bayplan_web::api::SchedulerSettings;
use jiff::Timestamp;
use tempfile::NamedTempFile;

use crate::cluster::ClusterArgs;
use crate::progress::Indicator;
use crate::remote::DaemonArgs;
use crate::{Failure, engine, runtime};

const HEAD: &str = r#"{"apiVersion":"v1","kind":"List","items":["#;
/// A daemon that is down must not keep anybody from saving the cluster.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(15);

const EXAMPLES: &str = "\
It keeps names, labels, images, requests, constraints, holds and the leader's configuration. It drops environments, commands, mounts, messages, \
drivers' parameters and every annotation that no scheduler reads.

Examples:
  bayplan snapshot cluster.json
  bayplan snapshot | bayplan simulate - --drain gpu-7";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to save it; a file that exists is replaced only by a whole snapshot [default: standard output]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// Also save what the plugins of this configuration read; may be repeated
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,

    #[command(flatten, next_help_heading = "Whose configuration to save (by default the leader's)")]
    daemon: DaemonArgs,
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn run(args: Args, registry: Registry) -> Result<(), Failure> {
    let given = (!args.config.is_empty()).then(|| engine::load(&args.config, &registry)).transpose()?;
    runtime::block_on(async {
        let user_client = args.cluster.user_client().await?;
        let record = args.record().await?;
        let saved = || {
            let source = Source::new("the daemon", record.settings.as_ref()?.config.as_str());
            Config::from_sources(&[source], &registry).ok()
        };
        let settings = given.or_else(saved).unwrap_or_default().config.settings();
        let trimmer = Trimmer::new(Scheduler::new(&registry, settings).map_err(Failure::input)?.needs());
        let Some(path) = args.file.as_ref().filter(|path| *path != Path::new("-")) else {
            return Ok(save(&user_client, &trimmer, &record, stdout().lock()).await.map(drop)?);
        };
        let unwritable = || format!("cannot write {}", path.display());
        // A device or a pipe cannot be replaced.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            let file = std::fs::File::create(path).with_context(unwritable).map_err(Failure::input)?;
            return Ok(save(&user_client, &trimmer, &record, file).await.map(drop)?);
        }
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = NamedTempFile::new_in(folder).with_context(unwritable).map_err(Failure::input)?;
        let count = save(&user_client, &trimmer, &record, draft.as_file()).await?;
        draft.persist(path).with_context(unwritable)?;
        tracing::info!("saved {count} objects in {}", path.display());
        Ok(())
    })
}

impl Args {
    async fn record(&self) -> Result<SnapshotRecord, Failure> {
        let ask = async { self.daemon.connect(&self.cluster).await?.get("settings").await };
        let answer = tokio::time::timeout(DAEMON_TIMEOUT, ask).await;
        let (settings, missing) = match answer.unwrap_or_else(|_| Err(anyhow!("it has not answered").into()))
        {
            Ok(SchedulerSettings { config, scheduler_names, node_selector, left_out, .. }) => {
                (Some(SavedSettings { config, scheduler_names, node_selector, left_out }), None)
            }
            Err(failure) if self.daemon.server.is_some() => return Err(failure),
            Err(failure) => {
                tracing::warn!(
                    "the daemon's configuration is left out, so give --config to simulate: {failure}"
                );
                (None, Some(failure.to_string()))
            }
        };
        Ok(SnapshotRecord { time: Timestamp::now(), settings, missing })
    }
}

/// Writes one object a line, and returns how many.
async fn save(
    user_client: &UserClient,
    trimmer: &Trimmer,
    record: &SnapshotRecord,
    out: impl Write,
) -> anyhow::Result<usize> {
    let (mut out, mut indicator, mut count) = (BufWriter::new(out), Indicator::new(), 0);
    write!(out, "{HEAD}\n{}", record.to_object()?)?;
    for wanted in trimmer.kinds() {
        let before = count;
        let listed =
            user_client.list((&wanted.group, &wanted.versions, &wanted.kind), |api_version, object| {
                let name = &object["metadata"]["name"];
                let kept =
                    wanted.trim(api_version, &object).with_context(|| format!("cannot read {name}"))?;
                write!(out, ",\n{kept}")?;
                count += 1;
                indicator.show("objects saved", count, None);
                anyhow::Ok(())
            });
        match listed.await {
            Err(error)
                if !wanted.is_essential
                    && count == before
                    && error.downcast_ref().and_then(ApiError::code) == Some(403) =>
            {
                tracing::warn!("{} objects are left out, so a simulation may differ: {error}", wanted.kind);
            }
            listed => listed.with_context(|| format!("cannot save the {} objects", wanted.kind))?,
        }
    }
    writeln!(out, "\n]}}")?;
    out.flush()?;
    Ok(count)
}
