//! One seed's story: a cluster, a storm of work and faults, and then calm.

mod dice;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use self::dice::Dice;
use crate::checks::{Invariant, Verdict, Violation};
use crate::cluster::{Node, NodeState, Resource, Size, Workload};
use crate::network::{Weather, up_to};
use crate::policy::Policy;
use crate::stage::{Tally, Tracing};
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

/// Plays out the story that `seed` stands for. It is the same each time, until the code changes.
pub fn soak(seed: u64, tracing: Tracing) -> Run {
    let mut dice = Dice::new(seed);
    let mut world = World::new(!seed, dice.policy(), tracing);
    let story = AssertUnwindSafe(|| {
        storm(&mut world, &mut dice)?;
        calm(&mut world, &mut dice)
    });
    let verdict = catch_unwind(story).unwrap_or_else(|panic| {
        let detail = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Violation { invariant: Invariant::NoPanic, detail: detail.unwrap_or_default().to_owned() })
    });
    Run { violation: verdict.err(), tally: world.stage.tally, trace: world.stage.trace.unwrap_or_default() }
}

#[derive(Clone, Copy)]
enum Deed {
    Submit,
    Withdraw,
    EndPod,
    Intrude,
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
const DEEDS: [(Deed, usize); 12] = [
    (Deed::Withdraw, 2),
    (Deed::EndPod, 4),
    (Deed::Intrude, 1),
    (Deed::ChangeNode, 3),
    (Deed::RemoveNode, 1),
    (Deed::Reload, 2),
    (Deed::StallWatch, 2),
    (Deed::BreakWatch, 3),
    (Deed::Crash, 1),
    (Deed::Terminate, 1),
    (Deed::Freeze, 1),
    (Deed::CutOff, 1),
];

fn storm(world: &mut World, dice: &mut Dice) -> Verdict {
    let nodes = dice.nodes();
    nodes.iter().skip(1).cloned().for_each(|node| world.put_node(node));
    world.skew = dice.pick(&[0, 0, 3, 3600]);
    (0..dice.pick(&[1, 2, 2])).for_each(|_| _ = world.start_replica());
    world.set_weather(dice.weather());

    // Each seed leaves some kinds out. With all of them always, the rare states that need a calm would not come up.
    let mut deeds = vec![Deed::Submit; 7];
    for (deed, weight) in DEEDS {
        deeds.extend(std::iter::repeat_n(deed, if dice.one_in(3) { 0 } else { weight }));
    }
    for _ in 0..dice.rng.u32(12..32) {
        let deed = dice.pick(&deeds);
        perform(world, dice, deed, &nodes);
        let gap = up_to(&mut dice.rng, LONGEST_GAP);
        if dice.one_in(3) {
            // The next one strikes while a request is under way.
            let before = world.requests_in_flight();
            world.run_until(gap, |world| world.requests_in_flight() > before)?;
        } else {
            world.run_for(gap)?;
        }
    }
    Ok(())
}

fn perform(world: &mut World, dice: &mut Dice, deed: Deed, nodes: &[Node]) {
    let replicas: Vec<_> = world.replicas.keys().copied().collect();
    let replica = world.leader().filter(|_| !dice.one_in(4)).or_else(|| dice.rng.choice(replicas));
    let (node, resource) =
        (dice.pick(nodes), dice.pick(&[Resource::Pods, Resource::Pods, Resource::Nodes, Resource::Groups]));
    let outage = LONGEST_OUTAGE.mul_f64(dice.rng.f64().powi(2));
    let cluster = &world.stage.cluster;
    match (deed, replica) {
        (Deed::Submit, _) => world.submit(dice.workload()),
        (Deed::Withdraw, _) => world.withdraw(&dice.workload().name),
        (Deed::EndPod, _) => match dice.rng.choice(cluster.pods().map(|pod| pod.uid).collect::<Vec<_>>()) {
            Some(uid) if dice.one_in(3) => world.fail_pod(uid),
            Some(uid) => world.delete_pod(uid),
            None => {}
        },
        (Deed::Intrude, _) => {
            let residents = cluster.pods().filter(|pod| pod.takes_room() && pod.is_on(&node.name));
            let used: Size = residents.map(|pod| pod.workload().size).sum();
            let pod = Workload::pod(&format!("other-{}", node.name), dice.rng.u32(1..3));
            if cluster.has_node(&node.name) && pod.size.times_within(node.size, used) > 0 {
                world.submit(Workload {
                    foreign_node: Some(node.name),
                    priority: dice.pick(&[0, 100]),
                    ..pod
                });
            }
        }
        (Deed::ChangeNode, _) => {
            let state =
                dice.pick(&[NodeState::Open, NodeState::Open, NodeState::Cordoned, NodeState::NotReady]);
            world.put_node(Node { state, ..node });
        }
        (Deed::RemoveNode, _) => world.remove_node(&node.name),
        (Deed::Reload, _) => world.reload(dice.policy()),
        (Deed::StallWatch, Some(id)) => world.stall_watch(id, resource, outage),
        (Deed::BreakWatch, Some(id)) => world.break_watch(id, resource, outage / 2),
        (Deed::Crash, Some(id)) => world.crash(id),
        (Deed::Terminate, Some(id)) => world.terminate(id),
        (Deed::Freeze, Some(id)) => world.freeze(id, outage),
        (Deed::CutOff, Some(id)) => world.cut_off(id, outage),
        (_, None) => {}
    }
}

/// The scheduler must come to rest with nothing undone: as things stand, then with half the work gone, then with all.
fn calm(world: &mut World, dice: &mut Dice) -> Verdict {
    world.set_weather(Weather::default());
    let mut names: Vec<_> = world.stage.cluster.owners().map(|owner| owner.workload.name.clone()).collect();
    dice.rng.shuffle(&mut names);
    let (first, second) = names.split_at(names.len() / 2);
    for leaving in [&[], first, second] {
        for name in leaving {
            world.withdraw(name);
        }
        match world.settle() {
            // With fairness over time, queues take turns for ever at what cannot be divided.
            Err(Violation { invariant: Invariant::ComesToRest, .. }) if world.policy.half_life.is_some() => {
                world.stage.count("rests only without fairness over time");
                world.reload(Policy { half_life: None, ..Policy::clone(&world.policy) });
                world.settle()?;
            }
            verdict => verdict?,
        }
        // Whatever fits must be placed once no room is held. Half of the seeds keep their holds to the end.
        if world.loops().iter().any(|(_, stats)| stats.reservations > 0) {
            world.stage.count("rests with room held");
            if dice.one_in(2) {
                world.reload(Policy { reserves_after: None, ..Policy::clone(&world.policy) });
                world.run_for(Duration::from_secs(1))?;
                world.settle()?;
            }
        }
    }
    Ok(())
}
