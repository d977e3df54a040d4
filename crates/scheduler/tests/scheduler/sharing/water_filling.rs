//! Entitlements in random trees, against a plain restatement of water-filling.

use std::collections::BTreeMap;

use bayplan_framework::testing::Generator;
use bayplan_objects::{QueuePath, QueueReport};
use bayplan_resources::ResourceName;

use super::*;

const GPU: &str = "nvidia.com/gpu";

fn gpus(units: Option<u128>) -> Option<f64> {
    units.map(|units| f64::from(u32::try_from(units).unwrap()))
}

/// Adds up to `width` queues below `parent`, and the same below some of them.
fn grow(
    random: &mut Generator,
    parent: &str,
    width: usize,
    tree: &mut Vec<String>,
    leaves: &mut Vec<String>,
) {
    for number in 0..width / 2 + 1 + random.below(width / 2 + 1) {
        let path = format!("{parent}.q{number}");
        let guaranteed = random.below(12);
        let clauses = [
            (!random.one_in(5)).then(|| format!("weight {}", random.below(5))),
            random.one_in(4).then(|| format!("guaranteed {GPU}={guaranteed}")),
            random.one_in(4).then(|| format!("max {GPU}={}", guaranteed + random.below(30))),
        ];
        tree.push(format!("{path}: {}", clauses.into_iter().flatten().collect::<Vec<_>>().join("; ")));
        if path.matches('.').count() < 3 && random.one_in(3) {
            grow(random, &path, width.min(6), tree, leaves);
        } else {
            leaves.push(path);
        }
    }
}

struct Reference {
    tree: Vec<QueueReport>,
    demands: BTreeMap<QueuePath, f64>,
    gpu: ResourceName,
}

impl Reference {
    fn children(&self, parent: &QueueReport) -> Vec<&QueueReport> {
        self.tree.iter().filter(|queue| queue.path.parent().as_ref() == Some(&parent.path)).collect()
    }

    fn capped(&self, queue: &QueueReport, units: f64) -> f64 {
        gpus(queue.settings.max.get(&self.gpu)).map_or(units, |max| units.min(max))
    }

    fn want(&self, queue: &QueueReport) -> f64 {
        let below: f64 = self.children(queue).into_iter().map(|child| self.want(child)).sum();
        self.capped(queue, below + self.demands.get(&queue.path).unwrap_or(&0.0))
    }

    /// Raises a common level until the supply is gone. Whole units are handed out, so each may be off by less than one.
    fn check(&self, parent: &QueueReport, supply: f64, context: &str) {
        let children = self.children(parent);
        let guaranteed = |child: &QueueReport| gpus(Some(child.settings.guaranteed.get(&self.gpu))).unwrap();
        let weight = |child: &QueueReport| f64::from(child.settings.weight.unwrap_or(0));
        let wants: Vec<_> = children.iter().map(|child| self.want(child)).collect();
        let parts = |level: f64| {
            let each = children.iter().zip(&wants);
            each.map(|(child, want)| (weight(child) * level).max(guaranteed(child)).min(*want))
                .collect::<Vec<_>>()
        };
        let (mut low, mut high) = (0.0, 1e6);
        for _ in 0..60 {
            let middle = f64::midpoint(low, high);
            *if parts(middle).iter().sum::<f64>() <= supply { &mut low } else { &mut high } = middle;
        }
        let parts = parts(low);
        let spare = (supply - parts.iter().sum::<f64>()).round().max(0.0);
        for (child, part) in children.into_iter().zip(parts) {
            let (entitled, exact) =
                (gpus(child.entitled.get(&self.gpu)).unwrap_or(0.0), part.max(guaranteed(child)));
            assert!(
                (entitled - exact).abs() < 0.999,
                "{context}: {} has {entitled}, not {exact}",
                child.path
            );
            let borrowable = self.capped(child, (part + spare).max(guaranteed(child)));
            self.check(child, if weight(child) > 0.0 { entitled } else { borrowable }, context);
        }
    }
}

/// Returns the number of queues.
fn check_seed(seed: u64, width: usize) -> usize {
    let (mut random, mut tree, mut leaves) = (Generator::new(seed), Vec::new(), Vec::new());
    grow(&mut random, "root", width, &mut tree, &mut leaves);
    let mut cluster = TestCluster::new(queues(&tree.iter().map(String::as_str).collect::<Vec<_>>()));
    // Nothing is placed, so all demand stays as it was asked for.
    cluster.send(Event::Unsynced(Channel::Nodes));
    let (mut demands, mut supply) = (BTreeMap::new(), 0);
    for step in 0..25 {
        if step % 8 == 0 {
            supply = random.below(6 * leaves.len()) as u128;
            cluster.node(node("n", &format!("{GPU}={supply}")));
        }
        for _ in 0..if step == 0 { leaves.len() } else { 1 } {
            let (leaf, most) = (random.pick(&leaves), random.pick(&[6, 40]));
            let units = random.below(most) as u128;
            cluster.submit(job(&leaf, &format!("{GPU}={units}")).queue(&leaf));
            demands.insert(leaf.parse().unwrap(), gpus(Some(units)).unwrap());
        }
        // A small tree is right at once, and a large one after its lag.
        cluster.skip(u64::from(tree.len() > 32)).settle();
        let reference = Reference {
            tree: cluster.queue_tree("default"),
            demands: demands.clone(),
            gpu: ResourceName::new(GPU),
        };
        reference.check(
            &reference.tree[0],
            gpus(Some(supply)).unwrap(),
            &format!("seed {seed}, step {step}"),
        );
    }
    let mut fresh = cluster.restarted();
    fresh.send(Event::Unsynced(Channel::Nodes)).skip(1).settle();
    assert_eq!(cluster.entitled(GPU), fresh.entitled(GPU), "seed {seed}");
    tree.len()
}

#[test]
fn entitlements_are_water_filled_at_every_level() {
    assert!(seeds(30).map(|seed| check_seed(seed, 3)).min().unwrap() <= 32);
}

#[test]
fn entitlements_are_water_filled_in_a_large_tree_once_its_lag_has_passed() {
    assert!(seeds(3).map(|seed| check_seed(seed, 24)).max().unwrap() > 32);
}
