//! Ranks, and the segments that runs of them make.

use std::ops::Range;

use bayplan_framework::model::{PodAffinityTerm, Requirement};
use bayplan_framework::testing::HOSTNAME;
use bayplan_scheduler::{DeclaredDomain, Level, NodeMatch, Rank, Segment, Topology};

use super::topology::{racks, with_topology};
use super::*;
use crate::harness::TestPod;

fn in_segments(mut member: Membership, layers: &[(u32, Topology)]) -> Membership {
    member.segments = layers
        .iter()
        .map(|(size, topology)| Segment::new((*size).try_into().unwrap(), topology.clone()))
        .collect();
    member
}

fn racks_of(size: u32, min_members: u32) -> Membership {
    in_segments(gang("a", min_members), &[(size, Topology::required("rack"))])
}

impl TestCluster {
    /// Submits `a0`, `a1` and so on, out of order.
    fn submit_ranks(
        &mut self,
        member: &Membership,
        ranks: Range<u32>,
        model: impl Into<TestPod>,
    ) -> &mut Self {
        let (model, (odd, even)) = (model.into(), ranks.partition::<Vec<_>, _>(|rank| rank % 2 == 1));
        odd.into_iter().chain(even).fold(self, |cluster, rank| {
            let mut member = member.clone();
            member.rank = Some(Rank::new("", rank));
            cluster.submit_member(&member, model.clone().named(&format!("a{rank}")))
        })
    }

    /// The rack of each rank, with a dash for one that waits.
    fn racks_by_rank(&self, count: u32) -> String {
        let rack = |name: String| match self.server.pods[name.as_str()].pod.node {
            Some(_) => self.domains(&name, "rack"),
            None => "-".to_owned(),
        };
        (0..count).map(|rank| rack(format!("a{rank}"))).collect()
    }
}

fn start(layout: &[(&str, &str, usize)], member: &Membership, count: u32) -> String {
    let mut cluster = racks(layout);
    cluster.submit_ranks(member, 0..count, pod("", CPU)).settle();
    cluster.racks_by_rank(count)
}

#[test]
fn each_segment_has_one_rack_or_none_starts() {
    let layout = [("x", "p", 3), ("x", "q", 5), ("x", "r", 3), ("x", "s", 4)];
    assert_eq!(start(&layout, &racks_of(4, 8), 8), "qqqqssss");

    let mut cluster = racks(&layout[..3]);
    assert_eq!(cluster.submit_ranks(&racks_of(4, 8), 0..8, pod("", CPU)).settle().affected(), "");
    let why = cluster.why("a0");
    assert!(
        why.ends_with("there is room for 7. Its segment of ranks 4 to 7 has to be within one rack."),
        "{why}"
    );
    cluster.node(node("n", CPU).label("block", "x").label("rack", "p")).settle();
    assert_eq!(cluster.racks_by_rank(8), "ppppqqqq");
}

#[test]
fn a_short_last_segment_takes_what_the_others_leave() {
    assert_eq!(start(&[("x", "p", 2), ("x", "q", 4)], &racks_of(4, 6), 6), "qqqqpp");
}

#[test]
fn segments_keep_to_one_block_if_they_can_though_they_do_not_ask() {
    let layout = [("x", "p", 2), ("y", "q", 3), ("y", "r", 3), ("z", "s", 2)];
    assert_eq!(start(&layout, &racks_of(2, 4), 4), "qqrr");
}

#[test]
fn segments_nest() {
    let member =
        in_segments(gang("a", 8), &[(4, Topology::required("block")), (2, Topology::required("rack"))]);
    // Block x has the nodes for four, but only one pair of them.
    let layout = [("x", "p", 3), ("x", "q", 1), ("y", "r", 2), ("y", "s", 2), ("z", "t", 4)];
    assert_eq!(start(&layout, &member, 8), "ttttrrss");
    assert_eq!(start(&layout[..4], &member, 8), "--------");
}

#[test]
fn a_preferred_segment_spans_racks_only_if_it_must() {
    let member = in_segments(gang("a", 6), &[(3, Topology::preferred("rack"))]);
    assert_eq!(start(&[("x", "p", 2), ("x", "q", 3), ("x", "r", 1)], &member, 6), "qqqppr");
}

#[test]
fn a_gang_that_must_span_racks_is_split_evenly_over_the_fewest() {
    for member in
        [with_topology(12, Some("block"), None), with_topology(12, None, Some("rack")), gang("a", 12)]
    {
        let split = start(&[("x", "p", 10), ("x", "q", 6), ("x", "r", 2), ("x", "s", 7)], &member, 12);
        assert_eq!(split, "qqqqqqssssss");
        assert_eq!(start(&[("x", "p", 9), ("x", "q", 3), ("x", "r", 2)], &member, 12), "pppppppppqqq");
    }
}

#[test]
fn the_block_with_the_fewest_racks_goes_before_the_tightest() {
    let layout = [("x", "p", 2), ("x", "q", 2), ("x", "r", 2), ("y", "s", 4), ("y", "t", 4)];
    assert_eq!(start(&layout, &with_topology(6, None, Some("rack")), 6), "sssttt");
}

#[test]
fn the_filters_may_allow_fewer_than_the_resources() {
    let mut cluster = racks(&[("x", "p", 1), ("x", "q", 1), ("x", "r", 2), ("x", "s", 2)]);
    let apart = PodAffinityTerm::new(
        [Requirement::equals("app", "a")].into_iter().collect(),
        vec!["default".into()],
        HOSTNAME,
    );
    let model =
        pod("", "cpu=250m").label("app", "a").spec(|spec| spec.pod_anti_affinity.required.push(apart));
    cluster.submit_ranks(&racks_of(2, 4), 0..4, model).settle();
    assert_eq!(cluster.racks_by_rank(4), "rrss");
}

#[test]
fn an_elastic_gang_starts_with_its_lowest_ranks_and_later_ones_keep_to_their_segments() {
    let mut cluster = racks(&[("x", "p", 2), ("x", "q", 1)]);
    cluster.submit_ranks(&racks_of(2, 2), 0..4, pod("", CPU)).settle();
    assert!(cluster.racks_by_rank(4).starts_with("pp"));
    assert_eq!(cluster.running().count(), 3);
    cluster.node(node("m", CPU).label("block", "x").label("rack", "p")).settle();
    assert_eq!(cluster.running().count(), 3);
    cluster.node(node("n", CPU).label("block", "x").label("rack", "q")).settle();
    assert_eq!(cluster.racks_by_rank(4), "ppqq");
}

#[test]
fn a_segment_begins_only_where_its_later_members_fit_too() {
    assert_eq!(start(&[("x", "p", 6), ("x", "q", 6)], &racks_of(4, 1), 8), "ppppqqqq");
    assert_eq!(start(&[("x", "p", 6), ("x", "q", 6)], &racks_of(4, 6), 8), "ppppqqqq");
    assert_eq!(start(&[("x", "p", 4), ("x", "q", 2), ("x", "r", 4)], &racks_of(4, 6), 8), "pppprrrr");
}

#[test]
fn a_segment_leaves_room_for_ranks_that_do_not_exist_yet() {
    let mut cluster = racks(&[("x", "p", 6), ("x", "q", 6)]);
    for rank in [0, 4, 1, 2, 3, 5, 6, 7] {
        cluster.submit_ranks(&racks_of(4, 1), rank..rank + 1, pod("", CPU)).settle();
    }
    assert_eq!(cluster.racks_by_rank(8), "ppppqqqq");
}

#[test]
fn a_segment_takes_the_tightest_rack() {
    assert_eq!(start(&[("x", "p", 7), ("x", "q", 4)], &racks_of(4, 4), 4), "qqqq");
}

#[test]
fn a_gang_that_spans_blocks_takes_the_fewest_racks() {
    let layout = [("x", "p", 4), ("x", "q", 4), ("y", "r", 4), ("y", "s", 4)];
    assert_eq!(start(&layout, &with_topology(12, None, Some("rack")), 12), "ppppqqqqrrrr");
}

#[test]
fn of_many_racks_the_one_that_lacks_least_is_cleared() {
    let names: Vec<_> = (10..30).map(|number| format!("r{number}")).collect();
    let mut cluster = racks(&names.iter().map(|rack| ("x", rack.as_str(), 2)).collect::<Vec<_>>());
    for node in names.iter().flat_map(|rack| [format!("0{rack}x"), format!("1{rack}x")]).take(39) {
        cluster.submit(pod(&format!("on-{node}"), CPU).on(&node));
    }
    cluster.submit_ranks(&with_topology(2, Some("rack"), None), 0..2, pod("", CPU).priority(5)).settle();
    assert_eq!(cluster.victims(), "on-0r29x");
}

#[test]
fn a_replacement_goes_to_its_own_segments_rack() {
    let (mut cluster, member) = (racks(&[("x", "p", 2), ("x", "q", 2)]), racks_of(2, 4));
    cluster.submit_ranks(&member, 0..4, pod("", CPU)).settle();
    assert_eq!(cluster.racks_by_rank(4), "ppqq");
    let lost = cluster.node_of("a3");
    cluster.node(node("m", CPU).label("block", "x").label("rack", "p")).remove_node(&lost).delete("a3");
    assert_eq!(cluster.restart().submit_ranks(&member, 3..4, pod("", CPU)).settle().affected(), "");
    cluster.node(node("n", CPU).label("block", "x").label("rack", "q")).settle();
    assert_eq!(cluster.racks_by_rank(4), "ppqq");
}

#[test]
fn held_room_goes_back_to_the_rank_that_lost_it() {
    let (mut cluster, member) = (racks(&[("x", "p", 2), ("x", "q", 2)]), racks_of(2, 4));
    cluster.submit_ranks(&member, 0..4, pod("", CPU)).settle();
    assert_eq!(cluster.submit_singles("other", CPU).delete("a0 a3").settle().affected(), "");
    cluster.submit_ranks(&member, 3..4, pod("", CPU)).settle();
    cluster.submit_ranks(&member, 0..1, pod("", CPU)).settle();
    assert_eq!(cluster.racks_by_rank(4), "ppqq");
}

#[test]
fn evictions_clear_a_rack_for_each_segment_and_no_more() {
    // The larger is planned part by part, and the smaller exactly.
    for size in [2, 6] {
        let mut cluster = racks(&["p", "q", "r", "s"].map(|rack| ("x", rack, size)));
        // Rack p is full, q and r have one pod each, and s has two.
        let busy = (0..size)
            .map(|number| format!("{number}px"))
            .chain(["0qx", "0rx", "0sx", "1sx"].map(String::from));
        busy.for_each(|node| _ = cluster.submit(pod(&format!("on-{node}"), CPU).on(&node)));
        let (size, count) = (u32::try_from(size).unwrap(), 2 * u32::try_from(size).unwrap());
        cluster.submit_ranks(&racks_of(size, count), 0..count, pod("", CPU).priority(5)).settle();
        assert_eq!(cluster.victims(), "on-0qx on-0rx");
        cluster.delete("on-0qx on-0rx").settle();
        assert_eq!(cluster.racks_by_rank(count), ["q", "r"].map(|rack| rack.repeat(size as usize)).concat());
    }
}

#[test]
fn a_reservation_holds_whole_racks() {
    let mut cluster = racks(&[("x", "p", 2), ("x", "q", 2), ("x", "r", 1), ("x", "s", 1)]);
    cluster.edit_settings(|settings| {
        (settings.reservations.enabled, settings.reservations.after) = (true, Some(Duration::ZERO));
    });
    cluster.submit(pod("old", CPU).on("0qx")).submit_ranks(&racks_of(2, 4), 0..4, pod("", CPU)).run(60);
    let mut held = cluster.held_nodes();
    held.sort();
    assert_eq!(held, ["0px", "0qx", "1px", "1qx"]);
    cluster.delete("old").run(5);
    assert_eq!(cluster.racks_by_rank(4), "ppqq");
}

#[test]
fn declared_domains_are_levels_and_may_come_late() {
    let domain = |tier, nodes: &[NodeMatch], children: &[&str]| {
        let mut domain = DeclaredDomain::default();
        (domain.tier, domain.tier_name, domain.nodes) =
            (tier, Some(format!("t{tier}").into()), nodes.to_vec());
        domain.children = children.iter().map(|child| (*child).into()).collect();
        Some(Arc::new(domain))
    };
    let mut member = in_segments(gang("a", 4), &[(2, Topology::required(Level::Tier(1)))]);
    member.topology = Topology::required(Level::NamedTier("t2".into()));
    let mut cluster = racks(&[("x", "p", 2), ("x", "q", 2), ("x", "r", 2)]);
    assert_eq!(cluster.submit_ranks(&member, 0..4, pod("", CPU)).settle().affected(), "");

    let in_rack = |rack: &str| NodeMatch::Labels([Requirement::equals("rack", rack)].into_iter().collect());
    cluster.send(Event::Domain("p".into(), domain(1, &[in_rack("p")], &[])));
    cluster.send(Event::Domain(
        "q".into(),
        domain(1, &[NodeMatch::Pattern("qx$".parse().unwrap())], &["spine"]),
    ));
    cluster.send(Event::Domain(
        "r".into(),
        domain(1, &["0rx", "1rx"].map(|name| NodeMatch::Name(name.into())), &[]),
    ));
    assert_eq!(
        cluster.send(Event::Domain("spine".into(), domain(2, &[], &["q", "spine"]))).settle().affected(),
        ""
    );
    cluster.send(Event::Domain("spine".into(), domain(2, &[], &["q", "r"]))).settle();
    assert_eq!(cluster.racks_by_rank(4), "qqrr");
}
