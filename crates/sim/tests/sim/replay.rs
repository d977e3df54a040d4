//! Pods that come and go on the virtual clock.

use std::time::Duration;

use bayplan_scheduler::EvictionCause;
use bayplan_sim::{JobSize, ManifestError, PodPhase, ReplayResult, Report, Simulation, Waits};

use crate::gangs::{VOLCANO, group, hard_gang, job};
use crate::{configured, node, pod, simulation};

fn replay_on(mut simulation: Simulation, documents: &[&str]) -> Result<Report, ManifestError> {
    simulation.read("in.yaml", documents.join("\n---\n").as_bytes())?;
    simulation.replay()
}

fn replay(documents: &[&str]) -> Report {
    replay_on(simulation(), documents).unwrap()
}

fn figures(report: &Report) -> &ReplayResult {
    report.replay.as_ref().unwrap()
}

fn time(minute: u64) -> String {
    format!("'2026-01-01T{:02}:{:02}:00Z'", minute / 60, minute % 60)
}

fn with_meta(object: &str, fields: &str) -> String {
    object.replacen("metadata: {", &format!("metadata: {{{fields}, "), 1)
}

fn at(minute: u64, object: &str) -> String {
    with_meta(object, &format!("creationTimestamp: {}", time(minute)))
}

fn lasting(runtime: &str, pod: &str) -> String {
    with_meta(pod, &format!("annotations: {{bayplan.io/runtime: {runtime}}}"))
}

/// Each pod's arrival, start and end in minutes, such as `a 0 5 -`.
fn times(report: &Report) -> String {
    let minutes =
        |time: Option<Duration>| time.map_or("-".to_owned(), |time| (time.as_secs() / 60).to_string());
    let pods = report
        .pods
        .iter()
        .map(|pod| format!("{} {}", pod.name, [pod.arrival, pod.start, pod.end].map(minutes).join(" ")));
    pods.collect::<Vec<_>>().join(", ")
}

fn minutes(waits: &Waits) -> [u64; 3] {
    [waits.median, waits.p95, waits.worst].map(|wait| wait.unwrap().as_secs() / 60)
}

#[test]
fn pods_arrive_wait_and_end() {
    let report = replay(&[
        &node("a", ""),
        &at(0, &lasting("10m", &pod("stated", "4", "activeDeadlineSeconds: 3600"))),
        &at(5, &pod("declared", "4", "activeDeadlineSeconds: 600")),
        &at(40, &pod("endless", "1", "")),
        &at(40, &pod("huge", "9", "")),
    ]);
    assert_eq!(times(&report), "stated 0 0 10, declared 5 10 20, endless 40 40 -, huge 40 - -");
    let figures = figures(&report);
    assert_eq!((figures.span, minutes(&figures.waits)), (Duration::from_mins(40), [0, 5, 5]));
    assert_eq!(figures.never_started, ["default/huge"]);
    let text = report.to_string();
    for part in [
        "1 node over 40m: 2 pods succeeded, 0 failed, 1 running, 1 waiting, 0 evictions\n",
        "  cpu   ##########..........  50.0%\n",
        "  root.default     4      0s   5m     5m              1\n",
        "Never started: default/huge\n",
        "1 Insufficient cpu",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
}

#[test]
fn a_dump_is_replayed_from_its_first_finished_pod() {
    let dumped = |name, created, status: &str| {
        let stored = format!("resourceVersion: '1', creationTimestamp: {}", time(created));
        with_meta(&pod(name, "2", "nodeName: a"), &stored).replace("limits", "requests").replacen(
            '{',
            &format!("{{status: {{{status}}}, "),
            1,
        )
    };
    let ended = |phase, start, end| {
        let container = |end| format!("{{state: {{terminated: {{finishedAt: {}}}}}}}", time(end));
        format!(
            "phase: {phase}, startTime: {}, containerStatuses: [{}, {}]",
            time(start),
            container(end),
            container(start)
        )
    };
    let report = replay(&[
        &node("a", ""),
        &dumped("old", 0, "phase: Running"),
        &dumped("done", 60, &ended("Succeeded", 90, 100)),
        &dumped("crashed", 61, &ended("Failed", 100, 105)),
        &dumped("young", 62, "phase: Running"),
        &dumped("unknown", 30, "phase: Failed"),
    ]);
    assert_eq!(times(&report), "old 0 0 -, done 0 0 10, crashed 1 10 15, young 2 15 -");
    assert_eq!([report.pods[1].phase, report.pods[2].phase], [PodPhase::Succeeded, PodPhase::Failed]);
    assert_eq!(figures(&report).waits.jobs, 3);
    assert_eq!(report.warnings, ["finished pods that have no run time, and are not replayed: 1"]);
}

#[test]
fn a_gang_job_runs_in_waves_and_is_one_job() {
    let meta = "annotations: {bayplan.io/min-members: '2', bayplan.io/runtime: 10m}";
    let report = replay(&[
        &node("a", ""),
        &at(0, &lasting("5m", &pod("first", "1", ""))),
        &at(1, &job("j", "parallelism: 2, completions: 3", meta, "")),
    ]);
    assert_eq!(times(&report), "first 0 0 5, j-00001 1 5 15, j-00002 1 5 15, j-00003 15 15 25");
    let sizes = figures(&report)
        .waits_by_size
        .iter()
        .map(|size| (size.size, size.waits.jobs, minutes(&size.waits)[0]));
    assert_eq!(sizes.collect::<Vec<_>>(), [(JobSize::Cpus(1), 1, 0), (JobSize::Cpus(4), 1, 4)]);
}

#[test]
fn runs_that_reuse_a_gangs_name_are_jobs_of_their_own_and_gpus_give_the_size() {
    let meta =
        "labels: {bayplan.io/gang: g}, annotations: {bayplan.io/min-members: '2', bayplan.io/runtime: 5m}";
    let run =
        |minute, name| at(minute, &job(name, "parallelism: 2", meta, "").replace("cpu: 2", "amd.com/gpu: 3"));
    let report = replay(&[&node("a", "").replace("cpu: 4", "amd.com/gpu: 8"), &run(0, "p"), &run(30, "q")]);
    let by_size = &figures(&report).waits_by_size[0];
    assert_eq!((by_size.size, by_size.waits.jobs), (JobSize::Gpus(8), 2));
}

#[test]
fn an_evicted_pod_starts_over_if_it_has_a_controller() {
    let report = replay(&[
        &node("a", ""),
        &at(0, &job("j", "parallelism: 1", "annotations: {bayplan.io/runtime: 30m}", "")),
        &at(0, &lasting("30m", &pod("bare", "2", ""))),
        &at(10, &lasting("10m", &pod("urgent", "4", "priority: 9"))),
    ]);
    assert_eq!(times(&report), "j-00001 0 20 50, urgent 10 10 20");
    assert_eq!((report.pods[0].restarts, report.evicted[0].time), (1, Some(Duration::from_mins(10))));
    let figures = figures(&report);
    assert_eq!(figures.evictions, [(EvictionCause::Priority, 2)].into());
    assert_eq!((figures.waits_by_queue[0].waits.jobs, minutes(&figures.waits)), (3, [0; 3]));
    assert!((figures.utilisation[0].share - 0.7).abs() < 1e-9, "{report}");
}

#[test]
fn nodes_and_pod_groups_appear_when_they_were_created() {
    let meta = "annotations: {scheduling.k8s.io/group-name: g, bayplan.io/runtime: 10m}";
    let daemons = "{kind: DaemonSet, metadata: {name: d}, spec: {template: {spec: {containers: [{}]}}}}";
    let gang = at(60, &job("j", "parallelism: 2", meta, ""));
    for (node_at, group_at, expected, share) in [
        (70, 0, "j-00001 0 10 20, j-00002 0 10 20, d-a 10 10 -", 1.0),
        (0, 90, "j-00001 0 30 40, j-00002 0 30 40, d-a 0 0 -", 0.25),
    ] {
        let declared = at(group_at, &group(VOLCANO, "spec: {minMember: 2}"));
        let report = replay(&[&at(node_at, &node("a", "")), &declared, &gang, daemons]);
        assert_eq!(times(&report), expected);
        assert!((figures(&report).utilisation[0].share - share).abs() < 1e-9, "{report}");
    }
}

#[test]
fn a_time_out_gets_its_chance_after_the_last_arrival() {
    let report = replay(&[&node("a", ""), &hard_gang()]);
    assert_eq!(times(&report), "hard-00001 0 - 1, hard-00002 0 - 1, hard-00003 0 - 1");
    assert!(report.to_string().contains("\nFailed\n  default/hard (Job) x3\n    gang "), "{report}");
    assert_eq!(figures(&report).waits_by_queue[0].waits.never_started, 1);
}

#[test]
fn held_room_is_lent_only_to_work_that_ends_in_time() {
    let declaring = |minute, name, cpu, seconds| {
        at(minute, &pod(name, cpu, &format!("activeDeadlineSeconds: {seconds}")))
    };
    let documents = [
        node("a", ""),
        declaring(0, "running", "2", 1800),
        declaring(1, "large", "4", 600),
        declaring(5, "long", "2", 3600),
        declaring(6, "short", "2", 600),
    ];
    let under = |config| times(&replay_on(configured(config), &[&documents.join("\n---\n")]).unwrap());
    assert_eq!(under(""), "running 0 0 30, large 1 30 40, long 5 40 100, short 6 6 16");
    assert_eq!(
        under("reservations.enabled = false"),
        "running 0 0 30, large 1 65 75, long 5 5 65, short 6 30 40"
    );
}

#[test]
fn the_retries_of_a_parked_pod_do_not_tick_through_a_century() {
    let report = replay(&[&node("a", ""), &lasting("800000h", &pod("slow", "4", "")), &pod("huge", "9", "")]);
    assert_eq!(figures(&report).span, Duration::from_hours(800_000));
}

#[test]
fn a_run_time_that_cannot_be_read_is_refused() {
    for bad in ["'10'", "-5m", "soon"] {
        let error = replay_on(simulation(), &[&lasting(bad, &pod("p", "1", ""))]).unwrap_err().to_string();
        assert!(
            error.starts_with("in.yaml:1: Pod default/p: metadata.annotations.bayplan.io/runtime: "),
            "{error}"
        );
    }
}
