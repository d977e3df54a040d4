//! Flags of Volcano, kube-scheduler and klog that mean nothing here. They are taken so that a pod's arguments can stay.

use clap::{Arg, ArgAction, ArgMatches, Command};

/// As in Go, one of these has a value only after `=`.
const SWITCHES: &[&str] = &[
    "add_dir_header",
    "alsologtostderr",
    "authentication-skip-lookup",
    "authentication-tolerate-lookup-failure",
    "cache-dumper",
    "contention-profiling",
    "csi-storage",
    "disable-default-scheduler-config",
    "enable-healthz",
    "enable-metrics",
    "enable-pprof",
    "legacy_stderr_threshold_behavior",
    "logtostderr",
    "one_output",
    "permit-address-sharing",
    "permit-port-sharing",
    "profiling",
    "skip_headers",
    "skip_log_headers",
];

const OPTIONS: &[&str] = &[
    "alsologtostderrthreshold",
    "authorization-always-allow-paths",
    "ca-cert-file",
    "cache-dump-dir",
    "cert-dir",
    "client-ca-file",
    "feature-gates",
    "gate-removal-worker-num",
    "healthz-address",
    "ignored-provisioners",
    "kube-api-content-type",
    "leader-elect-resource-lock",
    "log-flush-frequency",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "minimum-feasible-nodes",
    "minimum-percentage-nodes-to-find",
    "node-worker-threads",
    "plugins-dir",
    "requestheader-client-ca-file",
    "resource-sync-timeout",
    "resync-period",
    "schedule-period",
    "scheduler-sharding-mode",
    "scheduler-sharding-name",
    "stderrthreshold",
    "tls-cipher-suites",
    "tls-min-version",
    "vmodule",
];

/// Volcano takes klog's flags with hyphens too.
const ALIASES: &[(&str, &str)] = &[
    ("add_dir_header", "add-dir-header"),
    ("legacy_stderr_threshold_behavior", "legacy-stderr-threshold-behavior"),
    ("log_backtrace_at", "log-backtrace-at"),
    ("log_dir", "log-dir"),
    ("log_file", "log-file"),
    ("log_file_max_size", "log-file-max-size"),
    ("one_output", "one-output"),
    ("skip_headers", "skip-headers"),
    ("skip_log_headers", "skip-log-headers"),
];

/// Those that were given.
#[derive(Debug)]
pub(super) struct IgnoredFlags(Vec<&'static str>);

impl IgnoredFlags {
    pub(super) fn warn(&self) {
        if !self.0.is_empty() {
            tracing::warn!(
                "these flags have no effect: --{}; logs go to standard error, and health and metrics are \
                 served where --listen says",
                self.0.join(", --"),
            );
        }
    }
}

impl clap::Args for IgnoredFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &&'static str| {
            let aliases = ALIASES.iter().filter(|(flag, _)| flag == name).map(|(_, alias)| alias);
            Arg::new(name).long(name).aliases(aliases).hide(true).action(ArgAction::Append)
        };
        let switch = |name| flag(name).num_args(0..=1).require_equals(true);
        command.args(SWITCHES.iter().map(switch)).args(OPTIONS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for IgnoredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(SWITCHES.iter().chain(OPTIONS).copied().filter(|name| matches.contains_id(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
