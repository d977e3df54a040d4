//! Much waits, and room comes a little at a time.

use fastrand::Rng;
use serde_json::{Value, json};

use super::objects::{GPUS_PER_NODE, RACK, Untidy, cpu_node, cpu_pod, gpu_node, gpu_pod, team, teams};
use super::{Input, Terms};
use crate::objects::{Object, sized};

/// So many wait for each node.
const BACKLOG: usize = 8;
const HOUR: f64 = 3600.0;

/// Eight fit on a node, and hardly two are alike.
fn odd_pod(number: usize, random: &mut Rng) -> Value {
    sized(number, random.usize(2800..4000), random.usize(1 << 20..16 << 20)).created_after(0.0)
}

/// An autoscaler adds the nodes of four pools one by one, over an hour.
pub(super) fn nodes_join(nodes: usize, random: &mut Rng) -> Input {
    let pool = |number: usize| format!("pool{}", number % 4);
    let joins =
        |i: usize| cpu_node(i).label("pool", &pool(i)).created_after(HOUR * (i + 1) as f64 / nodes as f64);
    let pods =
        (0..BACKLOG * nodes).map(|i| odd_pod(i, random).with("spec.nodeSelector", json!({"pool": pool(i)})));
    let terms = Terms { is_replay: true, starts: (BACKLOG - 1) * nodes, ..Terms::default() };
    Input { objects: (0..nodes).map(joins).chain(pods).collect(), terms }
}

pub(super) fn pods_under_a_limit(nodes: usize, random: &mut Rng) -> Input {
    under_a_limit(nodes, |number| odd_pod(number, random))
}

/// Gangs of two.
pub(super) fn gangs_under_a_limit(nodes: usize, _: &mut Rng) -> Input {
    under_a_limit(nodes, |number| {
        cpu_pod(number, 4000).in_gang(&format!("g{}", number / 2), 2).created_after(0.0)
    })
}

/// A queue is at its `max` with a pod on each node. Those end one a second, and its backlog takes their places.
fn under_a_limit(nodes: usize, waiting: impl FnMut(usize) -> Value) -> Input {
    let ends =
        |i: usize| cpu_pod(BACKLOG * nodes + i, 4000).on(i).created_after(0.0).running_for(60.0 + i as f64);
    let pods = (0..nodes).map(ends).chain((0..BACKLOG * nodes).map(waiting)).map(|pod| pod.in_queue("batch"));
    let config = format!("queues.batch.max = {{ cpu = {} }}", 4 * nodes);
    let terms = Terms { config, is_replay: true, starts: nodes - 1, evictions: 0 };
    Input { objects: (0..nodes).map(cpu_node).chain(pods).collect(), terms }
}

/// Six hours in which ten teams, some far busier than others, ask for 130% of the GPUs. Jobs have 1 to 256 GPUs, and run
/// for 5 minutes to 4 hours. Half declare a run time, and a third of the small gangs keep to a rack.
pub(super) fn busy_day(nodes: usize, random: &mut Rng) -> Input {
    const TEAMS: usize = 10;
    const HOURS: f64 = 6.0;
    /// Of 200 jobs, so many have 1, 2, 4 and more GPUs.
    const JOBS_BY_SIZE: [usize; 9] = [80, 32, 24, 32, 14, 8, 6, 3, 1];
    let sizes =
        JOBS_BY_SIZE.iter().enumerate().flat_map(|(power, jobs)| std::iter::repeat_n(1 << power, *jobs));
    let sizes: Vec<usize> = sizes.filter(|gpus| *gpus <= nodes * GPUS_PER_NODE / 2).collect();
    let mut objects: Vec<_> = (0..nodes).map(gpu_node).collect();
    let mut gpu_seconds = 1.3 * HOURS * HOUR * (nodes * GPUS_PER_NODE) as f64;
    while gpu_seconds > 0.0 {
        let (gpus, seconds) = (sizes[random.usize(..sizes.len())], 300.0 * 48_f64.powf(random.f64()));
        gpu_seconds -= gpus as f64 * seconds;
        let (number, members) = (objects.len(), gpus.div_ceil(GPUS_PER_NODE));
        let pod = gpu_pod(number, gpus / members, 2 * random.usize(2..=6));
        let queue = team(random.usize(..TEAMS).min(random.usize(..TEAMS)));
        let mut template = json!({"spec": pod["spec"]}).in_queue(&queue).running_for(seconds);
        if random.bool() {
            template = template
                .annotate("bayplan.io/max-runtime", &format!("{:.0}s", seconds * (1.1 + random.f64())));
        }
        if members > 1 {
            template = template.in_gang(&format!("j{number}"), members);
        }
        if (2..=8).contains(&members) && random.usize(..3) == 0 {
            template = template.annotate("bayplan.io/topology-required", RACK);
        }
        let job = json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": format!("j{number}")},
            "spec": {"parallelism": members, "completions": members, "template": template},
        });
        objects.push(job.created_after(HOURS * HOUR * random.f64()));
    }
    let terms = Terms { config: teams(TEAMS), is_replay: true, starts: objects.len() - nodes, evictions: 0 };
    Input { objects, terms }
}
