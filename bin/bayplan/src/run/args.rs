//! The daemon's flags. One that is given wins over the configuration files.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::bail;
use bayplan_config::{Config, is_object_name};
use bayplan_scheduler::Settings;
use bayplan_shim::{Election, Limits, Mode};

use super::election::ElectionArgs;
use super::http::HttpArgs;
use super::ignored::IgnoredFlags;
use super::kube_scheduler::KubeSchedulerFlags;
use super::volcano::VolcanoFlags;
use crate::engine::{self, EngineArgs};
use crate::logging::LogArgs;

const EXAMPLES: &str = "\
Examples:
  bayplan run --kubeconfig admin.conf --config queues.toml
  bayplan run --scheduler-name default-scheduler --shadow    compare with kube-scheduler, and write nothing";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("config", |config| config.visible_alias(None)))]
pub(crate) struct Args {
    /// The cluster and the credentials [default: $KUBECONFIG, ~/.kube/config, the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    // It reads the values of others, so it goes before those that take them out of the matches.
    #[command(flatten)]
    pub(super) volcano: VolcanoFlags,

    #[command(flatten)]
    pub(super) engine: EngineArgs,

    /// Schedule the pods that have this spec.schedulerName; may be repeated [default: the configured
    /// profiles, else bayplan]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    scheduler_name: Vec<String>,

    #[command(flatten)]
    pub(super) http: HttpArgs,

    #[command(flatten)]
    pub(super) kube_scheduler: KubeSchedulerFlags,

    #[command(flatten)]
    election: ElectionArgs,

    /// Compare with the scheduler that has this name now, and write nothing to the cluster, not even a Lease
    #[arg(long)]
    pub(super) shadow: bool,

    /// The most requests a second to the API server; 0 is no limit [default: 0]
    #[arg(long, value_name = "N", value_parser = rate)]
    kube_api_qps: Option<u32>,

    /// The most requests at once after a quiet spell [default: --kube-api-qps]
    #[arg(long, value_name = "N")]
    kube_api_burst: Option<NonZeroU32>,

    #[command(flatten)]
    pub(crate) log: LogArgs,

    #[command(flatten)]
    pub(super) ignored: IgnoredFlags,
}

/// What the flags and the files say of the link to the cluster. A change takes a restart.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) url: Option<String>,
    pub(super) kubeconfig: Option<PathBuf>,
    pub(super) mode: Mode,
    /// It names the fairness history even where there is no election.
    pub(super) lease: Election,
}

impl Connection {
    /// Whether both lead to one Lease in one cluster.
    pub(super) fn meets(&self, other: &Self) -> bool {
        let place = |connection: &Self| {
            (connection.kubeconfig.clone(), connection.lease.namespace.clone(), connection.lease.name.clone())
        };
        place(self) == place(other)
    }

    /// Fails if `next` answers to the name of a scheduler whose Lease this one does not hold.
    pub(super) fn admits(&self, next: &Self) -> anyhow::Result<()> {
        let Mode::Elected(held) = &self.mode else { return Ok(()) };
        if let Some(lease) = next.lease.replaced.iter().find(|lease| !held.replaced.contains(lease)) {
            bail!(
                "it adds the name of the scheduler whose Lease is {lease}; restart Bayplan, so that it takes that Lease"
            );
        }
        Ok(())
    }
}

impl Args {
    /// Puts Volcano's and kube-scheduler's flags into those of Bayplan's that they stand for.
    pub(super) fn adopt_foreign_flags(&mut self) {
        self.engine.config.clone_from(&self.volcano.given.files);
        if self.kube_scheduler.are_given() {
            self.http.is_secure = true;
            if !self.volcano.given.has_listen {
                self.http.listen = self.kube_scheduler.listen();
            }
        }
        self.http.listen = self.volcano.listen().unwrap_or(self.http.listen);
        if self.volcano.given.has_scheduler_conf && self.scheduler_name.is_empty() {
            self.scheduler_name.push("volcano".to_owned());
        }
    }

    /// What `config` comes to under these flags. The settings name no extender.
    pub(super) fn apply_to(&self, config: &Config) -> anyhow::Result<(Settings, Connection)> {
        let mut settings = self.engine.settings(config);
        self.name_profiles(config, &mut settings);
        settings.is_shadow = self.shadow;
        self.volcano.apply_to(&mut settings);
        let lease = self.election.lease(config, &settings, self.kube_scheduler.lease(&settings));
        let mode = if self.shadow { Mode::Shadow } else { self.election.mode(config, &lease)? };
        let kubeconfig = self.kubeconfig.clone().or_else(|| config.client.kubeconfig.clone());
        Ok((settings, Connection { url: self.volcano.master.clone(), kubeconfig, mode, lease }))
    }

    pub(super) fn limits(&self, config: &Config, settings: &Settings) -> Limits {
        let (client, mut limits) = (&config.client, Limits::default());
        limits.qps = self.kube_api_qps.or(client.qps).and_then(NonZeroU32::new);
        limits.burst = self.kube_api_burst.or(client.burst);
        limits.request_timeout = client.request_timeout.unwrap_or(limits.request_timeout);
        limits.max_binds_in_flight = settings.max_binds_in_flight;
        limits
    }

    /// The flags that tell one installation from another, so that none starts on another's configuration.
    pub(super) fn installation(&self) -> String {
        let names = self.scheduler_name.iter().map(|name| format!("--scheduler-name={name}"));
        let labels = self.engine.node_selector.iter().map(|label| format!("--node-selector={label}"));
        let files = self.engine.config.iter().map(|path| format!("--config={}", path.display()));
        names.chain(labels).chain(files).collect::<Vec<_>>().join(" ")
    }

    fn name_profiles(&self, config: &Config, settings: &mut Settings) {
        if self.scheduler_name.is_empty() {
            if let Some(name) = self.kube_scheduler.default_name().filter(|_| config.profiles.is_empty()) {
                settings.profiles = vec![config.profile(name)];
            }
            return;
        }
        settings.profiles = engine::profiles(config, &self.scheduler_name);
    }
}

#[cfg(test)]
impl Args {
    pub(super) fn adopted(flags: &str) -> Self {
        #[derive(clap::Parser)]
        struct Run {
            #[command(flatten)]
            args: Args,
        }
        let mut args = <Run as clap::Parser>::parse_from(["run"].into_iter().chain(flags.split(' '))).args;
        args.adopt_foreign_flags();
        args
    }
}

pub(super) fn object_name(text: &str) -> Result<String, &'static str> {
    if is_object_name(text) {
        Ok(text.to_owned())
    } else {
        Err("use at most 253 lower-case letters and digits, with '-' or '.' between them")
    }
}

/// Go's clients take a fraction, which is rounded up here.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn rate(text: &str) -> Result<u32, &'static str> {
    let rate = text.parse::<f64>().ok().filter(|rate| *rate >= 0.0);
    rate.map(|rate| rate.ceil() as u32).ok_or("give a number of requests a second, or 0 for no limit")
}
