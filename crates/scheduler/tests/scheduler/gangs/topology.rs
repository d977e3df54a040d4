//! Gangs that keep to one domain of the network.

use bayplan_scheduler::{Membership, Topology};

use super::*;

/// Each rack is given as its block, its name, and how many nodes it has.
pub(super) fn racks(racks: &[(&str, &str, usize)]) -> TestCluster {
    let mut settings = plain();
    settings.gangs.topology_levels = vec!["block".into(), "rack".into()];
    let mut cluster = new_cluster(0, settings);
    for (block, rack, nodes) in racks {
        for number in 0..*nodes {
            // The names mingle the racks, so that no order of nodes keeps a gang together by chance.
            cluster
                .node(node(&format!("{number}{rack}{block}"), CPU).label("block", block).label("rack", rack));
        }
    }
    cluster
}

pub(super) fn with_topology(min_members: u32, required: Option<&str>, preferred: Option<&str>) -> Membership {
    let mut member = gang("a", min_members);
    member.topology.required = required.map(Into::into);
    member.topology.preferred = preferred.into_iter().map(Into::into).collect();
    member
}

#[test]
fn the_tightest_domain_that_fits_is_taken() {
    for (required, preferred) in [(Some("rack"), None), (None, Some("rack")), (Some("block"), None)] {
        let mut cluster = racks(&[("x", "large", 5), ("x", "small", 2), ("x", "tight", 3)]);
        cluster.submit_members(&with_topology(3, required, preferred), "a0 a1 a2", CPU).settle();
        assert_eq!(cluster.domains("a0 a1 a2", "rack"), "tight");
    }
}

#[test]
fn a_required_domain_is_waited_for() {
    let mut cluster = racks(&[("x", "p", 2), ("x", "q", 2)]);
    assert_eq!(
        cluster
            .add_nodes(3, CPU)
            .submit_members(&with_topology(3, Some("rack"), None), "a0 a1 a2", CPU)
            .settle()
            .affected(),
        ""
    );
    assert_eq!(cluster.reasons("a0 a1 a2"), "Unschedulable");
    assert!(
        cluster.why("a0").contains("5 node(s) were outside the gang's topology domain"),
        "{}",
        cluster.why("a0")
    );
    assert_eq!(
        cluster.node(node("n4", CPU).label("block", "x").label("rack", "q")).settle().affected(),
        "a0 a1 a2"
    );
    assert_eq!(cluster.domains("a0 a1 a2", "rack"), "q");
}

#[test]
fn racks_of_one_name_in_different_blocks_are_not_one_required_rack() {
    let mut cluster = racks(&[("x", "p", 1), ("y", "p", 1)]);
    assert_eq!(
        cluster.submit_members(&with_topology(2, Some("rack"), None), "a0 a1", CPU).settle().affected(),
        ""
    );
    assert_eq!(
        cluster.node(node("n", CPU).label("block", "y").label("rack", "p")).settle().affected(),
        "a0 a1"
    );
    assert_eq!(cluster.domains("a0 a1", "block"), "y");
}

#[test]
fn the_level_that_members_require_holds_beside_the_declared_topology() {
    for declared in [Topology::preferred("block"), Topology::required("block")] {
        let (mut cluster, mut member) =
            (racks(&[("x", "p", 2), ("x", "q", 2)]), with_topology(3, Some("rack"), None));
        Arc::make_mut(member.spec.as_mut().unwrap()).root.topology = declared;
        assert_eq!(cluster.submit_members(&member, "a0 a1 a2", CPU).settle().affected(), "");
        cluster.node(node("n", CPU).label("block", "x").label("rack", "q")).settle();
        assert_eq!(cluster.domains("a0 a1 a2", "rack"), "q");
    }
}

#[test]
fn a_required_key_that_no_node_has_binds_nothing() {
    let mut cluster = racks(&[("x", "p", 2)]);
    assert_eq!(
        cluster.submit_members(&with_topology(2, Some("row"), None), "a0 a1", CPU).settle().affected(),
        ""
    );
    assert_eq!(cluster.reasons("a0 a1"), "Unschedulable");
}

#[test]
fn a_preference_widens_level_by_level() {
    // Racks of one name in two blocks are two racks.
    let layout = [("x", "p", 2), ("y", "p", 2), ("y", "q", 1)];
    let mut cluster = racks(&layout);
    cluster.submit_members(&with_topology(3, None, Some("rack")), "a0 a1 a2", CPU).settle();
    assert_eq!(cluster.domains("a0 a1 a2", "block"), "y");

    let all = "a0 a1 a2 a3";
    assert_eq!(
        racks(&layout).submit_members(&with_topology(4, None, Some("rack")), all, CPU).settle().affected(),
        all
    );
    assert_eq!(
        racks(&layout)
            .submit_members(&with_topology(4, Some("block"), Some("rack")), all, CPU)
            .settle()
            .affected(),
        ""
    );
}

#[test]
fn a_domain_with_room_for_the_spare_members_too_is_better() {
    for min_members in [1, 2] {
        let mut cluster = racks(&[("x", "p", 2), ("x", "q", 4)]);
        cluster.submit_members(&with_topology(min_members, Some("rack"), None), "a0 a1 a2", CPU).settle();
        assert_eq!(cluster.domains("a0 a1 a2", "rack"), "q");
    }
}

#[test]
fn more_spare_members_than_any_domain_holds_do_not_scatter_the_minimum() {
    let mut cluster = racks(&[("x", "p", 2), ("y", "q", 3)]);
    cluster.submit_members(&with_topology(3, None, Some("rack")), "a0 a1 a2 a3", CPU).settle();
    assert_eq!(["a0 a1 a2", "a3"].map(|names| cluster.domains(names, "rack")), ["q", "p"]);
}

#[test]
fn many_racks_that_hold_only_the_workers_do_not_hide_one_that_holds_all() {
    let names: Vec<_> = (0..10).map(|number| format!("r{number}")).collect();
    let layout: Vec<_> = names.iter().map(|rack| ("x", rack.as_str(), 2)).chain([("x", "z", 3)]).collect();
    let (mut cluster, a) = (racks(&layout), with_topology(3, None, Some("rack")));
    cluster.submit_members(&a, "w0 w1", CPU).submit_members(&a, "l", "cpu=500m").settle();
    assert_eq!(cluster.domains("l w0 w1", "rack"), "z");
}

#[test]
fn later_members_and_replacements_stay_with_the_rest() {
    let (mut cluster, a) = (racks(&[("x", "p", 3), ("x", "q", 5)]), with_topology(2, Some("rack"), None));
    cluster.submit_members(&a, "a0 a1", CPU).settle();
    assert_eq!(cluster.submit_members(&a, "a2 a3", CPU).submit_singles("x", CPU).settle().affected(), "a2 x");
    assert_eq!(cluster.domains("a0 a1 a2", "rack"), "p");

    let lost = cluster.node_of("a0");
    assert_eq!(cluster.remove_node(&lost).delete("a0").restart().settle().affected(), "");
    assert_eq!(cluster.delete("a1").settle().affected(), "a3");
    assert_eq!(cluster.domains("a2 a3", "rack"), "p");
}
