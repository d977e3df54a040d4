//! `bayplan snapshot`: what scheduling needs of a live cluster, as one list that `simulate` reads.

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Context;
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::Scheduler;
use bayplan_shim::UserClient;
use bayplan_sim::Trimmer;
use tempfile::NamedTempFile;

use crate::cluster::ClusterArgs;
use crate::progress::Indicator;
use crate::{Failure, engine, runtime};

const HEAD: &str = r#"{"apiVersion":"v1","kind":"List","items":["#;

const EXAMPLES: &str = "\
It keeps names, labels, images, requests and constraints. It drops environments, commands, mounts, messages, \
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
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn run(args: Args, registry: Registry) -> Result<(), Failure> {
    let settings = engine::load(&args.config, &registry)?.config.settings();
    let trimmer = Trimmer::new(Scheduler::new(&registry, settings).map_err(Failure::input)?.needs());
    runtime::block_on(async {
        let user_client = args.cluster.user_client().await?;
        let Some(path) = args.file.as_ref().filter(|path| *path != Path::new("-")) else {
            return Ok(save(&user_client, &trimmer, stdout().lock()).await.map(drop)?);
        };
        let unwritable = || format!("cannot write {}", path.display());
        // A device or a pipe cannot be replaced.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            let file = std::fs::File::create(path).with_context(unwritable).map_err(Failure::input)?;
            return Ok(save(&user_client, &trimmer, file).await.map(drop)?);
        }
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = NamedTempFile::new_in(folder).with_context(unwritable).map_err(Failure::input)?;
        let count = save(&user_client, &trimmer, draft.as_file()).await?;
        draft.persist(path).with_context(unwritable)?;
        tracing::info!("saved {count} objects in {}", path.display());
        Ok(())
    })
}

/// Writes one object a line, and returns how many.
async fn save(user_client: &UserClient, trimmer: &Trimmer, out: impl Write) -> anyhow::Result<usize> {
    let (mut out, mut indicator, mut count) = (BufWriter::new(out), Indicator::new(), 0);
    for wanted in trimmer.kinds() {
        let before = count;
        let listed =
            user_client.list((&wanted.group, &wanted.versions, &wanted.kind), |api_version, object| {
                let name = &object["metadata"]["name"];
                let kept =
                    wanted.trim(api_version, &object).with_context(|| format!("cannot read {name}"))?;
                write!(out, "{}\n{kept}", if count == 0 { HEAD } else { "," })?;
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
    writeln!(out, "{}\n]}}", if count == 0 { HEAD } else { "" })?;
    out.flush()?;
    Ok(count)
}
