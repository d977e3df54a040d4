//! Parts with minimums of their own, of which a gang may need only some.

use bayplan_framework::model::Requirement;
use bayplan_scheduler::{Parts, Topology};

use super::topology::racks;
use super::*;

fn with_root(root: Part) -> Membership {
    let mut member = gang("a", 0);
    member.spec = Some(Arc::new(root.into()));
    member
}

/// Pairs that the label `pair` tells apart, each in one rack. It needs so many of them.
fn pairs(needed: u32) -> Membership {
    let (mut pair, mut workers) = (Part::new(2), Part::default());
    pair.topology = Topology::required("rack");
    workers.selector = Some([Requirement::equals("app", "w")].into_iter().collect());
    (workers.parts, workers.min_parts) =
        (Parts::ByLabels { keys: vec!["pair".into()], each: Box::new(pair) }, Some(needed));
    with_root(Part::default().with_parts([("workers".into(), workers)]))
}

impl TestCluster {
    /// The first letter of a name is its pair.
    fn submit_pairs(&mut self, member: &Membership, names: &str) -> &mut Self {
        let model = |name: &str| pod(name, CPU).label("app", "w").label("pair", &name[..1]);
        names.split(' ').fold(self, |cluster, name| cluster.submit_member(member, model(name)))
    }
}

#[test]
fn a_gang_waits_for_enough_whole_parts() {
    let (mut cluster, member) = (racks(&[("x", "p", 8)]), pairs(2));
    assert_eq!(cluster.submit_pairs(&member, "a0 a1 b0 c0").settle().affected(), "");
    assert_eq!(
        cluster.why("a0"),
        "WaitingForGang: gang default/a has 1 of the 2 whole parts in its part workers that it needs to start"
    );
    assert_eq!(cluster.submit_pairs(&member, "c1").settle().affected(), "a0 a1 c0 c1");
    assert_eq!(
        cluster.why("b0"),
        "WaitingForGang: gang default/a has 1 of the 2 members in its part b that it needs to start"
    );
    assert_eq!(cluster.submit_pairs(&member, "b1").settle().affected(), "b0 b1");
}

#[test]
fn a_part_beyond_the_minimum_starts_whole_and_holds_up_no_other() {
    let (mut cluster, member) = (racks(&[("x", "p", 3), ("x", "q", 1)]), pairs(1));
    assert_eq!(cluster.submit_pairs(&member, "a0 a1 b0 b1").settle().affected(), "a0 a1");
    assert!(
        cluster.why("b0").contains("The part b of gang default/a needs 2 more member(s)"),
        "{}",
        cluster.why("b0")
    );
    assert_eq!(cluster.submit_members(&member, "free", CPU).settle().affected(), "free");
    for name in ["m", "n"] {
        cluster.node(node(name, CPU).label("block", "x").label("rack", "r"));
    }
    assert_eq!(cluster.restart().settle().affected(), "b0 b1");
}

#[test]
fn a_small_part_makes_the_minimum_where_a_large_one_has_no_room() {
    let mut root =
        Part::default().with_parts([("large".into(), Part::new(16)), ("small".into(), Part::new(2))]);
    root.min_parts = Some(1);
    let (mut cluster, member) = (new_cluster(1, plain()), with_root(root));
    for number in 0..16 {
        cluster.submit_members(&in_role(&member, "large"), &format!("l{number}"), CPU);
    }
    assert_eq!(cluster.submit_members(&in_role(&member, "small"), "s0 s1", CPU).settle().affected(), "");
    assert_eq!(cluster.add_nodes(1, CPU).run(20).affected(), "s0 s1");
}

#[test]
fn a_minimum_of_members_is_made_up_of_whole_parts() {
    let mut member = pairs(0);
    Arc::make_mut(member.spec.as_mut().unwrap()).root.min_members = 3;
    assert_eq!(racks(&[("x", "p", 3)]).submit_pairs(&member, "a0 a1 b0 b1").settle().affected(), "");
    assert_eq!(
        racks(&[("x", "p", 4)]).submit_pairs(&member, "a0 a1 b0 b1").settle().affected(),
        "a0 a1 b0 b1"
    );
}

#[test]
fn a_part_that_the_gang_can_spare_is_evicted_whole_and_alone() {
    let (mut cluster, member) = (racks(&[("x", "p", 2), ("x", "q", 2)]), pairs(1));
    cluster.submit_pairs(&member, "a0 a1 b0 b1").settle();
    let node = cluster.node_of("b1");
    cluster.create("urgent", &format!("cpu=1; priority 5; only {node}")).settle();
    assert_eq!(cluster.victims(), "b0 b1");
    assert!(cluster.why_evicted("b0").contains("with the rest of its part"), "{}", cluster.why_evicted("b0"));
}

#[test]
fn a_part_that_the_gang_needs_takes_the_gang_with_it() {
    let (mut cluster, member) = (racks(&[("x", "p", 2), ("x", "q", 2)]), pairs(2));
    cluster.submit_pairs(&member, "a0 a1 b0 b1").settle();
    cluster.create("urgent", "cpu=1; priority 5").settle();
    assert_eq!(cluster.victims(), "a0 a1 b0 b1");
}

#[test]
fn a_spare_part_that_loses_a_member_has_its_room_held() {
    let (mut cluster, member) = (racks(&[("x", "p", 2), ("x", "q", 2)]), pairs(1));
    cluster.submit_pairs(&member, "a0 a1 b0 b1").settle();
    assert_eq!(cluster.submit_singles("other", CPU).delete("b0").run(10).affected(), "");
    assert_eq!(cluster.submit_pairs(&member, "b2").settle().affected(), "b2");
}

#[test]
fn a_member_follows_its_labels_to_another_part() {
    let (mut cluster, member) = (racks(&[("x", "p", 4)]), pairs(1));
    assert_eq!(cluster.submit_pairs(&member, "a0 a1 b0 c0").settle().affected(), "a0 a1");
    assert_eq!(
        cluster
            .submit_member(&member, pod("c0", CPU).label("app", "w").label("pair", "b"))
            .settle()
            .affected(),
        "b0 c0"
    );
}

#[test]
fn a_tree_past_a_limit_waits_with_the_cause() {
    let deep =
        |levels| (0..levels).fold(Part::new(1), |part, _| Part::default().with_parts([("r".into(), part)]));
    let wide = Part::new(1)
        .with_parts((0..=GangSpec::MOST_PARTS).map(|number| (number.to_string().into(), Part::default())));
    let start = |root| {
        let mut cluster = new_cluster(1, plain());
        cluster.submit_members(&in_role(&with_root(root), "r"), "w", CPU).settle();
        if cluster.running().count() == 1 { "runs".to_owned() } else { cluster.why("w") }
    };
    assert_eq!(start(deep(GangSpec::MOST_DEPTH)), "runs");
    assert_eq!(
        start(deep(GangSpec::MOST_DEPTH + 1)),
        "Unsupported: gang default/a has more than 8 levels of parts; nest them less deeply"
    );
    assert_eq!(start(wide), "Unsupported: gang default/a declares more than 10000 parts; declare fewer");
}
