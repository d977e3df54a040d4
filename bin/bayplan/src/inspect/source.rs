//! Where an answer comes from: the leader, a daemon by its address, or a simulation.

use std::path::PathBuf;
use std::sync::Arc;

use bayplan_framework::profile::Registry;
use bayplan_scheduler::Scheduler;
use bayplan_sim::Mode;
use bayplan_web::View;

use crate::Failure;
use crate::cluster::ClusterArgs;
use crate::engine::EngineArgs;
use crate::input::{Input, warn};
use crate::remote::{DaemonArgs, Remote};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Whom to ask (by default the leader, through your kubeconfig)")]
#[command(group = clap::ArgGroup::new("offline").args(["from", "demo"]).conflicts_with_all(["server", "kubeconfig", "context", "token_file"]))]
#[command(group = clap::ArgGroup::new("settings").args(["config", "node_selector"]).multiple(true).requires("offline"))]
#[command(group = clap::ArgGroup::new("direct").arg("server").conflicts_with_all(["kubeconfig", "context"]))]
pub(super) struct Source {
    /// A simulation of these manifests or this snapshot, with no cluster
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub(super) from: Vec<PathBuf>,

    /// A simulation of the built-in demo
    #[arg(long)]
    demo: bool,

    #[command(flatten)]
    engine: EngineArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    daemon: DaemonArgs,
}

impl Source {
    pub(super) fn is_offline(&self) -> bool {
        self.demo || !self.from.is_empty()
    }

    pub(super) fn simulate(
        &self,
        registry: &Registry,
        prepare: impl FnOnce(&mut Scheduler),
    ) -> Result<Scheduler, Failure> {
        let mut simulation = Input::new(&self.from).load(&self.engine, registry)?;
        prepare(simulation.scheduler_mut());
        let (report, scheduler) = simulation.finish(Mode::AtOnce).map_err(Failure::input)?.into_parts();
        warn(&report.warnings);
        Ok(scheduler)
    }

    pub(super) fn view(&self, registry: &Registry) -> Result<View, Failure> {
        let scheduler = self.simulate(registry, |_| {})?;
        Ok(View::new(Arc::clone(scheduler.cluster()), scheduler.survey()))
    }

    pub(super) async fn connect(&self) -> Result<Remote, Failure> {
        self.daemon.connect(&self.cluster).await
    }
}
