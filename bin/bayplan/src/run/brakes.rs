//! Lets an operator set a brake while another file is refused, which is when one may be needed most.

use std::path::PathBuf;

use bayplan_config::Config;
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{Brakes, EvictionMode};

/// The `last_good` brakes, and those that the files set which are valid by themselves. None is released, since a
/// refused file may be the one that set it.
pub(super) fn while_refused(last_good: &Brakes, files: &[PathBuf], registry: &Registry) -> Brakes {
    let mut brakes = last_good.clone();
    for loaded in files.iter().filter_map(|file| Config::load(&[file], registry).ok()) {
        tighten(&mut brakes, loaded.config.brakes);
    }
    brakes
}

fn tighten(brakes: &mut Brakes, given: Brakes) {
    if brakes.evictions == EvictionMode::On || given.evictions == EvictionMode::Off {
        brakes.evictions = given.evictions;
    }
    // A file that does not mention the rate has the default one.
    if given.evictions_per_minute != Brakes::default().evictions_per_minute {
        brakes.evictions_per_minute =
            brakes.evictions_per_minute.into_iter().chain(given.evictions_per_minute).min();
    }
    brakes.holds &= given.holds;
    for queue in given.paused_queues {
        if !brakes.paused_queues.contains(&queue) {
            brakes.paused_queues.push(queue);
        }
    }
}
