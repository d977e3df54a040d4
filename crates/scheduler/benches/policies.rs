//! What reservations and backfill do for a busy training cluster: three policies on the same jobs.
//!
//! `cargo bench -p bayplan-scheduler --bench policies [-- SEED…]` runs 14 days of Poisson arrivals at 90% load on 128
//! nodes of 8 GPUs. Jobs above 8 GPUs are gangs of 8-GPU pods. Run times are log-uniform from 5 minutes to 4 hours,
//! and are declared at one to two times that. Every job runs to its end; utilisation is that of the 14 days.
#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bayplan_framework::internal::Interner;
use bayplan_framework::model::Uid;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{
    Action, Channel, Event, GangKey, GangKind, GangSpec, Membership, Scheduler, Settings, Submission,
};

const NODES: u32 = 128;
const GPUS_PER_NODE: u32 = 8;
const SPAN: Duration = Duration::from_hours(14 * 24);
const LOAD: f64 = 0.9;
/// For jobs of 1, 2, 4, … 256 GPUs.
const WEIGHTS: [f64; 9] = [40.0, 16.0, 12.0, 16.0, 7.0, 4.0, 3.0, 1.5, 0.5];
const SHORTEST: f64 = 5.0 * 60.0;
const LONGEST: f64 = 4.0 * 3600.0;

/// Spreading small jobs over all nodes would leave the greedy policy no chance at all.
const PACKING: &str =
    r#"{"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "nvidia.com/gpu"}]}}"#;

/// Each with whether it reserves, and whether it backfills.
const POLICIES: [(&str, bool, bool); 3] =
    [("greedy", false, false), ("reservations", true, false), ("backfill", true, true)];

struct Job {
    arrives: SystemTime,
    gpus: u32,
    runs: Duration,
    declares: Duration,
}

fn jobs(seed: u64) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(seed);
    let sizes = || (0..).map(|power| 1_u32 << power).zip(WEIGHTS);
    let total: f64 = WEIGHTS.iter().sum();
    let mean_gpus = sizes().map(|(gpus, weight)| f64::from(gpus) * weight).sum::<f64>() / total;
    let mean_run = (LONGEST - SHORTEST) / (LONGEST / SHORTEST).ln();
    let mean_gap = mean_gpus * mean_run / (LOAD * f64::from(NODES * GPUS_PER_NODE));

    let mut arrives = UNIX_EPOCH;
    let next = || {
        arrives += Duration::from_secs_f64(-mean_gap * (1.0 - random.f64()).ln());
        let mut draw = random.f64() * total;
        let size = sizes().find(|(_, weight)| {
            draw -= weight;
            draw < 0.0
        });
        let runs = Duration::from_secs_f64(SHORTEST * (LONGEST / SHORTEST).powf(random.f64()));
        Job {
            arrives,
            gpus: size.map_or(1, |(gpus, _)| gpus),
            runs,
            declares: runs.mul_f64(1.0 + random.f64()),
        }
    };
    std::iter::repeat_with(next).take_while(|job| job.arrives < UNIX_EPOCH + SPAN).collect()
}

fn pods(number: usize, job: &Job, interner: &Interner) -> impl Iterator<Item = Submission> {
    let (count, gpus) = (job.gpus.div_ceil(GPUS_PER_NODE), job.gpus.min(GPUS_PER_NODE));
    let mut spec = GangSpec::default();
    spec.root.min_members = count;
    let mut membership = Membership::new(GangKey::new("default", GangKind::Labels, format!("j{number}")));
    membership.spec = Some(Arc::new(spec));
    let gang = (count > 1).then(|| Arc::new(membership));
    (0..count).map(move |index| {
        let size = format!("cpu={}, memory={}Gi, nvidia.com/gpu={gpus}", 8 * gpus, 64 * gpus);
        let mut submission = Submission::new(pod(&format!("j{number:06}-{index:02}"), &size).build());
        let pod = Arc::make_mut(&mut submission.pod);
        (pod.created, pod.shape) = (job.arrives, interner.shape((*pod.shape).clone()));
        (submission.gang, submission.max_runtime) = (gang.clone(), Some(job.declares));
        submission
    })
}

/// When each job starts.
fn run(jobs: &[Job], settings: Settings) -> Vec<SystemTime> {
    let mut scheduler =
        Scheduler::new(&bayplan_plugins::registry(), settings).expect("the settings are valid");
    let nodes = (0..NODES)
        .map(|i| node(&format!("n{i:03}"), "cpu=64, memory=512Gi, nvidia.com/gpu=8").build().into());
    let mut events: Vec<Event> = nodes.chain(Channel::ALL.map(Event::Synced)).collect();
    let (mut arrivals, interner) = (jobs.iter().enumerate().peekable(), Interner::default());
    let (mut waiting, mut ends) = (HashMap::<Uid, (usize, Submission)>::new(), BTreeSet::new());
    let (mut starts, mut actions, mut now) = (vec![UNIX_EPOCH; jobs.len()], Vec::new(), UNIX_EPOCH);
    while arrivals.peek().is_some() || !waiting.is_empty() {
        let deadline = scheduler.step(now, std::mem::take(&mut events), &mut actions);
        for action in actions.drain(..) {
            match action {
                Action::Bind(binding) => {
                    let (number, mut submission) =
                        waiting.remove(&binding.pod().uid).expect("a pod is bound once");
                    Arc::make_mut(&mut submission.pod).node = Some(binding.node().clone());
                    ends.insert((now + jobs[number].runs, submission.pod.uid.clone()));
                    starts[number] = now;
                    events.extend([binding.finish(Ok(())), Event::Pod(submission)]);
                }
                Action::Evict(eviction) => panic!("no pod overstays, yet: {}", eviction.message),
                _ => {}
            }
        }
        if events.is_empty() {
            let next =
                [arrivals.peek().map(|(_, job)| job.arrives), ends.first().map(|(end, _)| *end), deadline];
            now = next.into_iter().flatten().min().expect("whatever waits is tried again");
        }
        while ends.first().is_some_and(|(end, _)| *end <= now) {
            events.extend(ends.pop_first().map(|(_, uid)| Event::PodGone(uid)));
        }
        while let Some((number, job)) = arrivals.next_if(|(_, job)| job.arrives <= now) {
            for submission in pods(number, job, &interner) {
                waiting.insert(submission.pod.uid.clone(), (number, submission.clone()));
                events.push(Event::Pod(submission));
            }
        }
    }
    starts
}

fn p95_minutes(jobs: &[Job], starts: &[SystemTime], is_counted: fn(u32) -> bool) -> f64 {
    let counted = jobs.iter().zip(starts).filter(|(job, _)| is_counted(job.gpus));
    let mut waits: Vec<_> =
        counted.map(|(job, start)| start.duration_since(job.arrives).unwrap_or_default()).collect();
    waits.sort_unstable();
    waits.get(waits.len() * 95 / 100).map_or(0.0, |wait| wait.as_secs_f64() / 60.0)
}

fn utilisation(jobs: &[Job], starts: &[SystemTime]) -> f64 {
    let within_span =
        |job: &Job, start| (UNIX_EPOCH + SPAN).duration_since(start).unwrap_or_default().min(job.runs);
    let used = jobs.iter().zip(starts).map(|(job, start)| within_span(job, *start) * job.gpus);
    100.0 * used.sum::<Duration>().div_duration_f64(SPAN * NODES * GPUS_PER_NODE)
}

fn main() {
    bayplan_locking::detector::disable();
    let mut seeds: Vec<u64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    seeds.extend(seeds.is_empty().then_some(1));
    println!("{:20}{:>33}", "", "p95 wait in minutes");
    println!(
        "{:6}{:14}{:>11}{:>11}{:>11}{:>13}{:>9}",
        "seed", "policy", "1-8 GPUs", "16-128", "256", "utilisation", "took"
    );
    for seed in seeds {
        let jobs = jobs(seed);
        for (name, reserves, backfills) in POLICIES {
            let mut settings = Settings::default();
            (settings.adopts_all_pods, settings.reservations.enabled, settings.reservations.backfill) =
                (true, reserves, backfills);
            (settings.health_check_interval, settings.forecast_interval) = (None, None);
            let packing = PACKING.parse().expect("it is JSON");
            settings.profiles[0].arguments.insert("NodeResourcesFit".into(), packing);
            let started = Instant::now();
            let starts = run(&jobs, settings);
            let classes: [fn(u32) -> bool; 3] =
                [|gpus| gpus <= 8, |gpus| (9..256).contains(&gpus), |gpus| gpus == 256];
            let [small, middle, large] = classes.map(|class| p95_minutes(&jobs, &starts, class));
            let (used, took) = (utilisation(&jobs, &starts), started.elapsed());
            println!("{seed:<6}{name:14}{small:>11.1}{middle:>11.1}{large:>11.1}{used:>12.1}%{took:>9.1?}");
        }
    }
}
