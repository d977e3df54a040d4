//! The flags that kubeadm gives kube-scheduler. With any of them, Bayplan defaults to that one's name, Lease and port.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use bayplan_scheduler::Settings;
use bayplan_shim::LeaseName;

const SCHEDULER_NAME: &str = "default-scheduler";
const PORT: u16 = 10259;

#[derive(Debug, clap::Args)]
pub(super) struct KubeSchedulerFlags {
    /// Stand in for kube-scheduler: serve HTTPS here, ask for tokens, and default to its name and Lease [default:
    /// 0.0.0.0, with --secure-port]
    #[arg(long, value_name = "IP", conflicts_with_all = ["listen", "listen_address"])]
    bind_address: Option<IpAddr>,

    /// Likewise, on this port [default: 10259, with --bind-address]
    #[arg(long, value_name = "PORT", conflicts_with_all = ["listen", "listen_address"])]
    secure_port: Option<u16>,

    #[arg(long, hide = true)]
    authentication_kubeconfig: Option<PathBuf>,

    #[arg(long, hide = true)]
    authorization_kubeconfig: Option<PathBuf>,
}

impl KubeSchedulerFlags {
    pub(super) fn are_given(&self) -> bool {
        self.bind_address.is_some() || self.secure_port.is_some() || self.kubeconfigs().next().is_some()
    }

    /// The scheduler name where neither a flag nor a profile gives one.
    pub(super) fn default_name(&self) -> Option<&'static str> {
        self.are_given().then_some(SCHEDULER_NAME)
    }

    /// In kube-scheduler's place, that one's Lease is the only one that its role lets Bayplan renew.
    pub(super) fn lease(&self, settings: &Settings) -> Option<LeaseName> {
        let name = self.default_name()?;
        let profile = settings.profiles.iter().find(|profile| profile.name == name)?;
        LeaseName::of_scheduler(&profile.name)
    }

    pub(super) fn listen(&self) -> SocketAddr {
        match self.secure_port.unwrap_or(PORT) {
            // To kube-scheduler this means not to serve. A free port on loopback comes closest.
            0 => (Ipv4Addr::LOCALHOST, 0).into(),
            port => (self.bind_address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port).into(),
        }
    }

    pub(super) fn warn_unless_kubeconfig_is(&self, used: Option<&Path>) {
        if let Some(other) = self.kubeconfigs().find(|path| Some(*path) != used) {
            tracing::warn!(
                "{} is not read: tokens are checked with the credentials that everything else uses",
                other.display()
            );
        }
    }

    fn kubeconfigs(&self) -> impl Iterator<Item = &Path> {
        [&self.authentication_kubeconfig, &self.authorization_kubeconfig]
            .into_iter()
            .filter_map(Option::as_deref)
    }
}

#[cfg(test)]
mod tests {
    use bayplan_config::Config;

    use crate::run::Args;

    /// The names, the Lease and the address.
    fn outcome(flags: &str, profiles: &[&str]) -> String {
        let (args, mut config) = (Args::adopted(flags), Config::default());
        config.profiles = profiles.iter().map(|name| config.profile(name)).collect();
        let (settings, connection) = args.apply_to(&config).unwrap();
        let names: Vec<_> = settings.profiles.iter().map(|profile| profile.name.as_str()).collect();
        let (namespace, lease) = (connection.lease.namespace.unwrap_or_default(), connection.lease.name);
        format!("{} {namespace}/{lease} {}", names.join(","), args.http.listen)
    }

    #[test]
    fn they_bring_kube_schedulers_defaults_and_other_flags_still_win() {
        for (flags, expected) in [
            ("--bind-address=127.0.0.1", "default-scheduler kube-system/kube-scheduler 127.0.0.1:10259"),
            ("--secure-port=443 --lease-name=own", "default-scheduler kube-system/own 0.0.0.0:443"),
            ("--secure-port=0 --scheduler-name=second", "second /second 127.0.0.1:0"),
            (
                "--authorization-kubeconfig=a --listen=[::1]:1",
                "default-scheduler kube-system/kube-scheduler [::1]:1",
            ),
            ("--scheduler-name=default-scheduler", "default-scheduler /default-scheduler 127.0.0.1:9080"),
        ] {
            assert_eq!(outcome(flags, &[]), expected, "{flags}");
        }
    }

    #[test]
    fn a_second_schedulers_profiles_leave_kube_schedulers_pods_and_lease_alone() {
        assert_eq!(outcome("--secure-port=1", &["second"]), "second /second 0.0.0.0:1");
        let both = "default-scheduler,second kube-system/kube-scheduler 0.0.0.0:1";
        assert_eq!(outcome("--secure-port=1", &["default-scheduler", "second"]), both);
        assert_eq!(outcome("--secure-port=1 --scheduler-name=default-scheduler", &["second"]), both);
    }
}
