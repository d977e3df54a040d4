//! Holds the plans for small clusters to a search of every choice of victims and places.

use bayplan_framework::testing::{Generator, node};

use super::new_cluster;
use crate::harness::seeds;

/// CPUs and GPUs.
type Size = [usize; 2];

const NODE: Size = [8, 4];

#[derive(Debug)]
struct Running {
    size: Size,
    node: usize,
    is_movable: bool,
    age: u64,
}

#[derive(Debug)]
struct Case {
    /// Two neighbours make a rack.
    nodes: usize,
    /// The oldest first.
    running: Vec<Running>,
    members: Vec<Size>,
    keeps_to_rack: bool,
}

fn take(free: Size, size: Size) -> Option<Size> {
    Some([free[0].checked_sub(size[0])?, free[1].checked_sub(size[1])?])
}

/// Whether each of the pods can go to one of the nodes that are given for it.
fn can_place(free: &mut [Size], pods: &[(Size, &[usize])]) -> bool {
    let Some(((size, nodes), rest)) = pods.split_first() else { return true };
    nodes.iter().any(|node| {
        let before = free[*node];
        let fits = take(before, *size).is_some_and(|left| {
            free[*node] = left;
            can_place(free, rest)
        });
        free[*node] = before;
        fits
    })
}

impl Case {
    fn new(random: &mut Generator) -> Self {
        let nodes = 2 + random.below(3);
        let (mut free, mut running) = (vec![NODE; nodes], Vec::new());
        for (age, turn) in (1..=8).rev().zip(0..) {
            let size = [1 + random.below(4), random.pick(&[0, 0, 1, 2])];
            let node = if turn < nodes { turn } else { random.below(nodes) };
            if let Some(left) = take(free[node], size).filter(|_| turn < nodes + 3) {
                free[node] = left;
                running.push(Running { size, node, is_movable: !random.one_in(5), age: age * age });
            }
        }
        let count = random.pick(&[1, 1, 2, 2, 3]);
        let members = (0..count).map(|_| [random.pick(&[3, 5, 6, 8]), random.pick(&[0, 2, 4])]).collect();
        Self { nodes, running, members, keeps_to_rack: count > 1 && random.one_in(3) }
    }

    /// The fewest victims with which the work starts, and the least that so many lose.
    fn best(&self) -> Option<(usize, u64)> {
        let choices = (0..1_u32 << self.running.len()).map(|mask| {
            let chosen = self.running.iter().enumerate().filter(|(index, _)| mask & (1 << index) != 0);
            chosen.map(|(_, pod)| pod).collect::<Vec<_>>()
        });
        choices
            .filter(|victims| victims.iter().all(|victim| victim.is_movable) && self.starts_without(victims))
            .map(|victims| (victims.len(), victims.iter().map(|victim| victim.age).sum()))
            .min()
    }

    fn starts_without(&self, victims: &[&Running]) -> bool {
        let mut free = vec![NODE; self.nodes];
        for pod in self.running.iter().filter(|pod| victims.iter().all(|victim| victim.age != pod.age)) {
            free[pod.node] = take(free[pod.node], pod.size).unwrap();
        }
        let all: Vec<_> = (0..self.nodes).collect();
        let open: Vec<_> =
            (0..self.nodes).filter(|node| victims.iter().all(|victim| victim.node != *node)).collect();
        all.chunks(if self.keeps_to_rack { 2 } else { self.nodes }).any(|domain| {
            let members = self.members.iter().map(|size| (*size, domain));
            let moved = victims.iter().map(|victim| (victim.size, &open[..]));
            can_place(&mut free, &members.chain(moved).collect::<Vec<_>>())
        })
    }

    /// What the scheduler moves, if the work starts.
    fn outcome(&self) -> Option<(usize, u64)> {
        let (mut cluster, text) = (new_cluster(0, &[]), |[cpu, gpu]: Size| format!("cpu={cpu}, gpu={gpu}"));
        for number in 0..self.nodes {
            cluster.node(node(&format!("n{number}"), &text(NODE)).label("rack", &format!("r{}", number / 2)));
        }
        for Running { size, node, is_movable, age } in &self.running {
            cluster.run(100 - age - cluster.second());
            cluster.create(
                &age.to_string(),
                &format!("{}; on n{node}; job j; movable {is_movable}", text(*size)),
            );
        }
        cluster.run(100 - cluster.second());
        let gang = match (self.members.len(), self.keeps_to_rack) {
            (1, _) => String::new(),
            (count, false) => format!("gang g {count}"),
            (count, true) => format!("gang g {count} rack"),
        };
        for (number, size) in self.members.iter().enumerate() {
            cluster.create(&format!("m{number}"), &format!("{}; {gang}", text(*size)));
        }
        cluster.run(20);
        let ages =
            cluster.server.evictions.iter().map(|eviction| eviction.victim.name.parse::<u64>().unwrap());
        let moved = (ages.len(), ages.sum());
        let has_started = cluster.waiting().count() == 0;
        assert!(has_started || moved.0 == 0, "pods were moved in vain: {self:?}");
        has_started.then_some(moved)
    }
}

#[test]
fn the_fewest_pods_that_lose_the_least_are_moved_whenever_any_would_do() {
    let mut with_moves = 0;
    for seed in seeds(300) {
        let case = Case::new(&mut Generator::new(seed));
        let best = case.best();
        assert_eq!(case.outcome(), best, "seed {seed}: {case:?}");
        with_moves += usize::from(best.is_some_and(|(victims, _)| victims > 0));
    }
    assert!(with_moves * 10 >= seeds(300).count(), "only {with_moves} cases need a move");
}
