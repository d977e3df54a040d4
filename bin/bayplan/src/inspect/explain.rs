//! `bayplan explain`.

use std::time::Duration;

use anyhow::anyhow;
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{Subject, WaitCause};
use bayplan_sim::layout::escape_controls;
use bayplan_web::api::Explanation;

use super::explanation_text::Text;
use super::source::Source;
use crate::output::OutputArgs;
use crate::remote::escaped;
use crate::{Failure, runtime};

const EXAMPLES: &str = "\
Examples:
  bayplan explain research/finetune --demo
  kubectl bayplan explain research/train-0              a pod, from the leader
  kubectl bayplan explain train -n research             a Job, a Deployment or a gang
  bayplan explain shop/web --server http://127.0.0.1:9080 -o json
  bayplan explain shop/web --from cluster.json web.yaml --config queues.toml";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ExplainArgs {
    /// A pod, or else a gang or a workload such as a Job
    #[arg(value_name = "NAMESPACE/NAME", required_unless_present = "from")]
    subject: Option<String>,

    /// The namespace of a bare name [default: that of the kubeconfig's context]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: Source,
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn explain(mut args: ExplainArgs, registry: Registry) -> Result<(), Failure> {
    // After --from, it is taken for one more file.
    let files = &mut args.source.from;
    let last =
        (args.subject.is_none() && files.len() > 1).then(|| files.pop_if(|last| !last.exists())).flatten();
    let written = args.subject.clone().or(last.map(|path| path.display().to_string())).unwrap_or_default();
    let (namespace, name) = match written.split('/').collect::<Vec<_>>()[..] {
        [name] if !name.is_empty() => (args.namespace.as_deref(), name),
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => match args.namespace.as_deref() {
            // As kubectl has it: `job/train -n research`.
            Some(given) => (Some(given), name),
            None => (Some(namespace), name),
        },
        _ => {
            return Err(Failure::input(anyhow!(
                "{written:?} names nothing; write NAMESPACE/NAME, such as shop/web"
            )));
        }
    };
    let explanation = if args.source.is_offline() {
        offline(&args.source, &registry, &Subject::new(namespace.unwrap_or("default"), name))?
    } else {
        runtime::block_on(async {
            let remote = args.source.connect().await?;
            remote
                .get(&format!(
                    "explain/{}/{}",
                    escaped(namespace.unwrap_or(&remote.namespace)),
                    escaped(name)
                ))
                .await
        })?
    };
    args.output.print(&explanation, Text(&explanation))
}

/// A pod that the simulation starts is explained as it was when its turn came.
fn offline(source: &Source, registry: &Registry, subject: &Subject) -> Result<Explanation, Failure> {
    let mut scheduler = source.simulate(registry, |scheduler| {
        // Only a loop with a desk remembers its evictions.
        scheduler.open_desk(Duration::MAX);
        scheduler.explain_start(subject.clone());
    })?;
    let at_the_end = scheduler
        .explain(subject)
        .map_err(|unknown| Failure::input(anyhow!(escape_controls(&unknown.to_string()))))?;
    let Some(start) = scheduler.explained_start().filter(|_| at_the_end.cause == WaitCause::Running) else {
        return Ok(at_the_end.into());
    };
    let mut start = start.clone();
    (start.siblings, start.eviction) = (at_the_end.siblings, at_the_end.eviction);
    Ok(start.into())
}
