//! Per-node plugins on the pool of workers.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use bayplan_framework::engine::{Options, Path, Ranked};
use bayplan_framework::plugin::Status;
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::snapshot::NodeView;

use crate::rig::{Probe, Rig, any_pod};

const NODES: usize = 300;

fn rank(probe: &Probe, parallelism: usize, path: Path) -> Result<Vec<Ranked>, String> {
    let mut options = Options::default();
    (options.parallelism, options.path) = (parallelism.try_into().unwrap(), path);
    Rig::with(probe.clone(), NODES, ProfileSpec::new("rig"), options).rank(any_pod())
}

/// The plain path's result, which the pool must give too.
#[track_caller]
fn at_any_parallelism(probe: &Probe) -> Result<Vec<Ranked>, String> {
    let plain = rank(probe, 1, Path::Plain);
    for parallelism in [1, 2, 16] {
        assert_eq!(rank(probe, parallelism, Path::Fast), plain, "at parallelism {parallelism}");
    }
    plain
}

#[test]
fn the_ranking_is_the_same() {
    let probe = Probe::new()
        .filtering(
            |_, node| if node.id().index() % 3 == 0 { Err(Status::unschedulable("no")) } else { Ok(()) },
        )
        .scoring(|_, node| Ok((node.id().index() % 101).try_into()?));
    let ranked = at_any_parallelism(&probe).unwrap();
    let best: Vec<_> = ranked[..3].iter().map(|scored| (scored.node.index(), scored.total())).collect();
    assert_eq!((ranked.len(), best), (200, vec![(100, 100), (200, 99), (98, 98)]));
}

#[test]
fn the_reasons_are_the_same() {
    let probe = Probe::new()
        .filtering(|_, node| Err(Status::unschedulable(if node.id().index() < 40 { "low" } else { "high" })));
    assert_eq!(at_any_parallelism(&probe).unwrap_err(), "0/300 nodes are available: 260 high, 40 low.");
}

/// Every node from 140 on fails. The first is slow, so that on a pool a later one fails sooner.
fn has_failed(node: NodeView<'_>) -> bool {
    if node.id().index() == 140 {
        thread::sleep(Duration::from_millis(20));
    }
    node.id().index() >= 140
}

#[test]
fn the_error_is_that_of_the_first_node() {
    let filter = Probe::new()
        .filtering(|_, node| if has_failed(node) { Err(Status::error(&node.name)) } else { Ok(()) });
    assert_eq!(at_any_parallelism(&filter).unwrap_err(), r#"running Filter plugin "Probe": n140"#);

    let score =
        Probe::new().scoring(|_, node| if has_failed(node) { Err(Status::error(&node.name)) } else { Ok(0) });
    assert_eq!(at_any_parallelism(&score).unwrap_err(), r#"running Score plugin "Probe": n140"#);
}

#[test]
fn the_panic_is_that_of_the_first_node() {
    let probe = Probe::new().filtering(|_, node| {
        assert!(!has_failed(node), "{}", node.name);
        Ok(())
    });
    assert_eq!(at_any_parallelism(&probe).unwrap_err(), r#"running Filter plugin "Probe": panicked: n140"#);
}

/// The threads on which a filter runs. With `awaits_second_thread`, the first waits for another to turn up.
fn threads_at(parallelism: usize, awaits_second_thread: bool) -> HashSet<ThreadId> {
    let (note, threads) = crossbeam_channel::unbounded();
    let (first, has_second_thread) = (OnceLock::new(), AtomicBool::new(!awaits_second_thread));
    let deadline = Instant::now() + Duration::from_mins(1);
    let probe = Probe::new().filtering(move |_, _| {
        let this_thread = thread::current().id();
        has_second_thread.fetch_or(*first.get_or_init(|| this_thread) != this_thread, Relaxed);
        while !has_second_thread.load(Relaxed) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(note.send(this_thread)?)
    });
    rank(&probe, parallelism, Path::Fast).unwrap();
    threads.try_iter().collect()
}

#[test]
fn several_threads_run_up_to_the_setting_and_the_cores() {
    assert_eq!(threads_at(1, false), HashSet::from([thread::current().id()]));

    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    for parallelism in [2, 16] {
        let threads = threads_at(parallelism, cores > 1).len();
        assert!((cores.min(2)..=cores.min(parallelism)).contains(&threads), "{threads} on {cores} cores");
    }
}
