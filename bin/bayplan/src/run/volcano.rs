//! The flags of Volcano's scheduler that have an equivalent here, under another name or in a file.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use bayplan_scheduler::{PartitionSettings, Settings};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::args::object_name;

const SCHEDULER_CONF: &str = "scheduler-conf";

#[derive(Debug, clap::Args)]
pub(super) struct VolcanoFlags {
    #[command(flatten)]
    pub(super) given: Given,

    /// The API server's address, in place of the kubeconfig's
    #[arg(long, hide = true)]
    pub(super) master: Option<String>,

    #[arg(long, hide = true, value_parser = object_name)]
    pub(super) default_queue: Option<String>,

    #[arg(long, hide = true, value_parser = address)]
    listen_address: Option<SocketAddr>,

    #[arg(long, hide = true, allow_negative_numbers = true)]
    percentage_nodes_to_find: Option<i32>,

    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    priority_class: Option<bool>,
}

impl VolcanoFlags {
    pub(super) fn apply_to(&self, settings: &mut Settings) {
        if let Some(queue) = &self.default_queue {
            let name = PartitionSettings::DEFAULT_NAME;
            if settings.partitions.iter().all(|partition| partition.name != name) {
                settings.partitions.insert(0, PartitionSettings::new(name));
            }
            for partition in settings.partitions.iter_mut().filter(|partition| partition.name == name) {
                partition.default_queue = Some(queue.as_str().into());
            }
        }
        settings.gangs.priority_classes = self.priority_class.unwrap_or(settings.gangs.priority_classes);
        // Zero or less leaves the share to the scheduler, and Bayplan's is all nodes.
        if let Some(percentage) = self.percentage_nodes_to_find.filter(|percentage| *percentage > 0) {
            for profile in &mut settings.profiles {
                profile.percentage_of_nodes_to_score =
                    u8::try_from(percentage).ok().filter(|share| *share < 100);
            }
        }
    }

    /// What `--listen-address` makes of `--listen`.
    pub(super) fn listen(&self) -> Option<SocketAddr> {
        if self.given.has_listen && self.listen_address.is_some() {
            tracing::warn!("--listen-address has no effect beside --listen");
        }
        self.listen_address.filter(|_| !self.given.has_listen)
    }
}

/// As in Go, an address with no host stands for every interface.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    whole.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or("write HOST:PORT or :PORT")
}

/// What depends on how the flags were written, and not only on their values.
#[derive(Debug)]
pub(super) struct Given {
    /// Those of `--config` and `--scheduler-conf`, in the order given.
    pub(super) files: Vec<PathBuf>,
    pub(super) has_scheduler_conf: bool,
    pub(super) has_listen: bool,
}

impl clap::Args for Given {
    fn augment_args(command: Command) -> Command {
        let flag = |name| Arg::new(name).long(name);
        let files = flag(SCHEDULER_CONF).value_name("FILE").value_parser(value_parser!(PathBuf));
        command
            .arg(
                files
                    .action(ArgAction::Append)
                    .help("As --config, and makes volcano the default scheduler name"),
            )
            .version(env!("CARGO_PKG_VERSION"))
            .disable_version_flag(true)
            .arg(flag("version").hide(true).action(ArgAction::Version))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |flag| {
            let paths = matches.get_many::<PathBuf>(flag).into_iter().flatten().cloned();
            matches.indices_of(flag).into_iter().flatten().zip(paths)
        };
        let mut files: Vec<_> = placed("config").chain(placed(SCHEDULER_CONF)).collect();
        files.sort();
        Ok(Self {
            files: files.into_iter().map(|(_, path)| path).collect(),
            has_scheduler_conf: matches.contains_id(SCHEDULER_CONF),
            has_listen: matches.value_source("listen") == Some(ValueSource::CommandLine),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

#[cfg(test)]
mod tests {
    use bayplan_config::Config;

    use crate::run::Args;

    #[test]
    fn they_become_settings() {
        let args = Args::adopted(
            "--scheduler-conf=a --default-queue=batch --percentage-nodes-to-find=30 --listen-address=:8080",
        );
        let (settings, _) = args.apply_to(&Config::default()).unwrap();
        let [profile] = &settings.profiles[..] else { panic!("{settings:?}") };
        assert_eq!((profile.name.as_str(), profile.percentage_of_nodes_to_score), ("volcano", Some(30)));
        assert_eq!(settings.partitions[0].default_queue.as_deref(), Some("batch"));
        assert_eq!(args.http.listen.to_string(), "0.0.0.0:8080");
    }

    #[test]
    fn the_flag_for_priority_classes_wins_over_the_files() {
        for is_configured in [false, true] {
            let mut config = Config::default();
            config.gangs.priority_classes = is_configured;
            let are_read = |flags| Args::adopted(flags).apply_to(&config).unwrap().0.gangs.priority_classes;
            let flags = ["--priority-class=false", "--priority-class", "--scheduler-conf=a"];
            assert_eq!(flags.map(are_read), [false, true, is_configured]);
        }
    }

    /// The stored configuration is found by this text.
    #[test]
    fn files_keep_their_order_and_a_given_name_stands() {
        let args = Args::adopted("--config=c --scheduler-conf=b --config=a --scheduler-name=mine");
        assert_eq!(args.installation(), "--scheduler-name=mine --config=c --config=b --config=a");
    }
}
