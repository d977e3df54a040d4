//! One seed's run: a cluster, a phase of work and faults, and then a phase without faults.

mod generator;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use self::generator::Generator;
use crate::checks::{CheckResult, Invariant, Violation};
use crate::cluster::{Node, NodeState, Resource, Size, Workload};
use crate::environment::{Tally, Tracing};
use crate::network::{FaultRates, up_to};

use crate::world::World;

/// Long enough for a lease to run out.
const LONGEST_OUTAGE: Duration = Duration::from_secs(40);
const LONGEST_GAP: Duration = Duration::from_secs(12);

/// What came of one seed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Run {
    /// The first invariant that failed, if one did.
    pub violation: Option<Violation>,
    /// How often each kind of thing happened.
    pub tally: Tally,
    /// What happened, if that was traced.
    pub trace: String,
}

/// Runs the scenario that `seed` stands for. It is the same each time, until the code changes.
pub fn soak(seed: u64, tracing: Tracing) -> Run {
    let mut generator = Generator::new(seed);
    let mut world = World::new(!seed, generator.policy(), tracing);
    let story = AssertUnwindSafe(|| {
        inject_faults(&mut world, &mut generator)?;
        converge(&mut world, &mut generator)
    });
    let result = catch_unwind(story).unwrap_or_else(|panic| {
        let detail = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Violation { invariant: Invariant::NoPanic, detail: detail.unwrap_or_default().to_owned() })
    });
    Run {
        violation: result.err(),
        tally: world.environment.tally,
        trace: world.environment.trace.unwrap_or_default(),
    }
}

#[derive(Clone, Copy)]
enum Operation {
    Submit,
    Withdraw,
    EndPod,
    AddForeignPod,
    ChangeNode,
    RemoveNode,
    Reload,
    StallWatch,
    BreakWatch,
    Crash,
    Terminate,
    Freeze,
    CutOff,
}

/// How often each is done, among those that a seed has at all.
const OPERATIONS: [(Operation, usize); 12] = [
    (Operation::Withdraw, 2),
    (Operation::EndPod, 4),
    (Operation::AddForeignPod, 1),
    (Operation::ChangeNode, 3),
    (Operation::RemoveNode, 1),
    (Operation::Reload, 2),
    (Operation::StallWatch, 2),
    (Operation::BreakWatch, 3),
    (Operation::Crash, 1),
    (Operation::Terminate, 1),
    (Operation::Freeze, 1),
    (Operation::CutOff, 1),
];

fn inject_faults(world: &mut World, generator: &mut Generator) -> CheckResult {
    let nodes = generator.nodes();
    nodes.iter().skip(1).cloned().for_each(|node| world.put_node(node));
    world.skew = generator.pick(&[0, 0, 3, 3600]);
    (0..generator.pick(&[1, 2, 2])).for_each(|_| _ = world.start_replica());
    world.set_fault_rates(generator.fault_rates());

    // Each seed leaves some kinds out. With all of them always, states that need a quiet spell would not come up.
    let mut operations = vec![Operation::Submit; 7];
    for (operation, weight) in OPERATIONS {
        operations.extend(std::iter::repeat_n(operation, if generator.one_in(3) { 0 } else { weight }));
    }
    for _ in 0..generator.rng.u32(12..32) {
        let operation = generator.pick(&operations);
        perform(world, generator, operation, &nodes);
        let gap = up_to(&mut generator.rng, LONGEST_GAP);
        if generator.one_in(3) {
            // The next one strikes while a request is under way.
            let before = world.requests_in_flight();
            world.run_until(gap, |world| world.requests_in_flight() > before)?;
        } else {
            world.run_for(gap)?;
        }
    }
    Ok(())
}

fn perform(world: &mut World, generator: &mut Generator, operation: Operation, nodes: &[Node]) {
    let replicas: Vec<_> = world.replicas.keys().copied().collect();
    let replica = world.leader().filter(|_| !generator.one_in(4)).or_else(|| generator.rng.choice(replicas));
    let (node, resource) = (
        generator.pick(nodes),
        generator.pick(&[Resource::Pods, Resource::Pods, Resource::Nodes, Resource::Groups]),
    );
    let outage = LONGEST_OUTAGE.mul_f64(generator.rng.f64().powi(2));
    let cluster = &world.environment.cluster;
    match (operation, replica) {
        (Operation::Submit, _) => world.submit(generator.workload()),
        (Operation::Withdraw, _) => world.withdraw(&generator.workload().name),
        (Operation::EndPod, _) => {
            match generator.rng.choice(cluster.pods().map(|pod| pod.uid).collect::<Vec<_>>()) {
                Some(uid) if generator.one_in(3) => world.fail_pod(uid),
                Some(uid) => world.delete_pod(uid),
                None => {}
            }
        }
        (Operation::AddForeignPod, _) => {
            let residents = cluster.pods().filter(|pod| pod.takes_room() && pod.is_on(&node.name));
            let used: Size = residents.map(|pod| pod.workload().size).sum();
            let pod = Workload::pod(&format!("other-{}", node.name), generator.rng.u32(1..3));
            if cluster.has_node(&node.name) && pod.size.times_within(node.size, used) > 0 {
                world.submit(Workload {
                    foreign_node: Some(node.name),
                    priority: generator.pick(&[0, 100]),
                    ..pod
                });
            }
        }
        (Operation::ChangeNode, _) => {
            let state =
                generator.pick(&[NodeState::Open, NodeState::Open, NodeState::Cordoned, NodeState::NotReady]);
            world.put_node(Node { state, ..node });
        }
        (Operation::RemoveNode, _) => world.remove_node(&node.name),
        (Operation::Reload, _) => world.reload(generator.policy()),
        (Operation::StallWatch, Some(id)) => world.stall_watch(id, resource, outage),
        (Operation::BreakWatch, Some(id)) => world.break_watch(id, resource, outage / 2),
        (Operation::Crash, Some(id)) => world.crash(id),
        (Operation::Terminate, Some(id)) => world.terminate(id),
        (Operation::Freeze, Some(id)) => world.freeze(id, outage),
        (Operation::CutOff, Some(id)) => world.cut_off(id, outage),
        (_, None) => {}
    }
}

/// The scheduler must come to rest with nothing undone: as things stand, then with half the work gone, then with all.
fn converge(world: &mut World, generator: &mut Generator) -> CheckResult {
    world.set_fault_rates(FaultRates::default());
    let mut names: Vec<_> =
        world.environment.cluster.owners().map(|owner| owner.workload.name.clone()).collect();
    generator.rng.shuffle(&mut names);
    let (first, second) = names.split_at(names.len() / 2);
    for leaving in [&[], first, second] {
        for name in leaving {
            world.withdraw(name);
        }
        world.settle()?;
        if world.loops().iter().any(|(_, stats)| stats.reservations > 0) {
            world.environment.count("rests with room held");
        }
    }
    Ok(())
}
