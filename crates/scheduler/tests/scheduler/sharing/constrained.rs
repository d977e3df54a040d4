//! Entitlements on unlike nodes, against a plain restatement of constrained max-min fairness.
//!
//! The restatement knows nothing of node classes. It hands out one small step at a time, to the queue that has least
//! for its weight among those for which a flow to the nodes can be raised.

use bayplan_framework::testing::Generator;
use bayplan_resources::ResourceName;
use bayplan_scheduler::{Channel, Event};

use crate::harness::{MODELS, TestCluster, queues, queues_with_flavors, seeds};

const STEPS_PER_CPU: usize = 100;
const TOP: [&str; 4] = ["a", "b", "c", "p"];
const BELOW: [&str; 3] = ["p.x", "p.y", "p.z"];

struct Queue {
    path: &'static str,
    weight: usize,
    guaranteed: usize,
    max: usize,
}

struct Pod {
    queue: &'static str,
    cpus: usize,
    /// The nodes that it could use, or the one that it is on.
    nodes: Vec<usize>,
}

/// What each edge could still carry. The vertices are the sink, the queues, the pods and the nodes.
struct Flow(Vec<Vec<usize>>);

impl Flow {
    fn new(tree: &[Queue], pods: &[Pod], capacities: &[usize]) -> Self {
        // Each queue has a second vertex behind an edge for its `max`.
        let (first_pod, first_node) = (1 + 2 * tree.len(), 1 + 2 * tree.len() + pods.len());
        let mut edges = vec![vec![0; first_node + capacities.len()]; first_node + capacities.len()];
        let entry = |path: &str| 1 + 2 * tree.iter().position(|queue| queue.path == path).unwrap();
        for queue in tree {
            edges[entry(queue.path)][entry(queue.path) + 1] = queue.max * STEPS_PER_CPU;
            if BELOW.contains(&queue.path) {
                edges[entry("p") + 1][entry(queue.path)] = usize::MAX / 2;
            }
        }
        for (number, pod) in pods.iter().enumerate() {
            edges[entry(pod.queue) + 1][first_pod + number] = pod.cpus * STEPS_PER_CPU;
            for node in &pod.nodes {
                edges[first_pod + number][first_node + node] = usize::MAX / 2;
            }
        }
        for (node, cpus) in capacities.iter().enumerate() {
            edges[first_node + node][0] = cpus * STEPS_PER_CPU;
        }
        Self(edges)
    }

    /// Sends one more step from a vertex to the sink, if there is a way.
    fn raise(&mut self, from: usize, seen: &mut [bool]) -> bool {
        seen[from] = true;
        from == 0
            || (0..seen.len()).any(|to| {
                let is_way = !seen[to] && self.0[from][to] > 0 && self.raise(to, seen);
                if is_way {
                    self.0[from][to] -= 1;
                    self.0[to][from] += 1;
                }
                is_way
            })
    }

    fn give_step(&mut self, queue: usize) -> bool {
        self.raise(1 + 2 * queue, &mut vec![false; self.0.len()])
    }

    /// Divides at most `total` steps among some queues of the tree.
    fn divide(&mut self, tree: &[Queue], among: &[&str], total: usize, steps: &mut [usize]) {
        let mut open: Vec<_> = (0..tree.len()).filter(|queue| among.contains(&tree[*queue].path)).collect();
        let mut given = 0;
        while given < total {
            let turn = |queue: &usize| {
                let (Queue { weight, guaranteed, .. }, has) = (&tree[*queue], steps[*queue]);
                if has < guaranteed * STEPS_PER_CPU { (false, has) } else { (true, has * 6 / weight) }
            };
            let Some(next) = open.iter().copied().min_by_key(turn) else { break };
            if self.give_step(next) {
                (steps[next], given) = (steps[next] + 1, given + 1);
            } else {
                open.retain(|queue| *queue != next);
            }
        }
    }
}

/// Each queue's part, in steps. The parent's children divide its part while its siblings keep theirs.
fn plain_division(tree: &[Queue], pods: &[Pod], capacities: &[usize]) -> Vec<usize> {
    let mut steps = vec![0; tree.len()];
    Flow::new(tree, pods, capacities).divide(tree, &TOP, usize::MAX, &mut steps);
    let (mut flow, parent) = (Flow::new(tree, pods, capacities), TOP.len() - 1);
    for (queue, steps) in steps[..parent].iter().enumerate() {
        assert!((0..*steps).all(|_| flow.give_step(queue)));
    }
    flow.divide(tree, &BELOW, steps[parent], &mut steps);
    steps
}

fn random_tree(random: &mut Generator) -> Vec<Queue> {
    let queue = |path: &&'static str| Queue {
        path,
        weight: 1 + random.below(3),
        guaranteed: usize::from(*path == "a" && random.one_in(2)) * 2,
        max: if random.one_in(5) { 2 + random.below(8) } else { 1000 },
    };
    TOP.iter().chain(&BELOW).map(queue).collect()
}

/// Returns whether the nodes have kept any queue from what it would have if all were alike.
fn check_seed(seed: u64) -> bool {
    let mut random = Generator::new(seed);
    let tree = random_tree(&mut random);
    let text = |Queue { path, weight, guaranteed, max }: &Queue| {
        format!("{path}: weight {weight}; guaranteed cpu={guaranteed}; max cpu={max}")
    };
    let texts: Vec<_> = tree.iter().map(text).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let mut cluster =
        TestCluster::new(if random.one_in(2) { queues(&texts) } else { queues_with_flavors(&texts) });
    // Nothing is placed, so all demand stays as it was asked for.
    cluster.send(Event::Unsynced(Channel::Nodes));

    let models = [MODELS[0], MODELS[1], "none"];
    let (mut nodes, mut capacities, mut free) = (Vec::new(), Vec::new(), Vec::new());
    let mut asked: Vec<(_, _, Option<&str>, bool, Option<usize>)> = Vec::new();
    let mut is_constrained = false;
    for step in 0..18 {
        if step < 3 || random.one_in(6) {
            let (name, model, is_tainted) =
                (format!("n{}", nodes.len()), random.pick(&models), random.one_in(3));
            let cpus = 2 + random.below(7);
            cluster.model_node(&name, model, &format!("cpu={cpus}"));
            if is_tainted {
                cluster.taint(&name);
            }
            nodes.push((model, is_tainted));
            capacities.push(cpus);
            free.push(cpus);
        }
        let (queue, cpus) = (random.pick(&["a", "b", "c", "p.x", "p.y", "p.z"]), 1 + random.below(6));
        let (model, tolerates) = (random.one_in(2).then(|| random.pick(&models)), random.one_in(2));
        let node = Some(random.below(nodes.len())).filter(|node| free[*node] >= cpus && random.one_in(2));
        let clauses = [
            model.map(|model| format!("selects {model}")),
            tolerates.then(|| "tolerates".to_owned()),
            node.map(|node| format!("on n{node}")),
        ];
        let clauses: Vec<_> = clauses.into_iter().flatten().collect();
        cluster.create(&format!("p{step}"), &format!("cpu={cpus}; queue {queue}; {}", clauses.join("; ")));
        if let Some(node) = node {
            free[node] -= cpus;
        }
        asked.push((queue, cpus, model, tolerates, node));
        cluster.skip(1).settle();
        if step % 6 != 5 {
            continue;
        }

        let pod = |&(queue, cpus, model, tolerates, on): &(_, _, Option<&str>, bool, Option<usize>)| {
            let suits = |node: &usize| {
                model.is_none_or(|model| model == nodes[*node].0) && (tolerates || !nodes[*node].1)
            };
            let suitable: Vec<_> = (0..nodes.len()).filter(suits).collect();
            let large: Vec<_> = suitable.iter().copied().filter(|node| capacities[*node] >= cpus).collect();
            let wanted = if large.is_empty() { suitable } else { large };
            Pod { queue, cpus, nodes: on.map_or(wanted, |node| vec![node]) }
        };
        let pods: Vec<_> = asked.iter().map(pod).collect();
        let parts = plain_division(&tree, &pods, &capacities);
        for (queue, steps) in tree.iter().zip(&parts) {
            let entitled = cluster.queue(queue.path).entitled.get(&ResourceName::new("cpu")).unwrap_or(0);
            let expected = (steps * 1000 / STEPS_PER_CPU).max(queue.guaranteed * 1000) as u128;
            assert!(
                entitled.abs_diff(expected) <= 50,
                "seed {seed}, step {step}: {} has {entitled}m, not {expected}m",
                queue.path
            );
        }
        let anywhere: Vec<_> = pods.into_iter().map(|pod| Pod { nodes: vec![0], ..pod }).collect();
        is_constrained |= plain_division(&tree, &anywhere, &[capacities.iter().sum()]) != parts;
    }
    is_constrained
}

#[test]
fn entitlements_are_the_max_min_fair_division_of_the_nodes_that_work_can_use() {
    assert!(2 * seeds(40).filter(|seed| check_seed(*seed)).count() > seeds(40).count());
}
