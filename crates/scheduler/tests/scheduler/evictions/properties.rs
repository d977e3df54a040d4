//! What holds of evictions in any cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::testing::node;
use bayplan_scheduler::{Event, Submission};

use crate::harness::{NODE_CAPACITY, Scenario, for_seeds};

fn assert_sound(scenario: &Scenario) {
    assert!(!scenario.is_overfull_with(&[]), "a node or a limit is overbooked");
    let mut gangs = BTreeMap::<_, (u32, u32)>::new();
    for member in scenario.cluster.running().filter_map(|pod| pod.gang.as_ref()) {
        gangs.entry(&member.gang).or_insert((0, member.spec.as_ref().unwrap().root.min_members)).0 += 1;
    }
    assert!(gangs.values().all(|(running, minimum)| running >= minimum), "a gang runs in part: {gangs:?}");
}

#[test]
fn whoever_evicts_then_starts_and_takes_no_needless_victim() {
    for_seeds(10, |scenario| {
        for _ in 0..25 {
            let before: Vec<_> = scenario.cluster.running().cloned().collect();
            let name = scenario.submit(true, "");
            scenario.run(20);
            assert_sound(scenario);
            let evictions = std::mem::take(&mut scenario.cluster.server.evictions);
            for preemptor in evictions.iter().map(|eviction| eviction.preemptor.as_ref().unwrap()) {
                assert!(
                    scenario.cluster.server.starts.contains_key(&preemptor.name),
                    "{preemptor} evicted in vain"
                );
            }
            let is_single = scenario
                .cluster
                .running()
                .any(|running| running.pod.name.starts_with(&name) && running.gang.is_none());
            let is_victim =
                |other: &&Submission| evictions.iter().any(|eviction| eviction.victim.uid == other.pod.uid);
            for victim in before.iter().filter(is_victim).filter(|_| is_single) {
                let goes_with_victim = |other: &&Submission| {
                    other.pod == victim.pod || (other.gang.is_some() && other.gang == victim.gang)
                };
                let unit: Vec<_> = before.iter().filter(is_victim).filter(goes_with_victim).collect();
                assert!(scenario.is_overfull_with(&unit), "{} could have stayed", victim.pod);
            }
            for pod in scenario.cluster.waiting().map(Arc::clone).collect::<Vec<_>>() {
                scenario.cluster.delete(&pod.name);
            }
        }
    });
}

#[test]
fn under_steady_demand_evictions_stop() {
    for_seeds(4, |scenario| {
        scenario.cluster.server.recreates_victims = true;
        scenario.cluster.server.grace_periods = (0..50).map(|_| scenario.random.pick(&[1, 5, 20])).collect();
        for _ in 0..20 {
            let consent = scenario.random.pick(&["", "", "", "", "", "eager", "reluctant", "refuses"]);
            scenario.submit(true, consent);
            let pause = scenario.random.pick(&[0, 0, 1, 10, 40]);
            scenario.run(pause);
            assert_sound(scenario);
        }
        // Holds lapse and come back ever more seldom, and each time the room may change hands once more.
        scenario.run(50_000);
        scenario.cluster.server.evictions.clear();
        scenario.run(500_000);
        assert_eq!(scenario.cluster.server.evictions.len(), 0, "evictions go on");
        assert_sound(scenario);
    });
}

#[test]
fn after_any_faults_nothing_is_left_held() {
    for_seeds(3, |scenario| {
        scenario.cluster.server.recreates_victims = true;
        for _ in 0..50 {
            let Scenario { random, cluster, .. } = scenario;
            let pods = cluster.pod_names();
            match random.below(16) {
                0 => _ = cluster.restart(),
                1 => _ = cluster.send(Event::NodeGone("n0".into())),
                2 => _ = cluster.cordon("n0"),
                3 | 4 => _ = cluster.node(node("n0", NODE_CAPACITY)),
                5 => _ = cluster.budget("db", random.pick(&[0, 1, 3])),
                6..=8 if !pods.is_empty() => _ = cluster.delete(&random.pick(&pods)),
                _ => {
                    let clauses = random.pick(&[
                        "",
                        "eager",
                        "stuck",
                        "failing-evictions 2",
                        "app db",
                        "avoids db",
                        "declares 20",
                        "lasts 200",
                    ]);
                    scenario.submit(true, clauses);
                }
            }
            let pause = scenario.random.pick(&[0, 1, 3, 35]);
            scenario.run(pause);
            assert!(!scenario.is_overfull_with(&[]), "a node or a limit is overbooked");
        }
        let cluster = &mut scenario.cluster;
        for pod in cluster.pod_names() {
            cluster.delete(&pod);
        }
        cluster.run(60);
        assert!(cluster.scheduler.snapshot().nodes().all(|node| node.requested().is_zero()));
        assert_eq!(cluster.reservations(), 0);
    });
}
