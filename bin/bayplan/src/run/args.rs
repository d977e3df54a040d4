//! The daemon's flags. One that is given wins over the configuration files.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::anyhow;
use bayplan_config::{Config, is_object_name};
use bayplan_scheduler::Settings;
use bayplan_shim::{Election, Mode};

use super::ignored::IgnoredFlags;
use crate::engine::EngineArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster and the credentials [default: $KUBECONFIG, ~/.kube/config, the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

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
    #[arg(long, value_name = "NAME", value_parser = object_name, aliases = ["leader-elect-resource-namespace", "lock-object-namespace"])]
    lease_namespace: Option<String>,

    /// Decide and log, but write nothing to the cluster, not even a Lease
    #[arg(long)]
    shadow: bool,

    /// From 4, log each bind and each waiting pod
    #[arg(short = 'v', long = "v", value_name = "LEVEL", overrides_with = "verbosity")]
    pub(crate) verbosity: Option<u32>,

    #[command(flatten)]
    pub(super) ignored: IgnoredFlags,
}

/// What the flags and the files say of the link to the cluster. A change takes a restart.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) kubeconfig: Option<PathBuf>,
    pub(super) mode: Mode,
    /// It names the fairness history even where there is no election.
    pub(super) lease: Election,
}

impl Args {
    /// What `config` comes to under these flags. The settings name no extender.
    pub(super) fn apply_to(&self, config: &Config) -> anyhow::Result<(Settings, Connection)> {
        let mut settings = self.engine.settings(config);
        self.name_profiles(config, &mut settings);
        let lease = self.lease(config, &settings);
        let mode = self.mode(config, &lease)?;
        let kubeconfig = self.kubeconfig.clone().or_else(|| config.client.kubeconfig.clone());
        Ok((settings, Connection { kubeconfig, mode, lease }))
    }

    /// Answers to the names given, in their order, and then to the other configured profiles.
    fn name_profiles(&self, config: &Config, settings: &mut Settings) {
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

    fn lease(&self, config: &Config, settings: &Settings) -> Election {
        let configured = &config.leader_election;
        let name = (self.lease_name.as_deref().or(configured.lease_name.as_deref()))
            .or(settings.profiles.first().map(|profile| profile.name.as_str()))
            .unwrap_or(Settings::DEFAULT_NAME);
        let mut lease = Election::new(name);
        lease.namespace = self.lease_namespace.clone().or_else(|| configured.lease_namespace.clone());
        lease.lease_duration = configured.lease_duration;
        lease.renew_deadline = configured.renew_deadline;
        lease.retry_period = configured.retry_period;
        lease
    }

    fn mode(&self, config: &Config, lease: &Election) -> anyhow::Result<Mode> {
        if self.shadow {
            return Ok(Mode::Shadow);
        }
        if self.leader_elect.or(config.leader_election.enabled) == Some(false) {
            return Ok(Mode::Sole);
        }
        let check = |flag: &str, text: &str| {
            object_name(text).map_err(|rule| anyhow!("the lease cannot use {text:?}: {rule}, or set {flag}"))
        };
        check("--lease-name", &lease.name)?;
        if let Some(namespace) = &lease.namespace {
            check("--lease-namespace", namespace)?;
        }
        Ok(Mode::Elected(lease.clone()))
    }
}

fn object_name(text: &str) -> Result<String, &'static str> {
    if is_object_name(text) {
        Ok(text.to_owned())
    } else {
        Err("use at most 253 lower-case letters and digits, with '-' or '.' between them")
    }
}
