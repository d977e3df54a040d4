//! `percentageOfNodesToScore`.

use bayplan_framework::engine::{Options, Path};
use bayplan_framework::plugin::{Dependency, Status};
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::snapshot::LANES;

use crate::rig::{Probe, Rig, any_pod};

const ADAPTIVE: Option<u8> = Some(0);

fn rig(probe: Probe, nodes: usize, percentage: Option<u8>, path: Path) -> Rig {
    let (mut profile, mut options) = (ProfileSpec::new("rig"), Options::default());
    (profile.percentage_of_nodes_to_score, options.path) = (percentage, path);
    Rig::with(probe, nodes, profile, options)
}

fn sample(rig: &mut Rig) -> Vec<usize> {
    rig.rank(any_pod()).unwrap().iter().map(|ranked| ranked.node.index()).collect()
}

fn passing_one_in(period: usize) -> Probe {
    Probe::new().filtering(move |_, node| {
        if node.id().index() % period == period - 1 { Ok(()) } else { Err(Status::unschedulable("no")) }
    })
}

#[test]
fn the_sample_is_as_large_as_kube_schedulers() {
    let cases = [
        (99, ADAPTIVE, 99),
        (150, ADAPTIVE, 100),
        (500, ADAPTIVE, 230),
        (1000, ADAPTIVE, 420),
        (5000, ADAPTIVE, 500),
        (15_000, ADAPTIVE, 750),
        (1000, Some(30), 300),
        (1000, Some(1), 100),
        (1000, Some(100), 1000),
        (1000, None, 1000),
    ];
    for (nodes, percentage, size) in cases {
        let asked = rig(Probe::new(), nodes, percentage, Path::Fast).asked_for(any_pod());
        assert_eq!(asked.len(), size, "{percentage:?} of {nodes}");
    }
}

#[test]
fn a_costly_plugin_is_asked_little_more_than_it_takes_to_fill_the_sample() {
    let mut rig = rig(passing_one_in(3), 2000, Some(10), Path::Fast);
    assert_eq!(sample(&mut rig).len(), 200);
    let [filtered, scored] = rig.calls().map(|nodes| nodes.len());
    assert!((600..600 + LANES).contains(&filtered), "{filtered} calls");
    assert_eq!(scored, 200);
}

#[test]
fn the_search_goes_on_until_it_has_seen_every_node() {
    assert_eq!(sample(&mut rig(passing_one_in(1000), 1000, Some(10), Path::Fast)), [999]);
    let refusal = rig(passing_one_in(1001), 1000, Some(10), Path::Fast).rank(any_pod());
    assert_eq!(refusal.unwrap_err(), "0/1000 nodes are available: 1000 no.");
}

#[test]
fn the_cursor_goes_round_whether_or_not_answers_are_kept() {
    for path in [Path::Fast, Path::Plain] {
        for probe in [Probe::new(), Probe::new().depending(|_| Dependency::node_facts())] {
            let mut rig = rig(probe, 250, Some(10), path);
            for spans in [[0..0, 0..100], [0..0, 100..200], [0..50, 200..250], [0..0, 50..150]] {
                assert_eq!(sample(&mut rig), spans.into_iter().flatten().collect::<Vec<_>>(), "{path:?}");
            }
        }
    }
}

#[test]
fn a_cluster_that_shrinks_is_seen_whole_again() {
    let mut rig = rig(Probe::new().depending(|_| Dependency::node_facts()), 250, Some(10), Path::Fast);
    for _ in 0..2 {
        sample(&mut rig);
    }
    (90..250).for_each(|number| _ = rig.snapshot.remove_node(&format!("n{number}")));
    assert_eq!(sample(&mut rig), (0..90).collect::<Vec<_>>());
}
