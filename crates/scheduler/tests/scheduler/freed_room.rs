//! Room that comes free goes to the first pod that it fits, and costs the others nothing.

use bayplan_framework::testing::{Generator, PodBuilder, node, pod};

use crate::harness::TestCluster;

fn distinct_pod(number: u64, cpu: &str) -> PodBuilder {
    pod(&format!("p{number}"), &format!("cpu={cpu}, memory={}Mi", 1 + number)).created(number)
}

#[test]
fn of_many_pods_that_would_fit_only_the_first_is_tried() {
    let mut cluster = TestCluster::default();
    cluster
        .node(node("n", "cpu=4, memory=8Gi"))
        .pod(pod("a", "cpu=2").on("n"))
        .pod(pod("b", "cpu=2").on("n"));
    for number in 0..500 {
        cluster.pod(distinct_pod(number, if number < 200 { "3" } else { "2" }));
    }
    assert_eq!(cluster.settle().actions(), "");
    let attempts = cluster.attempts();
    assert_eq!(cluster.delete("a").settle().actions(), "p200 -> n");
    assert_eq!(cluster.delete("b").delete("p200").settle().actions(), "p0 -> n");
    assert_eq!(cluster.attempts() - attempts, 2);
}

#[test]
fn a_pod_that_fits_by_size_alone_is_passed_over_and_not_woken_by_more_of_the_same() {
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=4, memory=8Gi")).node(node("ssd", "cpu=1, memory=8Gi").label("disk", "ssd"));
    cluster.pod(pod("a", "cpu=3").on("n")).pod(pod("b", "cpu=1").on("n")).pod(pod("c", "cpu=1").on("ssd"));
    assert_eq!(
        cluster.pod(distinct_pod(0, "1").selects("disk", "ssd")).pod(distinct_pod(1, "2")).settle().actions(),
        ""
    );
    assert_eq!(cluster.delete("a").settle().actions(), "p1 -> n");
    let attempts = cluster.attempts();
    assert_eq!((cluster.delete("b").settle().actions(), cluster.attempts()), (String::new(), attempts));
    assert_eq!(cluster.delete("c").settle().actions(), "p0 -> ssd");
}

#[test]
fn pods_start_in_the_order_that_trying_them_all_would_give() {
    for seed in 0..20 {
        let (mut random, mut cluster) = (Generator::new(seed), TestCluster::default());
        let (mut free, mut waiting, mut running) =
            ([4000, 4000], Vec::new(), Vec::<(u64, [usize; 2])>::new());
        cluster.node(node("n", "cpu=4, memory=4000Mi"));
        for number in 0..150 {
            let size = [(); 2].map(|()| 1 + random.below(1500));
            cluster.pod(
                pod(&format!("p{number}"), &format!("cpu={}m, memory={}Mi", size[0], size[1]))
                    .created(number),
            );
            waiting.push((number, size));
            for _ in 0..if number > 40 { random.below(3).min(running.len()) } else { 0 } {
                let (ended, size) = running.swap_remove(random.below(running.len()));
                cluster.delete(&format!("p{ended}"));
                free = [0, 1].map(|axis| free[axis] + size[axis]);
            }
            let mut expected = Vec::new();
            waiting.retain(|&(number, size)| {
                let fits = size[0] <= free[0] && size[1] <= free[1];
                if fits {
                    free = [0, 1].map(|axis| free[axis] - size[axis]);
                    running.push((number, size));
                    expected.push(format!("p{number} -> n"));
                }
                !fits
            });
            assert_eq!(cluster.settle().actions(), expected.join(", "), "seed {seed}");
        }
    }
}
