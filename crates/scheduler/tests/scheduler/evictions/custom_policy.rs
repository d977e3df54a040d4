//! A profile's own PostFilter policy governs gangs as it does single pods.

use bayplan_framework::plugin::{Extensions, Plugin, PostFilter, Status};
use bayplan_framework::preemption::{Impasse, Remedy, Search, select_victims};
use bayplan_framework::profile::Disabled;

use crate::harness::{TestCluster, profile, settings};

/// Evicts the pods of the application `volunteer`, whatever their priority.
#[derive(Default)]
struct Volunteers;

impl Plugin for Volunteers {
    const NAME: &'static str = "Volunteers";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.post_filter();
    }
}

impl PostFilter for Volunteers {
    fn post_filter(&self, impasse: &mut Impasse<'_>, (): &()) -> Result<Remedy, Status> {
        let candidates = Search::new(10, 100).run(impasse, |impasse, node| {
            select_victims(impasse, node, |other| {
                other.labels.get("app").is_some_and(|app| *app == "volunteer")
            })
        })?;
        Ok(Remedy::Evict(candidates))
    }
}

fn two_volunteers_and_two_others() -> TestCluster {
    let (mut profile, mut registry) = (profile().enable(Volunteers::NAME, 1), bayplan_plugins::registry());
    profile.multi_point.disabled = Disabled::Named(vec!["DefaultPreemption".into()]);
    registry.register::<Volunteers>();
    let mut cluster = TestCluster::with_registry(registry, settings(profile)).with_nodes(2, "cpu=2");
    cluster.create_many(2, "volunteer", "cpu=1; app volunteer; priority 9; on n#");
    cluster.create_many(2, "low", "cpu=1; priority -5; on n#");
    cluster
}

#[test]
fn a_gang_evicts_whom_the_policy_names() {
    let mut cluster = two_volunteers_and_two_others();
    let affected = cluster.create_many(2, "g", "cpu=1; gang g 2").run(60).affected();
    assert_eq!(affected, "evict:volunteer0 evict:volunteer1 g0 g1");
}

#[test]
fn a_gang_evicts_nobody_else() {
    let mut cluster = two_volunteers_and_two_others();
    assert_eq!(cluster.create_many(3, "g", "cpu=1; gang g 3; priority 5").run(60).affected(), "");
}
