//! The daemon's flags. One that is given wins over the configuration files.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::anyhow;
use bayplan_config::{Config, is_object_name};
use bayplan_framework::model::Name;
use bayplan_scheduler::Settings;
use bayplan_shim::{Election, Mode};

use crate::engine::EngineArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster and the credentials [default: $KUBECONFIG, ~/.kube/config, the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    pub(super) engine: EngineArgs,

    /// Schedule the pods that have this spec.schedulerName; may be repeated [default: the configured
    /// profiles, else bayplan]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    scheduler_name: Vec<String>,

    /// Where health and metrics are served; in a pod, use 0.0.0.0:9080
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9080")]
    pub(super) listen: SocketAddr,

    /// Schedule only while holding a Lease, so that replicas can stand by [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    leader_elect: Option<bool>,

    /// The Lease's name [default: the first scheduler name]
    #[arg(long, value_name = "NAME", value_parser = object_name, alias = "leader-elect-resource-name")]
    lease_name: Option<String>,

    /// The Lease's namespace [default: that of the kubeconfig's context, or of the pod]
    #[arg(long, value_name = "NAME", value_parser = object_name, alias = "leader-elect-resource-namespace")]
    lease_namespace: Option<String>,

    /// Decide and log, but write nothing to the cluster, not even a Lease
    #[arg(long)]
    shadow: bool,
}

impl Args {
    /// Answers to the names given, in their order, and then to the other configured profiles.
    pub(super) fn name_profiles(&self, config: &Config, settings: &mut Settings) {
        if self.scheduler_name.is_empty() {
            return;
        }
        settings.profiles.clear();
        let configured = config.profiles.iter().map(|profile| profile.name.as_str());
        for name in self.scheduler_name.iter().map(String::as_str).chain(configured) {
            if settings.profiles.iter().all(|profile| profile.name != name) {
                settings.profiles.push(config.profile(name));
            }
        }
    }

    pub(super) fn mode(&self, config: &Config, scheduler_names: &[Name]) -> anyhow::Result<Mode> {
        let configured = &config.leader_election;
        if self.shadow {
            return Ok(Mode::Shadow);
        }
        if self.leader_elect.or(configured.enabled) == Some(false) {
            return Ok(Mode::Sole);
        }
        let name = (self.lease_name.as_deref().or(configured.lease_name.as_deref()))
            .or(scheduler_names.first().map(Name::as_str))
            .unwrap_or(Settings::DEFAULT_NAME);
        let checked = |flag: &str, text: &str| {
            object_name(text).map_err(|rule| anyhow!("the lease cannot use {text:?}: {rule}, or set {flag}"))
        };
        let mut election = Election::new(checked("--lease-name", name)?);
        let namespace = self.lease_namespace.as_deref().or(configured.lease_namespace.as_deref());
        election.namespace = namespace.map(|name| checked("--lease-namespace", name)).transpose()?;
        election.lease_duration = configured.lease_duration;
        election.renew_deadline = configured.renew_deadline;
        election.retry_period = configured.retry_period;
        Ok(Mode::Elected(election))
    }
}

fn object_name(text: &str) -> Result<String, &'static str> {
    if is_object_name(text) {
        Ok(text.to_owned())
    } else {
        Err("use at most 253 lower-case letters and digits, with '-' or '.' between them")
    }
}
