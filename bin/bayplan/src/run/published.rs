//! The settings that the daemon shows its readers, so that a snapshot can carry them.

use std::sync::Arc;

use bayplan_config::Config;
use bayplan_kubernetes::api::Offline;
use bayplan_scheduler::Settings;
use bayplan_web::api::SchedulerSettings;

/// Without what may hold a secret: extenders, the connection, and the arguments of plugins that are not Bayplan's own.
pub(super) fn published(config: &Config, settings: &Settings) -> SchedulerSettings {
    let (mut config, blank, mut own_plugins) = (config.clone(), Config::default(), crate::registry());
    bayplan_kubernetes::register(&mut own_plugins, Arc::new(Offline));
    let mut published = SchedulerSettings::default();
    published.left_out.extend((!config.extenders.is_empty()).then(|| "its extenders".to_owned()));
    (config.extenders, config.client, config.leader_election) =
        (Vec::new(), blank.client, blank.leader_election);
    for profile in &mut config.profiles {
        let added =
            profile.arguments.extract_if(.., |plugin, _| own_plugins.names().all(|name| *plugin != name));
        published.left_out.extend(added.map(|(plugin, _)| format!("the arguments of the plugin {plugin}")));
    }
    // Volcano's flags set these too.
    config.partitions.clone_from(&settings.partitions);
    config.gangs.clone_from(&settings.gangs);
    published.config = config.to_toml();
    published.scheduler_names = settings.profiles.iter().map(|profile| profile.name.to_string()).collect();
    published.node_selector = settings.node_selector.iter().map(ToString::to_string).collect();
    published
}
