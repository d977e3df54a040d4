//! A gang starts if any arrangement of its members fits.

use crate::harness::{TestCluster, queues};

#[test]
fn members_of_two_sizes_fill_two_nodes_exactly_and_evict_nobody() {
    let mut cluster = TestCluster::default().with_nodes(2, "cpu=7");
    cluster.create_many(2, "low", "cpu=1; on n#").create_many(2, "large", "cpu=3; gang g 5; priority 5");
    cluster.create_many(3, "small", "cpu=2; gang g 5; priority 5");
    assert_eq!(cluster.run(10).affected(), "large0 large1 small0 small1 small2");
}

#[test]
fn an_elastic_gang_starts_with_the_members_that_fit() {
    let mut cluster = TestCluster::default();
    cluster.add_nodes(1, "cpu=4, gpu=1").add_nodes(1, "cpu=1, gpu=8");
    cluster.create_many(2, "even", "cpu=3, gpu=1; gang g 2").create("odd", "cpu=1, gpu=8; gang g 2");
    assert_eq!(cluster.run(10).affected(), "even0 odd");
}

#[test]
fn a_waiting_gangs_minimum_goes_before_an_older_ones_extra_members() {
    for mut cluster in [TestCluster::default(), TestCluster::new(queues(&["a"]))] {
        cluster.create_many(4, "first", "gpu=1; queue a; gang first 2").run(1);
        cluster.create_many(2, "second", "gpu=1; queue a; gang second 2").run(1);
        assert_eq!(cluster.add_nodes(1, "gpu=4").run(10).affected(), "first0 first1 second0 second1");
    }
}
