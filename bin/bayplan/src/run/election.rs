//! The flags of leader election. Those that start with `--leader-elect` are Volcano's and kube-scheduler's.

use std::time::Duration;

use anyhow::anyhow;
use bayplan_config::Config;
use bayplan_scheduler::Settings;
use bayplan_shim::{Election, LeaseName, Mode};
use jiff::fmt::friendly::SpanParser;

use super::args::object_name;

#[derive(Debug, clap::Args)]
pub(super) struct ElectionArgs {
    /// Schedule only while holding a Lease, so that replicas can stand by [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    leader_elect: Option<bool>,

    /// The Lease's name [default: the first scheduler name]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    lease_name: Option<String>,

    /// The Lease's namespace [default: that of the kubeconfig's context, or of the pod]
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    lease_namespace: Option<String>,

    /// The name of the replaced scheduler's Lease, which is held too; also the default of --lease-name [default:
    /// kube-scheduler for default-scheduler, volcano for volcano]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    leader_elect_resource_name: Option<String>,

    /// That Lease's namespace; also the default of --lease-namespace [default: kube-system, or volcano-system]
    #[arg(long, value_name = "NAME", value_parser = namespace_name, alias = "lock-object-namespace")]
    leader_elect_resource_namespace: Option<String>,

    #[arg(long, hide = true, value_parser = duration)]
    leader_elect_lease_duration: Option<Duration>,

    #[arg(long, hide = true, value_parser = duration)]
    leader_elect_renew_deadline: Option<Duration>,

    #[arg(long, hide = true, value_parser = duration)]
    leader_elect_retry_period: Option<Duration>,
}

impl ElectionArgs {
    /// `default` stands where neither the flags nor the files name a Lease.
    pub(super) fn lease(&self, config: &Config, settings: &Settings, default: Option<LeaseName>) -> Election {
        let configured = &config.leader_election;
        let first = |choices: [&Option<String>; 3]| choices.into_iter().find_map(Clone::clone);
        let name = first([&self.lease_name, &self.leader_elect_resource_name, &configured.lease_name])
            .or_else(|| default.as_ref().map(|lease| lease.name.clone()))
            .or_else(|| settings.profiles.first().map(|profile| profile.name.to_string()));
        let mut lease = Election::new(name.as_deref().unwrap_or(Settings::DEFAULT_NAME));
        lease.namespace = first([
            &self.lease_namespace,
            &self.leader_elect_resource_namespace,
            &configured.lease_namespace,
        ])
        .or(default.map(|lease| lease.namespace));
        lease.replaced = self.replaced(settings);
        lease.lease_duration = self.leader_elect_lease_duration.unwrap_or(configured.lease_duration);
        lease.renew_deadline = self.leader_elect_renew_deadline.unwrap_or(configured.renew_deadline);
        lease.retry_period = self.leader_elect_retry_period.unwrap_or(configured.retry_period);
        lease
    }

    /// The mode of a daemon that is no shadow.
    pub(super) fn mode(&self, config: &Config, lease: &Election) -> anyhow::Result<Mode> {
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

    /// If it replaces both schedulers, the flags are those of the first.
    fn replaced(&self, settings: &Settings) -> Vec<LeaseName> {
        let mut leases: Vec<_> =
            settings.profiles.iter().filter_map(|profile| LeaseName::of_scheduler(&profile.name)).collect();
        if let Some(lease) = leases.first_mut() {
            if let Some(name) = &self.leader_elect_resource_name {
                lease.name.clone_from(name);
            }
            if let Some(namespace) = &self.leader_elect_resource_namespace {
                lease.namespace.clone_from(namespace);
            }
        }
        leases
    }
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    object_name(text).ok().filter(|name| !name.contains('.')).ok_or("use lower-case letters, digits and '-'")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = SpanParser::new().parse_duration(text).ok().and_then(|signed| signed.try_into().ok());
    duration.ok_or("give a duration with its unit, such as 500ms, 10s or 1m30s")
}
