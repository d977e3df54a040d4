//! Declared gangs that are parts of others.

use bayplan_scheduler::{DeclaredGang, GangPhase, Topology};

use super::topology::racks;
use super::*;

fn composite(name: &str) -> GangKey {
    GangKey::new("default", GangKind::Composite, name)
}

fn group(name: &str) -> Membership {
    Membership::new(GangKey::new("default", GangKind::Native, name))
}

impl TestCluster {
    fn declare(&mut self, key: &GangKey, part: Part, parent: Option<&str>) -> &mut Self {
        let mut gang = DeclaredGang::new(part.into());
        gang.parent = parent.map(composite);
        self.set_gang(key, Some(gang))
    }

    /// The groups `a` and `b`, of two pods each, within `top`.
    fn two_groups(&mut self) -> &mut Self {
        for name in ["a", "b"] {
            self.submit_members(&group(name), &format!("{name}0 {name}1"), CPU).settle();
            self.declare(&group(name).gang, Part::new(2), Some("top")).settle();
        }
        self
    }
}

fn needing(groups: u32) -> Part {
    let mut part = Part::default();
    part.min_parts = Some(groups);
    part
}

#[test]
fn groups_wait_for_their_parent_and_then_for_each_other() {
    let mut cluster = new_cluster(3, plain());
    assert_eq!(
        cluster.two_groups().why("a0"),
        "WaitingForGang: gang default/top has not been declared yet; create its CompositePodGroup"
    );
    assert_eq!(cluster.declare(&composite("top"), needing(2), None).settle().affected(), "");
    assert_eq!(cluster.reasons("a0 b1"), "Unschedulable");
    assert_eq!(cluster.restarted().add_nodes(1, CPU).settle().affected(), "a0 a1 b0 b1");
    assert_eq!(cluster.add_nodes(1, CPU).settle().affected(), "a0 a1 b0 b1");
    let status = cluster.output.gang_statuses.iter().rfind(|status| status.gang == group("b").gang).unwrap();
    assert_eq!((status.phase, status.running), (GangPhase::Running, 2));
}

#[test]
fn groups_that_need_no_other_start_one_by_one_in_their_parents_domain() {
    let (mut cluster, mut top) = (racks(&[("x", "p", 3), ("y", "q", 2)]), needing(0));
    top.topology = Topology::required("block");
    assert_eq!(cluster.two_groups().declare(&composite("top"), top, None).settle().affected(), "a0 a1");
    assert_eq!(cluster.domains("a0 a1", "block"), "x");
    assert_eq!(
        cluster.node(node("n", CPU).label("block", "x").label("rack", "r")).settle().affected(),
        "b0 b1"
    );
}

#[test]
fn a_group_that_leaves_its_parent_is_a_gang_by_itself() {
    let mut cluster = new_cluster(2, plain());
    cluster.two_groups().declare(&composite("top"), needing(2), None).settle();
    assert_eq!(cluster.declare(&group("b").gang, Part::new(2), None).settle().affected(), "b0 b1");
    assert!(cluster.why("a0").contains("has 1 of the 2 whole parts"), "{}", cluster.why("a0"));
}

#[test]
fn a_cycle_of_parents_keeps_the_pods_waiting_until_it_is_broken() {
    let mut cluster = new_cluster(4, plain());
    cluster.two_groups().declare(&composite("top"), needing(2), Some("other"));
    assert_eq!(cluster.declare(&composite("other"), needing(1), Some("top")).settle().affected(), "");
    assert!(
        cluster.why("a0").starts_with("Unsupported: the parents of gang default/a form a cycle"),
        "{}",
        cluster.why("a0")
    );
    assert_eq!(cluster.declare(&composite("other"), needing(1), None).settle().affected(), "a0 a1 b0 b1");
}
