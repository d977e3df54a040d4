//! The policy to compare with: oldest first, passing over what does not fit. It packs best-fit, and holds no room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::trace::{GPUS_PER_NODE, Job, Trace};

/// Each job's start, in seconds.
pub(super) fn starts(trace: &Trace) -> Vec<f64> {
    let (mut free, mut starts) = (vec![GPUS_PER_NODE; trace.nodes], vec![0.0; trace.jobs.len()]);
    let mut arrivals = trace.jobs.iter().enumerate().peekable();
    let mut waiting = Vec::new();
    // Each running pod's end, node and GPUs.
    let mut running = BinaryHeap::<Reverse<(u64, usize, u32)>>::new();
    loop {
        let next =
            [arrivals.peek().map(|(_, job)| job.arrival), running.peek().map(|Reverse((end, ..))| *end)];
        let Some(now) = next.into_iter().flatten().min() else { return starts };
        while let Some(&Reverse((_, node, gpus))) = running.peek().filter(|Reverse((end, ..))| *end <= now) {
            free[node] += gpus;
            running.pop();
        }
        waiting.extend(std::iter::from_fn(|| arrivals.next_if(|(_, job)| job.arrival <= now)));

        // Where a job does not fit, no larger one does.
        let mut smallest_left = u32::MAX;
        waiting.retain(|&(index, job)| {
            let Some(nodes) = (job.gpus() < smallest_left).then(|| best_fit(&free, job)).flatten() else {
                smallest_left = smallest_left.min(job.gpus());
                return true;
            };
            starts[index] = now as f64;
            for node in nodes {
                free[node] -= job.gpus_per_pod;
                running.push(Reverse((now + job.runtime, node, job.gpus_per_pod)));
            }
            false
        });
    }
}

/// A node for each pod: those with the fewest free GPUs that are enough.
fn best_fit(free: &[u32], job: &Job) -> Option<Vec<usize>> {
    let mut nodes: Vec<_> = (0..free.len()).filter(|node| free[*node] >= job.gpus_per_pod).collect();
    nodes.sort_by_key(|node| free[*node]);
    nodes.get(..job.pods as usize).map(<[usize]>::to_vec)
}
