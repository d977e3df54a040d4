//! The operator's switches, and the rate limit.

use std::num::NonZeroU32;

use bayplan_scheduler::{Brakes, EvictionMode, Settings};

use crate::harness::{TestCluster, queues};

const QUEUES: [&str; 2] = ["owner: guaranteed cpu=64", "guest"];

fn braked(texts: &[&str], edit: impl FnOnce(&mut Brakes)) -> Settings {
    let mut settings = queues(texts);
    edit(&mut settings.brakes);
    settings
}

fn mode(texts: &[&str], mode: EvictionMode) -> Settings {
    braked(texts, |brakes| brakes.evictions = mode)
}

fn rate(texts: &[&str], per_minute: u32) -> Settings {
    braked(texts, |brakes| brakes.evictions_per_minute = NonZeroU32::new(per_minute))
}

/// For each kind of eviction: the queues, the pod that runs on `n0`, and what is to take its place.
const CONFLICTS: [(&[&str], &str, &str); 4] = [
    (&[], "cpu=2", "cpu=2; priority 5"),
    (&[], "cpu=2; gang low 1", "cpu=2; priority 5; gang high 1"),
    (&QUEUES, "cpu=2; queue guest", "cpu=2; queue owner"),
    (&["a: max cpu=2"], "cpu=2; queue a", "cpu=2; queue a; priority 5"),
];

#[test]
fn with_evictions_off_or_a_dry_run_nothing_goes_until_they_are_on_again() {
    for (texts, old, new) in CONFLICTS {
        for (switch, timeline) in [(EvictionMode::Off, ""), (EvictionMode::DryRun, "0s: spare old")] {
            let mut cluster = TestCluster::new(mode(texts, switch)).with_nodes(1, "cpu=2");
            assert_eq!(
                cluster.create("old", &format!("{old}; on n0")).create("new", new).run(100).timeline(),
                timeline,
                "{new}"
            );
            assert_eq!(cluster.last_report("new").pod.nominated_node, None);
            assert_eq!(cluster.scheduler.stats().evictions, 0);
            let timeline = cluster.reload(mode(texts, EvictionMode::On)).run(100).timeline();
            assert_eq!(timeline, "100s: evict old; 105s: new -> n0", "{new}");
        }
    }
}

#[test]
fn work_that_a_brake_holds_up_says_so_and_still_takes_free_room() {
    let lacks = "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.";
    for (switch, remark) in [
        (EvictionMode::Off, "It evicts nothing, because evictions are off."),
        (EvictionMode::DryRun, "It would evict other pods, but evictions are a dry run."),
    ] {
        let mut cluster = TestCluster::new(mode(&[], switch)).with_nodes(1, "cpu=2");
        cluster.create("old", "cpu=2; on n0; runs 20").create("new", "cpu=2; priority 5").run(1);
        assert_eq!(cluster.why("new"), format!("{lacks} {remark}"));
        assert_eq!(cluster.run(100).timeline(), "20s: new -> n0");
    }
}

#[test]
fn a_dry_run_names_only_the_victims_of_the_plan_that_would_have_been_taken() {
    let mut cluster = TestCluster::new(mode(&QUEUES, EvictionMode::DryRun)).with_nodes(2, "cpu=2");
    cluster
        .create("borrower", "cpu=2; queue guest; priority 9; on n0")
        .create("junior", "cpu=2; queue owner; on n1");
    assert_eq!(
        cluster.create("new", "cpu=2; queue owner; priority 5").run(100).timeline(),
        "0s: spare borrower"
    );
}

#[test]
fn a_lowered_maximum_is_braked_too() {
    let lowered = ["a: max cpu=1; trim-after 10"];
    let mut cluster = TestCluster::new(mode(&lowered, EvictionMode::Off)).with_nodes(1, "cpu=4");
    assert_eq!(cluster.create_many(2, "p", "cpu=1; queue a; priority #; on n0").run(100).timeline(), "");
    assert_eq!(cluster.reload(mode(&lowered, EvictionMode::DryRun)).run(100).timeline(), "100s: spare p0");
    assert_eq!(cluster.reload(mode(&lowered, EvictionMode::On)).run(100).timeline(), "200s: evict p0");
}

#[test]
fn a_gang_that_has_timed_out_stays_while_evictions_are_off() {
    let with = |switch| {
        let mut settings = mode(&[], switch);
        settings.gangs.below_minimum_timeout = Some(std::time::Duration::from_secs(10));
        settings
    };
    let mut cluster = TestCluster::new(with(EvictionMode::Off)).with_nodes(1, "cpu=4");
    assert_eq!(cluster.create("alone", "cpu=1; gang g 2; on n0").run(100).timeline(), "");
    assert_eq!(cluster.reload(with(EvictionMode::DryRun)).run(100).timeline(), "100s: spare alone");
    assert_eq!(cluster.reload(with(EvictionMode::On)).run(100).timeline(), "200s: evict alone");
}

#[test]
fn evictions_keep_to_their_rate_and_all_happen_in_the_end() {
    for (texts, old, new) in [CONFLICTS[0], CONFLICTS[2]] {
        let mut cluster = TestCluster::new(rate(texts, 10)).with_nodes(30, "cpu=2");
        cluster.create_many(30, "old", &format!("{old}; on n#")).create_many(30, "new", new).run(1);
        assert_eq!(cluster.server.evictions.len(), 10);
        assert!(cluster.scheduler.stats().brakes.eviction_rate);
        assert!(cluster.why("new9").ends_with("because evictions are at their rate limit."));
        cluster.run(60);
        assert_eq!(cluster.server.evictions.len(), 20);
        cluster.run(70);
        assert_eq!((cluster.server.evictions.len(), cluster.waiting().count()), (30, 0));
    }
}

#[test]
fn a_large_gangs_plan_passes_whole_and_only_a_critical_pod_need_not_wait_for_it() {
    let mut cluster = TestCluster::new(rate(&[], 10)).with_nodes(42, "cpu=2");
    cluster
        .create_many(42, "old", "cpu=2; on n#")
        .create_many(40, "g", "cpu=2; priority 5; gang g 40")
        .run(10);
    assert_eq!((cluster.server.evictions.len(), cluster.waiting().count()), (40, 0));
    cluster.create("next", "cpu=2; priority 1").create("vital", "cpu=2; critical").run(600);
    assert_eq!((cluster.server.starts["vital"], cluster.server.starts["next"]), (15, 197));
}

#[test]
fn a_mistyped_maximum_evicts_no_faster_than_the_rate() {
    let mut cluster = TestCluster::new(rate(&["a: max cpu=1; trim-after 0"], 10)).with_nodes(1, "cpu=64");
    cluster.create_many(31, "p", "cpu=1; queue a; on n0").run(1);
    assert_eq!(cluster.server.evictions.len(), 10);
    cluster.run(300);
    assert_eq!(cluster.server.evictions.len(), 30);
}

#[test]
fn turning_holds_off_gives_back_what_is_held() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=2; lasts 9000; on n0").create("big", "cpu=4").run(40);
    assert_eq!(cluster.create("small", "cpu=1").run(10).timeline(), "");
    assert_eq!(
        cluster.reload(braked(&[], |brakes| brakes.holds = false)).run(100).timeline(),
        "50s: small -> n0"
    );
    assert_eq!((cluster.reservations(), cluster.scheduler.stats().brakes.holds_off), (0, true));
}

#[test]
fn a_paused_queue_starts_holds_and_evicts_nothing_and_keeps_what_runs() {
    let texts = ["team: guaranteed cpu=8", "team.a", "other"];
    let paused = braked(&texts, |brakes| brakes.paused_queues = vec!["team".parse().unwrap()]);
    let mut cluster = TestCluster::new(paused).with_nodes(1, "cpu=4");
    cluster.create("runs", "cpu=1; queue team.a; on n0").create("waits", "cpu=2; queue team.a; priority 5");
    assert_eq!(cluster.create("free", "cpu=3; queue other").run(100).timeline(), "0s: free -> n0");
    assert!(cluster.why("waits").starts_with("QueueUnavailable: queue root.team is paused"));
    assert_eq!((cluster.reservations(), cluster.output.warnings.len()), (0, 0));
    assert_eq!(cluster.reload(queues(&texts)).run(100).timeline(), "100s: evict free; 105s: waits -> n0");
}

#[test]
fn pausing_a_queue_that_does_not_exist_is_warned_of() {
    let mut cluster =
        TestCluster::new(braked(&[], |brakes| brakes.paused_queues = vec!["tema".parse().unwrap()]))
            .with_nodes(1, "cpu=4");
    cluster.run(5);
    assert!(cluster.output.warnings[0].starts_with("the paused queue root.tema does not exist"));
    assert_eq!(cluster.create("p", "cpu=1; queue tema").run(5).timeline(), "");
    assert_eq!(cluster.scheduler.stats().warnings, 0);
}

#[test]
fn a_gang_does_not_time_out_for_a_member_that_a_pause_holds_back() {
    let with = |paused: &[&str]| {
        let mut settings = queues(&["a"]);
        settings.brakes.paused_queues = paused.iter().map(|path| path.parse().unwrap()).collect();
        settings.gangs.below_minimum_timeout = Some(std::time::Duration::from_secs(10));
        settings
    };
    let mut cluster = TestCluster::new(with(&["a"])).with_nodes(1, "cpu=4");
    cluster.create("g0", "cpu=1; queue a; gang g 2; on n0").create("g1", "cpu=1; queue a; gang g 2");
    assert_eq!(cluster.run(100).timeline(), "");
    assert_eq!(cluster.reload(with(&[])).run(100).timeline(), "100s: g1 -> n0");
}
