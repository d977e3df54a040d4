//! Gangs arrive at an empty cluster whose scheduler is running. The sizes are those of kube-scheduling-perf.

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{ControlPlane, Programs};

use super::cluster::{NODES, PODS, post_each};
use super::runner::Scheduler;
use super::unbound::{Change, Seen, Unbound};
use super::{audit, binary, in_turns};
use crate::Options;
use crate::objects::{Object, node_of, sized};
use crate::table::{figure, heading, row};

const NODE_COUNT: usize = 1000;
const NODE_CPUS: u32 = 16;
const WORKLOADS: [(&str, Gangs); 3] = [
    ("500 gangs of 20", Gangs { count: 500, members: 20 }),
    ("20 gangs of 500", Gangs { count: 20, members: 500 }),
    ("1 gang of 10,000", Gangs { count: 1, members: 10_000 }),
];

#[derive(Clone, Copy)]
struct Gangs {
    count: usize,
    members: usize,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let workloads: Vec<_> = WORKLOADS.into_iter().filter(|(name, _)| options.wants(name)).collect();
    if workloads.is_empty() {
        return Ok(());
    }
    let columns = [
        "Workload",
        "Scheduler",
        "To the last creation, s",
        "To the last bind, s",
        "CPU for each pod, µs",
        "Peak memory, MiB",
    ];
    heading("On a real API server: gangs, from the first pod's creation", &columns);
    let schedulers = [Scheduler::Bayplan(binary(options)?), Scheduler::Kube];
    for (name, gangs) in workloads {
        let medians = in_turns(options, &schedulers, |scheduler| {
            gangs.shrunk(options).race(scheduler, options.count(NODE_COUNT))
        })?;
        for (scheduler, [created, bound, cpu, peak_mib]) in schedulers.iter().zip(medians) {
            let manner = if has_gangs(scheduler) { "" } else { ", as single pods" };
            let cells = [format!("{created:.1}"), format!("{bound:.1}"), figure(cpu), figure(peak_mib)];
            row(name, [format!("{}{manner}", scheduler.name())].into_iter().chain(cells));
        }
    }
    Ok(())
}

fn has_gangs(scheduler: &Scheduler) -> bool {
    matches!(scheduler, Scheduler::Bayplan(_))
}

impl Gangs {
    /// Only the larger number shrinks, so that the pods do as the nodes do.
    fn shrunk(self, options: &Options) -> Self {
        if self.count > self.members {
            Self { count: options.count(self.count), ..self }
        } else {
            Self { members: options.count(self.members), ..self }
        }
    }

    fn pod(self, number: usize) -> Value {
        sized(number, 1000, 1 << 20)
            .label("bayplan.io/gang", &format!("g{}", number / self.members))
            .with("metadata.annotations", json!({"bayplan.io/min-members": self.members.to_string()}))
    }

    /// Refuses a bind that was stored before its gang's last member was.
    fn audit(self) -> impl FnMut(&Seen) -> Result<()> {
        let mut created = vec![0; self.count];
        move |&Seen { change, pod, .. }| {
            let created = &mut created[pod / self.members];
            *created += usize::from(change == Change::Created);
            ensure!(
                change != Change::Bound || *created == self.members,
                "p{pod} was bound while its gang had {created} of {} members",
                self.members
            );
            Ok(())
        }
    }

    fn race(self, scheduler: &Scheduler, nodes: usize) -> Result<[f64; 4]> {
        let plane = ControlPlane::start(&Programs::find_or_install()?)?;
        let (api, pods) = (plane.client(), self.count * self.members);
        post_each(api, nodes, |i| (NODES.to_owned(), node_of(i, NODE_CPUS)))?;
        let mut runner = scheduler.start(&plane, None)?;
        runner.await_sync()?;

        let (mut unbound, mut audit_gang) = (Unbound::from_now(api)?, self.audit());
        let (cpu_before, began) = (runner.cpu_seconds()?, Instant::now());
        let (created, binds) = thread::scope(|scope| {
            let creation = scope.spawn(|| {
                post_each(api, pods, |i| (PODS.to_owned(), scheduler.own(self.pod(i))))
                    .map(|()| Instant::now())
            });
            let binds =
                unbound.binds(pods, |seen| if has_gangs(scheduler) { audit_gang(seen) } else { Ok(()) });
            anyhow::Ok((creation.join().expect("a request does not panic")?, binds?))
        })?;
        audit::await_events(api, pods)?;
        let (cpu, peak_mib) = ((runner.cpu_seconds()? - cpu_before) * 1e6 / pods as f64, runner.peak_mib()?);
        audit::check(api, NODE_CPUS)?;
        Ok([(created - began).as_secs_f64(), (binds[pods - 1] - began).as_secs_f64(), cpu, peak_mib])
    }
}
