//! Trials and indexes.

use std::collections::BTreeSet;

use bayplan_framework::internal::CycleExt;
use bayplan_framework::plugin::{Dependency, Status};
use bayplan_framework::snapshot::{Index, NodeId, PlacedPod, Snapshot};
use bayplan_framework::testing::{Generator, pod};
use bayplan_resources::ResourceName;

use crate::rig::{Probe, Rig, any_pod};

type Placements = BTreeSet<(NodeId, String)>;

fn placement(pod: PlacedPod<'_>) -> (NodeId, String) {
    (pod.host().id(), pod.name.to_string())
}

#[derive(Default)]
struct PlacementIndex(Placements);

impl Index for PlacementIndex {
    fn pod_added(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        assert!(self.0.insert(placement(pod)));
    }

    fn pod_removed(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        assert!(self.0.remove(&placement(pod)));
    }
}

/// Each pod with its node. It also checks that the index agrees with the snapshot.
#[track_caller]
fn placements(snapshot: &Snapshot) -> Placements {
    let placements = snapshot.pods().map(placement).collect();
    assert_eq!(snapshot.index::<PlacementIndex>().0, placements);
    placements
}

fn describe(snapshot: &Snapshot) -> String {
    let cpu = snapshot.column(&ResourceName::CPU);
    let usage = snapshot.nodes().map(|node| {
        (node.requested(), node.padded(), cpu.block(node.id().block()).requested[node.id().lane()])
    });
    format!("{:?}", (placements(snapshot), usage.collect::<Vec<_>>(), snapshot.lowest_priority()))
}

fn rig(probe: Probe) -> Rig {
    let probe = probe.needing(|extensions| _ = extensions.index::<PlacementIndex>());
    Rig::new(probe.depending(|_| Dependency::node_usage()), 70)
}

#[test]
fn a_trial_leaves_no_trace() {
    for seed in 0..20 {
        let (mut rig, mut random) = (rig(Probe::new()), Generator::new(seed));
        let mut pods: Vec<_> = (0..30).map(|n| rig.place(&format!("old-{n}"), random.below(70))).collect();
        let nodes: Vec<_> = rig.snapshot.node_ids().iter().collect();
        rig.asked_for(any_pod());
        let (before, mut expected) = (describe(&rig.snapshot), pods.len());

        let mut trial = rig.snapshot.trial();
        for step in 0..60 {
            match random.below(3) {
                0 => {
                    let added = pod(&format!("new-{step}"), "cpu=250m").priority(-1).build();
                    pods.push(trial.place(added, random.pick(&nodes)).unwrap());
                    expected += 1;
                }
                1 => expected -= usize::from(trial.remove(random.pick(&pods))),
                _ => expected += usize::from(trial.restore(random.pick(&pods))),
            }
            assert_eq!(placements(&trial).len(), expected, "seed {seed}");
        }
        assert_ne!(describe(&trial), before, "seed {seed}");
        drop(trial);

        assert_eq!(describe(&rig.snapshot), before, "seed {seed}");
        assert_eq!(rig.asked_for(any_pod()), [0; 0], "seed {seed}");
    }
}

#[test]
fn a_trial_does_not_hide_a_change_that_came_before_it() {
    let mut rig = rig(Probe::new());
    rig.asked_for(any_pod());
    let placed = rig.place("other", 5);
    assert!(rig.snapshot.trial().remove(placed));
    assert_eq!(rig.asked_for(any_pod()), [5]);
}

#[test]
fn filters_see_a_dry_run_and_the_next_attempt_does_not() {
    let mut rig = rig(Probe::new().filtering(|_, node| {
        if node.pods().len() == 0 { Ok(()) } else { Err(Status::unschedulable("taken")) }
    }));
    let placed = rig.place("other", 0);
    let (mut cycle, taken) = (rig.cycle(any_pod()), rig.snapshot.node_named("n0").unwrap().id());
    let chosen = rig.engine.choose(&mut cycle, &mut rig.snapshot).unwrap();

    let mut dry_run = cycle.dry_run(&mut rig.snapshot);
    dry_run.remove(placed).unwrap();
    dry_run.place(&pod("guest", "cpu=1").build(), chosen).unwrap();
    assert_eq!(
        [dry_run.filter(taken), dry_run.filter(chosen)],
        [Ok(()), Err(Status::unschedulable("taken"))]
    );
    drop(dry_run);

    assert_eq!(rig.rank(any_pod()).unwrap()[0].node, chosen);
}

#[derive(Default)]
struct PanickingIndex;

impl Index for PanickingIndex {
    fn pod_added(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        assert_ne!(pod.name, "heavy");
    }
}

#[test]
fn an_index_that_panics_fails_only_the_attempts_that_need_it_until_the_cause_is_gone() {
    let probe =
        Probe::new().needing(|extensions| _ = extensions.index::<PanickingIndex>().index::<PlacementIndex>());
    let probe = probe.filtering(|cx, _| {
        if cx.pod.name == "needy" {
            cx.snapshot.index::<PanickingIndex>();
        }
        Ok(())
    });
    let mut rig = Rig::new(probe, 2);
    rig.place("light", 0);
    rig.rank(pod("needy", "cpu=1")).unwrap();

    let heavy = rig.place("heavy", 1);
    let message = rig.rank(pod("needy", "cpu=1")).unwrap_err();
    assert!(
        message.starts_with(r#"running Filter plugin "Probe""#) && message.contains("PanickingIndex"),
        "{message}"
    );
    assert_eq!(rig.rank(any_pod()).unwrap().len(), 2);
    assert_eq!(placements(&rig.snapshot).len(), 2);

    rig.snapshot.unplace(heavy);
    assert!((0..3).any(|_| rig.rank(pod("needy", "cpu=1")).is_ok()));
}
