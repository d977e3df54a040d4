//! Nothing starves.

use crate::harness::for_seeds;

/// The small pods get no higher priority or entitlement than the large work, because a reservation yields to both.
#[test]
fn whatever_fits_the_empty_cluster_starts_despite_an_endless_stream_of_small_pods() {
    for_seeds(5, |scenario| {
        let mut queue = "plain";
        if scenario.random.one_in(2) {
            queue = scenario.random.pick(&scenario.leaves);
            scenario.leaves = vec![queue];
        }
        let (declares, mut small) = (scenario.random.below(3), 0);
        for round in 0..400 {
            let mut run_time = || {
                let verb = if scenario.random.below(2) < declares { "lasts" } else { "runs" };
                format!("{verb} {}", 20 + scenario.random.below(100))
            };
            let (large, times) = (run_time(), [(); 6].map(|()| run_time()));
            let backlog = scenario.cluster.waiting().filter(|pod| pod.name.starts_with('s')).count();
            for time in times.iter().skip(backlog) {
                small += 1;
                let size = format!("cpu=1, gpu={}", small % 2);
                scenario.cluster.create(&format!("s{small}"), &format!("{size}; queue {queue}; {time}"));
            }
            if (3..11).contains(&round) {
                scenario.submit(true, &large);
            }
            scenario.run(15);
            assert!(!scenario.is_overfull_with(&[]), "a node or a limit is overbooked");
            // A gang's last member may find the others gone, and then has no minimum to start with.
            let has_begun = |name: &str| {
                let work = &name[..=name.find('-').unwrap()];
                scenario.cluster.server.starts.keys().any(|started| started.starts_with(work))
            };
            if round > 10
                && scenario.cluster.waiting().all(|pod| pod.name.starts_with('s') || has_begun(&pod.name))
            {
                return;
            }
        }
        let starved = scenario.cluster.waiting().filter(|pod| pod.name.starts_with('w'));
        panic!("{:#?}", starved.map(|pod| (&pod.name, scenario.cluster.why(&pod.name))).collect::<Vec<_>>());
    });
}
