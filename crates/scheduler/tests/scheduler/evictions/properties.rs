//! What holds of evictions in any cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::testing::node;
use bayplan_scheduler::{Event, Submission};

use super::chance::NODE;
use super::{Scenario, for_seeds};

fn assert_sound(scenario: &Scenario) {
    assert!(!scenario.is_overfull_with(&[]), "a node or a limit is overbooked");
    let mut gangs = BTreeMap::<_, (u32, u32)>::new();
    for member in scenario.yard.running().filter_map(|own| own.gang.as_ref()) {
        gangs.entry(&member.gang).or_insert((0, member.spec.as_ref().unwrap().min_members)).0 += 1;
    }
    assert!(gangs.values().all(|(running, minimum)| running >= minimum), "a gang runs in part: {gangs:?}");
}

#[test]
fn whoever_evicts_then_starts_and_takes_no_needless_victim() {
    for_seeds(10, |scenario| {
        for _ in 0..25 {
            let before: Vec<_> = scenario.yard.running().cloned().collect();
            let name = scenario.submit(true, "");
            scenario.run(20);
            assert_sound(scenario);
            let evictions = std::mem::take(&mut scenario.yard.evictions);
            for preemptor in evictions.iter().map(|own| own.preemptor.as_ref().unwrap()) {
                assert!(scenario.yard.starts.contains_key(&preemptor.name), "{preemptor} evicted in vain");
            }
            let is_single =
                scenario.yard.running().any(|own| own.pod.name.starts_with(&name) && own.gang.is_none());
            let is_victim =
                |own: &&Submission| evictions.iter().any(|eviction| eviction.victim.uid == own.pod.uid);
            for victim in before.iter().filter(is_victim).filter(|_| is_single) {
                let is_kin = |own: &&Submission| {
                    own.pod == victim.pod || (own.gang.is_some() && own.gang == victim.gang)
                };
                let unit: Vec<_> = before.iter().filter(is_victim).filter(is_kin).collect();
                assert!(scenario.is_overfull_with(&unit), "{} could have stayed", victim.pod);
            }
            for pod in scenario.yard.waiting().map(Arc::clone).collect::<Vec<_>>() {
                scenario.yard.end(&pod.name);
            }
        }
    });
}

#[test]
fn under_steady_demand_evictions_stop() {
    for_seeds(4, |scenario| {
        scenario.yard.recreates = true;
        scenario.yard.graces = (0..50).map(|_| scenario.dice.pick(&[1, 5, 20])).collect();
        for _ in 0..20 {
            let consent = scenario.dice.pick(&["", "", "", "", "", "eager", "reluctant", "refuses"]);
            scenario.submit(true, consent);
            let pause = scenario.dice.pick(&[0, 0, 1, 10, 40]);
            scenario.run(pause);
            assert_sound(scenario);
        }
        // Holds lapse and come back ever more seldom, and each time the room may change hands once more.
        scenario.run(50_000);
        scenario.yard.evictions.clear();
        scenario.run(500_000);
        assert_eq!(scenario.yard.evictions.len(), 0, "evictions go on");
        assert_sound(scenario);
    });
}

#[test]
fn after_any_mishaps_nothing_is_left_held() {
    for_seeds(3, |scenario| {
        scenario.yard.recreates = true;
        for _ in 0..50 {
            let Scenario { dice, yard, .. } = scenario;
            let pods = yard.names();
            match dice.below(16) {
                0 => _ = yard.restart(),
                1 => _ = yard.send(Event::NodeGone("n0".into())),
                2 => _ = yard.cordon("n0"),
                3 | 4 => _ = yard.node(node("n0", NODE)),
                5 => _ = yard.budget("db", dice.pick(&[0, 1, 3])),
                6..=8 if !pods.is_empty() => _ = yard.end(&dice.pick(&pods)),
                _ => {
                    let clauses = dice.pick(&[
                        "",
                        "eager",
                        "stuck",
                        "resists 2",
                        "app db",
                        "avoids db",
                        "declares 20",
                        "lasts 200",
                    ]);
                    scenario.submit(true, clauses);
                }
            }
            let pause = scenario.dice.pick(&[0, 1, 3, 35]);
            scenario.run(pause);
            assert!(!scenario.is_overfull_with(&[]), "a node or a limit is overbooked");
        }
        let yard = &mut scenario.yard;
        for pod in yard.names() {
            yard.end(&pod);
        }
        yard.run(60);
        assert!(yard.stage.scheduler.snapshot().nodes().all(|node| node.requested().is_zero()));
        assert_eq!(yard.holders(), 0);
    });
}
